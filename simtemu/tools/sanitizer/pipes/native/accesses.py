"""Checks an access against the work that its pipe has not waited for, and records it."""

from __future__ import annotations

from simtemu.codegen.records import WORD
from simtemu.tools.sanitizer.native.jit import Fields, bytes_at, lowest_lane, native, words
from simtemu.tools.sanitizer.pipes import layout
from simtemu.tools.sanitizer.pipes.layout import (
    ACTORS,
    BLOCK_SHIFT,
    LINE,
    LINE_SHIFT,
    MAP_MARGIN,
    OVERWRITE_SIZE,
    PAGE,
    PIPE_COUNT,
    PLANES,
    READS,
    SERIAL_PIPES,
    SPACES,
    UPDATES,
    WRITES,
    Shape,
    Trouble,
)
from simtemu.tools.sanitizer.pipes.native import caches
from simtemu.tools.sanitizer.pipes.native.clocks import awaited, follow
from simtemu.tools.sanitizer.pipes.native.heap import (
    allocate,
    area_at,
    core_at,
    end_of,
    facts_of,
    footprint_at,
    has_room,
    line_start,
    marks_at,
    note,
    note_bytes,
    overwrite_at,
    pitch_at,
    sibling,
    state_at,
    touch_at,
)
from simtemu.tools.sanitizer.pipes.native.shadow import (
    is_touched_since,
    mask_of,
    new_plane,
    newest_touch,
    page_of,
    record,
)

AREA_SIZE, PITCH_SIZE, OLD_LINE = layout.Area.SIZE, layout.Pitch.SIZE, layout.Overwrite.SIZE
LANES, OFFSETS = layout.Footprint.lanes, layout.Footprint.offsets
FIRST_MARKS, MARKS_SIZE = layout.Footprint.SIZE, layout.Marks.SIZE
FOR_CACHES = -1
ALL_ACTORS = (1 << ACTORS) - 1
ALL_EFFECTS = sum(1 << effect * ACTORS for effect in (READS, WRITES, UPDATES))


def visit(state_address: int, footprint_address: int, site: int) -> None:
    """A write comes here before it is made, and `settle` must follow it."""
    state, footprint = state_at(state_address), footprint_at(footprint_address)
    if not has_room(state):
        return
    core, facts = core_at(footprint.core), facts_of(state, site)
    at = _area_on_chip(state, core, facts) if facts.space else _area_in_gm(facts, footprint.base)
    if at == 0:
        return
    area, size = area_at(at), facts.size
    is_rectangle = footprint.shape == Shape.RECTANGLE.value
    state.now += facts.is_operation
    pending = _pending_planes(core, area, facts) if facts.has_rivals else 0
    plane = _own_plane(state, core, area, facts) if facts.has_rivals or facts.is_recorded else 0
    is_quiet = not (pending or area.caches or facts.may_follow_store)
    if facts.map_size and not marks_at(footprint_address + facts.marks).is_tried:
        _arm(footprint, marks_at(footprint_address + facts.marks), area, facts, site, pending)
    if facts.has_pitch:
        _check_pitch(state, footprint, area, core.origin | site)

    # Each shape is cut into runs of `count` elements from `first`.
    rows, columns, down, across = footprint.rows, footprint.columns, footprint.down, footprint.across
    if is_rectangle:
        rows, columns, down, across = _simplified(rows, columns, down, across)
    fields, warp = words(footprint_address), footprint.thread
    base, row, column, lanes, word = footprint.base - area.start, 0, 0, fields[LANES], 0
    low, high = max(base, 0), min(base + footprint.limit, area.end - area.start)
    while has_room(state):
        if is_rectangle:
            if row >= rows or columns <= 0:
                return
            first, count = footprint.first + row * down + column * across, columns if across == 1 else 1
            row, column = (row + 1, 0) if column + count == columns else (row, column + 1)
        elif lanes:
            lane = lowest_lane(lanes)
            footprint.thread = warp + lane
            if footprint.shape == Shape.SCATTERED.value:
                first, count, lanes = fields[OFFSETS + lane], 1, lanes & lanes - 1
            else:
                beyond = ~lanes & -1 << lane
                first, count = footprint.first + word * 64 + lane, lowest_lane(beyond) - lane
                lanes &= -(beyond & -beyond)
        elif word + 1 < footprint.rows:
            word += 1
            lanes = fields[LANES + word]
            continue
        else:
            return
        start, end = max(base + first * size, low), min(base + (first + count) * size, high)
        if start < end:
            if not is_quiet:
                _check(state, footprint, at, site, pending, start, end)
            if plane:
                record(state, plane, start, end, core.origin | site)


@native
def _simplified(rows: int, columns: int, down: int, across: int) -> tuple[int, int, int, int]:
    """The same elements, in runs that are as long and as few as may be."""
    rows, columns = rows if down else min(rows, 1), columns if across else min(columns, 1)
    if (down == 1 and across != 1) or columns == 1:
        rows, columns, down, across = columns, rows, across, down
    if across == 1 and down == columns and 0 < rows * columns < 1 << 20:
        return 1, rows * columns, down, across
    return rows, columns, down, across


