"""Vector clocks that share their parts, so that a million threads can each hold one.

A clock gives a time for each key, which is a thread or a whole block: the accesses that it made before then
are known to have happened. A clock is one word:

- 0 is the empty clock.
- A positive word is the address of a tree that never changes. A node has 32 words, so a leaf holds the times
  of one warp.
- A negative word is the negated address of a `Join`. Merging the trees of two locks would take time in
  proportion to all their earlier holders, so it is put off. Most questions are about a recent holder, and a
  short search of the joins answers them. The tree is computed only when that search fails.
"""

from __future__ import annotations

from simtemu.codegen.records import WORD
from simtemu.ir.nodes import MOST_CORES
from simtemu.ir.types import MAX_BLOCKS
from simtemu.tools.sanitizer.layout import LEVELS, NOBODY, THREAD_BITS, THREAD_SIZE, Join, Release
from simtemu.tools.sanitizer.native.jit import (
    Fields,
    block_at,
    join_at,
    native,
    recursive,
    release_at,
    state_at,
    words,
)

FANOUT_BITS = 5
FANOUT = 1 << FANOUT_BITS
NODE_SIZE = FANOUT * WORD
RELEASE_SIZE, JOIN_SIZE = Release.SIZE, Join.SIZE
NO_KEY, _COMPUTED, _MOVED = -1, -2, -3
"""The `key` of a join that adds no time, of one whose `acquired` is its whole tree, and of one that moved."""
_DEEPEST = 1 << 16
"""A deeper join is computed, so that the collector can free the joins behind it."""
_OWN_STEPS, _SHORT_SEARCH, _LONG_SEARCH = 4, 4, 512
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
def _time_in(state: Fields, clock: int, key: int) -> int:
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
def merged(state: Fields, acquired: int, own: int) -> int:
    """The later time for each key. Searches go furthest into the first clock."""
    if acquired >= 0 and own >= 0:
        return _merged(state, acquired, own, state.clock_height)
    if own == 0 or own == acquired or _has_part(acquired, own):
        return acquired
    return own if acquired == 0 or _has_part(own, acquired) else joined(state, acquired, own, NO_KEY, 0)


@native
def _has_part(clock: int, part: int) -> bool:
    return clock < 0 and (join_at(-clock).acquired == part or join_at(-clock).own == part)


@native
def joined(state: Fields, acquired: int, own: int, key: int, time: int) -> int:
    """A new `Join`."""
    address = _allocate(state, JOIN_SIZE)
    if address == 0:
        return 0
    join = join_at(address)
    join.acquired, join.own, join.key, join.time = acquired, own, key, time
    join.depth = 1 + max(_depth(acquired), _depth(own))
    if join.depth > _DEEPEST:
        _compute(state, -address)
    return -address


@native
def _depth(clock: int) -> int:
    return join_at(-clock).depth if clock < 0 else 0


@native
def _finds(state: Fields, clock: int, key: int, block: int, epoch: int, steps: int) -> bool:
    """A bounded search. The earlier releases to an element are along `acquired`."""
    for _ in range(_OWN_STEPS):
        part = clock
        for _ in range(steps):
            if _says(state, part, key, block, epoch):
                return True
            if part >= 0:
                break
            if _says(state, join_at(-part).own, key, block, epoch):
                return True
            part = join_at(-part).acquired
        if clock >= 0:
            break
        clock = join_at(-clock).own
    return False


@native
def _says(state: Fields, clock: int, key: int, block: int, epoch: int) -> bool:
    if clock < 0:
        join = join_at(-clock)
        return (join.key == key or join.key == block) and epoch < join.time
    return clock != 0 and (epoch < _time_in(state, clock, block) or epoch < _time_in(state, clock, key))


def is_past(address: int, clock: int, key: int, block: int, epoch: int, is_exact: int) -> bool:
    """Whether the clock is past an epoch, by its thread's key or its block's. Unless exact, it may miss."""
    state = state_at(address)
    if _finds(state, clock, key, block, epoch, _LONG_SEARCH if is_exact else _SHORT_SEARCH):
        return True
    return is_exact != 0 and clock < 0 and _says(state, _compute(state, clock), key, block, epoch)


@native
def _compute(state: Fields, clock: int) -> int:
    """The tree of a join. If earlier traversals shared a part with it, that part keeps its tree too."""
    if join_at(-clock).key != _COMPUTED:
        shared = _deepest_shared_part(state, clock)
        state.traversals += 1
        if shared:
            _flatten(state, shared, 0)
        _flatten(state, clock, join_at(-shared).acquired if shared else 0)
    return join_at(-clock).acquired


