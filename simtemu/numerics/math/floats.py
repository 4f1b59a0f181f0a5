"""Float functions whose results are exact, or the exact result rounded once."""

from __future__ import annotations

import math
from collections.abc import Callable

from simtemu.codegen.lanes import Lanes, where
from simtemu.ir.types import FP32, FP64, INT32, INT64
from simtemu.numerics import arithmetic, casts
from simtemu.numerics.formats import FORMATS
from simtemu.numerics.math.evaluation import fused, in_double, round_once, to_double
from simtemu.numerics.math.libraries import libm
from simtemu.numerics.rounding import narrow, widen

_SINGLE, _DOUBLE = FORMATS[FP32], FORMATS[FP64]


def is_nan(x: Lanes) -> Lanes:
    return widen(x).is_nan()


def is_infinite(x: Lanes) -> Lanes:
    return widen(x).is_infinite()


def is_finite(x: Lanes) -> Lanes:
    return abs(widen(x)) < math.inf


def sign_bit(x: Lanes) -> Lanes:
    return (x.bits >> 31).to(INT32)


def _or_unordered(relation: arithmetic.Binary) -> arithmetic.Binary:
    return lambda a, b: relation(a, b) | is_nan(a) | is_nan(b)


equ, ltu, leu = map(_or_unordered, (arithmetic.equal, arithmetic.less, arithmetic.less_equal))
gtu, geu = map(_or_unordered, (arithmetic.greater, arithmetic.greater_equal))


def _keeping_nan(extreme: arithmetic.Binary) -> arithmetic.Binary:
    return lambda a, b: where(is_nan(a), a, where(is_nan(b), b, extreme(a, b)))


min_nan, max_nan = map(_keeping_nan, (arithmetic.minimum, arithmetic.maximum))


def _to_whole(mode: str) -> Callable[[Lanes], Lanes]:
    return lambda x: casts.to_whole(x, mode=mode)


floor, ceil, trunc = map(_to_whole, ("FLOOR", "CEIL", "TRUNC"))


def fma(a: Lanes, b: Lanes, addend: Lanes) -> Lanes:
    if a.dtype is FP32:
        return fused(a, b, addend)
    product, term = to_double(a) * to_double(b), to_double(addend)
    # The product is exact. Knuth's two-sum finds what the sum loses, which can decide a tie, so an
    # inexact sum is rounded to odd: cut towards zero, with its last bit set.
    total = product + term
    term_part = total - product
    lost = (product - (total - term_part)) + (term - term_part)
    bits = total.view(INT64)
    odd = where((lost < 0) ^ (total < 0), bits - 1, bits) | 1
    return round_once(where(abs(lost) > 0, odd, bits).view(FP64), a.dtype)


def fma_relu(a: Lanes, b: Lanes, addend: Lanes) -> Lanes:
    return max_nan(fma(a, b, addend), a.like(0))


def reciprocal(x: Lanes) -> Lanes:
    return narrow(1 / widen(x), x.dtype)


@in_double
def remainder(a: Lanes, b: Lanes) -> Lanes:
    return libm("remainder", a, b)


def positive_difference(a: Lanes, b: Lanes) -> Lanes:
    return where(a <= b, 0.0, a - b)


def saturate(x: Lanes) -> Lanes:
    return x.clamp(0.0, 1.0)


def next_after(x: Lanes, direction: Lanes) -> Lanes:
    outward = (direction > x) ^ (x < 0)
    stepped = where(outward, x.bits + 1, x.bits - 1)
    stepped = where(x == 0, (direction.bits & _SINGLE.sign) | 1, stepped)
    bits = where(x == direction, x.bits, stepped)
    return where(x.is_nan() | direction.is_nan(), _SINGLE.nan, bits).view(FP32)


@in_double
def scale(x: Lanes, exponent: Lanes) -> Lanes:
    """`x * 2^exponent`. No FP32 survives 300 doublings or halvings."""
    field = exponent.clamp(-300, 300).to(INT64) + _DOUBLE.bias
    return x * (field << _DOUBLE.mantissa_bits).view(FP64)


def logb(x: Lanes) -> Lanes:
    special = where(x.is_nan(), x, where(x == 0, -math.inf, abs(x)))
    return where(is_finite(x) & (x != 0), _exponent(x).to(FP32), special)


def ilogb(x: Lanes) -> Lanes:
    return where(x.is_infinite(), INT32.highest, where(abs(x) > 0, _exponent(x), INT32.lowest))


def _exponent(x: Lanes) -> Lanes:
    """As FP64, a subnormal FP32 is normal."""
    return (abs(to_double(x)).bits >> _DOUBLE.mantissa_bits).to(INT32) - _DOUBLE.bias
