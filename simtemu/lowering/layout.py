"""The two records that compiled code shares with the host and with itself. Every field is a 64-bit word."""

from enum import IntEnum, auto
from typing import NamedTuple

DETAIL_WORDS = 64
"""What a fault can tell the host besides its place: enough for one word from each warp."""
NO_LIMIT = (1 << 63) - 1
STOP = -1
RETIRE = -1
"""Asks the block function to hand in what it keeps in a context, which is about to be freed."""


class Needs(NamedTuple):
    """What the host must know to run a block function."""

    worker: str
    """The symbol of the shared routine that calls it."""
    context_size: int
    apart: list[tuple[int, int]]
    """Pairs of parameters whose memory must not overlap."""


class Launch(IntEnum):
    """One for each launch. After it come the arguments' words."""

    FUNCTION = 0
    """The address of the function that runs a block."""
    CONTEXT_SIZE = auto()
    BLOCKS = auto()
    GRID_X = auto()
    GRID_Y = auto()
    GRID_Z = auto()
    RUN = auto()
    """How many blocks a worker takes at a time."""
    ORDER = auto()
    """The address of a permutation of the blocks as INT64, or 0."""
    SEED = auto()
    """What shuffles the warps, or 0."""
    LIMIT = auto()
    """Blocks above it stop. It is NO_LIMIT, the lowest block that faulted, or STOP."""
    SIGNALS_DUE = auto()
    """-1 when the launching thread should run Python's signal handlers at its next safepoint, or else 0."""
    HOST_THREAD = auto()
    """Python's identifier of the launching thread, or 0 in a brief launch with one worker."""
    OUTPUT = auto()
    """The address of the words that `Print` appends to: its node, the block, then each value."""
    OUTPUT_SIZE = auto()
    TOOLS = auto()
    """The address of a word for each tool."""
    # A cache line further on, since workers write what follows.
    NEXT = 16
    FINISHED = auto()
    FIRST_FINISHED = auto()
    """The complement of the lowest block that has finished, if blocks wait for one another."""
    ARRIVALS = auto()
    """At grid barriers, since the launch began."""
    OUTPUT_USED = auto()
    LOCK = auto()
    FAULTED = auto()
    STARVING = auto()
    """If not 0, where a stopped warp was `STARVING`: loop << 32 | block << 16 | thread."""
    FAULT_BLOCK = auto()
    FAULT_NODE = auto()
    """The number of the node that faulted, or its complement if the block was told to stop there."""
    FAULT_THREAD = auto()
    FAULT_DETAILS = 27
    BUSY_WORKERS = FAULT_DETAILS + DETAIL_WORDS
    EXCEPTION = BUSY_WORKERS + 1
    """Three words: the type, value and traceback of what a signal handler raised, or zeros."""
    ARGUMENTS = EXCEPTION + 3


class Context(IntEnum):
    """One for each running block. After it come its frames, its tools' scratch and its memories."""

    NEXT = 0
    """The next suspended block of this worker."""
    ALLOCATION = auto()
    BLOCK = auto()
    RESUME = auto()
    """Where the block goes on, 0 to start it, or RETIRE."""
    FAULT_NODE = auto()
    FAULT_THREAD = auto()
    FAULT_DETAILS = 6
    END = FAULT_DETAILS + DETAIL_WORDS


class Outcome(IntEnum):
    FINISHED = 0
    SUSPENDED = auto()
    FAULTED = auto()
    ABANDONED = auto()
    """It was waiting for a block that has faulted."""


class WarpState(IntEnum):
    """Flags in the low half of a stopped warp's word, above which stands the node where it stopped.

    The high half is the warp's mask.
    """

    RETURNED = 1
    POLLING = 2
    AT_BARRIER = 4
    AT_GRID_BARRIER = 8
    PARTIAL = 16
    BETWEEN_TURNS = 32
    STARVING = 64
    """It spins, while lanes of its own that have left the loop wait for it."""
    NODE = 128
