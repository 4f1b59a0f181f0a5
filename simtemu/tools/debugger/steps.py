"""The steps of a trace, and how they are read from the log that a launch filled."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from simtemu.codegen.records import WORD
from simtemu.errors import Location
from simtemu.frontend.values.handles import VectorTerm
from simtemu.frontend.values.tensors import Array
from simtemu.ir import nodes as n
from simtemu.ir.program import Program
from simtemu.ir.spaces import Space
from simtemu.tools.debugger.instrumentation.steps import logged_values
from simtemu.tools.debugger.memory import Panels, element_type, panels_of
from simtemu.tools.debugger.values import BoundValues, Concrete, decoded

KINDS = {n.Effect.READ: "load", n.Effect.WRITE: "store", n.Effect.ATOMIC: "atomic"}


@dataclass(frozen=True)
class StepAccess:
    kind: str
    """ "load", "store" or "atomic"."""
    name: str
    index: tuple[int, ...]
    """The element's index, or the first element's for a register or a tile operation."""
    value: Concrete
    """What was loaded or stored. For a register or a tile operation it is an array."""
    core: str | None


@dataclass(frozen=True)
class Step:
    """One execution of a statement. A loop's header is a step at each test."""

    filename: str
    line: int
    values: dict[str, Concrete]
    """What it assigned: for each name, and for each element as the source spells it."""
    kernel: str
    accesses: list[StepAccess]
    core: str | None
    """In a block of three cores, "cube", "vector0" or "vector1"."""


@dataclass
class ListingLine:
    """A step, or the `def` line of a function that is given its arguments."""

    at: Location
    core: str | None
    is_step: bool
    values: dict[str, Concrete] = field(default_factory=dict)
    accesses: list[tuple[Location, StepAccess]] = field(default_factory=list)


class _ArrayLayout(NamedTuple):
    """Where a named tensor or tile lies, in bytes."""

    addresses: range
    strides: list[int]
    dtype: np.dtype[np.generic]
    panels: Panels | None = None

    def index_of(self, address: int) -> tuple[int, ...]:
        index, rest = [0] * len(self.strides), address - self.addresses.start
        if self.panels:
            return self.panels.index_of(rest // self.dtype.itemsize)
        # Axes of equal stride are all of length 1, but for the first of them.
        for axis in sorted(range(len(index)), key=lambda axis: -self.strides[axis]):
            if self.strides[axis] > 0:
                index[axis], rest = divmod(rest, self.strides[axis])
        return tuple(index)


class LogReader:
    def __init__(self, program: Program, log: bytes) -> None:
        self._program, self._log, self._position = program, log, 0
        self._core: str | None = None
        """The core that wrote the last record."""
        self._layouts: dict[tuple[str, Space], dict[int, _ArrayLayout]] = {}
        """By name and then by address, oldest first."""

    def lines(self) -> list[ListingLine]:
        lines: list[ListingLine] = []
        stacks: dict[str | None, list[ListingLine]] = {}
        for node, values in self._records():
            # The present line of each function that has not returned.
            running = stacks.setdefault(self._core, [])
            if isinstance(node, n.Enter):
                running.append(ListingLine(node.at, self._core, is_step=False))
                lines.append(running[-1])
            elif isinstance(node, n.Return):
                running.pop()
            elif isinstance(node, n.Statement):
                running[-1] = _next_step(running[-1], node.at)
                lines.append(running[-1])
            elif isinstance(node, n.Assigned):
                running[-1].values[node.name] = values[0]
            elif isinstance(node, n.Bound) and isinstance(node.term, VectorTerm):
                running[-1].values[node.name] = BoundValues(node, values).register(node.term)
            elif isinstance(node, n.Bound) and isinstance(node.term, Array):
                self._note_layout(node.term, BoundValues(node, values))
            elif isinstance(node, n.Access):
                running[-1].accesses += [(node.at, each) for each in self._accesses(node, values)]
        return [line for line in lines if line.is_step or line.values]

    def _records(self) -> Iterator[tuple[n.Node, list[Concrete]]]:
        values_of = cache(logged_values)
        cores = [self._program.core_name(number) for number in range(len(self._program.cores))]
        while self._position < len(self._log):
            number, core = struct.unpack_from("<II", self._log, self._position)
            node, self._core = self._program.nodes[number], cores[core]
            self._position += WORD
            values = []
            for value in values_of(node):
                values.append(decoded(self._log, self._position, value))
                self._position += value.dtype.size * value.width
            if isinstance(node, n.Region):
                rows, columns = (each.item() for each in values[-2:])
                elements = np.frombuffer(
                    self._log, element_type(node.buffer.dtype), rows * columns, self._position
                )
                values[-2:] = [elements.reshape(rows, columns)]
                self._position += elements.nbytes
            yield node, values

    def _note_layout(self, array: Array, values: BoundValues) -> None:
        start, dtype = values.integer(array.address), element_type(array.dtype)
        bits = 8 * dtype.itemsize if array.dtype.bits != 4 else 4
        strides = [-(-values.integer(each) * bits // 8) for each in array.strides]
        layouts = self._layouts.setdefault((array.name, array.space), {})
        layouts.pop(start, None)
        layouts[start] = _ArrayLayout(
            range(start, start + values.integer(array.size) * bits // 8), strides, dtype, panels_of(array)
        )

    def _accesses(self, node: n.Access, values: list[Concrete]) -> Iterator[StepAccess]:
        kind, buffer, count = KINDS[node.effect], node.buffer, 2 + len(node.indices)
        (start, offset, *index), (data, *enabled) = (each.item() for each in values[:count]), values[count:]
        if index:
            yield StepAccess(kind, buffer.name, tuple(index), data, self._core)
            return
        layouts = reversed(self._layouts.get((buffer.name, buffer.space), {}).values())
        flat = _ArrayLayout(range(start, start), [buffer.dtype.size], data.dtype)
        layout = next((each for each in layouts if start in each.addresses), flat)
        for first, part in _enabled_runs(data, *enabled):
            # A register moves as unsigned units, whatever its tile holds.
            if not isinstance(node, n.Region) and part.nbytes % layout.dtype.itemsize == 0:
                elements = np.frombuffer(part.tobytes(), layout.dtype)
                part = elements if part.ndim or len(elements) > 1 else elements[0]
            address = start + (offset + first) * buffer.dtype.size
            yield StepAccess(kind, buffer.name, layout.index_of(address), part, self._core)


def _enabled_runs(data: Concrete, enabled: Concrete | None = None) -> list[tuple[int, Concrete]]:
    """Each stretch of consecutive lanes that a store wrote, with the number of its first lane."""
    if enabled is None or not isinstance(data, np.ndarray):
        return [(0, data)] if enabled is None or enabled else []
    edges = np.flatnonzero(np.diff(np.broadcast_to(enabled, data.shape), prepend=False, append=False))
    return [(first, data[first:end]) for first, end in edges.reshape(-1, 2).tolist()]


def _next_step(previous: ListingLine, at: Location) -> ListingLine:
    """A `for` loop reads its bounds before its header's first step, which takes those accesses over."""
    step, start = ListingLine(at, previous.core, is_step=True), (at.line, at.column)
    if previous.accesses and (previous.at.line, previous.at.column) < start:
        step.accesses = [each for each in previous.accesses if (each[0].line, each[0].column) >= start]
        del previous.accesses[len(previous.accesses) - len(step.accesses) :]
    return step
