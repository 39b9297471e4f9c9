"""Matrix products."""

import attrs

from tvmdnn.descriptors.fields import checked, choice, settle
from tvmdnn.descriptors.memory import MemoryDesc
from tvmdnn.descriptors.primitive import Primitive, Tensors, broadcast_dims, check_broadcast, tensor
from tvmdnn.descriptors.weighted import Weighted
from tvmdnn.errors import InvalidArgument


@attrs.frozen
class Product(Primitive):
    """`dst[..., m, n] = sum_k src[..., m, k] * weights[..., k, n] + bias`.

    Batch dims of size 1 broadcast, and so does any dim of the bias. A transposed operand is a layout.
    """

    src: MemoryDesc = tensor()
    weights: MemoryDesc = tensor()
    dst: MemoryDesc = tensor(optional=True)
    bias: MemoryDesc | None = tensor(optional=True)

    def _complete(self) -> None:
        src, weights = self.src.dims, self.weights.dims
        if len(src) < 2 or len(src) != len(weights):
            raise InvalidArgument(f"src {src} and weights {weights} must have one rank, of at least 2")
        if src[-1] != weights[-2]:
            raise InvalidArgument(
                f"src {src} has {src[-1]} columns, but weights {weights} have {weights[-2]} rows"
            )
        batch = broadcast_dims(**{"src's batch": src[:-2], "the weights' batch": weights[:-2]})
        self._infer("dst", (*batch, src[-2], weights[-1]), self.src.dtype)
        if self.bias:
            check_broadcast("bias", self.bias, self.dst.dims)
            settle(self, bias=self.bias.with_tag("abx") if self.bias.is_any else self.bias)

    @property
    def summed_operand(self) -> str | None:
        """The operand whose sums over k are the output `reduce`, which keeps its rank."""
        raise NotImplementedError

    def _tensors(self) -> tuple[Tensors, Tensors]:
        src, weights = self.src.dims, self.weights.dims
        dims = {"src": (*src[:-1], 1), "weights": (*weights[:-2], 1, weights[-1])}.get(
            self.summed_operand or ""
        )
        sums = MemoryDesc(dims, self.dst.dtype) if dims else None
        return {"src": self.src, "weights": self.weights, "bias": self.bias}, {
            "dst": self.dst,
            "reduce": sums,
        }


@attrs.frozen
class Matmul(Product):
    """A `Product`. `reduce` may name `src` or `weights`, to have their sums over k too."""

    kind = "matmul"

    reduce: str | None = checked(choice, ("src", "weights"), default=None, kw_only=True)

    @property
    def summed_operand(self) -> str | None:
        return self.reduce


@attrs.frozen
class Gemm(Product):
    """A `Product` in which `sum_ab` may ask for the sum of each row of src, or each column of the weights."""

    kind = "gemm"

    sum_ab: str = checked(choice, ("none", "a_row", "b_col"), default="none", kw_only=True)

    @property
    def summed_operand(self) -> str | None:
        return {"a_row": "src", "b_col": "weights"}.get(self.sum_ab)


@attrs.frozen
class InnerProduct(Weighted):
    """`dst[n, o] = sum_i src[n, i...] * weights[o, i...] + bias[o]`, with up to three spatial dims in i."""

    kind = "inner_product"

    def _complete(self) -> None:
        src, weights = self.src.dims, self.weights.dims
        if not 2 <= len(src) <= 5:
            raise InvalidArgument(f"an inner product's src has 2 to 5 dims, not {src}")
        if src[1:] != weights[1:]:
            raise InvalidArgument(f"src {src} and weights {weights} must agree in every dim but the first")
        self._infer("dst", (src[0], weights[0]), self.src.dtype)
        self._complete_bias()
