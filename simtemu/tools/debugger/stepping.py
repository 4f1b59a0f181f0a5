"""`simtemu.debug` and `breakpoint()`: one native thread at a time runs in step with Python frames."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import contextvars
import ctypes
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from types import FrameType
from typing import NoReturn

import numpy as np

from simtemu.errors import KernelFault
from simtemu.ir.program import Program
from simtemu.lowering.events import Observer
from simtemu.runtime.options import using
from simtemu.runtime.tooling import Launcher, Run, Tool
from simtemu.tools.debugger.follower import Follower
from simtemu.tools.debugger.instrumentation.variables import StepObserver, StopCallback, StopState
from simtemu.tools.debugger.mirror import Abandoned, Channel, raising
from simtemu.tools.debugger.selection import ThreadChoice


def debug(
    *, block: int = 0, thread: int | None = 0, kernel: str | None = None
) -> AbstractContextManager[None]:
    """Run one thread as Python frames in the launches of a `with` block, so a debugger's breakpoints fire.

    `block` and `thread` are linear indices. `thread=None` is the block's outer code. `kernel` is the name of
    the only kernel to do this for. A `breakpoint()` in that kernel then stops no other thread.
    """
    return _debugging(Debugger(ThreadChoice("debug", block, thread, kernel)))


@contextmanager
def _debugging(debugger: Debugger) -> Iterator[None]:
    with using(debugger):
        yield
    if problem := str(debugger):
        warnings.warn(problem, RuntimeWarning, stacklevel=3)


class Debugger(Tool):
    """Follows the chosen thread, or with no choice each thread that reaches a `breakpoint()`.

    A `_DebugSession` makes the launches of the chosen kernel. In other launches this tool emits nothing, and
    only makes the blocks run in order.
    """

    key = "in order"

    def __init__(self, choice: ThreadChoice | None = None, opens_hook: bool = False) -> None:
        self.choice = choice
        self.opens_hook = opens_hook
        """Whether to call `sys.breakpointhook` at the thread's first statement in each launch."""
        self.has_run = False

    @property
    def launches(self) -> int:
        return self.choice.launches if self.choice else 0

    def __str__(self) -> str:
        """Why the thread never ran, or else nothing."""
        return self.choice.never_ran() if self.choice and not self.has_run else ""

    def supervisor(self, program: Program) -> Callable[[Launcher, tuple[Tool, ...]], None] | None:
        return _DebugSession(self, program).supervise if self.applies_to(program) else None

    def applies_to(self, program: Program) -> bool:
        is_off = sys.breakpointhook is sys.__breakpointhook__ and os.environ.get("PYTHONBREAKPOINT") == "0"
        return self.choice.covers(program.name) if self.choice else not is_off

    def observer(self, program: Program) -> Observer:
        return Observer()

    def needs_one_worker(self, program: Program) -> bool:
        return self.choice is not None

    def watch(self, run: Run) -> AbstractContextManager[int]:
        if self.choice:
            self.choice.note(run)
        return nullcontext(0)


class _Interrupted(BaseException):
    """Ctrl-C during a session. pdb would swallow a `KeyboardInterrupt` at its prompt."""


_sessions_on_main_thread: list[_DebugSession] = []


def _interrupt(number: int, frame: FrameType | None) -> NoReturn:
    # pdb may put this handler back after the session has ended.
    raise _Interrupted if _sessions_on_main_thread else KeyboardInterrupt


class _DebugSession(Tool):
    """One launch. A second thread makes it, while the launching thread runs the mirrors that it is sent."""

    key = StepObserver.key

    def __init__(self, debugger: Debugger, program: Program) -> None:
        self._debugger, self._program, self._channel = debugger, program, Channel()
        self._run: Run | None = None
        self._follower: Follower | None = None
        self._is_abandoned = False
        self._error: BaseException | None = None

    # On the launching thread.

    def supervise(self, launch: Launcher, tools: tuple[Tool, ...]) -> None:
        """Once the mirrors have returned, this calls no Python function: a debugger would step into it.

        That is why it uses `_signal`, which is the `signal` module without its wrappers.
        """
        __tracebackhide__ = True
        others = (
            each for each in tools if not (isinstance(each, Debugger) and each.applies_to(self._program))
        )
        channel, tools = self._channel, (*others, self)
        work = partial(self._launch, partial(launch, tools), list(_our_frames(sys._getframe())))
        native = threading.Thread(
            target=contextvars.copy_context().run, args=(work,), name="simtemu kernel", daemon=True
        )
        # debugpy must not suspend the native thread when it stops in a mirror.
        vars(native).update(pydev_do_not_trace=True, is_pydev_daemon_thread=True)
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler:
            _signal.signal(_signal.SIGINT, _interrupt)
        native.start()
        try:
            if is_main:
                _sessions_on_main_thread.append(self)
            # Call each function that comes, until None does. A `for` loop would be stepped through.
            [*map(channel.call, iter(channel.receive, None))]
        except BaseException as error:
            self._abandon()
            native.join()
            if isinstance(error, _Interrupted):
                raise KeyboardInterrupt from None
            raise
        finally:
            if is_main:
                del _sessions_on_main_thread[-1:]
                if not _sessions_on_main_thread and _signal.getsignal(_signal.SIGINT) is _interrupt:
                    _signal.signal(_signal.SIGINT, _signal.default_int_handler)

    def _abandon(self) -> None:
        self._is_abandoned = True
        if self._run:
            self._run.control.stop()
        self._channel.reply(Abandoned)

    # On the second thread.

    def _launch(self, launch: Callable[[], None], our_frames: list[FrameType]) -> None:
        try:
            launch()
        except BaseException as raised:
            self._error = self._error or raised
        error, follower = self._error, self._follower
        try:
            # The thread's own fault is raised in its frames. Any other would be misleading there.
            is_own = isinstance(error, KernelFault) and follower and follower.is_at(error)
            if follower and not is_own and not self._is_abandoned:
                follower.let_go()
        except Abandoned:
            return
        for frame in our_frames:  # So that a debugger's next stop is in the user's code.
            frame.f_trace = None
        self._channel.send(error and raising(error))

    def observer(self, program: Program) -> Observer:
        return StepObserver(program)

    def needs_one_worker(self, program: Program) -> bool:
        return True

    @contextmanager
    def watch(self, run: Run) -> Iterator[int]:
        self._run, choice = run, self._debugger.choice
        if self._is_abandoned:
            run.control.stop()
        state = np.zeros((), StopState.numpy_dtype())
        follower = self._follower = Follower(run, self._channel, state)
        if choice is None:
            state["anyone_breaks"] = 1
        elif choice.note(run):
            follower.pin(choice.block, choice.thread, self._debugger.opens_hook)

        def on_stop(*words: int) -> None:
            try:
                with run.control.held():
                    self._debugger.has_run = True
                    follower.on_stop(*words)
            except BaseException as error:  # An exception cannot pass through native code.
                self._error, state["block"], state["anyone_breaks"] = error, -1, 0
                run.control.stop()

        callback = StopCallback(on_stop)
        state["callback"] = ctypes.cast(callback, ctypes.c_void_p).value
        yield state.ctypes.data


def _our_frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame and frame.f_globals.get("__name__", "").startswith("simtemu."):
        yield frame
        frame = frame.f_back
