"""Per-thread counts, kept per warp for as long as possible.

A warp's record holds a mask, and counts that apply to every lane of that mask. Only when the mask changes
are they added to a row with a count for each lane, which the warp then takes from a pool. So a warp that
never diverges costs a few scalar additions and a few bytes, and the host expands what it is asked for.

A block that is not covered counts in spare records. When it ends, they are reduced to a summary and cleared.
"""

from __future__ import annotations

import pickle
import zlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from simtemu.codegen.code import Pointer, lowest_bit
from simtemu.codegen.lanes import Lanes, where
from simtemu.codegen.records import WORD, Record, Word
from simtemu.ir.types import BOOL, INT64, UINT32, WARP_SIZE, warps_of

Counts = NDArray[np.int64]


class _WarpHeader(Record):
    """Begins a warp's record. A word for each counter follows: its count since the mask last changed."""

    inactive = Word()
    """The complement of the mask, so that a zeroed record means a full warp."""
    row = Word()
    """The number of the warp's row in the pool, from 1, or 0 if it has none."""


class _RowPool(Record):
    taken = Word()
    rows = Word()


class BlockSummary(Record):
    """One counter, over the threads of one block."""

    least = Word()
    most = Word()
    thread = Word()
    """The first that has the most."""
    total = Word()
    warp_total = Word()
    """The sum of each warp's highest count."""


def record_size(counters: int) -> int:
    return _WarpHeader.SIZE + WORD * counters


@dataclass(frozen=True)
class WarpRecord:
    """One warp's record, as the emitted code updates it."""

    record: Pointer
    pool: Pointer
    counters: int

    def add(self, mask: Lanes, amounts: Mapping[int, int]) -> None:
        """Adds to the counters at these positions, for each lane of the mask."""
        code, header = self.record.code, _WarpHeader.of(self.record)
        with code.when(header.inactive.to(UINT32) != ~mask, likely=False):
            code.call_outlined(_change_mask, None, self.record, self.pool, mask, counters=self.counters)
        for position, amount in amounts.items():
            increase(header[_WarpHeader.WORDS + position], amount)


def increase(count: Pointer, amount: Lanes | int) -> None:
    count.store(count.load(INT64) + count.code.lanes(amount, INT64).to(INT64))


def keep_highest(slot: Pointer, value: Lanes) -> None:
    slot.store(slot.load(INT64).max(value))


def _change_mask(record: Pointer, pool: Pointer, mask: Lanes, *, counters: int) -> None:
    """Move the counts that are pending for the old mask into the warp's row, and note the new mask."""
    code, header = record.code, _WarpHeader.of(record)
    old_mask = ~header.inactive.to(UINT32)
    header.inactive = ~mask
    with code.count(counters) as position:
        shared = header[_WarpHeader.WORDS + position]
        amount = shared.load(INT64)
        with code.when(amount != 0):
            lanes = _row(header, _RowPool.of(pool), counters).element(position * WARP_SIZE, INT64)
            lanes.store(lanes.load(INT64, WARP_SIZE) + where(old_mask.view(BOOL), amount, 0))
            shared.store(amount.like(0))


def _row(header: _WarpHeader, pool: _RowPool, counters: int) -> Pointer:
    """The warp's row, which it takes from the pool and clears on first use."""
    code, size = header.code, counters * WARP_SIZE * WORD
    with code.when(header.row == 0):
        taken = pool[_RowPool.taken].update_shared("add", code.lanes(1, INT64), "monotonic")
        header.row = taken + 1
        Pointer.at(pool.rows + taken * size).fill(0, size)
    return Pointer.at(pool.rows + (header.row - 1) * size)


