"""The kinds that compute each element from the elements at the same place."""

import attrs

from tvmdnn.descriptors import algorithms
from tvmdnn.descriptors.fields import checked, choice, integer, settle
from tvmdnn.descriptors.memory import MemoryDesc
from tvmdnn.descriptors.primitive import (
    Primitive,
    Tensors,
    Unary,
    broadcast_dims,
    check_broadcast,
    checked_axis,
    directions,
    tensor,
)
from tvmdnn.errors import InvalidArgument


@attrs.frozen
class Eltwise(Unary):
    """`dst = algorithm(src, alpha, beta)`."""

    kind = "eltwise"

    algorithm: str = checked(choice, algorithms.ELTWISE, kw_only=True)
    alpha: float = attrs.field(default=None, kw_only=True)
    beta: float = attrs.field(default=None, kw_only=True)

    def _complete(self) -> None:
        settle(self, **algorithms.eltwise_constants(self.algorithm, self.alpha, self.beta))
        super()._complete()
        algorithms.check_eltwise(self.algorithm, self.alpha, self.beta)
        if self.algorithm == "round" and not self.is_forward:
            raise InvalidArgument("round has no gradient")

    def _saved(self) -> Tensors:
        return {"dst": self.dst} if self.algorithm.endswith(algorithms.USES_DST) else {"src": self.src}


@attrs.frozen
class Prelu(Primitive):
    """`dst = src > 0 ? src : src * weights`, where the weights' dims of 1 broadcast."""

    kind = "prelu"

    src: MemoryDesc = tensor()
    weights: MemoryDesc = tensor()
    dst: MemoryDesc = tensor(optional=True)
    direction: str = directions("backward")

    def _complete(self) -> None:
        self._infer("dst", self.src.dims, self.src.dtype)
        check_broadcast("weights", self.weights, self.src.dims)

    def _tensors(self) -> tuple[Tensors, Tensors]:
        inputs: Tensors = {"src": self.src, "weights": self.weights}
        if self.is_forward:
            return inputs, {"dst": self.dst}
        return inputs | {"diff_dst": self.dst}, {"diff_src": self.src, "diff_weights": self.weights}


@attrs.frozen
class Shuffle(Unary):
    """Transposes `axis`, seen as groups of `group_size`: `dst[u + v * groups] = src[u * group_size + v]`."""

    kind = "shuffle"
    in_place = ()

    axis: int = checked(integer, default=1, kw_only=True)
    group_size: int = checked(integer, kw_only=True)

    def _complete(self) -> None:
        super()._complete()
        settle(self, axis=checked_axis(self.axis, self.src))
        if self.group_size < 1 or self.src.dims[self.axis] % self.group_size:
            raise InvalidArgument(
                f"group_size {self.group_size} does not divide dim {self.axis} of {self.src.dims}"
            )

    def _saved(self) -> Tensors:
        return {}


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

    def _tensors(self) -> tuple[Tensors, Tensors]:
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

    def _tensors(self) -> tuple[Tensors, Tensors]:
        return {"src": self.src}, {"dst": self.dst}
