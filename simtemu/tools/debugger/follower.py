"""Keeps a stack of mirrors in step with the native thread that is being followed."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from functools import partial
from types import FunctionType

import numpy as np
from numpy.typing import NDArray

from simtemu.errors import Location, printable
from simtemu.ir import nodes as n
from simtemu.ir.types import WARP_SIZE
from simtemu.runtime.tooling import Run
from simtemu.tools.debugger.instrumentation.variables import InlinedCall
from simtemu.tools.debugger.mirror import Channel, MirrorFrame, mirror_of
from simtemu.tools.debugger.selection import who
from simtemu.tools.debugger.variables import BlockVariables, captured_by


@dataclass
class _Activation:
    call: InlinedCall
    mirror: MirrorFrame
    time: int
    """When its variables were last assigned, on the block's clock."""
    statement: Location | None = None


class Follower:
    """Its methods run while the native code waits, and return when the debugger has let the thread go on."""

    def __init__(self, run: Run, channel: Channel, state: NDArray[np.void]) -> None:
        self._program, self._channel, self._state = run.program, channel, state
        self._variables = BlockVariables(run)
        self._mirrors: dict[InlinedCall, FunctionType] = {}
        self._stack: list[_Activation] = []
        self._is_pinned = self._opens_hook = self._returns_to_outer_code = False
        self._follow(None)

    def pin(self, block: int, thread: int | None, opens_hook: bool) -> None:
        """Follow this thread throughout, and no other."""
        self._is_pinned, self._opens_hook = True, opens_hook
        self._follow((block, thread))

    def let_go(self) -> None:
        while self._stack:
            self._stack.pop().mirror.vanish()
        self._returns_to_outer_code = False
        if not self._is_pinned:
            self._follow(None)

    def _follow(self, place: tuple[int, int | None] | None) -> None:
        self.place = place
        block, self._thread = place or (-1, None)
        warp, lane = (-1, 0) if self._thread is None else divmod(self._thread, WARP_SIZE)
        self._state["block"], self._state["warp"], self._state["lanes"] = block, warp, 1 << lane

    def on_stop(self, number: int, block: int, warp: int, mask: int, scratch: int) -> None:
        node = self._program.nodes[number]
        if isinstance(node, n.Breakpoint):
            lanes = [lane for lane in range(WARP_SIZE) if mask >> lane & 1]
            for thread in [None] if warp < 0 else [warp * WARP_SIZE + lane for lane in lanes]:
                # Other threads pass while a debugger is on one, so that its next step is its own.
                if self.place in (None, (block, thread), (block, None)):
                    self._returns_to_outer_code |= self.place == (block, None) and thread is not None
                    self._follow((block, thread))
                    self._variables.look_at(scratch)
                    self._open_hook(node)
                    self._let_go_unless_traced()
            return
        self._variables.look_at(scratch)
        if isinstance(node, n.Return):
            self._return(node)
        elif self._opens_hook:
            self._opens_hook = False
            self._open_hook(node)
        else:
            self._step(node)
        self._let_go_unless_traced()

    def _let_go_unless_traced(self) -> None:
        """After `continue`, the thread runs at native speed again."""
        if not (self._is_pinned or (self._stack and self._stack[-1].mirror.is_traced)):
            self.let_go()

    def _step(self, node: n.Node) -> None:
        if not self._enter_calls(node):
            # As in Python, a second statement on a line is no stop of its own.
            last = self._stack[-1].statement
            if not (last and last.line == node.at.line and last.column < node.at.column):
                self._go_to(node.at.line)
        self._stack[-1].statement = node.at

    def _open_hook(self, node: n.Node) -> None:
        """A debugger that the hook starts stops at the next line that it sees, so show this one again."""
        self._enter_calls(node)
        self._channel.send(sys.breakpointhook)
        assert self.place
        self._tell(f"stopped {who(*self.place)} in `{self._program.name}`")
        self._go_to(node.at.line)
        self._stack[-1].statement = node.at

    def _enter_calls(self, node: n.Node) -> bool:
        """Start a mirror for each function around the node that has none yet. Say whether there was one."""
        calls = self._variables.layout.call_of[node].path[len(self._stack) :]
        lines = [*(call.enter.caller.line for call in calls), node.at.line]
        if calls and self._stack and self._stack[-1].mirror.line != lines[0]:
            self._go_to(lines[0])
        for call, line in zip(calls, lines[1:], strict=True):
            variables, time = self._variables.assigned(call, self._thread)
            mirror = MirrorFrame(self._channel, self._mirror(call), captured_by(call) | variables, line)
            self._stack.append(_Activation(call, mirror, time))
            self._undo_assignments()
        return bool(calls)

    def _mirror(self, call: InlinedCall) -> FunctionType:
        if call not in self._mirrors:
            parameters = dict.fromkeys(mark.name for mark in call.assignments if mark.at == call.enter.at)
            names = dict.fromkeys([*(mark.name for mark in call.assignments), *captured_by(call)])
            self._mirrors[call] = mirror_of(
                call.enter.function, [*parameters], names, call.lines, self._channel
            )
        return self._mirrors[call]

    def _changes(self) -> dict[str, object]:
        top = self._stack[-1]
        changes, top.time = self._variables.assigned(top.call, self._thread, top.time)
        return changes

    def _go_to(self, line: int) -> None:
        self._stack[-1].mirror.go_to(line, self._changes())
        self._undo_assignments()

    def _return(self, node: n.Return) -> None:
        call = self._variables.layout.call_of[node]
        if self._stack and self._stack[-1].call is call:  # A function with no statement has no mirror.
            changes = self._changes()
            self._stack.pop().mirror.finish(self._variables.value(node, self._thread), changes)
            self._undo_assignments()
        if call.is_launched and self._returns_to_outer_code and self.place:
            self._returns_to_outer_code = False
            self._follow((self.place[0], None))
        elif call.is_launched:  # The mirrors of outer code were there only as the thread's callers.
            self.let_go()

    def _undo_assignments(self) -> None:
        for name in [name for each in self._stack for name in each.mirror.undo_assignments()]:
            self._tell(f"assigning `{name}` in the debugger does not reach the kernel")

    def _tell(self, text: str) -> None:
        """Print from this thread, which no debugger steps through, once the mirrors have caught up."""
        self._channel.send(partial(self._channel.reply, None))
        self._channel.await_reply()
        print(printable(f"simtemu: {text}"), file=sys.stderr, flush=True)
