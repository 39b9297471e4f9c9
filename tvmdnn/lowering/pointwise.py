"""The eltwise and binary algorithms as formulas. One table serves each primitive and its post-op."""

from collections.abc import Callable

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


def _pow(x: Expr, exponent: float) -> Expr:
    exact = {0: real(1), 1: x, 2: x * x, 3: x * x * x, -1: 1 / x, 0.5: tirx.sqrt(x), 1.5: x * tirx.sqrt(x)}
    return exact[exponent] if exponent in exact else _libm("powf", x, real(exponent))


def leaky(x: Expr, negative: Expr) -> Expr:
    return tirx.Select(x > 0, x, negative)


ELTWISE: dict[str, Callable[[Expr, float, float], Expr]] = {
    "abs": lambda x, a, b: tirx.abs(x),
    "clip": clip,
    "clip_v2": clip,
    "elu": lambda x, a, b: leaky(x, times(_libm("expm1f", x), a)),
    "exp": lambda x, a, b: tirx.exp(x),
    "gelu_erf": lambda x, a, b: x * 0.5 * _libm("erfcf", x * -(0.5**0.5)),
    # (1 + tanh(u)) / 2 is logistic(2u), which keeps its digits for negative u.
    "gelu_tanh": lambda x, a, b: (
        x * _logistic(x * (x * x * (0.044715 * 1.5957691216057308) + 1.5957691216057308))
    ),
    "hardsigmoid": lambda x, a, b: clip(times(x, a) + b, 0, 1),
    "hardswish": lambda x, a, b: x * clip(times(x, a) + b, 0, 1),
    "linear": lambda x, a, b: times(x, a) + b,
    "log": lambda x, a, b: tirx.log(x),
    "logistic": lambda x, a, b: _logistic(x),
    "mish": lambda x, a, b: _mish(x),
    "pow": lambda x, a, b: times(_pow(x, b), a),
    "relu": lambda x, a, b: leaky(x, times(x, a)) if a else tirx.Max(real(0), x),
    "round": lambda x, a, b: tirx.round(x),
    "soft_relu": lambda x, a, b: _softplus(times(x, a)) / a,
    "sqrt": lambda x, a, b: tirx.sqrt(x),
    "square": lambda x, a, b: x * x,
    "swish": lambda x, a, b: x * _logistic(times(x, a)),
    "tanh": lambda x, a, b: tirx.tanh(x),
}


def eltwise(algorithm: str, x: Expr, alpha: float, beta: float) -> Expr:
    return ELTWISE[algorithm.removesuffix(USES_DST)](x, alpha, beta)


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
