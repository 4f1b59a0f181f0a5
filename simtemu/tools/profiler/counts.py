"""Reads the slots that a launch filled: by site, by line, by block and by thread."""

from __future__ import annotations

import operator
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np
from numpy.typing import NDArray

from simtemu.errors import KernelFault, Location, plural
from simtemu.ir import nodes as n
from simtemu.ir.types import MAX_THREADS, WARP_SIZE, warps_of
from simtemu.tools.profiler.counters import PER_LINE
from simtemu.tools.profiler.instrumentation.threads import (
    BlockSummary,
    CompressedCounts,
    Counts,
    ThreadCounts,
)
from simtemu.tools.profiler.plan import FIRST_USE, LATEST, FunctionPlan, ProfilerPlan, Site

MOST_SHOWN_SEPARATELY = 3
_SUMS = {*PER_LINE, "casts", "waiting warps"}

Summaries = NDArray[np.void]
"""A `BlockSummary` for each block."""


@dataclass(frozen=True)
class Line:
    """The counters of one source line, over all blocks. A statement counts at its first line."""

    filename: str
    line: int
    thread_executions: int = 0
    warp_executions: int = 0
    divergent_branches: int = 0
    gm_transactions: int = 0
    gm_bytes: int = 0
    bank_conflicts: int = 0
    atomic_conflicts: int = 0
    inexact: int = 0
    overflows: int = 0
    underflows: int = 0
    nans: int = 0
    nonfinite: int = 0
    transfer_bytes: int = 0
    multiply_adds: int = 0


@dataclass(frozen=True)
class Expression:
    """A piece of source that ran. It has a site for each call of the function that holds it."""

    sites: list[Site]
    counts: Counter[str]

    @property
    def node(self) -> n.Node:
        return self.sites[0].node

    @property
    def casts(self) -> int:
        """The values that it converted, if it is a conversion."""
        return self.counts["casts"] or self.counts["threads"]


@dataclass(frozen=True)
class Spread:
    """One counter over all the threads of a launch. `block` and `thread` are the first that has the most."""

    least: int
    mean: float
    most: int
    block: int
    thread: int | None
    other_warps: float
    """The mean, over all warps but that thread's, of the warp's highest count."""


@dataclass(eq=False)
class Measurement:
    """What one SIMT function, or outer code, did in one host launch, or in several that are added up."""

    function: FunctionPlan
    blocks: int
    covered: Counts
    """The block of each row of `per_thread`."""
    truncated: bool
    slots: Counts
    """A row for each worker."""
    launches: list[ThreadCounts | CompressedCounts]
    _summaries: dict[str, Summaries] = field(default_factory=dict, init=False)

    @cached_property
    def _totals(self) -> list[int]:
        totals, highest = self.slots.sum(axis=0), self.function.max_slots
        totals[highest] = self.slots[:, highest].max(axis=0)
        return list(totals.tolist())

    @property
    def first_use(self) -> int | None:
        """A sort key: the lowest block that ran the function, then its turn there. None if it never ran."""
        if not self.function.is_simt:
            return -1
        return LATEST - self._totals[FIRST_USE] if self._totals[FIRST_USE] else None

    def at_site(self, site: Site) -> Counter[str]:
        """The site's line counters, and how many "warps" and "threads" ran it."""
        slots = {name: slot for name, slot in site.slots.items() if name in _SUMS}
        slots |= site.basic_block.slots if site.basic_block else {}
        return Counter({name: self._totals[slot] for name, slot in slots.items()})

    @cached_property
    def expressions(self) -> list[Expression]:
        copies = defaultdict(list)
        for node, site in self.function.sites.items():
            copies[node.at, type(node), tuple(site.slots), site.cast].append(site)
        found = [Expression(sites, sum(map(self.at_site, sites), Counter())) for sites in copies.values()]
        return [expression for expression in found if expression.counts]

    def highest(self, expression: Expression, slot: str) -> int:
        return max(self._totals[site.slots[slot]] for site in expression.sites)

    def first_thread(self, expression: Expression, counter: str) -> tuple[int, int | None, str | None]:
        """The lowest block, thread and core that had a damaged value of this kind. There must be one."""
        rest, thread = divmod(LATEST - self.highest(expression, f"first of {counter}"), MAX_THREADS)
        block, core = divmod(rest, n.MOST_CORES)
        return block, thread if self.function.is_simt else None, self.function.core_names[core]

    def per_thread(self, counter: str) -> Counts:
        if counter not in self.function.thread_counters:
            return np.zeros((len(self.covered), self.function.threads), np.int64)
        position = self.function.thread_counters[counter]
        return reduce(operator.iadd, (launch.unpacked().expanded(position) for launch in self.launches))

    def by_block(self, counter: str) -> Summaries:
        """For every block, covered or not."""
        if counter not in self._summaries:
            summaries = self._summaries[counter] = np.zeros(self.blocks, BlockSummary.numpy_dtype())
            position = self.function.thread_counters.get(counter)
            for launch in self.launches if position is not None and len(self.covered) < self.blocks else ():
                _add_summaries(summaries, launch.unpacked().summaries[:, position])
            counts, covered = self.per_thread(counter), self.covered
            for name, fold in (("least", np.min), ("most", np.max), ("thread", np.argmax), ("total", np.sum)):
                summaries[name][covered] = fold(counts, axis=1)
            summaries["warp_total"][covered] = highest_in_each_warp(counts).sum(axis=1)
        return self._summaries[counter]

    def spread(self, counter: str) -> Spread:
        blocks, threads = self.by_block(counter), self.function.threads
        block = int(blocks["most"].argmax())
        most, other_warps = int(blocks["most"][block]), self.blocks * warps_of(threads) - 1
        return Spread(
            int(blocks["least"].min()),
            float(blocks["total"].sum() / (self.blocks * threads)),
            most,
            block,
            int(blocks["thread"][block]) if self.function.is_simt else None,
            float((blocks["warp_total"].sum() - most) / other_warps) if other_warps else most,
        )

    @cached_property
    def statements(self) -> dict[str, dict[int, Location]]:
        """Where statements start, by file and line. The launched function's come first."""
        found: dict[str, dict[int, Location]] = defaultdict(dict)
        for node in self.function.sites:
            if isinstance(node, n.Statement):
                found[node.at.filename][node.at.line] = node.at
        return found

    @cached_property
    def lines(self) -> list[Line]:
        """The lines that ran, file by file."""
        starts = {filename: sorted(lines) for filename, lines in self.statements.items()}
        sums: dict[tuple[str, int], Counter[str]] = {
            (filename, line): Counter() for filename, lines in starts.items() for line in lines
        }
        for node, site in self.function.sites.items():
            counts = self.at_site(site)
            if isinstance(node, n.Statement):
                counts.update(warp_executions=counts["warps"], thread_executions=counts["threads"])
            lines = starts.get(node.at.filename) or [node.at.line]
            start = lines[max(bisect_right(lines, node.at.line) - 1, 0)]
            sums.setdefault((node.at.filename, start), Counter()).update(counts)
        return _lines(sums)

    def describe(self) -> str:
        """The shape of the launch."""
        threads = f" of {plural(self.function.threads, 'thread')}" if self.function.is_simt else ""
        return plural(self.blocks, "block") + threads

    def coverage(self) -> str | None:
        """What to tell the reader if some blocks have no per-thread counts."""
        if len(self.covered) == self.blocks or not self.function.is_simt:
            return None
        reason = "are cut to" if self.truncated else "cover the chosen"
        return (
            f"Per-thread counts {reason} {len(self.covered):,} of {plural(self.blocks, 'block')}; "
            "--blocks or profile(blocks=...) picks others. "
            "Line counters and the busiest thread cover every block."
        )


