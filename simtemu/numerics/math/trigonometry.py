"""Circular functions and their inverses, in FP64, on one polynomial each for the sine and arctangent."""

from __future__ import annotations

import math

from simtemu.codegen.code import Code
from simtemu.codegen.lanes import Lanes, where
from simtemu.ir.types import FP64, INT64
from simtemu.numerics.math.evaluation import fused, in_double, polynomial, rounder, with_sign
from simtemu.numerics.math.libraries import libm

_PI_LOW = 1.2246467991473532e-16
"""What `math.pi` lacks of pi."""
_HUGE = 2.0**36
"""Below this, the number of half turns is found to 2^-17, and two terms of pi leave a precise remainder."""

# fmt: off
# In powers of x^2: sin(x) / x for |x| <= pi/2, to 2^-35, and atan(x) / x for |x| <= 1, to 2^-34.
_SINE = (
    0.9999999999787075, -0.16666666608508254, 0.008333330709208794, -0.0001984083141271733,
    2.7523899952212805e-06, -2.386709867507535e-08,
)
_ARCTANGENT = (
    0.9999999999411865, -0.3333333157087765, 0.19999912046718457, -0.14283980749322528, 0.11093241472928464,
    -0.08980240962152915, 0.07245725377706894, -0.05427926004116764, 0.03420980805081753,
    -0.016111837785850385, 0.0048510022749894705, -0.0006848052387228864,
)
# fmt: on


@in_double
def sin(x: Lanes) -> Lanes:
    return _unless_huge(_wave(x, cosine=False), "sin", x)


@in_double
def cos(x: Lanes) -> Lanes:
    return _unless_huge(_wave(x, cosine=True), "cos", x)


@in_double
def tan(x: Lanes) -> Lanes:
    return _unless_huge(_wave(x, cosine=False) / _wave(x, cosine=True), "tan", x)


@in_double
def sinpi(x: Lanes) -> Lanes:
    rest = _modulo_two(x)
    magnitude = _sine((1 - abs(rest)).min(abs(rest)) * math.pi)
    return with_sign(magnitude, where(magnitude == 0, x, rest))


@in_double
def cospi(x: Lanes) -> Lanes:
    return _sine((0.5 - abs(_modulo_two(x))) * math.pi)


@in_double
def tanpi(x: Lanes) -> Lanes:
    # Unlike IEEE 754, the device gives a zero the sign of x at odd integers too.
    sine = sinpi(x)
    return where(sine == 0, sine, sine / cospi(x))


@in_double
def atan2(y: Lanes, x: Lanes) -> Lanes:
    rise, run = abs(y), abs(x)
    steep = rise > run
    slope = where(steep, run, rise) / where(steep, rise, run)
    # 0 / 0 and inf / inf have angles too.
    slope = where(rise == run, where(rise == 0, rise, 1.0), slope)
    angle = slope * polynomial(slope * slope, _ARCTANGENT)
    angle = where(steep, math.pi / 2 - angle, angle)
    return with_sign(where(x.view(INT64) < 0, math.pi - angle, angle), y)


@in_double
def atan(x: Lanes) -> Lanes:
    return atan2(x, x.like(1.0))


@in_double
def asin(x: Lanes) -> Lanes:
    return atan2(x, _other_side(x))


@in_double
def acos(x: Lanes) -> Lanes:
    return atan2(_other_side(x), x)


def _sine(x: Lanes) -> Lanes:
    return x * polynomial(x * x, _SINE)


def _wave(x: Lanes, cosine: bool) -> Lanes:
    """sin(x) is (-1)^n sin(x - n pi), and cos(x) is (-1)^n sin(x - (n - 1/2) pi)."""
    low_bits = fused(x, 1 / math.pi, 0.5 if cosine else 0.0) + rounder(FP64)
    n = low_bits - rounder(FP64)
    half_turns = n - 0.5 if cosine else n
    rest = fused(half_turns, -_PI_LOW, fused(half_turns, -math.pi, x))
    return (_sine(rest).bits ^ (low_bits.bits << 63)).view(FP64)


def _unless_huge(result: Lanes, name: str, x: Lanes) -> Lanes:
    """Huge operands need hundreds of bits of pi, which the C library has."""
    huge = (abs(x) >= _HUGE) & ~x.is_infinite()
    code = Code.of(x)
    mended = code.cell(result)
    with code.when(huge.reduce("or"), likely=False):
        mended.set(where(huge, libm(name, x), result))
    return mended.get()


def _modulo_two(x: Lanes) -> Lanes:
    """The exact remainder in [-1, 1]."""
    return x - 2 * (x * 0.5).intrinsic("rint")


def _other_side(x: Lanes) -> Lanes:
    return fused(x, -x, 1).intrinsic("sqrt")
