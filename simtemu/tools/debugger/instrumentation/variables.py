"""Keeps every thread's variables where the host can read them, and calls the host when a thread stops.

Each mark that gives a name a value has a slot in the block's scratch bytes. For each lane it holds the values
and a time stamp, so a variable's present value is in the latest of its slots. Nothing has to be known in
advance of which thread will reach a breakpoint or a fault.
"""

from __future__ import annotations

import ctypes
from dataclasses import dataclass, field
from typing import NamedTuple

from llvmlite import ir

from simtemu.codegen.code import Pointer
from simtemu.codegen.lanes import Lanes, llvm_type, where
from simtemu.codegen.records import WORD, Record, Word
from simtemu.ir import nodes as n
from simtemu.ir.program import Program, analysis
from simtemu.ir.types import BOOL, INT64, UINT32, WARP_SIZE, warps_of
from simtemu.lowering.events import Observer, Place
from simtemu.passes.analyses.structure import structure

StopCallback = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 6)
"""It gets a node's number, the block, the core, the warp, its active lanes and the scratch's address."""
_ALIGNMENT = 32


class StopState(Record):
    """One for each launch. The host may change it during a callback."""

    callback = Word()
    block = Word()
    """The thread that stops at each statement: its block or -1, its warp or -1 in outer code, and its bit."""
    warp = Word()
    lanes = Word()
    anyone_breaks = Word()
    """If not 0, other threads stop at a breakpoint too."""


class ScratchHeader(Record):
    clock = Word()
    spaces = Word(0)
    """The address of each space in `Program.sizes`. The slots follow."""


class VariableSlot(NamedTuple):
    """For each warp, `lanes` time stamps and then as many of each of the mark's values."""

    start: int
    stride: int
    lanes: int


@dataclass(eq=False)
class InlinedCall:
    enter: n.Enter
    callers: tuple[InlinedCall, ...]
    """Outermost first."""
    launch: n.Launch | None
    assignments: list[n.Assigned | n.Bound] = field(default_factory=list)
    lines: set[int] = field(default_factory=set)
    """The lines of its statements and its calls."""
    has_breakpoint: bool = False
    """Whether it, or one of its callees, has a `breakpoint()`."""

    @property
    def path(self) -> tuple[InlinedCall, ...]:
        return *self.callers, self

    @property
    def is_launched(self) -> bool:
        """Whether it is a SIMT launch's own function, and not a helper."""
        return self.launch is not None and not (self.callers and self.callers[-1].launch)


class SlotLayout:
    def __init__(self, program: Program) -> None:
        self.call_of: dict[n.Node, InlinedCall] = {}
        self.slots: dict[n.Node, VariableSlot] = {}
        self.size = ScratchHeader.SIZE + WORD * len(program.sizes)
        path: tuple[InlinedCall, ...] = ()
        for node in program.nodes:
            if isinstance(node, n.Enter):
                if path:
                    path[-1].lines.add(node.caller.line)
                path = InlinedCall(node, path, structure(program).launch_of(node)).path
            if path:
                self._add(node, path[-1])
            if isinstance(node, n.Return):
                path = path[:-1]

    def _add(self, node: n.Node, call: InlinedCall) -> None:
        self.call_of[node] = call
        if isinstance(node, n.Statement | n.Breakpoint):
            call.lines.add(node.at.line)
        if isinstance(node, n.Breakpoint):
            for each in call.path:
                each.has_breakpoint = True
        # An `Assigned` may also name an element or a field, which is read from memory instead.
        if isinstance(node, n.Enter) or (isinstance(node, n.Assigned | n.Bound) and node.name.isidentifier()):
            if not isinstance(node, n.Enter | n.Return):
                call.assignments.append(node)
            lanes, warps = (WARP_SIZE, warps_of(call.launch.threads)) if call.launch else (1, 1)
            stride = _aligned(lanes * (WORD + sum(each.dtype.size * each.width for each in node.operands())))
            self.slots[node] = VariableSlot(_aligned(self.size), stride, lanes)
            self.size = _aligned(self.size) + stride * warps


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


@analysis
def slot_layout(program: Program) -> SlotLayout:
    return SlotLayout(program)


