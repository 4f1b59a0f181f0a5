"""Emits a call of the native routines for each access and sync call of the plan."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from simtemu.codegen.code import lowest_bit
from simtemu.codegen.lanes import Lanes, Operand
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.enums import PipeType
from simtemu.ir.types import INT64, WARP_SIZE, integer
from simtemu.ir.vector_enums import MemBarMode
from simtemu.lowering.events import Observer, Place
from simtemu.passes.analyses.facts import CONSECUTIVE
from simtemu.tools.sanitizer.pipes.layout import (
    EVERY_PIPE,
    PIPES,
    CallKind,
    CheckerState,
    CorePipes,
    Footprint,
    Shape,
    SiteFacts,
)
from simtemu.tools.sanitizer.pipes.marks import Marker
from simtemu.tools.sanitizer.pipes.native import heap
from simtemu.tools.sanitizer.pipes.plan import AccessSite, PipePlan

_BEFORE_LOADS = {MemBarMode.VST_VLD: True, MemBarMode.VV_ALL: True, MemBarMode.VST_VST: False}
"""The modes that order earlier stores before later ones, and whether they do before later loads too."""


class PipeObserver(Observer):
    key = "pipes"

    def __init__(self, plan: PipePlan) -> None:
        self._plan, self.scratch_size = plan, plan.scratch_size
        self._running_call: n.Call | None = None
        self._with_mem_bar = {site.operation for site in plan.stores}

    def _native(self, place: Place, routine: str, *numbers: Operand) -> None:
        addresses = place.tool_state(self).address, place.tool_scratch(self).address
        words = (place.code.lanes(each, INT64).to(INT64) for each in numbers)
        place.code.call_external(heap.__name__, routine, None, *addresses, *words)

    def _call(
        self,
        place: Place,
        kind: CallKind,
        node: n.Node | None = None,
        first: Operand = 0,
        second: Operand = 0,
    ) -> None:
        self._native(place, "calls.call", int(kind), self._plan.number_of[node] if node else 0, first, second)

    # Sync calls.

    def begin_block(self, place: Place) -> None:
        Footprint.of(place.tool_scratch(self)).has_faulted = 0
        self._call(place, CallKind.BEGIN, None, place.block, place.core)

    def on_fault(self, place: Place) -> None:
        Footprint.of(place.tool_scratch(self)).has_faulted = 1
        self._call(place, CallKind.RECORD_MARKS, None, max(self._plan.mark_counts.values(), default=0), 1)

    def end_block(self, place: Place) -> None:
        self._call(place, CallKind.END)

    def begin_register_call(self, place: Place, node: n.RegisterCall) -> None:
        self._running_call = node
        if node in self._with_mem_bar:
            self._call(place, CallKind.MEM_BAR, None, 1)

    def end_register_call(self, place: Place, node: n.RegisterCall) -> None:
        self._record_marks(place, node, starts_afresh=True)

    def end_launch(self, place: Place, node: n.Launch) -> None:
        self._record_marks(place, node, starts_afresh=True)

    def _record_marks(self, place: Place, call: n.Node | None, starts_afresh: bool) -> None:
        if call and (count := self._plan.mark_counts.get(call)):
            self._call(place, CallKind.RECORD_MARKS, None, count, int(starts_afresh))

    def on_sync(self, place: Place, node: n.Sync) -> None:
        self._check_for_cube(place, node)
        match node:
            case n.Flag():
                self._call(place, CallKind[node.action.upper()], node, place.lanes(node.event))
            case n.Mutex() if node.pipe in PIPES:
                self._call(
                    place, CallKind[node.action.upper()], node, place.lanes(node.ids), int(node.is_automatic)
                )
            case n.PipeBarrier():
                self._call(place, CallKind.BARRIER, node, _number(node.pipe))
            case n.CacheFlush(address=None):
                self._call(place, CallKind.DCCI_ALL)
            case n.CacheFlush(address=n.Value() as address):
                self._call(place, CallKind.DCCI_LINE, node, place.lanes(address))
            case n.MemoryBarrier() if node.mode in _BEFORE_LOADS and self._running_call in self._with_mem_bar:
                self._record_marks(place, self._running_call, starts_afresh=_BEFORE_LOADS[node.mode])
                self._call(place, CallKind.MEM_BAR, node, int(_BEFORE_LOADS[node.mode]))

    def on_signal(self, place: Place, node: n.Signal) -> None:
        self._check_for_cube(place, node)
        self._acquire(place, node)
        event = place.lanes(node.event)
        if isinstance(node, n.CoreSignal):
            peers = place.lanes(node.peers).to(INT64)
        else:  # The block's own cores of this kind are among all that meet.
            event, peers = event + n.CORE_FLAGS, (place.core != 0).to(INT64) * 0b101 + 1
        kind = CallKind.SIGNAL if node.action == "set" else CallKind.AWAIT
        self._call(place, kind, node, event * (EVERY_PIPE + 1) + _number(node.pipe), peers)

    def on_barrier(self, place: Place, node: n.Barrier) -> None:
        if node.scope == "grid":
            self._check_for_cube(place, node)
            self._call(place, CallKind.ARRIVE)

    def on_release(self, place: Place, scope: str) -> None:
        if scope == "grid":
            self._call(place, CallKind.LEAVE)

    def _acquire(self, place: Place, node: n.Node) -> None:
        if node in self._plan.acquires:
            state = CheckerState.of(place.tool_state(self))
            with place.code.when(state.gave_up == 0, likely=True):
                CorePipes.of(Footprint.of(place.tool_scratch(self)).core).acquired = state.now

    def _check_for_cube(self, place: Place, node: n.Node) -> None:
        if self._plan.lacks_cube(node):
            self._call(place, CallKind.NO_CUBE, node)

    # Accesses. A write is visited while the old bytes are there, and settled once the new ones are.

    def before_tile_operation(self, place: Place, node: n.TileOperation) -> None:
        # `Acc` comes first, since a wait for its phase orders the operation's other accesses too.
        for site in sorted(self._sites_of(node), key=lambda each: each.buffer.space is not spaces.ACC):
            with self._visit(place, site) as footprint:
                if isinstance(region := site.node, n.Region):
                    numbers = map(place.lanes, (region.offset, *region.extent, *region.strides))
                    _rectangle(footprint, *numbers)
                else:
                    _rectangle(footprint, 0, 1, place.lanes(site.buffer.size), 0, 1)

    def on_tile_operation(self, place: Place, node: n.TileOperation) -> None:
        if self._sites_of(node):
            self._settle(place)

    def _sites_of(self, node: n.TileOperation) -> list[AccessSite]:
        return [site for each in (*node.regions, node) for site in self._plan.at_node.get(each, ())]

    def before_store(self, place: Place, node: n.Store, inside: Callable[[], Lanes]) -> None:
        self._access(place, node, inside)

    def before_atomic(self, place: Place, node: n.Atomic, inside: Callable[[], Lanes]) -> None:
        self._access(place, node, inside)

    def on_access(self, place: Place, node: n.Access, done: Lanes) -> None:
        self._acquire(place, node)
        if isinstance(node, n.Load):
            self._access(place, node, lambda: done)
        elif node in self._plan.at_node:
            self._settle(place)

    def _access(self, place: Place, node: n.Load | n.Store | n.Atomic, lanes: Callable[[], Lanes]) -> None:
        width = node.value.width if isinstance(node, n.Store) else node.width
        for site in self._plan.at_node.get(node, ()):
            with self._unless_marked(place, site, lanes), self._visit(place, site) as footprint:
                if isinstance(node, n.Store) and node.enabled:
                    enabled = place.lanes(node.enabled).broadcast(width)
                    _run(footprint, place.lanes(node.offset), enabled.view(integer(min(width, 64))))
                elif site.is_register:
                    _rectangle(footprint, place.lanes(node.offset), 1, width, 0, 1)
                else:
                    footprint.thread = place.warp * WARP_SIZE
                    _each_lane(place, footprint, node.offset, lanes())

    @contextmanager
    def _unless_marked(self, place: Place, site: AccessSite, lanes: Callable[[], Lanes]) -> Iterator[None]:
        if site not in self._plan.marking:
            yield
            return
        code, end = place.code, place.code.label()
        marker = Marker(
            place, place.tool_scratch(self), self._plan, site, lanes() if place.launch else place.mask
        )
        if site in self._plan.after_stores:
            with code.when(marker.meets_a_store(), likely=False):
                self._record_marks(place, site.operation, starts_afresh=False)
        marker.extend_range()
        with code.when(marker.is_armed(), likely=True):
            marker.mark()
            code.jump(end)
        yield
        code.place(end)

    @contextmanager
    def _visit(self, place: Place, site: AccessSite) -> Iterator[Footprint]:
        buffer, number, node = site.buffer, self._plan.number_of[site], site.node
        facts = SiteFacts.of(place.tool_state(self) + CheckerState.SIZE + number * SiteFacts.SIZE)
        with place.code.when(facts.area != 0) if site in self._plan.parameters else nullcontext():
            footprint, address = Footprint.of(place.tool_scratch(self)), place.lanes(buffer.address)
            footprint.base, footprint.memory = address, place.start_of(buffer).address - address
            if isinstance(node, n.Load) and node.tile_bytes:
                footprint.limit = place.lanes(node.tile_bytes)
            else:
                footprint.limit = place.lanes(buffer.size) * buffer.dtype.size
            yield footprint
            self._native(place, "accesses.visit", number)

    def _settle(self, place: Place) -> None:
        with place.code.when(CheckerState.of(place.tool_state(self)).overwrite_count != 0):
            self._call(place, CallKind.SETTLE)


def _number(pipe: PipeType) -> int:
    return PIPES.index(pipe) if pipe in PIPES else EVERY_PIPE


def _rectangle(footprint: Footprint, *numbers: Lanes | int) -> None:
    footprint.shape = int(Shape.RECTANGLE)
    footprint.first, footprint.rows, footprint.columns, footprint.down, footprint.across = numbers


def _run(footprint: Footprint, first: Lanes, bits: Lanes, shape: Shape = Shape.RUN) -> None:
    footprint.shape, footprint.first, footprint.rows = int(shape), first, bits.width
    footprint[Footprint.lanes].store(bits.to(INT64))


def _each_lane(place: Place, footprint: Footprint, offset: n.Value, lanes: Lanes) -> None:
    affine = place.affine(offset)
    if affine and affine[1] == CONSECUTIVE:
        _run(footprint, affine[0].to(INT64), lanes)
    elif affine and not any(affine[1]):  # The lowest lane stands for all.
        _run(footprint, affine[0].to(INT64) - lowest_bit(lanes | 1 << 31).to(INT64), lanes & -lanes)
    else:
        footprint[Footprint.offsets].store(place.lanes(offset).broadcast(WARP_SIZE))
        _run(footprint, place.code.lanes(0, INT64), lanes, Shape.SCATTERED)
