"""The eltwise and binary algorithms as formulas. One table serves primitive, gradient and post-op."""

import math
from collections.abc import Callable

import attrs
from tvm import tirx

from tvmdnn.descriptors.algorithms import USES_DST
from tvmdnn.lowering.operands import real
from tvmdnn.schedules.index import Expr

#: Past this, exp(-x) is lost beside 1 and beside x.
SATURATED = 40.0


def times(x: Expr, factor: float) -> Expr:
    """TVM's own `*` would turn `x * 0` into 0, and lose a NaN."""
    return x if factor == 1 else tirx.Mul(x, real(factor))


def clip(x: Expr, low: float, high: float) -> Expr:
    """TVM's max and min give their second operand where either is NaN."""
    return tirx.Min(real(high), tirx.Max(real(low), x))


def _libm(name: str, *args: Expr) -> Expr:
    return tirx.call_pure_extern("float32", name, *args)


def _logistic(x: Expr) -> Expr:
    decay = tirx.exp(-tirx.abs(x))
    return tirx.Select(x < 0, decay, real(1)) / (1 + decay)


def _softplus(x: Expr) -> Expr:
    return tirx.Max(real(0), x) + tirx.log1p(tirx.exp(-tirx.abs(x)))


def _mish(x: Expr) -> Expr:
    """tanh(log(1 + e)) is n / (n + 2), for n = e * (e + 2)."""
    grown = tirx.exp(tirx.Min(real(SATURATED), x))
    n = grown * (grown + 2)
    return x * (n / (n + 2))


def power(x: Expr, exponent: float) -> Expr:
    exact = {0: real(1), 1: x, 2: x * x, 3: x * x * x, -1: 1 / x, 0.5: tirx.sqrt(x), 1.5: x * tirx.sqrt(x)}
    return exact[exponent] if exponent in exact else _libm("powf", x, real(exponent))


def leaky(x: Expr, negative: Expr) -> Expr:
    return tirx.Select(x > 0, x, negative)


def _step(condition: Expr, slope: Expr, otherwise: Expr = None) -> Expr:
    return tirx.Select(condition, slope, real(0) if otherwise is None else otherwise)


def _logistic_slope(x: Expr) -> Expr:
    """`logistic(x) * logistic(-x)`, which keeps its digits in both tails."""
    decay = tirx.exp(-tirx.abs(x))
    return decay / ((1 + decay) * (1 + decay))


def _gated_slope(gate: Expr, x_times_gate_slope: Expr) -> Expr:
    """The slope of `x * logistic(gate(x))`."""
    decay = tirx.exp(-tirx.abs(gate))
    share = 1 / (1 + decay)
    return share * (tirx.Select(gate < 0, decay, real(1)) + x_times_gate_slope * decay * share)


def _mish_slope(x: Expr) -> Expr:
    tamed = tirx.Min(real(SATURATED / 2), x)
    grown = tirx.exp(tamed)
    n = grown * (grown + 2)
    share = 1 / (n + 2)
    return share * (n + 4 * tamed * grown * (grown + 1) * share)


def _normal_cdf(x: Expr) -> Expr:
    return _libm("normcdff", x)


def _gelu_gate(x: Expr, cubic: float = 1) -> Expr:
    """(1 + tanh(u)) / 2 is logistic(2u), which keeps its digits for negative u. This is 2u."""
    return x * (x * x * (cubic * 0.044715 * 1.5957691216057308) + 1.5957691216057308)


def _hardswish_gradient(g: Expr, x: Expr, a: float, b: float) -> Expr:
    gate = times(x, a) + b
    return tirx.Select(gate <= 0, real(0), tirx.Select(gate >= 1, g, g * (times(x, 2 * a) + b)))


@attrs.frozen
class Function:
    value: Callable[[Expr, float, float], Expr]
    #: Of (diff_dst, src, alpha, beta), and the same with dst in place of src.
    gradient: Callable[[Expr, Expr, float, float], Expr] | None = None
    gradient_from_dst: Callable[[Expr, Expr, float, float], Expr] | None = None


def _relu_gradient(g: Expr, x: Expr, a: float, b: float) -> Expr:
    return _step(x > 0, g, times(g, a))


def _clip_v2_gradient(g: Expr, x: Expr, a: float, b: float) -> Expr:
    return _step(tirx.And(x > real(a), x < real(b)), g)


