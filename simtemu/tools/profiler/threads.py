"""Per-thread counts, kept per warp for as long as possible.

A warp's record holds a mask and the counts that its lanes have earned together. Only when the mask changes
are they added to a row with a count for each lane, which the warp then takes from a pool. So a warp that
never diverges costs a few scalar additions and a few bytes, and the host expands what it is asked for.
"""

from __future__ import annotations

import pickle
import zlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from simtemu.codegen.code import Pointer
from simtemu.codegen.lanes import Lanes, where
from simtemu.ir.types import BOOL, INT32, INT64, UINT32, WARP_SIZE, warps_of

Counts = NDArray[np.int64]

# A record: the bits of the lanes that are off, so that zero is a full warp; its row's number from 1, or 0;
# and a count for each counter. The pool: how many rows are taken, and their address.
_OFF, _ROW, _SHARED = 0, 4, 8
_TAKEN, _ROWS = 0, 8


def record_size(counters: int) -> int:
    return _SHARED + INT64.size * counters


@dataclass(frozen=True)
class WarpRecord:
    """The compiled code's side."""

    record: Pointer
    pool: Pointer
    counters: int

    def add(self, mask: Lanes, amounts: Mapping[int, int]) -> None:
        """Adds to the counters at these positions, for each lane of the mask."""
        code = self.record.code
        with code.when((self.record + _OFF).load(UINT32) != ~mask, likely=False):
            code.call_outlined(_change_mask, None, self.record, self.pool, mask, counters=self.counters)
        for position, amount in amounts.items():
            increase((self.record + _SHARED).element(position, INT64), amount)


def increase(count: Pointer, amount: Lanes | int) -> None:
    count.store(count.load(INT64) + count.code.lanes(amount, INT64).to(INT64))


def _change_mask(record: Pointer, pool: Pointer, mask: Lanes, *, counters: int) -> None:
    code = record.code
    earners = ~(record + _OFF).load(UINT32)
    (record + _OFF).store(~mask)
    with code.count(counters) as position:
        shared = (record + _SHARED).element(position, INT64)
        amount = shared.load(INT64)
        with code.when(amount != 0):
            lanes = _row(record, pool, counters).element(position * WARP_SIZE, INT64)
            lanes.store(lanes.load(INT64, WARP_SIZE) + where(earners.view(BOOL), amount, 0))
            shared.store(amount.like(0))


def _row(record: Pointer, pool: Pointer, counters: int) -> Pointer:
    code, size = record.code, counters * WARP_SIZE * INT64.size

    def numbered() -> Pointer:
        return Pointer.at((pool + _ROWS).load(INT64)) + ((record + _ROW).load(INT32).to(INT64) - 1) * size

    with code.when((record + _ROW).load(INT32) == 0):
        taken = (pool + _TAKEN).update_shared("add", code.lanes(1, INT64), "monotonic")
        (record + _ROW).store((taken + 1).to(INT32))
        numbered().fill(0, size)
    return numbered()


class ThreadCounts:
    """The host's side. `spare` more blocks of records take the counts of blocks that nobody asked about."""

    def __init__(self, blocks: int, spare: int, threads: int, counters: int) -> None:
        self.blocks, self.threads = blocks, threads
        layout = np.dtype([("off", np.uint32), ("row", np.int32), ("shared", np.int64, (counters,))])
        self.records = np.zeros((blocks + spare, warps_of(threads)), layout)
        # Enough for every warp, but only the rows that are taken are ever backed by memory.
        self._rows = np.empty((self.records.size, counters, WARP_SIZE), np.int64)
        self.pool = np.array([0, self._rows.ctypes.data], np.int64)

    def finish(self) -> int:
        """Frees the rows that no warp took, and gives the bytes that remain."""
        self._rows.resize((self.pool[0], *self._rows.shape[1:]), refcheck=False)
        return self.records.nbytes + self._rows.nbytes

    def expanded(self, position: int) -> Counts:
        """One counter, as [blocks, threads]."""
        records = self.records[: self.blocks]
        counts: Counts = np.empty((*records.shape, WARP_SIZE), np.int64)
        counts[:] = records["shared"][..., position, None]
        partial = records["off"] != 0
        on = (~records["off"][partial]).astype("<u4")[:, None].view(np.uint8)
        counts[partial] *= np.unpackbits(on, axis=-1, bitorder="little")
        diverged = records["row"] > 0
        counts[diverged] += self._rows[records["row"][diverged] - 1, position]
        return counts.reshape(self.blocks, records.shape[1] * WARP_SIZE)[:, : self.threads]


class CompressedCounts:
    """Most counts are small and alike, so this takes a fraction of the memory."""

    def __init__(self, counts: ThreadCounts) -> None:
        self._data = zlib.compress(pickle.dumps(counts), level=1)

    def expanded(self, position: int) -> Counts:
        counts: ThreadCounts = pickle.loads(zlib.decompress(self._data))
        return counts.expanded(position)
