"""Emits the block function, statement by statement. Each `emit_*` method handles one kind of node."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from llvmlite import ir

from simtemu.ir import nodes as n
from simtemu.ir.types import BOOL, INT64, UINT32, WARP_SIZE
from simtemu.lowering import memory
from simtemu.lowering.events import Observer
from simtemu.lowering.facts import Facts
from simtemu.lowering.frames import word
from simtemu.lowering.layout import DETAIL_WORDS, Launch, Needs
from simtemu.lowering.masks import ALL_LANES
from simtemu.lowering.place import Place
from simtemu.lowering.plan import Plan
from simtemu.lowering.warps import GridBarrier, Warps
from simtemu.lowering.worker import work
from simtemu.numerics import routine
from simtemu.numerics.code import Cell, Pointer, lowest_bit, shared_symbol
from simtemu.numerics.lanes import Lanes, where

_POLLS_PER_TURN = 64
_LONGEST_RUN = 100
"""LLVM takes quadratic time to schedule code with no branch, so there is one after this many nodes."""
_SHARED = (n.Space.GM, n.Space.UB)


def lower(
    program: n.Program, name: str, observers: Sequence[Observer] = (), arguments_overlap: bool = False
) -> tuple[ir.Module, Needs]:
    """A module whose one public function, `name`, runs a block."""
    module, plan = ir.Module(name), Plan(program, bool(observers), arguments_overlap)
    place = Place(module, name, plan, observers)
    Block(place).emit()
    worker = shared_symbol(work, None, (None, (INT64, 1)), {"blocks_wait": plan.waiting.blocks_wait})
    return module, Needs(worker, place.frames.size, sorted(plan.apart))


class Block:
    def __init__(self, place: Place) -> None:
        self.place, self.plan, self.code, self.values = place, place.plan, place.code, place.values
        self.structure, self.analysis, self.waiting = (
            self.plan.structure,
            self.plan.analysis,
            self.plan.waiting,
        )
        self.variables: dict[n.Variable, Cell] = {}
        self.blends: dict[n.Variable, Lanes | None] = {}
        """For a variable that the current arm sets in some lanes only: which, or None for the active ones."""
        self.used = {value for node in self.structure.live for value in node.operands()}
        self.emitted = itertools.count(1)
        self.grid = GridBarrier(place)
        self.warps: Warps | None = None

    def emit(self) -> None:
        place, program = self.place, self.plan.program
        # UB is undefined on the device. Cleared, it gives a faulty kernel one result for any workers.
        place.space(n.Space.UB).fill(0, program.sizes[n.Space.UB])
        self.declare(program.variables, self.waiting.blocks_wait)
        place.notify("begin_block")
        self.body(program.body)
        place.close()

    def body(self, body: n.Body) -> None:
        for node in body:
            if node in self.structure.live:
                result = getattr(self, f"emit_{type(node).__name__}")(node)
                if isinstance(node, n.Value) and result is not None:
                    self.define(node, result)
                if not isinstance(node, n.Mark) and next(self.emitted) % _LONGEST_RUN == 0:
                    self.place.stop_if_asked(node)

    def define(self, node: n.Value, lanes: Lanes) -> None:
        self.values.held[node] = lanes
        if node in self.waiting.saved:
            cell = self.values.held[node] = self.place.cell(lanes.dtype, lanes.width, lasting=True)
            cell.set(lanes)

    # Values.

    def emit_Apply(self, node: n.Apply) -> None:
        self.define(node, self.values.apply(node))
        if node.written:
            self.place.notify("on_apply", node)

    def emit_Collective(self, node: n.Collective) -> Lanes:
        operands = [self.place.lanes(value).broadcast(WARP_SIZE) for value in node.inputs]
        if node.routine == "shuffle" and self.place.facts(node).is_uniform:
            return routine("warp.read_lane")(self.place.mask, operands[0], self.place.lanes(node.inputs[1]))  # type: ignore[no-any-return]
        return routine(f"warp.{node.routine}")(self.place.mask, *operands)  # type: ignore[no-any-return]

    def cell_for(self, facts: Facts, width: int, lasting: bool) -> Cell:
        return self.place.cell(facts.held_as, width if facts.offsets else WARP_SIZE, lasting)

    def declare(self, variables: list[n.Variable], lasting: bool) -> None:
        for variable in variables:
            if facts := self.analysis.variables.get(variable):
                self.variables[variable] = self.cell_for(facts, variable.width, lasting)
                if variable in self.analysis.blended and not facts.offsets:
                    self.variables[variable].set(0)
                    self.blends[variable] = None

    def emit_Get(self, node: n.Get) -> Lanes:
        return self.variables[node.variable].get()

    def emit_Set(self, node: n.Set) -> None:
        variable, place = node.variable, self.place
        cell, facts = self.variables[variable], self.analysis.variables[variable]
        if variable in self.blends and place.lane_loop and variable in place.lane_loop[0].variables:
            cell.set(
                where((1 << place.lane_loop[1]).view(BOOL), place.lanes(node.value, cell.dtype), cell.get())
            )
        elif variable in self.blends:
            lanes = self.blends[variable]
            cell.set(
                where(
                    place.mask.view(BOOL) if lanes is None else lanes,
                    self.values.like(node.value, facts),
                    cell.get(),
                )
            )
        else:
            cell.set(self.values.like(node.value, facts))

    # Memory.

    def emit_Load(self, node: n.Load) -> None:
        value, done = memory.load(self.place, node)
        self.define(node, value)
        self.accessed(node, done)

    def emit_Store(self, node: n.Store) -> None:
        if node.buffer.space in _SHARED:
            self.place.notify("before_store", node, lambda: memory.Access(self.place, node).inside())
        memory.store(self.place, node)
        self.accessed(node, self.place.mask)

    def emit_Atomic(self, node: n.Atomic) -> None:
        self.define(node, memory.atomic(self.place, node, node in self.used).broadcast(WARP_SIZE))
        self.accessed(node, self.place.mask)

    def accessed(self, node: n.Access, lanes: Lanes) -> None:
        if node.buffer.space in _SHARED:
            self.place.notify("on_access", node, lanes)

    def emit_Fence(self, node: n.Fence) -> None:
        if node.scope == "grid":  # A block has one CPU thread, which sees its own accesses in order.
            self.code.builder.fence("seq_cst")
        self.place.notify("on_fence", node)

    def emit_Barrier(self, node: n.Barrier) -> None:
        self.place.notify("on_barrier", node)
        if node.scope == "group":
            return
        if self.warps:
            self.warps.barrier(node)
        else:
            self.grid.wait(node)

    # Control flow.

    def emit_If(self, node: n.If) -> None:
        place, code = self.place, self.code
        self.declare(node.variables, self.waiting.stops_within(node))
        if node.written and place.observers:
            place.notify("on_branch", node, self.values.condition(node.condition) & place.mask)
        if node not in self.analysis.divergent:
            otherwise, end = code.label(), code.label()
            code.jump_if(~place.lanes(node.condition), otherwise)
            self.body(node.then)
            code.jump(end)
            code.place(otherwise)
            self.body(node.otherwise)
            code.place(end)
        elif self.plan.is_select(node):
            self.in_every_lane(node, node.otherwise)
            blended = [variable for variable in node.variables if variable in self.blends]
            self.blends.update(dict.fromkeys(blended, place.lanes(node.condition)))
            self.body(node.then)
        else:
            self.divergent_if(node)

    def in_every_lane(self, node: n.If, arm: n.Body) -> None:
        """Run an arm that has no effect but its variables. The other arm then overwrites its own lanes."""
        blends = {
            variable: self.blends.pop(variable) for variable in node.variables if variable in self.blends
        }
        self.body(arm)
        self.blends.update(blends)

    def divergent_if(self, node: n.If) -> None:
        place, lasting, escapes = self.place, self.waiting.stops_within(node), self.structure.escapes(node)
        entry, taken = place.cell(UINT32, 1, lasting), place.cell(UINT32, 1, lasting)
        entry.set(place.mask)
        taken.set(self.values.condition(node.condition) & place.mask)
        arms = [(node.then, taken.get), (node.otherwise, lambda: entry.get() ^ taken.get())]
        survivors = place.cell(UINT32, 1, lasting) if escapes else None
        if survivors:
            survivors.set(0)
        for arm, lanes in arms:
            if all(isinstance(each, n.Set) for each in arm if each in self.structure.live):
                self.in_every_lane(node, arm)
                if survivors:
                    survivors.set(lanes())
                arms.remove((arm, lanes))
                break
        for arm, lanes in arms:
            with place.active.only(lanes(), survivors):
                self.body(arm)
        place.active.rejoin((survivors or entry).get(), escapes)

    def emit_Scope(self, node: n.Scope) -> None:
        place = self.place
        self.declare(node.variables, self.waiting.stops_within(node))
        loop = node.body[-1] if node.body else None
        spread = isinstance(loop, n.Loop) and loop.counter is not None and self.analysis.spreads(loop.counter)
        if node in self.analysis.lane_loops:
            self.lane_by_lane(node, ALL_LANES if spread else 1)
        elif spread:
            place.active.set(ALL_LANES)
            self.scope(node)
            place.active.set(1)
        else:
            self.scope(node)

    def scope(self, node: n.Scope) -> None:
        place, lasting, escapes = self.place, self.waiting.stops_within(node), self.structure.escapes(node)
        if node not in self.analysis.divergent:
            with place.active.scope(node, None):
                self.scope_body(node)
            return
        entry, waiting = place.cell(UINT32, 1, lasting), place.cell(UINT32, 1, lasting)
        entry.set(place.mask)
        with place.active.scope(node, waiting):
            self.scope_body(node)
        place.active.rejoin((waiting if escapes else entry).get(), escapes)

    def scope_body(self, node: n.Scope) -> None:
        for loop in node.body[-1:]:
            if isinstance(loop, n.Loop):
                self.declare(loop.variables, self.waiting.stops_within(loop))
        self.body(node.body)

    def lane_by_lane(self, node: n.Scope, mask: int) -> None:
        place, code, entry = self.place, self.code, self.place.mask
        used = {value: None for each in self.structure.inside(node) for value in each.operands()}
        outside = [
            value for value in used if value.number < node.number and not place.facts(value).is_uniform
        ]
        wholes = [place.lanes(value, place.facts(value).held_as) for value in outside]
        spilled, held = list(map(code.spill, wholes)), dict(self.values.held)
        with code.each_bit(entry) as lane:
            for value, whole, copy in zip(outside, wholes, spilled, strict=True):
                self.values.held[value] = copy.element(lane, whole.dtype).load(whole.dtype).to(value.dtype)
            place.lane_loop = node, lane
            place.active.set(mask)
            self.scope(node)
            place.lane_loop = None
        self.values.held = held
        place.active.set(entry)

    def emit_Leave(self, node: n.Leave) -> None:
        self.place.active.leave(node.scope)

    def emit_Loop(self, node: n.Loop) -> None:
        place, code, counter = self.place, self.code, node.counter
        if counter:
            facts = place.facts(counter)
            position = self.cell_for(facts, 1, self.waiting.stops_within(node))
            position.set(self.values.like(counter.start, facts))
        polls = code.cell(code.lanes(0, INT64))
        with code.forever():
            if counter:
                self.define(counter, position.get())
            self.body(node.body[1:] if counter else node.body)
            if counter:
                step = place.lanes(counter.step, position.dtype)
                position.set(position.get() + (step * WARP_SIZE if self.analysis.spreads(counter) else step))
            if self.plan.may_run_long(node):
                place.stop_if_asked(node)
            if node in self.waiting.polling:
                self.poll(node, polls)

    def poll(self, loop: n.Loop, polls: Cell) -> None:
        self.code.builder.fence("acquire")  # So that LLVM reads the memory again.
        polls.set(polls.get() + 1)
        with self.code.when(polls.get() == _POLLS_PER_TURN, likely=False):
            if self.warps:
                self.warps.poll(loop)
            else:
                self.place.frames.suspend_block()
            polls.set(0)

    def emit_Launch(self, node: n.Launch) -> None:
        self.place.notify("begin_launch", node)
        self.warps = Warps(self.place, node, self.grid)
        self.warps.run(lambda: self.body(node.body))
        self.warps = None
        self.place.notify("end_launch", node)

    # Talking to the user.

    def emit_Print(self, node: n.Print) -> None:
        place, code = self.place, self.code
        fields = [_as_word(place.lanes(value)) for value in node.operands()]
        with code.each_bit(place.mask) as lane:
            record = [code.lanes(node.number, INT64), place.block, *(field[lane] for field in fields)]
            at = word(place.record, Launch.OUTPUT_USED).update_shared(
                "add", code.lanes(len(record), INT64), "monotonic"
            )
            with code.when(at + len(record) <= place.launch_word(Launch.OUTPUT_SIZE)):
                output = Pointer.at(place.launch_word(Launch.OUTPUT)).element(at, INT64)
                for index, item in enumerate(record):
                    word(output, index).store(item)

    def emit_Fault(self, node: n.Fault) -> None:
        place = self.place
        for index, value in enumerate(list(node.operands())[:DETAIL_WORDS]):
            word(place.details, index).store(_as_word(place.lanes(value)[lowest_bit(place.mask)]))
        place.fault(node, place.mask)

    def emit_Statement(self, node: n.Statement) -> None:
        self.place.notify("on_statement", node)

    def emit_Assigned(self, node: n.Assigned) -> None:
        self.place.notify("on_assign", node)


def _as_word(lanes: Lanes) -> Lanes:
    return lanes.bits.to(INT64)
