"""The report for a terminal."""

from __future__ import annotations

import io
import itertools
from collections.abc import Iterator, Sequence

from simtemu.errors import how_to_trace, plural, printable, who
from simtemu.tools.profiler.counts import KernelMeasurement, Measurement
from simtemu.tools.profiler.findings import ProfileFinding, findings
from simtemu.tools.profiler.reports.listing import Listing, ListingRow, listings, short_name

NOTHING_RAN = "No SIMT function was launched, nor any other kernel, while the profiler was on."
SHOWN_OF_A_KIND = 3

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
    "nonfinite": "nonfinite",
    "transfer_bytes": "transfer bytes",
    "multiply_adds": "multiply adds",
}


def render(kernels: Sequence[KernelMeasurement]) -> str:
    return printable("\n\n\n".join(map(_kernel, kernels))) or NOTHING_RAN


def _kernel(kernel: KernelMeasurement) -> str:
    source = listings(kernel)
    parts = [f"{kernel.plan.name}: {kernel.describe()}"]
    parts += [f"The counts end at a fault. {kernel.fault}"] if kernel.fault else []
    parts += [_table(listing, columns([listing])) for listing in source]
    parts.append("\n".join(filter(None, [_spread(each, kernel.is_standalone) for each in kernel.functions])))
    remarks = list(_findings(findings(kernel), len({listing.filename for listing in source}) > 1))
    return "\n\n".join(filter(None, parts + (remarks or ["No findings."])))


def columns(source: Sequence[Listing]) -> list[str]:
    """Those that have something in them."""
    return [name for name in HEADINGS if any(cell(row, name) for listing in source for row in listing.rows)]


def cell(row: ListingRow, column: str) -> str:
    line = row.counts
    if line and column == "lanes":
        return (
            f"{line.thread_executions / line.warp_executions:.1f}"
            if row.has_lanes and line.warp_executions
            else ""
        )
    return f"{getattr(line, column):,}" if line and getattr(line, column) else ""


def _table(listing: Listing, columns: list[str]) -> str:
    # The source comes last and is never wrapped, so a narrow terminal still shows the counters in line.
    headings = [*(HEADINGS[column].replace(" ", "\n") for column in columns), "line"]
    rows = [[*(cell(row, name) for name in columns), str(row.number), row.text] for row in listing.rows]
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


def _spread(measurement: Measurement, is_standalone: bool) -> str:
    work, function = measurement.spread("statements"), measurement.function
    subject = "Statements per thread" if function.is_simt else "Statements of outer code per block"
    if function.is_simt and not is_standalone:
        subject = f"{function.name}, {measurement.describe()}. {subject}"
    figures = (
        f"least {work.least:,}, mean {work.mean:,.1f}, most {work.most:,} ({who(work.block, work.thread)})"
    )
    sentence = f"{subject}: {figures if work.least < work.most else f'{work.most:,} in each'}."
    return "\n".join(filter(None, [sentence, measurement.coverage()]))


def _findings(found: list[ProfileFinding], name_file: bool) -> Iterator[str]:
    ranks = itertools.count(1)
    for kind, members in itertools.groupby(found, lambda finding: finding.kind):
        group = list(members)
        for finding in group[:SHOWN_OF_A_KIND]:
            yield _finding(next(ranks), finding, name_file)
        if rest := group[SHOWN_OF_A_KIND:]:
            lines = [str(line) for line in sorted({finding.line for finding in rest})]
            listed = f"line{'s' * (len(lines) > 1)} {', '.join(lines[:12])}{', ...' * (len(lines) > 12)}"
            yield f"   And {plural(len(rest), f'more {kind} finding')}, at {listed}"


def _finding(rank: int, finding: ProfileFinding, name_file: bool) -> str:
    file = f" of {short_name(finding.filename)}" if name_file else ""
    cost = "" if finding.is_damage else f" ({plural(finding.cost, finding.unit)})"
    lines = [f"{rank}. line {finding.line}{file} {finding.message}{cost}", finding.at.excerpt()]
    lines.append(f"   hint: {finding.remedy}")
    if finding.block is not None:
        lines.append(f"   {how_to_trace(finding.block, finding.thread)}")
    return "\n".join(lines)
