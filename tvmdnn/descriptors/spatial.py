"""The kinds that change an image's size, channel by channel."""

import math

import attrs

from tvmdnn.descriptors import windows
from tvmdnn.descriptors.fields import checked, choice, settle
from tvmdnn.descriptors.memory import MemoryDesc
from tvmdnn.descriptors.primitive import Tensors, Unary, tensor
from tvmdnn.errors import InvalidArgument


@attrs.frozen
class Pooling(Unary):
    """The maximum or the average under a window. `kernel`, `stride`, `dilation` and `padding` are as in
    `Convolution`; the stride is 1 unless given.

    In training, `workspace` holds the row-major number of the tap that had the first maximum.
    """

    kind = "pooling"
    in_place = ()

    algorithm: str = checked(
        choice, ("max", "avg_include_padding", "avg_exclude_padding"), default="max", kw_only=True
    )
    kernel: tuple[int, ...] = attrs.field(kw_only=True)
    stride: tuple[int, ...] = attrs.field(default=1, kw_only=True)
    dilation: tuple[int, ...] = attrs.field(default=1, kw_only=True)
    padding: windows.Padding = attrs.field(default=0, kw_only=True)

    def _complete(self) -> None:
        windows.settle_window(self, self.src, "kernel")
        spans = windows.extents(self.kernel, self.dilation)
        counts, padding = windows.slide(self.src, spans, self.stride, self.padding)
        self._infer("dst", (*self.src.dims[:2], *counts), self.src.dtype)
        settle(self, padding=padding)
        if self.algorithm == "avg_exclude_padding" and self.has_empty_windows:
            raise InvalidArgument(
                f"with kernel {self.kernel}, dilation {self.dilation} and padding {self.padding}, a window "
                f"may hold no element of src {self.src.dims}, and its average would divide by 0"
            )

    @property
    def has_empty_windows(self) -> bool:
        """Whether some window lies wholly in the padding, or steps over the whole of src."""
        geometry = (
            self.src.dims[2:],
            self.dst.dims[2:],
            self.kernel,
            self.stride,
            self.dilation,
            self.padding,
        )
        return any(windows.misses(*own) for own in zip(*geometry, strict=True))

    def _saved(self) -> Tensors:
        return {}

    def _tensors(self) -> tuple[Tensors, Tensors]:
        tensors = super()._tensors()
        numbers = "u8" if math.prod(self.kernel) < 256 else "s32"
        return self._with_workspace(*tensors, numbers) if self.algorithm == "max" else tensors


@attrs.frozen
class Resampling(Unary):
    """Resizes src to the spatial dims of dst. Output `o` samples position `(o + 0.5) * I / O - 0.5`."""

    kind = "resampling"
    in_place = ()
    ALGORITHMS = ("nearest", "linear")

    dst: MemoryDesc = tensor()
    algorithm: str = checked(choice, ALGORITHMS, kw_only=True)

    def _complete(self) -> None:
        src, dst = self.src.dims, self.dst.dims
        windows.spatial_rank(self.src)
        if len(src) != len(dst) or src[:2] != dst[:2]:
            raise InvalidArgument(f"src {src} and dst {dst} must agree in rank, batch and channels")

    def _saved(self) -> Tensors:
        return {}
