"""Hands each event of the lowering to the checks that it concerns."""

from __future__ import annotations

from collections.abc import Callable

from simtemu.codegen.lanes import Lanes
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.lowering.events import Observer, Place
from simtemu.tools.sanitizer.instrumentation import flags, races, uninitialized, values
from simtemu.tools.sanitizer.instrumentation.probe import Probe, ScratchLayout, lane_bits
from simtemu.tools.sanitizer.layout import Problem
from simtemu.tools.sanitizer.plan import SanitizerPlan


class SanitizerObserver(Observer):
    key = "sanitizer"

    def __init__(self, plan: SanitizerPlan) -> None:
        self._plan, self._parts = plan, ScratchLayout(plan)
        self.scratch_size = self._parts.size

    def _probe(self, place: Place) -> Probe:
        return Probe(place, self, self._plan, self._parts)

    def begin_block(self, place: Place) -> None:
        at = self._probe(place)
        at.scratch.fill(0, self._parts.zeroed)
        races.begin_block(at)

    def end_block(self, place: Place) -> None:
        at = self._probe(place)
        races.end_block(at)
        if self._plan.groups:
            uninitialized.end_block(at)

    def begin_launch(self, place: Place, node: n.Launch) -> None:
        races.block_barrier(self._probe(place))

    def end_launch(self, place: Place, node: n.Launch) -> None:
        races.block_barrier(self._probe(place))

    def on_statement(self, place: Place, node: n.Statement) -> None:
        if node in self._plan.ticking:
            races.tick(self._probe(place))

    def on_apply(self, place: Place, node: n.Apply) -> None:
        values.check_operation(self._probe(place), node)

    def before_store(self, place: Place, node: n.Store, inside: Callable[[], Lanes]) -> None:
        if node in self._plan.watched:
            races.access(self._probe(place), node, inside())

    def on_access(self, place: Place, node: n.Access, done: Lanes) -> None:
        at, needed = self._probe(place), done
        if isinstance(node, n.Load) and node.needed:
            # What Python would not have read cannot change the result, so it is no error.
            needed = done & lane_bits(place.lanes(node.needed))
            at.note(Problem.EAGER_READ, node, place.mask & ~done, lambda: [place.lanes(node.offset)])
        values.check_axes(at, node, done, needed)
        if not isinstance(node, n.Store):
            races.access(at, node, needed)
        if node.buffer.space.is_on_chip:
            uninitialized.access(at, node, needed)

    def before_tile_operation(self, place: Place, node: n.TileOperation) -> None:
        at = self._probe(place)
        for region in node.regions:
            if region.buffer.space is spaces.GM:
                races.keep_old_bytes(at, region)
            elif region.buffer.space.is_on_chip and region.effect is not n.Effect.WRITE:
                uninitialized.read_region(at, region)

    def on_tile_operation(self, place: Place, node: n.TileOperation) -> None:
        at = self._probe(place)
        for region in node.regions:
            if region.buffer.space is spaces.GM:
                races.access_region(at, region)
            elif region.buffer.space.is_on_chip and region.effect is not n.Effect.READ:
                uninitialized.write_region(at, region)

    def on_signal(self, place: Place, node: n.Signal) -> None:
        flags.signal(self._probe(place), node)

    def on_fence(self, place: Place, node: n.Fence) -> None:
        races.fence(self._probe(place), node)

    def on_barrier(self, place: Place, node: n.Barrier) -> None:
        if node.members:
            races.group_barrier(self._probe(place), node.members)
        elif node.scope == "grid":
            flags.arrive_at_barrier(self._probe(place), node)

    def on_release(self, place: Place, scope: str) -> None:
        leave = flags.leave_grid_barrier if scope == "grid" else flags.leave_block_barrier
        leave(self._probe(place))