@native
def _area_in_gm(facts: Fields, address: int) -> int:
    at = facts.area
    while at and address >= area_at(at).end:
        at = area_at(at).next
    return at if at and address >= area_at(at).start else 0


@native
def _area_on_chip(state: Fields, core: Fields, facts: Fields) -> int:
    owner = core if facts.owner < 0 else sibling(state, core, facts.owner)
    if owner.areas == 0:
        owner.areas = allocate(state, SPACES * WORD)
    areas = words(owner.areas)
    if areas[facts.space] == 0:
        areas[facts.space] = allocate(state, AREA_SIZE)
        area_at(areas[facts.space]).end = facts.space_size
    return areas[facts.space]


@native
def _own_plane(state: Fields, core: Fields, area: Fields, facts: Fields) -> int:
    if area.planes == 0:
        area.planes, area.latest = allocate(state, PLANES * WORD), allocate(state, PLANES * WORD)
    index = facts.effect * ACTORS + core.number * PIPE_COUNT + facts.pipe
    if words(area.planes)[index] == 0:
        words(area.planes)[index] = new_plane(state, area)
        area.used |= 1 << index
    words(area.latest)[index] = state.now
    return words(area.planes)[index]


@native
def _pending_planes(core: Fields, area: Fields, facts: Fields) -> int:
    """A bit for each plane with an access that could conflict with this one, and may not have finished."""
    planes, pending = area.used, 0
    if facts.effect != WRITES:
        planes &= ~(ALL_ACTORS << facts.effect * ACTORS)
    if facts.pipe < SERIAL_PIPES:
        planes &= ~(ALL_EFFECTS << core.number * PIPE_COUNT + facts.pipe)
    while planes:
        index = lowest_lane(planes)
        planes &= planes - 1
        if words(area.latest)[index] > awaited(core, facts.pipe, index % ACTORS):
            pending |= 1 << index
    return pending


@native
def _check(state: Fields, footprint: Fields, at: int, site: int, planes: int, start: int, end: int) -> None:
    core, area, facts = core_at(footprint.core), area_at(at), facts_of(state, site)
    stores = WRITES * ACTORS + core.number * PIPE_COUNT + facts.pipe
    if facts.may_follow_store:
        planes |= area.used & 1 << stores
    while planes:
        index = lowest_lane(planes)
        planes &= planes - 1
        trouble, since = Trouble.HAZARD.value, awaited(core, facts.pipe, index % ACTORS)
        if index == stores and facts.may_follow_store:
            trouble = Trouble.MEM_BAR.value
            since = core.before_loads if facts.effect == READS else core.before_stores
        _scan(state, footprint, at, site, trouble, words(area.planes)[index], since, start, end)
    if area.caches:
        for line in range(start >> LINE_SHIFT, end + LINE - 1 >> LINE_SHIFT):
            caches.access(state, footprint, core, at, line, mask_of(line, start, end), site)
            if facts.effect != READS:
                _defer(state, footprint, at, line, mask_of(line, start, end), site, FOR_CACHES, 0)


@native
def _scan(
    state: Fields,
    footprint: Fields,
    at: int,
    site: int,
    trouble: int,
    plane: int,
    since: int,
    start: int,
    end: int,
) -> None:
    """Find the accesses of a plane to these bytes that are later than `since`."""
    while start < end:
        page, stop = page_of(plane, start >> LINE_SHIFT), min(end, (start | PAGE - 1) + 1)
        for line in range(start >> LINE_SHIFT, stop + LINE - 1 >> LINE_SHIFT if page.latest > since else 0):
            mask, newest = mask_of(line, start, stop), newest_touch(page, line)
            while mask:
                is_touch = newest != 0 and touch_at(newest).time > page.whole_time
                time, origin, common = page.whole_time, page.whole_origin, mask
                if is_touch:
                    touch = touch_at(newest)
                    time, origin, common, newest = touch.time, touch.origin, mask & touch.mask, touch.next
                if time <= since:
                    break
                if common:
                    _conflict(state, footprint, at, line, common, site, trouble, origin, time)
                mask ^= common
        start = stop


@native
def _conflict(
    state: Fields,
    footprint: Fields,
    at: int,
    line: int,
    mask: int,
    site: int,
    trouble: int,
    other: int,
    time: int,
) -> None:
    origin, ours, theirs = (
        core_at(footprint.core).origin | site,
        facts_of(state, site),
        facts_of(state, other),
    )
    if other >> BLOCK_SHIFT != origin >> BLOCK_SHIFT:  # That is for the race detector.
        return
    if ours.has_phase and theirs.has_phase:
        if ours.pipe != theirs.pipe:
            follow(state, core_at(footprint.core), ours.pipe, theirs.pipe, time)
        return
    if other == origin and time == state.now and ours.is_one_instruction:
        return
    if ours.effect == theirs.effect and not (ours.is_opaque or theirs.is_opaque):
        _defer(state, footprint, at, line, mask, site, trouble, other)
    else:
        start = line_start(area_at(at), line) - footprint.base
        note_bytes(state, trouble, origin, other, footprint.thread, start, mask)


