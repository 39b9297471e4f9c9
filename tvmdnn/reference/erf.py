"""The error function on arrays, which NumPy lacks."""

import math
from functools import cache

import numpy as np

from tvmdnn.reference.estimates import Array

# Half a step to the power of _DEGREE + 1 is below float64's precision, and so is 1 - erf(_LIMIT).
_STEPS_PER_UNIT = 256
_DEGREE = 5
_LIMIT = 6


@cache
def _taylor_coefficients() -> list[Array]:
    """For each power, its coefficient at every grid point. erf's derivatives are Hermite functions."""
    grid = np.arange(_LIMIT * _STEPS_PER_UNIT + 1) / _STEPS_PER_UNIT
    slope = 2 / math.sqrt(math.pi) * np.exp(-grid * grid)
    hermite = np.polynomial.hermite.hermvander(-grid, _DEGREE - 1).T
    derivatives = [np.array([math.erf(point) for point in grid]), *(slope * row for row in hermite)]
    return [derivative / math.factorial(power) for power, derivative in enumerate(derivatives)]


def erf(x: Array) -> Array:
    magnitude = np.minimum(np.abs(x), _LIMIT)
    nearest = np.rint(np.fmax(magnitude, 0) * _STEPS_PER_UNIT)  # NaN takes point 0, and a NaN offset.
    offset, index = magnitude - nearest / _STEPS_PER_UNIT, nearest.astype(np.intp)
    total = np.zeros(x.shape)
    for coefficients in reversed(_taylor_coefficients()):
        total *= offset
        total += coefficients.take(index)
    return np.asarray(np.copysign(total, x))
