"""Emits the block function, statement by statement. Each `emit_*` method handles one kind of node."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext

from llvmlite import ir

from simtemu.codegen.code import Cell, lowest_bit
from simtemu.codegen.lanes import Lanes, where
from simtemu.ir import nodes as n
from simtemu.ir.program import Program
from simtemu.ir.spaces import Owner
from simtemu.ir.types import ALL_LANES, BOOL, INT32, INT64, UINT32, WARP_SIZE
from simtemu.lowering import messages
from simtemu.lowering.events import Observer
from simtemu.lowering.function import BlockFunction
from simtemu.lowering.memory import accesses, atomics, regions
from simtemu.lowering.records import Outcome, Requirements, WarpState
from simtemu.lowering.scheduling import cores, flags
from simtemu.lowering.scheduling.warps import GridBarrier, Warps
from simtemu.lowering.variables import Variables, cell_for
from simtemu.numerics import operations as ops
from simtemu.numerics import warp

_POLLS_PER_TURN = 64
_LONGEST_RUN = 100


def lower(program: Program, name: str, observers: Sequence[Observer] = ()) -> tuple[ir.Module, Requirements]:
    """A module whose one public function, `name`, runs a block. The program has been through the passes."""
    module, has_driver = ir.Module(name), len(program.cores) > 1 or bool(program.all_of(n.Signal))
    function = BlockFunction(module, f"{name}.core" if has_driver else name, program, observers)
    StatementEmitter(function).body(program.body)
    function.close()
    size = function.frames.size
    if has_driver:
        size = cores.define_driver(module, name, function.code.builder.function, program, size)
    return module, Requirements(size, function.suspension.blocks_wait, sorted(program.no_alias))


class StatementEmitter:
    def __init__(self, function: BlockFunction) -> None:
        self.function, self.code, self.values = function, function.code, function.values
        self.tree, self.uniformity, self.suspension = function.tree, function.uniformity, function.suspension
        self.variables = Variables(function)
        self.straight = 0
        """Roughly how much code there has been since the last branch that is sure to stay."""
        self.grid = GridBarrier(function)
        self.warps: Warps | None = None
        self.kind: n.CoreKind = "vector"

    def body(self, body: n.Body) -> None:
        for node in body:
            self.function.notify("before_node", node)
            result = getattr(
                self, "emit_Sync" if isinstance(node, n.Sync) else f"emit_{type(node).__name__}"
            )(node)
            if isinstance(node, n.Value) and result is not None:
                self.define(node, result)
            self.function.notify("after_node", node)
            self.break_run(node)

    def break_run(self, node: n.Node) -> None:
        """LLVM takes quadratic time to schedule code with no branch, so a long run gets one."""
        self.straight += 0 if isinstance(node, n.Mark) else 1 + getattr(node, "width", 1) // 16
        if self.straight > _LONGEST_RUN:
            self.straight = 0
            self.function.stop_if_asked(self.tree.loop_of(node) or node)

    def define(self, node: n.Value, lanes: Lanes) -> None:
        self.values.held[node] = lanes
        if node in self.suspension.live_across:
            cell = self.values.held[node] = self.function.cell(lanes.dtype, lanes.width, persistent=True)
            cell.set(lanes)

    def declare(self, node: n.Construct) -> None:
        persistent = self.suspension.keeps_variables(node, node in self.uniformity.divergent)
        self.variables.declare(node.variables, persistent)

    # Values.

    def emit_Apply(self, node: n.Apply) -> None:
        self.define(node, self.values.apply(node))
        if node.written:
            self.function.notify("on_apply", node)

    def emit_Collective(self, node: n.Collective) -> None:
        self.define(node, self.collective(node))
        self.function.notify("on_collective", node)

    def collective(self, node: n.Collective) -> Lanes:
        operands = [self.function.lanes(value).broadcast(WARP_SIZE) for value in node.inputs]
        if node.operation is ops.SHUFFLE and self.function.facts(node).is_uniform:
            return warp.read_lane(self.function.mask, operands[0], self.function.lanes(node.inputs[1]))
        result: Lanes = node.operation.routine(self.function.mask, *operands)
        return result

    def emit_Get(self, node: n.Get) -> Lanes:
        return self.variables.get(node.variable)

    def emit_Set(self, node: n.Set) -> None:
        self.variables.set(node.variable, node.value)

    # Memory.

    def emit_Load(self, node: n.Load) -> None:
        value, done = accesses.load(self.function, node)
        self.define(node, value)
        self.accessed(node, done)

    def emit_Store(self, node: n.Store) -> None:
        if node.buffer.space.is_hardware:
            self.function.notify(
                "before_store", node, lambda: accesses.AccessEmitter(self.function, node).inside()
            )
        accesses.store(self.function, node)
        self.accessed(node, self.function.mask)

    def emit_Atomic(self, node: n.Atomic) -> None:
        if node.buffer.space.is_hardware:
            self.function.notify(
                "before_atomic", node, lambda: accesses.AccessEmitter(self.function, node).inside()
            )
        self.define(node, atomics.atomic(self.function, node).broadcast(WARP_SIZE))
        self.accessed(node, self.function.mask)

    def accessed(self, node: n.Access, lanes: Lanes) -> None:
        if node.buffer.space.is_hardware:
            self.function.notify("on_access", node, lanes)

    def emit_TileOperation(self, node: n.TileOperation) -> None:
        regions.emit_tile_operation(self.function, node)

    def emit_Sync(self, node: n.Sync) -> None:
        self.function.notify("on_sync", node)

    def emit_Fence(self, node: n.Fence) -> None:
        if node.scope == "grid":  # A block has one CPU thread, which sees its own accesses in order.
            self.code.builder.fence("seq_cst")
        self.function.notify("on_fence", node)

    def emit_Barrier(self, node: n.Barrier) -> None:
        self.function.notify("on_barrier", node)
        if node.members:
            wanted = where(self.function.mask.view(BOOL), self.function.lanes(node.members), 0).reduce("or")
            with self.code.when(wanted & ~self.function.mask != 0, likely=False):
                self.function.details.store((wanted & ~self.function.mask).to(INT64))
                self.function.fault(node, wanted & ~self.function.mask)
            return
        if self.warps:
            self.warps.barrier(node)
        else:
            self.grid.wait(node)

    # Control flow.

    def emit_If(self, node: n.If) -> None:
        function, code = self.function, self.code
        self.declare(node)
        if node.written and function.observers:
            function.notify("on_branch", node, self.values.condition(node.condition) & function.mask)
        if node not in self.uniformity.divergent:
            otherwise, end = code.label(), code.label()
            code.jump_if(~function.lanes(node.condition), otherwise)
            self.body(node.body)
            code.jump(end)
            code.place(otherwise)
            self.body(node.otherwise)
            code.place(end)
        else:
            self.divergent_if(node)

    def divergent_if(self, node: n.If) -> None:
        function, persistent, escapes = self.function, self.suspension.within(node), self.tree.escapes(node)
        entry, taken = function.cell(UINT32, 1, persistent), function.cell(UINT32, 1, persistent)
        entry.set(function.mask)
        taken.set(self.values.condition(node.condition) & function.mask)
        arms = [(node.body, taken.get), (node.otherwise, lambda: entry.get() ^ taken.get())]
        survivors = function.cell(UINT32, 1, persistent) if escapes else None
        if survivors:
            survivors.set(0)
        if self.only_sets(node.otherwise):
            arms.reverse()
        if self.only_sets(arms[0][0]):
            arm, lanes = arms.pop(0)
            with self.variables.unmasked(node.variables):  # The other arm then overwrites its own lanes.
                self.body(arm)
            if survivors:
                survivors.set(lanes())
        for arm, lanes in arms:
            with function.active.only(lanes(), survivors):
                self.body(arm)
        function.active.reconverge((survivors or entry).get(), escapes)

    def only_sets(self, arm: n.Body) -> bool:
        return all(isinstance(node, n.Set) for node in arm)

    def emit_Scope(self, node: n.Scope) -> None:
        self.declare(node)
        loop = node.body[-1] if node.body else None
        vectorized = isinstance(loop, n.Loop) and loop.counter is not None and loop.counter.is_vectorized
        if node.by_lane:
            self.lane_by_lane(node, ALL_LANES if vectorized else 1)
        elif vectorized:  # In outer code, whose one thread has all the lanes to itself.
            self.function.active.set(ALL_LANES)
            self.scope(node)
            self.function.active.set(1)
        else:
            self.scope(node)

    def scope(self, node: n.Scope) -> None:
        function, persistent, escapes = self.function, self.suspension.within(node), self.tree.escapes(node)
        if node not in self.uniformity.divergent:
            with function.active.scope(node, None):
                self.scope_body(node)
            return
        entry, waiting = function.cell(UINT32, 1, persistent), function.cell(UINT32, 1, persistent)
        entry.set(function.mask)
        with function.active.scope(node, waiting):
            self.scope_body(node)
        function.active.reconverge((waiting if escapes else entry).get(), escapes)

    def scope_body(self, node: n.Scope) -> None:
        for loop in node.body[-1:]:
            if isinstance(loop, n.Loop):
                self.declare(loop)
        self.body(node.body)

    def lane_by_lane(self, node: n.Scope, mask: int) -> None:
        function, code, entry = self.function, self.code, self.function.mask
        used = {value: None for each in self.tree.inside(node) for value in each.operands()}
        outside = [each for each in used if node.makes_uniform(each) and not function.facts(each).is_uniform]
        wholes = [function.lanes(value, function.facts(value).held_as) for value in outside]
        spilled, held = list(map(code.spill, wholes)), dict(self.values.held)
        rows, waiting = node.variables if node.group == 1 else [], code.cell(entry)
        with self.variables.lane_by_lane(rows) as turn, code.forever() as done:
            left = waiting.get()
            code.jump_if(left == 0, done)
            lane = lowest_bit(left)
            members = left & (((1 << node.group) - 1) << (lane & -node.group))
            waiting.set(left & (left - 1) if node.group == 1 else left ^ members)
            turn.set(lane)
            for value, whole, copy in zip(outside, wholes, spilled, strict=True):
                self.values.held[value] = copy.element(lane, whole.dtype).load(whole.dtype).to(value.dtype)
            function.lane_loop = node, lane
            # Observers see the lane whose turn it is as the one active lane, unless the loop is vectorised.
            is_named = node.group > 1 or (bool(function.observers) and mask == 1)
            function.active.set(members if is_named else mask)
            self.scope(node)
            function.lane_loop = None
        self.values.held = held
        function.active.set(entry)

    def emit_Leave(self, node: n.Leave) -> None:
        self.function.active.leave(node.scope)

    def emit_Loop(self, node: n.Loop) -> None:
        function, code, counter = self.function, self.code, node.counter
        if counter:
            facts = function.facts(counter)
            position = cell_for(function, facts, 1, self.suspension.within(node))
            position.set(self.values.like(counter.start, facts))
        polls = function.cell(INT64, persistent=True) if node.polls else None
        if polls:
            polls.set(0)
        turn = code.cell(code.lanes(0, INT64)) if node.turn else None
        with code.forever():
            if counter:
                self.values.held[counter] = position
            self.body(node.body[1:] if counter else node.body)
            if counter and facts.constant is None:
                step = function.lanes(counter.step, position.dtype)
                current = position.get()
                if position.dtype is INT32 and facts.lane_range.high == INT32.highest:
                    current = current.min(INT32.highest - step)
                position.set(current + (step * WARP_SIZE if counter.is_vectorized else step))
            if node.is_interruptible:
                function.check_back_edge(
                    node, self.warps.find_starving_lanes if self.warps and polls else None
                )
            if polls:
                self.poll(node, polls)
            if turn:
                self.take_turns(node, turn)

    def take_turns(self, loop: n.Loop, iterations: Cell) -> None:
        assert self.warps, "outer code has no warps"
        iterations.set(iterations.get() + 1)
        with self.code.when(iterations.get() == loop.turn):
            self.warps.give_way(loop, WarpState.BETWEEN_TURNS)
            iterations.set(0)

    def poll(self, loop: n.Loop, polls: Cell) -> None:
        self.code.builder.fence("acquire")  # So that LLVM reads the memory again.
        polls.set(polls.get() + 1)
        with self.code.when(polls.get() == _POLLS_PER_TURN, likely=False):
            if self.warps:
                left = self.function.active.waiting_at(self.tree.parent[loop])
                self.warps.give_way(loop, WarpState.POLLING, left if loop.spins else None)
            else:
                self.function.frames.suspend_block()
            polls.set(0)

    def emit_Core(self, node: n.Core) -> None:
        function, is_mixed = self.function, len(self.function.program.cores) > 1
        self.kind = node.kind
        with self.code.when((function.core == 0) == (node.kind == "cube")) if is_mixed else nullcontext():
            for space, size in function.program.sizes.items():
                # On-chip memory starts undefined. Clearing it makes even a faulty kernel repeatable.
                is_own = not is_mixed or (space.owner is Owner.BLOCK) == (node.kind == "cube")
                if space.is_on_chip and is_own:
                    function.space(space).fill(0, size)
            self.variables.declare(node.variables, self.suspension.within(node))
            function.notify("begin_block")
            if is_mixed:  # All three must have begun before one touches another's memory.
                function.frames.suspend_block(Outcome.READY)
            self.body(node.body)

    def emit_CoreSignal(self, node: n.CoreSignal) -> None:
        flags.core_signal(self.function, node)
        self.function.notify("on_signal", node)

    def emit_GridSignal(self, node: n.GridSignal) -> None:
        flags.grid_signal(self.function, node, self.kind)
        self.function.notify("on_signal", node)

    def emit_GiveWay(self, node: n.GiveWay) -> None:
        self.function.frames.suspend_block(Outcome.GAVE_WAY)

    def emit_RegisterCall(self, node: n.RegisterCall) -> None:
        self.function.notify("begin_register_call", node)
        self.body(node.body)
        self.function.notify("end_register_call", node)

    def emit_Launch(self, node: n.Launch) -> None:
        self.function.notify("begin_launch", node)
        self.warps = Warps(self.function, node, self.grid)
        self.warps.run(lambda: self.body(node.body))
        self.warps = None
        self.function.notify("end_launch", node)

    # Output, faults and marks.

    def emit_Print(self, node: n.Print) -> None:
        messages.emit_print(self.function, node)

    def emit_Fault(self, node: n.Fault) -> None:
        messages.emit_fault(self.function, node)

    def emit_Statement(self, node: n.Statement) -> None:
        self.function.notify("on_statement", node)

    def emit_Assigned(self, node: n.Assigned) -> None:
        self.function.notify("on_assign", node)

    def emit_Bound(self, node: n.Mark) -> None:
        self.function.notify("on_debug_mark", node)

    emit_Enter = emit_Return = emit_Breakpoint = emit_Bound
