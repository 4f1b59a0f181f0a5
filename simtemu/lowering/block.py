"""Emits the block function, statement by statement. Each `emit_*` method handles one kind of node."""

from __future__ import annotations

from collections.abc import Sequence

from llvmlite import ir

from simtemu.ir import nodes as n
from simtemu.ir.types import ALL_LANES, BOOL, INT64, UINT32, WARP_SIZE
from simtemu.lowering import atomics, memory, messages
from simtemu.lowering.events import Observer
from simtemu.lowering.layout import Needs, WarpState
from simtemu.lowering.place import Place
from simtemu.lowering.plan import Plan
from simtemu.lowering.variables import Variables, cell_for
from simtemu.lowering.warps import GridBarrier, Warps
from simtemu.lowering.worker import work
from simtemu.numerics import warp
from simtemu.numerics.code import Cell, shared_symbol
from simtemu.numerics.lanes import Lanes, where

_POLLS_PER_TURN = 64
_LONGEST_RUN = 100
_SHARED = (n.Space.GM, n.Space.UB)


def lower(
    program: n.Program,
    name: str,
    observers: Sequence[Observer] = (),
    arguments_overlap: bool = False,
    optimize: bool = True,
) -> tuple[ir.Module, Needs]:
    """A module whose one public function, `name`, runs a block."""
    module, plan = ir.Module(name), Plan(program, bool(observers), arguments_overlap, optimize)
    place = Place(module, name, plan, observers)
    Block(place).emit()
    worker = shared_symbol(work, None, (None, (INT64, 1)), {"blocks_wait": plan.waiting.blocks_wait})
    return module, Needs(worker, place.frames.size, sorted(plan.apart))