def summarize(records: Pointer, pool: Pointer, summaries: Pointer, *, counters: int, threads: int) -> None:
    """Fill a zeroed `BlockSummary` for each counter from a block's records, and clear their counts."""
    code = records.code
    with code.count(counters) as position, code.count(warps_of(threads)) as warp:
        summary = BlockSummary.of(summaries + position * BlockSummary.SIZE)
        header = _WarpHeader.of(records + warp * record_size(counters))
        shared, size = header[_WarpHeader.WORDS + position], (threads - warp * WARP_SIZE).min(WARP_SIZE)
        amount = shared.load(INT64)
        shared.store(amount.like(0))

        def include(least: Lanes, most: Lanes, lane: Lanes | int, total: Lanes) -> None:
            summary.least = where(warp == 0, least, summary.least.min(least))
            summary.thread = where(most > summary.most, warp * WARP_SIZE + lane, summary.thread)
            summary.most = summary.most.max(most)
            summary.total += total
            summary.warp_total += most

        has_diverged = (header.inactive.to(UINT32) != 0) | (header.row != 0)
        with code.when(~has_diverged):
            include(amount, amount, 0, amount * size)
        with code.when(has_diverged):
            counts = code.cell(where((~header.inactive.to(UINT32)).view(BOOL), amount, 0))
            with code.when(header.row != 0):
                row = _row(header, _RowPool.of(pool), counters).element(position * WARP_SIZE, INT64)
                counts.set(counts.get() + row.load(INT64, WARP_SIZE))
                row.fill(0, WARP_SIZE * WORD)
            lanes, most = counts.get(), counts.get().reduce("max")
            least = where(code.lanes(range(WARP_SIZE), INT64) < size, lanes, most).reduce("min")
            include(least, most, lowest_bit((lanes == most).view(UINT32)).to(INT64), lanes.reduce("add"))


class ThreadCounts:
    """The host's arrays: records for `covered` blocks, and for `spare` more, which the other blocks share."""

    def __init__(self, blocks: int, covered: int, spare: int, threads: int, counters: int) -> None:
        self.threads, self._covered = threads, covered
        layout = np.dtype([("header", _WarpHeader.numpy_dtype()), ("shared", np.int64, (counters,))])
        self.records = np.zeros((covered + spare, warps_of(threads)), layout)
        self.summaries = np.zeros((blocks if spare else 0, counters), BlockSummary.numpy_dtype())
        """By block and counter. Only blocks that are not covered fill theirs."""
        # Enough for every warp, but only the rows that are taken are ever backed by memory.
        self._rows = np.empty((self.records.size, counters, WARP_SIZE), np.int64)
        self.pool = np.zeros((), _RowPool.numpy_dtype())
        self.pool["rows"] = self._rows.ctypes.data

    def finish(self) -> int:
        """Frees the rows that no warp took, and gives the bytes that remain."""
        self._rows.resize((int(self.pool["taken"]), *self._rows.shape[1:]), refcheck=False)
        return self.records.nbytes + self._rows.nbytes + self.summaries.nbytes

    def unpacked(self) -> ThreadCounts:
        return self

    def expanded(self, position: int) -> Counts:
        """One counter, as [covered blocks, threads]."""
        records = self.records[: self._covered].ravel()
        inactive, row = (records["header"][name].copy() for name in ("inactive", "row"))
        counts: Counts = records["shared"][:, position].repeat(WARP_SIZE).reshape(-1, WARP_SIZE)
        partial, diverged = np.flatnonzero(inactive), np.flatnonzero(row)
        on = (~inactive[partial]).astype("<u4")[:, None].view(np.uint8)
        counts[partial] *= np.unpackbits(on, axis=-1, bitorder="little")
        counts[diverged] += self._rows[row[diverged] - 1, position]
        return counts.reshape(self._covered, warps_of(self.threads) * WARP_SIZE)[:, : self.threads]


class CompressedCounts:
    """Most counts are small and alike, so this takes a fraction of the memory."""

    def __init__(self, counts: ThreadCounts) -> None:
        self._data = zlib.compress(pickle.dumps(counts), level=1)

    def unpacked(self) -> ThreadCounts:
        counts: ThreadCounts = pickle.loads(zlib.decompress(self._data))
        return counts