ELTWISE = {
    "abs": Function(lambda x, a, b: tirx.abs(x), lambda g, x, a, b: _step(x > 0, g, _step(x < 0, -g))),
    "clip": Function(clip, lambda g, x, a, b: _step(tirx.And(x > real(a), x <= real(b)), g)),
    "clip_v2": Function(clip, _clip_v2_gradient, _clip_v2_gradient),
    "elu": Function(
        lambda x, a, b: leaky(x, times(_libm("expm1f", x), a)),
        lambda g, x, a, b: _step(x > 0, g, g * times(tirx.exp(x), a)),
        lambda g, y, a, b: _step(y > 0, g, g * (y + a)),
    ),
    "exp": Function(
        lambda x, a, b: tirx.exp(x), lambda g, x, a, b: g * tirx.exp(x), lambda g, y, a, b: g * y
    ),
    "gelu_erf": Function(
        lambda x, a, b: x * _normal_cdf(x),
        lambda g, x, a, b: g * (_normal_cdf(x) + x * tirx.exp(x * x * -0.5) * (2 * math.pi) ** -0.5),
    ),
    "gelu_tanh": Function(
        lambda x, a, b: x * _logistic(_gelu_gate(x)),
        lambda g, x, a, b: (
            g * _gated_slope(_gelu_gate(x), _gelu_gate(clip(x, -SATURATED, SATURATED), cubic=3))
        ),
    ),
    "hardsigmoid": Function(
        lambda x, a, b: clip(times(x, a) + b, 0, 1),
        lambda g, x, a, b: _clip_v2_gradient(times(g, a), times(x, a) + b, 0, 1),
    ),
    "hardswish": Function(lambda x, a, b: x * clip(times(x, a) + b, 0, 1), _hardswish_gradient),
    "linear": Function(lambda x, a, b: times(x, a) + b, lambda g, x, a, b: times(g, a)),
    "log": Function(lambda x, a, b: tirx.log(x), lambda g, x, a, b: g / x),
    "logistic": Function(
        lambda x, a, b: _logistic(x),
        lambda g, x, a, b: g * _logistic_slope(x),
        lambda g, y, a, b: g * y * (1 - y),
    ),
    "mish": Function(lambda x, a, b: _mish(x), lambda g, x, a, b: g * _mish_slope(x)),
    "pow": Function(
        lambda x, a, b: times(power(x, b), a),
        lambda g, x, a, b: g * times(power(x, b - 1), a * b) if b else real(0),
    ),
    "relu": Function(
        lambda x, a, b: leaky(x, times(x, a)) if a else tirx.Max(real(0), x), _relu_gradient, _relu_gradient
    ),
    "round": Function(lambda x, a, b: tirx.round(x)),
    "soft_relu": Function(
        lambda x, a, b: _softplus(times(x, a)) / a, lambda g, x, a, b: g * _logistic(times(x, a))
    ),
    "sqrt": Function(
        lambda x, a, b: tirx.sqrt(x),
        lambda g, x, a, b: g / (2 * tirx.sqrt(x)),
        lambda g, y, a, b: g / (2 * y),
    ),
    "square": Function(lambda x, a, b: x * x, lambda g, x, a, b: g * (2 * x)),
    "swish": Function(
        lambda x, a, b: x * _logistic(times(x, a)),
        lambda g, x, a, b: g * _gated_slope(times(x, a), times(x, a)),
    ),
    "tanh": Function(
        lambda x, a, b: tirx.tanh(x),
        lambda g, x, a, b: g * (4 * _logistic_slope(2 * x)),
        lambda g, y, a, b: g * ((1 - y) * (1 + y)),
    ),
}


def eltwise(algorithm: str, x: Expr, alpha: float, beta: float) -> Expr:
    return ELTWISE[algorithm.removesuffix(USES_DST)].value(x, alpha, beta)


def gradient(algorithm: str, saved: Expr, diff_dst: Expr, alpha: float, beta: float) -> Expr:
    """`saved` is src or dst, as the algorithm's name says."""
    function = ELTWISE[algorithm.removesuffix(USES_DST)]
    formula = function.gradient_from_dst if algorithm.endswith(USES_DST) else function.gradient
    assert formula, "descriptors refuse what has no gradient"
    return formula(diff_dst, saved, alpha, beta)


def _flag(condition: Expr) -> Expr:
    return tirx.Select(condition, real(1), real(0))


#: Each takes the two operands, and select its condition too.
BINARY: dict[str, Callable[..., Expr]] = {
    "add": tirx.Add,
    "sub": tirx.Sub,
    "mul": tirx.Mul,
    "div": tirx.Div,
    "max": lambda x, y: tirx.Select(tirx.EQ(x, x), tirx.Max(x, y), x),
    "min": lambda x, y: tirx.Select(tirx.EQ(x, x), tirx.Min(x, y), x),
    "ge": lambda x, y: _flag(tirx.GE(x, y)),
    "gt": lambda x, y: _flag(tirx.GT(x, y)),
    "le": lambda x, y: _flag(tirx.LE(x, y)),
    "lt": lambda x, y: _flag(tirx.LT(x, y)),
    "eq": lambda x, y: _flag(tirx.EQ(x, y)),
    "ne": lambda x, y: _flag(tirx.Not(tirx.EQ(x, y))),
    "select": lambda x, y, condition: tirx.Select(tirx.EQ(condition, real(0)), y, x),
}
