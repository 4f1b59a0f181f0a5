"""Emits the counting at each event of the lowering."""

from __future__ import annotations

from simtemu.codegen.code import Pointer, lowest_bit
from simtemu.codegen.lanes import Lanes, where
from simtemu.codegen.records import WORD, Record, Word
from simtemu.ir import nodes as n
from simtemu.ir.program import Program
from simtemu.ir.types import BOOL, INT32, INT64, MAX_THREADS, WARP_SIZE, warps_of
from simtemu.lowering.events import Observer, Place
from simtemu.numerics.warp import count_bits
from simtemu.tools.profiler.instrumentation import accesses, contention, losses, nonfinite, threads, tiles
from simtemu.tools.profiler.instrumentation.memory import FunctionState, slots_per_worker
from simtemu.tools.profiler.instrumentation.slots import Slots
from simtemu.tools.profiler.instrumentation.threads import BlockSummary, WarpRecord, increase, keep_highest
from simtemu.tools.profiler.plan import FIRST_USE, LATEST, FunctionPlan, Site, plan_of


class _BlockScratch(Record):
    """Begins the scratch bytes. A `_FunctionScratch` for each function follows, and then those of `tiles`.

    The cores of a block count together, in the records of its first core.
    """

    launches_begun = Word()
    running_cores = Word()


class _FunctionScratch(Record):
    """A function's addresses, advanced to this worker's slots and this block's records."""

    slots = Word()
    records = Word()
    pool = Word()
    spare = Word()
    """1 more than the spare row that this scratch has taken, or 0."""
    summaries = Word()
    """Where this block's summaries go, or 0 if it is covered."""