@native
def _deepest_shared_part(state: Fields, clock: int) -> int:
    state.traversals += 1
    deepest, pending = 0, _pushed(state, clock, 0)
    while pending:
        join = join_at(-pending)
        pending = join.next
        for part in (join.acquired, join.own):
            if part < 0 and 0 < join_at(-part).traversal < state.traversals:
                deepest = part if _depth(part) > _depth(deepest) else deepest
            else:
                pending = _pushed(state, part, pending)
    return deepest


@native
def _pushed(state: Fields, clock: int, pending: int) -> int:
    """The list with this clock at its head, if it is a join that the traversal has not reached."""
    if clock >= 0 or join_at(-clock).traversal == state.traversals:
        return pending
    join_at(-clock).traversal, join_at(-clock).next = state.traversals, pending
    return clock


@native
def _flatten(state: Fields, clock: int, tree: int) -> None:
    """Replace a join by its tree. `tree` covers the joins that the traversal has reached already."""
    times, pending = new_node(state), _pushed(state, clock, 0)
    while pending and not state.gave_up:
        join = join_at(-pending)
        pending = join.next
        if join.key >= 0:
            _raise_time(state, times, join.key, join.time)
        for part in (join.acquired, join.own):
            pending = _pushed(state, part, pending)
            if part > 0:
                tree = _merged(state, tree, part, state.clock_height)
    join = join_at(-clock)
    join.acquired = _merged(state, times, tree, state.clock_height)
    join.own, join.key, join.depth = 0, _COMPUTED, 0


@native
def _raise_time(state: Fields, node: int, key: int, time: int) -> None:
    """Change a tree that nothing shares yet."""
    for shift in range(state.clock_height * FANOUT_BITS, 0, -FANOUT_BITS):
        index = key >> shift & FANOUT - 1
        words(node)[index] = words(node)[index] or new_node(state)
        node = words(node)[index]
        if node == 0:
            return
    words(node)[key & FANOUT - 1] = max(words(node)[key & FANOUT - 1], time)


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
    # Neighbouring flags get neighbouring slots, so that a warp's lookups share the CPU's cache lines.
    index = (((element >> 6) + (audience << 32)) * 0x2545F4914F6CDD1D >> 32) + (element >> 2 & 15)
    while True:
        release = release_at(state.releases + (index & state.release_slots - 1) * RELEASE_SIZE)
        if release.clock == 0 or (release.location == element and release.audience == audience):
            return release
        index += 17


@native
def make_room(state: Fields) -> None:
    """Collect garbage if it is time to. Every clock must then be in a thread's record or in the table."""
    if state.next_node < state.collect_at and 2 * state.release_count < state.release_slots:
        return
    used = state.next_node - state.space
    state.space, state.other_space = state.other_space, state.space
    state.next_node = state.space
    _move_releases(state, used)
    for number in range(state.block_count):
        address = words(state.blocks)[number]
        if address:
            block = block_at(address)
            for thread in range(block.thread_count):
                clocks = thread_at(block, thread)
                for level in range(LEVELS):
                    clocks[level] = _moved_clock(state, clocks[level])
    live = state.next_node - state.space
    if live > state.space_size // 2:
        state.gave_up = 1
    growth = 8 if 2 * live > used else 1  # Where most survives, collecting soon again would free little.
    state.collect_at = state.next_node + min(growth * live + _LEAST_GARBAGE, state.space_size // 4)


@native
def _move_releases(state: Fields, used: int) -> None:
    old, old_slots = state.releases, state.release_slots
    slots, wanted = 64, 0
    for index in range(old_slots):
        release = release_at(old + index * RELEASE_SIZE)
        wanted += release.clock != 0 and release.audience != NOBODY
    # Spent flags fill the table, and a full table starts a collection. A larger heap must take longer to.
    while 3 * wanted > slots or (wanted < state.release_count and slots * NODE_SIZE < used):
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
            slot.clock = _moved_clock(state, release.clock)


@native
def _moved_clock(state: Fields, clock: int) -> int:
    """Joins form long chains, so they move without recursion."""
    moved, pending = _moved_part(state, clock, 0)
    while pending:
        join = join_at(-pending)
        join.acquired, pending = _moved_part(state, join.acquired, join.next)
        join.own, pending = _moved_part(state, join.own, pending)
    return moved


@native
def _moved_part(state: Fields, clock: int, pending: int) -> tuple[int, int]:
    """The clock's copy, and the list of the copied joins whose parts have yet to move."""
    if clock >= 0:
        return _moved(state, clock, state.clock_height), pending
    old = join_at(-clock)
    if old.key != _MOVED:
        copy = _allocate(state, JOIN_SIZE)
        if copy == 0:
            return 0, pending
        for index in range(JOIN_SIZE // WORD):
            words(copy)[index] = words(-clock)[index]
        join_at(copy).next, pending = pending, -copy
        old.key, old.acquired = _MOVED, -copy
    return old.acquired, pending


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
