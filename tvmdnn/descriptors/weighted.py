"""What the kinds with trainable weights share: their tensors in each direction."""

import attrs

from tvmdnn.descriptors.fields import settle
from tvmdnn.descriptors.memory import MemoryDesc
from tvmdnn.descriptors.primitive import Primitive, Tensors, directions, tensor


@attrs.frozen
class Weighted(Primitive):
    """In a backward direction, each field describes the tensor or its gradient, whichever takes part."""

    src: MemoryDesc = tensor()
    weights: MemoryDesc = tensor()
    dst: MemoryDesc = tensor(optional=True)
    bias: MemoryDesc | None = tensor(optional=True)
    direction: str = directions("backward_data", "backward_weights")

    def _complete_bias(self) -> None:
        if self.direction == "backward_data":
            settle(self, bias=None)
        elif self.bias:
            self._infer("bias", self.dst.dims[1:2], self.dst.dtype)
            settle(self, bias=self.bias.with_tag("a") if self.bias.is_any else self.bias)

    def _tensors(self) -> tuple[Tensors, Tensors]:
        if self.direction == "backward_data":
            return {"diff_dst": self.dst, "weights": self.weights}, {"diff_src": self.src}
        if self.direction == "backward_weights":
            return {"src": self.src, "diff_dst": self.dst}, {
                "diff_weights": self.weights,
                "diff_bias": self.bias,
            }
        return {"src": self.src, "weights": self.weights, "bias": self.bias}, {"dst": self.dst}
