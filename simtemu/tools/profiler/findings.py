"""Turns counts into findings, each with its line and a remedy."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from simtemu.errors import Location, describe, plural, who
from simtemu.ir import nodes as n
from simtemu.ir.types import INT4, WARP_SIZE, warps_of
from simtemu.tools.profiler.counts import Expression, KernelMeasurement, Measurement
from simtemu.tools.profiler.instrumentation.accesses import SECTOR_BYTES, WORD_BYTES
from simtemu.tools.profiler.plan import CastTypes, updated_by


class FindingKind(NamedTuple):
    title: str
    column: str
    """The column of the reports in which it shows."""
    negligible: float | None
    """Waste up to this share of a function's warp executions draws no finding. None for damaged values."""


KINDS = {
    "nonfinite": FindingKind("Inf or NaN from finite operands", "nonfinite", None),
    "overflow": FindingKind("Casts that overflow", "overflows", None),
    "nan": FindingKind("Casts that meet a NaN", "nans", None),
    "underflow": FindingKind("Casts that underflow", "underflows", None),
    # Sound kernels have some idle lanes: an edge guard, or one lane storing a sum.
    "idle-lanes": FindingKind("Idle lanes", "lanes", 0.1),
    "uncoalesced": FindingKind("Uncoalesced accesses", "gm_transactions", 0.02),
    "bank-conflicts": FindingKind("Bank conflicts", "bank_conflicts", 0.02),
    "atomic-contention": FindingKind("Atomic contention", "atomic_conflicts", 0.01),
    "imbalance": FindingKind("Imbalance", "warp_executions", 0),
}

CROWD = 4
"""The fewest atomics of several warps on one element that count as contention."""
IMBALANCE, LEAST_EXCESS = 4, 32
"""The busiest warp must run so many times the statements of the others, and so many more."""

_LOSSES = {
    "overflow": ("overflows", "scale or clamp the value first, or cast to a type with more range"),
    "nan": (
        "meets a NaN",
        "a `nonfinite` finding or an overflow shows where it arose; with none, it was an input",
    ),
    "underflow": ("turns a nonzero value into zero", "scale the value up, or cast to a type with more range"),
}


@dataclass(frozen=True, repr=False)
class ProfileFinding:
    kind: str
    at: Location
    message: str
    remedy: str
    cost: int
    """What was wasted, or the values that were damaged."""
    unit: str = "value"
    block: int | None = None
    """With `thread`, where to look: the first with a damaged value, or the busiest."""
    thread: int | None = None
    core: str | None = None
    """In a block of three cores, the one that had the damaged value."""
    position: int = 0
    """The number of the node that damaged a value, which gives the program order."""

    @property
    def filename(self) -> str:
        return self.at.filename

    @property
    def line(self) -> int:
        return self.at.line

    @property
    def is_damage(self) -> bool:
        return KINDS[self.kind].negligible is None

    def __str__(self) -> str:
        return describe(f"{self.kind}: {self.message}", self.at, self.remedy)

    def __repr__(self) -> str:
        return f"<{self.kind} at {self.at}: {self.message}>"


def findings(kernel: KernelMeasurement) -> list[ProfileFinding]:
    """Kind by kind. Damaged values come first, the earliest first, and then waste, the largest first."""
    found = [each for measurement in kernel.functions for each in _worthwhile(measurement)]
    if not kernel.fault:  # A fault cuts blocks short, which is no imbalance.
        found += [each for measurement in kernel.functions for each in _imbalance(measurement)]
    damage = _by_kind(sorted((each for each in found if each.is_damage), key=lambda each: each.position))
    waste = _by_kind(sorted((each for each in found if not each.is_damage), key=lambda each: -each.cost))
    waste.sort(key=lambda group: -sum(each.cost for each in group))
    return [each for group in damage + waste for each in group]


