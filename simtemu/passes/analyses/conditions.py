"""The ranges that a branch condition implies for the integers it compares, in the lanes that take an arm."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from simtemu.ir import nodes as n
from simtemu.ir.ranges import Range
from simtemu.numerics import operations as ops
from simtemu.passes.analyses.facts import integer_operation

# Whether the operands swap to give `a + gap <= b`, and the gap.
_ORDERINGS = {
    ops.LESS: (False, 1),
    ops.LESS_EQUAL: (False, 0),
    ops.GREATER: (True, 1),
    ops.GREATER_EQUAL: (True, 0),
}


def implied_ranges(
    condition: n.Value, outcome: bool, range_of: Callable[[n.Value], Range], depth: int = 8
) -> Iterator[tuple[n.Value, Range]]:
    """The ranges that a condition's operands must lie in, given that the condition equals `outcome`.

    The generator is lazy, so `range_of` may take each result into account before the next is found.
    """
    if not (isinstance(condition, n.Apply) and depth and (operation := integer_operation(condition))):
        return
    if operation is ops.INVERT:
        yield from implied_ranges(condition.inputs[0], not outcome, range_of, depth - 1)
    elif operation is (ops.BIT_AND if outcome else ops.BIT_OR):
        for each in condition.inputs:
            yield from implied_ranges(each, outcome, range_of, depth - 1)
    elif operation in _ORDERINGS:
        swaps, gap = _ORDERINGS[operation]
        lower, upper = condition.inputs[:: -1 if swaps == outcome else 1]
        gap = gap if outcome else 1 - gap
        below, above = range_of(lower), range_of(upper)
        yield lower, below._replace(high=min(below.high, above.high - gap))
        yield upper, above._replace(low=max(above.low, below.low + gap))
