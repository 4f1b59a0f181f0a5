"""Keeps a stack of mirrors in step with the native thread that is being followed.

A chosen thread may exist on several cores of its block. While one core waits, the mirrors of the next are
stacked on its own, so `next` over the wait lets the other cores catch up, and their breakpoints still fire.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass
from functools import partial
from types import FunctionType

import numpy as np
from numpy.typing import NDArray

from simtemu.errors import KernelFault, Location, printable
from simtemu.ir import nodes as n
from simtemu.ir.types import WARP_SIZE
from simtemu.runtime.tooling import Run
from simtemu.tools.debugger.instrumentation.variables import InlinedCall
from simtemu.tools.debugger.mirror import Channel, MirrorFrame, mirror_of
from simtemu.tools.debugger.selection import whose_code
from simtemu.tools.debugger.variables import BlockVariables, captured_by


@dataclass
class _Activation:
    core: int
    call: InlinedCall
    mirror: MirrorFrame
    time: int
    """When its variables were last assigned, on the block's clock."""
    statement: Location | None = None


class Follower:
    """Its methods run while the native code waits, and return when the debugger has let the thread go on."""

    def __init__(self, run: Run, channel: Channel, state: NDArray[np.void]) -> None:
        self._program, self._channel, self._state = run.program, channel, state
        self._of_cores = [BlockVariables(run) for _ in run.program.cores]
        self._core = 0
        self._mirrors: dict[InlinedCall, FunctionType] = {}
        self._stack: list[_Activation] = []
        self._is_pinned = self._opens_hook = self._returns_to_outer_code = False
        self._follow(None)

    def pin(self, block: int, thread: int | None, opens_hook: bool) -> None:
        """Follow this thread throughout, and no other."""
        self._is_pinned, self._opens_hook = True, opens_hook
        self._follow((block, thread))

    def is_at(self, fault: KernelFault) -> bool:
        """Whether the innermost mirrors are those of the thread that faulted."""
        core = self._program.core_name(self._stack[-1].core) if self._stack else None
        return (self._place, core) == ((fault.block, fault.thread), fault.core)

    def let_go(self, keep: int = 0) -> None:
        """Drop all but the outermost `keep` mirrors, and stop following the thread unless it is pinned."""
        while len(self._stack) > keep:
            self._stack.pop().mirror.vanish()
        self._returns_to_outer_code = False
        if not self._is_pinned:
            self._follow(None)

    @property
    def _variables(self) -> BlockVariables:
        return self._of_cores[self._core]

    @property
    def _depth(self) -> int:
        """The number of the running core's mirrors, which are the innermost."""
        return sum(each.core == self._core for each in self._stack)

    def _switch_to(self, core: int, scratch: int) -> None:
        self._core = core
        self._variables.look_at(scratch)
        while self._depth and self._stack[-1].core != core:
            self._stack.pop().mirror.finish(None, {})  # A debugger that is stepping here must see it return.

    def _follow(self, place: tuple[int, int | None] | None) -> None:
        self._place = place
        block, self._thread = place or (-1, None)
        warp, lane = (-1, 0) if self._thread is None else divmod(self._thread, WARP_SIZE)
        self._state["block"], self._state["warp"], self._state["lanes"] = block, warp, 1 << lane

    def on_stop(self, number: int, block: int, core: int, warp: int, mask: int, scratch: int) -> None:
        if self._stack and core != self._core and not self._is_pinned:
            return
        node = self._program.nodes[number]
        if isinstance(node, n.Breakpoint):
            threads = [warp * WARP_SIZE + lane for lane in range(WARP_SIZE) if mask >> lane & 1]
            for thread in [None] if warp < 0 else threads:
                self._on_breakpoint(node, block, thread, core, scratch)
            return
        self._switch_to(core, scratch)
        if isinstance(node, n.Return):
            self._return(node)
        elif self._opens_hook:
            self._opens_hook = False
            self._open_hook(node)
        else:
            self._step(node)
        self._let_go_unless_traced()

    def _on_breakpoint(self, node: n.Node, block: int, thread: int | None, core: int, scratch: int) -> None:
        """While a debugger is on one thread, other threads pass, so that its next step is in that thread."""
        if self._place in (None, (block, thread), (block, None)):
            self._returns_to_outer_code |= self._place == (block, None) and thread is not None
            self._follow((block, thread))
            self._switch_to(core, scratch)
            self._open_hook(node)
            self._let_go_unless_traced()

    def _let_go_unless_traced(self) -> None:
        """After `continue`, the thread runs at native speed again."""
        if not (self._is_pinned or (self._stack and self._stack[-1].mirror.is_traced)):
            self.let_go()

    def _step(self, node: n.Node) -> None:
        if not self._enter_calls(node):
            # As in Python, a debugger does not stop again for a second statement on a line.
            last = self._stack[-1].statement
            if not (last and last.line == node.at.line and last.column < node.at.column):
                self._go_to(node.at.line)
        self._stack[-1].statement = node.at

    def _open_hook(self, node: n.Node) -> None:
        """A debugger that the hook starts stops at the next line that it sees, so show this one again."""
        self._enter_calls(node)
        self._channel.send(sys.breakpointhook)
        assert self._place
        thread = whose_code(*self._place, self._program.core_name(self._core))
        self._tell(f"stopped {thread} in `{self._program.name}`")
        self._go_to(node.at.line)
        self._stack[-1].statement = node.at

    def _enter_calls(self, node: n.Node) -> bool:
        """Start a mirror for each function around the node that has none yet. Say whether there was one."""
        calls = self._variables.layout.call_of[node].path[self._depth :]
        lines = [*(call.enter.caller.line for call in calls), node.at.line]
        if calls and self._depth and self._stack[-1].mirror.line != lines[0]:
            self._go_to(lines[0])
        for call, line in zip(calls, lines[1:], strict=True):
            variables, time = self._variables.assigned(call, self._thread)
            mirror = MirrorFrame(self._channel, self._mirror(call), self._constants(call) | variables, line)
            self._stack.append(_Activation(self._core, call, mirror, time))
            self._undo_assignments()
        return bool(calls)

    def _constants(self, call: InlinedCall) -> dict[str, object]:
        core = self._program.core_name(self._core)
        return captured_by(call) | ({"__core__": core} if core else {})

    def _mirror(self, call: InlinedCall) -> FunctionType:
        if call not in self._mirrors:
            parameters = dict.fromkeys(mark.name for mark in call.assignments if mark.at == call.enter.at)
            names = dict.fromkeys([*(mark.name for mark in call.assignments), *self._constants(call)])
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
        if self._depth and self._stack[-1].call is call:  # A function with no statement has no mirror.
            changes = self._changes()
            self._stack.pop().mirror.finish(self._variables.value(node, self._thread), changes)
            self._undo_assignments()
        if call.is_launched and self._returns_to_outer_code and self._place:
            self._returns_to_outer_code = False
            self._follow((self._place[0], None))
        elif call.is_launched:  # The mirrors of outer code were there only as the thread's callers.
            self.let_go(keep=len(self._stack) - self._depth)

    def _undo_assignments(self) -> None:
        for name in [name for each in self._stack for name in each.mirror.undo_assignments()]:
            self._tell(f"assigning `{name}` in the debugger does not reach the kernel")

    def _tell(self, text: str) -> None:
        """Print from this thread, which no debugger steps through, once the mirrors have caught up."""
        self._channel.send(partial(self._channel.reply, None))
        self._channel.await_reply()
        print(printable(f"simtemu: {text}"), file=sys.stderr, flush=True)
