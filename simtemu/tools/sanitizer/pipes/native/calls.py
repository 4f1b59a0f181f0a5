"""Everything but an access. It has one entry, since Numba compiles each with all that it calls."""

from __future__ import annotations

from simtemu.tools.sanitizer.native.jit import Fields, native, words
from simtemu.tools.sanitizer.pipes.layout import BLOCK_SHIFT, EVERY_PIPE, SITE_BITS, CallKind, Trouble
from simtemu.tools.sanitizer.pipes.native import caches, clocks
from simtemu.tools.sanitizer.pipes.native.accesses import record_marks, settle
from simtemu.tools.sanitizer.pipes.native.heap import (
    CORE_SIZE,
    allocate,
    core_at,
    facts_of,
    footprint_at,
    has_room,
    note,
    sibling,
    state_at,
)


def call(state_address: int, footprint_address: int, kind: int, site: int, first: int, second: int) -> None:
    state, footprint = state_at(state_address), footprint_at(footprint_address)
    if not has_room(state):
        return
    if kind == CallKind.BEGIN.value:
        footprint.core = _begin(state, first) + second * CORE_SIZE
    core, facts = core_at(footprint.core), facts_of(state, site)
    if kind == CallKind.SETTLE.value:
        settle(state, core)
        return
    if kind == CallKind.RECORD_MARKS.value:
        record_marks(state, footprint_address, first, second)
        return
    if kind == CallKind.LOCK.value or kind == CallKind.UNLOCK.value:
        clocks.mutex(state, core, site, facts.pipe, first, second, kind == CallKind.LOCK.value)
    elif kind == CallKind.SET.value or kind == CallKind.WAIT.value:
        clocks.flag(state, core, site, facts, first, kind == CallKind.SET.value)
    elif kind == CallKind.SIGNAL.value or kind == CallKind.AWAIT.value:
        event, pipe = divmod(first, EVERY_PIPE + 1)
        clocks.signal(state, core, pipe, event, second, kind == CallKind.SIGNAL.value)
    elif kind == CallKind.BARRIER.value:
        clocks.barrier(state, core, first)
    elif kind == CallKind.MEM_BAR.value:
        core.before_stores = state.now
        core.before_loads = state.now if first else core.before_loads
    elif kind == CallKind.DCCI_LINE.value:
        caches.flush_line(state, core, first)
    elif kind == CallKind.DCCI_ALL.value:
        caches.flush_all(state, core, state.now)
    elif kind == CallKind.ARRIVE.value:
        core.arrived = state.now
    elif kind == CallKind.LEAVE.value and state.phase_start < core.arrived:
        # This core is the first to leave, so nothing has happened since the last one arrived.
        state.phase_start = state.now
    elif kind == CallKind.NO_CUBE.value:
        note(state, Trouble.NO_CUBE.value, core.origin | site, site, 0, 0, 0)
    elif kind == CallKind.END.value:
        _end(state, core, not footprint.has_faulted)
    state.now += 1


@native
def _begin(state: Fields, block: int) -> int:
    """The block's cores, which the first of them to start prepares."""
    blocks = words(state.blocks)
    if blocks[block] == 0:
        blocks[block] = state.free_blocks or allocate(state, state.cores * CORE_SIZE)
        head = core_at(blocks[block])
        state.free_blocks, head.running = head.next, state.cores
        for number in range(state.cores):
            core = core_at(blocks[block] + number * CORE_SIZE)
            core.number, core.origin = number, block << BLOCK_SHIFT | number << SITE_BITS
            core.acquired = 0
            clocks.reset(state, core)
    return blocks[block]


@native
def _end(state: Fields, core: Fields, has_finished: bool) -> None:
    clocks.lower_flags(state, core, has_finished)
    clocks.release_mutexes(state, core, has_finished)
    caches.flush_all(state, core, caches.END_OF_LAUNCH)
    caches.drop_simt_lines(state, core)
    head, blocks, block = sibling(state, core, 0), words(state.blocks), core.origin >> BLOCK_SHIFT
    head.running -= 1
    if head.running == 0:
        for number in range(state.cores):  # A signal may have come after its receiver had ended.
            clocks.lower_flags(state, sibling(state, core, number), False)
        head.next, state.free_blocks, blocks[block] = state.free_blocks, blocks[block], 0
