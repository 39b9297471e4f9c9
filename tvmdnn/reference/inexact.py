"""Arithmetic on exact values that tracks how far the same formula may stray in f32.

Each operation is charged a whole ulp, twice its rounding, which leaves room for regrouping the formula.
"""

import math
from collections.abc import Callable

import attrs
import numpy as np

from tvmdnn.reference.estimates import Array, Estimate, sum_error, ulps

type Operand = Inexact | Array | float

_EXACT = np.zeros(())


@attrs.frozen(eq=False)
class Inexact:
    value: Array
    #: Broadcasts to the value. Where it is not finite, any result is right.
    error: Array = _EXACT

    #: Makes NumPy leave `array * inexact` to this class.
    __array_ufunc__ = None

    @classmethod
    def of(cls, operand: Operand | Estimate) -> Inexact:
        if isinstance(operand, Estimate):
            return cls(operand.value, operand.bound())
        return operand if isinstance(operand, Inexact) else cls(np.asarray(operand, np.float64))

    def estimate(self, dims: tuple[int, ...] | None = None) -> Estimate:
        """With `dims`, reshaped to them."""
        dims = self.value.shape if dims is None else dims
        value = self.value.reshape(dims)
        if self.error is _EXACT:
            return Estimate.exactly(value)
        error = np.broadcast_to(self.error, self.value.shape).reshape(dims)
        return Estimate.around(value, error).undecided_at(~np.isfinite(error))

    def __neg__(self) -> Inexact:
        return Inexact(-self.value, self.error)

    def __add__(self, operand: Operand) -> Inexact:
        other = Inexact.of(operand)
        return _rounded(self.value + other.value, self.error + other.error, self, other)

    def __sub__(self, operand: Operand) -> Inexact:
        return self + -Inexact.of(operand)

    def __rsub__(self, operand: Operand) -> Inexact:
        return -self + operand

    def __mul__(self, operand: Operand) -> Inexact:
        other, error = Inexact.of(operand), _EXACT
        if self.error is not _EXACT:
            error = self.error * (np.abs(other.value) + other.error)
        if other.error is not _EXACT:
            error = error + np.abs(self.value) * other.error
        return _rounded(self.value * other.value, error, self, other)

    def __truediv__(self, operand: Operand) -> Inexact:
        return self * (1 / Inexact.of(operand))  # As kernels divide, at the price of a second rounding.

    def __rtruediv__(self, operand: Operand) -> Inexact:
        other = Inexact.of(operand)
        quotient, least = other.value / self.value, np.maximum(np.abs(self.value) - self.error, 0)
        return _rounded(quotient, (other.error + np.abs(quotient) * self.error) / least, self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def widened(self, error: Array) -> Inexact:
        return Inexact(self.value, self.error + np.where(np.isfinite(self.value), error, 0))

    def where(self, condition: Array, otherwise: Operand) -> Inexact:
        other = Inexact.of(otherwise)
        return Inexact(
            np.where(condition, self.value, other.value), np.where(condition, self.error, other.error)
        )

    def summed(self, add: Callable[[Array], Array], length: int | Array) -> Inexact:
        """Through `add`, which makes each of its results of at most `length` elements."""
        total, inherited = add(self.value), _EXACT
        if self.error is not _EXACT:
            inherited = add(np.broadcast_to(self.error, self.value.shape))
        own = sum_error(length, add(np.abs(self.value)), total)
        return Inexact(total, inherited).widened(own)

    def sum(self, axes: tuple[int, ...]) -> Inexact:
        return self.summed(lambda terms: terms.sum(axes, keepdims=True), self._count(axes))

    def mean(self, axes: tuple[int, ...]) -> Inexact:
        """The mean of nothing is 0."""
        return self.sum(axes) / max(1, self._count(axes))

    def _count(self, axes: tuple[int, ...]) -> int:
        return math.prod(self.value.shape[axis] for axis in axes)


def _rounded(value: Array, inherited: Array, first: Inexact, second: Inexact) -> Inexact:
    error, finite = ulps(1, value), np.isfinite(value)
    error += inherited
    if not finite.all():  # NaN and infinities must match, unless an operand was already in doubt.
        error = np.where(finite, error, 0 * (first.error + second.error))
    return Inexact(value, error)