class VariableKeeper(Observer):
    """Keeps the variables of all threads, and calls the host for a block that faults."""

    key = "variables"

    def __init__(self, program: Program) -> None:
        self._spaces, self._layout = list(program.sizes), slot_layout(program)
        self.scratch_size = self._layout.size

    def begin_block(self, place: Place) -> None:
        header = ScratchHeader.of(place.tool_scratch(self))
        for position, space in enumerate(self._spaces, ScratchHeader.spaces):
            header[position].store(place.space(space).address)

    def on_assign(self, place: Place, node: n.Assigned) -> None:
        if node in self._layout.slots:
            self._keep(place, node)

    def on_debug_mark(self, place: Place, node: n.Enter | n.Bound | n.Breakpoint) -> None:
        if node in self._layout.slots:
            self._keep(place, node)

    def on_fault(self, place: Place) -> None:
        zero = place.code.lanes(0, INT64)
        _call_host(
            StopState.of(place.tool_state(self)),
            zero,
            place.block,
            place.core,
            zero,
            zero,
            place.tool_scratch(self).address,
        )

    def _keep(self, place: Place, node: n.Mark) -> None:
        scratch, slot = place.tool_scratch(self), self._layout.slots[node]
        values = (place.lanes(each).bits for each in node.operands())
        start = scratch + slot.start + place.warp * slot.stride
        place.code.call_outlined(_fill_slot, None, scratch, start, place.mask, *values, lanes=slot.lanes)


class StepObserver(VariableKeeper):
    """Calls the host at each statement and return of one thread, and at breakpoints."""

    key = "stepping"

    def on_statement(self, place: Place, node: n.Statement) -> None:
        self._stop(place, node)

    def on_debug_mark(self, place: Place, node: n.Enter | n.Bound | n.Breakpoint) -> None:
        super().on_debug_mark(place, node)
        if isinstance(node, n.Return | n.Breakpoint):
            self._stop(place, node)

    def on_fault(self, place: Place) -> None:
        pass

    def _is_followed(self, place: Place) -> Lanes:
        return place.block == StopState.of(place.tool_state(self)).block

    def _keep(self, place: Place, node: n.Mark) -> None:
        if self._layout.call_of[node].has_breakpoint:
            super()._keep(place, node)
        else:
            with place.code.when(self._is_followed(place), likely=False):
                super()._keep(place, node)

    def _stop(self, place: Place, node: n.Mark) -> None:
        code, is_breakpoint = place.code, isinstance(node, n.Breakpoint)
        with code.when(self._is_followed(place) | is_breakpoint, likely=False):
            warp = place.warp if place.launch else code.lanes(-1, INT64)
            where_it_is = code.lanes(node.number, INT64), place.block, place.core, warp, place.mask
            state, scratch = place.tool_state(self), place.tool_scratch(self)
            code.call_shared(_stop_if_wanted, None, state, scratch, *where_it_is, is_breakpoint=is_breakpoint)
            place.stop_if_asked(node)


def _fill_slot(scratch: Pointer, slot: Pointer, mask: Lanes, *values: Lanes, lanes: int) -> None:
    header = ScratchHeader.of(scratch)
    header.clock += 1
    for value in (header.clock, *values):
        if lanes > 1:
            value = where(mask.view(BOOL), value.broadcast(lanes), slot.load(value.dtype, lanes))
        slot.store(value)
        slot += value.dtype.size * value.width


def _stop_if_wanted(
    address: Pointer,
    scratch: Pointer,
    number: Lanes,
    block: Lanes,
    core: Lanes,
    warp: Lanes,
    mask: Lanes,
    *,
    is_breakpoint: bool,
) -> None:
    state = StopState.of(address)
    is_followed = (block == state.block) & (warp == state.warp) & (mask & state.lanes.to(UINT32) != 0)
    with address.code.when(is_followed | ((state.anyone_breaks != 0) & is_breakpoint)):
        _call_host(state, number, block, core, warp, mask.to(INT64), scratch.address)


def _call_host(state: StopState, *words: Lanes) -> None:
    builder, signature = state.code.builder, ir.FunctionType(ir.VoidType(), [llvm_type(INT64)] * len(words))
    builder.call(
        builder.inttoptr(state.callback.value, signature.as_pointer()), [each.value for each in words]
    )
