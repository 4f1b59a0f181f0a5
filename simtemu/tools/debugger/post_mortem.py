"""Frames for a thread that has faulted, in which a post-mortem debugger can open."""

from __future__ import annotations

import ast
import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType

import numpy as np

from simtemu.errors import KernelFault
from simtemu.ir.program import Program
from simtemu.runtime.tooling import Run, Tool
from simtemu.tools.debugger.instrumentation.variables import (
    InlinedCall,
    StopCallback,
    StopState,
    VariableKeeper,
)
from simtemu.tools.debugger.mirror import renamed
from simtemu.tools.debugger.variables import BlockVariables, captured_by


class PostMortem(Tool):
    """Keeps the variables of the last launch that faulted. It cannot be replayed, since it changed memory."""

    key = VariableKeeper.key

    def __init__(self) -> None:
        self._faulted: dict[tuple[int, str | None], BlockVariables] = {}

    def observer(self, program: Program) -> VariableKeeper:
        return VariableKeeper(program)

    @contextmanager
    def watch(self, run: Run) -> Iterator[int]:
        faulted: dict[tuple[int, str | None], BlockVariables] = {}

        def on_fault(node: int, block: int, core: int, warp: int, mask: int, scratch: int) -> None:
            variables = faulted[block, run.program.core_name(core)] = BlockVariables(run)
            variables.look_at(scratch, copy=True)

        state, callback = np.zeros((), StopState.numpy_dtype()), StopCallback(on_fault)
        state["callback"] = ctypes.cast(callback, ctypes.c_void_p).value
        yield state.ctypes.data
        self._faulted = faulted or self._faulted

    def frames(self, fault: KernelFault) -> TracebackType | None:
        """The kernel's calls that led to a fault, if its block was running when the launch ended."""
        if (variables := self._faulted.get((fault.block, fault.core))) is None:
            return None
        # A function that is inlined many times has the fault's place in each copy.
        calls = {
            call
            for node, call in variables.layout.call_of.items()
            if node.at == fault.location and (fault.thread or 0) < (call.launch.threads if call.launch else 1)
        }
        if not calls:
            return None
        innermost = max(calls, key=lambda call: variables.stamp(call.enter, fault.thread))
        frames, line = None, fault.line
        for call in reversed(innermost.path):
            frames = _stopped_at(
                call, line, captured_by(call) | variables.assigned(call, fault.thread)[0], frames
            )
            line = call.enter.caller.line
        return frames


def _stopped_at(
    call: InlinedCall, line: int, names: dict[str, object], callee: TracebackType | None
) -> TracebackType:
    """Python makes a frame only by running code, so this runs one `raise` at the line."""
    function = call.enter.function
    first = function.__code__.co_firstlineno
    tree = ast.increment_lineno(ast.parse("raise NotImplementedError"), line - first)
    code = renamed(compile(tree, function.__code__.co_filename, "exec"), function.__code__)
    try:
        exec(code.replace(co_firstlineno=first), function.__globals__, names)
    except NotImplementedError as stop:
        own = stop.__traceback__ and stop.__traceback__.tb_next
    assert own
    return TracebackType(callee, own.tb_frame, own.tb_lasti, line)
