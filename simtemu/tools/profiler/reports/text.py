"""The report for a terminal."""

from __future__ import annotations

import io
from collections.abc import Sequence

from simtemu.errors import printable
from simtemu.tools.profiler.counts import Line, Measurement
from simtemu.tools.profiler.reports.findings import ProfileFinding, findings
from simtemu.tools.profiler.reports.listing import Listing, listings, short_name

NOTHING_RAN = "No SIMT function was launched while the profiler was on."

HEADINGS = {
    "warp_executions": "warps",
    "lanes": "lanes",
    "divergent_branches": "diverged",
    "gm_transactions": "sectors",
    "gm_bytes": "bytes",
    "bank_conflicts": "bank conflicts",
    "atomic_conflicts": "atomic conflicts",
    "inexact": "inexact",
    "overflows": "overflows",
    "underflows": "underflows",
    "nans": "NaNs",
}


def render(measurements: Sequence[Measurement]) -> str:
    return printable("\n\n\n".join(map(_launch, measurements))) or NOTHING_RAN


def _launch(measurement: Measurement) -> str:
    parts = [f"{measurement.function.name}: {measurement.describe()}"]
    parts += [_table(listing, columns(measurement)) for listing in listings(measurement)]
    parts.append(_spread(measurement))
    several_files = len(measurement.statements) > 1
    remarks = [
        _finding(rank, finding, several_files) for rank, finding in enumerate(findings(measurement), 1)
    ]
    return "\n\n".join(filter(None, parts + (remarks or ["No findings."])))


def columns(measurement: Measurement) -> list[str]:
    """Those that have something in them."""
    return [name for name in HEADINGS if any(cell(line, name) for line in measurement.lines)]


def cell(line: Line | None, column: str) -> str:
    if line and column == "lanes":
        return f"{line.thread_executions / line.warp_executions:.1f}" if line.warp_executions else ""
    return f"{getattr(line, column):,}" if line and getattr(line, column) else ""


def _table(listing: Listing, columns: list[str]) -> str:
    # The source comes last and is never wrapped, so a narrow terminal still shows the counters in line.
    headings = [*(HEADINGS[column].replace(" ", "\n") for column in columns), "line"]
    rows = [
        [*(cell(row.counts, name) for name in columns), str(row.number), row.text] for row in listing.rows
    ]
    return table([*headings, short_name(listing.filename)], rows, text_column=len(headings))


def table(headings: Sequence[str], rows: Sequence[Sequence[str]], text_column: int) -> str:
    """Every column but one holds numbers, and is aligned to the right."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, pad_edge=False)
    for position, heading in enumerate(headings):
        grid.add_column(Text(heading), justify="left" if position == text_column else "right", no_wrap=True)
    for row in rows:
        grid.add_row(*map(Text, row))
    output = io.StringIO()
    Console(file=output, width=10_000, color_system=None, force_jupyter=False).print(grid)
    return "\n".join(line.rstrip() for line in output.getvalue().rstrip().split("\n"))


def _spread(measurement: Measurement) -> str:
    work, sentences = measurement.per_thread("statements"), []
    if work.size and work.min() == work.max():
        sentences.append(f"Statements per thread: {work.max():,} in each.")
    elif work.size:
        row, thread = divmod(int(work.argmax()), work.shape[1])
        sentences.append(
            f"Statements per thread: least {work.min():,}, mean {work.mean():,.1f}, most {work.max():,} "
            f"(thread {thread} of block {measurement.covered[row]})."
        )
    return "\n".join(filter(None, [*sentences, measurement.coverage()]))


def _finding(rank: int, finding: ProfileFinding, name_file: bool) -> str:
    file = f" of {short_name(finding.at.filename)}" if name_file else ""
    cost = "" if finding.thread else f" ({finding.cost:,} {finding.unit})"
    lines = [f"{rank}. line {finding.at.line}{file} {finding.message}{cost}", finding.at.excerpt()]
    lines += [f"   {advice}" for advice in (f"hint: {finding.remedy}", finding.how_to_trace) if advice]
    return "\n".join(lines)
