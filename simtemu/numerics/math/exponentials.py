"""Exponentials and hyperbolic functions.

Each splits its exponent into an integer and a remainder that a polynomial covers. `exp` and `exp2` have
FP32 versions, for speed. The 16-bit floats cannot use those, and still be correctly rounded.
"""

from __future__ import annotations

from simtemu.codegen.lanes import Lanes
from simtemu.ir.types import FP32, FP64
from simtemu.numerics.formats import FORMATS
from simtemu.numerics.math.evaluation import fused, in_double, limited, polynomial, rounder, with_sign

LN_2 = 0.6931471805599453
LOG2_E = 1.4426950408889634
LOG2_10 = 3.321928094887362

# ln 2 as the sum of two FP32 numbers (Cody and Waite's reduction).
_LN_2_HIGH, _LN_2_LOW = 0.6931472, -1.9046542e-09

# fmt: off
# FP32: e^r for |r| <= ln(2) / 2, and 2^r for |r| <= 1/2, each to 2^-28.
_EXP = (1.0, 1.0, 0.49999994, 0.16666521, 0.041668262, 0.008368675, 0.0013821059)
_EXP2 = (1.0, 0.6931472, 0.24022648, 0.0555036, 0.009618506, 0.0013390806, 0.00015326473)
# FP64: (2^r - 1) / r for |r| <= 1/2, to 2^-37.
_EXP2_SLOPE = (
    0.6931471805568769, 0.24022650696489026, 0.055504109060079035, 0.009618128942541328,
    0.0013333478813917978, 0.00015403629593047446, 1.5303609750889597e-05, 1.3215474645717222e-06,
)
# fmt: on

# Adding one of these leaves an exponent field in the low bits. For FP32 it is the sum of two fields.
_TWO_FIELDS = rounder(FP32) + 2 * FORMATS[FP32].bias
_ONE_FIELD = rounder(FP64) + FORMATS[FP64].bias


def exp(x: Lanes) -> Lanes:
    if x.dtype is not FP32:
        return _power_of(x, LOG2_E)
    x = limited(x, 105.0)
    fields = fused(x, LOG2_E, _TWO_FIELDS)
    n = fields - _TWO_FIELDS
    rest = fused(n, -_LN_2_LOW, fused(n, -_LN_2_HIGH, x))
    return _scaled(polynomial(rest, _EXP), fields)


def exp2(x: Lanes) -> Lanes:
    if x.dtype is not FP32:
        return _power_of(x, 1.0)
    x = limited(x, 152.0)
    fields = x + _TWO_FIELDS
    return _scaled(polynomial(x - (fields - _TWO_FIELDS), _EXP2), fields)


def exp10(x: Lanes) -> Lanes:
    return _power_of(x, LOG2_10)


@in_double
def expm1(x: Lanes) -> Lanes:
    scale, excess = _split_power(x * LOG2_E)
    return with_sign(fused(scale, excess, scale - 1), x)


@in_double
def tanh(x: Lanes) -> Lanes:
    grown = expm1(x + x)
    return grown / (grown + 2)


@in_double
def sinh(x: Lanes) -> Lanes:
    grown = expm1(abs(x))
    return with_sign((grown + grown / (grown + 1)) * 0.5, x)


@in_double
def cosh(x: Lanes) -> Lanes:
    power = exp(abs(x))
    return (power + 1 / power) * 0.5


def _scaled(x: Lanes, fields: Lanes) -> Lanes:
    """`x * 2^n` in two halves, since 2^n alone is no FP32 just short of overflow or among the subnormals."""
    shift = FORMATS[FP32].mantissa_bits
    first = fields.bits >> 1 << shift
    second = (fields.bits << shift) - first
    return x * first.view(FP32) * second.view(FP32)


def _split_power(x: Lanes) -> tuple[Lanes, Lanes]:
    """An FP64 2^x as `scale * (1 + excess)`. Far outside FP32's range, it levels off."""
    x = limited(x, 500.0)
    field = x + _ONE_FIELD
    rest = x - (field - _ONE_FIELD)
    scale = (field.bits << FORMATS[FP64].mantissa_bits).view(FP64)
    return scale, rest * polynomial(rest, _EXP2_SLOPE)


def _power_of(x: Lanes, log2_of_base: float) -> Lanes:
    @in_double
    def power(x: Lanes) -> Lanes:
        scale, excess = _split_power(x * log2_of_base)
        return fused(scale, excess, scale)

    return power(x)
