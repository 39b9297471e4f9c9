"""Resampling, one spatial dim at a time. Backward is the transpose."""

import math

import numpy as np

from tvmdnn.descriptors import Resampling
from tvmdnn.reference.estimates import Array, Arrays, Estimate, sum_error, ulps
from tvmdnn.reference.steps import Steps


def _taps(algorithm: str, size: int, count: int, widened: bool) -> list[tuple[Array, Array]]:
    """(input, weight) pairs for each of `count` outputs. `widened` weights are the largest that a position
    rounded to f32 gives, and may reach one input further."""
    numerators = (2 * np.arange(count) + 1) * size
    nearest = numerators // (2 * count)
    if algorithm == "nearest":
        return [(nearest, np.ones(count))]
    slack = ulps(2, numerators / (2 * count) + 1) if widened else 0
    taps = []
    for place in (nearest - 1, nearest, nearest + 1):
        distance = np.abs(numerators - (2 * place + 1) * count) / (2 * count)
        taps.append((place.clip(0, size - 1), np.maximum(1 - distance + slack, 0)))
    return taps


def _resampled(desc: Resampling, values: Array, widened: bool = False) -> Array:
    for axis in range(2, desc.src.rank):
        size, count = desc.src.dims[axis], desc.dst.dims[axis]
        values = np.moveaxis(values, axis, 0)
        result = np.zeros((count if desc.is_forward else size, *values.shape[1:]))
        for places, weights in _taps(desc.algorithm, size, count, widened):
            outputs = np.flatnonzero(weights)  # A weight of 0 must not meet an infinity.
            places, weights = places[outputs], weights[outputs].reshape(-1, *[1] * (values.ndim - 1))
            if desc.is_forward:
                result[outputs] += weights * values[places]
            elif outputs.size:
                reached, starts = np.unique(places, return_index=True)  # They are in order already.
                result[reached] += np.add.reduceat(weights * values[outputs], starts)
        values = np.moveaxis(result, 0, axis)
    return np.ascontiguousarray(values)


def resampling(desc: Resampling, inputs: Arrays, steps: Steps) -> dict[str, Estimate]:
    """In either direction."""
    values, name = (inputs["src"], "dst") if desc.is_forward else (inputs["diff_dst"], "diff_src")
    total, linear = _resampled(desc, values), desc.algorithm == "linear"
    if desc.is_forward and not linear:
        return {name: Estimate.exactly(total)}
    dims = zip(desc.src.dims[2:], desc.dst.dims[2:], strict=True)
    spans = [1 if desc.is_forward else math.ceil(count / max(size, 1)) for size, count in dims]
    magnitude = _resampled(desc, np.abs(values))
    largest = _resampled(desc, np.abs(values), widened=True) if linear else magnitude
    error = largest - magnitude + sum_error(math.prod((1 + linear) * own for own in spans), largest, total)
    # Whether an infinite neighbour gives NaN or an infinity depends on how the interpolation is written.
    return {
        name: Estimate.around(total, error).undecided_at(linear & ~np.isfinite(largest) & ~np.isnan(total))
    }
