"""The source of the functions that ran, with each line's counters."""

from __future__ import annotations

import ast
import warnings
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from simtemu.errors import Location, printable
from simtemu.tools.profiler.counts import KernelMeasurement, Line


@dataclass(frozen=True)
class ListingRow:
    number: int
    text: str
    counts: Line | None
    """None if no statement that ran starts here."""
    has_lanes: bool
    """Whether only SIMT code ran it."""


@dataclass(frozen=True)
class Listing:
    """One function."""

    filename: str
    rows: list[ListingRow]


def listings(kernel: KernelMeasurement) -> list[Listing]:
    """The kernel, and then the functions that it calls and launches."""
    counts = {(line.filename, line.line): line for line in kernel.lines}
    outer = {
        (line.filename, line.line)
        for each in kernel.functions
        if not each.function.is_simt
        for line in each.lines
    }
    found: dict[tuple[str, int], Listing] = {}
    for measurement in kernel.functions:
        for filename, statements in measurement.statements.items():
            for texts in _functions(measurement.function.sources[filename], statements):
                margin = min(len(text) - len(text.lstrip()) for text in texts.values() if text.strip())
                rows = [
                    ListingRow(
                        number,
                        printable(text[margin:].rstrip()).expandtabs(4),
                        counts.get((filename, number)),
                        (filename, number) not in outer,
                    )
                    for number, text in texts.items()
                ]
                if any(row.counts for row in rows):
                    found[filename, rows[0].number] = Listing(filename, rows)
    return list(found.values())


def short_name(filename: str) -> str:
    """From the current folder, if the file lies within it."""
    try:
        return printable(str(Path(filename).relative_to(Path.cwd())))
    except (ValueError, OSError):
        return printable(filename)


def _functions(source: list[str], statements: dict[int, Location]) -> list[dict[int, str]]:
    """The lines of each function that has statements. If the file has changed, just the statements."""
    spans = _spans("".join(source))
    homes: dict[range, None] = {}
    for line, at in statements.items():
        around = [span for span in spans if line in span]
        if not around or source[line - 1].rstrip() != at.text.rstrip():
            return [{line: at.text or "..." for line, at in statements.items()}]
        homes[min(around, key=len)] = None
    return [{line: source[line - 1] for line in span} for span in homes]


@lru_cache(maxsize=16)
def _spans(source: str) -> list[range]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python gave them when it imported the file.
            tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return []
    functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    return [range(node.lineno, (node.end_lineno or node.lineno) + 1) for node in functions]
