"""Atomics. They are the CPU's own only where another CPU thread may touch the element."""

from __future__ import annotations

from simtemu.ir import nodes as n
from simtemu.ir.types import ALL_LANES, BOOL, HALVES, INT64, WARP_SIZE, integer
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
    access, code = Access(place, node), place.code
    operands = [place.lanes(value) for value in node.inputs]
    olds, result_used = place.staging, node in place.plan.structure.used
    summable = node.operation in ("add", "sub") and node.dtype.is_integer
    if access.facts.is_uniform and summable and not result_used:
        access.fault_unless(access.in_range(0, 0), place.values.stored(node.offset))
        _update(place, node, access.first(), [where(place.mask.view(BOOL), operands[0], 0).reduce("add")])
        return code.lanes(0, node.dtype)

    offsets = place.lanes(node.offset, access.facts.held_as).broadcast(WARP_SIZE)
    outside = general_paths.outside_lanes(offsets, access.size, place.mask)
    places = place.staged_offsets
    places.store(offsets)
    with code.when(outside != 0, likely=False):
        culprit = places.element(lowest_bit(outside), offsets.dtype).load(offsets.dtype)
        general_paths.report(place.details, culprit.to(INT64), access.size)
        place.fault(node, outside)
    spilled = [lanes if lanes.width == 1 else code.spill(lanes) for lanes in operands]

    def take_turn(lane: Lanes) -> None:
        target = access.start.element(places.element(lane, offsets.dtype).load(offsets.dtype), node.dtype)
        own = [
            each if isinstance(each, Lanes) else each.element(lane, node.dtype).load(node.dtype)
            for each in spilled
        ]
        old = _update(place, node, target, own)
        if result_used:
            olds.element(lane, node.dtype).store(old)

    waiting = code.cell(place.mask)
    if not place.is_shared(node.buffer) and node.dtype not in HALVES:
        # Here a turn is so short that finding the next active lane would double it.
        with code.when(place.mask == ALL_LANES, likely=True), code.count(WARP_SIZE // _UNROLLED) as group:
            for member in range(_UNROLLED):
                take_turn(group * _UNROLLED + member)
            waiting.set(0)
    with code.each_bit(waiting.get()) as lane:
        take_turn(lane)
    return olds.load(node.dtype, WARP_SIZE) if result_used else code.lanes(0, node.dtype)


def _update(place: Place, node: n.Atomic, target: Pointer, operands: list[Lanes]) -> Lanes:
    code, dtype, update = target.code, node.dtype, UPDATES[node.operation]
    if not place.is_shared(node.buffer):
        old = target.load(dtype)
        target.store(update(old, *operands))
        return old
    if node.operation in _NATIVE_ATOMICS and (dtype.is_integer or node.operation == "exch"):
        return target.update_shared(_NATIVE_ATOMICS[node.operation], operands[0].bits).view(dtype)
    seen = code.cell(target.load_shared(integer(dtype.bits), "seq_cst"))
    with code.forever() as done:
        expected = seen.get()
        new = update(expected.view(dtype), *operands).bits
        code.jump_if(new == expected, done)
        seen.set(target.swap_shared(expected, new))
        code.jump_if(seen.get() == expected, done)
    return seen.get().view(dtype)
