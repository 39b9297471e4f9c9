"""The eltwise algorithms' derivatives. Their errors follow from those of the functions that they call."""

import math
from collections.abc import Callable

import numpy as np

from tvmdnn.descriptors.algorithms import USES_DST
from tvmdnn.reference.erf import erf
from tvmdnn.reference.estimates import SMALLEST_NORMAL, Array, ulps
from tvmdnn.reference.inexact import Inexact, Operand
from tvmdnn.reference.steps import Steps

#: The slope from (steps, x, alpha, beta). A `_use_dst_for_bwd` form is given the result in place of x.
Derivative = Callable[[Steps, Array, float, float], Operand]


def _exp(steps: Steps, x: Operand) -> Inexact:
    return steps.call("exp", x).widened(np.array(SMALLEST_NORMAL))  # It may underflow to 0.


def _tanh_slope(y: Inexact) -> Inexact:
    return 1 - y * y


def _logistic_slope(y: Inexact) -> Inexact:
    return y * (1 - y)


def _swish(steps: Steps, x: Array, a: float, b: float) -> Inexact:
    scaled = Inexact(x) * a
    gate = steps.call("logistic", scaled)
    return gate + scaled * _logistic_slope(gate)


def _mish(steps: Steps, x: Array, a: float, b: float) -> Inexact:
    gate = steps.call("tanh", steps.call("soft_relu", x))
    return gate + x * steps.call("logistic", x) * _tanh_slope(gate)


def _gelu_tanh(steps: Steps, x: Array, a: float, b: float) -> Inexact:
    linear, cubic = Inexact(x) * math.sqrt(2 / math.pi), Inexact(x) * x * 0.044715
    gate = steps.call("tanh", linear * (1 + cubic))
    return (1 + gate + _tanh_slope(gate) * linear * (1 + 3 * cubic)) * 0.5


def _gelu_erf(steps: Steps, x: Array, a: float, b: float) -> Inexact:
    scaled = Inexact(x) * math.sqrt(0.5)
    gate = Inexact.of(scaled.estimate().through(erf, lambda x, y: ulps(4, y)))
    return (1 + gate) * 0.5 + scaled * _exp(steps, -scaled * scaled) * (1 / math.sqrt(math.pi))


def _clamped(line: Inexact, between: Operand, above: float) -> Inexact:
    """0 until `line` passes 0, and `above` once it reaches 1. Near either edge, rounding decides."""
    slope, line = Inexact.of(between), line.widened(ulps(1, np.ones(())))
    jumps = sum(
        np.where(np.abs(line.value - edge) <= line.error, np.abs(slope.value - outside) + slope.error, 0)
        for edge, outside in ((0, 0), (1, above))
    )
    return slope.where(~(line.value >= 1), above).where(~(line.value <= 0), 0).widened(np.asarray(jumps))


def _relu(steps: Steps, x: Array, a: float, b: float) -> Array:
    return np.where(x > 0, 1, a)


def _clip_v2(steps: Steps, x: Array, a: float, b: float) -> Array:
    return (x > a) & (x < b)


DERIVATIVES: dict[str, Derivative] = {
    "abs": lambda steps, x, a, b: 1.0 * (x > 0) - (x < 0),
    "clip": lambda steps, x, a, b: (x > a) & (x <= b),
    "clip_v2": _clip_v2,
    "elu": lambda steps, x, a, b: (_exp(steps, x) * a).where(~(x > 0), 1),
    "exp": lambda steps, x, a, b: _exp(steps, x),
    "gelu_erf": _gelu_erf,
    "gelu_tanh": _gelu_tanh,
    "hardsigmoid": lambda steps, x, a, b: _clamped(Inexact(x) * a + b, a, 0),
    "hardswish": lambda steps, x, a, b: _clamped(Inexact(x) * a + b, Inexact(x) * (2 * a) + b, 1),
    "linear": lambda steps, x, a, b: a,
    "log": lambda steps, x, a, b: 1 / Inexact(x),
    "logistic": lambda steps, x, a, b: _logistic_slope(steps.call("logistic", x)),
    "mish": _mish,
    "pow": lambda steps, x, a, b: steps.call("pow", x, a, b - 1) * b if b else 0,
    "relu": _relu,
    "soft_relu": lambda steps, x, a, b: steps.call("logistic", Inexact(x) * a),
    "sqrt": lambda steps, x, a, b: 0.5 / steps.call("sqrt", x),
    "square": lambda steps, x, a, b: 2 * x,
    "swish": _swish,
    "tanh": lambda steps, x, a, b: _tanh_slope(steps.call("tanh", x)),
    "clip_v2" + USES_DST: _clip_v2,
    "elu" + USES_DST: lambda steps, y, a, b: (Inexact(y) + a).where(~(y > 0), 1),
    "exp" + USES_DST: lambda steps, y, a, b: y,
    "logistic" + USES_DST: lambda steps, y, a, b: _logistic_slope(Inexact(y)).widened(ulps(1, y)),
    "relu" + USES_DST: _relu,
    "sqrt" + USES_DST: lambda steps, y, a, b: 0.5 / Inexact(y),
    "tanh" + USES_DST: lambda steps, y, a, b: _tanh_slope(Inexact(y)),
}
