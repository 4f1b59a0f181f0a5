"""The report as one HTML page: the launches, then a kernel, then a line, then a thread.

Jinja writes all the text. The scripts only move between views, and draw the charts.
"""

from __future__ import annotations

import html
import itertools
import shlex
from collections import defaultdict
from collections.abc import Sequence

from simtemu.errors import Location, plural, printable, who
from simtemu.tools.profiler.counters import LOSSES, PER_LINE, PER_THREAD
from simtemu.tools.profiler.counts import KernelMeasurement
from simtemu.tools.profiler.findings import KINDS, damaging_losses, findings
from simtemu.tools.profiler.reports import charts, text
from simtemu.tools.profiler.reports.gauges import gauges
from simtemu.tools.profiler.reports.listing import listings, short_name


def render(kernels: Sequence[KernelMeasurement]) -> str:
    import jinja2

    files: dict[str, int] = {}

    def line_id(filename: str, line: int) -> str:
        return f"{files.setdefault(filename, len(files))}:{line}"

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"grouped": "{:,}".format, "printable": printable, "short_name": short_name}
    environment.globals |= {
        "line_id": line_id,
        "plural": plural,
        "who": who,
        "counters_of": charts.counters_of,
    }
    needs_name = len({kernel.plan.name for kernel in kernels}) > 1
    return environment.get_template("page.html").render(
        launches=[_launch(kernel, needs_name) for kernel in kernels],
        totals={
            name: [kernel.totals[name] for kernel in kernels] for name in text.HEADINGS if name in PER_LINE
        },
        charts=charts.charts(kernels),
        text=text,
        kinds=KINDS,
        per_line=PER_LINE,
        per_thread=PER_THREAD,
        losses=LOSSES,
    )


def framed(page: str) -> str:
    """For a notebook, whose styles and scripts must not mix with the page's."""
    attributes = 'title="Profile" sandbox="allow-scripts" style="width:100%;height:860px;border:0"'
    return f'<iframe {attributes} srcdoc="{html.escape(page)}"></iframe>'


def _launch(kernel: KernelMeasurement, needs_name: bool) -> dict[str, object]:
    found, source, casts = findings(kernel), listings(kernel), defaultdict(list)
    for measurement in kernel.functions:
        for expression in measurement.expressions:
            if types := expression.sites[0].cast:
                at = expression.node.at
                damage = [KINDS[kind].column for kind in damaging_losses(types)]
                code = printable(at.text[at.column : at.end_column])
                casts[at.filename, at.line].append(
                    {"at": at, "code": code, "types": types, "expression": expression, "damage": damage}
                )

    def function_of(at: Location, thread: int | None) -> int | None:
        """The position of the function whose map has the thread that a fault or a finding names."""
        for position, each in enumerate(kernel.functions):
            has_line = any(
                node.at.line == at.line and node.at.filename == at.filename for node in each.function.sites
            )
            if has_line and each.function.is_simt == (thread is not None):
                return position
        return None

    return {
        "kernel": kernel,
        "name": printable(kernel.plan.name),
        "narrowing": f" --kernel {shlex.quote(printable(kernel.plan.name))}" if needs_name else "",
        "gauges": [] if kernel.fault else list(gauges(kernel, found)),
        "groups": {kind: list(group) for kind, group in itertools.groupby(found, lambda each: each.kind)},
        "flagged": {(each.filename, each.line): each for each in reversed(found)},
        "shade": KINDS[found[0].kind].column if found else "",
        "columns": text.columns(source),
        "listings": source,
        "casts": casts,
        "function_of": function_of,
    }
