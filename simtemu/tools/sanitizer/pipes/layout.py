"""The records that the host, the kernel and the native routines share.

Time is one counter for the launch. It advances at each transfer, tile operation and sync call, and an access
has the time at which it was queued. An actor is one pipe of one core of a block, and has a vector clock: for
each actor, the time up to which it has waited for that actor's work.

An origin is one word that identifies an access: from the top bit down, its block, its core and its site.
"""

from __future__ import annotations

from enum import IntEnum

from simtemu.codegen.records import WORD, Record, Word
from simtemu.ir.enums import PipeType

PIPES = (PipeType.S, PipeType.V, PipeType.M, PipeType.MTE2, PipeType.MTE3, PipeType.MTE1, PipeType.FIX)
SCALAR, SERIAL_PIPES, PIPE_COUNT = 0, 3, len(PIPES)
"""The first `SERIAL_PIPES` finish each operation before they start the next."""
EVERY_PIPE = PIPE_COUNT
ACTORS = 3 * PIPE_COUNT
READS, WRITES, UPDATES = range(3)
PLANES = 3 * ACTORS
"""An area has a plane of shadow memory for each effect and actor, numbered `effect * ACTORS + actor`."""

SITE_BITS, BLOCK_SHIFT = 22, 24
SITE_MASK = (1 << SITE_BITS) - 1

LINE_SHIFT, PAGE_SHIFT = 6, 10
LINE, PAGE = 1 << LINE_SHIFT, 1 << PAGE_SHIFT
"""A line is the scalar cache's, and one word has a bit for each of its bytes."""
SCALAR_CACHE, SIMT_CACHE = 1, 2

MAP_MARGIN = 576
"""A register or a warp may reach this far past the end of its tile."""

SAFE_EVENTS = 8
MUTEX_BITS = 64
"""The ids of `mutex_ids="auto"` follow those that an author can name."""
SPACES, SIGNALS = 16, 64
"""Upper bounds on the on-chip spaces, and on the flags from one core to another."""


class Trouble(IntEnum):
    # These have a range of bytes.
    HAZARD = 0
    MEM_BAR = 1
    UNFLUSHED = 2
    OLD_COPY = 3
    CLOBBERED = 4
    # These do not.
    SET_TWICE = 5
    LEFT_UP = 6
    EVENT_RANGE = 7
    HIGH_EVENT = 8
    MUTEX_RANGE = 9
    NOT_HELD = 10
    NESTED = 11
    LEFT_HELD = 12
    NO_CUBE = 13
    PITCH = 14


class CallKind(IntEnum):
    """What `native.calls.call` is told of."""

    BEGIN = 0
    END = 1
    SET = 2
    WAIT = 3
    LOCK = 4
    UNLOCK = 5
    BARRIER = 6
    SIGNAL = 7
    AWAIT = 8
    ARRIVE = 9
    LEAVE = 10
    MEM_BAR = 11
    DCCI_LINE = 12
    DCCI_ALL = 13
    SETTLE = 14
    NO_CUBE = 15
    RECORD_MARKS = 16


class Shape(IntEnum):
    """Which fields of a `Footprint` say where an access is."""

    RECTANGLE = 0
    RUN = 1
    SCATTERED = 2


class CheckerState(Record):
    """One for each launch. The `SiteFacts` of each site follow it."""

    now = Word()
    phase_start = Word()
    """The time at which the last grid barrier opened."""
    sites = Word()
    areas = Word()
    """The first `Area` of GM, in order of address."""
    blocks = Word()
    """The address of a word for each block: its first `CorePipes` while it runs, or else 0."""
    cores = Word()
    notes = Word()

    # The heap only grows. Records that are done with wait on free lists.
    heap = Word()
    heap_limit = Word()
    """Beyond it there is still room for all that one row of an access can allocate."""
    gave_up = Word()
    free_blocks = Word()
    free_touches = Word()
    free_copies = Word()
    free_tokens = Word()

    overwrites = Word()
    overwrite_count = Word()
    most_overwrites = Word()


class SiteFacts(Record):
    """What is known of a site before the launch runs."""

    notes = Word()
    pipe = Word()
    other_pipe = Word()
    """For a flag, the pipe that waits."""
    effect = Word()
    size = Word()
    """The bytes of an element."""
    area = Word()
    """In GM, the lowest `Area` that the access may touch, or 0 if it needs no check in this launch."""
    space = Word()
    """On chip, the number of its space, from 1."""
    space_size = Word()
    owner = Word()
    """On chip, the core that has the memory, or -1 for the one that runs the access."""
    has_rivals = Word()
    """Whether an access on a pipe that is not serial with this one may conflict with it."""
    cache = Word()
    is_operation = Word()
    """Whether it is part of a transfer or a tile operation."""
    has_phase = Word()
    is_opaque = Word()
    """Whether the device writes other bytes than we do, as it does to a `tmp`."""
    may_follow_store = Word()
    """Whether a store of the same register call may come before it."""
    is_recorded = Word()
    """Whether it is such a store, and so is recorded though it may have no rival."""
    is_one_instruction = Word()
    """Whether its repeats at one time are parts of a single access."""
    marks = Word()
    map = Word()
    map_size = Word()
    """Where in the scratch bytes it has its `Marks` and its map. The size is 0 if it has none."""
    has_pitch = Word()
    """Whether it is a blocked tile whose pitch each operation works out for itself."""


