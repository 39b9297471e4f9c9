"""Transcendental functions as vector code. TVM's own call libm once a lane.

The polynomials are weighted minimax fits, highest power first.
"""

import math
import struct
from collections.abc import Sequence

from tvmdnn.schedules.code import Value
from tvmdnn.schedules.shuffles import join, split

LOG2_E = 1 / math.log(2)
#: ln 2 in two parts. The first has few bits, so its product with an exponent is exact.
LN2_HIGH = 355 / 512
LN2_LOW = math.log(2) - LN2_HIGH
#: Adding this to a small float leaves the nearest integer in the low bits.
ROUNDER = 1.5 * 2**23

#: (exp(r) - 1 - r) / r^2 for |r| <= ln(2) / 2.
_EXPM1 = (0.001388251, 0.00836658044, 0.0416672018, 0.166665432, 0.499999981)
#: 2^r for |r| <= 1/2.
_EXP2 = (0.0013264727, 0.00967151281, 0.0555073375, 0.240222421, 0.693146978, 1.0)
#: (log(1 + f) - f) / f^2 for 1 + f between sqrt(1/2) and sqrt(2).
_LOG1P = (
    0.0873672611,
    -0.143096279,
    0.149182644,
    -0.165702627,
    0.199620244,
    -0.25001763,
    0.333339514,
    -0.499999916,
)
#: log2 of the normal distribution's mass beyond a, for a up to 14.8, past which it underflows.
_NORMAL_TAIL = (
    *(-2.15770162e-09, 1.17391921e-07, -2.50993957e-06, 2.58940804e-05, -0.000109736983),
    *(-0.000327038552, 0.00730130898, -0.0526448618, -0.459166805, -1.15110887, -1.0),
)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    result = x.like(coefficients[0])
    for coefficient in coefficients[1:]:
        result = result.fma(x, coefficient)
    return result


def _nearest(x: Value, factor: float = 1.0) -> Value:
    return x.fma(factor, ROUNDER) - ROUNDER


def _scale(x: Value, exponent: Value) -> Value:
    """`x * 2^exponent`, for a whole exponent within 250 of zero, rounded once."""
    if x.code.isa.scales and x.lanes > (lanes := x.code.isa.lanes):
        return join([_scale(*pair) for pair in zip(split(x, lanes), split(exponent, lanes), strict=True)])
    if x.code.isa.scales:
        name = f"llvm.x86.avx512.mask.scalef.ps.{32 * x.lanes}"
        every_lane = x.code.constant(-1, f"int{max(8, x.lanes)}")
        current_rounding = [x.code.constant(4, "int32")] * (x.lanes == 16)
        return x.call(name, exponent, x, every_lane, *current_rounding)
    whole = (exponent + ROUNDER).bits_as("int32") - _bits(ROUNDER)
    half = whole >> 1
    for part in (half, whole - half):
        x = x * ((part + 127) << 23).bits_as("float32")
    return x


def _bits(number: float) -> int:
    return int(struct.unpack("<i", struct.pack("<f", number))[0])


def _reduce_exp(x: Value) -> tuple[Value, Value]:
    """(n, q) such that exp(x) is `2^n * (1 + q)`."""
    n = _nearest(x, LOG2_E)
    return n, _expm1_near_zero(n.fma(-LN2_LOW, n.fma(-LN2_HIGH, x)))


def _expm1_near_zero(r: Value) -> Value:
    return polynomial(r, _EXPM1).fma(r * r, r)


def exp(x: Value) -> Value:
    n, q = _reduce_exp(x.at_least(-104.5).at_most(89))
    return _scale(q + 1, n)


def expm1(x: Value) -> Value:
    n, q = _reduce_exp(x.at_least(-20).at_most(89))
    half_power = _scale(x.like(0.5), n)  # 2^n itself overflows a little before the result does.
    return (abs(x) < 2**-24).select(x, half_power.fma(q, half_power - 0.5) * 2)


def tanh(x: Value) -> Value:
    n, q = _reduce_exp(abs(x).at_most(9.5) * 2)
    power = _scale(x.like(1), n)
    grown = power.fma(q, power - 1)
    return (grown / (grown + 2)).call("llvm.copysign", x)


def _reduce_log(x: Value) -> tuple[Value, Value]:
    """(n, y) such that log(x) is `n * ln(2) + y`, for positive finite x."""
    subnormal = x < 2.0**-126
    shifted = subnormal.select(x * 2.0**23, x).bits_as("int32") - _bits(math.sqrt(0.5))
    f = ((shifted & 0x7FFFFF) + _bits(math.sqrt(0.5))).bits_as("float32") - 1
    n = (shifted >> 23).cast("float32") - subnormal.select(23, 0)
    return n, polynomial(f, _LOG1P).fma(f * f, f)


def log(x: Value) -> Value:
    n, y = _reduce_log(x)
    ordinary = (x < math.inf).select(n.fma(LN2_HIGH, n.fma(LN2_LOW, y)), x)
    return (x > 0).select(ordinary, x.equals(0).select(-math.inf, math.nan))


def log1p(x: Value) -> Value:
    """For finite x above -1. The quotient restores what the sum rounded away."""
    rounded = x + 1
    return log(rounded) + (x - (rounded - 1)) / rounded


def normal_cdf(x: Value) -> Value:
    """(1 + erf(x / sqrt(2))) / 2, within 1e-7. Its tail keeps three digits where that sum would have none."""
    exponent = polynomial(abs(x).at_most(14.8), _NORMAL_TAIL)
    n = exponent + ROUNDER - ROUNDER
    tail = _scale(polynomial(exponent - n, _EXP2), n)
    return (x < 0).select(tail, 1 - tail)


def power(x: Value, exponent: float) -> Value:
    """C's `powf`, for an exponent other than 0."""
    size = abs(x)
    at_zero, at_infinity = (0, math.inf) if exponent > 0 else (math.inf, 0)
    if math.isinf(exponent):
        return (size < 1).select(at_zero, (size > 1).select(at_infinity, size))
    n, y = _reduce_log(size)
    # exponent * n can be large, so it is formed exactly from two halves, and loses its whole part first.
    high: float = struct.unpack("<f", struct.pack("<i", _bits(exponent) & -(1 << 12)))[0]
    rest = y.fma(exponent * LOG2_E, n * (exponent - high))
    whole = _nearest(n.fma(high, rest).at_least(-200).at_most(200))
    fraction = (n.fma(high, 0 - whole) + rest).at_least(-1).at_most(1)
    result = _scale(_expm1_near_zero(fraction * math.log(2)) + 1, whole)
    result = (size < math.inf).select(result, size.equals(math.inf).select(at_infinity, size))
    result = size.equals(0).select(at_zero, result)
    if exponent % 1:
        return ((x < 0) & (x > -math.inf)).select(math.nan, result)
    return result.call("llvm.copysign", x) if exponent % 2 else result


def round_half_even(x: Value) -> Value:
    """By addition, since baseline x86-64 has no instruction for it."""
    size = abs(x)
    return (size < 2**23).select(size + 2**23 - 2**23, size).call("llvm.copysign", x)
