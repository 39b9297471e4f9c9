"""The primitives that sum products of src and weights, and the error of such a sum."""

import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np

from tvmdnn.descriptors import Deconvolution, InnerProduct, Matmul
from tvmdnn.descriptors.convolution import Filtering
from tvmdnn.reference.estimates import Array, Estimate, ulps

#: What algorithms that trade products for sums, such as Winograd's, may add: a part of the largest output.
_FAST_ALGORITHM_ERROR = 1e-5


@attrs.frozen
class Contraction:
    #: dst without its bias, from (descriptor, src, weights).
    product: Callable[[Any, Array, Array], Array]
    #: The most products that one element of dst sums.
    length: Callable[[Any], int]


def _matmul(desc: Matmul, src: Array, weights: Array) -> Array:
    return np.asarray(src @ weights)


def _inner_product(desc: InnerProduct, src: Array, weights: Array) -> Array:
    length = _weights_per_channel(desc)
    return np.asarray(src.reshape(len(src), length) @ weights.reshape(len(weights), length).T)


def _weights_per_channel(desc: InnerProduct | Filtering) -> int:
    return math.prod(desc.weights.dims[1 - desc.src.rank :])


def _tap_slices(count: int, size: int, stride: int, shift: int) -> tuple[slice, slice]:
    """The windows w of `count` whose tap `w * stride + shift` lies within `size`, and those taps."""
    first = max(0, -(shift // stride))
    windows = max(0, min(count, (size - 1 - shift) // stride + 1) - first)
    start = first * stride + shift
    return slice(first, first + windows), slice(start, start + windows * stride, stride)


def _filter(desc: Filtering, src: Array, weights: Array) -> Array:
    """One matrix product a tap. A deconvolution has its windows in src and their taps in dst."""
    transposed = isinstance(desc, Deconvolution)
    batch, groups = len(src), desc.groups
    filters, channels = desc.dst.dims[1] // groups, desc.src.dims[1] // groups
    src = src.reshape(batch, groups, channels, *src.shape[2:])
    dst = np.zeros((batch, groups, filters, *desc.dst.dims[2:]))
    matrices = np.moveaxis(weights.reshape(groups, filters, channels, math.prod(desc.kernel)), -1, 0)
    counts, sizes = (src.shape[3:], dst.shape[3:]) if transposed else (dst.shape[3:], src.shape[3:])
    dims = zip(counts, sizes, desc.kernel, desc.stride, desc.dilation, desc.padding, strict=True)
    slices = [
        [_tap_slices(count, size, stride, tap * dilation - before) for tap in range(taps)]
        for count, size, taps, stride, dilation, (before, _) in dims
    ]
    multiply = np.multiply if channels == 1 else np.matmul  # BLAS is slow at sums of one term.
    for matrix, pairs in zip(matrices, itertools.product(*slices), strict=True):
        windows, taps = zip(*pairs, strict=True)
        read, written = (windows, taps) if transposed else (taps, windows)
        patch, target = src[(..., *read)], dst[(..., *written)]
        columns = patch.reshape(batch, groups, channels, math.prod(patch.shape[3:]))
        target += multiply(np.ascontiguousarray(matrix), columns).reshape(target.shape)
    return dst.reshape(desc.dst.dims)


CONTRACTIONS = {
    "matmul": Contraction(_matmul, lambda desc: int(desc.src.dims[-1])),
    "inner_product": Contraction(_inner_product, _weights_per_channel),
    "convolution": Contraction(_filter, _weights_per_channel),
    "deconvolution": Contraction(_filter, _weights_per_channel),
}


def contract(desc: Matmul | InnerProduct | Filtering, inputs: Mapping[str, Array]) -> Estimate:
    row, src, weights = CONTRACTIONS[desc.kind], inputs["src"], inputs["weights"]
    total, magnitude = row.product(desc, src, weights), row.product(desc, np.abs(src), np.abs(weights))
    if desc.bias:
        bias = inputs["bias"]
        if bias.ndim == 1:
            bias = bias.reshape(len(bias), *[1] * (total.ndim - 2))
        total += bias
        magnitude += np.abs(bias)
    # Roundings add up as a random walk, each in proportion to its partial sum. Partial sums wander, which
    # the first term covers at any length, and they drift towards the total, which the second covers.
    terms = row.length(desc) + 1
    error = ulps(2 + math.log2(terms), magnitude) + ulps(math.sqrt(terms), total)
    if getattr(desc, "algorithm", "direct") != "direct" or desc.attr.accumulation in ("relaxed", "any"):
        error += _FAST_ALGORITHM_ERROR * np.abs(total).max(initial=0, where=np.isfinite(total))
    return Estimate.around(total, error)
