"""The records of the operations that passes and tools reason about."""

from __future__ import annotations

import operator
from collections.abc import Callable

from simtemu.ir import ranges
from simtemu.ir.operations import Operation, Routine, Undefined
from simtemu.ir.ranges import Range
from simtemu.numerics import arithmetic, casts, warp

RangeRule = Callable[..., Range | None]


def _overflowing(name: str, routine: Routine, rule: RangeRule | None, exact: Routine, text: str) -> Operation:
    return Operation(name, routine, 1, rule, exact, Undefined.ON_SIGNED_OVERFLOW, text)


def _division(
    name: str, routine: Routine, rule: RangeRule | None, exact: Routine | None, text: str
) -> Operation:
    return Operation(name, routine, 8, rule, exact, Undefined.ON_BAD_DIVISOR, text)


def _shift(name: str, routine: Routine, rule: RangeRule, text: str) -> Operation:
    return Operation(name, routine, 1, rule, None, Undefined.ON_BAD_SHIFT_COUNT, text)


ADD = _overflowing("add", arithmetic.add, ranges.add, operator.add, "{} + {}")
SUBTRACT = _overflowing("subtract", arithmetic.subtract, ranges.subtract, operator.sub, "{} - {}")
MULTIPLY = _overflowing("multiply", arithmetic.multiply, ranges.multiply, operator.mul, "{} * {}")
NEGATE = _overflowing("negate", arithmetic.negate, ranges.negate, operator.neg, "-({})")
ABSOLUTE = _overflowing("absolute", arithmetic.absolute, None, abs, "abs({})")

DIVIDE = _division("divide", arithmetic.divide, None, None, "{} // {}")
REMAINDER = _division("remainder", arithmetic.remainder, None, None, "{} % {}")
FLOOR_DIVIDE = _division(
    "floor_divide", arithmetic.floor_divide, ranges.floor_divide, operator.floordiv, "{} // {}"
)
MODULO = _division("modulo", arithmetic.modulo, ranges.modulo, operator.mod, "{} % {}")

SHIFT_LEFT = _shift("shift_left", arithmetic.shift_left, ranges.shift_left, "{} << {}")
SHIFT_RIGHT = _shift("shift_right", arithmetic.shift_right, ranges.shift_right, "{} >> {}")
BIT_AND = Operation("bit_and", operator.and_, 1, ranges.bitwise(operator.and_), operator.and_)
BIT_OR = Operation("bit_or", operator.or_, 1, ranges.bitwise(operator.or_), operator.or_)
BIT_XOR = Operation("bit_xor", operator.xor, 1, ranges.bitwise(operator.xor), operator.xor)
INVERT = Operation("invert", operator.invert, 1, ranges.invert)

MINIMUM = Operation("minimum", arithmetic.minimum, 1, ranges.extreme(min), min)
MAXIMUM = Operation("maximum", arithmetic.maximum, 1, ranges.extreme(max), max)
SELECT = Operation("select", arithmetic.select, 1, ranges.select)

EQUAL = Operation("equal", arithmetic.equal, 1, ranges.equal, operator.eq)
NOT_EQUAL = Operation("not_equal", arithmetic.not_equal, 1, ranges.not_equal, operator.ne)
LESS = Operation("less", arithmetic.less, 1, ranges.less, operator.lt)
LESS_EQUAL = Operation("less_equal", arithmetic.less_equal, 1, ranges.less_equal, operator.le)
GREATER = Operation("greater", arithmetic.greater, 1, ranges.greater, operator.gt)
GREATER_EQUAL = Operation("greater_equal", arithmetic.greater_equal, 1, ranges.greater_equal, operator.ge)
ORDERINGS = (LESS, LESS_EQUAL, GREATER, GREATER_EQUAL)
COMPARISONS = (EQUAL, NOT_EQUAL, *ORDERINGS)

CONVERT = Operation("convert", casts.convert, 1, lambda value: value)
"""C's conversion to any type but BOOL."""
TO_BOOL = Operation("to_bool", casts.convert, 1, ranges.truth)
CAST = Operation("cast", casts.cast, 1, lambda value, ctrl: value)
"""`pl.simt.cast`. Its second operand is CTRL, which only a 16-bit float result depends on."""
BITCAST = Operation("bitcast", casts.bitcast, 1)
TO_WHOLE = Operation("to_whole", casts.to_whole, 1)
RESIZES = (CONVERT, CAST)

BALLOT = Operation("ballot", warp.ballot)
SHUFFLE = Operation("shuffle", warp.shuffle)
