"""Sorting into descending order. A record is 8 bytes: a value, zero-extended to 4, and then a UINT32 index.

Views of records have the value's dtype, so a record takes several columns.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from simtemu.codegen.code import Code, Pointer
from simtemu.codegen.lanes import Lanes, concatenate, where
from simtemu.ir.dataflow import ROW, Dataflow, Dependence, with_dataflow
from simtemu.ir.types import FP64, INT32, INT64, UINT32, UINT64, DType
from simtemu.numerics.formats import FORMATS
from simtemu.numerics.tiles.views import View, first_lanes

RUN = 32
"""The values that `sort_runs` sorts together."""
RECORD_BYTES = 8
MERGED_LISTS = 4
"""The most lists that one merge takes."""

_Count = TypeVar("_Count", int, Lanes)
_BLOCK = 16
"""The tags that one step of a merge outputs."""
_PADDING = 2 * _BLOCK
"""The zero tags after a list. They round it up to whole blocks, and add one block that loses to any tag."""
_POSITION_BITS = 20
_LAST_POSITION = (1 << _POSITION_BITS) - 1


def _keys(words: Lanes, dtype: DType) -> Lanes:
    """INT32s in the order of the values in the low bits of `words`. Zeros tie, as do NaNs of one sign."""
    format, bits = FORMATS[dtype], words.view(INT32)
    magnitude = (bits & format.nan).min(format.first_nan)
    return where(bits & format.sign != 0, -magnitude, magnitude)


# Runs of 32.


@with_dataflow(Dataflow(Dependence.ROW, run=RUN))
def sort_runs(out: View, source: View, indices: View) -> None:
    """Sort each run by counting the values that precede each value, which takes no branch on the data."""
    code = source.code
    with source.each_vector(RUN) as (row, column, count):
        count = count.min(RUN)
        words, own = (
            source.load(row, column, count, RUN).bits.to(UINT32),
            indices.load(row, column, count, RUN),
        )
        keys = _keys(words, source.dtype)
        ranks = code.cell(_ranks(keys, count))
        # Values that tie share the first of their ranks, so the sum of the ranks falls short.
        total = where(first_lanes(count, RUN), ranks.get(), 0).reduce("add").to(INT64)
        with code.when(total * 2 != count * (count - 1)):
            by_index = _ranks((own ^ INT32.highest).view(INT32), count, code.lanes(range(RUN), INT32))
            ranks.set(_ranks(keys, count, by_index))
        records = code.spill(words.shuffle([k // 2 + k % 2 * RUN for k in range(2 * RUN)], own))
        places, target = code.spill(ranks.get()), out.at(row, 0).element(column, UINT64)
        with code.count(count) as lane:
            place = places.element(lane, INT32).load(INT32)
            target.element(place, UINT64).store(records.element(lane, UINT64).load(UINT64))


def _ranks(keys: Lanes, count: Lanes, ties: Lanes | None = None) -> Lanes:
    """For each lane, how many of the first `count` have a greater key, or an equal one and a lower tie."""
    code = Code.of(keys)
    ranks, spilled = code.cell(keys.like(0).broadcast(RUN)), code.spill(keys)
    spilled_ties = None if ties is None else code.spill(ties)
    with code.count(count) as lane:
        key = spilled.element(lane, INT32).load(INT32)
        precedes = key > keys
        if ties is not None and spilled_ties:
            precedes |= (key == keys) & (spilled_ties.element(lane, INT32).load(INT32) < ties)
        ranks.set(ranks.get() + precedes.to(INT32))
    return ranks.get()


# Merging.
#
# A merge works on tags: a record's key above the complement of its position, so that no two are equal and
# the earlier record wins a tie. Tags are positive FP64s, for which every CPU has vector min and max.


def merge_scratch_bytes(records: int) -> int:
    """The workspace for merging this many records: a copy of them, and padded tags for each round."""
    return 4 * _area_bytes(records)


def _area_bytes(records: _Count) -> _Count:
    return (records + MERGED_LISTS * _PADDING) * RECORD_BYTES


@with_dataflow(Dataflow(Dependence.ROW, run=MERGED_LISTS))
def merge_blocks(out: View, source: View, length: Lanes, workspace: View) -> None:
    """Merge each four consecutive blocks of `length` columns."""
    group, one = length * MERGED_LISTS, source.rows.like(1)
    with source.code.count(source.columns / group) as index:
        blocks = [source.part(0, index * group + length * k, one, length) for k in range(MERGED_LISTS)]
        _merge(out.part(0, index * group, one, group), blocks, workspace.start, stops_early=False)


@with_dataflow(ROW)
def merge_lists(out: View, *arguments: View, stops_early: bool) -> None:
    """Merge the lists that precede the workspace, and keep as many records as `out` holds."""
    _merge(out, arguments[:-1], arguments[-1].start, stops_early)


def _merge(out: View, lists: Sequence[View], scratch: Pointer, stops_early: bool) -> None:
    """With `stops_early`, the output ends with the first record that is the last of its list."""
    code = out.code
    counts = [each.columns / (RECORD_BYTES // each.dtype.size) for each in lists]
    area = _area_bytes(sum(counts[1:], counts[0]))
    records, here = scratch, scratch + area

    pending, done, floor = [], code.lanes(0, INT64), code.lanes(0, INT64)
    for number, (each, count) in enumerate(zip(lists, counts, strict=True)):
        records.element(done, UINT64).copy_from(each.start, count * RECORD_BYTES)
        tags = here.element(done + number * _PADDING, FP64)
        code.call_shared(_tag, None, tags, records, done, count, dtype=each.dtype)
        if stops_early:  # An empty list has only padding, which stops nothing.
            floor = floor.max(tags.element((count - 1).max(0), INT64).load(INT64))
        pending.append((tags, count))
        done += count

    while len(pending) > 1:
        here += area
        merged, target = [], here
        for (a, a_count), (b, b_count) in zip(pending[::2], pending[1::2], strict=False):
            code.call_shared(_merge_two, None, target, a, b, a_count + b_count)
            merged.append((target, a_count + b_count))
            target = target.element(a_count + b_count + _PADDING, FP64)
        pending = merged + pending[2 * len(merged) :]

    end = code.label()
    with code.count(out.columns / (RECORD_BYTES // out.dtype.size)) as place:
        tag = pending[0][0].element(place, INT64).load(INT64)
        if stops_early:
            code.jump_if(tag < floor, end)
        out.start.element(place, UINT64).store(records.element(~tag & _LAST_POSITION, UINT64).load(UINT64))
    code.place(end)


def _tag(tags: Pointer, records: Pointer, first: Lanes, count: Lanes, *, dtype: DType) -> None:
    """Tag `count` records from position `first`, and pad the list.

    A tag has the lowest key so far, which in a sorted list is the record's own. So tags always descend, and
    an unsorted list merges as it would by taking the largest head each time.
    """
    code = tags.code
    lowest = code.cell(code.lanes(INT32.highest, INT32))
    with code.count(count, _BLOCK) as done:
        keys = _keys(records.element(first + done, UINT64).load(UINT64, _BLOCK).to(UINT32), dtype)
        for distance in (1, 2, 4, 8):
            keys = keys.min(keys.shuffle([max(lane - distance, 0) for lane in range(_BLOCK)]))
        keys = keys.min(lowest.get())
        lowest.set(keys[_BLOCK - 1])
        places = _LAST_POSITION - (first + done) - code.lanes(range(_BLOCK), INT64)
        tags.element(done, FP64).store((keys.to(INT64) << _POSITION_BITS) + places + (1 << 62))
    tags.element(count, FP64).fill(0, _PADDING * FP64.size)


def _merge_two(out: Pointer, a: Pointer, b: Pointer, count: Lanes) -> None:
    """Merge two padded lists of `count` tags in all, a block at a time, and pad the result.

    Inoue et al., "AA-Sort" (2007): merge the block that is held with the one whose head is greater, output
    the upper half, and hold the lower.
    """
    code = out.code
    cursors = code.cell(a.address), code.cell(b.address)

    def take() -> Lanes:
        ours, theirs = (cursor.get() for cursor in cursors)
        # A mask, because LLVM would turn a select into a branch, which the data makes unpredictable.
        is_ours = Pointer.at(theirs).load(INT64) - Pointer.at(ours).load(INT64) >> 63
        cursors[0].set(ours + (is_ours & _BLOCK * FP64.size))
        cursors[1].set(theirs + (~is_ours & _BLOCK * FP64.size))
        return Pointer.at(theirs + (ours - theirs & is_ours)).load(FP64, _BLOCK)

    held = code.cell(take())
    with code.count(count, _BLOCK) as done:
        ours, theirs = held.get(), take().shuffle(range(_BLOCK - 1, -1, -1))
        out.element(done, FP64).store(_bitonic_sorted(ours.max(theirs)))
        held.set(_bitonic_sorted(ours.min(theirs)))
    out.element(count, FP64).fill(0, _PADDING * FP64.size)


def _bitonic_sorted(x: Lanes) -> Lanes:
    """Batcher's network, which puts 16 lanes that rise and fall once into descending order.

    It works on vectors of four, and pairs lanes by exchanges that are one instruction each on x86.
    """
    a, b, c, d = (x.shuffle(range(start, start + 4)) for start in range(0, _BLOCK, 4))
    (a, c), (b, d) = _ordered(a, c), _ordered(b, d)
    result: list[Lanes] = []
    for pair in (_ordered(a, b), _ordered(c, d)):
        by_halves = _ordered(*_exchanged(*pair, 2))
        by_lanes = _ordered(*_exchanged(*by_halves, 1))
        result += _exchanged(*_exchanged(*by_lanes, 1), 2)
    return concatenate(result)


def _ordered(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    return a.max(b), a.min(b)


def _exchanged(a: Lanes, b: Lanes, distance: int) -> tuple[Lanes, Lanes]:
    """Swap each lane of `b` whose number lacks the bit `distance` with the lane of `a` that has it."""
    lower = [lane + 4 - distance if lane & distance else lane for lane in range(4)]
    first, second = a.shuffle(lower, b), a.shuffle([lane + distance for lane in lower], b)
    # The fence stops LLVM from joining two exchanges into slower, general shuffles.
    return first.intrinsic("arithmetic.fence"), second.intrinsic("arithmetic.fence")
