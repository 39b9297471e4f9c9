"""Exact values together with the range in which an f32 evaluation of them lands."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
#: Logical arrays, by argument name.
Arrays = Mapping[str, Array]

#: One ulp of an f32 value y is at most EPS * |y|, or SUBNORMAL if that is larger.
EPS = 2.0**-23
SUBNORMAL = 2.0**-149
SMALLEST_NORMAL = 2.0**-126
#: Magnitudes from here up round to infinity in f32.
_OVERFLOW = 2.0**128 - 2.0**103


def ulps(count: float | Array, y: Array) -> Array:
    """`count` ulp of `y`. An exact zero stays one, so that a sqrt after a relu keeps its domain."""
    size = np.asarray(np.abs(y) * EPS)
    np.add(size, SUBNORMAL, out=size, where=y != 0)
    return np.asarray(count * size)


def sum_error(length: int | Array, magnitude: Array, total: Array) -> Array:
    """The error of a sum of `length` terms, whose absolute values add up to `magnitude`."""
    # Roundings add up as a random walk, each in proportion to its partial sum. Partial sums wander, which
    # the first term covers at any length, and they drift towards the total, which the second covers.
    return np.asarray(ulps(2 + np.log2(length + 1), magnitude) + ulps(np.sqrt(length + 1), total))


def as_f32(constant: float) -> float:
    """A descriptor holds a constant's shortest decimal; the kernel uses the f32 that it names."""
    return float(np.float32(constant))


@attrs.frozen(eq=False)
class Estimate:
    value: Array
    low: Array
    high: Array
    #: Where rounding decides between a number, an infinity and NaN, so that any result is right.
    undecided: Array

    @classmethod
    def exactly(cls, value: Array) -> Estimate:
        return cls(value, value, value, np.zeros(value.shape, bool))

    @classmethod
    def around(cls, value: Array, error: Array) -> Estimate:
        return cls.exactly(value).through(lambda x: x, lambda x, y: error)

    def through(
        self,
        function: Callable[[Array], Array],
        error: Callable[[Array, Array], Array] | None = None,
        turns: Sequence[float | Array] = (),
    ) -> Estimate:
        """The estimate of `function`, which f32 evaluates within `error(x, y)`, or exactly.

        The function's extremes over a range must lie at its ends or at one of `turns`.
        """
        points = [self.value]
        if self.low is not self.high:
            points += [self.low, self.high, *(np.clip(turn, self.low, self.high) for turn in turns)]
        results = [function(x) for x in points]
        lows, highs = results, results
        if error:
            errors = [_finite_or_zero(error(x, y)) for x, y in zip(points, results, strict=True)]
            lows = [y - own for y, own in zip(results, errors, strict=True)]
            highs = [y + own for y, own in zip(results, errors, strict=True)]
        # `minimum` keeps a NaN and `fmax` drops it, so the ends differ in kind if only some points gave one.
        low, high = _overflowed(reduce(np.minimum, lows)), _overflowed(reduce(np.fmax, highs))
        settled = (np.isfinite(low) & np.isfinite(high)) | (low == high) | np.isnan(high)
        return Estimate(_overflowed(results[0]), low, high, self.undecided | ~settled)

    def undecided_at(self, places: Array) -> Estimate:
        return attrs.evolve(self, undecided=self.undecided | places)

    def bound(self) -> Array:
        """The largest distance from the value: 0 at NaN and infinities, infinite where undecided."""
        distance = _finite_or_zero(np.maximum(self.high - self.value, self.value - self.low))
        distance[self.undecided] = np.inf
        return distance


def _finite_or_zero(values: Array) -> Array:
    finite = np.isfinite(values)
    return values if finite.all() else np.where(finite, values, 0)


def _overflowed(values: Array) -> Array:
    if values.min(initial=0) > -_OVERFLOW and values.max(initial=0) < _OVERFLOW:
        return values
    return np.where(np.abs(values) >= _OVERFLOW, values * np.inf, values)
