"""The memory that one host launch counts in.

Each worker has its own line counters and each block its own thread counters, so the sums are the same for
any schedule.
"""

from __future__ import annotations

import numpy as np

from simtemu.codegen.records import Record, Word
from simtemu.ir import nodes as n
from simtemu.passes.analyses.suspension import suspension
from simtemu.runtime.tooling import Run
from simtemu.tools.profiler.counts import Measurement
from simtemu.tools.profiler.instrumentation import contention
from simtemu.tools.profiler.instrumentation.threads import CompressedCounts, Counts, ThreadCounts
from simtemu.tools.profiler.plan import FunctionPlan, updated_by

MAX_COVERED_THREADS = 1 << 22


class FunctionState(Record):
    """Where one function's counts go. The state of a launch is an array of these."""

    slots = Word()
    """The address of each worker's line counters."""
    records = Word()
    """The address of the warps' records: a row for each covered block, and then the spare rows."""
    pool = Word()
    summaries = Word()
    row_of_block = Word()
    """The address of an INT32 for each block: its row, or -1 if it has none."""
    next_spare = Word()


class FunctionMemory:
    def __init__(self, function: FunctionPlan, run: Run, wanted: Counts) -> None:
        self._function, self._blocks = function, run.blocks
        self._covered = wanted[: MAX_COVERED_THREADS // function.threads]
        self._truncated = len(self._covered) < len(wanted)
        covered = len(self._covered)
        self._row_of_block = np.full(run.blocks, -1, np.int32)
        self._row_of_block[self._covered] = np.arange(covered)
        self._slots = np.zeros((run.workers, slots_per_worker(function)), np.int64)
        self._tables = self._contention_tables(run)
        # Each block that is under way needs a row. Blocks that wait may all be under way at once.
        spare = min(run.blocks - covered, run.blocks if suspension(run.program).blocks_wait else run.workers)
        counters = len(function.thread_counters)
        threads = self._threads = ThreadCounts(run.blocks, covered, spare, function.threads, counters)
        arrays = (self._slots, threads.records, threads.pool, threads.summaries, self._row_of_block)
        self.state = (*(array.ctypes.data for array in arrays), covered)
        """The fields of its `FunctionState`."""

    def _contention_tables(self, run: Run) -> list[Counts]:
        """Make the tables of each atomic site, and put their addresses in its slots."""
        made = []
        for node, site in self._function.sites.items():
            if "table" in site.slots and isinstance(node, n.Atomic | n.TileOperation):
                tables = contention.new_tables(run, updated_by(node).buffer)
                self._slots[:, site.slots["table"]] = [table.ctypes.data for table in tables]
                self._slots[:, site.slots["table mask"]] = tables.shape[1] - 1
                made.append(tables)
        return made

    def finish(self) -> int:
        """The launch is over. Gives the bytes that its per-thread counts take."""
        return self._threads.finish()

    def measurement(self, compress: bool) -> Measurement:
        threads = CompressedCounts(self._threads) if compress else self._threads
        return Measurement(
            self._function, self._blocks, self._covered, self._truncated, self._slots, [threads]
        )


def slots_per_worker(function: FunctionPlan) -> int:
    # The gap keeps two workers off one cache line.
    return function.slot_count + 16
