"""What fences, atomics, flags and barriers tell each thread about the accesses of others.

A thread has a clock at each level. A fence raises all that the thread has seen to the level of its scope. An
atomic synchronizes the fenced levels with its element, and a barrier pools each level among its members.
"""

from __future__ import annotations

from simtemu.ir.types import ALL_LANES, WARP_SIZE
from simtemu.tools.sanitizer.layout import (
    BLOCK_FENCED,
    EVERY_BLOCK,
    FLAG_RECEIVERS,
    GRID_FENCED,
    LEVELS,
    NOBODY,
    SEEN,
    UNFENCED,
)
from simtemu.tools.sanitizer.native.clocks import (
    NO_KEY,
    holding,
    joined,
    key_of,
    make_room,
    merged,
    new_node,
    release_for,
    thread_at,
)
from simtemu.tools.sanitizer.native.jit import (
    Fields,
    access_at,
    block_at,
    join_at,
    lowest_lane,
    native,
    shadow_at,
    state_at,
    words,
)
from simtemu.tools.sanitizer.native.lines import visit_lane


def fence(state_address: int, block_address: int, first: int, lanes: int, scope: int) -> None:
    """These lanes of the warp that begins with thread `first` pass a fence. `scope` is its level."""
    state, block = state_at(state_address), block_at(block_address)
    if not _ready(state, block):
        return
    if scope == GRID_FENCED:
        thread_at(block, first)[UNFENCED] &= ~lanes
    seen = clock = 0
    while lanes:
        thread = thread_at(block, first + lowest_lane(lanes))
        if thread[SEEN] != seen or clock == 0:
            seen, clock = thread[SEEN], _with_last_barrier(state, block, thread[SEEN])
        for level in range(BLOCK_FENCED, scope + 1):
            thread[level], thread[LEVELS + level] = clock, block.now
        lanes &= lanes - 1


def atomic(address: int, first: int, is_watched: int) -> None:
    """Check, record and order the lanes of an atomic `WarpAccess`, in the order in which they ran."""
    access = access_at(address)
    state, block, shadow = state_at(access.state), block_at(access.block), shadow_at(access.shadow)
    for lane in range(WARP_SIZE):
        if access.lanes >> lane & 1 and _ready(state, block):
            element = access.base + (access.first + words(access.offsets)[lane]) * access.size
            if not shadow.is_shared:
                # Blocks reuse host memory, so an element on chip is keyed by its block and its place there.
                element = ~(block.number << 32 | (element - access.block) & 0xFFFFFFFF)
            for_all = release_for(state, element, EVERY_BLOCK).clock
            for_block = release_for(state, element, block.number).clock if block.has_released else 0
            if is_watched:
                # An atomic does not follow what it is about to acquire: it could as well have run first.
                visit_lane(access, lane, GRID_FENCED if for_all else BLOCK_FENCED if for_block else SEEN)
            _acquire_and_release(
                state, block, first + lane if access.thread_step else 0, element, for_all, for_block
            )


def group_barrier(state_address: int, block_address: int, first: int, lanes: int, members: int) -> None:
    """`members` is the address of a word for each lane, with the bits of its group."""
    state, block = state_at(state_address), block_at(block_address)
    while lanes and _ready(state, block):
        group = words(members)[lowest_lane(lanes)] & lanes | lanes & -lanes
        lanes &= ~group
        for lane in range(WARP_SIZE):
            if group >> lane & 1:
                thread_at(block, first + lane)[LEVELS + SEEN] = block.now
        _pool(state, block, first, first + WARP_SIZE, group, 0)


def block_barrier(state_address: int, block_address: int) -> None:
    state, block = state_at(state_address), block_at(block_address)
    if not (block.clocks_differ and _ready(state, block)):
        return
    clock = _with_last_barrier(state, block, 0) if _forget_times_if_all_fenced(block) else 0
    _pool(state, block, 0, block.thread_count, ALL_LANES, clock)
    block.clocks_differ = 0


def send(state_address: int, block_address: int, flag: int) -> None:
    """A core sets a flag, just after a block barrier. The flag carries all that the core did and knows."""
    state, block = state_at(state_address), block_at(block_address)
    differed = block.clocks_differ
    if _ready(state, block):
        carried, seen = release_for(state, flag, FLAG_RECEIVERS).clock, thread_at(block, 0)[SEEN]
        _release(state, flag, FLAG_RECEIVERS, joined(state, carried, seen, block.number, block.barrier))
    block.clocks_differ = differed


def receive(state_address: int, block_address: int, flag: int, is_only_receiver: int) -> None:
    """A core's wait is over. Its other threads learn what the flag carries at the next block barrier."""
    state, block = state_at(state_address), block_at(block_address)
    if _ready(state, block):
        release, thread = release_for(state, flag, FLAG_RECEIVERS), thread_at(block, 0)
        thread[SEEN] = merged(state, release.clock, thread[SEEN])
        if is_only_receiver:
            release.audience = NOBODY


@native
def _ready(state: Fields, block: Fields) -> bool:
    """Prepare to change this block's clocks, if the search for races is still on."""
    if not state.gave_up:
        make_room(state)
    block.clocks_differ = 1
    return not state.gave_up


