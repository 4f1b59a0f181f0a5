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

Reached = dict[str, set[tuple[int, int]]]
"""The jumps that threads made, by coverage.py's name for the file. A line that ran jumps to itself."""


@contextlib.contextmanager
def feeding(coverage: Coverage) -> Iterator[CoverageTool]:
    """Adds what the kernels of a `with` block ran, in any thread, to the data of a running measurement."""
    tool = CoverageTool(coverage)
    try:
        with using_everywhere(tool):
            yield tool
    finally:
        tool.add(tool.reached())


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


class CoverageTool(Tool):
    key = _CoverageObserver.key

    def __init__(self, coverage: Coverage) -> None:
        self._coverage = coverage
        self._has_arcs = bool(coverage.get_option("run:branch"))
        self._records: list[_ProgramFlags] = []
        self._flags_counted = 0
        self._given: Reached = defaultdict(set)
        self._by_program: WeakKeyDictionary[Program, _ProgramFlags] = WeakKeyDictionary()

    def observer(self, program: Program) -> Observer:
        return _CoverageObserver()

    def watch(self, run: Run) -> contextlib.AbstractContextManager[int]:
        record = self._by_program.get(run.program)
        if record is None:
            record = self._by_program[run.program] = _ProgramFlags(run.program)
            self._records.append(record)
        return contextlib.nullcontext(record.flags.ctypes.data)

    def reached(self) -> Reached:
        files: dict[str, list[_FileCoverage]] = defaultdict(list)
        for record in self._records:
            for filename, seen in record.by_file().items():
                files[abs_file(filename)].append(seen)
        # Python ran each kernel's `def`, so a missing file is one that the user chose not to measure.
        measured = self._coverage.get_data().measured_files() if files else ()
        reached: Reached = {}
        for filename, programs in files.items():
            name = filename if filename in measured else relative_filename(filename)
            if name not in measured:
                continue
            lines = {line for seen in programs for line in seen.copies_run}
            reached[name] = {(line, line) for line in lines}
            if self._has_arcs:
                # A source file that has since gone is for coverage.py's report to complain of.
                with contextlib.suppress(CoverageException, SyntaxError):
                    reached[name] |= _arcs(PythonFileReporter(filename, self._coverage), lines, programs)
        return reached

    def newly_reached(self) -> Reached:
        """What `reached()` has gained since the last call."""
        count = sum(int(np.count_nonzero(record.flags)) for record in self._records)
        if count == self._flags_counted:
            return {}
        self._flags_counted = count
        gained = {name: new for name, jumps in self.reached().items() if (new := jumps - self._given[name])}
        for name, jumps in gained.items():
            self._given[name] |= jumps
        return gained

    def add(self, reached: Reached) -> None:
        """Adds to the measurement what this process, or another one, has reached."""
        for name, jumps in reached.items():
            data = self._coverage.get_data()
            if self._has_arcs:
                data.add_arcs({name: jumps})
            else:
                data.add_lines({name: {line for line, _ in jumps}})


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

    return {arc for arc in source.arcs() if was_made(*arc)}
