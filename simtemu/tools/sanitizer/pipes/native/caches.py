"""The scalar and SIMT caches of GM. Nothing is evicted, and nothing but `dcci` drops a line.

Each line has a list of the copies that cores hold. A write that changes bytes makes them stale in the other
copies. Cores run one after another here, so a fetch also counts as stale the earlier changes that nothing
orders before it, and a write-back stays open to the later changes that nothing orders after it.
"""

from __future__ import annotations

from simtemu.codegen.records import WORD
from simtemu.tools.sanitizer.native.jit import Fields, native, words
from simtemu.tools.sanitizer.pipes.layout import (
    BLOCK_SHIFT,
    LINE_SHIFT,
    PIPE_COUNT,
    READS,
    SCALAR,
    SCALAR_CACHE,
    SIMT_CACHE,
    SITE_MASK,
    WRITES,
    CachedLine,
    Trouble,
)
from simtemu.tools.sanitizer.pipes.native.clocks import awaited
from simtemu.tools.sanitizer.pipes.native.heap import (
    allocate,
    area_at,
    copy_at,
    core_of,
    facts_of,
    line_start,
    note_bytes,
    touch_at,
)
from simtemu.tools.sanitizer.pipes.native.shadow import new_plane, newest_touch, page_of, record_line

COPY_SIZE = CachedLine.SIZE
END_OF_LAUNCH = 1 << 62


@native
def _is_before(state: Fields, core: Fields, pipe: int, origin: int, time: int) -> bool:
    """Whether an earlier access precedes what this core now queues on a pipe. Across blocks, if it may."""
    if origin >> BLOCK_SHIFT != core.origin >> BLOCK_SHIFT:
        return time <= max(state.phase_start, core.acquired)
    other_pipe = facts_of(state, origin).pipe
    if core_of(origin) == core.number and other_pipe == SCALAR:
        return time <= state.now
    return time <= awaited(core, pipe, core_of(origin) * PIPE_COUNT + other_pipe)


@native
def _cache_of(state: Fields, origin: int) -> int:
    """The `owner` of the copies that an access goes through."""
    return origin & ~SITE_MASK | facts_of(state, origin).cache


@native
def _heads(state: Fields, area: Fields) -> int:
    if area.copies == 0:
        area.copies = allocate(state, ((area.end - area.start >> LINE_SHIFT) + 2) * WORD)
        area.changes = new_plane(state, area)
    return area.copies


@native
def _find(state: Fields, area: Fields, line: int, owner: int) -> int:
    """A copy, which then heads its line's list, or 0."""
    heads = words(_heads(state, area))
    previous, at = 0, heads[line]
    while at and copy_at(at).owner != owner:
        previous, at = at, copy_at(at).next
    if at and previous:
        copy_at(previous).next, copy_at(at).next, heads[line] = copy_at(at).next, heads[line], at
    return at


@native
def _fetch(state: Fields, core: Fields, area_address: int, line: int, origin: int) -> Fields:
    area, owner = area_at(area_address), _cache_of(state, origin)
    at = _find(state, area, line, owner)
    if at == 0:
        at = state.free_copies or allocate(state, COPY_SIZE)
        new = copy_at(at)
        state.free_copies, new.next, words(area.copies)[line] = new.next, words(area.copies)[line], at
        new.owner, new.area, new.line, new.is_valid, new.is_listed = owner, area_address, line, 0, 0
    copy = copy_at(at)
    if copy.is_valid:
        return copy
    if not copy.is_listed and owner & SITE_MASK == SCALAR_CACHE:
        copy.sibling, core.scalar_lines = core.scalar_lines, at
    elif not copy.is_listed:
        copy.sibling, core.simt_lines = core.simt_lines, at
    copy.is_valid, copy.is_listed, copy.stale = 1, 1, 0
    pipe, unflushed = facts_of(state, origin).pipe, 0
    at = words(area.copies)[line] if area.caches & SCALAR_CACHE else 0
    while at:
        unflushed |= _unflushed(state, core, pipe, copy_at(at))
        at = copy_at(at).next
    at = newest_touch(page_of(area.changes, line), line)
    while at and touch_at(at).mask:
        touch = touch_at(at)
        if _cache_of(state, touch.origin) != owner:
            is_before = _is_before(state, core, pipe, touch.origin, touch.time)
            copy.stale |= touch.mask & (unflushed if is_before else -1)
        at = touch.next
    return copy


@native
def _unflushed(state: Fields, core: Fields, pipe: int, copy: Fields) -> int:
    """The bytes of a copy whose latest values this core may not find in GM."""
    is_late = copy.flushed != 0 and not _is_before(state, core, pipe, copy.writer, copy.flush_time)
    return (copy.dirty | copy.flushed * is_late) & ~copy.stale


