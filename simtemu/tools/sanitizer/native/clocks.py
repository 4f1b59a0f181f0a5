"""Vector clocks that share their parts, so that a million threads can each hold one.

A clock gives a time for each key, which is a thread or a whole block: the accesses that it made before then
are known to have happened. It is the address of a tree that never changes, or 0 if it is empty. A node has 32
words, so a leaf holds the times of one warp.
"""

from __future__ import annotations

from simtemu.codegen.records import WORD
from simtemu.ir.nodes import MOST_CORES
from simtemu.ir.types import MAX_BLOCKS
from simtemu.tools.sanitizer.layout import LEVELS, NOBODY, THREAD_BITS, THREAD_SIZE, Release
from simtemu.tools.sanitizer.native.jit import Fields, block_at, native, recursive, release_at, words

FANOUT_BITS = 5
FANOUT = 1 << FANOUT_BITS
NODE_SIZE = FANOUT * WORD
RELEASE_SIZE = Release.SIZE
_BLOCK_KEYS = 1 << (MAX_BLOCKS * MOST_CORES).bit_length()
"""A whole block's key is its number. Those of threads come after."""
_LEAST_GARBAGE = 1 << 20


def height(blocks: int) -> int:
    """The levels of nodes above the leaves."""
    return (key_of(blocks, 0).bit_length() - 1) // FANOUT_BITS


@native
def key_of(block: int, thread: int) -> int:
    return _BLOCK_KEYS + (block << THREAD_BITS) + thread


@native
def thread_at(block: Fields, thread: int) -> list[int]:
    return words(block.threads + thread * THREAD_SIZE)


@native
def time_of(state: Fields, clock: int, key: int) -> int:
    shift = state.clock_height * FANOUT_BITS
    while clock and shift >= 0:
        clock = words(clock)[key >> shift & FANOUT - 1]
        shift -= FANOUT_BITS
    return clock


@native
def _allocate(state: Fields, size: int) -> int:
    """Zeroed bytes, or 0 if there is no room."""
    address = state.next_node
    if address + size > state.space + state.space_size:
        state.gave_up = 1
        return 0
    state.next_node += size
    for index in range(size // WORD):
        words(address)[index] = 0
    return address


@native
def new_node(state: Fields) -> int:
    return _allocate(state, NODE_SIZE)


@native
def holding(state: Fields, leaf: int, key: int) -> int:
    """The clock with one leaf, which holds this key."""
    clock = leaf
    for _ in range(state.clock_height):
        key >>= FANOUT_BITS
        parent = new_node(state)
        if parent == 0:
            return 0
        words(parent)[key & FANOUT - 1] = clock
        clock = parent
    return clock


@native
def merged(state: Fields, a: int, b: int) -> int:
    """The later time for each key."""
    return _merged(state, a, b, state.clock_height)


@recursive
def _merged(state: Fields, a: int, b: int, height: int) -> int:
    if a == b or b == 0:
        return a
    if a == 0:
        return b
    node = new_node(state)
    if node == 0:
        return a
    is_a = is_b = True
    for index in range(FANOUT):
        x, y = words(a)[index], words(b)[index]
        both = max(x, y) if height == 0 or x == y or x == 0 or y == 0 else _merged(state, x, y, height - 1)
        words(node)[index] = both
        is_a, is_b = is_a and both == x, is_b and both == y
    if is_a or is_b:
        # Keeping the old node keeps later merges short, since they stop at equal addresses.
        state.next_node = node
        return b if is_b else a
    return node


@native
def release_for(state: Fields, element: int, audience: int) -> Fields:
    """The table's slot for this element and audience. Its clock is 0 if it is not in use."""
    index = (element + (audience << 32)) * 0x2545F4914F6CDD1D >> 32
    while True:
        release = release_at(state.releases + (index & state.release_slots - 1) * RELEASE_SIZE)
        if release.clock == 0 or (release.location == element and release.audience == audience):
            return release
        index += 1


@native
def make_room(state: Fields) -> None:
    """Collect garbage if it is time to. Every clock must then be in a thread's record or in the table."""
    if state.next_node < state.collect_at and 2 * state.release_count < state.release_slots:
        return
    state.space, state.other_space = state.other_space, state.space
    state.next_node = state.space
    _move_releases(state)
    for number in range(state.block_count):
        address = words(state.blocks)[number]
        if address:
            block = block_at(address)
            for thread in range(block.thread_count):
                clocks = thread_at(block, thread)
                for level in range(LEVELS):
                    clocks[level] = _moved(state, clocks[level], state.clock_height)
    live = state.next_node - state.space
    if live > state.space_size // 2:
        state.gave_up = 1
    state.collect_at = state.next_node + min(live // 2 + _LEAST_GARBAGE, state.space_size // 4)


@native
def _move_releases(state: Fields) -> None:
    old, old_slots = state.releases, state.release_slots
    slots, wanted = 64, 0
    for index in range(old_slots):
        release = release_at(old + index * RELEASE_SIZE)
        wanted += release.clock != 0 and release.audience != NOBODY
    while 3 * wanted > slots:
        slots *= 2
    table = _allocate(state, slots * RELEASE_SIZE)
    if table == 0:
        return
    state.releases, state.release_slots, state.release_count = table, slots, 0
    for index in range(old_slots):
        release = release_at(old + index * RELEASE_SIZE)
        if release.clock and release.audience != NOBODY:
            state.release_count += 1
            slot = release_for(state, release.location, release.audience)
            slot.location, slot.audience = release.location, release.audience
            slot.clock = _moved(state, release.clock, state.clock_height)


@recursive
def _moved(state: Fields, node: int, height: int) -> int:
    """The node's copy in the new space. The old one keeps that address, negated, in its first word."""
    if node == 0:
        return 0
    old = words(node)
    if old[0] < 0:
        return -old[0]
    copy = new_node(state)
    if copy:
        for index in range(FANOUT):
            words(copy)[index] = _moved(state, old[index], height - 1) if height else old[index]
        old[0] = -copy
    return copy
