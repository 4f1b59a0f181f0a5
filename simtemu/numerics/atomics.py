"""What each atomic stores, given the old element and its operands."""

from __future__ import annotations

from collections.abc import Callable

from simtemu.numerics import arithmetic
from simtemu.numerics.lanes import Lanes, where

UPDATES: dict[str, Callable[..., Lanes]] = {
    "add": arithmetic.add,
    "sub": arithmetic.subtract,
    "max": arithmetic.maximum,
    "min": arithmetic.minimum,
    "and": arithmetic.bit_and,
    "or": arithmetic.bit_or,
    "xor": arithmetic.bit_xor,
    "exch": lambda old, value: value,
    "cas": lambda old, compare, value: where(old.bits == compare.bits, value, old),
    "inc": lambda old, limit: where(old >= limit, 0, old + 1),
    "dec": lambda old, limit: where((old == 0) | (old > limit), limit, old - 1),
}
