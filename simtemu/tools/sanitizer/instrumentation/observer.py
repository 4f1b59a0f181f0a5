"""Hands each event of the lowering to the checks that it concerns."""

from __future__ import annotations

from collections.abc import Callable

from simtemu.codegen.lanes import Lanes
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.lowering.events import Observer, Place
from simtemu.tools.sanitizer.instrumentation import flags, races, residency, values
from simtemu.tools.sanitizer.instrumentation.probe import Probe, ScratchLayout, lane_bits
from simtemu.tools.sanitizer.layout import Problem, SanitizerState
from simtemu.tools.sanitizer.plan import SanitizerPlan
from simtemu.tools.sanitizer.undefined import tracker
from simtemu.tools.sanitizer.undefined.origins import OriginTable
from simtemu.tools.sanitizer.undefined.shadows import Shadows, ShadowStore


class SanitizerObserver(Observer):
    key = "sanitizer"

    def __init__(self, plan: SanitizerPlan, store: ShadowStore) -> None:
        self._plan, self._parts = plan, ScratchLayout(plan)
        self._store = store
        self.scratch_size = self._parts.size + store.size

    def _probe(self, place: Place) -> Probe:
        return Probe(place, self, self._plan, self._parts)

    def _shadows(self, place: Place) -> Shadows:
        return Shadows(
            place,
            self._store,
            lambda core: place.tool_scratch(self, core) + self._parts.size,
            lambda: OriginTable.of(SanitizerState.of(place.tool_state(self)).origins),
        )

    def begin_block(self, place: Place) -> None:
        at = self._probe(place)
        at.scratch.fill(0, self._parts.zeroed)
        races.begin_block(at)
        if self._plan.waits:
            residency.begin_block(at)
        tracker.begin_block(self._shadows(place))

    def end_block(self, place: Place) -> None:
        races.end_block(self._probe(place))
        if self._plan.waits:
            residency.end_block(self._probe(place))

    def on_fault(self, place: Place) -> None:
        self._probe(place).state.has_faulted = 1

    def before_node(self, place: Place, node: n.Node) -> None:
        tracker.before_node(self._shadows(place), node)
        if isinstance(node, n.Loop) and node.counter:
            values.check_step(self._probe(place), node.counter)

    def after_node(self, place: Place, node: n.Node) -> None:
        tracker.after_node(self._shadows(place), node)
        if counter := self._plan.counters.get(node):
            values.check_counter(self._probe(place), counter)
        if loop := self._plan.waits.get(node):
            residency.end_iteration(self._probe(place), loop)

    def before_atomic(self, place: Place, node: n.Atomic, inside: Callable[[], Lanes]) -> None:
        tracker.before_atomic(self._shadows(place), node, inside())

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
        if self._plan.waits and node.effect is not n.Effect.READ:
            residency.write(at, node, done)

    def before_tile_operation(self, place: Place, node: n.TileOperation) -> None:
        at = self._probe(place)
        for region in node.regions:
            if region.buffer.space is spaces.GM:
                races.keep_old_bytes(at, region)
        tracker.before_tile_operation(self._shadows(place), node)

    def on_tile_operation(self, place: Place, node: n.TileOperation) -> None:
        at = self._probe(place)
        for region in node.regions:
            if region.buffer.space is spaces.GM:
                values.check_window(at, region)
                races.access_region(at, region)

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
