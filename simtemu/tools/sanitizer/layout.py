"""The records that the host, the kernel and the native routines share. Every field is a 64-bit word.

A stamp is one word that tells who made an access, where and when. From the top bit down, it holds a zero,
the block, that block's time, the thread, the site and the kind of access. A block's time advances at each
statement, fence and barrier, so the stamps of one block compare as their times do. Outer code stamps as
thread 0: both ends of a SIMT function are barriers, so it cannot be mistaken for that thread.
"""

from __future__ import annotations

from enum import IntEnum
from typing import Any

import numpy as np

WORD = 8
STAMP_BITS, THREAD_BITS, KIND_BITS = 63, 11, 2
READ, WRITE, ATOMIC = 1, 2, 3

# How far a thread may pass on what it knows: to nobody, to its block, or to every block.
SEEN, BLOCK_FENCED, GRID_FENCED = range(3)
LEVELS = 3
UNFENCED = 2 * LEVELS
THREAD_SIZE = (UNFENCED + 1) * WORD
"""For each level, a thread has a clock, and then the time before which its own accesses count too.
The last word of a warp's first thread has the lanes that have made an access since their last grid fence."""


class Problem(IntEnum):
    RACE = 0
    LOCK_STEP = 1
    UNWRITTEN = 2
    ALL_UNWRITTEN = 3
    AXIS_OVERRUN = 4
    EAGER_READ = 5
    ARITHMETIC = 6
    SATURATION = 7


def _record(*names: str) -> np.dtype[Any]:
    return np.dtype([(name, np.int64) for name in names], align=True)


STATE = _record(
    # The layout of a stamp.
    "thread_shift",
    "block_shift",
    "time_mask",
    "identity_mask",  # The block and the thread.
    # Whether the program has fences or group barriers, and so needs clocks and chains.
    "has_clocks",
    # Set when time or clock space runs out. No race is reported after that.
    "gave_up",
    # The latest arrival at grid barriers of even and odd number.
    "even_arrival",
    "odd_arrival",
    # Notes: the first of each site, and the space that is left.
    "note_heads",
    "next_note",
    "notes_end",
    # Links of chains: those given back, and the space that is left.
    "free_link",
    "next_link",
    "links_end",
    # Clocks. They fill one of two spaces, and then the live ones are copied to the other.
    "clock_height",
    "space",
    "other_space",
    "space_size",
    "next_node",
    "collect_at",
    # The hash table of what atomics have released, which lies in the clock space.
    "releases",
    "release_count",
    "release_slots",
    # The address of each running block's record, or 0.
    "blocks",
    "block_count",
)
"""One launch. A `SHADOW` for each kernel parameter follows it."""

SHADOW_ARRAYS = ("latest", "previous", "rivals")
SHADOW = _record("start", "end", "granule_shift", "is_shared", *SHADOW_ARRAYS)
"""A range of addresses, and three arrays with a word for each granule of it. Unwatched, `latest` is 0."""

SHADOW_MARGIN = 32 * WORD
"""Spare bytes at both ends of a shadow array, which the inactive lanes of a warp may reach."""

BLOCK = _record(
    "number",
    # These are stamps with only a block and a time.
    "start",
    "end",
    "now",
    "barrier",
    # The time of the last grid barrier, in place within a stamp.
    "grid_barrier",
    "grid_barriers",
    "threads",
    "thread_count",
    "clocks_differ",
)

ACCESS = _record(
    "state", "block", "shadow", "stamp", "thread_step", "lanes", "base", "first", "offsets", "size", "values"
)
"""One warp's access. Lane i has the stamp `stamp + i * thread_step`, and touches element
`first + offsets[i]` of those of `size` bytes at `base`. A store's new elements are at `values`."""

NOTE = _record(
    *("next", "problem", "site", "other_site", "count", "last_stamp", "block", "thread"),
    *("first", "second", "third"),  # What the problem's message needs.
)
LINK = _record("stamp", "rest")
RELEASE = _record("element", "audience", "clock")
