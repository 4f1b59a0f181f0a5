"""Reads the slots that a launch filled: by site, by line and by thread."""

from __future__ import annotations

import operator
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from simtemu.errors import Location
from simtemu.ir import nodes as n
from simtemu.ir.types import MAX_THREADS
from simtemu.tools.profiler.counters import PER_LINE
from simtemu.tools.profiler.instrumentation.threads import CompressedCounts, Counts, ThreadCounts
from simtemu.tools.profiler.plan import FIRST_USE, LATEST, FunctionPlan, Site

MOST_SHOWN_SEPARATELY = 3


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


@dataclass(eq=False)
class Measurement:
    """What one SIMT function did in one host launch, or in several that are added up."""

    function: FunctionPlan
    blocks: int
    covered: Counts
    """The block of each row of `per_thread`."""
    truncated: bool
    slots: Counts
    """A row for each worker."""
    launches: list[ThreadCounts | CompressedCounts]

    @cached_property
    def _totals(self) -> list[int]:
        totals, lowest = self.slots.sum(axis=0), self.function.lowest_slots
        totals[lowest] = LATEST - self.slots[:, lowest].max(axis=0)
        return list(totals.tolist())

    @property
    def first_use(self) -> int | None:
        """Orders the functions of a launch: by the lowest block that ran them, then as that block did."""
        return None if self._totals[FIRST_USE] == LATEST else self._totals[FIRST_USE]

    def at_site(self, site: Site) -> Counter[str]:
        """Its own counters, and how many "warps" and "threads" came by."""
        slots = {name: slot for name, slot in site.slots.items() if name in PER_LINE}
        slots |= site.basic_block.slots if site.basic_block else {}
        return Counter({name: self._totals[slot] for name, slot in slots.items()})

    def expressions(self) -> Iterator[tuple[n.Node, list[Site], Counter[str]]]:
        """Each piece of source that ran, with its sites and their sum. A callee has a site for each call."""
        copies = defaultdict(list)
        for node, site in self.function.sites.items():
            types = (node.dtype, node.inputs[0].dtype) if isinstance(node, n.Apply) else ()
            copies[node.at, type(node), tuple(site.slots), types].append(site)
        for sites in copies.values():
            if counts := sum(map(self.at_site, sites), Counter[str]()):
                yield sites[0].node, sites, counts

    def first_thread(self, site: Site, loss: str) -> tuple[int, int]:
        """The lowest block and thread in which a cast had this loss. There must be one."""
        return divmod(self._totals[site.slots[f"first of {loss}"]], MAX_THREADS)

    def per_thread(self, counter: str) -> Counts:
        if counter not in self.function.thread_counters:
            return np.zeros((len(self.covered), self.function.threads), np.int64)
        position = self.function.thread_counters[counter]
        return reduce(operator.iadd, (launch.expanded(position) for launch in self.launches))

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
            warps, threads = counts.pop("warps", 0), counts.pop("threads", 0)
            if isinstance(node, n.Statement):
                counts.update(warp_executions=warps, thread_executions=threads)
            lines = starts[node.at.filename]
            sums[node.at.filename, lines[max(bisect_right(lines, node.at.line) - 1, 0)]].update(counts)
        return [Line(file, line, **counts) for (file, line), counts in sums.items() if any(counts.values())]

    def describe(self) -> str:
        """The shape of the launch."""
        shape = f"{plural(self.blocks, 'block')} of {plural(self.function.threads, 'thread')}"
        return shape if len(self.launches) == 1 else f"{len(self.launches):,} launches added up, each {shape}"

    def coverage(self) -> str | None:
        """What to tell the reader if some blocks have no per-thread counts."""
        if len(self.covered) == self.blocks:
            return None
        reason = "are cut to" if self.truncated else "cover the chosen"
        return (
            f"Per-thread counts {reason} {len(self.covered):,} of {plural(self.blocks, 'block')}; "
            "profile(blocks=...) picks others. Line counters cover every block."
        )


def for_reading(measurements: Sequence[Measurement]) -> list[Measurement]:
    """Adds up launches that repeat many times, so that a loop on the host does not flood a report."""
    alike: dict[tuple[FunctionPlan, int], list[Measurement]] = defaultdict(list)
    for measurement in measurements:
        alike[measurement.function, measurement.blocks].append(measurement)
    shown = []
    for measurement in measurements:
        group = alike[measurement.function, measurement.blocks]
        if len(group) <= MOST_SHOWN_SEPARATELY:
            shown.append(measurement)
        elif measurement is group[0]:
            slots = np.concatenate([member.slots for member in group])
            shown.append(replace(measurement, slots=slots, launches=[member.launches[0] for member in group]))
    return shown


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith(('s', 'ch')) else 's'}"
