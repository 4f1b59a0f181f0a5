"""Python frames that mirror a native thread, so that any Python debugger can stop in them and read them.

A mirror has its kernel function's name, file, lines, globals and variables, and computes nothing. It runs on
the thread that launched the kernel, and goes to whichever line it is told. The native code runs on a second
thread, which does the telling through a `Channel`. A mirror calls only functions that are written in C, so a
debugger's `step` finds no frame to enter but that of a callee's mirror.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from operator import methodcaller
from queue import SimpleQueue
from types import CellType, CodeType, FrameType, FunctionType
from typing import cast

# The string stands for the channel, which becomes a constant of the code and so is not among the variables.
# Only the body of each `case` has a line number, so a debugger sees nothing of the loop.
_MIRROR = """
def mirror({parameters}):
    while True:
        match "channel".receive("channel".reply((lambda: ({names}), "channel".frame())) or True):
{cases}
    ({names}) = ()  # Never reached. It makes them local.
"""
_CASE = """
            case {line}:
                if (
                    "channel".reply("channel".tracer()),
                    [*"channel".map("channel".call, "channel".iter("channel".receive, None))],
                    "channel".receive(),
                )[2]:
                    return "channel".receive()
"""
# Python 3.10 takes -1 for no line. Some later compilers mishandle that, so there a line is erased afterwards.
_HIDDEN = 1 << 24 if sys.version_info >= (3, 11) else -1
_NO_LOCATION, _LINE_ONLY = 0x80 | 15 << 3, 0x80 | 13 << 3


class Abandoned(BaseException):
    """The launching thread has left the mirrors with an exception, such as a debugger's `quit`."""


class Channel:
    """Two queues. A mirror that stands at a line calls each function that it receives, until None comes."""

    # A kernel's own names could hide these builtins.
    map, iter, frame, tracer, call = map, iter, sys._getframe, sys.gettrace, methodcaller("__call__")

    def __init__(self) -> None:
        commands, replies = SimpleQueue[object](), SimpleQueue[object]()
        self.send, self.receive, self.reply, self._next_reply = (
            commands.put,
            commands.get,
            replies.put,
            replies.get,
        )

    def await_reply(self) -> object:
        if (reply := self._next_reply()) is Abandoned:
            raise Abandoned
        return reply


def mirror_of(
    function: FunctionType,
    parameters: Sequence[str],
    names: Iterable[str],
    lines: Iterable[int],
    channel: Channel,
) -> FunctionType:
    """`names` are all its variables, the parameters among them."""
    original = function.__code__
    listed = "".join(f"{name}, " for name in names)
    cases = "".join(_CASE.format(line=line) for line in lines)
    text = _MIRROR.format(parameters=", ".join(parameters), names=listed, cases=cases)
    module = ast.parse(text)
    _set_line(module, _HIDDEN)
    for case in (node for node in ast.walk(module) if isinstance(node, ast.match_case)):
        _set_line(case.body[0], cast(int, ast.literal_eval(cast(ast.MatchValue, case.pattern).value)))
    module.body[0].lineno = module.body[0].end_lineno = original.co_firstlineno
    constants = compile(module, original.co_filename, "exec").co_consts
    code = renamed(next(each for each in constants if isinstance(each, CodeType)), original)
    code = code.replace(co_consts=tuple(channel if each == "channel" else each for each in code.co_consts))
    if sys.version_info >= (3, 11):
        code = code.replace(co_linetable=bytes(_location_table(code)))
    return FunctionType(code, function.__globals__)


def _location_table(code: CodeType) -> Iterator[int]:
    """The code's lines, less the hidden one, in the format of CPython's `Objects/locations.md`."""
    previous = code.co_firstlineno
    for start, end, line in code.co_lines():
        for _ in range(start, end, 2):  # An entry for each code unit.
            if line is None or line == _HIDDEN:
                yield _NO_LOCATION
                continue
            yield _LINE_ONLY
            delta, previous = abs(line - previous) << 1 | (line < previous), line
            while delta >= 64:
                yield 64 | delta & 63
                delta >>= 6
            yield delta


def renamed(code: CodeType, original: CodeType) -> CodeType:
    if sys.version_info >= (3, 11):
        code = code.replace(co_qualname=original.co_qualname)
    return code.replace(co_name=original.co_name)


def _set_line(tree: ast.AST, line: int) -> None:
    for node in ast.walk(tree):
        if hasattr(node, "lineno"):
            vars(node).update(lineno=line, end_lineno=line, col_offset=-1, end_col_offset=-1)


class MirrorFrame:
    """One running mirror, as the native code's thread steers it.

    A method that takes it to a line returns once the debugger, if one stops there, has let it go on.
    """

    def __init__(
        self, channel: Channel, mirror: FunctionType, variables: Mapping[str, object], line: int
    ) -> None:
        """Call the mirror from the innermost running one, or from the launch."""
        self._channel, self._variables = channel, dict(variables)
        self._shown = dict(variables)
        self._assigned: list[str] = []
        code = mirror.__code__
        channel.send(partial(mirror, *(variables[name] for name in code.co_varnames[: code.co_argcount])))
        self._arrive(line)

    def go_to(self, line: int, changes: Mapping[str, object]) -> None:
        self._variables.update(changes)
        self._channel.send(None)
        self._channel.send(False)
        self._arrive(line)

    def finish(self, result: object, changes: Mapping[str, object]) -> None:
        self._variables.update(changes)
        self._show()
        for message in (None, True, result, partial(self._channel.reply, None)):
            self._channel.send(message)
        self._channel.await_reply()

    def vanish(self) -> None:
        """Return without a debugger stopping for it."""
        self._frame.f_trace = None
        self.finish(None, {})

    def _arrive(self, line: int) -> None:
        scope, self._frame = cast(tuple[FunctionType, FrameType], self._channel.await_reply())
        self._cells: dict[str, CellType] = dict(
            zip(scope.__code__.co_freevars, scope.__closure__ or (), strict=True)
        )
        self._show()
        self.line = line
        self._channel.send(line)
        self.is_traced = self._channel.await_reply() is not None or _is_monitored()
        """Whether a debugger was still watching when it went on from this line."""

    def _show(self) -> None:
        for name, cell in self._cells.items():
            with suppress(ValueError):  # The cell is empty.
                if cell.cell_contents is not self._shown.get(name, Abandoned):
                    self._assigned.append(name)
                    del cell.cell_contents
            if name in self._variables:
                cell.cell_contents = self._variables[name]
        self._shown = dict(self._variables)

    def undo_assignments(self) -> list[str]:
        """Restore the variables that the user has assigned at a prompt, and give their names."""
        self._show()
        names, self._assigned = self._assigned, []
        return names


def raising(error: BaseException) -> Callable[[], object]:
    """A function that raises, and adds no frame to the traceback."""
    finished = (each for each in range(0))
    finished.close()
    return partial(finished.throw, error)


def _is_monitored() -> bool:
    """From Python 3.12, a debugger may watch without a trace function."""
    return sys.version_info >= (3, 12) and sys.monitoring.get_tool(sys.monitoring.DEBUGGER_ID) is not None
