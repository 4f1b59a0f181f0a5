"""Runs the warps of a block in turn, and the barriers and polls at which they take turns."""

from __future__ import annotations

from collections.abc import Callable

from llvmlite import ir

from simtemu.codegen.code import Cell, Pointer, lowest_bit
from simtemu.codegen.lanes import Lanes, where
from simtemu.ir import nodes as n
from simtemu.ir.types import ALL_LANES, BOOL, INT64, UINT8, UINT32, UINT64, WARP_SIZE, warps_of
from simtemu.lowering.function import BlockFunction
from simtemu.lowering.records import LaunchRecord, WarpState

# Each stride is coprime to the warp count, which is at most 64, so it visits every warp once.
_PRIMES = (67, 71, 73, 79, 83, 89, 97, 101, 103, 107, 109, 113, 127, 131, 137, 139)
_NOT_HELD = WarpState.POLLING | WarpState.BETWEEN_TURNS


class Warps:
    """One launch. In each round every warp that can go on runs until it returns or stops."""

    def __init__(self, function: BlockFunction, node: n.Launch, grid: GridBarrier) -> None:
        self.function, self.node, self.grid, self.code = function, node, grid, function.code
        self.count = warps_of(node.threads)
        self.resumptions: dict[int, ir.Block] = {}
        self.flags = 0
        """Every way in which a warp of this launch may stop."""

    def run(self, body: Callable[[], None]) -> None:
        function, code = self.function, self.code
        if not function.suspension.of_warps_in(self.node):
            self._each_warp(body)
            return
        self.next_warp = code.label()
        self.states = function.frames.reserve(8 * self.count)
        (function.context + self.states).fill(0, 8 * self.count)
        released = code.cell(code.lanes(True, BOOL))
        self.state, some, every = Cell(code, UINT32), Cell(code, UINT32), Cell(code, UINT32)

        def resume() -> None:
            saved = self._saved_state().load(UINT64)
            self.state.set(saved.to(UINT32))
            start, dispatch, counted = code.label(), code.label(), code.label()
            code.jump_if(released.get() | (self.state.get() & _NOT_HELD != 0), dispatch, likely=True)
            code.jump(counted)
            code.place(start)
            body()
            self.state.set(WarpState.RETURNED)
            code.jump(self.next_warp)
            code.place(dispatch)
            code.switch(self.state.get(), self.resumptions, start)
            code.place(self.next_warp)
            self._saved_state().store(function.mask.to(UINT64) << 32 | self.state.get().to(UINT64))
            code.place(counted)
            some.set(some.get() | self.state.get())
            every.set(every.get() & self.state.get())

        with code.forever() as finished:
            some.set(0)
            every.set(ALL_LANES)
            self._each_warp(resume)
            code.jump_if(some.get() == WarpState.RETURNED, finished)
            self._between_rounds(some.get(), every.get(), released)

    def _between_rounds(self, some: Lanes, every: Lanes, released: Cell) -> None:
        function, code, onward = self.function, self.code, self.code.label()
        if self.flags & WarpState.BETWEEN_TURNS:
            # The next round starts at once unless a warp polls, since that warp may need another block.
            with code.when(some & _NOT_HELD == WarpState.BETWEEN_TURNS):
                released.set(False)
                code.jump(onward)
        if self.flags & WarpState.POLLING:
            with code.when(some & (WarpState.POLLING | WarpState.PARTIAL) == WarpState.POLLING):
                function.frames.suspend_block()
                released.set(False)
                code.jump(onward)
        with code.when((some != every) | (some & WarpState.PARTIAL != 0), likely=False):
            with code.count(self.count) as warp:
                function.details.element(warp, INT64).store(
                    (function.context + self.states + warp * 8).load(INT64)
                )
            function.fault(self.node, function.mask)
        function.notify("on_release", "block")
        if self.flags & WarpState.AT_GRID_BARRIER:
            for state in [state for state in self.resumptions if state & WarpState.AT_GRID_BARRIER]:
                with code.when(some == state):
                    self.grid.wait(function.program.nodes[state // WarpState.NODE])
                    released.set(True)
                    code.jump(onward)
        released.set(True)
        code.place(onward)

    def _saved_state(self) -> Pointer:
        return self.function.context + self.states + self.function.warp * 8

    def _each_warp(self, run: Callable[[], None]) -> None:
        function, code = self.function, self.code
        first, step = self._order()
        upcoming = code.cell(first)
        function.launch = self.node
        with code.forever() as done:
            function.warp_cell.set(upcoming.get())
            function.active.set(self._whole_warp())
            run()
            onward = upcoming.get() + step
            if self.count.bit_count() == 1:
                upcoming.set(onward & self.count - 1)
            else:
                upcoming.set(where(onward >= self.count, onward - self.count, onward))
            code.jump_if(upcoming.get() == first, done)  # The step is coprime to the count, so all have run.
        function.launch = None
        function.warp_cell.set(0)
        function.active.set(1)

    def _whole_warp(self) -> Lanes:
        everyone, missing = self.code.lanes(ALL_LANES, UINT32), -self.node.threads % WARP_SIZE
        return (
            where(self.function.warp == self.count - 1, ALL_LANES >> missing, everyone)
            if missing
            else everyone
        )

    def _order(self) -> tuple[Lanes, Lanes]:
        """The first warp, and the distance to the next one. A seed picks both for each block."""
        code, seed = self.code, self.function.launch_word(LaunchRecord.seed, UINT64)
        first, step = code.cell(code.lanes(0, INT64)), code.cell(code.lanes(1, INT64))
        if self.count > 1:
            with code.when(seed != 0, likely=False):
                mixed = ((seed + self.function.block.bits) * 0x9E3779B97F4A7C15 >> 32).to(INT64)
                first.set((mixed >> 4) % self.count)
                step.set(
                    (code.table(bytes(prime % self.count for prime in _PRIMES)) + (mixed & 15))
                    .load(UINT8)
                    .to(INT64)
                )
        return first.get(), step.get()

    def barrier(self, node: n.Barrier) -> None:
        flag = WarpState.AT_GRID_BARRIER if node.scope == "grid" else WarpState.AT_BARRIER
        self._stop(
            node,
            flag,
            where(self.function.mask != self._whole_warp(), self.code.lanes(WarpState.PARTIAL, UINT32), 0),
        )

    def give_way(self, loop: n.Loop, why: WarpState, left: Lanes | None = None) -> None:
        """`left` has the lanes that have left a loop that spins."""
        none = self.code.lanes(0, UINT32)
        self._stop(loop, why, none if left is None else where(left != 0, WarpState.STARVING, none))
        if left is not None:
            state = loop.number * WarpState.NODE | why
            self.resumptions[state | WarpState.STARVING] = self.resumptions[state]
        self.function.active.set((self._saved_state() + 4).load(UINT32))

    def find_starving_lanes(self) -> None:
        """Tell the host of a warp whose spinning lanes keep the others, which may hold the lock, waiting."""
        function = self.function
        with self.code.count(self.count) as warp:
            state = (function.context + self.states + warp * 8).load(UINT64)
            with self.code.when(state & WarpState.STARVING != 0):
                thread = warp * WARP_SIZE + lowest_bit(state >> 32).to(INT64)
                node = (state.to(UINT32) / WarpState.NODE).to(INT64)
                function.record.starving = node << 32 | function.block << 16 | thread

    def _stop(self, node: n.Node, flag: WarpState, partial: Lanes) -> None:
        state = node.number * WarpState.NODE | flag
        self.flags |= flag
        self.state.set(partial | state)
        self.code.jump(self.next_warp)
        self.resumptions[state] = self.code.label()
        self.code.place(self.resumptions[state])


class GridBarrier:
    """Cores count their arrivals, and blocks give way to one another until all are there."""

    def __init__(self, function: BlockFunction) -> None:
        self.function = function
        kinds = {node.among: None for node in function.program.all_of(n.Barrier) if node.scope == "grid"}
        self.goals = {among: function.frames.cell(INT64) for among in kinds}
        for goal in self.goals.values():
            goal.set(0)

    def wait(self, node: n.Node) -> None:
        assert isinstance(node, n.Barrier)
        function, code, goal = self.function, self.function.code, self.goals[node.among]
        arrivals = LaunchRecord.arrivals + list(self.goals).index(node.among)
        cores = function.program.count_cores(node.among)
        goal.set(goal.get() + function.launch_word(LaunchRecord.blocks) * cores)
        function.record[arrivals].update_shared("add", code.lanes(1, INT64))
        with code.forever() as passed:
            # In this order: a block that has ended had arrived first, if it ever did.
            finished, faulted = (
                function.record[each].load_shared(INT64, "seq_cst")
                for each in (LaunchRecord.finished, LaunchRecord.faulted)
            )
            code.jump_if(function.record[arrivals].load_shared(INT64, "seq_cst") >= goal.get(), passed)
            function.wait_for_blocks(node, finished != 0, faulted != 0)
        function.notify("on_release", "grid")
