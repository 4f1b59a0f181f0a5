"""Lane-wise arithmetic on registers. An operand may be one value for all lanes.

It differs from a thread's: a NaN result is the canonical NaN, `max` and `min` pass NaN on, and CTRL can make
FP16 and integer results saturate.
"""

from __future__ import annotations

import operator

from simtemu.codegen.lanes import Lanes, where
from simtemu.ir import control
from simtemu.ir.types import FP16, FP32, DType, integer
from simtemu.numerics import arithmetic, casts, integers
from simtemu.numerics.formats import FORMATS
from simtemu.numerics.math import exponentials, floats, logarithms, powers
from simtemu.numerics.math.evaluation import Routine
from simtemu.numerics.registers import masks
from simtemu.numerics.registers.converting import picked
from simtemu.numerics.rounding import Flag, narrow, widen


def compute(mask: Lanes, ctrl: Lanes, *operands: Lanes, operation: str) -> Lanes:
    return masks.zeroing(OPERATIONS[operation](ctrl, *operands), mask)


def compare(a: Lanes, b: Lanes, mask: Lanes, *, relation: str) -> Lanes:
    return masks.from_lanes(getattr(arithmetic, relation)(a, b) & masks.active(mask, a.dtype.size))


def exp_sub(a: Lanes, b: Lanes, mask: Lanes, part: Lanes) -> Lanes:
    """FP32 `exp(a - b)`. Of FP16 operands, only the even or the odd lanes take part."""
    if a.dtype is not FP32:
        a, b = (widen(picked(x, part, FP32.size)) for x in (a, b))
    return masks.zeroing(rounded(exponentials.exp(a - b), FP32), mask)


def add_with_carry(a: Lanes, b: Lanes, carry: Lanes, mask: Lanes, *, subtract: bool, flags: bool) -> Lanes:
    """The sum, or the `flags` of its carries. A subtraction adds `~b`, so a set carry means no borrow."""
    x, y, carried = a.bits, ~b.bits if subtract else b.bits, masks.active(carry, a.dtype.size)
    total = x + y + carried.to(x.dtype)
    if flags:
        return masks.from_lanes(where(carried, total <= x, total < x) & masks.active(mask, a.dtype.size))
    return masks.zeroing(total.view(a.dtype), mask)


def rounded(x: Lanes, dtype: DType, saturate: Flag = False) -> Lanes:
    """An FP32 result as an element of a float register."""
    if dtype is FP32:
        # Without the fence, LLVM sees that the root of a negative number is NaN already, and keeps that one.
        x = x.intrinsic("arithmetic.fence")
        return where(x.is_nan(), FORMATS[FP32].nan, x.bits).view(FP32)
    return narrow(x, dtype, "RINT", saturate if dtype is FP16 else False)


def _rounding(function: Routine, *, widened: bool = True) -> Routine:
    """An operation whose float result is rounded, and so may saturate. Integers wrap."""

    def operation(ctrl: Lanes, *operands: Lanes) -> Lanes:
        dtype = operands[0].dtype
        if dtype.is_integer:
            return function(*operands)
        result = function(*map(widen, operands)) if widened else widen(function(*operands))
        return rounded(result, dtype, casts.halves_saturate(ctrl))

    return operation


def _overflowing(function: Routine) -> Routine:
    """As `_rounding`, and CTRL can make integers saturate too."""

    def operation(ctrl: Lanes, a: Lanes, b: Lanes) -> Lanes:
        dtype, usual = a.dtype, _rounding(function)(ctrl, a, b)
        if not dtype.is_integer:
            return usual
        # Of unsigned numbers, only a difference can be negative, and only a product needs every bit.
        wide = integer(2 * dtype.bits, signed=dtype.is_signed or function is operator.sub)
        clamped = function(a.to(wide), b.to(wide)).clamp(dtype.lowest, dtype.highest).to(dtype)
        return where(casts.ctrl_bit(ctrl, control.INTEGERS_SATURATE), clamped, usual)

    return operation


def _exact(function: Routine) -> Routine:
    def operation(ctrl: Lanes, *operands: Lanes) -> Lanes:
        dtype = operands[0].dtype
        return function(*operands) if dtype.is_integer else rounded(function(*map(widen, operands)), dtype)

    return operation


def _on_bits(function: Routine) -> Routine:
    return lambda ctrl, *operands: function(*(operand.bits for operand in operands)).view(operands[0].dtype)


def _maximum(a: Lanes, b: Lanes) -> Lanes:
    return floats.max_nan(a, b) if a.dtype.is_float else a.max(b)


def _minimum(a: Lanes, b: Lanes) -> Lanes:
    return floats.min_nan(a, b) if a.dtype.is_float else a.min(b)


def _multiply_add(a: Lanes, b: Lanes, addend: Lanes) -> Lanes:
    return floats.fma(a, b, addend) if a.dtype.is_float else a * b + addend


# Each takes CTRL, and then its operands.
OPERATIONS: dict[str, Routine] = {
    "add": _overflowing(operator.add),
    "sub": _overflowing(operator.sub),
    "mul": _overflowing(operator.mul),
    "div": _rounding(arithmetic.divide),
    "abs_sub": _rounding(lambda a, b: abs(a - b)),
    "leaky_relu": _rounding(lambda x, slope: where(x < 0, x * slope, x)),
    "multiply_add": _rounding(_multiply_add, widened=False),
    "exp": _rounding(exponentials.exp, widened=False),
    "sqrt": _rounding(powers.sqrt, widened=False),
    "log": _rounding(logarithms.log, widened=False),
    "log2": _rounding(logarithms.log2, widened=False),
    "log10": _rounding(logarithms.log10, widened=False),
    "max": _exact(_maximum),
    "min": _exact(_minimum),
    "abs": _exact(abs),
    "neg": _exact(operator.neg),
    "relu": _exact(lambda x: _maximum(x, x.like(0))),
    "truncate": _exact(floats.trunc),
    "multiply_low": _exact(operator.mul),
    "multiply_high": _exact(integers.multiply_high),
    "shift_left": _exact(arithmetic.shift_left),
    "shift_right": _exact(arithmetic.shift_right),
    "and": _on_bits(operator.and_),
    "or": _on_bits(operator.or_),
    "xor": _on_bits(operator.xor),
    "not": _on_bits(operator.invert),
}
