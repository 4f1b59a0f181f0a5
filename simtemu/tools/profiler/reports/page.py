"""The report as one HTML page. Jinja writes its text, and page.js draws its charts."""

from __future__ import annotations

import base64
import html
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from simtemu.errors import printable
from simtemu.ir import nodes as n
from simtemu.ir.types import WARP_SIZE
from simtemu.tools.profiler.counters import LOSSES, PER_LINE, PER_THREAD
from simtemu.tools.profiler.counts import Measurement, plural
from simtemu.tools.profiler.instrumentation.accesses import SECTOR_BYTES
from simtemu.tools.profiler.instrumentation.threads import Counts
from simtemu.tools.profiler.reports import text
from simtemu.tools.profiler.reports.findings import damaged_values, findings
from simtemu.tools.profiler.reports.listing import listings, short_name

MAP_ROWS = 256
MAP_CELLS = 1 << 17
"""In all the page's maps of one counter. This bounds its size, whatever was launched."""
HISTOGRAM_BINS = 24


@dataclass(frozen=True)
class Gauge:
    """A headline figure."""

    title: str
    figure: str
    note: str
    share: float
    """1 at best."""
    alarm: bool = False


def render(measurements: Sequence[Measurement]) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"grouped": "{:,}".format, "printable": printable, "short_name": short_name}
    return environment.get_template("page.html").render(
        launches=[_launch(measurement) for measurement in measurements],
        charts=[_charts(measurement, MAP_CELLS // len(measurements)) for measurement in measurements],
        text=text,
        per_line=PER_LINE,
        per_thread=PER_THREAD,
        losses=LOSSES,
    )


def framed(page: str) -> str:
    """For a notebook, whose styles and scripts must not mix with the page's."""
    attributes = 'title="Profile" sandbox="allow-scripts" style="width:100%;height:860px;border:0"'
    return f'<iframe {attributes} srcdoc="{html.escape(page)}"></iframe>'


def _launch(measurement: Measurement) -> dict[str, object]:
    return {
        "name": measurement.function.name,
        "shape": measurement.describe(),
        "coverage": measurement.coverage(),
        "gauges": list(_gauges(measurement)),
        "findings": findings(measurement),
        "columns": text.columns(measurement),
        "listings": listings(measurement),
        "casts": [
            {"node": node, "counts": counts}
            for node, sites, counts in measurement.expressions()
            if isinstance(node, n.Apply) and sites[0].slots
        ],
    }


def _gauges(measurement: Measurement) -> Iterator[Gauge]:
    total: Counter[str] = Counter()
    for node, sites, counts in measurement.expressions():
        total.update({name: counts[name] for name in PER_LINE})
        if isinstance(node, n.Statement):
            total.update(warps=counts["warps"], threads=counts["threads"])
        elif "bank_conflicts" in sites[0].slots:
            total.update(ub_accesses=counts["warps"])
        elif isinstance(node, n.Apply):
            total.update(casts=counts["threads"], damaged=damaged_values(node, counts))

    if total["warps"]:
        lanes = total["threads"] / total["warps"]
        yield Gauge("Active lanes", f"{lanes:.1f}", f"of {WARP_SIZE}", lanes / WARP_SIZE)
    if total["gm_transactions"]:
        used = total["gm_bytes"] / (SECTOR_BYTES * total["gm_transactions"])
        yield Gauge("Global memory", f"{used:.0%}", "of moved bytes are used", used)
    if total["ub_accesses"]:
        passes = 1 + total["bank_conflicts"] / total["ub_accesses"]
        yield Gauge("UB banks", f"{passes:.1f}", "passes per access", 1 / passes)
    if total["casts"]:
        damaged = total["damaged"]
        share = 1 - damaged / total["casts"]
        yield Gauge("Casts", f"{damaged:,}", "overflow, underflow or meet a NaN", share, alarm=damaged > 0)


def _charts(measurement: Measurement, cells: int) -> dict[str, object]:
    """What page.js needs. Where blocks are many, a row of the map stands for a band of them."""
    threads, covered = measurement.function.threads, measurement.covered
    rows = min(MAP_ROWS, max(cells // threads, 1))
    band = max(-(-len(covered) // rows), 1)
    counted = measurement.function.thread_counters if len(covered) else ()
    return {
        "threads": threads,
        "band": band,
        "bandNote": f"Each row shows the highest count among {plural(band, 'block')}." if band > 1 else "",
        "firstBlocks": covered[::band].tolist(),
        "counters": {name: _counter(measurement.per_thread(name), covered, band) for name in counted},
    }


def _counter(counts: Counts, covered: Counts, band: int) -> dict[str, object]:
    starts = np.arange(0, counts.shape[1], WARP_SIZE)
    chart: dict[str, object] = {
        "ofThreads": _histogram(counts),
        "ofWarps": _histogram(np.maximum.reduceat(counts, starts, axis=1)),
    }
    if counts.min() < counts.max():
        rows = np.stack(
            [top + counts[top : top + band].argmax(axis=0) for top in range(0, len(counts), band)]
        )
        chart["cells"] = _packed(np.take_along_axis(counts, rows, axis=0))
        if band > 1:
            chart["blocks"] = _packed(covered[rows])
    return chart


def _histogram(counts: Counts) -> dict[str, object]:
    least, most = int(counts.min()), int(counts.max())
    step = (most - least) // HISTOGRAM_BINS + 1
    bins = np.bincount(((counts - least) // step).ravel()).tolist() if least < most else [counts.size]
    return {"least": least, "most": most, "mean": float(counts.mean()), "step": step, "bins": bins}


def _packed(counts: Counts) -> dict[str, object]:
    """In the narrowest of JavaScript's typed arrays."""
    size = np.min_scalar_type(counts.max()).itemsize
    data = counts.astype("<f8" if size == 8 else f"<u{size}").tobytes()
    return {"size": size, "base64": base64.b64encode(data).decode()}
