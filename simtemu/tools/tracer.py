"""The tracer: each statement that one thread ran, and the values that it assigned."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from numbers import Integral

import numpy as np

from simtemu.codegen.code import Pointer
from simtemu.codegen.lanes import Lanes, where
from simtemu.codegen.records import Record, Word
from simtemu.errors import InvalidType, InvalidVal, Location, printable
from simtemu.ir import nodes as n
from simtemu.ir.program import Program
from simtemu.ir.types import INT64, UINT32, UINT64, WARP_SIZE
from simtemu.lowering.events import Observer, Place
from simtemu.runtime.arrays import numpy_dtype
from simtemu.runtime.options import using
from simtemu.runtime.tooling import Run, Tool

MAX_STEPS = 100_000
_SOURCE_COLUMNS = 80


def trace(*, block: int = 0, thread: int = 0) -> AbstractContextManager[Trace]:
    """Record each statement that one thread runs in the launches of a `with` block, up to 100,000.

    `block` and `thread` are linear indices, as a `KernelFault` or a finding gives them.
    """
    return _tracing(Trace(_checked("block", block), _checked("thread", thread)))


@dataclass(frozen=True)
class Step:
    """One execution of a statement. A loop's header is a step at each test."""

    filename: str
    line: int
    values: dict[str, np.generic]
    """What it assigned: a NumPy scalar for each name, and for each element as the source spells it."""


@dataclass(frozen=True)
class _ListingLine:
    """A line of the listing: a step, or the `def` line of a function that is given its arguments."""

    at: Location
    is_step: bool
    values: dict[str, np.generic] = field(default_factory=dict)


class Trace:
    """`print` it to see the values beside the source."""

    def __init__(self, block: int, thread: int) -> None:
        self.block = block
        self.thread = thread
        self.steps: list[Step] = []
        self.truncated = False
        """Whether the thread ran more steps than the limit."""
        self._launches: list[tuple[str, list[_ListingLine]]] = []
        self._most_blocks = self._most_threads = 0

    def __repr__(self) -> str:
        return f"<trace of thread {self.thread} of block {self.block}: {len(self.steps):,} steps>"

    def __str__(self) -> str:
        who = f"Thread {self.thread} of block {self.block}"
        if not self.steps:
            return f"{who} never ran: {self._why_not()}."
        parts = [f"{who} in {printable(name)}:\n{_listing(entries)}" for name, entries in self._launches]
        if self.truncated:
            parts.append(f"The trace stops at its limit of {MAX_STEPS:,} steps. The thread ran on.")
        return "\n\n".join(parts)

    def _why_not(self) -> str:
        if not self._most_threads:
            return "no SIMT function was launched while the tracer was on"
        if self.block >= self._most_blocks:
            return f"the highest block of any launch was {self._most_blocks - 1}"
        if self.thread >= self._most_threads:
            return f"the highest thread of any block was {self._most_threads - 1}"
        return "its block launched no function with that thread, or a fault came first"

    def _add(self, run: Run, entries: list[_ListingLine], truncated: bool) -> None:
        launched = [node.threads for node in run.program.nodes if isinstance(node, n.Launch)]
        if launched:
            self._most_blocks = max(self._most_blocks, run.blocks)
            self._most_threads = max(self._most_threads, *launched)
        self.truncated |= truncated
        if steps := [Step(each.at.filename, each.at.line, each.values) for each in entries if each.is_step]:
            self.steps += steps
            self._launches.append((run.program.name, entries))


@contextmanager
def _tracing(result: Trace) -> Iterator[Trace]:
    with using(_Tracer(result)):
        yield result


def _checked(name: str, index: int) -> int:
    if isinstance(index, bool) or not isinstance(index, Integral):
        raise InvalidType(f"simtemu.trace(): {name} must be a linear index, an integer, not {index!r}")
    if index < 0:
        raise InvalidVal(f"simtemu.trace(): {name} cannot be negative, as {index} is")
    return int(index)


# Recording.


class _TraceState(Record):
    """One for each launch: the thread to follow, and its log."""

    block = Word()
    warp = Word()
    lane = Word()
    log = Word()
    """The address of `capacity` records of type `_LoggedMark`."""
    capacity = Word()
    logged = Word()
    steps_left = Word()
    """Negative once the thread has run past the limit."""


class _LoggedMark(Record):
    node = Word()
    bits = Word()
    """For an assignment, the value."""


