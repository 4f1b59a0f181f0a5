"""Emits the counting, and lays out the memory that it counts in.

Each worker has its own line counters and each block its own thread counters, so nothing is shared and
the sums are the same for any schedule.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from simtemu.codegen.code import Code, Pointer, lowest_bit
from simtemu.codegen.lanes import Lanes, where
from simtemu.codegen.records import WORD, Record, Word
from simtemu.ir import nodes as n
from simtemu.ir.types import INT32, INT64, MAX_THREADS, UINT32, WARP_SIZE, warps_of
from simtemu.lowering.events import Observer, Place
from simtemu.numerics.warp import count_bits
from simtemu.runtime.tooling import Run
from simtemu.tools.profiler.counts import Measurement
from simtemu.tools.profiler.instrumentation import accesses
from simtemu.tools.profiler.instrumentation.losses import losses
from simtemu.tools.profiler.instrumentation.threads import (
    CompressedCounts,
    ThreadCounts,
    WarpRecord,
    increase,
    record_size,
)
from simtemu.tools.profiler.plan import FIRST_USE, LATEST, FunctionPlan, ProfilerPlan, Site

MAX_COVERED_THREADS = 1 << 22


class FunctionState(Record):
    """Where one SIMT function's counts go. The state of a launch is an array of these."""

    slots = Word()
    """The address of each worker's line counters."""
    records = Word()
    """The address of the warps' records: a row for each covered block, then a spare row for each worker."""
    pool = Word()
    row_of_block = Word()
    """The address of an INT32 for each block: its row, or `covered` if it has none."""
    covered = Word()


class _BlockScratch(Record):
    """The running function's addresses, advanced to this worker's slots and this block's records."""

    slots = Word()
    records = Word()
    pool = Word()
    launches_begun = Word()