@native
def _with_last_barrier(state: Fields, block: Fields, clock: int) -> int:
    """Add all that the block did before its last barrier."""
    return joined(state, clock, 0, block.number, block.barrier)


@native
def _forget_times_if_all_fenced(block: Fields) -> bool:
    """If a grid fence has followed every access of the block, one time for it can replace the threads'."""
    unfenced = fenced = 0
    for number in range(block.thread_count):
        thread = thread_at(block, number)
        unfenced, fenced = unfenced | thread[UNFENCED], fenced | thread[LEVELS + GRID_FENCED]
        thread[UNFENCED] = 0  # From here on, any thread's fence covers those.
    if unfenced or not fenced:
        return False
    for number in range(block.thread_count):
        for level in range(LEVELS):
            thread_at(block, number)[LEVELS + level] = 0
    return True


@native
def _pool(state: Fields, block: Fields, start: int, stop: int, lanes: int, clock: int) -> None:
    """Give these lanes of each warp, at each level, the clock and all that any of them holds there."""
    for_grid = _pooled(state, block, GRID_FENCED, start, stop, lanes, clock)
    for_block = _pooled(state, block, BLOCK_FENCED, start, stop, lanes, for_grid)
    seen = _pooled(state, block, SEEN, start, stop, lanes, for_block)
    for first in range(start, stop, WARP_SIZE):
        for level, pooled in ((SEEN, seen), (BLOCK_FENCED, for_block), (GRID_FENCED, for_grid)):
            _set_clocks(block, level, first, lanes, pooled)


@native
def _pooled(state: Fields, block: Fields, level: int, start: int, stop: int, lanes: int, clock: int) -> int:
    """`clock` covers the levels above. Leaving out what they hold lets equal levels be one clock."""
    last = times = 0
    for first in range(start, stop, WARP_SIZE):
        left, leaf = lanes, 0
        while left:
            lane = lowest_lane(left)
            thread, is_top = thread_at(block, first + lane), level == GRID_FENCED
            if thread[level] != last and (is_top or thread[level] != thread[level + 1]):
                clock, last = merged(state, thread[level], clock), thread[level]
            if thread[LEVELS + level] > (0 if is_top else thread[LEVELS + level + 1]):
                leaf = leaf or new_node(state)
                if leaf:
                    words(leaf)[lane] = thread[LEVELS + level]
            left &= left - 1
        if leaf:
            times = merged(state, holding(state, leaf, key_of(block.number, first)), times)
    return merged(state, clock, times)


@native
def _set_clocks(block: Fields, level: int, first: int, lanes: int, clock: int) -> None:
    """Give these lanes a clock that includes their pooled one."""
    while lanes:
        thread = thread_at(block, first + lowest_lane(lanes))
        thread[level], thread[LEVELS + level] = clock, 0
        lanes &= lanes - 1


@native
def _acquire_and_release(
    state: Fields, block: Fields, number: int, element: int, for_all: int, for_block: int
) -> None:
    """A thread acquires what the element holds for it, and releases to it what it has fenced."""
    thread, first, lanes = thread_at(block, number), number & -WARP_SIZE, 1 << number % WARP_SIZE
    fenced_for_block = (
        thread[BLOCK_FENCED] != thread[GRID_FENCED]
        or thread[LEVELS + BLOCK_FENCED] != thread[LEVELS + GRID_FENCED]
    )
    key = key_of(block.number, number)
    wide = narrow = _added(state, for_all, thread, GRID_FENCED, key, element)
    if wide != for_all:
        _release(state, element, EVERY_BLOCK, wide)
    if fenced_for_block or for_block:
        narrow = _added(state, for_block, thread, BLOCK_FENCED, key, 0)
        _release(state, element, block.number, narrow)
        block.has_released = 1
        narrow = merged(state, narrow, wide)
    _set_clocks(block, GRID_FENCED, first, lanes, wide)
    _set_clocks(block, BLOCK_FENCED, first, lanes, narrow)
    seen = thread[SEEN]
    if seen < 0 and join_at(-seen).key == NO_KEY and _was_released_to(join_at(-seen).acquired, element):
        seen = join_at(-seen).own  # A thread that spins would otherwise add a join at each look.
    thread[SEEN] = narrow if _was_released_to(seen, element) else merged(state, narrow, seen)


@native
def _added(state: Fields, released: int, thread: list[int], level: int, key: int, location: int) -> int:
    """What an element has, and what a thread holds at a level. `location` is for the new `Join`."""
    own, time = thread[level], thread[LEVELS + level]
    if time == 0 and (own == 0 or own == released or _was_released_to(own, location)):
        return released
    clock = joined(state, released, own, key if time else NO_KEY, time)
    if clock:
        join_at(-clock).location = location
    return clock


@native
def _was_released_to(clock: int, element: int) -> bool:
    return clock < 0 and element != 0 and join_at(-clock).location == element


@native
def _release(state: Fields, element: int, audience: int, clock: int) -> None:
    if clock:
        release = release_for(state, element, audience)
        state.release_count += release.clock == 0
        release.location, release.audience, release.clock = element, audience, clock