class _Tracer(Tool):
    key = "trace"

    def __init__(self, result: Trace) -> None:
        self._trace = result

    def observer(self, program: Program) -> Observer:
        return _TraceObserver()

    @contextmanager
    def watch(self, run: Run) -> Iterator[int]:
        room = max(MAX_STEPS - len(self._trace.steps), 0)
        # Only the part that is written is backed by memory.
        log = np.empty((room + 1) * _marks_per_step(run.program), _LoggedMark.numpy_dtype())
        block, thread = (min(index, INT64.highest) for index in (self._trace.block, self._trace.thread))
        state = np.zeros((), _TraceState.numpy_dtype())
        state["block"], state["warp"], state["lane"] = block, *divmod(thread, WARP_SIZE)
        state["log"], state["capacity"], state["steps_left"] = log.ctypes.data, len(log), room
        yield state.ctypes.data
        marks = [(run.program.nodes[number], bits) for number, bits in log[: state["logged"]].tolist()]
        truncated = bool(state["steps_left"] < 0 or len(marks) == len(log))
        self._trace._add(run, _entries(marks), truncated)


def _marks_per_step(program: Program) -> int:
    """Enough for the step itself, its assignments, and the parameters of a function that it begins."""
    targets = {(node.at, node.name) for node in program.nodes if isinstance(node, n.Assigned)}
    return 1 + 2 * max(Counter(at for at, _ in targets).values(), default=0)


class _TraceObserver(Observer):
    """The thread is in the state, not in the code, so tracing another one compiles nothing."""

    key = _Tracer.key
    scratch_size = INT64.size

    def begin_block(self, place: Place) -> None:
        # The scratch word holds the number of the warp to follow, or -1 in every other block.
        state = _TraceState.of(place.tool_state(self))
        place.tool_scratch(self).store(where(place.block == state.block, state.warp, -1))

    def on_statement(self, place: Place, node: n.Statement) -> None:
        if place.launch:
            self._log(place, node, place.code.lanes(0, UINT64))

    def on_assign(self, place: Place, node: n.Assigned) -> None:
        if place.launch:
            self._log(place, node, place.lanes(node.value).bits)

    def _log(self, place: Place, node: n.Mark, bits: Lanes) -> None:
        code, state, mask = place.code, place.tool_state(self), place.mask
        with code.when(place.warp == place.tool_scratch(self).load(INT64), likely=False):
            number = code.lanes(node.number, INT64)
            code.call_outlined(
                _log_mark, None, state, mask, number, bits, is_step=isinstance(node, n.Statement)
            )


def _log_mark(address: Pointer, mask: Lanes, number: Lanes, bits: Lanes, *, is_step: bool) -> None:
    code, state = address.code, _TraceState.of(address)
    with code.when((mask >> state.lane.to(UINT32)) & 1 != 0):
        if is_step:
            state.steps_left -= 1
        with code.when((state.steps_left >= 0) & (state.logged < state.capacity)):
            mark = _LoggedMark.of(state.log + state.logged * _LoggedMark.SIZE)
            mark.node, mark.bits = number, bits[state.lane]
            state.logged += 1


# Reading.


def _entries(marks: list[tuple[n.Node, int]]) -> list[_ListingLine]:
    """An assignment has its statement's place, which finds its step even after a callee's steps."""
    entries: list[_ListingLine] = []
    latest: dict[Location, _ListingLine] = {}
    for node, bits in marks:
        if not isinstance(node, n.Assigned):
            latest[node.at] = _ListingLine(node.at, is_step=True)
            entries.append(latest[node.at])
            continue
        if node.at not in latest and not (entries and entries[-1].at == node.at):
            entries.append(_ListingLine(node.at, is_step=False))
        dtype = node.value.dtype
        value = np.dtype(f"u{dtype.size}").type(UINT64.wrap(bits)).view(numpy_dtype(dtype))
        latest.get(node.at, entries[-1]).values[node.name] = value
    return entries


def _listing(entries: list[_ListingLine]) -> str:
    """Source on the left, and values on the right."""
    texts = {text: printable(text.rstrip()).expandtabs(4) for text in {entry.at.text for entry in entries}}
    margin = min(len(text) - len(text.lstrip()) for text in texts.values())
    sources = [texts[entry.at.text][margin:] for entry in entries]
    width = min(max(map(len, sources)), _SOURCE_COLUMNS)
    lines, filename = [], None
    for entry, source in zip(entries, sources, strict=True):
        if entry.at.filename != filename:
            filename = entry.at.filename
            lines.append(f"  {printable(filename)}")
        values = ", ".join(f"{name} = {value!s} ({value.dtype.name})" for name, value in entry.values.items())
        lines.append(f"{entry.at.line:>6}  {source:<{width}}  {values and '|'} {values}".rstrip())
    return "\n".join(lines)
