"""Memory routines that are emitted once and called, because a copy at each access would slow compilation.

Those that check bounds give the bits of the lanes that are out of range, and write the first one's offset
and the buffer's size to `details`. Elements are moved as unsigned integers.
"""

from __future__ import annotations

from itertools import pairwise

from simtemu.codegen import target
from simtemu.codegen.code import Pointer, lowest_bit
from simtemu.codegen.lanes import Lanes, concatenate
from simtemu.ir.types import ALL_LANES, FP32, INT32, INT64, UINT8, UINT32, WARP_SIZE, DType
from simtemu.numerics.warp import consecutive_lanes, count_bits, lanes_of
from simtemu.passes.analyses.facts import Offsets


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


def part_of_run(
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
    may_repeat: bool,
) -> Lanes:
    """As `walk`, for consecutive offsets. Usually only inactive lanes are out of range."""
    code, first = start.code, start.element(base, dtype)
    low, high = (
        base + lane.to(INT64) for lane in (lowest_bit(mask), 31 - mask.intrinsic("ctlz", flags=[True]))
    )
    with code.when((low.bits >= size.bits) | (high.bits >= size.bits)):
        arguments = start, size, base, offsets, mask, data, details
        code.finish(
            code.call_shared(walk, (UINT32, 1), *arguments, dtype=dtype, index=index, storing=storing)
        )
    if storing:
        code.call_shared(store_active, None, first, data, mask, dtype=dtype, may_repeat=may_repeat)
    else:
        data.store(first.load_enabled(dtype, lanes_of(mask, dtype)))
    return mask.like(0)


def store_active(first: Pointer, data: Pointer, mask: Lanes, *, dtype: DType, may_repeat: bool) -> None:
    """Store the active lanes of a run that is in range, and touch no other element.

    With `may_repeat`, an element may be stored more than once.
    """
    code = first.code
    # AVX2's masked store is very slow on AMD's CPUs. Active lanes are mostly adjacent, which needs none.
    if may_repeat and not target.has_mask_registers():
        low, count = lowest_bit(mask), count_bits(mask)
        with code.when((mask >> low) + 1 & mask >> low == 0, likely=True):
            for piece, pieces in ((8, 4), (1, 7)):
                with code.when(count >= piece):
                    for lane in (low + (count - piece).min(index * piece) for index in range(pieces)):
                        first.element(lane, dtype).store(data.element(lane, dtype).load(dtype, piece))
                    code.finish()
    if dtype.bits >= 32:
        first.store(data.load(dtype, WARP_SIZE), lanes_of(mask, dtype))
        return
    with code.each_bit(mask) as lane:
        first.element(lane, dtype).store(data.element(lane, dtype).load(dtype))


def outside_lanes(offsets: Lanes, size: Lanes, mask: Lanes) -> Lanes:
    """Read as unsigned, a negative offset is beyond any size that its type can reach. No size is negative."""
    if offsets.dtype is INT32:
        return (offsets.bits >= size.min(INT32.highest + 1).to(UINT32)).view(UINT32) & mask
    return (offsets.to(INT64).bits >= size.bits).view(UINT32) & mask


def any_outside(offsets: Lanes, size: Lanes) -> Lanes:
    """Whether any lane, active or not, is out of range."""
    if offsets.dtype is INT64:
        return (offsets | (size - 1 - offsets)).reduce("or") < 0
    return offsets.bits.reduce("max").to(INT64) >= size.min(offsets.dtype.highest + 1)


def in_a_row(offsets: Lanes, size: Lanes, mask: Lanes) -> Lanes:
    """Whether the active lanes lie in a run of 32 elements that starts at lane 0's, and is in range."""
    first = offsets[0].to(INT64)
    agreeing = consecutive_lanes(offsets, offsets[0])
    last_start = (size - WARP_SIZE).min(offsets.dtype.highest - WARP_SIZE)
    return (agreeing | ~mask == ALL_LANES) & (first >= 0) & (first <= last_start)


def strided(first: Pointer, data: Pointer, *, dtype: DType, offsets: Offsets, storing: bool) -> None:
    """All 32 lanes, at constant offsets that are known to be in range."""
    (store_each if storing else load_each)([first.element(offset, dtype) for offset in offsets], data, dtype)


def load_each(elements: list[Pointer], data: Pointer, dtype: DType) -> None:
    # Whole vectors are stored, because a vector load would stall on 32 small stores.
    lanes = data.code.lanes(0, dtype).broadcast(len(elements))
    for lane, element in enumerate(elements):
        lanes = lanes.with_lane(lane, element.load(dtype))
    # LLVM would store the halves of a vector that it has just joined, and this opaque step prevents that.
    data.store(lanes.view(FP32).intrinsic("arithmetic.fence"))


def store_each(elements: list[Pointer], data: Pointer, dtype: DType) -> None:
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
