"""The tracer: each statement that one thread ran, the values that it assigned, and the memory it touched."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import numpy as np

from simtemu.errors import printable
from simtemu.ir.program import Program
from simtemu.ir.types import ALL_LANES, WARP_SIZE
from simtemu.runtime.options import using
from simtemu.runtime.tooling import Run, Tool
from simtemu.tools.debugger.instrumentation.steps import TraceObserver, TraceState
from simtemu.tools.debugger.selection import ThreadChoice
from simtemu.tools.debugger.steps import ListingLine, LogReader, Step, StepAccess
from simtemu.tools.debugger.values import Concrete

MAX_STEPS = 100_000
MAX_BYTES = 1 << 27
_SOURCE_COLUMNS = 80
_SHOWN_ELEMENTS = 6
_SHOWN_ACCESSES = 8


def trace(
    *, block: int = 0, thread: int | None = 0, kernel: str | None = None
) -> AbstractContextManager[Trace]:
    """Record each statement that one thread runs in the launches of a `with` block, up to 100,000.

    `block` and `thread` are linear indices, as a `KernelFault` or a finding gives them. `thread=None` follows
    the block's outer code. `kernel` is the name of the only kernel to follow.
    """
    return _tracing(Trace(ThreadChoice("trace", block, thread, kernel)))


class Trace:
    """`print` it to see the values beside the source."""

    def __init__(self, choice: ThreadChoice) -> None:
        self.block, self.thread = choice.block, choice.thread
        self.steps: list[Step] = []
        self.truncated = False
        """Whether the thread did more than a trace keeps."""
        self._choice = choice
        self._launches: list[tuple[str, list[ListingLine]]] = []
        self._bytes = 0

    @property
    def launches(self) -> int:
        """How many were made in the `with` block, with the thread or without."""
        return self._choice.launches

    def __repr__(self) -> str:
        return f"<trace of {self._choice}: {len(self.steps):,} steps>"

    def __str__(self) -> str:
        if not self.steps:
            return self._choice.never_ran()
        who = str(self._choice).capitalize()
        parts = [f"{who} in {printable(name)}:\n{_listing(lines)}" for name, lines in self._launches]
        if self.truncated:
            limit = (
                f"{MAX_STEPS:,} steps" if len(self.steps) == MAX_STEPS else f"{MAX_BYTES >> 20} MiB of values"
            )
            parts.append(f"The trace stops at its limit of {limit}. The thread ran on.")
        return "\n\n".join(parts)

    def _add(self, program: Program, log: bytes, truncated: bool) -> None:
        lines = LogReader(program, log).lines()
        self.truncated |= truncated
        self._bytes += len(log)
        if steps := [
            Step(
                each.at.filename,
                each.at.line,
                each.values,
                program.name,
                [one for _, one in each.accesses],
                each.core,
            )
            for each in lines
            if each.is_step
        ]:
            self.steps += steps
            self._launches.append((program.name, lines))


@contextmanager
def _tracing(result: Trace) -> Iterator[Trace]:
    with using(_Tracer(result)):
        yield result


class _Tracer(Tool):
    def __init__(self, result: Trace) -> None:
        self._trace = result
        self.key = TraceObserver(result.thread is None).key

    def observer(self, program: Program) -> TraceObserver:
        return TraceObserver(self._trace.thread is None)

    def needs_one_worker(self, program: Program) -> bool:
        return True

    @contextmanager
    def watch(self, run: Run) -> Iterator[int]:
        result, state = self._trace, np.zeros((), TraceState.numpy_dtype())
        if not result._choice.note(run) or result.truncated:
            state["block"] = -1
            yield state.ctypes.data
            return
        log = np.empty(max(MAX_BYTES - result._bytes, 0), np.uint8)  # Only what is written takes memory.
        warp, lane = divmod(result.thread or 0, WARP_SIZE)
        state["block"], state["warp"] = result.block, warp
        state["lanes"] = ALL_LANES if result.thread is None else 1 << lane
        state["end"], state["limit"] = log.ctypes.data, log.ctypes.data + len(log)
        state["steps_left"] = MAX_STEPS - len(result.steps)
        yield state.ctypes.data
        result._add(
            run.program, log[: state["end"] - log.ctypes.data].tobytes(), bool(state["steps_left"] < 0)
        )


def _listing(entries: list[ListingLine]) -> str:
    """Source on the left, and values and accesses on the right."""
    texts = {text: printable(text.rstrip()).expandtabs(4) for text in {entry.at.text for entry in entries}}
    margin = min(len(text) - len(text.lstrip()) for text in texts.values())
    sources = [texts[entry.at.text][margin:] for entry in entries]
    width = min(max(map(len, sources)), _SOURCE_COLUMNS)
    lines, heading = [], None
    for entry, source in zip(entries, sources, strict=True):
        if heading != (heading := (entry.at.filename, entry.core)):
            lines.append(
                f"  {printable(entry.at.filename)}" + (f", on core {entry.core}" if entry.core else "")
            )
        left = f"{entry.at.line:>6}  {source:<{width}}"
        first, *others = [f"  | {printable(note)}" for note in _notes(entry)] or [""]
        lines += [f"{left}{first}".rstrip(), *(" " * len(left) + note for note in others)]
    return "\n".join(lines)


def _notes(entry: ListingLine) -> list[str]:
    values = ", ".join(
        f"{name} = {_shown(value)} ({value.dtype.name})" for name, value in entry.values.items()
    )
    accesses = [_described(access) for _, access in entry.accesses[:_SHOWN_ACCESSES]]
    more = len(entry.accesses) - len(accesses)
    return [*filter(None, [values]), *accesses, *([f"and {more:,} more accesses"] if more else [])]


def _described(access: StepAccess) -> str:
    element = f"{access.name}[{', '.join(map(str, access.index))}]"
    if not access.value.ndim:
        return f"{access.kind} {element} = {access.value!s}"
    return f"{access.kind} {' x '.join(map(str, access.value.shape))} at {element}: {_shown(access.value)}"


def _shown(value: Concrete) -> str:
    if not isinstance(value, np.ndarray):
        return str(value)
    if value.size <= _SHOWN_ELEMENTS:
        return f"[{' '.join(map(str, value.flat))}]"
    return f"[{' '.join(map(str, value.flat[: _SHOWN_ELEMENTS - 2]))} ... {value.flat[-1]!s}]"
