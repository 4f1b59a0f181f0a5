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
    FANOUT,
    holding,
    key_of,
    make_room,
    merged,
    new_node,
    release_for,
    thread_at,
)
from simtemu.tools.sanitizer.native.history import visit_lane
from simtemu.tools.sanitizer.native.jit import (
    Fields,
    access_at,
    block_at,
    lowest_lane,
    native,
    shadow_at,
    state_at,
    words,
)


def fence(state_address: int, block_address: int, first: int, lanes: int, scope: int) -> None:
    """These lanes of the warp that begins with thread `first` pass a fence. `scope` is its level."""
    state, block = state_at(state_address), block_at(block_address)
    if not _ready(state, block):
        return
    if scope == GRID_FENCED:
        thread_at(block, first)[UNFENCED] &= ~lanes
    barrier = _last_barrier(state, block)
    seen, clock = 0, barrier
    while lanes:
        thread = thread_at(block, first + lowest_lane(lanes))
        if thread[SEEN] != seen:
            seen, clock = thread[SEEN], merged(state, barrier, thread[SEEN])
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
            for_block = release_for(state, element, block.number).clock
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
        for level in range(LEVELS):
            _set_clocks(block, level, first, group, _joined_clock(state, block, level, first, group))


def block_barrier(state_address: int, block_address: int) -> None:
    state, block = state_at(state_address), block_at(block_address)
    if not (block.clocks_differ and _ready(state, block)):
        return
    # Each level holds all that the next does. Starting from that lets equal levels be one clock.
    clock = _last_barrier(state, block) if _forget_times_if_all_fenced(block) else 0
    for level in range(GRID_FENCED, SEEN - 1, -1):
        for first in range(0, block.thread_count, WARP_SIZE):
            clock = merged(state, _joined_clock(state, block, level, first, ALL_LANES), clock)
        for first in range(0, block.thread_count, WARP_SIZE):
            _set_clocks(block, level, first, ALL_LANES, clock)
    block.clocks_differ = 0


def send(state_address: int, block_address: int, flag: int) -> None:
    """A core sets a flag, just after a block barrier. The flag carries all that the core did and knows."""
    state, block = state_at(state_address), block_at(block_address)
    differed = block.clocks_differ
    if _ready(state, block):
        known = merged(state, thread_at(block, 0)[SEEN], _last_barrier(state, block))
        carried = release_for(state, flag, FLAG_RECEIVERS).clock
        _release(state, flag, FLAG_RECEIVERS, merged(state, carried, known))
    block.clocks_differ = differed


def receive(state_address: int, block_address: int, flag: int, is_only_receiver: int) -> None:
    """A core's wait is over. Its other threads learn what the flag carries at the next block barrier."""
    state, block = state_at(state_address), block_at(block_address)
    if _ready(state, block):
        release, thread = release_for(state, flag, FLAG_RECEIVERS), thread_at(block, 0)
        thread[SEEN] = merged(state, thread[SEEN], release.clock)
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
def _last_barrier(state: Fields, block: Fields) -> int:
    """The clock of all that the block did before it."""
    leaf = new_node(state)
    if leaf:
        words(leaf)[block.number % FANOUT] = block.barrier
    return holding(state, leaf, block.number)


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
def _joined_clock(state: Fields, block: Fields, level: int, first: int, lanes: int) -> int:
    """All that these lanes hold at a level, their own accesses included."""
    clock = last = leaf = 0
    while lanes:
        lane = lowest_lane(lanes)
        thread = thread_at(block, first + lane)
        if thread[level] != last:
            clock, last = merged(state, clock, thread[level]), thread[level]
        if thread[LEVELS + level]:
            leaf = leaf or new_node(state)
            if leaf:
                words(leaf)[lane] = thread[LEVELS + level]
        lanes &= lanes - 1
    return merged(state, holding(state, leaf, key_of(block.number, first)), clock) if leaf else clock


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
    wide = narrow = merged(state, _joined_clock(state, block, GRID_FENCED, first, lanes), for_all)
    _release(state, element, EVERY_BLOCK, wide)
    if fenced_for_block or for_block:
        narrow = merged(state, _joined_clock(state, block, BLOCK_FENCED, first, lanes), for_block)
        _release(state, element, block.number, narrow)
        narrow = merged(state, narrow, wide)
    _set_clocks(block, GRID_FENCED, first, lanes, wide)
    _set_clocks(block, BLOCK_FENCED, first, lanes, narrow)
    thread[SEEN] = merged(state, thread[SEEN], narrow)


@native
def _release(state: Fields, element: int, audience: int, clock: int) -> None:
    if clock:
        release = release_for(state, element, audience)
        state.release_count += release.clock == 0
        release.location, release.audience, release.clock = element, audience, clock
