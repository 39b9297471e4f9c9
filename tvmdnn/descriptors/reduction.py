"""Reduction."""

import attrs

from tvmdnn.descriptors.fields import checked, choice, float32
from tvmdnn.descriptors.memory import MemoryDesc
from tvmdnn.descriptors.primitive import Primitive, Tensors, check_broadcast, tensor
from tvmdnn.errors import InvalidArgument

NORMS = ("norm_lp_max", "norm_lp_sum", "norm_lp_power_p_max", "norm_lp_power_p_sum")


@attrs.frozen
class Reduction(Primitive):
    """Reduces the dims where dst has size 1.

    The norms take `sum(abs(src) ^ p)`, join `epsilon` to it by max or by sum, and then take the p-th
    root unless they are `power_p`.
    """

    kind = "reduction"
    ALGORITHMS = ("sum", "mean", "mul", "max", "min", *NORMS)

    src: MemoryDesc = tensor()
    dst: MemoryDesc = tensor()
    algorithm: str = checked(choice, ALGORITHMS, kw_only=True)
    p: float = checked(float32, default=2.0, kw_only=True)
    epsilon: float = checked(float32, default=0.0, kw_only=True)

    def _complete(self) -> None:
        check_broadcast("dst", self.dst, self.src.dims)
        if self.algorithm in NORMS and not 1 <= self.p < float("inf"):
            raise InvalidArgument(f"{self.algorithm} needs a finite p of at least 1, not {self.p}")

    def _tensors(self) -> tuple[Tensors, Tensors]:
        return {"src": self.src}, {"dst": self.dst}
