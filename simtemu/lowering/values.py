"""The code that holds each value: one scalar if its facts allow that, and else a vector."""

from __future__ import annotations

from collections.abc import Callable

from simtemu.codegen import target
from simtemu.codegen.code import Cell, Code
from simtemu.codegen.lanes import Lanes, where
from simtemu.ir import nodes as n
from simtemu.ir.operations import Operation
from simtemu.ir.types import BOOL, FP32, INT8, INT32, INT64, UINT32, WARP_SIZE, DType
from simtemu.numerics import operations as ops
from simtemu.passes.analyses.facts import Facts, integer_operation

# The low bits of these results depend only on the low bits of their operands.
_MODULAR = (ops.ADD, ops.SUBTRACT, ops.MULTIPLY, ops.NEGATE, ops.INVERT, ops.BIT_AND, ops.BIT_OR, ops.BIT_XOR)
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
        self._large_copies: dict[object, int] = {}

    def stored(self, value: n.Value) -> Lanes:
        """A value as it is held: its base if it is affine, and else its lanes, perhaps narrowed."""
        if isinstance(value, n.Constant):
            return self.code.lanes(value.value, value.dtype).broadcast(value.width)
        facts = self.facts(value)
        if facts.offsets and facts.base_range.constant is not None:
            return self.code.lanes(facts.base_range.low, value.dtype)
        held = self.held.get(value)
        return self.given(value) if held is None else held.get() if isinstance(held, Cell) else held

    def lanes(self, value: n.Value, dtype: DType | None = None) -> Lanes:
        """A value in every lane, though only 1 wide if they agree. An integer can be had as another."""
        facts, held, dtype = self.facts(value), self.stored(value), dtype or value.dtype
        if facts.offsets is None or facts.is_uniform:
            return held.to(dtype)
        working = dtype if dtype.bits <= value.dtype.bits or facts.never_wraps else value.dtype
        return (held.to(working) + self.code.lanes(facts.offsets, working)).to(dtype)

    def like(self, value: n.Value, wanted: Facts) -> Lanes:
        """A value in the representation that `wanted` calls for: an affine base, or else all 32 lanes."""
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
        operation = integer_operation(node)
        result = self._integer_operation(node, operation, facts) if operation else None
        if result is None:
            result = self._call(node, [self._operand(node, value) for value in node.inputs], WARP_SIZE)
        return result.to(facts.held_as).broadcast(WARP_SIZE)

    def _operand(self, node: n.Apply, value: n.Value) -> Lanes:
        to_single = node.operation in ops.RESIZES and node.dtype is FP32
        narrow = (
            to_single and value is node.inputs[0] and value.dtype.is_integer and self.facts(value).fits(INT32)
        )
        return self.lanes(value, INT32 if narrow else None)

    def _integer_operation(self, node: n.Apply, operation: Operation, result: Facts) -> Lanes | None:
        """A cheaper form than the operation on whole 64-bit lanes, if the facts allow one."""
        inputs = node.inputs
        if operation in ops.RESIZES:
            return self.lanes(inputs[0], result.held_as) if inputs[0].dtype is not BOOL else None
        if operation in ops.ORDERINGS and (compared := self._compare_with_bound(node)) is not None:
            return compared
        return self._narrowed(node, operation, result)

    def _compare_with_bound(self, node: n.Apply) -> Lanes | None:
        """Compare an affine value with a uniform one: each lane's offset, with the bound less the base."""
        for order in (1, -1):
            moving, bound = node.inputs[::order]
            facts, limit = self.facts(moving), self.facts(bound)
            is_close = facts.offsets and facts.never_wraps and max(map(abs, facts.offsets)) < INT8.highest
            if facts.offsets and is_close and limit.is_uniform and facts.fits(INT64) and limit.fits(INT64):
                distance = self._distance(moving, bound)
                offsets = self.code.lanes(facts.offsets, distance.dtype)
                outcome: Lanes = node.operation.routine(*[offsets, distance][::order])
                return outcome
        return None

    def _distance(self, moving: n.Value, bound: n.Value) -> Lanes:
        """The bound less the base, clamped to a byte. With AVX-512, comparing 32 bits is quicker."""
        base, limit = self.facts(moving).base_range, self.facts(bound).lane_range
        low, high = limit.low - base.high, limit.high - base.low
        start, stop = self.stored(moving).to(INT64), self.lanes(bound, INT64)
        distance = stop - start if INT64.holds(low, high) else stop.intrinsic("ssub.sat", start)
        if target.has_mask_registers() and INT32.holds(low, high):
            return distance.to(INT32)
        return distance.clamp(INT8.lowest, INT8.highest).to(INT8)

    def _narrowed(self, node: n.Apply, operation: Operation, result: Facts) -> Lanes:
        routine, inputs = node.operation.routine, node.inputs
        if operation is ops.SELECT:
            return where(self.lanes(inputs[0]), *(self.lanes(value, result.held_as) for value in inputs[1:]))
        if operation in (ops.SHIFT_LEFT, ops.SHIFT_RIGHT):
            count = self.facts(inputs[1])
            if operation is ops.SHIFT_RIGHT:
                working = self._narrowest(inputs[:1], result)
            else:
                working = result.held_as if count.lane_range.high < 32 else node.dtype
            operands = [
                self.lanes(inputs[0], working),
                self.lanes(inputs[1], INT32 if count.fits(INT32) else None),
            ]
        else:
            # Unsigned division by a constant needs no correction toward the floor.
            unsigned = (
                operation in (ops.FLOOR_DIVIDE, ops.MODULO) and self.facts(inputs[1]).constant is not None
            )
            working = result.held_as if operation in _MODULAR else self._narrowest(inputs, result, unsigned)
            operands = [self.lanes(value, working) for value in inputs]
        outcome: Lanes = routine(*operands, **node.options)
        return outcome

    def _narrowest(self, inputs: tuple[n.Value, ...], result: Facts, prefer_unsigned: bool = False) -> DType:
        """A 32-bit type that holds the operands and the result, or else the operands' own."""
        dtype, facts = inputs[0].dtype, [*map(self.facts, inputs), result]
        candidates = ((UINT32, INT32) if prefer_unsigned else (INT32, UINT32)) if dtype.bits >= 32 else ()
        return next((each for each in candidates if all(known.fits(each) for known in facts)), dtype)

    def _call(self, node: n.Apply, operands: list[Lanes], width: int) -> Lanes:
        """Inline a routine. Once a large one has been inlined twice, further uses share one copy."""
        routine, builder = node.operation.routine, self.code.builder
        key = (node.operation, repr(node.options), *((lanes.dtype, lanes.width) for lanes in operands))
        if self._large_copies.get(key, 0) >= _INLINED_COPIES:
            return self.code.call_outlined(routine, (node.dtype, width), *operands, **node.options)
        block, before = builder.block, len(builder.block.instructions)
        result: Lanes = routine(*operands, **node.options)
        if builder.block is not block or len(block.instructions) - before > _SMALL_ROUTINE:
            self._large_copies[key] = self._large_copies.get(key, 0) + 1
        return result.broadcast(width) if node.width > 1 else result
