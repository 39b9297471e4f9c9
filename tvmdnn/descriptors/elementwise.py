"""The kinds that compute each element from the elements at the same place."""

import attrs

from tvmdnn.descriptors import algorithms
from tvmdnn.descriptors.fields import checked, choice, settle
from tvmdnn.descriptors.memory import MemoryDesc
from tvmdnn.descriptors.primitive import Primitive, broadcast_dims, check_broadcast, directions, tensor
from tvmdnn.errors import InvalidArgument


@attrs.frozen
class Eltwise(Primitive):
    """`dst = algorithm(src, alpha, beta)`. Backward, gradients have the layouts of their tensors."""

    kind = "eltwise"
    in_place = (("src", "dst"), ("diff_dst", "diff_src"))

    src: MemoryDesc = tensor()
    dst: MemoryDesc = tensor(optional=True)
    algorithm: str = checked(choice, algorithms.ELTWISE, kw_only=True)
    alpha: float = attrs.field(default=None, kw_only=True)
    beta: float = attrs.field(default=None, kw_only=True)
    direction: str = directions("backward_data")

    def _complete(self) -> None:
        settle(self, **algorithms.eltwise_constants(self.algorithm, self.alpha, self.beta))
        self._infer("dst", self.src.dims, self.src.dtype)
        algorithms.check_eltwise(self.algorithm, self.alpha, self.beta)
        if self.algorithm == "round" and not self.is_forward:
            raise InvalidArgument("round has no gradient")

    def _tensors(self) -> tuple[dict[str, MemoryDesc | None], dict[str, MemoryDesc | None]]:
        if self.is_forward:
            return {"src": self.src}, {"dst": self.dst}
        data = {"dst": self.dst} if self.algorithm.endswith(algorithms.USES_DST) else {"src": self.src}
        return {**data, "diff_dst": self.dst}, {"diff_src": self.src}


@attrs.frozen
class Binary(Primitive):
    """`dst = algorithm(src_0, src_1)`, where dims of 1 broadcast. `select` is `src_2 ? src_0 : src_1`."""

    kind = "binary"
    in_place = (("src_0", "dst"),)

    src_0: MemoryDesc = tensor()
    src_1: MemoryDesc = tensor()
    dst: MemoryDesc = tensor(optional=True)
    src_2: MemoryDesc | None = tensor(optional=True)
    algorithm: str = checked(choice, algorithms.BINARY, kw_only=True)

    def _complete(self) -> None:
        self._infer("dst", broadcast_dims(src_0=self.src_0.dims, src_1=self.src_1.dims), self.src_0.dtype)
        algorithms.check_condition(self.algorithm, "src_2", self.src_2)
        if self.src_2:
            check_broadcast("src_2", self.src_2, self.dst.dims)

    def _tensors(self) -> tuple[dict[str, MemoryDesc | None], dict[str, MemoryDesc | None]]:
        return {"src_0": self.src_0, "src_1": self.src_1, "src_2": self.src_2}, {"dst": self.dst}


@attrs.frozen
class Reorder(Primitive):
    """Copies `src` into the layout and type of `dst`."""

    kind = "reorder"

    src: MemoryDesc = tensor()
    dst: MemoryDesc = tensor()

    def _complete(self) -> None:
        self._infer("dst", self.src.dims, self.src.dtype)
        if self.src.is_any or self.dst.is_any:
            raise InvalidArgument(f"a reorder needs both layouts, not {self.src.tag!r} and {self.dst.tag!r}")

    def _tensors(self) -> tuple[dict[str, MemoryDesc | None], dict[str, MemoryDesc | None]]:
        return {"src": self.src}, {"dst": self.dst}
