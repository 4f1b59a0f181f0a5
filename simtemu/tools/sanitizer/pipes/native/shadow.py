"""A plane of shadow memory: for each byte of an area, the last access of one effect by one actor.

That is enough, because to wait for an actor's work is to wait for all that it did earlier. An access that
covers a page costs one entry, and only a page that is partly covered gets an entry for each line.
"""

from __future__ import annotations

from simtemu.tools.sanitizer.native.jit import Fields, native
from simtemu.tools.sanitizer.pipes.layout import LINE, LINE_SHIFT, PAGE, PAGE_SHIFT, Page, Touch
from simtemu.tools.sanitizer.pipes.native.heap import allocate, page_at, touch_at

PAGE_SIZE, TOUCH_SIZE, LINES = Page.SIZE, Touch.SIZE, PAGE // LINE


@native
def new_plane(state: Fields, area: Fields) -> int:
    return allocate(state, ((area.end - area.start >> PAGE_SHIFT) + 1) * PAGE_SIZE)


@native
def mask_of(line: int, first: int, end: int) -> int:
    """The bytes of `first:end` that are in a line. There must be some."""
    low, high = max(first - (line << LINE_SHIFT), 0), min(end - (line << LINE_SHIFT), LINE)
    return -1 << low & ~(-2 << high - 1)


@native
def page_of(plane: int, line: int) -> Fields:
    return page_at(plane + (line >> PAGE_SHIFT - LINE_SHIFT) * PAGE_SIZE)


@native
def newest_touch(page: Fields, line: int) -> int:
    return page.touches + (line & LINES - 1) * TOUCH_SIZE if page.touches else 0


@native
def is_touched_since(plane: int, first: int, end: int, since: int) -> bool:
    """Whether any line of `first:end` is."""
    while first < end:
        page, stop = page_of(plane, first >> LINE_SHIFT), min(end, (first | PAGE - 1) + 1)
        if page.whole_time > since:
            return True
        for line in range(first >> LINE_SHIFT, stop + LINE - 1 >> LINE_SHIFT if page.latest > since else 0):
            if touch_at(newest_touch(page, line)).time > since:
                return True
        first = stop
    return False


@native
def record(state: Fields, plane: int, first: int, end: int, origin: int) -> None:
    while first < end:
        page, stop = page_of(plane, first >> LINE_SHIFT), min(end, (first | PAGE - 1) + 1)
        page.latest = state.now
        if stop - first == PAGE:
            page.whole_time, page.whole_origin = state.now, origin
        else:
            for line in range(first >> LINE_SHIFT, stop + LINE - 1 >> LINE_SHIFT):
                record_line(state, page, line, mask_of(line, first, stop), origin)
        first = stop


@native
def record_line(state: Fields, page: Fields, line: int, mask: int, origin: int) -> None:
    if page.touches == 0:
        page.touches = allocate(state, LINES * TOUCH_SIZE)
    head = touch_at(newest_touch(page, line))
    if head.time == state.now and head.origin == origin:
        if mask & ~head.mask == 0:
            return
        mask |= head.mask
    elif head.mask & ~mask and head.time > page.whole_time:
        _push(state, head)
    head.time, head.origin, head.mask = state.now, origin, mask
    if head.next:
        _trim(state, head)


@native
def _push(state: Fields, head: Fields) -> None:
    """Put a copy of the head after it."""
    at = state.free_touches or allocate(state, TOUCH_SIZE)
    older = touch_at(at)
    state.free_touches = older.next
    older.next, older.time, older.origin, older.mask = head.next, head.time, head.origin, head.mask
    head.next = at


@native
def _trim(state: Fields, head: Fields) -> None:
    """Take the head's bytes from the older touches, and free those that have none left."""
    kept = head
    while kept.next:
        at = kept.next
        older = touch_at(at)
        if older.time == head.time and older.origin == head.origin:
            head.mask |= older.mask
        older.mask &= ~head.mask
        if older.mask:
            kept = older
        else:
            kept.next, older.next, state.free_touches = older.next, state.free_touches, at