class Footprint(Record):
    """A core's scratch bytes: where it is, and the access that it is making. Offsets count elements."""

    core = Word()
    has_faulted = Word()
    shape = Word()
    memory = Word()
    """The host address of address 0 of the space."""
    base = Word()
    limit = Word()
    """The buffer's address in the space, and its size in bytes."""
    first = Word()
    thread = Word()
    # A rectangle.
    rows = Word()
    columns = Word()
    down = Word()
    across = Word()
    # Otherwise, `rows` words with a bit for each lane. Lane i has element `first + i`, or `offsets[i]`.
    lanes = Word(4)
    offsets = Word(32)


class Marks(Record):
    """What a site has done in the running call. One for each of the call's sites follows the `Footprint`."""

    # The range of its bytes in the space. It is empty if `high` is 0.
    low = Word()
    high = Word()
    is_tried = Word()
    """Whether its first access has decided if the others may take the fast path."""
    # If they may: the tile, as in a `Footprint`. If not, `limit` is 0.
    base = Word()
    limit = Word()
    site = Word()


class CorePipes(Record):
    """The pipes and caches of one running core. Those of a block lie side by side."""

    next = Word()
    running = Word()
    """In the first core, how many of the block's have not ended."""
    number = Word()
    origin = Word()
    clocks = Word()
    """The address of a clock for each pipe."""
    areas = Word()
    """The address of a word for each on-chip space: its `Area`, or 0."""
    mutexes = Word()
    queues = Word()
    """The address of a `TokenQueue` for each flag."""
    tokens = Word()
    """How many tokens its queues hold."""
    arrived = Word()
    acquired = Word()
    """The last time at which it may have learnt of other blocks' work, by an atomic or by a flag."""
    # The times before which the stores of register functions are ordered before loads, and before stores.
    before_loads = Word()
    before_stores = Word()
    # The lists of its `CachedLine` records.
    scalar_lines = Word()
    simt_lines = Word()


class MutexState(Record):
    """A clock follows it: what a lock learns from the last unlock."""

    holders = Word()
    """A bit for each pipe."""
    site = Word()
    releaser = Word()


class TokenQueue(Record):
    head = Word()
    tail = Word()


class Token(Record):
    """A set that no wait has taken. A clock follows it."""

    next = Word()
    site = Word()


class Area(Record):
    """A range of addresses with shadow memory: an on-chip space, or arguments that overlap."""

    next = Word()
    start = Word()
    end = Word()
    planes = Word()
    """The address of `PLANES` words, each the address of a table of `Page` records, or 0."""
    latest = Word()
    """The address of `PLANES` words, each the time of the plane's last access."""
    used = Word()
    """A bit for each plane that has a table."""
    caches = Word()
    """The caches that may hold old copies of it."""
    changes = Word()
    """Like a plane, but of the writes that changed a byte, whichever pipe made them."""
    copies = Word()
    """The address of a word for each line: the head of its list of `CachedLine` records."""
    pitches = Word()
    """The address of a `Pitch` for each line at which a tile may start."""


class Page(Record):
    """The last access to each of `PAGE` bytes. One that covered them all hides the older touches."""

    latest = Word()
    whole_time = Word()
    whole_origin = Word()
    touches = Word()
    """The address of a `Touch` for each line, or 0."""


class Touch(Record):
    """The last access to some bytes of a line. Those to its other bytes follow, newest first."""

    next = Word()
    time = Word()
    origin = Word()
    mask = Word()


class Pitch(Record):
    origin = Word()
    pitch = Word()


class Overwrite(Record):
    """Bytes that are about to be written, and matter only if that changes them. The old line follows it."""

    trouble = Word()
    """-1 if it is the caches that need to know."""
    area = Word()
    line = Word()
    mask = Word()
    site = Word()
    other = Word()
    thread = Word()
    base = Word()
    memory = Word()


class CachedLine(Record):
    """One core's copy of `LINE` bytes of GM, in one of its caches."""

    next = Word()
    """Another core's copy of the line."""
    sibling = Word()
    """This cache's copy of another line."""
    is_listed = Word()
    owner = Word()
    """The origin of its core, with the cache in place of a site."""
    area = Word()
    line = Word()
    is_valid = Word()
    stale = Word()
    dirty = Word()
    # The last scalar write to it.
    writer = Word()
    written = Word()
    base = Word()
    # The bytes that the last write-back published, and its time.
    flushed = Word()
    flush_time = Word()


class PipeNote(Record):
    """A finding before it is put into words: the first case of a trouble at a pair of sites, and a count."""

    next = Word()
    """The next of the launch."""
    sibling = Word()
    """The next of its site."""
    trouble = Word()
    origin = Word()
    other = Word()
    thread = Word()
    count = Word()
    first_time = Word()
    last_time = Word()
    # The bytes, from the start of the later access's buffer. For a sync call, `low` is its id.
    # For a pitch, they are the read's and the write's.
    low = Word()
    high = Word()


CLOCK_SIZE = ACTORS * WORD
OVERWRITE_SIZE = Overwrite.SIZE + LINE
