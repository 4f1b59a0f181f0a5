"""The records that compiled code shares with the host and with itself."""

from enum import IntEnum, auto
from typing import NamedTuple

from simtemu.codegen.records import Record, Word
from simtemu.ir.nodes import CORE_FLAGS, MOST_CORES, USER_FLAGS

DETAIL_WORDS = 64
"""What a fault can tell the host besides its place: enough for one word from each warp."""
NO_LIMIT = (1 << 63) - 1
STOP = -1
RETIRE = -1
"""Asks the block function to hand in its private reductions, since the context is about to be freed."""
GRID_FLAG_ROUNDS = 16
"""On the device, a core cannot set a flag this often ahead of the others."""
GRID_FLAG_WORDS = 2 * USER_FLAGS * (GRID_FLAG_ROUNDS + 1)
"""Each flag of each kind of core has a count for each round, and a word about the cores that have ended."""
MOST_SHARES = _CACHE_LINE_WORDS = 8


class Requirements(NamedTuple):
    """What the host must know to run a block function."""

    context_size: int
    blocks_wait: bool
    no_alias: list[tuple[int, int]]
    """Pairs of parameters whose memory must not overlap."""


class LaunchRecord(Record):
    """One for each launch. The arguments' words follow it."""

    function = Word()
    """The address of the function that runs a block."""
    context_size = Word()
    blocks = Word()
    grid_x = Word()
    grid_y = Word()
    grid_z = Word()
    batch = Word()
    """How many blocks a worker takes at a time."""
    shares = Word()
    """Into how many runs the blocks are cut. With one, blocks start in ascending order."""
    order = Word()
    """The address of a permutation of the blocks as INT64, or 0."""
    seed = Word()
    """What shuffles the warps, or 0."""
    limit = Word()
    """Blocks above it stop. It is NO_LIMIT, the lowest block that faulted, or STOP."""
    signals_due = Word()
    """-1 when the launching thread should run Python's signal handlers at its next safepoint, or else 0."""
    host_thread = Word()
    """Python's identifier of the launching thread, or 0 in a brief launch with one worker."""
    output = Word()
    """The address of the words that `Print` appends to: its node, the block, then each value."""
    output_size = Word()
    tools = Word()
    """The address of a word for each tool."""
    grid_flags = Word()
    """The index in this record of the `GRID_FLAG_WORDS` counts of a `GridSignal`, after the arguments."""

    # Workers write what follows, so it starts on another cache line.
    taken = Word(MOST_SHARES, alignment=_CACHE_LINE_WORDS)
    """How many blocks of each share workers have taken."""
    finished = Word()
    first_finished = Word()
    """The complement of the lowest block that has finished, if blocks wait for one another."""
    arrivals = Word(3)
    """At grid barriers since the launch began, for each value of `Among`."""
    output_used = Word()
    busy_workers = Word()
    exception = Word(3)
    """The type, value and traceback of what a signal handler raised, or zeros."""
    starving = Word()
    """If not 0, where a stopped warp was `STARVING`: loop << 32 | block << 16 | thread."""
    lock = Word()
    faulted = Word()
    fault_block = Word()
    fault_core = Word()
    fault_node = Word()
    """The number of the node that faulted, or its complement if the block was told to stop there."""
    fault_thread = Word()
    fault_details = Word(DETAIL_WORDS)


class BlockContext(Record):
    """One for each running block. Its frames, its tools' scratch and its memories follow it."""

    next = Word()
    """The next suspended block of this worker."""
    allocation = Word()
    block = Word()
    core = Word()
    """The core's number. In the context of a block of several cores, that of the one that faulted."""
    stride = Word()
    """The bytes from one core's context to the next one's."""
    resume = Word()
    """The number of the point at which the block goes on, 0 to start it, or RETIRE."""
    fault_node = Word()
    fault_thread = Word()
    fault_details = Word(DETAIL_WORDS)


class Team(Record):
    """What the cores of a block share. It follows the block's own context, and the cores' follow it."""

    signals_set = Word()
    counters = Word(MOST_CORES * MOST_CORES * CORE_FLAGS)
    """Of each `CoreSignal`, by receiver, sender and flag."""
    grid_calls = Word(MOST_CORES * 2 * USER_FLAGS)
    """How often each core has set, and waited for, each `GridSignal`."""


FIRST_CORE = -(-(BlockContext.SIZE + Team.SIZE) // 64) * 64
"""The offset of the first core's context in that of a block that has a `Team`."""


class Outcome(IntEnum):
    FINISHED = 0
    SUSPENDED = auto()
    FAULTED = auto()
    ABANDONED = auto()
    """The block was waiting for one that has faulted."""

    # Only the driver of a block's cores sees these.
    BLOCKED = auto()
    """The core waits for another of its block."""
    GAVE_WAY = auto()
    READY = auto()
    """The core can go on at once."""


class WarpState(IntEnum):
    """A suspended warp has one word: its mask in the high half, and `node * NODE` plus these flags below."""

    RETURNED = 1
    POLLING = 2
    AT_BARRIER = 4
    AT_GRID_BARRIER = 8
    PARTIAL = 16
    """Only some of the warp's lanes reached the barrier."""
    BETWEEN_TURNS = 32
    STARVING = 64
    """Some lanes spin, while others that have left the loop wait for them."""
    NODE = 128
