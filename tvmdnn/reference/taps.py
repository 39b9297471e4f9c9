"""Sliding windows, taken one tap at a time so that each step is an operation on two slices."""

import itertools
from collections.abc import Iterator, Sequence
from types import EllipsisType

import attrs
import numpy as np

from tvmdnn.descriptors import Deconvolution, Pooling
from tvmdnn.descriptors.convolution import Filtering
from tvmdnn.reference.estimates import Array

#: Selects along an array's last dims.
Index = tuple[EllipsisType | slice, ...]


@attrs.frozen
class Windows:
    """`counts` windows over the last dims of an array, whose sizes are `sizes`."""

    counts: Sequence[int]
    sizes: Sequence[int]
    kernel: Sequence[int]
    stride: Sequence[int]
    dilation: Sequence[int]
    before: Sequence[int]

    @classmethod
    def of(cls, desc: Filtering | Pooling) -> Windows:
        """A deconvolution has its windows in src and their taps in dst."""
        counts, sizes = (desc.src, desc.dst) if isinstance(desc, Deconvolution) else (desc.dst, desc.src)
        before = [pair[0] for pair in desc.padding]
        return cls(counts.dims[2:], sizes.dims[2:], desc.kernel, desc.stride, desc.dilation, before)

    def taps(self) -> Iterator[tuple[Index, Index]]:
        """For each tap in row-major order: the windows in which it is not padding, and where it lies."""
        dims = zip(self.counts, self.sizes, self.kernel, self.stride, self.dilation, self.before, strict=True)
        slices = [
            [_tap_slices(count, size, stride, tap * dilation - before) for tap in range(taps)]
            for count, size, taps, stride, dilation, before in dims
        ]
        for pairs in itertools.product(*slices):
            yield (..., *(pair[0] for pair in pairs)), (..., *(pair[1] for pair in pairs))

    def gather(self, values: Array) -> Array:
        """Each window's sum."""
        sums = np.zeros((*values.shape[: values.ndim - len(self.sizes)], *self.counts))
        for windows, places in self.taps():
            sums[windows] += values[places]
        return sums

    def scatter(self, values: Array, chosen: Array | None = None) -> Array:
        """Adds each window's value to all of its taps, or to the one whose number is in `chosen`."""
        sums = np.zeros((*values.shape[: values.ndim - len(self.sizes)], *self.sizes))
        for tap, (windows, places) in enumerate(self.taps()):
            sums[places] += (
                values[windows] if chosen is None else np.where(chosen[windows] == tap, values[windows], 0)
            )
        return sums


def _tap_slices(count: int, size: int, stride: int, shift: int) -> tuple[slice, slice]:
    """The windows w of `count` whose tap `w * stride + shift` lies within `size`, and those taps."""
    first = max(0, -(shift // stride))
    windows = max(0, min(count, (size - 1 - shift) // stride + 1) - first)
    start = first * stride + shift
    return slice(first, first + windows), slice(start, start + windows * stride, stride)