@native
def _last_change(area: Fields, line: int, mask: int) -> Fields:
    """Some byte of the mask must have changed."""
    touch = touch_at(newest_touch(page_of(area.changes, line), line))
    while touch.next and touch.mask & mask == 0:
        touch = touch_at(touch.next)
    return touch


@native
def access(state: Fields, footprint: Fields, core: Fields, at: int, line: int, mask: int, site: int) -> None:
    """An access to some bytes of a line of the area `at`. For a write, `change` may follow."""
    area, origin, facts = area_at(at), core.origin | site, facts_of(state, site)
    owner, start, noted = _cache_of(state, origin), line_start(area, line) - footprint.base, 0
    if facts.effect != WRITES and area.caches & SCALAR_CACHE:
        # What the reader itself has written since, it takes from its own copy.
        own = _find(state, area, line, owner)
        wanted, other = mask & ~copy_at(own).dirty if own else mask, words(area.copies)[line]
        while other:
            copy = copy_at(other)
            hidden = _unflushed(state, core, facts.pipe, copy) & wanted
            if hidden and copy.owner != owner:
                noted |= hidden
                note_bytes(
                    state, Trouble.UNFLUSHED.value, origin, copy.writer, footprint.thread, start, hidden
                )
            other = copy.next
    if facts.cache & area.caches == 0:
        return
    if facts.cache == SIMT_CACHE and facts.effect != READS:
        own = _find(state, area, line, owner)
        if own:
            copy_at(own).stale &= ~mask
        return
    if facts.cache == SIMT_CACHE and line_start(area, line ^ 1) < area.end:
        _fetch(state, core, at, line ^ 1, origin)  # Its lines are twice as long.
    copy = _fetch(state, core, at, line, origin)
    if facts.effect != READS:
        copy.dirty, copy.stale = copy.dirty | mask, copy.stale & ~mask
        copy.writer, copy.written, copy.base = origin, state.now, footprint.base
    elif copy.stale & mask & ~noted:
        writer = _last_change(area, line, copy.stale & mask).origin
        note_bytes(state, Trouble.OLD_COPY.value, origin, writer, footprint.thread, start, copy.stale & mask)


@native
def change(state: Fields, core: Fields, write: Fields, mask: int) -> None:
    """An `Overwrite` has given these bytes new values."""
    area, line, site = area_at(write.area), write.line, write.site
    origin, at = core.origin | site, words(_heads(state, area))[line]
    owner, start = _cache_of(state, origin), line_start(area, line) - write.base
    record_line(state, page_of(area.changes, line), line, mask, origin)
    while at:
        copy = copy_at(at)
        if copy.owner != owner:
            copy.stale |= mask
            pipe = facts_of(state, site).pipe
            if copy.flushed and not _is_before(state, core, pipe, copy.writer, copy.flush_time):
                note_bytes(state, Trouble.CLOBBERED.value, origin, copy.writer, write.thread, start, mask)
        at = copy.next


@native
def _write_back(state: Fields, copy: Fields, time: int) -> None:
    if copy.dirty and copy.stale:
        area = area_at(copy.area)
        lost, start = _last_change(area, copy.line, copy.stale), line_start(area, copy.line) - copy.base
        is_later = lost.time > copy.written
        later, earlier = (lost.origin, copy.writer) if is_later else (copy.writer, lost.origin)
        note_bytes(state, Trouble.CLOBBERED.value, later, earlier, -1, start, copy.stale)
    if copy.dirty:
        copy.flushed, copy.flush_time = copy.dirty, time
    copy.is_valid, copy.dirty = 0, 0


@native
def flush_line(state: Fields, core: Fields, address: int) -> None:
    at = state.areas
    while at and not area_at(at).start <= address < area_at(at).end:
        at = area_at(at).next
    if at and area_at(at).caches & SCALAR_CACHE:
        own = _find(state, area_at(at), address - area_at(at).start >> LINE_SHIFT, core.origin | SCALAR_CACHE)
        if own:
            _write_back(state, copy_at(own), state.now)


@native
def flush_all(state: Fields, core: Fields, time: int) -> None:
    while core.scalar_lines:
        copy = copy_at(core.scalar_lines)
        _write_back(state, copy, time)
        core.scalar_lines, copy.is_listed = copy.sibling, 0


@native
def drop_simt_lines(state: Fields, core: Fields) -> None:
    while core.simt_lines:
        at = core.simt_lines
        copy = copy_at(at)
        _find(state, area_at(copy.area), copy.line, copy.owner)
        words(area_at(copy.area).copies)[copy.line] = copy.next
        core.simt_lines, copy.next, state.free_copies = copy.sibling, state.free_copies, at