class ProfilerObserver(Observer):
    key = "profile"

    def __init__(self, program: Program) -> None:
        self._plan = plan = plan_of(program)
        self._tiles = _BlockScratch.SIZE + len(plan.functions) * _FunctionScratch.SIZE
        sites = plan.running[None].sites
        has_taints = any(
            isinstance(node, n.TileOperation) and "nonfinite" in sites[node].slots for node in sites
        )
        self.scratch_size = self._tiles + has_taints * tiles.scratch_size(program)

    def begin_block(self, place: Place) -> None:
        block = self._block(place)
        block.launches_begun, block.running_cores = 0, len(self._plan.cores)
        for function in self._plan.functions:
            place.code.call_outlined(
                _begin_function,
                None,
                place.tool_state(self) + function.number * FunctionState.SIZE,
                self._scratch(place, function),
                place.block,
                place.worker * (slots_per_worker(function) * WORD),
                counters=len(function.thread_counters),
                warps=warps_of(function.threads),
            )

    def on_fault(self, place: Place) -> None:
        self._block(place).running_cores = 1

    def end_block(self, place: Place) -> None:
        self._block(place).running_cores -= 1
        for function in self._plan.functions:
            scratch = self._scratch(place, function)
            with place.code.when((scratch.summaries != 0) & (self._block(place).running_cores == 0)):
                place.code.call_shared(
                    threads.summarize,
                    None,
                    *map(Pointer.at, (scratch.records, scratch.pool, scratch.summaries)),
                    counters=len(function.thread_counters),
                    threads=function.threads,
                )

    def begin_launch(self, place: Place, node: n.Launch) -> None:
        block, slots = self._block(place), self._scratch(place, self._plan.running[node]).slots
        moment = (place.block << 44) + block.launches_begun
        keep_highest(Pointer.at(slots).element(FIRST_USE, INT64), LATEST - moment)
        block.launches_begun += 1

    def on_statement(self, place: Place, node: n.Statement) -> None:
        self._arrive(place, node)

    def on_barrier(self, place: Place, node: n.Barrier) -> None:
        self._arrive(place, node)

    def on_branch(self, place: Place, node: n.If, taken: Lanes) -> None:
        if slots := self._arrive(place, node):
            increase(slots["divergent_branches"], (taken != 0) & (taken != place.mask))

    def on_access(self, place: Place, node: n.Access, done: Lanes) -> None:
        if not (slots := self._arrive(place, node)):
            return
        for counter, amount in accesses.costs(place, node, done):
            increase(slots[counter], amount)
        if isinstance(node, n.Atomic):
            contention.enter(place, slots, node.buffer, place.lanes(node.offset)[lowest_bit(done)])
        if isinstance(node, n.Atomic) and "nonfinite" in slots.layout:
            operands = [place.lanes(value).broadcast(WARP_SIZE) for value in (node, *node.inputs)]
            stored = node.operation.routine(*operands)
            with nonfinite.if_any_in_warp(place, stored):
                tainted = nonfinite.any_nonfinite(place.code, operands)
                nonfinite.count_in_warp(place, slots, _thread(place), stored, tainted)

    def on_collective(self, place: Place, node: n.Collective) -> None:
        if slots := self._arrive(place, node):
            with nonfinite.if_any_in_warp(place, place.lanes(node)):
                terms = nonfinite.is_nonfinite(place.lanes(node.inputs[0])) & place.mask.view(BOOL)
                nonfinite.count_in_warp(place, slots, _thread(place), place.lanes(node), terms.reduce("or"))

    def on_apply(self, place: Place, node: n.Apply) -> None:
        if not (slots := self._arrive(place, node)):
            return
        code, thread = place.code, _thread(place)
        if "nonfinite" in slots.layout and node.width > 1:
            nonfinite.check_register(place, slots, thread, node)
        elif "nonfinite" in slots.layout:
            self._check_chain(place, node)
        elif node.width > 1:
            arguments: list[Lanes | Pointer] = [*map(place.lanes, (*node.inputs, node)), thread, slots.start]
            code.call_outlined(
                losses.count_in_register, None, *arguments, mode=node.options["mode"], layout=slots.layout
            )
        else:
            warp = self._warp(place)
            code.call_outlined(
                losses.count_in_warp,
                None,
                *(place.lanes(value).broadcast(WARP_SIZE) for value in (node.inputs[0], node)),
                *(place.mask, thread, slots.start, warp.record, warp.pool),
                mode=node.options["mode"],
                layout=slots.layout,
                counters=self._plan.running[place.launch].thread_counters,
            )

    def _check_chain(self, place: Place, last: n.Apply) -> None:
        function = self._plan.running[place.launch]
        if last in function.chains:
            with nonfinite.if_any_in_warp(place, place.lanes(last)):
                for node in function.chains[last]:
                    floats = [place.lanes(value) for value in node.inputs if value.dtype.is_float]
                    slots = self._slots(place, function.sites[node].slots)
                    tainted = nonfinite.any_nonfinite(place.code, floats)
                    nonfinite.count_in_warp(place, slots, _thread(place), place.lanes(node), tainted)

    def before_tile_operation(self, place: Place, node: n.TileOperation) -> None:
        if counting := self._tile_counting(place, node):
            counting.before()

    def on_tile_operation(self, place: Place, node: n.TileOperation) -> None:
        if counting := self._tile_counting(place, node):
            counting.after()

    def _tile_counting(self, place: Place, node: n.TileOperation) -> tiles.TileCounting | None:
        if not (slots := self._arrive(place, node)):
            return None
        return tiles.TileCounting(place, node, slots, _thread(place), place.tool_scratch(self) + self._tiles)

    def _arrive(self, place: Place, node: n.Node) -> Slots | None:
        """Count the basic block that the node leads, if any. Returns the node's own slots, if it has any."""
        function = self._plan.running[place.launch]
        site: Site | None = function.sites.get(node)
        if site and site.basic_block and site.basic_block.leader is node:
            slots, mask = self._slots(place, site.basic_block.slots), place.mask
            increase(slots["warps"], 1)
            increase(slots["threads"], count_bits(mask))
            events = site.basic_block.events
            self._warp(place).add(mask, {function.thread_counters[name]: events[name] for name in events})
        return self._slots(place, site.slots) if site and site.slots else None

    def _warp(self, place: Place) -> WarpRecord:
        function = self._plan.running[place.launch]
        counters, scratch = len(function.thread_counters), self._scratch(place, function)
        record = Pointer.at(scratch.records) + place.warp * threads.record_size(counters)
        return WarpRecord(record, Pointer.at(scratch.pool), counters)

    def _slots(self, place: Place, positions: dict[str, int]) -> Slots:
        first, start = min(positions.values()), self._scratch(place, self._plan.running[place.launch]).slots
        layout = {name: position - first for name, position in positions.items()}
        return Slots(Pointer.at(start).element(first, INT64), layout)

    def _scratch(self, place: Place, function: FunctionPlan) -> _FunctionScratch:
        offset = _BlockScratch.SIZE + function.number * _FunctionScratch.SIZE
        return _FunctionScratch.of(self._block(place) + offset)

    def _block(self, place: Place) -> _BlockScratch:
        return _BlockScratch.of(place.tool_scratch(self, core=0))


def _thread(place: Place) -> Lanes:
    """The warp's first thread, as a key that orders all the threads of the grid."""
    return (place.block * n.MOST_CORES + place.core) * MAX_THREADS + place.warp * WARP_SIZE


def _begin_function(
    shared: Pointer, own: Pointer, block: Lanes, slots_offset: Lanes, *, counters: int, warps: int
) -> None:
    state, scratch = FunctionState.of(shared), _FunctionScratch.of(own)
    row = Pointer.at(state.row_of_block).element(block, INT32).load(INT32).to(INT64)
    with own.code.when((row < 0) & (scratch.spare == 0)):
        scratch.spare = state[FunctionState.next_spare].update_shared("add", row.like(1), "monotonic") + 1
    scratch.slots, scratch.pool = state.slots + slots_offset, state.pool
    scratch.records = state.records + where(row < 0, scratch.spare - 1, row) * (
        warps * threads.record_size(counters)
    )
    scratch.summaries = where(row < 0, state.summaries + block * (counters * BlockSummary.SIZE), 0)