def _by_kind(found: Iterable[ProfileFinding]) -> list[list[ProfileFinding]]:
    """In order of each kind's first finding."""
    groups = defaultdict(list)
    for finding in found:
        groups[finding.kind].append(finding)
    return list(groups.values())


def _worthwhile(measurement: Measurement) -> Iterator[ProfileFinding]:
    """Waste is judged by the sum of its kind, so that many small parts cannot hide a large whole."""
    executions = sum(line.warp_executions for line in measurement.lines)
    for group in _by_kind(_candidates(measurement)):
        share, costs = KINDS[group[0].kind].negligible, [finding.cost for finding in group]
        if share is None:
            yield from group
        elif sum(costs) > share * executions:
            yield from (each for each in group if each.cost >= min(share * executions, max(costs) / 4))


def _candidates(measurement: Measurement) -> Iterator[ProfileFinding]:
    if measurement.function.is_simt:
        yield from _idle_lanes(measurement)
    for expression in measurement.expressions:
        node, counts, cast = expression.node, expression.counts, expression.sites[0].cast
        if isinstance(node, n.Access):
            yield from _costly_access(node, counts)
        if isinstance(node, n.Atomic | n.TileOperation):
            yield from _contention(measurement, expression, updated_by(node))
        if cast:
            yield from _lossy_cast(measurement, expression, cast)
        if made := counts["nonfinite"]:
            first = measurement.first_thread(expression, "nonfinite")
            how_often = "once, in" if made == 1 else f"{made:,} times, first in"
            message = f"makes inf or NaN from finite operands, {how_often} {who(*first)}"
            remedy = "look for an overflow, a division by zero, or an operand outside the function's domain"
            yield ProfileFinding("nonfinite", node.at, message, remedy, made, "value", *first, node.number)


def extra_sectors(counts: Counter[str]) -> tuple[int, int]:
    """The sectors that an access needs for each warp, and how many more than that it touched in all."""
    warps, touched = counts["warps"], counts["gm_transactions"]
    enough = max(1, math.ceil(counts["gm_bytes"] / warps / SECTOR_BYTES))
    # One sector more than enough is only a run that starts off a boundary.
    is_wasteful = touched > (enough + 1) * warps or touched >= 2 * enough * warps
    return enough, touched - enough * warps if is_wasteful else 0


def _costly_access(node: n.Access, counts: Counter[str]) -> Iterator[ProfileFinding]:
    warps, name = counts["warps"], node.buffer.name
    verb = (
        "loads from" if isinstance(node, n.Load) else "stores to" if isinstance(node, n.Store) else "updates"
    )
    enough, extra = extra_sectors(counts)
    if extra:
        yield ProfileFinding(
            "uncoalesced",
            node.at,
            f"touches {_mean(counts['gm_transactions'], warps)} sectors per warp where {enough} would do, "
            f"as it {verb} `{name}`",
            "let neighbouring threads touch neighbouring elements, from a multiple of "
            f"{SECTOR_BYTES} bytes, or reorder the data in a tile",
            extra,
            "extra sector",
        )
    if conflicts := counts["bank_conflicts"]:
        yield ProfileFinding(
            "bank-conflicts",
            node.at,
            f"takes {_mean(warps + conflicts, warps)} passes over UB's banks where 1 would do, "
            f"as it {verb} `{name}`",
            f"space the lanes an odd multiple of {WORD_BYTES} bytes apart, for example by padding each row",
            conflicts,
            "extra pass",
        )


