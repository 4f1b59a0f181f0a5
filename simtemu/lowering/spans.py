"""What is known of an integer: a range, and its remainder by a power of two."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import NamedTuple

from simtemu.ir.types import DType

_EXACT = 1 << 64


class Span(NamedTuple):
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
        """The largest power of two that divides all of them."""
        return math.gcd(self.modulus, self.residue)

    def join(self, other: Span) -> Span:
        modulus = math.gcd(self.modulus, other.modulus, self.residue - other.residue)
        return Span(min(self.low, other.low), max(self.high, other.high), modulus, self.residue % modulus)


def exactly(value: int) -> Span:
    return Span(value, value, _EXACT, value % _EXACT)


def anything(dtype: DType) -> Span:
    return Span(dtype.lowest, dtype.highest)


def wrapped(span: Span, dtype: DType) -> Span:
    """What is left of a span once its numbers wrap into a type."""
    low, high, modulus, residue = span
    if low == high:
        return exactly(dtype.wrap(low))
    if not dtype.holds(low, high):
        low, high = dtype.lowest, dtype.highest
    modulus = math.gcd(modulus, 1 << dtype.bits)
    low, high = low + (residue - low) % modulus, high - (high - residue) % modulus
    return exactly(low) if low == high else Span(low, high, modulus, residue % modulus)


# Each rule gives the span of an operation's result before it wraps, or None if it knows nothing.


def _add(a: Span, b: Span) -> Span:
    return Span(a.low + b.low, a.high + b.high, min(a.modulus, b.modulus), a.residue + b.residue)


def _negate(a: Span) -> Span:
    return Span(-a.high, -a.low, a.modulus, -a.residue)


def _multiply(a: Span, b: Span) -> Span:
    corners = a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high
    modulus = math.gcd(a.modulus * b.modulus, a.modulus * b.residue, b.modulus * a.residue)
    return Span(min(corners), max(corners), modulus, a.residue * b.residue)


def _floor_divide(a: Span, b: Span) -> Span | None:
    if b.low < 1:
        # A zero divisor gives all ones, which is -1 before it wraps.
        largest = max(abs(a.low), abs(a.high), 1)
        return Span(-1, max(a.high, 0)) if a.low >= 0 and b.low == 0 else Span(-largest, largest)
    corners = a.low // b.low, a.low // b.high, a.high // b.low, a.high // b.high
    if b.constant and a.modulus % b.low == 0:
        return Span(min(corners), max(corners), a.modulus // b.low, a.residue // b.low)
    return Span(min(corners), max(corners))


def _modulo(a: Span, b: Span) -> Span:
    if a.constant is not None and b.constant:
        return exactly(a.low % b.low)
    if b.low < 1:  # A zero divisor gives `a`.
        return Span(min(a.low, b.low, 0), max(a.high, b.high, 0))
    high = min(b.high - 1, a.high) if a.low >= 0 else b.high - 1
    return Span(0, high, min(a.modulus, b.alignment), a.residue)


def _shift_left(a: Span, count: Span) -> Span | None:
    # Shifting everything out gives 0, which is also what the product wraps to.
    if count.low < 0 or count.high > 64:
        return None
    factor = Span(1 << count.low, 1 << count.high, 1 << count.low)
    return _multiply(a, factor if count.constant is None else exactly(factor.low))


def _shift_right(a: Span, count: Span) -> Span | None:
    if count.constant is not None and 0 <= count.low < 64:
        return _floor_divide(a, exactly(1 << count.low))
    return Span(min(a.low, 0), max(a.high, -1 if a.high < 0 else 0))


def _bitwise(operation: Callable[[int, int], int]) -> Callable[[Span, Span], Span]:
    def rule(a: Span, b: Span) -> Span:
        if a.constant is not None and b.constant is not None:
            return exactly(operation(a.low, b.low))
        limit = 1 << max(a.high, b.high, ~a.low, ~b.low, 0).bit_length()
        low, high = -limit if min(a.low, b.low) < 0 else 0, limit - 1
        modulus = min(a.modulus, b.modulus)
        if operation is operator.and_:
            if masks := [side.high for side in (a, b) if side.low >= 0]:
                low, high = 0, min(masks)
            if (zeros := max(a.alignment, b.alignment)) > modulus:
                return Span(low, high, zeros)
        return Span(low, high, modulus, operation(a.residue, b.residue))

    return rule


def _extreme(pick: Callable[[int, int], int]) -> Callable[[Span, Span], Span]:
    return lambda a, b: a.join(b)._replace(low=pick(a.low, b.low), high=pick(a.high, b.high))


def _less(a: Span, b: Span) -> Span:
    return Span(int(a.high < b.low), int(a.low < b.high))


def _equal(a: Span, b: Span) -> Span:
    return Span(
        int(a.constant is not None and a.constant == b.constant), int(a.low <= b.high and b.low <= a.high)
    )


def _not(flag: Span) -> Span:
    return Span(1 - flag.high, 1 - flag.low)


RULES: dict[str, Callable[..., Span | None]] = {
    "add": _add,
    "subtract": lambda a, b: _add(a, _negate(b)),
    "negate": _negate,
    "invert": lambda a: _add(_negate(a), exactly(-1)),
    "multiply": _multiply,
    "floor_divide": _floor_divide,
    "modulo": _modulo,
    "shift_left": _shift_left,
    "shift_right": _shift_right,
    "bit_and": _bitwise(operator.and_),
    "bit_or": _bitwise(operator.or_),
    "bit_xor": _bitwise(operator.xor),
    "minimum": _extreme(min),
    "maximum": _extreme(max),
    "select": lambda flag, a, b: a.join(b) if flag.constant is None else a if flag.low else b,
    "resize": lambda a: a,
    "truth": lambda a: _not(_equal(a, exactly(0))),
    "less": _less,
    "greater": lambda a, b: _less(b, a),
    "less_equal": lambda a, b: _not(_less(b, a)),
    "greater_equal": lambda a, b: _not(_less(a, b)),
    "equal": _equal,
    "not_equal": lambda a, b: _not(_equal(a, b)),
}
