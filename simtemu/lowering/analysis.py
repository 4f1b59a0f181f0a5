"""Finds the facts of every value, and the constructs whose lanes may part."""

from __future__ import annotations

import math
from collections.abc import Mapping
from operator import attrgetter

from simtemu.ir import nodes as n
from simtemu.ir.types import INT64, MAX_BLOCKS, WARP_SIZE, warps_of
from simtemu.lowering import facts, spans
from simtemu.lowering.facts import CONSECUTIVE, UNIFORM, Facts
from simtemu.lowering.spans import Span
from simtemu.lowering.structure import Structure


class Analysis:
    """Walks the program until nothing changes. Only variables that loops carry make a second walk differ.

    `lane_loops` are the "break" scopes that run one lane at a time, each with whether its iterations are
    then spread over the lanes.
    """

    def __init__(self, structure: Structure, lane_loops: Mapping[n.Scope, bool]) -> None:
        self.structure = structure
        self.lane_loops = lane_loops
        self.values: dict[n.Value, Facts] = {}
        self.variables: dict[n.Variable, Facts] = {}
        self.divergent: set[n.Node] = set()
        """The ifs whose lanes may disagree, and the scopes that lanes may leave at different times."""
        self.blended: set[n.Variable] = set()
        """Variables that lanes set at different times, each keeping what it set."""

        self._carried: set[n.Variable] = set(structure.program.variables)
        self._launch: n.Launch | None = None
        self._lane_loop: n.Scope | None = None
        self._paces: dict[n.Value, dict[n.Value, int | None]] = {}
        self._changed = True
        while self._changed:
            self._changed = False
            self.variables = {key: known for key, known in self.variables.items() if key in self._carried}
            self._walk(structure.program.body)

    def of(self, value: n.Value, launch: n.Launch | None, lane_loop: n.Scope | None = None) -> Facts:
        """The facts of a value where it is used. In a lane loop, all from outside is uniform."""
        if isinstance(value, n.Position) and value.name == "thread":
            assert launch, "only SIMT code has threads"
            last_warp = warps_of(launch.threads) - 1
            found = facts.make(value.dtype, Span(0, last_warp * WARP_SIZE, WARP_SIZE), CONSECUTIVE)
        else:
            found = self.values.get(value) or self.values.setdefault(value, _given(value))
        return found.one_lane() if lane_loop and value.number < lane_loop.number else found

    def spreads(self, counter: n.Counter) -> bool:
        parent = self.structure.parent
        return counter.independent or self.lane_loops.get(parent[parent[counter]], False)  # type: ignore[call-overload]

    def pace(self, value: n.Value, counter: n.Value) -> int | None:
        """How much a value grows when what counts a loop's iterations grows by one, if that is a constant."""
        if counter not in self._paces:
            paces = self._paces[counter] = {counter: 1}
            for node in self.structure.inside(self.structure.parent[counter]):
                if isinstance(node, n.Value) and node is not counter:
                    inputs = [paces.get(each, 0) for each in node.operands()]
                    paces[node] = self._pace(node, inputs) if isinstance(node, n.Apply | n.Load) else None
        return self._paces[counter].get(value, 0)

    def counting(self, loop: n.Loop) -> tuple[n.Value, int | None] | None:
        """A loop's counter, or else a variable that all lanes add one step to; and the step, if constant."""
        if loop.counter:
            return loop.counter, self._constant(loop.counter.step)
        found: list[tuple[n.Value, int | None]] = []
        for node in loop.body:
            if isinstance(node, n.Get) and node.variable in loop.variables and node in self.structure.needed:
                following = _unconverted(
                    max(self.structure.sets[node.variable], key=attrgetter("number")).value
                )
                if isinstance(following, n.Apply) and facts.operation_of(following) == "add":
                    first, second = following.inputs
                    if _unconverted(first) is node and (step := self.values.get(second)) and step.is_uniform:
                        found.append((node, step.constant))
        return min(found, key=lambda each: not each[1], default=None)  # A constant step comes first.

    def _constant(self, value: n.Value) -> int | None:
        return self.values[value].constant if value in self.values else None

    def _pace(self, node: n.Value, inputs: list[int | None]) -> int | None:
        name = facts.operation_of(node) if isinstance(node, n.Apply) else None
        first, last = inputs[0], inputs[-1]
        if all(each == 0 for each in inputs) or (name == "resize" and node.dtype.bits >= 32):
            return first
        if first is None or last is None:
            return None
        if name == "multiply":
            a, b = map(self._constant, node.operands())
            return first * b if b is not None else last * a if a is not None else None
        return {"add": first + last, "subtract": first - last}.get(name or "")

    def _of(self, value: n.Value) -> Facts:
        return self.of(value, self._launch, self._lane_loop)

    def _walk(self, body: n.Body) -> None:
        for node in body:
            if node not in self.structure.live:
                continue
            if isinstance(node, n.Value):
                self.values[node] = self._value(node)
            elif isinstance(node, n.Set):
                self._set(node.variable, self._of(node.value))
            elif isinstance(node, n.Leave):
                self._leave(node)
            elif node.bodies():
                self._construct(node)

    def _construct(self, node: n.Node) -> None:
        outer = self._launch, self._lane_loop
        if isinstance(node, n.If) and not self._of(node.condition).is_uniform:
            self.divergent.add(node)
            self.blended.update(each for each in node.variables if len(self.structure.sets[each]) > 1)
        elif isinstance(node, n.Loop):
            self._carried.update(node.variables)
        elif isinstance(node, n.Launch):
            self._launch = node
        elif isinstance(node, n.Scope) and node in self.lane_loops:
            self._lane_loop = node
        for body in node.bodies():
            self._walk(body)
        if isinstance(node, n.Scope) and (node in self.divergent or node in self.lane_loops):
            self.blended.update(node.variables)
        for variable in getattr(node, "variables", ()):
            if variable in self.blended and variable in self.variables:
                self.variables[variable] = self.variables[variable].varying()
        self._launch, self._lane_loop = outer

    def _leave(self, node: n.Leave) -> None:
        if node.scope in self.divergent:
            return
        for outer in self.structure.ancestors(node):
            if outer is node.scope:
                return
            if outer in self.divergent:  # Some lanes are not here, so they do not come along.
                self.divergent.add(node.scope)
                self._changed = True
                return

    def _set(self, variable: n.Variable, new: Facts) -> None:
        old = self.variables.get(variable)
        joined = old.join(new) if old else new
        if old and joined != old and variable in self._carried:
            self._changed = True
            # Jump to a limit, so that a counter does not take a walk for each of its values.
            dtype, span = variable.dtype, joined.span
            low = span.low if span.low >= old.span.low else 0 if span.low >= 0 else dtype.lowest
            high = span.high if span.high <= old.span.high else dtype.highest
            joined = facts.make(dtype, span._replace(low=low, high=high), joined.offsets)
        self.variables[variable] = joined

    def _value(self, node: n.Value) -> Facts:
        match node:
            case n.Apply():
                return facts.applied(node, [self._of(value) for value in node.inputs])
            case n.Get():
                return self.variables[node.variable]
            case n.Counter():
                return self._counter(node)
            case n.Load():
                return facts.unknown(node.dtype, self._of(node.offset).is_uniform)
            case n.Collective():
                return facts.unknown(
                    node.dtype, node.routine != "shuffle" or self._of(node.inputs[1]).is_uniform
                )
        return facts.unknown(node.dtype, uniform=False)

    def _counter(self, node: n.Counter) -> Facts:
        start, stop, step = map(self._of, (node.start, node.stop, node.step))
        stride = step.each
        offsets = start.offsets if step.is_uniform and start.is_exact else None
        if self.spreads(node):
            offsets, stride = (
                tuple(lane * stride.low for lane in CONSECUTIVE),
                spans.exactly(WARP_SIZE * stride.low),
            )
        first = start.span if offsets else start.each
        # A step is taken only while some lane is below the stop.
        last = max(first.high, stop.each.high - 1 - min(offsets or UNIFORM) + stride.high)
        low, high = (first.low, last) if stride.low >= 0 else (INT64.lowest, INT64.highest)
        if offsets and not INT64.holds(low + min(offsets), high + max(offsets)):
            low, high = INT64.lowest, INT64.highest
        return facts.make(
            INT64, Span(low, high, math.gcd(first.modulus, stride.alignment), first.residue), offsets
        )


def _unconverted(value: n.Value) -> n.Value:
    while isinstance(value, n.Apply) and facts.operation_of(value) == "resize":
        value = value.inputs[0]
    return value


def _given(value: n.Value) -> Facts:
    if isinstance(value, n.Constant) and facts.is_whole(value.dtype) and value.width == 1:
        return facts.make(value.dtype, spans.exactly(int(value.value)), UNIFORM)
    if isinstance(value, n.Position):
        return Facts(
            value.dtype, Span(0, MAX_BLOCKS - 1) if value.name == "block" else Span(1, MAX_BLOCKS), UNIFORM
        )
    return facts.unknown(value.dtype, uniform=True)
