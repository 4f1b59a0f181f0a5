"""Atomics of different warps, or blocks, that meet on one element.

Each atomic site has a table with an entry for each element: which warp updated it, and how often. To keep
the cost low, a warp records only the element of its first active lane. The sums that result are the same in
whatever order the warps come.
"""

from __future__ import annotations

import numpy as np

from simtemu.codegen.code import Pointer
from simtemu.codegen.lanes import Lanes, where
from simtemu.ir import nodes as n
from simtemu.ir.types import INT64
from simtemu.lowering.events import Place
from simtemu.numerics.atomics import compare_and_swap_loop
from simtemu.passes.analyses.addresses import byte_range, parameters_behind
from simtemu.runtime.tooling import Run
from simtemu.tools.profiler.instrumentation.slots import Layout, Slots
from simtemu.tools.profiler.instrumentation.threads import Counts, increase, keep_highest

# An entry, from its low bits up: the number of updates, the warp, and the block and core.
_COUNT_BITS, _WARP_BITS = 37, 7
_SEVERAL_WARPS = (1 << _WARP_BITS) - 1
_MOST_ENTRIES = 1 << 26


def new_tables(run: Run, buffer: n.Buffer) -> Counts:
    """One table for GM. For a tile, one for each worker. Only the pages that are touched take memory."""
    if buffer.space.is_on_chip:
        size = len(byte_range(run.program, buffer))
    else:
        parameters = parameters_behind(run.program, buffer)
        size = max((each.size for each in run.memories if each.parameter in parameters), default=0)
    entries = min(1 << max(size // buffer.dtype.size - 1, 0).bit_length(), _MOST_ENTRIES)
    return np.zeros((run.workers if buffer.space.is_on_chip else 1, entries), np.int64)


def enter(place: Place, slots: Slots, buffer: n.Buffer, offset: Lanes) -> None:
    element = (place.lanes(buffer.address) >> (buffer.dtype.size.bit_length() - 1)) + offset
    arguments = element, place.block * n.MOST_CORES + place.core << _WARP_BITS | place.warp, slots.start
    place.code.call_outlined(
        _enter, None, *arguments, layout=slots.layout, is_on_chip=buffer.space.is_on_chip
    )


def _enter(element: Lanes, warp: Lanes, site: Pointer, *, layout: Layout, is_on_chip: bool) -> None:
    slots = Slots(site, layout)
    entry = Pointer.at(slots["table"].load(INT64)).element(element & slots["table mask"].load(INT64), INT64)

    def decoded(word: Lanes) -> tuple[Lanes, Lanes]:
        owner, count = word >> _COUNT_BITS, word & (1 << _COUNT_BITS) - 1
        if is_on_chip:  # Another block or core left its entries behind, and had a tile of its own.
            count = where(owner >> _WARP_BITS == warp >> _WARP_BITS, count, 0)
        return owner, count

    def updated(word: Lanes) -> Lanes:
        owner, count = decoded(word)
        return where((count == 0) | (owner == warp), warp, warp | _SEVERAL_WARPS) << _COUNT_BITS | count + 1

    if is_on_chip:
        entry.store(updated(old := entry.load(INT64)))
    else:
        old = compare_and_swap_loop(entry, INT64, updated)
    owner, count = decoded(old)
    with site.code.when((count != 0) & (owner != warp)):
        # Once a second warp has come, every update but the element's first counts as waiting.
        increase(slots["waiting warps"], where(owner & _SEVERAL_WARPS == _SEVERAL_WARPS, 1, count))
        keep_highest(slots["most on one element"], count + 1)