@native
def _check_pitch(state: Fields, footprint: Fields, area: Fields, origin: int) -> None:
    """A tile of one panel looks the same at any pitch."""
    if area.pitches == 0:
        area.pitches = allocate(state, ((area.end >> LINE_SHIFT) + 1) * PITCH_SIZE)
    facts, last = (
        facts_of(state, origin),
        pitch_at(area.pitches + (footprint.base >> LINE_SHIFT) * PITCH_SIZE),
    )
    pitch = footprint.down * facts.size if footprint.rows > 1 and footprint.columns > 0 else 0
    if facts.effect != READS:
        last.origin, last.pitch = origin, pitch
    elif pitch and last.pitch and pitch != last.pitch and (last.origin ^ origin) >> BLOCK_SHIFT == 0:
        note(state, Trouble.PITCH.value, origin, last.origin, 0, pitch, last.pitch)


# The fast path of `marks`.


@native
def _arm(footprint: Fields, marks: Fields, area: Fields, facts: Fields, site: int, planes: int) -> None:
    """Open the fast path, unless one of these planes has unfinished work in a line of the tile."""
    marks.is_tried = 1
    start, end = footprint.base, min(footprint.base + footprint.limit, area.end)
    if start < 0 or end - start > facts.map_size:
        return
    while planes:
        index = lowest_lane(planes)
        planes &= planes - 1
        since = awaited(core_at(footprint.core), facts.pipe, index % ACTORS)
        if is_touched_since(words(area.planes)[index], start, end, since):
            return
    marks.base, marks.limit, marks.site = start, max(end - start, 0), site


@native
def record_marks(state: Fields, footprint_address: int, count: int, starts_afresh: int) -> None:
    """Record and clear the maps of a call. Unless its sites start afresh, they then take the exact path."""
    core = core_at(footprint_at(footprint_address).core)
    for index in range(count):
        marks = marks_at(footprint_address + FIRST_MARKS + index * MARKS_SIZE)
        if marks.limit:
            facts = facts_of(state, marks.site)
            plane = _own_plane(state, core, area_at(_area_on_chip(state, core, facts)), facts)
            tile_map, end = (
                footprint_address + facts.map,
                min(marks.high - marks.base, marks.limit + MAP_MARGIN),
            )
            first = _take_run(tile_map, max(marks.low - marks.base, 0), end, 0)
            while first < end:
                stop = _take_run(tile_map, first, end, -1)
                last = min(stop, marks.limit)
                record(state, plane, marks.base + first, marks.base + last, core.origin | marks.site)
                first = _take_run(tile_map, stop, end, 0)
        marks.limit, marks.is_tried = 0, not starts_afresh
        marks.high *= not starts_afresh


@native
def _take_run(tile_map: int, first: int, end: int, word: int) -> int:
    """Clear the bytes from `first` on that are all 0, or all -1, and give where they end."""
    while first + WORD <= end and words(tile_map + first)[0] == word:
        words(tile_map + first)[0] = 0
        first += WORD
    while first < end and bytes_at(tile_map)[first] == word & 0xFF:
        bytes_at(tile_map)[first] = 0
        first += 1
    return first


# Writes that matter only if they change a byte.


@native
def _defer(
    state: Fields, footprint: Fields, at: int, line: int, mask: int, site: int, trouble: int, other: int
) -> None:
    if state.overwrite_count == state.most_overwrites:
        return
    address = state.overwrites + state.overwrite_count * OVERWRITE_SIZE
    state.overwrite_count += 1
    new, area = overwrite_at(address), area_at(at)
    new.trouble, new.area, new.line, new.mask, new.site, new.other = trouble, at, line, mask, site, other
    new.thread, new.base, new.memory = footprint.thread, footprint.base, footprint.memory
    old, memory = bytes_at(address + OLD_LINE), bytes_at(footprint.memory + line_start(area, line))
    for byte in range(lowest_lane(mask), end_of(mask)):
        old[byte] = memory[byte]


@native
def settle(state: Fields, core: Fields) -> None:
    for index in range(state.overwrite_count):
        address = state.overwrites + index * OVERWRITE_SIZE
        each = overwrite_at(address)
        area = area_at(each.area)
        start, changed = line_start(area, each.line), 0
        old, memory = bytes_at(address + OLD_LINE), bytes_at(each.memory + start)
        for byte in range(lowest_lane(each.mask), end_of(each.mask)):
            changed |= (old[byte] != memory[byte]) << byte
        changed &= each.mask
        if not (changed and has_room(state)):
            continue
        if each.trouble == FOR_CACHES:
            caches.change(state, core, each, changed)
        else:
            origin = core.origin | each.site
            note_bytes(state, each.trouble, origin, each.other, each.thread, start - each.base, each.mask)
    state.overwrite_count = 0
