"""Roots, powers and Euclidean lengths."""

from __future__ import annotations

import math
import operator
from functools import reduce

from simtemu.codegen.lanes import Lanes, where
from simtemu.ir.types import FP32
from simtemu.numerics.math.evaluation import fused, in_double, with_sign
from simtemu.numerics.math.exponentials import exp2
from simtemu.numerics.math.logarithms import log2
from simtemu.numerics.rounding import narrow, widen


def sqrt(x: Lanes) -> Lanes:
    # FP32 has over twice the precision of either 16-bit float, so rounding twice is rounding once.
    return x.intrinsic("sqrt") if x.dtype is FP32 else narrow(sqrt(widen(x)), x.dtype)


def rsqrt(x: Lanes) -> Lanes:
    if x.dtype is not FP32:
        # No 16-bit operand has a result so near a tie that rounding twice would show.
        return narrow(rsqrt(widen(x)), x.dtype)
    # The quotient can be 1.5 ulp off. One Newton step mends that, given 1 - x * guess^2 to full precision.
    guess = 1 / sqrt(x)
    root = x * guess
    residual = fused(fused(x, guess, -root), -guess, fused(root, -guess, 1))
    return where(residual.is_nan(), guess, fused(guess * 0.5, residual, guess))


@in_double
def cbrt(x: Lanes) -> Lanes:
    return with_sign(exp2(log2(abs(x)) * (1 / 3)), x)


@in_double
def rcbrt(x: Lanes) -> Lanes:
    return 1 / cbrt(x)


@in_double
def power(base: Lanes, exponent: Lanes) -> Lanes:
    """C's `pow`."""
    logarithm = log2(abs(base))
    magnitude = where((exponent == 0) | (logarithm == 0), 1.0, exp2(exponent * logarithm))
    is_fraction = _is_fraction(exponent)
    result = where(_is_fraction(exponent * 0.5) & ~is_fraction, with_sign(magnitude, base), magnitude)
    return where((base < 0) & (base > -math.inf) & is_fraction, math.nan, result)


@in_double
def norm(*sides: Lanes) -> Lanes:
    """The squares of FP32 numbers neither overflow nor underflow in FP64."""
    length = reduce(operator.add, (side * side for side in sides)).intrinsic("sqrt")
    return where(reduce(operator.or_, (side.is_infinite() for side in sides)), math.inf, length)


@in_double
def reciprocal_norm(*sides: Lanes) -> Lanes:
    return 1 / norm(*sides)


def _is_fraction(x: Lanes) -> Lanes:
    """True of a NaN too, but not of inf."""
    return x != x.intrinsic("trunc")
