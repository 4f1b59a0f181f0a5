"""What to count at each node, and in which slot. The compiled code and the host both follow this plan."""

from __future__ import annotations

import linecache
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.enums import PipeType
from simtemu.ir.operations import operation_of
from simtemu.ir.program import Program, analysis, walk
from simtemu.ir.types import BOOL, HF8, UINT8, DType
from simtemu.numerics import operations as ops
from simtemu.numerics import warp
from simtemu.numerics.registers import converting
from simtemu.tools.profiler.counters import LOSSES

FIRST_USE = 0
"""The slot that says when a function was first launched."""

LATEST = 1 << 62
"""A slot that keeps the lowest key holds `LATEST - key`, so that a zeroed slot means "none yet"."""

_ACCESS_COUNTERS = {n.Load: "loads", n.Store: "stores", n.Atomic: "atomics"}
_CONTENTION = ("waiting warps", "most on one element", "table", "table mask")
_LOSS_SLOTS = tuple(name for loss in LOSSES for name in (loss, f"first of {loss}"))
_NONFINITE = ("nonfinite", "first of nonfinite")
_PASS_NONFINITE_ON = (ops.ADD, ops.SUBTRACT, ops.MULTIPLY)
_KEEP_FINITE = (ops.NEGATE, ops.ABSOLUTE, ops.MINIMUM, ops.MAXIMUM, ops.TO_WHOLE)


class CastTypes(NamedTuple):
    source: DType
    target: DType
    mode: str


@dataclass(eq=False)
class BasicBlock:
    """Counted nodes with no branch, wait or fault between them. The code at `leader` counts them all."""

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
    cast: CastTypes | None = None
    """Set if it counts the losses of a conversion."""


class FunctionPlan:
    """The counters of one SIMT function, which may be launched from several places.

    Outer code, with its register functions, has such a plan too. It counts as one thread for each block.
    """

    def __init__(self, name: str, number: int, program: Program, is_simt: bool = True) -> None:
        self.name = name
        self.number = number
        self.core_names = [*map(program.core_name, range(len(program.cores)))]
        self.is_simt = is_simt
        self.threads = 0
        self.sites: dict[n.Node, Site] = {}
        self.slot_count = FIRST_USE + 1
        self.max_slots = [FIRST_USE]
        """The slots that keep a highest value. All others are sums."""
        self.thread_counters: dict[str, int] = {}
        """The per-thread counters that can be nonzero, and their positions."""
        self.chains: dict[n.Apply, list[n.Apply]] = {}
        """For a scalar operation, those whose inf or NaN would reach its result, so one test covers all."""
        self.exits: dict[n.Node, list[n.Node]] = defaultdict(list)
        """For a scope, the tests that make lanes leave it."""
        self.sources: dict[str, list[str]] = {}
        """Each file's lines. They are kept now, since a file may change or go before a report is made."""

    def add(self, body: n.Body, threads: int) -> None:
        self.threads = max(self.threads, threads)
        self._add_body(body, ())

    def guards(self, site: Site) -> list[n.Node]:
        """The tests that can have switched lanes off before they reach a site."""
        found = [outer for outer in site.within if outer in self.sites]
        for outer in site.within:
            repeats = isinstance(outer, n.Scope) and outer.exit == "break"
            found += [test for test in self.exits.get(outer, ()) if repeats or test.number < site.node.number]
        return found

    def _add_body(self, body: n.Body, within: tuple[n.Node, ...]) -> None:
        basic_block, expression = None, set[n.Node]()
        for node in body:
            if isinstance(node, n.Access | n.Fault):
                basic_block = None
            if counter := _thread_counter(node, self.is_simt):
                basic_block = basic_block or BasicBlock(node, self._new_slots("warps", "threads"))
                basic_block.events[counter] += 1
                self._need(counter)
                self._add_site(node, within, basic_block)
            elif isinstance(node, n.Leave):
                self.exits[node.scope] += [outer for outer in within if outer in self.sites][-1:]
            elif not isinstance(node, n.Access) and _slot_names(node, self.is_simt):
                self._add_site(node, within, None)
            if not node.is_pure:
                expression.clear()
            elif (
                isinstance(node, n.Apply)
                and node.width == 1
                and _slot_names(node, self.is_simt) == _NONFINITE
            ):
                self._extend_chain(node, expression)
            for inner in () if isinstance(node, n.Launch) else node.bodies():
                self._add_body(inner, (*within, node))
            if node.bodies() or isinstance(node, n.Barrier | n.Sync | n.Signal | n.GiveWay):
                basic_block = None

    def _extend_chain(self, node: n.Apply, expression: set[n.Node]) -> None:
        """`expression` has the operations since the last node that could branch, wait or fault."""
        chain = []
        for operand in node.inputs if node.operation in _PASS_NONFINITE_ON else ():
            if isinstance(operand, n.Apply) and operand in expression:
                chain += self.chains.pop(operand, [])
        self.chains[node] = [*chain, node]
        expression.add(node)

    def _add_site(self, node: n.Node, within: tuple[n.Node, ...], basic_block: BasicBlock | None) -> None:
        slots = self._new_slots(*_slot_names(node, self.is_simt))
        self.max_slots += [slot for name, slot in slots.items() if name.startswith(("first ", "most "))]
        self.sites[node] = site = Site(node, within, slots, basic_block, _cast_types(node))
        for loss in LOSSES if site.cast and self.is_simt else ():
            self._need(loss)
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
        self.name, self.cores = program.name, program.cores
        outer = FunctionPlan(program.name, 0, program, is_simt=False)
        outer.add(program.body, 1)
        self.functions = [outer] if outer.sites else []
        self.running: dict[n.Launch | None, FunctionPlan] = {None: outer}
        """The plan for each value of `Place.launch`."""
        known: dict[object, FunctionPlan] = {}
        for launch in program.all_of(n.Launch):
            # Two functions may share a name, but not a first statement too.
            start = next((str(node.at) for node in walk(launch.body) if isinstance(node, n.Statement)), None)
            if (launch.name, start) not in known:
                known[launch.name, start] = FunctionPlan(launch.name, len(self.functions), program)
                self.functions.append(known[launch.name, start])
            self.running[launch] = known[launch.name, start]
            self.running[launch].add(launch.body, launch.threads)


