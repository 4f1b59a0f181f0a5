"""Atomics. They are the CPU's own only where another CPU thread may touch the element."""

from __future__ import annotations

from collections.abc import Callable

from simtemu.codegen.code import Cell, Pointer, lowest_bit
from simtemu.codegen.lanes import Lanes, where
from simtemu.ir import nodes as n
from simtemu.ir.types import ALL_LANES, BOOL, HALVES, INT64, UINT64, WARP_SIZE
from simtemu.lowering.function import BlockFunction
from simtemu.lowering.memory import general_paths
from simtemu.lowering.memory.accesses import AccessEmitter
from simtemu.numerics import operations as ops
from simtemu.numerics.atomics import compare_and_swap_loop, update_shared
from simtemu.passes.analyses.facts import CONSECUTIVE

_UNROLLED = 8


def atomic(function: BlockFunction, node: n.Atomic) -> Lanes:
    """Lanes take their turns in ascending order. It gives each one's old element."""
    access, code, dtype = AccessEmitter(function, node), function.code, node.dtype
    operands = [function.lanes(value) for value in node.inputs]
    # Tools tell from a float's old value whether this update overflowed.
    olds, result_used = (
        function.staging,
        node in function.tree.used or (function.observers and dtype.is_float),
    )
    shared, one_element = function.is_shared(node.buffer), access.facts.is_uniform
    if one_element:
        access.fault_unless(access.in_range(0, 0), function.values.stored(node.offset))
        if node.operation in (ops.ADD, ops.SUBTRACT) and dtype.is_integer and not result_used:
            _update(
                node, shared, access.first(), [where(function.mask.view(BOOL), operands[0], 0).reduce("add")]
            )
            return code.lanes(0, dtype)
    spilled = [lanes if lanes.width == 1 else code.spill(lanes) for lanes in operands]

    def take_turn(lane: Lanes, target: Pointer, shared: bool) -> None:
        own = [each if isinstance(each, Lanes) else each.element(lane, dtype).load(dtype) for each in spilled]
        old = _update(node, shared, target, own)
        if result_used:
            olds.element(lane, dtype).store(old)

    def all_on_a_copy(old: Lanes) -> Lanes:
        copy = code.spill(old)
        with code.each_bit(function.mask) as lane:
            take_turn(lane, copy, False)
        return copy.load(dtype)

    if one_element and shared:  # The whole warp then takes one locked instruction.
        compare_and_swap_loop(access.first(), dtype, all_on_a_copy)
    else:
        target = _targets(access)
        waiting = code.cell(function.mask)
        if shared and access.facts.offsets == CONSECUTIVE and not result_used:
            _update_in_pairs(access, node, operands, waiting)
        if shared and not access.facts.offsets:
            # A locked instruction waits for its cache line alone. Hints let all 32 lines be on their way.
            with code.count(WARP_SIZE) as lane:
                target(lane).prefetch(for_writing=True)
        if not shared and dtype not in HALVES:
            # Here a turn is so short that finding the next active lane would double it.
            with (
                code.when(function.mask == ALL_LANES, likely=True),
                code.count(WARP_SIZE // _UNROLLED) as group,
            ):
                for lane in [group * _UNROLLED + member for member in range(_UNROLLED)]:
                    take_turn(lane, target(lane), False)
                waiting.set(0)
        with code.each_bit(waiting.get()) as lane:
            take_turn(lane, target(lane), shared)
    return olds.load(dtype, WARP_SIZE) if result_used else code.lanes(0, dtype)


def _update_in_pairs(access: AccessEmitter, node: n.Atomic, operands: list[Lanes], waiting: Cell) -> None:
    """Where a whole warp updates consecutive elements, one 64-bit compare-and-swap serves several lanes."""
    code, first, dtype = access.code, access.first(), node.dtype
    spilled, lanes = [code.spill(each.broadcast(WARP_SIZE)) for each in operands], 8 // dtype.size
    with code.when((waiting.get() == ALL_LANES) & (first.address & 7 == 0)):
        for line in range(0, WARP_SIZE * dtype.size + 1, 64):
            (first + line).prefetch(for_writing=True)
        with code.count(WARP_SIZE * dtype.size, 8) as byte:
            own = [(each + byte).load(dtype, lanes) for each in spilled]
            compare_and_swap_loop(
                first + byte, UINT64, lambda old: node.operation.routine(old.view(dtype), *own).view(UINT64)
            )
        waiting.set(0)


def _targets(access: AccessEmitter) -> Callable[[Lanes], Pointer]:
    """Check every active lane, and give a way to each one's element."""
    function, node, index = access.function, access.node, access.facts.held_as
    offsets, places = function.lanes(node.offset, index).broadcast(WARP_SIZE), function.staged_offsets
    outside = general_paths.outside_lanes(offsets, access.size, function.mask)
    places.store(offsets)
    with function.code.when(outside != 0, likely=False):
        culprit = places.element(lowest_bit(outside), index).load(index)
        general_paths.report(function.details, culprit.to(INT64), access.size)
        function.fault(node, outside)
    return lambda lane: access.start.element(places.element(lane, index).load(index), access.element)


def _update(node: n.Atomic, shared: bool, target: Pointer, operands: list[Lanes]) -> Lanes:
    if shared:
        return update_shared(node.operation, target, *operands)
    old = target.load(node.dtype)
    target.store(node.operation.routine(old, *operands))
    return old
