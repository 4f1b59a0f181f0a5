"""A kernel's headline figures. A gauge takes its colour from the findings, so the two cannot disagree."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from simtemu.errors import plural
from simtemu.ir import nodes as n
from simtemu.ir.types import WARP_SIZE
from simtemu.tools.profiler.counts import KernelMeasurement
from simtemu.tools.profiler.findings import KINDS, ProfileFinding, damaging_losses, extra_sectors


@dataclass(frozen=True)
class Gauge:
    title: str
    figure: str
    note: str
    share: float | None
    """1 at best. None if the figure is a plain count."""
    tone: str
    """"good", "fair" or "bad"; or "slight" for a low share of too little work to draw a finding."""


def gauges(kernel: KernelMeasurement, found: Sequence[ProfileFinding]) -> Iterator[Gauge]:
    total, kinds = _sums(kernel), {finding.kind for finding in found}

    def waste(title: str, figure: str, note: str, share: float, kind: str) -> Gauge:
        return Gauge(
            title, figure, note, share, "fair" if kind in kinds else "good" if share >= 0.7 else "slight"
        )

    if made := kernel.totals["nonfinite"]:
        yield Gauge("Inf or NaN", f"{made:,}", "made from finite operands", None, "bad")
    if total["casts"]:
        note = f"of {plural(total['casts'], 'cast')} in the source damaged values"
        yield Gauge("Casts", f"{total['damaging']:,}", note, None, "bad" if total["damaging"] else "good")
    if total["warps"]:
        lanes = total["threads"] / total["warps"]
        yield waste("Active lanes", f"{lanes:.1f}", f"of {WARP_SIZE}", lanes / WARP_SIZE, "idle-lanes")
    if sectors := kernel.totals["gm_transactions"]:
        needed = 1 - total["extra sectors"] / sectors
        yield waste("Coalescing", f"{needed:.0%}", "of sectors were needed", needed, "uncoalesced")
    if total["ub accesses"]:
        passes = 1 + kernel.totals["bank_conflicts"] / total["ub accesses"]
        yield waste("UB banks", f"{passes:.1f}", "passes per access", 1 / passes, "bank-conflicts")
    if "atomic-contention" in kinds:
        waiting = sum(finding.cost for finding in found if finding.kind == "atomic-contention")
        yield Gauge("Atomics", f"{waiting:,}", "waited for another", None, "fair")
    if "imbalance" in kinds:
        excess = max(finding.cost for finding in found if finding.kind == "imbalance")
        yield Gauge("Imbalance", f"{excess:,}", "extra statements", None, "fair")


def _sums(kernel: KernelMeasurement) -> Counter[str]:
    total: Counter[str] = Counter()
    for measurement in kernel.functions:
        for expression in measurement.expressions:
            site, counts = expression.sites[0], expression.counts
            if isinstance(site.node, n.Statement) and measurement.function.is_simt:
                total.update(warps=counts["warps"], threads=counts["threads"])
            elif "bank_conflicts" in site.slots:
                total["ub accesses"] += counts["warps"]
            elif "gm_transactions" in site.slots:
                total["extra sectors"] += extra_sectors(counts)[1]
            elif site.cast:
                is_damaging = any(counts[KINDS[kind].column] for kind in damaging_losses(site.cast))
                total.update(casts=1, damaging=is_damaging)
    return total
