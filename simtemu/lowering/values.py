"""The code that holds each value: one scalar if its facts allow that, and else a vector."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from simtemu import numerics
from simtemu.ir import nodes as n
from simtemu.ir.types import BOOL, FP32, INT8, INT32, INT64, UINT32, WARP_SIZE, DType
from simtemu.lowering.facts import COMPARISONS, CONSECUTIVE, Facts, operation_of
from simtemu.numerics import arithmetic
from simtemu.numerics.code import Cell, Code
from simtemu.numerics.lanes import Lanes, where

# The low bits of these results depend only on the low bits of their operands.
_MODULAR = ("add", "subtract", "multiply", "negate", "invert", "bit_and", "bit_or", "bit_xor")
_INLINED_COPIES = 2
_SMALL_ROUTINE = 40


class Values:
    def __init__(
        self, code: Code, facts: Callable[[n.Value], Facts], given: Callable[[n.Value], Lanes]
    ) -> None:
        self.code = code
        self.facts = facts
        self.given = given
        """Emits an argument or a position."""
        self.held: dict[n.Value, Lanes | Cell] = {}
        self._large_copies: dict[Any, int] = {}

    def stored(self, value: n.Value) -> Lanes:
        """A value as it is held: its base if it has a pattern, and else its lanes, perhaps narrowed."""
        if isinstance(value, n.Constant):
            return self.code.lanes(value.value, value.dtype).broadcast(value.width)
        facts = self.facts(value)
        if facts.offsets and facts.span.constant is not None:
            return self.code.lanes(facts.span.low, value.dtype)
        held = self.held.get(value)
        return self.given(value) if held is None else held.get() if isinstance(held, Cell) else held

    def lanes(self, value: n.Value, dtype: DType | None = None) -> Lanes:
        """A value in every lane, though only 1 wide if they agree. An integer can be had as another."""
        facts, held, dtype = self.facts(value), self.stored(value), dtype or value.dtype
        if facts.offsets is None or facts.is_uniform:
            return held.to(dtype)
        working = dtype if dtype.bits <= value.dtype.bits or facts.is_exact else value.dtype
        return (held.to(working) + self.code.lanes(facts.offsets, working)).to(dtype)

    def like(self, value: n.Value, wanted: Facts) -> Lanes:
        """A value in the form that something with these wider facts is held in."""
        return (
            self.stored(value) if wanted.offsets else self.lanes(value, wanted.held_as).broadcast(WARP_SIZE)
        )

    def condition(self, value: n.Value) -> Lanes:
        """The bits of the lanes, active or not, in which a BOOL is true."""
        return self.lanes(value).broadcast(WARP_SIZE).view(UINT32)

    def apply(self, node: n.Apply) -> Lanes:
        facts = self.facts(node)
        if facts.constant is not None:
            return self.code.lanes(facts.constant, node.dtype)
        if facts.offsets:
            return self._call(node, [self.stored(value) for value in node.inputs], node.width)
        name = operation_of(node)
        result = self._integer_operation(node, name, facts) if name else None
        if result is None:
            result = self._call(node, [self._operand(node, value) for value in node.inputs], WARP_SIZE)
        return result.to(facts.held_as).broadcast(WARP_SIZE)

    def _operand(self, node: n.Apply, value: n.Value) -> Lanes:
        to_single = node.routine in ("casts.convert", "casts.cast") and node.dtype is FP32
        narrow = (
            to_single and value is node.inputs[0] and value.dtype.is_integer and self.facts(value).fits(INT32)
        )
        return self.lanes(value, INT32 if narrow else None)

    def _integer_operation(self, node: n.Apply, name: str, result: Facts) -> Lanes | None:
        """A cheaper form than the operation on whole 64-bit lanes, if the facts allow one."""
        inputs = node.inputs
        if name == "resize":
            return self.lanes(inputs[0], result.held_as) if inputs[0].dtype is not BOOL else None
        if name in COMPARISONS and (compared := self._against_bound(name, *inputs)) is not None:
            return compared
        if (
            name in ("floor_divide", "modulo")
            and (divided := self._near_lane_zero(node, name, result)) is not None
        ):
            return divided
        return self._narrowed(node, name, result)

    def _near_lane_zero(self, node: n.Apply, name: str, result: Facts) -> Lanes | None:
        """Divide lane 0 alone, if the other lanes are so near that their quotient is at most one more."""
        (dividend, divisor), code, dtype = node.inputs, self.code, result.held_as
        facts = self.facts(dividend)
        if not (
            facts.offsets and facts.is_exact and min(facts.offsets) == 0 and self.facts(divisor).is_uniform
        ):
            return None
        reach, by = max(facts.offsets), self.stored(divisor)
        if dtype.bits < 32 or self.facts(divisor).each.high <= reach or reach > INT32.highest:
            return None
        outcome, end = Cell(code, dtype, WARP_SIZE), code.label()
        with code.when((by > reach) & (by <= INT32.highest), likely=True):
            quotient, rest = (
                each(self.stored(dividend), by) for each in (arithmetic.floor_divide, arithmetic.modulo)
            )
            # How far each lane is past the next multiple. It is negative in those that have not reached it.
            past = code.lanes(facts.offsets, INT32) - (by - rest).to(INT32)
            if name == "modulo":
                outcome.set(where(past < 0, past + by.to(INT32), past).to(dtype))
            else:
                outcome.set(quotient.to(dtype) + (past >= 0).to(dtype))
            code.jump(end)
        outcome.set(self._narrowed(node, name, result).to(dtype))
        code.place(end)
        return outcome.get()

    def _narrowed(self, node: n.Apply, name: str, result: Facts) -> Lanes:
        routine, inputs = numerics.routine(node.routine), node.inputs
        if name == "select":
            return where(self.lanes(inputs[0]), *(self.lanes(value, result.held_as) for value in inputs[1:]))
        if name in ("shift_left", "shift_right"):
            count = self.facts(inputs[1])
            if name == "shift_right":
                working = self._narrowest(inputs[:1], result)
            else:
                working = result.held_as if count.each.high < 32 else node.dtype
            operands = [
                self.lanes(inputs[0], working),
                self.lanes(inputs[1], INT32 if count.fits(INT32) else None),
            ]
        else:
            # Unsigned division by a constant needs no correction toward the floor.
            unsigned = name in ("floor_divide", "modulo") and self.facts(inputs[1]).constant is not None
            working = result.held_as if name in _MODULAR else self._narrowest(inputs, result, unsigned)
            operands = [self.lanes(value, working) for value in inputs]
        outcome: Lanes = routine(*operands, **node.options)
        return outcome

    def _narrowest(self, inputs: tuple[n.Value, ...], result: Facts, prefer_unsigned: bool = False) -> DType:
        """A 32-bit type that holds the operands and the result, or else the operands' own."""
        dtype, facts = inputs[0].dtype, [*map(self.facts, inputs), result]
        candidates = ((UINT32, INT32) if prefer_unsigned else (INT32, UINT32)) if dtype.bits >= 32 else ()
        return next((each for each in candidates if all(known.fits(each) for known in facts)), dtype)

    def _against_bound(self, relation: str, left: n.Value, right: n.Value) -> Lanes | None:
        """`base + offsets < bound` as `offsets < bound - base`, which takes one byte for each lane."""
        moving, bound = (left, right) if self.facts(right).is_uniform else (right, left)
        facts = self.facts(moving)
        if not (facts.offsets and facts.is_exact and self.facts(bound).is_uniform):
            return None
        if max(map(abs, facts.offsets)) >= INT8.highest or not (
            facts.fits(INT64) and self.facts(bound).fits(INT64)
        ):
            return None
        limit, base, span = (
            self.stored(bound).to(INT64),
            self.stored(moving).to(INT64),
            self.facts(bound).span,
        )
        cannot_overflow = INT64.holds(span.low - facts.span.high, span.high - facts.span.low)
        room = limit - base if cannot_overflow else limit.intrinsic("ssub.sat", base)
        if facts.offsets == CONSECUTIVE and relation not in ("equal", "not_equal"):
            # The lanes on each side of the bound are one run, so their bits need no vector at all.
            wants_lower = relation.startswith("less") == (moving is left)
            bound_is_lower = relation.endswith("equal") == wants_lower
            lower = ((1 << (room.min(WARP_SIZE) + bound_is_lower).clamp(0, WARP_SIZE)) - 1).to(UINT32)
            return (lower if wants_lower else ~lower).view(BOOL)
        sides = self.code.lanes(facts.offsets, INT8), room.clamp(INT8.lowest, INT8.highest).to(INT8)
        compared: Lanes = getattr(arithmetic, relation)(*(sides if moving is left else reversed(sides)))
        return compared

    def _call(self, node: n.Apply, operands: list[Lanes], width: int) -> Lanes:
        """Emit a routine in place. Once a large one has been emitted twice, further uses share one copy."""
        routine, builder = numerics.routine(node.routine), self.code.builder
        key = (node.routine, repr(node.options), *((lanes.dtype, lanes.width) for lanes in operands))
        if self._large_copies.get(key, 0) >= _INLINED_COPIES:
            return self.code.call_outlined(routine, (node.dtype, width), *operands, **node.options)
        block, before = builder.block, len(builder.block.instructions)
        result: Lanes = routine(*operands, **node.options)
        if builder.block is not block or len(block.instructions) - before > _SMALL_ROUTINE:
            self._large_copies[key] = self._large_copies.get(key, 0) + 1
        return result.broadcast(width) if node.width > 1 else result
