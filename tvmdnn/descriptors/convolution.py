"""Convolution and deconvolution, in one to three spatial dims."""

import attrs

from tvmdnn.descriptors import windows
from tvmdnn.descriptors.fields import checked, choice, settle
from tvmdnn.descriptors.weighted import Weighted
from tvmdnn.errors import InvalidArgument


@attrs.frozen
class Filtering(Weighted):
    """Weights are `(OC, IC, *kernel)`, or `(G, OC/G, IC/G, *kernel)` with groups.

    `stride`, `dilation` (1 is dense) and `padding` take one number or one for each spatial dim. A dim's
    padding may be a (before, after) pair, and may be negative.
    """

    stride: tuple[int, ...] = attrs.field(default=1, kw_only=True)
    dilation: tuple[int, ...] = attrs.field(default=1, kw_only=True)
    padding: windows.Padding = attrs.field(default=0, kw_only=True)
    algorithm: str = checked(choice, ("direct", "auto", "winograd"), default="direct", kw_only=True)

    @property
    def is_grouped(self) -> bool:
        return self.weights.rank > self.src.rank

    @property
    def groups(self) -> int:
        return self.weights.dims[0] if self.is_grouped else 1

    @property
    def kernel(self) -> tuple[int, ...]:
        return self.weights.dims[2 - self.src.rank :]

    def _complete(self) -> None:
        src, weights, rank = self.src.dims, self.weights.dims, windows.spatial_rank(self.src)
        if len(weights) - len(src) not in (0, 1):
            raise InvalidArgument(
                f"weights {weights} must have the rank of src {src}, or one more with groups"
            )
        windows.settle_window(self, self.src)
        filters, channels = (self.groups * size for size in weights[-rank - 2 : -rank])
        if channels != src[1]:
            raise InvalidArgument(
                f"src {src} has {src[1]} channels, but weights {weights} take {channels}; "
                "weights are (OC, IC, ...), or (G, OC/G, IC/G, ...) with groups"
            )
        if min(self.groups, *self.kernel) < 1:
            raise InvalidArgument(f"weights {weights} must have at least one group and one tap")
        self._complete_dst(filters, windows.extents(self.kernel, self.dilation))
        self._complete_bias()
        if self.algorithm == "winograd" and (self.kernel != (3, 3) or max(self.stride + self.dilation) > 1):
            raise InvalidArgument(
                "winograd needs a 3x3 filter with stride and dilation 1, "
                f"not filter {self.kernel}, stride {self.stride} and dilation {self.dilation}"
            )

    def _complete_dst(self, filters: int, spans: tuple[int, ...]) -> None:
        raise NotImplementedError


@attrs.frozen
class Convolution(Filtering):
    """Cross-correlation of `src` with `weights`. See `Filtering` for the fields."""

    kind = "convolution"

    def _complete_dst(self, filters: int, spans: tuple[int, ...]) -> None:
        counts, padding = windows.slide(self.src, spans, self.stride, self.padding)
        self._infer("dst", (self.src.dims[0], filters, *counts), self.src.dtype)
        settle(self, padding=padding)


@attrs.frozen
class Deconvolution(Filtering):
    """The transpose of a convolution. Weights stay `(OC, IC, ...)`, where PyTorch has IC first.

    PyTorch's output padding is a smaller padding after.
    """

    kind = "deconvolution"

    def _complete_dst(self, filters: int, spans: tuple[int, ...]) -> None:
        counts, before = self.src.dims[2:], [pair[0] for pair in self.padding]
        dims = zip(counts, self.stride, spans, self.padding, strict=True)
        sizes = tuple((count - 1) * step + span - sum(pair) for count, step, span, pair in dims)
        # A stated dst may be longer by less than a stride, as the src of a convolution may.
        stated = self.dst.dims[2:] if self.dst else ()
        if (
            len(stated) == len(sizes)
            and windows.positions(stated, spans, self.stride, self.padding) == counts
        ):
            sizes = stated
        windows.require_output(self.src, sizes, spans, self.padding)
        self._infer("dst", (self.src.dims[0], filters, *sizes), self.src.dtype)
        settle(self, padding=windows.fitted_padding(sizes, counts, spans, self.stride, before))
