"""Value ranges: the bounds of an integer and its remainder by a power of two, and each operation's rule."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import NamedTuple

from simtemu.ir.types import DType

_EXACT = 1 << 64


class Range(NamedTuple):
    """The numbers in `low..high` that leave `residue` when divided by `modulus`."""

    low: int
    high: int
    modulus: int = 1
    residue: int = 0

    @property
    def constant(self) -> int | None:
        return self.low if self.low == self.high else None

    @property
    def alignment(self) -> int:
        """The largest power of two that divides every number in the range."""
        return math.gcd(self.modulus, self.residue)

    def join(self, other: Range) -> Range:
        modulus = math.gcd(self.modulus, other.modulus, self.residue - other.residue)
        return Range(min(self.low, other.low), max(self.high, other.high), modulus, self.residue % modulus)


def exactly(value: int) -> Range:
    return Range(value, value, _EXACT, value % _EXACT)


def anything(dtype: DType) -> Range:
    return Range(dtype.lowest, dtype.highest)


def wrapped(known: Range, dtype: DType) -> Range:
    """The range once its numbers wrap into a type."""
    low, high, modulus, residue = known
    if low == high:
        return exactly(dtype.wrap(low))
    if not dtype.holds(low, high):
        low, high = dtype.lowest, dtype.highest
    modulus = math.gcd(modulus, 1 << dtype.bits)
    low, high = low + (residue - low) % modulus, high - (high - residue) % modulus
    return exactly(low) if low == high else Range(low, high, modulus, residue % modulus)


# Each rule gives the range of an operation's result before it wraps, or None if it knows nothing.


def add(a: Range, b: Range) -> Range:
    return Range(a.low + b.low, a.high + b.high, min(a.modulus, b.modulus), a.residue + b.residue)


def negate(a: Range) -> Range:
    return Range(-a.high, -a.low, a.modulus, -a.residue)


def multiply(a: Range, b: Range) -> Range:
    corners = a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high
    modulus = math.gcd(a.modulus * b.modulus, a.modulus * b.residue, b.modulus * a.residue)
    return Range(min(corners), max(corners), modulus, a.residue * b.residue)


def floor_divide(a: Range, b: Range) -> Range | None:
    if b.low < 1:
        # Division by zero gives all ones, which is -1 before wrapping.
        largest = max(abs(a.low), abs(a.high), 1)
        return Range(-1, max(a.high, 0)) if a.low >= 0 and b.low == 0 else Range(-largest, largest)
    corners = a.low // b.low, a.low // b.high, a.high // b.low, a.high // b.high
    if b.constant and a.modulus % b.low == 0:
        return Range(min(corners), max(corners), a.modulus // b.low, a.residue // b.low)
    return Range(min(corners), max(corners))


def modulo(a: Range, b: Range) -> Range:
    if a.constant is not None and b.constant:
        return exactly(a.low % b.low)
    if b.low < 1:  # A zero divisor gives `a`.
        return Range(min(a.low, b.low, 0), max(a.high, b.high, 0))
    high = min(b.high - 1, a.high) if a.low >= 0 else b.high - 1
    return Range(0, high, min(a.modulus, b.alignment), a.residue)


def shift_left(a: Range, count: Range) -> Range | None:
    # A left shift multiplies by a power of two. That holds even if every bit is shifted out: both give 0.
    if count.low < 0 or count.high > 64:
        return None
    factor = Range(1 << count.low, 1 << count.high, 1 << count.low)
    return multiply(a, factor if count.constant is None else exactly(factor.low))


def shift_right(a: Range, count: Range) -> Range | None:
    if count.constant is not None and 0 <= count.low < 64:
        return floor_divide(a, exactly(1 << count.low))
    return Range(min(a.low, 0), max(a.high, -1 if a.high < 0 else 0))


def bitwise(operation: Callable[[int, int], int]) -> Callable[[Range, Range], Range]:
    def rule(a: Range, b: Range) -> Range:
        if a.constant is not None and b.constant is not None:
            return exactly(operation(a.low, b.low))
        limit = 1 << max(a.high, b.high, ~a.low, ~b.low, 0).bit_length()
        low, high = -limit if min(a.low, b.low) < 0 else 0, limit - 1
        modulus = min(a.modulus, b.modulus)
        if operation is operator.and_:
            if masks := [side.high for side in (a, b) if side.low >= 0]:
                low, high = 0, min(masks)
            if (zeros := max(a.alignment, b.alignment)) > modulus:
                return Range(low, high, zeros)
        return Range(low, high, modulus, operation(a.residue, b.residue))

    return rule


def extreme(pick: Callable[[int, int], int]) -> Callable[[Range, Range], Range]:
    return lambda a, b: a.join(b)._replace(low=pick(a.low, b.low), high=pick(a.high, b.high))


def less(a: Range, b: Range) -> Range:
    return Range(int(a.high < b.low), int(a.low < b.high))


def equal(a: Range, b: Range) -> Range:
    return Range(
        int(a.constant is not None and a.constant == b.constant), int(a.low <= b.high and b.low <= a.high)
    )


def _not(flag: Range) -> Range:
    return Range(1 - flag.high, 1 - flag.low)


def subtract(a: Range, b: Range) -> Range:
    return add(a, negate(b))


def invert(a: Range) -> Range:
    return subtract(exactly(-1), a)


def select(flag: Range, a: Range, b: Range) -> Range:
    return a.join(b) if flag.constant is None else a if flag.low else b


def not_equal(a: Range, b: Range) -> Range:
    return _not(equal(a, b))


def truth(a: Range) -> Range:
    return not_equal(a, exactly(0))


def greater(a: Range, b: Range) -> Range:
    return less(b, a)


def less_equal(a: Range, b: Range) -> Range:
    return _not(less(b, a))


def greater_equal(a: Range, b: Range) -> Range:
    return _not(less(a, b))
