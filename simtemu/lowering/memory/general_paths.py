"""Memory routines that are emitted once and called, because a copy at each access would slow compilation.

Those that check bounds give the bits of the lanes that are out of range, and write the first one's offset
and the buffer's size to `details`. Elements are moved as unsigned integers.
"""

from __future__ import annotations

from itertools import pairwise

from simtemu.codegen.code import Pointer, lowest_bit
from simtemu.codegen.lanes import Lanes, concatenate, where
from simtemu.ir.types import ALL_LANES, BOOL, INT32, INT64, UINT8, UINT32, WARP_SIZE, DType
from simtemu.numerics.warp import consecutive_lanes, count_bits
from simtemu.passes.analyses.facts import Offsets

_FEW_LANES = 8


def report(details: Pointer, offset: Lanes, size: Lanes) -> None:
    details.element(0, INT64).store(offset)
    details.element(1, INT64).store(size)


def walk(
    start: Pointer,
    size: Lanes,
    base: Lanes,
    offsets: Pointer,
    mask: Lanes,
    data: Pointer,
    details: Pointer,
    *,
    dtype: DType,
    index: DType,
    storing: bool,
) -> Lanes:
    """Move one active lane at a time, lowest first. A load gives 0 in every other lane."""
    code = start.code
    outside = code.cell(mask.like(0))
    if not storing:
        data.store(code.lanes(0, dtype).broadcast(WARP_SIZE))
    with code.each_bit(mask) as lane:
        offset = base + offsets.element(lane, index).load(index).to(INT64)
        onward, beyond = code.label(), code.label()
        code.jump_if(offset.bits >= size.bits, beyond, likely=False)
        memory, own = start.element(offset, dtype), data.element(lane, dtype)
        source, target = (own, memory) if storing else (memory, own)
        target.store(source.load(dtype))
        code.jump(onward)
        code.place(beyond)
        with code.when(outside.get() == 0):
            report(details, offset, size)
        outside.set(outside.get() | 1 << lane)
        code.place(onward)
    return outside.get()


def outside_lanes(offsets: Lanes, size: Lanes, mask: Lanes) -> Lanes:
    if offsets.dtype is INT32:
        return ((offsets < 0) | (offsets > (size - 1).min(INT32.highest).to(INT32))).view(UINT32) & mask
    return (offsets.to(INT64).bits >= size.bits).view(UINT32) & mask


def in_a_row(offsets: Lanes, size: Lanes, mask: Lanes) -> Lanes:
    """Whether the active lanes lie in a run of 32 elements that starts at lane 0's, and is in range."""
    first = offsets[0].to(INT64)
    agreeing = consecutive_lanes(offsets, offsets[0])
    last_start = (size - WARP_SIZE).min(offsets.dtype.highest - WARP_SIZE)
    return (agreeing | ~mask == ALL_LANES) & (first >= 0) & (first <= last_start)


def scattered(
    start: Pointer,
    size: Lanes,
    places: Pointer,
    mask: Lanes,
    data: Pointer,
    details: Pointer,
    *,
    dtype: DType,
    index: DType,
    storing: bool,
) -> Lanes:
    """An access whose offsets are known only now. They often turn out to be consecutive."""
    code, offsets = start.code, places.load(index, WARP_SIZE)
    careful = code.label()
    code.jump_if(
        outside_lanes(offsets, size, mask.like(ALL_LANES) if storing else mask) != 0, careful, likely=False
    )
    if storing:
        code.jump_if(mask != ALL_LANES, careful)

    first = offsets[0].to(INT64)
    begins_so = places.element(1, index).load(index) - places.load(index) == 1
    with code.when(begins_so), code.when(in_a_row(offsets, size, mask)):
        source, target = (
            (data, start.element(first, dtype)) if storing else (start.element(first, dtype), data)
        )
        target.store(source.load(dtype, WARP_SIZE))
        code.finish(mask.like(0))

    if not storing:
        code.jump_if(count_bits(mask) <= _FEW_LANES, careful)
        # Inactive lanes read what an active one reads.
        with code.when(mask != ALL_LANES):
            places.store(where(mask.view(BOOL), offsets, places.element(lowest_bit(mask), index).load(index)))
    # Without this, LLVM takes the offsets out of the vector, which is slower than loading them.
    code.builder.fence("acquire")
    elements = [start.element(places.element(lane, index).load(index), dtype) for lane in range(WARP_SIZE)]
    if storing:
        _store_each(elements, data, dtype)
    else:
        _load_each(elements, data, dtype)
    code.finish(mask.like(0))

    code.place(careful)
    options = {"dtype": dtype, "index": index, "storing": storing}
    return code.call_shared(
        walk, (UINT32, 1), start, size, size.like(0), places, mask, data, details, **options
    )


def strided(first: Pointer, data: Pointer, *, dtype: DType, offsets: Offsets, storing: bool) -> None:
    """All 32 lanes, at constant offsets that are known to be in range."""
    (_store_each if storing else _load_each)(
        [first.element(offset, dtype) for offset in offsets], data, dtype
    )


def _load_each(elements: list[Pointer], data: Pointer, dtype: DType) -> None:
    # Whole vectors are stored, because a vector load would stall on 32 small stores.
    lanes = data.code.lanes(0, dtype).broadcast(WARP_SIZE)
    for lane, element in enumerate(elements):
        lanes = lanes.with_lane(lane, element.load(dtype))
    data.store(lanes)


def _store_each(elements: list[Pointer], data: Pointer, dtype: DType) -> None:
    for lane, element in enumerate(elements):
        element.store(data.element(lane, dtype).load(dtype))


def run_length(offsets: Offsets) -> int:
    """The largest power of two such that each aligned group of that many lanes is consecutive."""
    breaks = [lane for lane, (a, b) in enumerate(pairwise(offsets), 1) if b != a + 1]
    return min((lane & -lane for lane in breaks), default=WARP_SIZE)


def load_runs(first: Pointer, offsets: Offsets, run: int, dtype: DType) -> Lanes:
    return concatenate([first.element(offset, dtype).load(dtype, run) for offset in offsets[::run]])


def store_enabled(
    start: Pointer,
    size: Lanes,
    base: Lanes,
    data: Pointer,
    enabled: Pointer,
    details: Pointer,
    *,
    dtype: DType,
    width: int,
) -> Lanes:
    """A register's enabled elements, where it runs past the buffer."""
    code = start.code
    with code.count(width) as lane, code.when((enabled + lane).load(UINT8) != 0):
        with code.when((base + lane).bits >= size.bits):
            report(details, base + lane, size)
            code.finish(code.lanes(1, UINT32))
        start.element(base + lane, dtype).store(data.element(lane, dtype).load(dtype))
    return code.lanes(0, UINT32)