def _contention(
    measurement: Measurement, expression: Expression, access: n.Access
) -> Iterator[ProfileFinding]:
    counts, name = expression.counts, access.buffer.name
    lanes, warps = counts["atomic_conflicts"], counts["waiting warps"]
    crowd = measurement.highest(expression, "most on one element") if warps else 0
    parts, remedies = [], []
    if lanes:
        mean = _mean(lanes, counts["warps"])
        waiting = f"{mean} lane{'s' * (mean != '1')} per warp"
        parts.append(f"makes {waiting} wait for another's atomic on the same element of `{name}`")
        remedies.append("combine the warp's values first, as pl.simt.warp_reduce_add does")
    if crowd >= CROWD:
        rivals = "warps or blocks" if measurement.function.is_simt else "blocks"
        rivals = "warps" if access.buffer.space.is_on_chip else rivals
        element = "one element" if lanes else f"one element of `{name}`"
        parts.append(f"has at least {crowd:,} atomics of different {rivals} meet on {element}")
        remedies.append("combine more values for each atomic, in a loop or in a tile")
    if parts:
        cost, remedy = lanes + (warps if crowd >= CROWD else 0), f"{remedies[0]}, or keep several copies"
        yield ProfileFinding(
            "atomic-contention", access.at, ", and ".join(parts), remedy, cost, "waiting atomic"
        )


def damaging_losses(cast: CastTypes) -> list[str]:
    """The kinds of finding that a cast can draw. One that rounds to whole numbers is meant to give 0."""
    is_to_whole = cast.target.is_integer or cast.target in (cast.source, INT4)
    return [kind for kind in _LOSSES if kind != "underflow" or not is_to_whole]


def _lossy_cast(
    measurement: Measurement, expression: Expression, cast: CastTypes
) -> Iterator[ProfileFinding]:
    node = expression.node
    for kind in damaging_losses(cast):
        (verb, remedy), counter = _LOSSES[kind], KINDS[kind].column
        if lost := expression.counts[counter]:
            first = measurement.first_thread(expression, counter)
            casts = f"{plural(expression.casts, 'cast')} from {cast.source} to {cast.target}"
            message = f"{verb} in {lost:,} of {casts}, first in {who(*first)}"
            yield ProfileFinding(kind, node.at, message, remedy, lost, "value", *first, node.number)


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
        elif _is_loop_header(at):
            message = f"loops with {usage}, as each warp waits for its longest lane"
            remedy = "give a warp's lanes equal work: share one long item among them, or sort items by length"
        else:
            message = f"splits warps, leaving {usage} in the code that it controls"
            remedy = "arrange the data or the test so that neighbouring threads go the same way"
        yield ProfileFinding("idle-lanes", at, message, remedy, math.ceil(idle), "wasted warp execution")


def _imbalance(measurement: Measurement) -> Iterator[ProfileFinding]:
    """Uneven work between warps, or between blocks. Within a warp it shows as idle lanes instead."""
    work = measurement.spread("statements")
    excess = work.most - work.other_warps
    if work.most < IMBALANCE * work.other_warps or excess < LEAST_EXCESS:
        return
    warps = measurement.blocks * warps_of(measurement.function.threads) * len(measurement.launches)

    def suspicion(statement: Expression) -> tuple[bool, bool, int]:
        """Prefer a line that warps ran unequally often: its count is then no multiple of their number."""
        return (
            statement.counts["warps"] % warps != 0,
            _is_loop_header(statement.node.at),
            statement.counts["warps"],
        )

    culprit = max(
        (each for each in measurement.expressions if isinstance(each.node, n.Statement)), key=suspicion
    )
    unit = "warp" if measurement.function.is_simt else "block"
    yield ProfileFinding(
        "imbalance",
        culprit.node.at,
        f"keeps {who(work.block, work.thread)} busy: it runs {work.most:,} statements, "
        f"where the other {unit}s average {_mean(work.other_warps, 1)}",
        f"a launch must wait for its busiest {unit}: split long items, or deal the work out more evenly",
        math.ceil(excess),
        "extra statement",
        work.block,
        work.thread,
    )


def _is_loop_header(at: Location) -> bool:
    return at.text.lstrip().startswith(("for ", "while "))


def _mean(total: float, count: int) -> str:
    mean = total / count
    return f"{mean:,.1f}".removesuffix(".0") if mean >= 0.1 or not mean else f"{mean:.1g}"
