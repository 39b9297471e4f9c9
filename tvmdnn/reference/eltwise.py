"""The eltwise algorithms, each with the error of a careful f32 evaluation."""

import math
from collections.abc import Callable

import attrs
import numpy as np

from tvmdnn.descriptors.algorithms import USES_DST
from tvmdnn.reference.erf import erf
from tvmdnn.reference.estimates import SMALLEST_NORMAL, Array, ulps

#: The absolute error allowed at (x, y, alpha, beta), where y is the exact result.
ErrorBound = Callable[[Array, Array, float, float], Array]


@attrs.frozen
class Formula:
    #: y from (x, alpha, beta).
    function: Callable[[Array, float, float], Array]
    #: None where the result is exact.
    error: ErrorBound | None = None
    #: Its corners and poles. A smooth minimum needs no entry: a range's far end moves y by more.
    turns: tuple[float, ...] = ()


def _within(count: float) -> ErrorBound:
    return lambda x, y, a, b: ulps(count, y)


def _logistic(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def _soft_plus(x: Array) -> Array:
    return np.asarray(np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))))


def _relu(x: Array, a: float, b: float) -> Array:
    return np.where(x > 0, x, a * x) if a else np.maximum(x, 0)  # 0 * -inf would be NaN.


def _gelu_tanh(x: Array, a: float, b: float) -> Array:
    return x * _logistic(math.sqrt(8 / math.pi) * x * (1 + 0.044715 * x * x))


def _linear_error(x: Array, y: Array, a: float, b: float) -> Array:
    return ulps(1, np.abs(a * x) + np.abs(y))


def _hardsigmoid_error(x: Array, y: Array, a: float, b: float) -> Array:
    """The linear part's error, except where the clamp certainly hides it."""
    line = a * x + b
    error = _linear_error(x, line, a, b)
    return np.where(np.abs(line - y) > error, 0, error)


def _hardswish_error(x: Array, y: Array, a: float, b: float) -> Array:
    return np.asarray(np.abs(x) * _hardsigmoid_error(x, np.clip(a * x + b, 0, 1), a, b) + ulps(1, y))


def _gelu_error(x: Array, y: Array, a: float, b: float) -> Array:
    """`1 + erf` and `1 + tanh` cancel for negative x, which leaves an error in proportion to x."""
    return np.asarray(ulps(2, x) + ulps(6, y))


def _pow_error(x: Array, y: Array, a: float, b: float) -> Array:
    """In `exp(b * log(x))`, the absolute error of the exponent is the relative error of y."""
    return ulps(6 + 5 * np.abs(b * np.log(np.abs(x))), y)


def _tail_error(count: float, x: Array, y: Array, exponent: Array) -> Array:
    """For a y that decays as `x * exp(exponent)`: the exponent is rounded, and the exp may underflow."""
    return np.asarray(ulps(count - np.minimum(exponent, 0), y) + SMALLEST_NORMAL * (1 + np.abs(x)))


_CLIP = Formula(lambda x, a, b: np.clip(x, a, b))
_FORMULAS = {
    "abs": Formula(lambda x, a, b: np.abs(x), turns=(0,)),
    "clip": _CLIP,
    "clip_v2": _CLIP,
    "elu": Formula(lambda x, a, b: np.where(x > 0, x, a * np.expm1(x)), _within(8), turns=(0,)),
    "exp": Formula(lambda x, a, b: np.exp(x), _within(4)),
    "gelu_erf": Formula(lambda x, a, b: x / 2 * (1 + erf(x / math.sqrt(2))), _gelu_error),
    "gelu_tanh": Formula(_gelu_tanh, _gelu_error),
    "hardsigmoid": Formula(lambda x, a, b: np.clip(a * x + b, 0, 1), _hardsigmoid_error),
    "hardswish": Formula(lambda x, a, b: x * np.clip(a * x + b, 0, 1), _hardswish_error),
    "linear": Formula(lambda x, a, b: a * x + b, _linear_error),
    "log": Formula(lambda x, a, b: np.log(x), _within(4)),
    "logistic": Formula(lambda x, a, b: _logistic(x), lambda x, y, a, b: ulps(6, y) + SMALLEST_NORMAL),
    "mish": Formula(lambda x, a, b: x * np.tanh(_soft_plus(x)), lambda x, y, a, b: _tail_error(14, x, y, x)),
    "pow": Formula(lambda x, a, b: a * np.power(x, b), _pow_error, turns=(0,)),
    "relu": Formula(_relu, lambda x, y, a, b: ulps(x < 0, y), turns=(0,)),
    "round": Formula(lambda x, a, b: np.rint(x)),
    "soft_relu": Formula(
        lambda x, a, b: _soft_plus(a * x) / a, lambda x, y, a, b: _tail_error(10, x, y, a * x)
    ),
    "sqrt": Formula(lambda x, a, b: np.sqrt(x), _within(1)),
    "square": Formula(lambda x, a, b: x * x, _within(1), turns=(0,)),
    "swish": Formula(lambda x, a, b: x * _logistic(a * x), lambda x, y, a, b: _tail_error(7, x, y, a * x)),
    "tanh": Formula(lambda x, a, b: np.tanh(x), _within(4)),
}


def forward_name(algorithm: str) -> str:
    return algorithm.removesuffix(USES_DST)


def formula(algorithm: str) -> Formula:
    return _FORMULAS[forward_name(algorithm)]


def needs_positive(algorithm: str, beta: float) -> bool:
    """Whether a negative x gives NaN."""
    return forward_name(algorithm) in ("log", "sqrt") or (algorithm == "pow" and beta % 1 != 0)