@dataclass(eq=False)
class KernelMeasurement:
    """All that one host launch ran, or several that are added up."""

    plan: ProfilerPlan
    blocks: int
    planned: list[Measurement]
    """One for each function of the plan."""
    fault: KernelFault | None = None
    repeats: int = 1

    @cached_property
    def functions(self) -> list[Measurement]:
        """Outer code, and then the SIMT functions that ran, in order of first use."""
        used = {each.first_use: each for each in self.planned if each.first_use is not None}
        return [used[moment] for moment in sorted(used)]

    @cached_property
    def lines(self) -> list[Line]:
        """File by file, and within a file from the top."""
        sums: dict[tuple[str, int], Counter[str]] = defaultdict(Counter)
        for line in (line for function in self.functions for line in function.lines):
            sums[line.filename, line.line].update({name: getattr(line, name) for name in PER_LINE})
        files = list(dict.fromkeys(filename for filename, _ in sums))
        return sorted(_lines(sums), key=lambda line: (files.index(line.filename), line.line))

    @cached_property
    def totals(self) -> dict[str, int]:
        return {name: sum(getattr(line, name) for line in self.lines) for name in PER_LINE}

    @property
    def is_standalone(self) -> bool:
        """Whether the kernel's body is SIMT code."""
        return len(self.planned) == 1 and self.planned[0].function.is_simt

    def describe(self) -> str:
        shape = self.planned[0].describe() if self.is_standalone else plural(self.blocks, "block")
        return shape if self.repeats == 1 else f"{self.repeats:,} launches added up, each {shape}"


def for_reading(kernels: Sequence[KernelMeasurement]) -> list[KernelMeasurement]:
    """Adds up launches that repeat many times, so that a loop on the host does not flood a report."""
    alike: dict[tuple[ProfilerPlan, int], list[KernelMeasurement]] = defaultdict(list)
    for kernel in kernels:
        alike[kernel.plan, kernel.blocks] += [] if kernel.fault else [kernel]
    shown = []
    for kernel in kernels:
        group = alike[kernel.plan, kernel.blocks]
        if kernel.fault or len(group) <= MOST_SHOWN_SEPARATELY:
            shown.append(kernel)
        elif kernel is group[0]:
            planned = [_added_up(each) for each in zip(*(member.planned for member in group), strict=True)]
            shown.append(replace(kernel, planned=planned, repeats=len(group)))
    return shown


def highest_in_each_warp(counts: Counts) -> Counts:
    """From [blocks, threads] to [blocks, warps]."""
    return np.maximum.reduceat(counts, np.arange(0, counts.shape[1], WARP_SIZE), axis=1)


def _added_up(group: Sequence[Measurement]) -> Measurement:
    slots = np.concatenate([member.slots for member in group])
    return replace(group[0], slots=slots, launches=[member.launches[0] for member in group])


def _add_summaries(total: Summaries, more: Summaries) -> None:
    """Add one launch's summaries to a total.

    If the busiest threads differ, neither's count in the other launch is known. The block's least count
    stands in for it, so `most` is a lower bound.
    """
    ours, theirs = total["most"] + more["least"], total["least"] + more["most"]
    is_same = total["thread"] == more["thread"]
    total["most"] = np.where(is_same, total["most"] + more["most"], np.maximum(ours, theirs))
    total["thread"] = np.where(theirs > ours, more["thread"], total["thread"])
    for name in ("least", "total", "warp_total"):
        total[name] += more[name]


def _lines(sums: dict[tuple[str, int], Counter[str]]) -> list[Line]:
    counters = {place: {name: counts[name] for name in PER_LINE} for place, counts in sums.items()}
    return [Line(file, line, **counts) for (file, line), counts in counters.items() if any(counts.values())]
