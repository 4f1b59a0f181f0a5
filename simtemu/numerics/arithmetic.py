"""The operators of the kernel language. Both operands have one dtype.

Each is total, since inactive lanes compute too: what C leaves undefined has a fixed result here.
"""

from __future__ import annotations

import operator
from collections.abc import Callable

from simtemu.codegen.code import Code
from simtemu.codegen.lanes import Lanes, where
from simtemu.ir.types import FP16, FP64, HALVES, INT64, DType
from simtemu.numerics.formats import FORMATS
from simtemu.numerics.rounding import narrow, widen

Binary = Callable[[Lanes, Lanes], Lanes]
_ROUNDER = float(3 << 51)
"""Adding it to a much smaller FP64 rounds that to an integer, which then stands in the sum's low bits."""


def _rounded(x: Lanes, dtype: DType) -> Lanes:
    return narrow(x, dtype) if dtype in HALVES else x


def _wide(x: Lanes) -> Lanes:
    return widen(x) if x.dtype in HALVES else x


def _arithmetic(operation: Binary) -> Binary:
    # FP32 has over twice the precision of either 16-bit float, so rounding twice is rounding once.
    return lambda a, b: _rounded(operation(_wide(a), _wide(b)), a.dtype)


def _comparison(relation: Binary) -> Binary:
    return lambda a, b: relation(_wide(a), _wide(b))


add, subtract, multiply = map(_arithmetic, (operator.add, operator.sub, operator.mul))
equal, not_equal = map(_comparison, (operator.eq, operator.ne))
less, less_equal, greater, greater_equal = map(
    _comparison, (operator.lt, operator.le, operator.gt, operator.ge)
)
select = where


def tree(x: Lanes, combine: Binary, results: int = 1) -> Lanes:
    """Combine neighbouring lanes, then neighbouring results. The order decides how a float sum rounds."""
    while x.width > results:
        x = combine(x.shuffle(range(0, x.width, 2)), x.shuffle(range(1, x.width, 2)))
    return x


def negate(x: Lanes) -> Lanes:
    return (x.bits ^ FORMATS[x.dtype].sign).view(x.dtype) if x.dtype in HALVES else -x


def absolute(x: Lanes) -> Lanes:
    if x.dtype in HALVES:
        return (x.bits & (FORMATS[x.dtype].sign - 1)).view(x.dtype)
    return x if x.dtype.kind == "unsigned" else abs(x)


def shift_left(x: Lanes, count: Lanes) -> Lanes:
    """The count may have any integer dtype. One that is negative or too large shifts everything out."""
    return where(count.bits < x.dtype.bits, x << (count.to(x.dtype) & (x.dtype.bits - 1)), 0)


def shift_right(x: Lanes, count: Lanes) -> Lanes:
    if x.dtype.is_signed:
        return x >> count.bits.min(x.dtype.bits - 1).to(x.dtype)
    return where(count.bits < x.dtype.bits, x >> (count.to(x.dtype) & (x.dtype.bits - 1)), 0)


def minimum(a: Lanes, b: Lanes) -> Lanes:
    """Beside a NaN, the other operand. -0 is below +0, except in FP16, where a tie gives `a`."""
    return _extreme(a, b, operator.lt, operator.or_) if a.dtype.is_float else a.min(b)


def maximum(a: Lanes, b: Lanes) -> Lanes:
    return _extreme(a, b, operator.gt, operator.and_) if a.dtype.is_float else a.max(b)


def _extreme(a: Lanes, b: Lanes, beats: Binary, join_zeros: Binary) -> Lanes:
    x, y = _wide(a), _wide(b)
    result = where(beats(y, x) | x.is_nan(), b, a)
    return result if a.dtype is FP16 else where(x == y, join_zeros(a.bits, b.bits).view(a.dtype), result)


def divide(a: Lanes, b: Lanes) -> Lanes:
    """For integers, C's quotient, which rounds toward zero. A zero divisor gives all ones."""
    if a.dtype.is_float:
        return _rounded(_wide(a) / _wide(b), a.dtype)
    divisor = where(b == 0, 1, b)
    if a.dtype.is_signed:
        divisor = where((b == -1) & (a == a.dtype.lowest), 1, divisor)
    if b.known is None and max(a.width, b.width) > 1 and a.dtype.bits <= 32:
        # No CPU divides vectors of integers, but FP64 gets these exactly right.
        return where(b == 0, -1, (a.to(FP64) / divisor.to(FP64)).to(a.dtype))
    return where(b == 0, -1, a / divisor)


