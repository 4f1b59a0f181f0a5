"""Turns counts into a few plain remarks, each with its line and a remedy."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from simtemu.errors import Location, how_to_trace
from simtemu.ir import nodes as n
from simtemu.ir.types import WARP_SIZE
from simtemu.tools.profiler.counts import Measurement, plural
from simtemu.tools.profiler.instrumentation.accesses import SECTOR_BYTES, WORD_BYTES
from simtemu.tools.profiler.plan import Site

MOST_FINDINGS = 5
NEGLIGIBLE = 0.02
"""The share of all warp executions below which a cost is not worth a remark."""
NEGLIGIBLE_IDLING = 0.1
"""The same for idle lanes, of which sound kernels have some: an edge guard, or one lane storing a sum."""

_UNITS = {
    "lanes": "warp executions wasted",
    "gm_transactions": "extra sectors",
    "bank_conflicts": "extra passes",
    "atomic_conflicts": "waiting lanes",
    "nans": "NaNs",
}
_LOSSES = {
    "overflows": ("overflows", "scale or clamp the value first, or cast to a type with more range"),
    "nans": ("meets a NaN", "trace the thread to see where the NaN arises"),
    "underflows": (
        "turns a nonzero value into zero",
        "scale the value up, or cast to a type with more range",
    ),
}


@dataclass(frozen=True)
class ProfileFinding:
    at: Location
    message: str
    remedy: str
    cost: int
    """What was wasted: warp executions, sectors, passes or waiting lanes. For a cast, the values lost."""
    column: str
    """The column of the reports in which it shows."""
    thread: tuple[int, int] | None = None
    """A block and a thread that got a damaged value."""

    @property
    def unit(self) -> str:
        return _UNITS.get(self.column, self.column)

    @property
    def how_to_trace(self) -> str | None:
        return how_to_trace(*self.thread) if self.thread else None


def findings(measurement: Measurement) -> list[ProfileFinding]:
    """Damaged values first, since they matter more than time. Then waste, the largest first."""
    executions = sum(line.warp_executions for line in measurement.lines)
    found = [finding for finding in _idle_lanes(measurement) if finding.cost > NEGLIGIBLE_IDLING * executions]
    for node, sites, counts in measurement.expressions():
        if isinstance(node, n.Access):
            found += _costly_access(node, counts)
        elif isinstance(node, n.Apply):
            found += _lossy_cast(measurement, node, sites, counts)
    worthwhile = [finding for finding in found if finding.thread or finding.cost > NEGLIGIBLE * executions]
    return sorted(worthwhile, key=lambda finding: (not finding.thread, -finding.cost))[:MOST_FINDINGS]


def _costly_access(node: n.Access, counts: Counter[str]) -> Iterator[ProfileFinding]:
    warps, name = counts["warps"], node.buffer.name
    verb = (
        "loads from" if isinstance(node, n.Load) else "stores to" if isinstance(node, n.Store) else "updates"
    )
    enough = max(1, math.ceil(counts["gm_bytes"] / warps / SECTOR_BYTES))
    # One sector more than enough is only a run that starts off a boundary.
    if counts["gm_transactions"] > (enough + 1) * warps or counts["gm_transactions"] >= 2 * enough * warps:
        yield ProfileFinding(
            node.at,
            f"touches {_mean(counts['gm_transactions'], warps)} sectors per warp where {enough} would do, "
            f"as it {verb} `{name}`",
            "let neighbouring threads touch neighbouring elements, from a multiple of "
            f"{SECTOR_BYTES} bytes, or reorder the data in a tile",
            counts["gm_transactions"] - enough * warps,
            "gm_transactions",
        )
    if conflicts := counts["bank_conflicts"]:
        yield ProfileFinding(
            node.at,
            f"takes {_mean(warps + conflicts, warps)} passes over UB's banks where 1 would do, "
            f"as it {verb} `{name}`",
            f"space the lanes an odd multiple of {WORD_BYTES} bytes apart, for example by padding each row",
            conflicts,
            "bank_conflicts",
        )
    if conflicts := counts["atomic_conflicts"]:
        yield ProfileFinding(
            node.at,
            f"makes {_mean(conflicts, warps)} lanes per warp wait for another's atomic on the same element "
            f"of `{name}`",
            "combine the warp's values first, as pl.simt.warp_reduce_add does, or keep several copies",
            conflicts,
            "atomic_conflicts",
        )


def _is_damage(loss: str, cast: n.Apply) -> bool:
    """A fraction that becomes the integer 0 is what the author asked for."""
    return loss != "underflows" or cast.dtype.is_float


def damaged_values(cast: n.Apply, counts: Counter[str]) -> int:
    return sum(counts[loss] for loss in _LOSSES if _is_damage(loss, cast))


def _lossy_cast(
    measurement: Measurement, node: n.Apply, sites: list[Site], counts: Counter[str]
) -> Iterator[ProfileFinding]:
    for loss, (verb, remedy) in _LOSSES.items():
        if counts[loss] and _is_damage(loss, node):
            affected = [site for site in sites if measurement.at_site(site)[loss]]
            block, thread = min(measurement.first_thread(site, loss) for site in affected)
            message = (
                f"{verb} in {counts[loss]:,} of {plural(counts['threads'], 'cast')} from "
                f"{node.inputs[0].dtype} to {node.dtype}, first in thread {thread} of block {block}"
            )
            yield ProfileFinding(node.at, message, remedy, counts[loss], loss, (block, thread))


def _idle_lanes(measurement: Measurement) -> Iterator[ProfileFinding]:
    """Charges each statement's idle lanes to the test before it that diverged most."""
    function = measurement.function
    splits = {node: measurement.at_site(site)["divergent_branches"] for node, site in function.sites.items()}
    charged: dict[Location | None, Counter[str]] = defaultdict(Counter)
    for node, site in function.sites.items():
        if isinstance(node, n.Statement):
            test = max(reversed(function.guards(site)), key=splits.__getitem__, default=None)
            charged[test.at if test and splits[test] else None].update(measurement.at_site(site))
    for at, counts in charged.items():
        idle = counts["warps"] - counts["threads"] / WARP_SIZE
        if idle * 4 < counts["warps"] or not idle:
            continue
        usage = f"{_mean(counts['threads'], counts['warps'])} of {WARP_SIZE} lanes active"
        if at is None:
            at = next(iter(function.sites)).at
            message = f"starts with {usage}, as the block does not fill its last warp"
            remedy = f"launch a multiple of {WARP_SIZE} threads"
        elif at.text.lstrip().startswith(("for ", "while ")):
            message = f"loops with {usage}, as each warp waits for its longest lane"
            remedy = "give a warp's lanes equal work: share one long item among them, or sort items by length"
        else:
            message = f"splits warps, leaving {usage} in the code that it controls"
            remedy = "arrange the data or the test so that neighbouring threads go the same way"
        yield ProfileFinding(at, message, remedy, math.ceil(idle), "lanes")


def _mean(total: int, count: int) -> str:
    return f"{total / count:.1f}".removesuffix(".0")
