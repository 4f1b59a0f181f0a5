"""The state of the block function at the point that is being emitted."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from llvmlite import ir

from simtemu.ir import nodes as n
from simtemu.ir.types import INT64, UINT32, WARP_SIZE, DType, warps_of
from simtemu.lowering import signals
from simtemu.lowering.events import Observer
from simtemu.lowering.facts import Facts
from simtemu.lowering.frames import Frames, word
from simtemu.lowering.layout import Context, Launch, Outcome
from simtemu.lowering.masks import Mask
from simtemu.lowering.plan import Plan
from simtemu.lowering.values import Values
from simtemu.numerics.code import POINTER, Cell, Code, Pointer, lowest_bit
from simtemu.numerics.lanes import Lanes, llvm_type

_GRID = {"grid_x": Launch.GRID_X, "grid_y": Launch.GRID_Y, "grid_z": Launch.GRID_Z}


class Place:
    """It opens `block(launch, context, block, worker) -> Outcome`. Observers see it as `events.Place`."""

    def __init__(self, module: ir.Module, name: str, plan: Plan, observers: Sequence[Observer]) -> None:
        integer = llvm_type(INT64)
        code = self.code = Code.define(module, name, integer, [POINTER, POINTER, integer, integer])
        arguments = code.builder.function.args
        arguments[1].add_attribute("noalias")
        self.record, self.context = (Pointer(code, each) for each in arguments[:2])
        self.block, self.worker = (Lanes(code, each, INT64) for each in arguments[2:])
        self.details = word(self.context, Context.FAULT_DETAILS)

        self.plan = plan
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
        self._spaces = {space: self.frames.reserve(size) for space, size in plan.program.sizes.items()}
        self._tallies = {
            address: self.frames.reserve(self.bounds(buffer.size)[1] * buffer.dtype.size)
            for address, buffer in plan.tallies.items()
        }
        self._words: dict[tuple[int, DType], Lanes] = {}
        self.staging, self.staged_offsets = code.scratch(8 * WARP_SIZE), code.scratch(8 * WARP_SIZE)
        """Room for an element and an offset from each lane, on their way to or from a general path."""
        self._fault_node, self._fault_lanes = Cell(code, INT64), Cell(code, UINT32)
        self._entry, self._start, self._faulted = code.builder.block, code.label(), code.label()
        code.builder.position_at_end(self._start)

    def close(self) -> None:
        code = self.code
        self.notify("end_block")
        code.finish(code.lanes(Outcome.FINISHED, INT64))
        code.place(self._faulted)
        word(self.context, Context.FAULT_NODE).store(self._fault_node.get())
        thread = self.warp * WARP_SIZE + lowest_bit(self._fault_lanes.get()).to(INT64)
        word(self.context, Context.FAULT_THREAD).store(thread)
        self.notify("end_block")
        code.finish(code.lanes(Outcome.FAULTED, INT64))
        code.place(retire := code.label())
        self._hand_in_tallies()
        code.finish(code.lanes(Outcome.FINISHED, INT64))
        code.builder.position_at_end(self._entry)
        self.frames.dispatch(self._start, retire)

    def _hand_in_tallies(self) -> None:
        for address, buffer in self.plan.tallies.items():
            with self.code.count(self.lanes(buffer.size)) as index:
                total = self.start_of(buffer).element(index, buffer.dtype).load(buffer.dtype)
                with self.code.when(total != 0):
                    Pointer.at(self.lanes(address)).element(index, buffer.dtype).update_shared("add", total)

    def notify(self, event: str, *arguments: object) -> None:
        for observer in self.observers:
            getattr(observer, event)(self, *arguments)

    def fault(self, node: n.Node, lanes: Lanes, asked: bool = False) -> None:
        """Stop the block, for the lowest of these lanes."""
        self._fault_node.set(~node.number if asked else node.number)
        self._fault_lanes.set(1 << self.lane_loop[1] if self.lane_loop else lanes)
        self.code.jump(self._faulted)
        self.code.place(self.code.label())

    def stop_if_asked(self, node: n.Node, first: Callable[[], None] | None = None) -> None:
        """Give up if a lower block has faulted, or the host has had enough."""
        with self.code.when(self.block > word(self.record, Launch.LIMIT).load_shared(INT64), likely=False):
            if first:
                first()
            self.fault(node, self.mask, asked=True)

    def check_back_edge(self, loop: n.Loop, first: Callable[[], None] | None) -> None:
        """A safepoint and `stop_if_asked`, behind one branch."""
        limit = word(self.record, Launch.LIMIT).load_shared(INT64) | signals.due(self.record)
        with self.code.when(self.block > limit, likely=False):
            signals.safepoint(self.record)
            self.stop_if_asked(loop, first)

    # Where we are.

    @property
    def warp(self) -> Lanes:
        return self.warp_cell.get()

    @property
    def mask(self) -> Lanes:
        return self.active.bits

    # Values.

    def facts(self, value: n.Value) -> Facts:
        return self.plan.analysis.of(value, self.launch, self.lane_loop[0] if self.lane_loop else None)

    def lanes(self, value: n.Value, dtype: DType | None = None) -> Lanes:
        return self.values.lanes(value, dtype)

    def pattern(self, value: n.Value) -> tuple[Lanes, tuple[int, ...]] | None:
        offsets = self.facts(value).offsets
        return (self.values.stored(value), offsets) if offsets else None

    def bounds(self, value: n.Value) -> tuple[int, int]:
        return self.facts(value).each[:2]

    def _given(self, value: n.Value) -> Lanes:
        if isinstance(value, n.Argument):
            return self.launch_word(Launch.ARGUMENTS + value.word, value.dtype)
        assert isinstance(value, n.Position), f"node {value.number} is used before it is computed"
        if value.name in _GRID:
            return self.launch_word(_GRID[value.name]).to(UINT32)
        return (self.block if value.name == "block" else self.warp * WARP_SIZE).to(UINT32)

    def launch_word(self, index: int, dtype: DType = INT64) -> Lanes:
        """A word of the launch record that never changes. It is read once, on entry."""
        if (index, dtype) not in self._words:
            with self.code.builder.goto_block(self._entry):
                self._words[index, dtype] = word(self.record, index).load(dtype)
        return self._words[index, dtype]

    # Memory.

    def cell(self, dtype: DType, width: int = 1, lasting: bool = False) -> Cell:
        """A mutable value of the running warp, or of the block. A lasting one outlives a suspension."""
        if not lasting:
            return Cell(self.code, dtype, width)
        if self.launch is None:
            return self.frames.cell(dtype, width)
        return self.frames.cell(dtype, width, warps_of(self.launch.threads), self.warp_cell.get)

    def remembered(self, dtype: DType) -> Cell:
        """A hint that passes from warp to warp. It is 0 whenever the block starts or is resumed."""
        with self.code.builder.goto_block(self._entry):
            return self.code.cell(self.code.lanes(0, dtype))

    def start_of(self, buffer: n.Buffer) -> Pointer:
        if buffer.address in self._tallies:
            return self.context + self._tallies[buffer.address]
        address = self.lanes(buffer.address)
        if buffer.space is n.Space.GM:
            return Pointer.at(address)
        if buffer.space is n.Space.TABLE:
            return self.code.table(self.plan.program.table) + address
        if buffer.space is n.Space.ARGUMENTS:
            return word(self.record, Launch.ARGUMENTS) + address
        return self.space(buffer.space) + address

    def is_shared(self, buffer: n.Buffer) -> bool:
        """Whether other CPU threads may touch a buffer. One runs the whole of a block."""
        return buffer.space is n.Space.GM and buffer.address not in self._tallies

    def space(self, space: n.Space) -> Pointer:
        return self.context + self._spaces[space]

    def tool_state(self, observer: Observer) -> Pointer:
        states = self.launch_word(Launch.TOOLS)
        return Pointer.at(word(Pointer.at(states), self.observers.index(observer)).load(INT64))

    def tool_scratch(self, observer: Observer) -> Pointer:
        return self.context + self._scratch[observer]