def remainder(a: Lanes, b: Lanes) -> Lanes:
    """C's `%` or `fmod`, with the sign of `a`. A zero integer divisor gives `a`."""
    return _rounded(_wide(a) % _wide(b), a.dtype) if a.dtype.is_float else a - divide(a, b) * b


def floor_divide(a: Lanes, b: Lanes) -> Lanes:
    return _python_divmod(a, b)[0]


def modulo(a: Lanes, b: Lanes) -> Lanes:
    return _python_divmod(a, b)[1]


def _python_divmod(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    if a.dtype.is_float:
        quotient, rest = _float_divmod(_wide(a), _wide(b))
        return _rounded(quotient, a.dtype), _rounded(rest, a.dtype)
    if b.known and b.known.bit_count() == 1 and b.known <= a.dtype.highest:
        return a >> (b.known.bit_length() - 1), a & (b.known - 1)
    if (width := max(a.width, b.width)) > 1 and a.dtype.bits == 64:
        return _wide_divmod(a.broadcast(width), b)
    if width > 1 and b.known is None:
        quotient = _rounded_quotient(a.to(FP64), b.to(FP64)).view(INT64).to(a.dtype)
        return quotient, a - quotient * b
    quotient = divide(a, b)
    rest = a - quotient * b
    if not a.dtype.is_signed:
        return quotient, rest
    overshot = (rest != 0) & ((rest ^ b) < 0) & (b != 0)
    return where(overshot, quotient - 1, quotient), where(overshot, rest + b, rest)


def _rounded_quotient(a: Lanes, b: Lanes) -> Lanes:
    """`a // b + _ROUNDER`, for integers below 2^49 in FP64 lanes. Its low bits are the quotient.

    `a / b + 0.5 / |b|` has the same floor, and lies at least `0.5 / |b|` from an integer. That is more than
    these operations can be off by, so taking 0.5 from it and rounding to nearest gives the floor exactly.
    """
    reciprocal = where(b == 0, 0.0, 1.0 / b)
    return a * reciprocal + where(b == 0, -1.0, abs(reciprocal) * 0.5 - 0.5) + _ROUNDER


def _wide_divmod(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    """64-bit lanes nearly always hold numbers that FP64 can divide. Otherwise divide one lane at a time."""
    code, rounder = Code.of(a), a.code.lanes(_ROUNDER, FP64).view(a.dtype)
    quotient, rest, end = code.cell(a), code.cell(a), code.label()
    shift = 1 << 48 if a.dtype.is_signed else 0
    with code.when(((a + shift).reduce("or") | (b + shift).reduce("or")).bits < 1 << 49, likely=True):
        x, y = ((each + rounder).view(FP64) - _ROUNDER for each in (a, b))
        rounded = _rounded_quotient(x, y)
        quotient.set(rounded.view(a.dtype) - rounder)
        rest.set((x - (rounded - _ROUNDER) * y + _ROUNDER).view(a.dtype) - rounder)
        code.jump(end)
    rows = code.spill(a), code.spill(b.broadcast(a.width))
    with code.count(a.width) as lane:
        places = [row.element(lane, a.dtype) for row in rows]
        for place, result in zip(
            places, _python_divmod(*(each.load(a.dtype) for each in places)), strict=True
        ):
            place.store(result)
    for cell, row in zip((quotient, rest), rows, strict=True):
        cell.set(row.load(a.dtype, a.width))
    code.place(end)
    return quotient.get(), rest.get()


def _float_divmod(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    """Python's algorithm, step for step, in FP32."""
    rest = a % b
    quotient = (a - rest) / b
    overshot = (rest != 0) & ((b < 0) ^ (rest < 0))
    quotient = where(overshot, quotient - 1, quotient)
    zero = a.like(0.0)
    rest = where(rest == 0, zero.intrinsic("copysign", b), where(overshot, rest + b, rest))
    floor = quotient.intrinsic("floor")
    floor = where(quotient - floor > 0.5, floor + 1, floor)
    return where(quotient == 0, zero.intrinsic("copysign", a / b), floor), rest
