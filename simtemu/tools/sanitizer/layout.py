"""The records that the host, the kernel and the native routines share.

An epoch is one word that identifies an access: who made it, when, and at which site. From the top bit down,
it holds a zero, the block, that block's time, the thread, the site, the spread and the kind of access. A
block's time advances at each statement, fence and barrier, so the epochs of one block compare as their times
do. Outer code counts as thread 0. Both ends of a SIMT function are barriers, so the two cannot be confused.

Each core of a block of three counts as a block here, with the number `3 * block + core`.
"""

from __future__ import annotations

from enum import IntEnum

from simtemu.codegen.records import WORD, Record, Word
from simtemu.ir.nodes import CORE_FLAGS, MOST_CORES, USER_FLAGS

EPOCH_BITS, THREAD_BITS, KIND_BITS, SITE_SHIFT = 63, 11, 2, 4
# An epoch's spread is the logarithm of the stride between its lanes in a row, or this in outer code.
OUTER = 3
READ, WRITE, ATOMIC = 1, 2, 3

# How far a thread may pass on what it knows: to nobody, to its block, or to every block.
SEEN, BLOCK_FENCED, GRID_FENCED = range(3)
LEVELS = 3
UNFENCED = 2 * LEVELS
THREAD_SIZE = (UNFENCED + 1) * WORD
"""For each level, a thread has a clock, and then the time before which its own accesses count too.
The last word of a warp's first thread has the lanes that have made an access since their last grid fence."""

GRID_FLAGS = USER_FLAGS + 1
"""The last stands for a barrier among the cores of one kind."""

# The audience of a `Release` is a block's number, or one of these.
EVERY_BLOCK, FLAG_RECEIVERS, NOBODY = -1, -2, -3


class Problem(IntEnum):
    RACE = 0
    LOCK_STEP = 1
    BAD_STEP = 2
    COUNTER_OVERFLOW = 3
    AXIS_OVERRUN = 4
    EAGER_READ = 5
    ARITHMETIC = 6
    SATURATION = 7
    SIBLING_RACE = 8
    """Between the vector cores of one block. It is harmless if they do the same work."""
    CROWDED_WAIT = 9
    WINDOW_OVERRUN = 10


class SanitizerState(Record):
    """One for each launch. A `Shadow` for each kernel parameter follows it."""

    origins = Word()
    """The address of the `OriginTable` of undefined values."""

    # The layout of an epoch.
    thread_shift = Word()
    block_shift = Word()
    time_mask = Word()
    identity_mask = Word()
    """The bits of the block and the thread."""
    has_clocks = Word()
    """Whether the program has fences or group barriers, and so needs vector clocks and chains."""
    cores = Word()
    """How many a block has."""
    work = Word()
    """The address of a word for each site: a hash of the addresses that the first vector core of each block
    touched there, less that of the second."""
    has_faulted = Word()
    gave_up = Word()
    """Set when time or clock space runs out. No race is reported after that."""
    latest_arrivals = Word(2)
    """The latest time at which a block arrived at a grid barrier of even number, and of odd number."""

    # The addresses of the larger routines, each of which is compiled once.
    visit_line = Word()
    expand = Word()
    visit_granule = Word()
    is_past = Word()

    # Notes: for each site the head of its list, and the space that is left.
    note_heads = Word()
    next_note = Word()
    notes_end = Word()

    # Links of chains: the free list, and the space that is left.
    free_link = Word()
    next_link = Word()
    links_end = Word()

    # The heap of vector clocks, which has a semispace copying collector.
    clock_height = Word()
    space = Word()
    other_space = Word()
    space_size = Word()
    next_node = Word()
    collect_at = Word()
    traversals = Word()

    # The hash table of `Release` records, which lies in that heap.
    releases = Word()
    release_count = Word()
    release_slots = Word()

    blocks = Word()
    """The address of a word for each block: the address of its `BlockClock` while it runs, or else 0."""
    block_count = Word()
    residency = Word()


class Residency(Record):
    """The blocks that have begun and not ended."""

    blocks = Word()
    cores = Word()
    """How many the chip could hold."""
    newest = Word()
    has_progressed = Word()
    """Whether any did more than spin since the newest began."""
    # The last to spin.
    site = Word()
    block = Word()
    thread = Word()


