"""Logarithms and inverse hyperbolic functions.

Each splits its operand into a power of two and a factor near 1. `log` and `log2` have FP32 versions, for
speed. The 16-bit floats cannot use those, and still be correctly rounded.
"""

from __future__ import annotations

import math

from simtemu.codegen.lanes import Lanes, float_bits, where
from simtemu.ir.types import FP32, INT32, integer
from simtemu.numerics.formats import FORMATS
from simtemu.numerics.math.evaluation import fused, in_double, polynomial, with_sign
from simtemu.numerics.math.exponentials import LN_2, LOG2_10, LOG2_E

# fmt: off
# FP32, for |f| <= 1/3: (ln(1 + f) - f) / f^2, and log2(1 + f) / f less the FP32 nearest log2(e).
_LOG_TAIL = (
    -0.5, 0.33333215, -0.24999806, 0.20010427, -0.16680196, 0.14005734, -0.12187481, 0.13984594, -0.12880029,
)
_LOG2_TAIL = (
    1.9129534e-08, -0.7213476, 0.48089844, -0.3606657, 0.28852907, -0.24080947, 0.20647638, -0.17384177,
    0.15400814, -0.19388394, 0.17754067,
)
# FP64: log2((1 + s) / (1 - s)) / s in powers of s^2, for |s| <= 3 - sqrt(8), to 2^-45.
_LOG2_RATIO = (
    2.88539008177785, 0.961796694113403, 0.5770779423477458, 0.4122092541552714, 0.3199056207401188,
    0.282901300803057,
)
# fmt: on


def log(x: Lanes) -> Lanes:
    if x.dtype is not FP32:
        return _log_to_base(x, LN_2)
    exponent, f = _split_single(x)
    return _with_special_values(fused(exponent, LN_2, fused(polynomial(f, _LOG_TAIL), f * f, f)), x)


def log2(x: Lanes) -> Lanes:
    if x.dtype is not FP32:
        return _log_to_base(x, 1.0)
    exponent, f = _split_single(x)
    # The leading terms can nearly cancel, so their rounding error goes in with the tail.
    head = fused(f, LOG2_E, exponent)
    error = fused(f, LOG2_E, exponent - head)
    return _with_special_values(head + fused(f, polynomial(f, _LOG2_TAIL), error), x)


def log10(x: Lanes) -> Lanes:
    return _log_to_base(x, 1 / LOG2_10)


@in_double
def log1p(x: Lanes) -> Lanes:
    # Down to this bound, FP64 holds 1 + x exactly.
    return where(abs(x) < 2.0**-29, x, log(1 + x))


@in_double
def asinh(x: Lanes) -> Lanes:
    return _odd(log(abs(x) + fused(x, x, 1).intrinsic("sqrt")), x)


@in_double
def acosh(x: Lanes) -> Lanes:
    return where(x < 1, math.nan, log(x + fused(x, x, -1).intrinsic("sqrt")))


@in_double
def atanh(x: Lanes) -> Lanes:
    return _odd(log((1 + abs(x)) / (1 - abs(x))) * 0.5, x)


def _odd(magnitude: Lanes, x: Lanes) -> Lanes:
    """Completes an odd function of slope 1. Near zero its formula cancels, but the answer rounds to `x`."""
    return where(abs(x) < 2.0**-13, x, with_sign(magnitude, x))


def _split(x: Lanes, lowest: float) -> tuple[Lanes, Lanes]:
    """A positive normal number as `2^exponent * factor`, with `lowest <= factor < 2 * lowest`."""
    shift = FORMATS[x.dtype].mantissa_bits
    bits = x.view(integer(x.dtype.bits, signed=True))
    step = (bits - float_bits(lowest, x.dtype)) & -(1 << shift)
    # Few CPUs shift or convert signed 64-bit lanes, so the exponent is taken from the top word.
    top = (step.bits >> x.dtype.bits - 32).to(INT32)
    return (top >> shift - (x.dtype.bits - 32)).to(x.dtype), (bits - step).view(x.dtype)


def _split_single(x: Lanes) -> tuple[Lanes, Lanes]:
    """A positive FP32 as `2^exponent * (1 + f)`, with |f| <= 1/3."""
    subnormal = x < 2.0**-126
    exponent, factor = _split(where(subnormal, x * 2.0**23, x), 2 / 3)
    return exponent - where(subnormal, x.like(23.0), 0.0), factor - 1


def _with_special_values(result: Lanes, x: Lanes) -> Lanes:
    return where(x > 0, where(x == math.inf, x, result), where(x == 0, x.like(-math.inf), math.nan))


def _log_to_base(x: Lanes, log_of_2: float) -> Lanes:
    @in_double
    def logarithm(x: Lanes) -> Lanes:
        exponent, factor = _split(x, math.sqrt(0.5))
        s = (factor - 1) / (factor + 1)
        return _with_special_values(fused(s, polynomial(s * s, _LOG2_RATIO), exponent) * log_of_2, x)

    return logarithm(x)