@analysis
def plan_of(program: Program) -> ProfilerPlan:
    return ProfilerPlan(program)


def output_of(node: n.TileOperation) -> n.Region:
    return next(region for region in node.regions if region.effect is not n.Effect.READ)


def updated_by(node: n.Atomic | n.TileOperation) -> n.Access:
    return node if isinstance(node, n.Atomic) else output_of(node)


def inputs_of(node: n.TileOperation) -> list[n.Region]:
    return [region for region in node.regions if region.effect is not n.Effect.WRITE]


def is_product(node: n.TileOperation) -> bool:
    """If so, its scalars are m, k and n."""
    return node.pipe is PipeType.M


def is_fixpipe(node: n.TileOperation) -> bool:
    return node.pipe is PipeType.FIX and any(region.buffer.space is spaces.ACC for region in node.regions)


def _is_simt_cast(node: n.Node) -> bool:
    return isinstance(node, n.Apply) and node.written and node.operation is ops.CAST


def _cast_types(node: n.Node) -> CastTypes | None:
    if isinstance(node, n.TileOperation) and is_fixpipe(node):
        target, source = (region.dtype for region in node.regions[:2])
        return None if source is target else CastTypes(source, target, "ROUND" if target is HF8 else "RINT")
    if isinstance(node, n.TileOperation) and node.operation.converts:
        # A region of 4-bit elements holds bytes, and the routine's `dtype` says what is in them.
        packed = node.options.get("dtype")
        source, target = (
            packed if isinstance(packed, DType) and region.dtype is UINT8 else region.dtype
            for region in (inputs_of(node)[0], output_of(node))
        )
        types = CastTypes(source, target, str(node.options.get("mode", "RINT")))
        return None if BOOL in types else types
    if not (isinstance(node, n.Apply) and node.written):
        return None
    # Between integers a thread's cast wraps by definition, which is no loss. A register's may clamp.
    is_lossy = _is_simt_cast(node) and (node.dtype.is_float or node.inputs[0].dtype.is_float)
    if is_lossy or node.operation is operation_of(converting.convert):
        return CastTypes(node.inputs[0].dtype, node.dtype, str(node.options["mode"]))
    return None


def _thread_counter(node: n.Node, is_simt: bool) -> str | None:
    if isinstance(node, n.Statement):
        return "statements"
    if isinstance(node, n.Barrier):
        return "barriers"
    if isinstance(node, n.Access) and (is_simt or node.buffer.space is spaces.GM):
        return _ACCESS_COUNTERS.get(type(node)) if node.buffer.space.is_hardware else None
    return "casts" if _is_simt_cast(node) else None


def _slot_names(node: n.Node, is_simt: bool) -> tuple[str, ...]:
    """A node's line counters, and the other figures that findings need."""
    if isinstance(node, n.If):
        return ("divergent_branches",) if node.written and is_simt else ()
    if isinstance(node, n.TileOperation):
        return _tile_slot_names(node)
    if isinstance(node, n.Access):
        in_gm = ("gm_transactions", "gm_bytes") if node.buffer.space is spaces.GM else ()
        if isinstance(node, n.Atomic):  # UB atomics run one after another whatever their banks.
            return *in_gm, "atomic_conflicts", *_CONTENTION, *(_NONFINITE if node.dtype.is_float else ())
        return in_gm or ("bank_conflicts",)
    if _cast_types(node):
        return _LOSS_SLOTS if is_simt else ("casts", *_LOSS_SLOTS)
    if isinstance(node, n.Apply) and node.written and node.operation not in _KEEP_FINITE:
        return _NONFINITE if node.dtype.is_float else ()
    if isinstance(node, n.Collective) and node.operation is operation_of(warp.reduce_add):
        return _NONFINITE if node.dtype.is_float else ()
    return ()


def _tile_slot_names(node: n.TileOperation) -> tuple[str, ...]:
    names = ["casts", *_LOSS_SLOTS] if _cast_types(node) else []
    if any(region.buffer.space is spaces.GM for region in node.regions):
        names.append("transfer_bytes")
    if output_of(node).effect is n.Effect.ATOMIC:
        names += _CONTENTION
    if is_product(node):
        names.append("multiply_adds")
    return (*names, *_NONFINITE) if _may_make_nonfinite(node) else tuple(names)


def _may_make_nonfinite(node: n.TileOperation) -> bool:
    out = output_of(node)
    if is_fixpipe(node):
        is_scaled = len(node.order) > 4  # The scale follows the output, the accumulator, m and n.
        return not out.dtype.is_integer and (is_scaled or out.effect is n.Effect.ATOMIC)
    # A routine that only moves elements has integer regions. A plain conversion's infs count as overflows.
    return out.dtype.is_float and len(inputs_of(node)) > (1 if node.operation.converts else 0)