class Shadow(Record):
    """The shadow memory of a range of addresses. A line of 32 granules takes a slot only if it needs one."""

    start = Word()
    end = Word()
    granule_shift = Word()
    is_shared = Word()
    """Whether all blocks share the memory, as they do GM."""
    lines = Word()
    """The address of a `ShadowLine` for each line, or 0 if no access to the range can race."""
    slots = Word()
    """The address of the number of slots taken. Arguments that overlap share the `slot_count` of one."""
    slot_count = Word()
    # Arrays with an entry for each slot: `OLDER_RUNS` pairs of words, or a word for each granule.
    runs = Word()
    latest = Word()
    previous = Word()
    concurrent = Word()


LINE_BITS, OLDER_RUNS = 5, 4
LINE = 1 << LINE_BITS
SLOT_BYTES = {
    Shadow.runs: 2 * OLDER_RUNS * WORD,
    Shadow.latest: LINE * WORD,
    Shadow.previous: LINE * WORD,
    Shadow.concurrent: LINE * WORD,
}


class ShadowLine(Record):
    """The newest run of accesses to a line. See `native/lines.py`."""

    epoch = Word()
    """Negative if the slot holds older runs."""
    contents = Word()
    """The low half has the run's granules, or 0 if the line is expanded. The high half is 1 + the slot."""


class BlockClock(Record):
    """The logical time of one running block. `start` to `barrier` are epochs of only a block and a time."""

    number = Word()
    start = Word()
    end = Word()
    now = Word()
    barrier = Word()
    grid_barrier = Word()
    """The time of the last grid barrier, shifted as it is in an epoch."""
    grid_barriers = Word()
    threads = Word()
    """The address of the threads' clocks: `THREAD_SIZE` bytes for each."""
    thread_count = Word()
    clocks_differ = Word()
    """Whether any thread's clocks have changed since the last block barrier."""
    logged_reads = Word()
    has_released = Word()
    """Whether any element holds a clock for this block alone."""
    is_at_kind_barrier = Word()
    """Whether the core has arrived at a grid barrier for only the cores of its kind."""


class FlagCounts(Record):
    """How often a core has set each flag, and then how often it has waited for each."""

    in_block = Word(2 * MOST_CORES * CORE_FLAGS)
    """By the other core, and then by the flag."""
    in_grid = Word(2 * GRID_FLAGS)


class WarpAccess(Record):
    """Lane i has the epoch `epoch + i * thread_step`, and touches element `first + offsets[i]` of `base`."""

    state = Word()
    block = Word()
    shadow = Word()
    epoch = Word()
    thread_step = Word()
    lanes = Word()
    base = Word()
    first = Word()
    offsets = Word()
    size = Word()
    """The bytes of an element."""
    piece_shift = Word()
    """If not 0, the record counts pieces of elements, and shifting an offset by this gives the element."""
    values = Word()
    """For a store, the address of the new elements."""


class LoggedRead(Record):
    """The fields of a `WarpAccess` that differ from one read of UB to the next."""

    epoch = Word()
    lanes = Word()
    base = Word()
    first = Word()
    offsets = Word()


LOG_LENGTH = 4096


class Note(Record):
    """A finding before it is put into words: the first case of a problem at a site, and a count."""

    next = Word()
    problem = Word()
    site = Word()
    other_site = Word()
    count = Word()
    last_epoch = Word()
    """The access that was counted last, so that one which races several times counts once."""
    block = Word()
    thread = Word()
    # The numbers that the problem's message needs.
    first = Word()
    second = Word()
    third = Word()


class ChainLink(Record):
    epoch = Word()
    rest = Word()


class Join(Record):
    """A clock that is not computed yet: the maximum of two clocks, and of one time for one key."""

    acquired = Word()
    own = Word()
    key = Word()
    time = Word()
    location = Word()
    """The element that it was released to for every block, or 0. Later releases to it include this one."""
    depth = Word()
    traversal = Word()
    """The number of the last traversal that reached it."""
    next = Word()
    """Links the joins that a traversal, or the collector, has yet to look at."""


class Release(Record):
    """The clock that atomics have released at one element, for one block or all, or that a flag carries."""

    location = Word()
    audience = Word()
    clock = Word()
