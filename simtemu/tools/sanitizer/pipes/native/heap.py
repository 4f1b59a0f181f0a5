"""The records of `layout` as Numba code sees them, the heap that they lie in, and the notes."""

from __future__ import annotations

from numba.cpython.unsafe.numbers import leading_zeros

from simtemu.tools.sanitizer.native import jit
from simtemu.tools.sanitizer.native.jit import Fields, lowest_lane, native, record_at, words
from simtemu.tools.sanitizer.pipes import layout
from simtemu.tools.sanitizer.pipes.layout import BLOCK_SHIFT, LINE, LINE_SHIFT, SITE_BITS, SITE_MASK, Trouble

state_at, facts_at, core_at = map(record_at, (layout.CheckerState, layout.SiteFacts, layout.CorePipes))
footprint_at, area_at, page_at = map(record_at, (layout.Footprint, layout.Area, layout.Page))
touch_at, overwrite_at, copy_at = map(record_at, (layout.Touch, layout.Overwrite, layout.CachedLine))
mutex_at, queue_at, token_at = map(record_at, (layout.MutexState, layout.TokenQueue, layout.Token))
note_at, pitch_at, marks_at = map(record_at, (layout.PipeNote, layout.Pitch, layout.Marks))

FACTS_SIZE, CORE_SIZE, NOTE_SIZE = layout.SiteFacts.SIZE, layout.CorePipes.SIZE, layout.PipeNote.SIZE


def address(name: str) -> int:
    """The C address of "module.function" in this package."""
    return jit.address(name, __package__)


@native
def allocate(state: Fields, size: int) -> int:
    """Zeroed bytes."""
    start = state.heap
    state.heap += size
    return start


@native
def has_room(state: Fields) -> bool:
    if state.heap > state.heap_limit:
        state.gave_up = 1
    return not state.gave_up


@native
def facts_of(state: Fields, origin: int) -> Fields:
    return facts_at(state.sites + (origin & SITE_MASK) * FACTS_SIZE)


@native
def core_of(origin: int) -> int:
    return origin >> SITE_BITS & (1 << BLOCK_SHIFT - SITE_BITS) - 1


@native
def sibling(state: Fields, core: Fields, number: int) -> Fields:
    return core_at(words(state.blocks)[core.origin >> BLOCK_SHIFT] + number * CORE_SIZE)


@native
def note(state: Fields, trouble: int, origin: int, other: int, thread: int, low: int, high: int) -> None:
    """Count a case once for each time. The first case grows to take in all the bytes of its access."""
    facts = facts_of(state, origin)
    at = facts.notes
    while at and not (note_at(at).trouble == trouble and (note_at(at).other ^ other) & SITE_MASK == 0):
        at = note_at(at).sibling
    if at == 0:
        at = allocate(state, NOTE_SIZE)
        new = note_at(at)
        new.next, new.sibling, state.notes, facts.notes = state.notes, facts.notes, at, at
        new.trouble, new.origin, new.other, new.thread = trouble, origin, other, thread
        new.first_time, new.low, new.high = state.now, low, high
    found = note_at(at)
    if found.first_time == state.now and found.origin == origin and trouble <= Trouble.CLOBBERED.value:
        found.low, found.high = min(found.low, low), max(found.high, high)
    found.count += found.last_time != state.now
    found.last_time = state.now


@native
def note_bytes(state: Fields, trouble: int, origin: int, other: int, thread: int, at: int, mask: int) -> None:
    """`at` is where the line starts, in the buffer of `origin`."""
    note(state, trouble, origin, other, thread, at + lowest_lane(mask), at + end_of(mask))


@native
def end_of(mask: int) -> int:
    """Where the bytes of a mask end, in their line. There must be some."""
    return LINE - int(leading_zeros(mask))


@native
def line_start(area: Fields, line: int) -> int:
    return area.start + (line << LINE_SHIFT)
