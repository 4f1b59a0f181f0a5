"""What the math functions share: polynomials, and working in FP64 with one rounding at the end.

Every table of coefficients lists the constant term first, and is a minimax fit of the relative error of the
function that it serves. FP64 tables come from the Remez exchange, run to 50 digits. FP32 tables come from a
linear program, solved again for the higher terms after each coefficient was rounded.

Multiply-adds are always fused, so results do not depend on whether the CPU has the instruction.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps

from simtemu.codegen.lanes import Lanes, Operand, where
from simtemu.ir.types import FP32, FP64, DType
from simtemu.numerics.formats import FORMATS
from simtemu.numerics.rounding import narrow, widen

Routine = Callable[..., Lanes]


def fused(a: Lanes, b: Operand, addend: Operand) -> Lanes:
    return a.intrinsic("fma", b, addend)


def with_sign(magnitude: Operand, sign: Lanes) -> Lanes:
    return sign.like(magnitude).intrinsic("copysign", sign)


def limited(x: Lanes, bound: float) -> Lanes:
    """Clamped to [-bound, bound]. In this order of operands, a NaN survives."""
    return x.like(bound).min(x.like(-bound).max(x))


def polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fused(total, x, coefficient)
    return total


def rounder(dtype: DType) -> float:
    """Adding this rounds a much smaller number to an integer, which then stands in the sum's low bits."""
    return float(3 << FORMATS[dtype].mantissa_bits - 1)


def to_double(x: Lanes) -> Lanes:
    return widen(x).to(FP64)


def round_once(x: Lanes, dtype: DType) -> Lanes:
    """An FP64 as the nearest FP32, FP16 or BF16. Every NaN becomes the canonical one."""
    if dtype is FP32:
        single = x.to(FP32)
        return where(single.is_nan(), FORMATS[FP32].nan, single.bits).view(FP32)
    # Rounding to odd with two bits to spare does not change a later rounding, and lets that one work on
    # 32-bit lanes, which is faster.
    dropped = (1 << FORMATS[FP64].mantissa_bits - FORMATS[dtype].mantissa_bits - 2) - 1
    odd = (x.bits | ((x.bits & dropped) + dropped)) & ~dropped
    return narrow(odd.view(FP64).to(FP32), dtype)


def in_double(function: Routine) -> Routine:
    """Makes a routine for FP32, FP16 and BF16 of one for FP64. Integer operands pass unchanged.

    FP64 operands give an FP64 result, so such routines can build on each other and still round once.
    """

    @wraps(function)
    def routine(*operands: Lanes) -> Lanes:
        dtype = next(x.dtype for x in operands if x.dtype.is_float)
        result = function(*(to_double(x) if x.dtype.is_float else x for x in operands))
        return result if dtype is FP64 else round_once(result, dtype)

    return routine
