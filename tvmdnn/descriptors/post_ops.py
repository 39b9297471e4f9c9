"""Operations fused after a primitive. They run in order, in f32, before the result is stored."""

import attrs

from tvmdnn.descriptors import algorithms
from tvmdnn.descriptors.dtypes import DATA_TYPES
from tvmdnn.descriptors.fields import checked, choice, float32, instance, integer, settle
from tvmdnn.descriptors.memory import MemoryDesc
from tvmdnn.errors import InvalidArgument

__all__ = ["Binary", "Eltwise", "PostOp", "Prelu", "Sum"]


@attrs.frozen
class PostOp:
    """The base of all post-ops."""

    def operands(self, dst: MemoryDesc) -> dict[str, MemoryDesc]:
        """The tensors that it reads, by what their argument's name adds to `post_op_N`."""
        return {}


@attrs.frozen(init=False)
class Eltwise(PostOp):
    """`scale * algorithm(x, alpha, beta)`."""

    algorithm: str
    alpha: float
    beta: float
    scale: float = 1.0

    def __init__(
        self, algorithm: str, alpha: float | None = None, beta: float | None = None, scale: float = 1.0
    ) -> None:
        algorithm = choice(algorithm, "eltwise algorithm", algorithms.ELTWISE)
        constants = algorithms.eltwise_constants(algorithm, alpha, beta)
        settle(self, algorithm=algorithm, scale=float32(scale, "scale"), **constants)
        algorithms.check_eltwise(algorithm, self.alpha, self.beta)


@attrs.frozen
class Sum(PostOp):
    """`x + scale * (dst - zero_point)`, with dst as it was before the call, read as `dtype` if given."""

    scale: float = checked(float32, default=1.0)
    zero_point: int = checked(integer, default=0)
    dtype: str | None = checked(choice, DATA_TYPES, default=None)


@attrs.frozen
class Binary(PostOp):
    """`algorithm(x, src_1)`, with src_1 broadcast to dst. `select` is `condition ? x : src_1`."""

    algorithm: str = checked(choice, algorithms.BINARY)
    src_1: MemoryDesc = checked(instance, MemoryDesc)
    condition: MemoryDesc | None = checked(instance, MemoryDesc, default=None)

    def __attrs_post_init__(self) -> None:
        algorithms.check_condition(self.algorithm, "condition", self.condition)

    def operands(self, dst: MemoryDesc) -> dict[str, MemoryDesc]:
        return {"": self.src_1} | ({"_condition": self.condition} if self.condition else {})


@attrs.frozen
class Prelu(PostOp):
    """`x > 0 ? x : x * weights`. Bit d of `mask` says that the weights vary along dst's dim d."""

    mask: int = checked(integer, default=0)

    def operands(self, dst: MemoryDesc) -> dict[str, MemoryDesc]:
        return {"": MemoryDesc(masked_dims(dst.dims, self.mask, "the prelu post-op"), "f32", "axb")}


KINDS = (Binary, Eltwise, Prelu, Sum)


def masked_dims(dims: tuple[int, ...], mask: int, owner: str) -> tuple[int, ...]:
    """`dims`, with 1 wherever `mask` has no bit."""
    if not 0 <= mask < 1 << len(dims):
        raise InvalidArgument(f"mask {mask} of {owner} names a dim that {dims} does not have")
    return tuple(size if mask >> dim & 1 else 1 for dim, size in enumerate(dims))