class Block:
    def __init__(self, place: Place) -> None:
        self.place, self.plan, self.code, self.values = place, place.plan, place.code, place.values
        self.structure, self.analysis = self.plan.structure, self.plan.analysis
        self.waiting = self.plan.waiting
        self.variables = Variables(place)
        self.straight = 0
        """Roughly how much code there has been since the last branch that is sure to stay."""
        self.grid = GridBarrier(place)
        self.warps: Warps | None = None

    def emit(self) -> None:
        place, program = self.place, self.plan.program
        # UB is undefined on the device. Cleared, it gives a faulty kernel one result for any workers.
        place.space(n.Space.UB).fill(0, program.sizes[n.Space.UB])
        self.variables.declare(program.variables, self.waiting.blocks_wait)
        place.notify("begin_block")
        self.body(program.body)
        place.close()

    def body(self, body: n.Body) -> None:
        for node in body:
            if node in self.structure.live:
                result = getattr(self, f"emit_{type(node).__name__}")(node)
                if isinstance(node, n.Value) and result is not None:
                    self.define(node, result)
                self.break_run(node)

    def break_run(self, node: n.Node) -> None:
        """LLVM takes quadratic time to schedule code with no branch, so a long run gets one."""
        self.straight += 0 if isinstance(node, n.Mark) else 1 + getattr(node, "width", 1) // 16
        if self.straight > _LONGEST_RUN:
            self.straight = 0
            self.place.stop_if_asked(self.structure.loop_of(node) or node)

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
        name = node.routine
        if name == "shuffle" and self.place.facts(node).is_uniform:
            return warp.read_lane(self.place.mask, operands[0], self.place.lanes(node.inputs[1]))
        result: Lanes = getattr(warp, name)(self.place.mask, *operands)
        return result

    def emit_Get(self, node: n.Get) -> Lanes:
        return self.variables.get(node.variable)

    def emit_Set(self, node: n.Set) -> None:
        self.variables.set(node.variable, node.value)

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
        self.define(node, atomics.atomic(self.place, node).broadcast(WARP_SIZE))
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
        if node.members:
            wanted = where(self.place.mask.view(BOOL), self.place.lanes(node.members), 0).reduce("or")
            with self.code.when(wanted & ~self.place.mask != 0, likely=False):
                self.place.details.store((wanted & ~self.place.mask).to(INT64))
                self.place.fault(node, wanted & ~self.place.mask)
            return
        if self.warps:
            self.warps.barrier(node)
        else:
            self.grid.wait(node)

    # Control flow.

    def emit_If(self, node: n.If) -> None:
        place, code = self.place, self.code
        self.variables.declare(node.variables, self.waiting.stops_within(node))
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
            for arm, lanes in ((node.otherwise, True), (node.then, place.lanes(node.condition))):
                self.speculate(node, arm, lanes)
        else:
            self.divergent_if(node)

    def speculate(self, node: n.If, arm: n.Body, lanes: Lanes | bool) -> None:
        """Run an arm whatever the mask, since it has no effect but to set the variables in these lanes."""
        with self.variables.set_in(lanes, node.variables):
            self.body(arm)

    def divergent_if(self, node: n.If) -> None:
        place, lasting, escapes = self.place, self.waiting.stops_within(node), self.structure.escapes(node)
        entry, taken = place.cell(UINT32, 1, lasting), place.cell(UINT32, 1, lasting)
        entry.set(place.mask)
        taken.set(self.values.condition(node.condition) & place.mask)
        arms = [(node.then, taken.get), (node.otherwise, lambda: entry.get() ^ taken.get())]
        survivors = place.cell(UINT32, 1, lasting) if escapes else None
        if survivors:
            survivors.set(0)
        if self.only_sets(node.otherwise):
            arms.reverse()
        if self.only_sets(arms[0][0]):
            arm, lanes = arms.pop(0)
            self.speculate(node, arm, True)  # The other arm then overwrites its own lanes.
            if survivors:
                survivors.set(lanes())
        for arm, lanes in arms:
            with place.active.only(lanes(), survivors):
                self.body(arm)
        place.active.rejoin((survivors or entry).get(), escapes)

    def only_sets(self, arm: n.Body) -> bool:
        return all(isinstance(node, n.Set) for node in arm if node in self.structure.live)

    def emit_Scope(self, node: n.Scope) -> None:
        place = self.place
        self.variables.declare(node.variables, self.waiting.stops_within(node))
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
                self.variables.declare(loop.variables, self.waiting.stops_within(loop))
        self.body(node.body)

    def lane_by_lane(self, node: n.Scope, mask: int) -> None:
        place, code, entry = self.place, self.code, self.place.mask
        used = {value: None for each in self.structure.inside(node) for value in each.operands()}
        outside = [
            value for value in used if value.number < node.number and not place.facts(value).is_uniform
        ]
        wholes = [place.lanes(value, place.facts(value).held_as) for value in outside]
        spilled, held = list(map(code.spill, wholes)), dict(self.values.held)
        with self.variables.lane_by_lane(node.variables) as turn, code.each_bit(entry) as lane:
            turn.set(lane)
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
            position = cell_for(place, facts, 1, self.waiting.stops_within(node))
            position.set(self.values.like(counter.start, facts))
        polls = place.cell(INT64, lasting=True) if node in self.waiting.polling else None
        if polls:
            polls.set(0)
        turn = code.cell(code.lanes(0, INT64)) if node in self.waiting.turns else None
        with code.forever():
            if counter:
                self.define(counter, position.get())
            self.body(node.body[1:] if counter else node.body)
            if counter and facts.constant is None:
                step = place.lanes(counter.step, position.dtype)
                position.set(position.get() + (step * WARP_SIZE if self.analysis.spreads(counter) else step))
            if self.plan.may_run_long(node):
                place.check_back_edge(node, self.warps.find_starving_lanes if self.warps and polls else None)
            if polls:
                self.poll(node, polls)
            if turn:
                self.take_turns(node, turn)

    def take_turns(self, loop: n.Loop, iterations: Cell) -> None:
        assert self.warps, "outer code has no warps"
        iterations.set(iterations.get() + 1)
        with self.code.when(iterations.get() == self.waiting.turns[loop]):
            self.warps.give_way(loop, WarpState.BETWEEN_TURNS)
            iterations.set(0)

    def poll(self, loop: n.Loop, polls: Cell) -> None:
        self.code.builder.fence("acquire")  # So that LLVM reads the memory again.
        polls.set(polls.get() + 1)
        with self.code.when(polls.get() == _POLLS_PER_TURN, likely=False):
            if self.warps:
                left = self.place.active.waiting_at(self.structure.parent[loop])
                self.warps.give_way(loop, WarpState.POLLING, left if loop in self.waiting.spinning else None)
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
        messages.emit_print(self.place, node)

    def emit_Fault(self, node: n.Fault) -> None:
        messages.emit_fault(self.place, node)

    def emit_Statement(self, node: n.Statement) -> None:
        self.place.notify("on_statement", node)

    def emit_Assigned(self, node: n.Assigned) -> None:
        self.place.notify("on_assign", node)
