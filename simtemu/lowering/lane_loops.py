"""Picks the loops that run faster one lane at a time.

When each thread walks a row of its own, lock-step touches 32 distant places at every step. Lane by lane,
the same loop streams through memory. If its iterations are independent too, 32 of them become the lanes.
"""

from __future__ import annotations

from itertools import combinations

from simtemu.ir import nodes as n
from simtemu.ir.types import WARP_SIZE
from simtemu.lowering.analysis import Analysis
from simtemu.lowering.waiting import Waiting

_SHORTEST_SPREAD = 8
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
            if isinstance(node, n.Loop) and node.counter and (launch := self.structure.launch_of(node)):
                self.launch = launch
                self._consider(node, node.counter)

    def _consider(self, loop: n.Loop, counter: n.Counter) -> None:
        structure = self.structure
        scope = structure.parent[loop]
        assert isinstance(scope, n.Scope)
        if structure.escapes(scope) or any(outer in self.chosen for outer in structure.ancestors(scope)):
            return
        body = structure.inside(loop)
        if self.waiting.stops_within(scope) or any(isinstance(node, _COOPERATIVE) for node in body):
            return
        accesses = [node for node in body if isinstance(node, n.Access)]
        if not self._streams(accesses, counter) or (apart := self._independence(accesses)) is None:
            return
        spread = self._can_spread(loop, counter, body)
        # One lane at a time computes 32 times less per instruction, which only idle lanes make up for.
        light = all(
            node.routine.startswith(("arithmetic.", "casts.")) for node in body if isinstance(node, n.Apply)
        )
        if spread or (light and scope in self.analysis.divergent):
            self.chosen[scope] = spread
            self.apart |= apart

    def _streams(self, accesses: list[n.Access], counter: n.Counter) -> bool:
        """Whether more accesses run along the loop than across the warp."""
        step = self.analysis.of(counter.step, self.launch).constant
        along = across = 0
        for access in accesses:
            pace = self.analysis.pace(access.offset, counter)
            lanes = self.analysis.of(access.offset, self.launch)
            if lanes.offsets is None or max(lanes.offsets) - min(lanes.offsets) >= 4 * WARP_SIZE:
                along += bool(pace and step and abs(pace * step) <= 2)
            elif not lanes.is_uniform:
                across += pace != 0
        return along > across

    def _independence(self, accesses: list[n.Access]) -> set[tuple[int, int]] | None:
        """The parameters that must not overlap for no lane to see another's store, or None if one could."""
        apart = set()
        for one, other in combinations(accesses, 2):
            spaces = {one.buffer.space, other.buffer.space}
            if len(spaces) > 1 or not (isinstance(one, n.Store) or isinstance(other, n.Store)):
                continue
            if spaces == {n.Space.UB}:
                (a, a_end), (b, b_end) = self._extent(one.buffer), self._extent(other.buffer)
                if a < b_end and b < a_end:
                    return None
                continue
            ours, theirs = (self.structure.program.parameters_behind(each.buffer) for each in (one, other))
            if self.arguments_overlap or ours & theirs:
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
