"""Origins, and the launch's table of them.

The shadow of a byte is one byte, its *origin*: DEFINED, UNWRITTEN, or the number of the `Origin` record of
the node that read it while it was unwritten. So code that moves data can move shadows too, and the maximum
of several origins is the origin of a result. Records are numbered on demand, since few nodes need one.
"""

from __future__ import annotations

from enum import IntEnum

from simtemu.codegen.code import Pointer, lowest_bit
from simtemu.codegen.lanes import Lanes, where
from simtemu.codegen.records import Record, Word
from simtemu.ir.types import INT64, UINT8, DType, integer
from simtemu.numerics.arithmetic import tree
from simtemu.numerics.warp import count_bits

DEFINED, UNWRITTEN, FIRST_ORIGIN = 0, 1, 2
LAST_ORIGIN = 0x7F
"""Shared by all further readers, once the other numbers are taken."""
MIXED = 0x80
"""A flag: a reduction, product or sort has mixed the value with defined ones, so it is not mere padding."""
OFFSET_BITS = 40


class Use(IntEnum):
    BRANCH = 0
    LOOP_BOUND = 1
    ADDRESS = 2
    ATOMIC = 3
    STORE = 4
    WHOLE_TRANSFER = 5
    MIXED_TRANSFER = 6


class Origin(Record):
    """Nodes are given by their numbers, and a core as `block * len(program.cores) + core`.

    The fields from `count` on describe the first use that mattered.
    """

    reader = Word()
    read_core = Word()
    read_thread = Word()
    read_offset = Word()
    mixer = Word()
    """The latest node that mixed it with defined values, or 0."""
    count = Word()
    user = Word()
    use = Word()
    core = Word()
    thread = Word()


class OriginTable(Record):
    """One for each launch. The `Origin` records follow it."""

    used = Word()
    numbers = Word()
    """The address of a byte for each node: its origin, or 0 if it has none yet."""
    reads = Word()
    """The address of the latest read for each origin and thread: `core + 1 << OFFSET_BITS | offset`."""
    threads = Word()
    tensors = Word()
    """The address of a `TensorShadow` for each parameter."""
    tensor_count = Word()

    def origin(self, number: Lanes) -> Origin:
        return Origin.of(self + OriginTable.SIZE + (number.to(INT64) & LAST_ORIGIN) * Origin.SIZE)

    def latest_read(self, number: Lanes, thread: Lanes) -> Pointer:
        row = (number.to(INT64) & LAST_ORIGIN) * self.threads
        return Pointer.at(self.reads).element(row + thread, INT64)


class TensorShadow(Record):
    """The map of a tensor has 1 for a written byte, and 0 for others so that its pages can stay untouched."""

    start = Word()
    end = Word()
    distance = Word()
    """From a byte to its place in the map, or 0 if the whole tensor is defined."""


def note_read(table: Pointer, reader: Lanes, core: Lanes, thread: Lanes, offset: Lanes) -> Lanes:
    """A shared routine: a node has read an unwritten byte. It gives the node's origin."""
    code, state = table.code, OriginTable.of(table)
    slot = Pointer.at(state.numbers) + reader
    with code.when(slot.load(UINT8) == 0):
        slot.store((state.used + FIRST_ORIGIN).min(LAST_ORIGIN).to(UINT8))
        state.used = state.used + 1
    number = slot.load(UINT8)
    origin = state.origin(number)
    with code.when(origin.count == 0):
        origin.reader, origin.read_core, origin.read_thread = reader, core, thread
        origin.read_offset = offset
    state.latest_read(number, thread).store((core + 1 << OFFSET_BITS) + offset)
    return number


def note_use(
    table: Pointer, origins: Pointer, lanes: Lanes, user: Lanes, use: Lanes, core: Lanes, first: Lanes
) -> None:
    """A shared routine: these lanes of a warp, whose threads count from `first`, use undefined values."""
    code, state, lane = table.code, OriginTable.of(table), lowest_bit(lanes).to(INT64)
    number, thread = (origins + lane).load(UINT8), first + lane
    origin = state.origin(number)
    with code.when(origin.count == 0):
        origin.user, origin.use, origin.core, origin.thread = user, use, core, thread
        # Many threads may have read unwritten bytes harmlessly. The user's own read is the likeliest culprit.
        own = state.latest_read(number, thread).load(INT64)
        with code.when(own >> OFFSET_BITS == core + 1):
            origin.read_core, origin.read_thread = core, thread
            origin.read_offset = own & (1 << OFFSET_BITS) - 1
    origin.count = origin.count + count_bits(lanes).to(INT64)


def unsigned(dtype: DType) -> DType:
    """The dtype of the shadow of an element."""
    return integer(8 * dtype.size)


def per_element(shadow: Lanes) -> Lanes:
    """The origin of each element, from those of its bytes."""
    return tree(shadow.view(UINT8), Lanes.max, shadow.width)


def per_byte(origins: Lanes, dtype: DType) -> Lanes:
    """The shadow of elements of `dtype` that have these origins."""
    return origins.to(unsigned(dtype)) * (unsigned(dtype).highest // 0xFF)


def replaced(shadow: Lanes, old: Lanes | int, new: Lanes | int) -> Lanes:
    """Each byte whose origin is `old` gets `new`, and keeps its MIXED flag."""
    origins = shadow.view(UINT8)
    return where(origins & LAST_ORIGIN == old, origins & MIXED | new, origins).view(shadow.dtype)


def mixed(origins: Lanes, meets_defined: Lanes) -> Lanes:
    return where((origins != DEFINED) & meets_defined, origins | MIXED, origins)


def any_undefined(shadow: Lanes) -> Lanes:
    size = shadow.width * shadow.dtype.size
    return shadow.view(integer(8 * min(size & -size, 8))).reduce("or") != 0
