"""What to count at each node, and in which slot. The compiled code and the host both follow this plan."""

from __future__ import annotations

import linecache
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.program import Program, analysis, walk
from simtemu.numerics import operations as ops
from simtemu.tools.profiler.counters import LOSSES

FIRST_USE = 0
"""The slot that says when a function was first launched."""

LATEST = 1 << 62
"""A slot that keeps the lowest key holds `LATEST - key`, so that a zeroed slot means "none yet"."""

_ACCESS_COUNTERS = {n.Load: "loads", n.Store: "stores", n.Atomic: "atomics"}


@dataclass(eq=False)
class BasicBlock:
    """Events in a row that nothing can come between: no branch, wait or fault. The first counts for all."""

    leader: n.Node
    slots: dict[str, int]
    events: Counter[str] = field(default_factory=Counter)


@dataclass(eq=False)
class Site:
    """A node that is counted."""

    node: n.Node
    within: tuple[n.Node, ...]
    """The constructs around it, outermost first."""
    slots: dict[str, int]
    basic_block: BasicBlock | None = None


class FunctionPlan:
    """The counters of one SIMT function, which may be launched from several places."""

    def __init__(self, name: str, number: int) -> None:
        self.name = name
        self.number = number
        self.threads = 0
        self.sites: dict[n.Node, Site] = {}
        self.slot_count = FIRST_USE + 1
        self.lowest_slots = [FIRST_USE]
        """The slots that keep a lowest key. All others are sums."""
        self.thread_counters: dict[str, int] = {}
        """The per-thread counters that can be nonzero, and their positions."""
        self.exits: dict[n.Node, list[n.Node]] = defaultdict(list)
        """For a scope, the tests that make lanes leave it."""
        self.sources: dict[str, list[str]] = {}
        """Each file's lines. They are kept now, since a file may change or go before a report is made."""

    def add(self, launch: n.Launch) -> None:
        self.threads = max(self.threads, launch.threads)
        self._add_body(launch.body, ())

    def guards(self, site: Site) -> list[n.Node]:
        """The tests that can have switched lanes off before they reach a site."""
        found = [outer for outer in site.within if outer in self.sites]
        for outer in site.within:
            repeats = isinstance(outer, n.Scope) and outer.exit == "break"
            found += [test for test in self.exits.get(outer, ()) if repeats or test.number < site.node.number]
        return found

    def _add_body(self, body: n.Body, within: tuple[n.Node, ...]) -> None:
        basic_block = None
        for node in body:
            if isinstance(node, n.Access | n.Fault):
                basic_block = None
            if counter := _thread_counter(node):
                basic_block = basic_block or BasicBlock(node, self._new_slots("warps", "threads"))
                basic_block.events[counter] += 1
                self._need(counter)
                self._add_site(node, within, basic_block)
            elif isinstance(node, n.If) and node.written:
                self._add_site(node, within, None)
            elif isinstance(node, n.Leave):
                self.exits[node.scope] += [outer for outer in within if outer in self.sites][-1:]
            for inner in node.bodies():
                self._add_body(inner, (*within, node))
            if node.bodies() or isinstance(node, n.Barrier):
                basic_block = None

    def _add_site(self, node: n.Node, within: tuple[n.Node, ...], basic_block: BasicBlock | None) -> None:
        slots = self._new_slots(*_line_counters(node))
        for loss in [name for name in slots if name in LOSSES]:
            self._need(loss)
            self.lowest_slots.append(self.slot_count)
            slots |= self._new_slots(f"first of {loss}")
        self.sites[node] = Site(node, within, slots, basic_block)
        if node.at.filename not in self.sources:
            self.sources[node.at.filename] = linecache.getlines(node.at.filename)

    def _new_slots(self, *names: str) -> dict[str, int]:
        first = self.slot_count
        self.slot_count += len(names)
        return {name: first + position for position, name in enumerate(names)}

    def _need(self, counter: str) -> None:
        self.thread_counters.setdefault(counter, len(self.thread_counters))


class ProfilerPlan:
    def __init__(self, program: Program) -> None:
        self.launched: dict[n.Launch, FunctionPlan] = {}
        functions: dict[object, FunctionPlan] = {}
        for launch in (node for node in program.nodes if isinstance(node, n.Launch)):
            # Two functions may share a name, but not a first statement too.
            start = next((str(node.at) for node in walk(launch.body) if isinstance(node, n.Statement)), None)
            function = functions.setdefault((launch.name, start), FunctionPlan(launch.name, len(functions)))
            function.add(launch)
            self.launched[launch] = function
        self.functions = list(functions.values())


@analysis
def plan_of(program: Program) -> ProfilerPlan:
    return ProfilerPlan(program)


def _is_cast(node: n.Node) -> bool:
    return isinstance(node, n.Apply) and node.written and node.operation is ops.CAST


def _thread_counter(node: n.Node) -> str | None:
    if isinstance(node, n.Statement):
        return "statements"
    if isinstance(node, n.Barrier):
        return "barriers"
    if isinstance(node, n.Access) and node.buffer.space.is_hardware:
        return _ACCESS_COUNTERS[type(node)]
    return "casts" if _is_cast(node) else None


def _line_counters(node: n.Node) -> tuple[str, ...]:
    if isinstance(node, n.If):
        return ("divergent_branches",)
    if isinstance(node, n.Access):
        in_gm = ("gm_transactions", "gm_bytes") if node.buffer.space is spaces.GM else ()
        # UB atomics run one after another whatever their banks.
        return (*in_gm, "atomic_conflicts") if isinstance(node, n.Atomic) else in_gm or ("bank_conflicts",)
    if isinstance(node, n.Apply):
        # Between integers a cast wraps by definition, which is no loss.
        return tuple(LOSSES) if node.dtype.is_float or node.inputs[0].dtype.is_float else ()
    return ()
