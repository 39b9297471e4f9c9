"""Random values, and the forms of src that expose each kind's likely faults."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tvmdnn.descriptors import Lrn, Pooling, Prelu, Reduction, Softmax
from tvmdnn.descriptors.normalization import Normalization
from tvmdnn.reference.estimates import Array
from tvmdnn.reference.normalization import Grouping
from tvmdnn.reference.reduction import reduced_axes, reduction_length


def some(rng: np.random.Generator, size: int, share: float) -> Array:
    return rng.integers(256, size=size, dtype=np.uint8) < 256 * share


def near_one(rng: np.random.Generator, size: int) -> Array:
    """No term of a sum is too small to be missed, and no divisor is near zero."""
    return rng.random(size, np.float32) + np.float32(0.5)


def spread(rng: np.random.Generator, size: int) -> Array:
    """From tiny to 8, short of any subnormal result, which would distort timings. Some lie on the halves,
    where algorithms have their ties and corners."""
    values = 8 * rng.random(size, np.float32) ** 3
    return np.where(some(rng, size, 1 / 8), np.rint(2 * values) / 2, values)


def conditions(rng: np.random.Generator, size: int) -> Array:
    """Half are false, and the true ones are not all 1. None is negative: oneDNN may read that as false."""
    return rng.permutation(np.resize(np.array([0, 1, 0, 2], np.int8), size))


def with_signs(rng: np.random.Generator, values: Array, negative: float = 1 / 2) -> Array:
    return np.asarray(values * (1 - 2 * some(rng, values.size, negative).view(np.int8)))


def _levels(rng: np.random.Generator, dims: tuple[int, ...], *levels: float) -> Array:
    """An array that takes the levels in turn, so that the first few elements hold them all."""
    count = math.prod(dims)
    return rng.permutation(np.resize(np.array(levels, np.float32), count)).reshape(dims)


def _softmax(rng: np.random.Generator, desc: Softmax, values: Array) -> Array:
    """Some rows vanish or overflow unless their own maximum is subtracted."""
    dims = desc.src.dims
    return np.asarray(
        values.reshape(dims) + _levels(rng, (*dims[: desc.axis], 1, *dims[desc.axis + 1 :]), -120, 0, 100, 0)
    )


def _normalization(rng: np.random.Generator, desc: Normalization, values: Array) -> Array:
    """Each mean and variance is its own, and no mean is so near 0 that a wrong count would not show."""
    grouping = Grouping.of(desc)
    dims = grouping.spanning(grouping.axes)
    deviations, means = near_one(rng, math.prod(dims)), with_signs(rng, near_one(rng, math.prod(dims)))
    return np.asarray(values.reshape(grouping.dims) * deviations.reshape(dims) + means.reshape(dims))


def _lrn(rng: np.random.Generator, desc: Lrn, values: Array) -> Array:
    """Large enough for the window to weigh as much as k."""
    return values * min(max(1, math.sqrt(abs(desc.k / desc.alpha))), 1000) if desc.alpha else values


def _pooling(rng: np.random.Generator, desc: Pooling, values: Array) -> Array:
    """Maxima are often tied, and in half of the images negative, where padding read as 0 would win."""
    if desc.algorithm != "max":
        return values
    values = np.where(some(rng, values.size, 1 / 2), np.floor(2 * values) / 2, values)
    images = (*desc.src.dims[:2], *[1] * (desc.src.rank - 2))
    return np.asarray(values.reshape(desc.src.dims) + _levels(rng, images, -2, 0))


def _prelu(rng: np.random.Generator, desc: Prelu, values: Array) -> Array:
    return np.where(some(rng, values.size, 1 / 16), 0, values)


def _reduction(rng: np.random.Generator, desc: Reduction, values: Array) -> Array:
    if desc.algorithm == "mul":
        # The logarithm of any partial product is a random walk that ends about 4 from 0.
        return with_signs(rng, np.exp2(values * min(0.5, 4 / math.sqrt(reduction_length(desc) + 1))))
    if desc.algorithm not in ("max", "min") or not values.size:
        return values
    # Half of the results lose to a stray 0, and a third come from the last element, which a tail may miss.
    values, sign = values.reshape(desc.src.dims), 1 if desc.algorithm == "max" else -1
    axes = reduced_axes(desc.dst)
    last = tuple(slice(-1 if axis in axes else 0, None) for axis in range(values.ndim))
    values[last] += sign * _levels(rng, desc.dst.dims, 3, 0, 0)
    return np.asarray(values + sign * _levels(rng, desc.dst.dims, -5, 0))


#: src from (generator, descriptor, signed values near 1), for the kinds that need more than those.
SOURCES: dict[str, Callable[[np.random.Generator, Any, Array], Array]] = {
    "batch_normalization": _normalization,
    "group_normalization": _normalization,
    "layer_normalization": _normalization,
    "lrn": _lrn,
    "pooling": _pooling,
    "prelu": _prelu,
    "reduction": _reduction,
    "softmax": _softmax,
}