class FunctionMemory:
    """What the launches of one function count in, during one host launch."""

    def __init__(self, function: FunctionPlan, run: Run, wanted: NDArray[np.int64]) -> None:
        self._function, self._blocks = function, run.blocks
        self._covered = wanted[: MAX_COVERED_THREADS // function.threads]
        self._truncated = len(self._covered) < len(wanted)
        covered = len(self._covered)
        self._row_of_block = np.full(run.blocks, covered, np.int32)
        self._row_of_block[self._covered] = np.arange(covered)
        self._slots = np.zeros((run.workers, _slots_per_worker(function)), np.int64)
        self._threads = ThreadCounts(covered, run.workers, function.threads, len(function.thread_counters))
        arrays = (self._slots, self._threads.records, self._threads.pool, self._row_of_block)
        self.state = (*(array.ctypes.data for array in arrays), covered)
        """The fields of its `FunctionState`."""

    def finish(self) -> int:
        """The launch is over. Gives the bytes that its per-thread counts take."""
        return self._threads.finish()

    def measurement(self, compress: bool) -> Measurement:
        threads = CompressedCounts(self._threads) if compress else self._threads
        return Measurement(
            self._function, self._blocks, self._covered, self._truncated, self._slots, [threads]
        )


def _slots_per_worker(function: FunctionPlan) -> int:
    # The gap keeps two workers off one cache line.
    return function.slot_count + 16


class ProfilerObserver(Observer):
    key = "profile"
    scratch_size = _BlockScratch.SIZE

    def __init__(self, plan: ProfilerPlan) -> None:
        self._plan = plan

    def begin_block(self, place: Place) -> None:
        self._scratch(place).launches_begun = 0

    def begin_launch(self, place: Place, node: n.Launch) -> None:
        function, scratch = self._plan.launched[node], self._scratch(place)
        state = FunctionState.of(place.tool_state(self) + function.number * FunctionState.SIZE)
        row = Pointer.at(state.row_of_block).element(place.block, INT32).load(INT32).to(INT64)
        row = where(row < state.covered, row, state.covered + place.worker)
        block_size = warps_of(function.threads) * record_size(len(function.thread_counters))
        scratch.slots = state.slots + place.worker * (_slots_per_worker(function) * WORD)
        scratch.records, scratch.pool = state.records + row * block_size, state.pool
        _keep_lowest(self._slot(place, FIRST_USE), (place.block << 44) + scratch.launches_begun)
        scratch.launches_begun += 1

    def on_statement(self, place: Place, node: n.Statement) -> None:
        self._arrive(place, node)

    def on_barrier(self, place: Place, node: n.Barrier) -> None:
        self._arrive(place, node)

    def on_branch(self, place: Place, node: n.If, taken: Lanes) -> None:
        if site := self._arrive(place, node):
            increase(
                self._slot(place, site.slots["divergent_branches"]), (taken != 0) & (taken != place.mask)
            )

    def on_access(self, place: Place, node: n.Access, done: Lanes) -> None:
        if site := self._arrive(place, node):
            for counter, amount in accesses.costs(place, node, done):
                increase(self._slot(place, site.slots[counter]), amount)

    def on_apply(self, place: Place, node: n.Apply) -> None:
        site = self._arrive(place, node)
        if not site or not site.slots:
            return
        function, warp = self._function(place), self._warp(place)
        first = min(site.slots.values())
        place.code.call_outlined(
            _count_losses,
            None,
            *(place.lanes(value).broadcast(WARP_SIZE) for value in (node.inputs[0], node)),
            place.mask,
            place.block * MAX_THREADS + place.warp * WARP_SIZE,
            self._slot(place, first),
            warp.record,
            warp.pool,
            mode=node.options["mode"],
            slots={name: slot - first for name, slot in site.slots.items()},
            counters=function.thread_counters,
        )

    def _arrive(self, place: Place, node: n.Node) -> Site | None:
        """Count the basic block that the node leads, if any. Returns its site, or None if it has none."""
        site = self._function(place).sites.get(node) if place.launch else None
        if site and site.basic_block and site.basic_block.leader is node:
            positions, mask = self._function(place).thread_counters, place.mask
            increase(self._slot(place, site.basic_block.slots["warps"]), 1)
            increase(self._slot(place, site.basic_block.slots["threads"]), count_bits(mask))
            self._warp(place).add(
                mask, {positions[name]: times for name, times in site.basic_block.events.items()}
            )
        return site

    def _function(self, place: Place) -> FunctionPlan:
        assert place.launch
        return self._plan.launched[place.launch]

    def _warp(self, place: Place) -> WarpRecord:
        counters, scratch = len(self._function(place).thread_counters), self._scratch(place)
        record = Pointer.at(scratch.records) + place.warp * record_size(counters)
        return WarpRecord(record, Pointer.at(scratch.pool), counters)

    def _slot(self, place: Place, slot: int) -> Pointer:
        return Pointer.at(self._scratch(place).slots).element(slot, INT64)

    def _scratch(self, place: Place) -> _BlockScratch:
        return _BlockScratch.of(place.tool_scratch(self))


def _count_losses(
    operand: Lanes,
    result: Lanes,
    mask: Lanes,
    first_thread: Lanes,
    site: Pointer,
    record: Pointer,
    pool: Pointer,
    *,
    mode: str,
    slots: dict[str, int],
    counters: dict[str, int],
) -> None:
    for loss, lanes in losses(operand, result, mode).items():
        lost = lanes.view(UINT32) & mask
        with Code.of(mask).when(lost != 0):
            increase(site.element(slots[loss], INT64), count_bits(lost))
            thread = first_thread + lowest_bit(lost).to(INT64)
            _keep_lowest(site.element(slots[f"first of {loss}"], INT64), thread)
            WarpRecord(record, pool, len(counters)).add(lost, {counters[loss]: 1})


def _keep_lowest(slot: Pointer, key: Lanes) -> None:
    slot.store(slot.load(INT64).max(LATEST - key))
