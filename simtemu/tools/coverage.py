"""Kernel coverage: which statements some thread ran and which tests some thread failed, for coverage.py."""

from __future__ import annotations

import ast
import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np
from coverage import Coverage, CoverageException
from coverage.files import abs_file, relative_filename
from coverage.python import PythonFileReporter

from simtemu.codegen.lanes import Lanes
from simtemu.ir import nodes as n
from simtemu.ir.program import Program
from simtemu.ir.types import UINT8
from simtemu.lowering.events import Observer, Place
from simtemu.runtime.options import using_everywhere
from simtemu.runtime.tooling import Run, Tool


@contextlib.contextmanager
def feeding(coverage: Coverage) -> Iterator[None]:
    """Adds what the kernels of a `with` block ran, in any thread, to the data of a running measurement."""
    recorder = _CoverageTool()
    try:
        with using_everywhere(recorder):
            yield
    finally:
        _hand_over(recorder.records, coverage)


class _CoverageObserver(Observer):
    """One byte for each node: set once a statement has run, or a test has been false."""

    key = "coverage"

    def on_statement(self, place: Place, node: n.Statement) -> None:
        self._set(place, node)

    def on_branch(self, place: Place, node: n.If, taken: Lanes) -> None:
        with place.code.when(taken != place.mask):
            self._set(place, node)

    def _set(self, place: Place, node: n.Node) -> None:
        flag = place.tool_state(self) + node.number
        # Workers that only read a cache line do not take it from each other.
        with place.code.when(flag.load(UINT8) == 0, likely=False):
            flag.store(place.code.lanes(1, UINT8))


class _ProgramFlags:
    """One program's flags, over all its launches. It does not keep the program alive."""

    def __init__(self, program: Program) -> None:
        self.flags = np.zeros(len(program.nodes), np.uint8)
        self._statements = [(node.number, node.at) for node in program.nodes if isinstance(node, n.Statement)]
        # A statement's own test has the statement's place; that of a conditional expression does not.
        places = {at for _, at in self._statements}
        tests = (node for node in program.nodes if isinstance(node, n.If) and node.written)
        self._tests = [(node.number, node.at) for node in tests if node.at in places]

    def by_file(self) -> dict[str, _FileCoverage]:
        files: dict[str, _FileCoverage] = defaultdict(_FileCoverage)
        for number, at in self._statements:
            if self.flags[number]:
                files[at.filename].copies_run[at.line] += 1
        for number, at in self._tests:
            files[at.filename].was_false[at.line] |= bool(self.flags[number])
        return files


@dataclass
class _FileCoverage:
    """What one program did in one file, by line."""

    copies_run: Counter[int] = field(default_factory=Counter)
    """A function has a copy for each call."""
    was_false: dict[int, bool] = field(default_factory=lambda: defaultdict(bool))
    """For each test that is made at run time."""

    def skipped_body(self, header: int, body: int) -> bool:
        if header in self.was_false:
            return self.was_false[header]
        # A constant test leaves no node, but where it is false the body leaves none either.
        return self.copies_run[header] > self.copies_run[body]


class _CoverageTool(Tool):
    key = _CoverageObserver.key

    def __init__(self) -> None:
        self.records: list[_ProgramFlags] = []
        self._by_program: WeakKeyDictionary[Program, _ProgramFlags] = WeakKeyDictionary()

    def observer(self, program: Program) -> Observer:
        return _CoverageObserver()

    def watch(self, run: Run) -> contextlib.AbstractContextManager[int]:
        record = self._by_program.get(run.program)
        if record is None:
            record = self._by_program[run.program] = _ProgramFlags(run.program)
            self.records.append(record)
        return contextlib.nullcontext(record.flags.ctypes.data)


def _hand_over(records: list[_ProgramFlags], coverage: Coverage) -> None:
    files: dict[str, list[_FileCoverage]] = defaultdict(list)
    for record in records:
        for filename, seen in record.by_file().items():
            files[abs_file(filename)].append(seen)
    if not files:
        return
    data = coverage.get_data()
    # Python ran each kernel's `def`, so a file that is not here is one that the user chose not to measure.
    measured = data.measured_files()
    for filename, programs in files.items():
        name = filename if filename in measured else relative_filename(filename)
        if name not in measured:
            continue
        lines = {line for seen in programs for line in seen.copies_run}
        if not data.has_arcs():
            data.add_lines({name: lines})
            continue
        # A source file that has since gone is for coverage.py's report to complain of.
        with contextlib.suppress(CoverageException, SyntaxError):
            data.add_arcs({name: _arcs(PythonFileReporter(filename, coverage), lines, programs)})


def _arcs(source: PythonFileReporter, lines: set[int], programs: list[_FileCoverage]) -> set[tuple[int, int]]:
    """Those of Python's own jumps from line to line that some thread made. A negative line is a return."""
    bodies = {
        node.lineno: node.body[0].lineno
        for node in ast.walk(ast.parse(source.source()))
        if isinstance(node, ast.If | ast.For | ast.While)
    }

    def was_made(start: int, end: int) -> bool:
        # A thread that faults never arrives.
        if start not in lines or (end > 0 and end not in lines):
            return False
        if bodies.get(start, end) == end:
            return True
        skipped = any(seen.skipped_body(start, bodies[start]) for seen in programs)
        if bodies[start] == start:
            # Lines cannot tell the two ways out of `if test: return` apart, so they count together.
            return skipped and any(seen.copies_run[start] > 1 for seen in programs)
        return skipped

    return {(line, line) for line in lines} | {arc for arc in source.arcs() if was_made(*arc)}
