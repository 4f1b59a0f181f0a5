"""The state of the block function at the point that is being emitted."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from llvmlite import ir

from simtemu.codegen.code import POINTER, Cell, Code, Pointer, lowest_bit
from simtemu.codegen.lanes import Lanes, llvm_type
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.program import Program
from simtemu.ir.types import INT64, UINT32, WARP_SIZE, DType, warps_of
from simtemu.lowering.events import Observer
from simtemu.lowering.masks import Mask
from simtemu.lowering.records import FIRST_CORE, BlockContext, LaunchRecord, Outcome, Team
from simtemu.lowering.scheduling import signals
from simtemu.lowering.scheduling.frames import Frames
from simtemu.lowering.values import Values
from simtemu.numerics.tiles.views import SLACK, View
from simtemu.passes.analyses.facts import Facts
from simtemu.passes.analyses.structure import structure
from simtemu.passes.analyses.suspension import suspension
from simtemu.passes.analyses.uniformity import uniformity

_GRID = {"grid_x": LaunchRecord.grid_x, "grid_y": LaunchRecord.grid_y, "grid_z": LaunchRecord.grid_z}


class BlockFunction:
    """It opens `block(launch, context, block, worker) -> Outcome`. Observers see it as `events.Place`."""

    def __init__(self, module: ir.Module, name: str, program: Program, observers: Sequence[Observer]) -> None:
        integer = llvm_type(INT64)
        code = self.code = Code.define(module, name, integer, [POINTER, POINTER, integer, integer])
        arguments = code.builder.function.args
        arguments[1].add_attribute("noalias")
        self.record, self.context = LaunchRecord(code, arguments[0]), BlockContext(code, arguments[1])
        self.block, self.worker = (Lanes(code, each, INT64) for each in arguments[2:])
        self.details = self.context[BlockContext.fault_details]

        self.program = program
        self.tree, self.uniformity, self.suspension = (
            structure(program),
            uniformity(program),
            suspension(program),
        )
        self.observers = observers
        self.frames = Frames(code, self.context)
        self.active = Mask(code)
        self.values = Values(code, self.facts, self._given)
        self.launch: n.Launch | None = None
        self.lane_loop: tuple[n.Scope, Lanes] | None = None
        """The loop that is running lane by lane, and the lane whose turn it is."""

        self.warp_cell = code.cell(code.lanes(0, INT64))
        self.active.set(1)
        self._scratch = {
            observer: self.frames.reserve(max(observer.scratch_size, 64)) for observer in observers
        }
        self._spaces = {
            space: self.frames.reserve(size and size + SLACK) for space, size in program.sizes.items()
        }
        self._words: dict[tuple[int, DType], Lanes] = {}
        self.staging, self.staged_offsets = code.scratch(8 * WARP_SIZE), code.scratch(8 * WARP_SIZE)
        """Room for an element and an offset from each lane, on their way to or from a general path."""
        self.inline_paths = 0
        """The accesses with varying offsets that have been given a path of their own."""
        self.indexed_paths = 0
        """Those that have been given a gather or scatter instruction."""
        self.streams = 0
        """The accesses to consecutive elements of GM so far."""
        self.interleaved: dict[int, Lanes] = {}
        """By slot, the values of the group of interleaved stores that is being emitted."""
        self._fault_node, self._fault_lanes = Cell(code, INT64), Cell(code, UINT32)
        self._entry, self._start, self._faulted = code.builder.block, code.label(), code.label()
        code.builder.position_at_end(self._start)

    def close(self) -> None:
        code = self.code
        self.notify("end_block")
        code.finish(code.lanes(Outcome.FINISHED, INT64))
        code.place(self._faulted)
        self.context.fault_node = self._fault_node.get()
        thread = self.warp * WARP_SIZE + lowest_bit(self._fault_lanes.get()).to(INT64)
        self.context.fault_thread = thread
        self.notify("on_fault")
        self.notify("end_block")
        code.finish(code.lanes(Outcome.FAULTED, INT64))
        code.place(retire := code.label())
        self._hand_in_reductions()
        code.finish(code.lanes(Outcome.FINISHED, INT64))
        code.builder.position_at_end(self._entry)
        self.frames.dispatch(self._start, retire)

    def _hand_in_reductions(self) -> None:
        for private, tensor in self.program.reductions:
            with self.code.count(self.lanes(private.size)) as index:
                total = self.start_of(private).element(index, private.dtype).load(private.dtype)
                with self.code.when(total != 0):
                    self.start_of(tensor).element(index, tensor.dtype).update_shared("add", total)

    def notify(self, event: str, *arguments: object) -> None:
        for observer in self.observers:
            getattr(observer, event)(self, *arguments)

    def fault(self, node: n.Node, lanes: Lanes, asked: bool = False) -> None:
        """Stop the block, for the lowest of these lanes."""
        self._fault_node.set(~node.number if asked else node.number)
        is_alone = self.lane_loop and self.lane_loop[0].group == 1
        self._fault_lanes.set(1 << self.lane_loop[1] if self.lane_loop and is_alone else lanes)
        self.code.jump(self._faulted)
        self.code.place(self.code.label())

    def stop_if_asked(self, node: n.Node, first: Callable[[], None] | None = None) -> None:
        """End the block if a lower block has faulted, or the host has stopped the launch."""
        with self.code.when(self.block > self.record[LaunchRecord.limit].load_shared(INT64), likely=False):
            if first:
                first()
            self.fault(node, self.mask, asked=True)

    def wait_for_blocks(self, node: n.Node, is_hopeless: Lanes, has_faulted: Lanes) -> None:
        """Let other blocks run, unless what this one waits for can no longer happen."""
        with self.code.when(is_hopeless, likely=False):
            self.fault(node, self.mask)
        self.stop_if_asked(node)
        with self.code.when(has_faulted, likely=False):
            self.notify("end_block")
            self.code.finish(self.code.lanes(Outcome.ABANDONED, INT64))
        self.frames.suspend_block()

    def check_back_edge(self, loop: n.Loop, first: Callable[[], None] | None) -> None:
        """A safepoint and `stop_if_asked`, behind one branch."""
        limit = self.record[LaunchRecord.limit].load_shared(INT64) | signals.due(self.record)
        with self.code.when(self.block > limit, likely=False):
            signals.safepoint(self.record)
            self.stop_if_asked(loop, first)

    # The point being emitted.

    @property
    def core(self) -> Lanes:
        return self.context.core if len(self.program.cores) > 1 else self.code.lanes(0, INT64)

    @property
    def team(self) -> Team:
        return Team.of(self._context_of(0) + (BlockContext.SIZE - FIRST_CORE))

    def _context_of(self, core: Lanes | int | None) -> Pointer:
        if core is None or len(self.program.cores) == 1:
            return self.context
        return self.context + (self.code.lanes(core, INT64) - self.core) * self.context.stride

    @property
    def warp(self) -> Lanes:
        return self.warp_cell.get()

    @property
    def mask(self) -> Lanes:
        return self.active.bits

    def is_converged(self, node: n.Node) -> bool:
        """Whether all 32 lanes are sure to be active at a node."""
        is_whole = self.launch is not None and self.launch.threads % WARP_SIZE == 0 and not self.lane_loop
        return is_whole and self.uniformity.divergent.isdisjoint(self.tree.ancestors(node))

    def thread_of(self, lane: Lanes) -> Lanes:
        if self.lane_loop and self.lane_loop[0].group == 1:  # Every lane works for the one whose turn it is.
            lane = self.lane_loop[1]
        return self.warp * WARP_SIZE + lane.to(INT64)

    # Values.

    def facts(self, value: n.Value) -> Facts:
        return self.uniformity.of(value, self.lane_loop[0] if self.lane_loop else None)

    def lanes(self, value: n.Value, dtype: DType | None = None) -> Lanes:
        return self.values.lanes(value, dtype)

    def affine(self, value: n.Value) -> tuple[Lanes, tuple[int, ...]] | None:
        offsets = self.facts(value).offsets
        return (self.values.stored(value), offsets) if offsets else None

    def bounds(self, value: n.Value) -> tuple[int, int]:
        return self.facts(value).lane_range[:2]

    def _given(self, value: n.Value) -> Lanes:
        if isinstance(value, n.Argument):
            return self.launch_word(LaunchRecord.WORDS + value.word, value.dtype)
        assert isinstance(value, n.Position), f"node {value.number} is used before it is computed"
        if value.name == "subblock":
            return (self.core - 1).to(UINT32)
        if value.name in _GRID:
            return self.launch_word(_GRID[value.name]).to(UINT32)
        return (self.block if value.name == "block" else self.warp * WARP_SIZE).to(UINT32)

    def launch_word(self, index: int, dtype: DType = INT64) -> Lanes:
        """A word of the launch record that never changes. It is read once, on entry."""
        if (index, dtype) not in self._words:
            with self.code.builder.goto_block(self._entry):
                self._words[index, dtype] = self.record.element(index, INT64).load(dtype)
        return self._words[index, dtype]

    # Memory.

    def cell(self, dtype: DType, width: int = 1, persistent: bool = False) -> Cell:
        """A mutable value of the running warp, or of the block. A persistent one outlives a suspension."""
        if not persistent:
            return Cell(self.code, dtype, width)
        if self.launch is None:
            return self.frames.cell(dtype, width)
        return self.frames.cell(dtype, width, warps_of(self.launch.threads), self.warp_cell.get)

    def cell_beside(self, owner: n.Value | n.Variable, dtype: DType, width: int = 1) -> Cell:
        if isinstance(owner, n.Value):
            return self.cell(dtype, width, owner in self.suspension.live_across)
        declaring = (each for each in self.program.all_of(n.Construct) if owner in each.variables)
        return self.cell(dtype, width, any(map(self.suspension.within, declaring)))

    def remembered(self, dtype: DType) -> Cell:
        """A cell that all warps share, for a guess that does no harm if wrong. It is 0 after a suspension."""
        with self.code.builder.goto_block(self._entry):
            return self.code.cell(self.code.lanes(0, dtype))

    def start_of(self, buffer: n.Buffer) -> Pointer:
        address = self.lanes(buffer.address)
        if buffer.space is spaces.GM:
            return Pointer.at(address)
        if buffer.space is spaces.CONSTANTS:
            return self.code.table(self.program.constants) + address
        if buffer.space is spaces.ARGUMENTS:
            return self.record + LaunchRecord.SIZE + address
        return self.space(buffer.space, buffer.core) + address

    def is_shared(self, buffer: n.Buffer) -> bool:
        """Whether other CPU threads may touch a buffer. One CPU thread runs the whole of a block."""
        return buffer.space.owner is spaces.Owner.DEVICE

    def view(self, region: n.Region) -> View:
        start = self.start_of(region.buffer).element(self.lanes(region.offset), region.dtype)
        rows, columns, down, across = map(self.lanes, (*region.extent, *region.strides))
        return View(start, region.dtype, rows, columns, down, across, self.is_shared(region.buffer))

    def space(self, space: spaces.Space, core: Lanes | int | None = None) -> Pointer:
        return self._context_of(0 if space.owner is spaces.Owner.BLOCK else core) + self._spaces[space]

    def tool_state(self, observer: Observer) -> Pointer:
        states = self.launch_word(LaunchRecord.tools)
        return Pointer.at(Pointer.at(states).element(self.observers.index(observer), INT64).load(INT64))

    def tool_scratch(self, observer: Observer, core: Lanes | int | None = None) -> Pointer:
        return self._context_of(core) + self._scratch[observer]
