"""Atomics. They are the CPU's own only where another CPU thread may touch the element."""

from __future__ import annotations

from collections.abc import Callable

from simtemu.ir import nodes as n
from simtemu.ir.types import ALL_LANES, BOOL, HALVES, INT64, WARP_SIZE, DType, integer
from simtemu.lowering import general_paths
from simtemu.lowering.memory import Access
from simtemu.lowering.place import Place
from simtemu.numerics.atomics import UPDATES
from simtemu.numerics.code import Pointer, lowest_bit
from simtemu.numerics.lanes import Lanes, where

_UNROLLED = 8
_NATIVE_ATOMICS = {"add": "add", "sub": "sub", "and": "and", "or": "or", "xor": "xor", "exch": "xchg"}


def atomic(place: Place, node: n.Atomic) -> Lanes:
    """Lanes take their turns in ascending order. It gives each one's old element."""
    access, code, dtype = Access(place, node), place.code, node.dtype
    operands = [place.lanes(value) for value in node.inputs]
    olds, result_used = place.staging, node in place.plan.structure.used
    shared, one_element = place.is_shared(node.buffer), access.facts.is_uniform
    if one_element:
        access.fault_unless(access.in_range(0, 0), place.values.stored(node.offset))
        if node.operation in ("add", "sub") and dtype.is_integer and not result_used:
            _update(
                node, shared, access.first(), [where(place.mask.view(BOOL), operands[0], 0).reduce("add")]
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
        with code.each_bit(place.mask) as lane:
            take_turn(lane, copy, False)
        return copy.load(dtype)

    if one_element and shared:  # The whole warp then takes one locked instruction.
        _swap_until_undisturbed(access.first(), dtype, all_on_a_copy)
    else:
        target = _targets(access)
        waiting = code.cell(place.mask)
        if not shared and dtype not in HALVES:
            # Here a turn is so short that finding the next active lane would double it.
            with code.when(place.mask == ALL_LANES, likely=True), code.count(WARP_SIZE // _UNROLLED) as group:
                for lane in [group * _UNROLLED + member for member in range(_UNROLLED)]:
                    take_turn(lane, target(lane), False)
                waiting.set(0)
        with code.each_bit(waiting.get()) as lane:
            take_turn(lane, target(lane), shared)
    return olds.load(dtype, WARP_SIZE) if result_used else code.lanes(0, dtype)


def _targets(access: Access) -> Callable[[Lanes], Pointer]:
    """Check every active lane, and give a way to each one's element."""
    place, node, index = access.place, access.node, access.facts.held_as
    offsets, places = place.lanes(node.offset, index).broadcast(WARP_SIZE), place.staged_offsets
    outside = general_paths.outside_lanes(offsets, access.size, place.mask)
    places.store(offsets)
    with place.code.when(outside != 0, likely=False):
        culprit = places.element(lowest_bit(outside), index).load(index)
        general_paths.report(place.details, culprit.to(INT64), access.size)
        place.fault(node, outside)
    return lambda lane: access.start.element(places.element(lane, index).load(index), access.element)


def _update(node: n.Atomic, shared: bool, target: Pointer, operands: list[Lanes]) -> Lanes:
    dtype, update = node.dtype, UPDATES[node.operation]
    if not shared:
        old = target.load(dtype)
        target.store(update(old, *operands))
        return old
    if node.operation in _NATIVE_ATOMICS and (dtype.is_integer or node.operation == "exch"):
        return target.update_shared(_NATIVE_ATOMICS[node.operation], operands[0].bits).view(dtype)
    return _swap_until_undisturbed(target, dtype, lambda old: update(old, *operands))


def _swap_until_undisturbed(target: Pointer, dtype: DType, update: Callable[[Lanes], Lanes]) -> Lanes:
    code = target.code
    seen = code.cell(target.load_shared(integer(dtype.bits), "seq_cst"))
    with code.forever() as done:
        expected = seen.get()
        new = update(expected.view(dtype)).bits
        code.jump_if(new == expected, done)
        seen.set(target.swap_shared(expected, new))
        code.jump_if(seen.get() == expected, done)
    return seen.get().view(dtype)
