"""Picks the loops that run faster one lane at a time.

When each thread walks a row of its own, lock-step touches 32 distant places at every step. Lane by lane,
the same loop streams through memory. If its iterations are independent too, 32 of them become the lanes.

Legality. Lane by lane, all iterations of one lane come before any of the next, so:
1. Nothing in the loop involves other lanes: no collective, atomic, barrier, fence, message or suspension.
2. No byte that one lane stores is loaded or stored by another. That goes for each store paired with itself
   too. Two accesses pass if they are to different memory, or are to the same element of disjoint rows.
3. To spread iterations over the lanes, the loop also carries no variable, has one exit and no inner loop.
"""

from __future__ import annotations

import math
from itertools import combinations_with_replacement, pairwise

from simtemu.ir import nodes as n
from simtemu.ir.types import WARP_SIZE
from simtemu.lowering.analysis import Analysis
from simtemu.lowering.waiting import Waiting

_SHORTEST_SPREAD = 8
_CROWDED_PITCH = 2048
_COOPERATIVE = n.Collective | n.Atomic | n.Barrier | n.Fence | n.Message


class LaneLoops:
    def __init__(self, analysis: Analysis, waiting: Waiting, arguments_overlap: bool) -> None:
        self.analysis = analysis
        self.waiting = waiting
        self.structure = analysis.structure
        self.arguments_overlap = arguments_overlap
        self.chosen: dict[n.Scope, bool] = {}
        """The loops' "break" scopes, each with whether its iterations are spread over the lanes."""
        self.apart: set[tuple[int, int]] = set()
        for node in self.structure.program.nodes:
            if isinstance(node, n.Loop) and (launch := self.structure.launch_of(node)):
                self.launch = launch
                if counting := analysis.counting(node):
                    self._consider(node, *counting)

    def _consider(self, loop: n.Loop, counter: n.Value, step: int | None) -> None:
        structure = self.structure
        scope = structure.parent[loop]
        assert isinstance(scope, n.Scope)
        if structure.escapes(scope) or any(outer in self.chosen for outer in structure.ancestors(scope)):
            return
        body = structure.inside(loop)
        if self.waiting.stops_within(scope) or any(isinstance(node, _COOPERATIVE) for node in body):
            return
        accesses = [node for node in body if isinstance(node, n.Access)]
        streams = self._streams(accesses, counter, step)
        if not streams or (apart := self._independence(accesses, loop)) is None:
            return
        spread = loop.counter is not None and self._can_spread(loop, loop.counter, body)
        # One lane at a time computes 32 times less per instruction, so lock-step must be doing badly.
        light = all(
            node.routine.startswith(("arithmetic.", "casts.")) for node in body if isinstance(node, n.Apply)
        )
        if spread or (light and (scope in self.analysis.divergent or any(map(self._thrashes, streams)))):
            self.chosen[scope] = spread
            self.apart |= apart

    def _streams(self, accesses: list[n.Access], counter: n.Value, step: int | None) -> list[n.Access]:
        """The accesses that run along the loop, if they outnumber those that run across the warp."""
        along, across = [], 0
        for access in accesses:
            pace = self.analysis.pace(access.offset, counter)
            lanes = self.analysis.of(access.offset, self.launch)
            if lanes.offsets is None or max(lanes.offsets) - min(lanes.offsets) >= 4 * WARP_SIZE:
                if pace and step and abs(pace * step) <= 2:
                    along.append(access)
            elif not lanes.is_uniform:
                across += pace != 0
        return along if len(along) > across else []

    def _thrashes(self, access: n.Access) -> bool:
        """Whether the lanes' rows fall into too few sets of the CPU's cache to stay there."""
        offsets = self.analysis.of(access.offset, self.launch).offsets
        return offsets is not None and math.gcd(*offsets) * access.buffer.dtype.size % _CROWDED_PITCH == 0

    def _in_place(self, one: n.Access, other: n.Access, loop: n.Loop) -> bool:
        """Whether both are to one element, which no other lane or iteration touches."""
        same = n.same_value(one.offset, other.offset) and n.same_value(
            one.buffer.address, other.buffer.address
        )
        if not (same and loop.counter and one.buffer.dtype is other.buffer.dtype):
            return False
        offsets, pace = (
            self.analysis.of(one.offset, self.launch).offsets,
            self.analysis.pace(one.offset, loop.counter),
        )
        start, stop, step = (self.analysis.of(each, self.launch) for each in loop.counter.operands())
        if not (offsets and pace and start.is_uniform and step.constant):
            return False
        reach = (stop.each.high - 1 - start.each.low) // step.constant * step.constant * abs(pace)
        # Induction strides see through 32-bit arithmetic, so rows 2^32 apart might be the same row.
        if step.constant < 1 or max(offsets) - min(offsets) + reach >= 1 << 32:
            return False
        return all(high - low > reach for low, high in pairwise(sorted(offsets)))

    def _independence(self, accesses: list[n.Access], loop: n.Loop) -> set[tuple[int, int]] | None:
        """The parameters that must not overlap for no lane to see another's store, or None if one could."""
        apart = set()
        for one, other in combinations_with_replacement(accesses, 2):
            spaces = {one.buffer.space, other.buffer.space}
            if len(spaces) > 1 or not (isinstance(one, n.Store) or isinstance(other, n.Store)):
                continue
            if self._in_place(one, other, loop):
                continue
            if spaces == {n.Space.UB}:
                (a, a_end), (b, b_end) = self._extent(one.buffer), self._extent(other.buffer)
                if a < b_end and b < a_end:
                    return None
                continue
            ours, theirs = (self.structure.program.parameters_behind(each.buffer) for each in (one, other))
            if self.arguments_overlap or ours & theirs or not (ours and theirs):
                return None
            apart |= {(min(a, b), max(a, b)) for a in ours for b in theirs}
        return apart

    def _extent(self, buffer: n.Buffer) -> tuple[int, int]:
        address, size = (self.analysis.of(each, self.launch).each for each in (buffer.address, buffer.size))
        return address.low, address.high + size.high * buffer.dtype.size

    def _can_spread(self, loop: n.Loop, counter: n.Counter, body: list[n.Node]) -> bool:
        start, stop, step = (self.analysis.of(each, self.launch).each for each in counter.operands())
        carried = any(isinstance(node, n.Get) and node.variable in loop.variables for node in body)
        if carried or len(self.structure.exits(loop)) > 1 or any(isinstance(node, n.Loop) for node in body):
            return False
        if not (step.constant and 0 < step.low < 1 << 30 and start.high < 1 << 62):
            return False
        return stop.high - start.low >= _SHORTEST_SPREAD * step.low
