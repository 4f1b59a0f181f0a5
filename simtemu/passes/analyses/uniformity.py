"""Uniformity and range analysis: the `Facts` of every value, and the constructs where lanes may diverge."""

from __future__ import annotations

import math

from simtemu.ir import nodes as n
from simtemu.ir import ranges
from simtemu.ir.program import Program, analysis
from simtemu.ir.ranges import Range
from simtemu.ir.types import BOOL, INT32, INT64, WARP_SIZE, warps_of
from simtemu.numerics import operations as ops
from simtemu.passes.analyses import facts
from simtemu.passes.analyses.conditions import implied_ranges
from simtemu.passes.analyses.facts import CONSECUTIVE, UNIFORM, Facts
from simtemu.passes.analyses.structure import structure

# The limits of widening. Below 2^30, the sum of two values still fits 32 bits, as in a binary search.
_LOWS, _HIGHS = (0, 1 - (1 << 30), INT32.lowest), ((1 << 30) - 1, INT32.highest)
_SLOPE_KEEPING = (ops.ADD, ops.SUBTRACT, ops.MINIMUM, ops.MAXIMUM, ops.SELECT, *ops.RESIZES)


class Uniformity:
    """A forward dataflow analysis. It walks the program again for as long as a carried variable changes."""

    def __init__(self, program: Program) -> None:
        self.values: dict[n.Value, Facts] = {}
        self.variables: dict[n.Variable, Facts] = {}
        self.divergent: set[n.Node] = set()
        """The ifs whose lanes may disagree, and the scopes that lanes may leave at different times."""
        self.blended: set[n.Variable] = set()
        """Variables that lanes set at different times, so that a `Set` must keep the inactive lanes."""
        self._carried: set[n.Variable] = set()
        self._around: list[n.Node] = []
        self._lane_loop: n.Scope | None = None
        self._inputs: dict[n.Apply, list[Facts]] = {}
        self._narrowed: dict[n.Value, Range] = {}
        """Tighter ranges that the conditions around the current node imply."""
        self._changed = True
        while self._changed:
            self._changed = False
            self.variables = {key: known for key, known in self.variables.items() if key in self._carried}
            self._sets: dict[n.Variable, int] = {}
            self._walk(program.body)

    def of(self, value: n.Value, lane_loop: n.Scope | None = None) -> Facts:
        """The facts of a value. Within a scope whose lanes take turns, more values are uniform."""
        found = self.values.get(value) or self.values.setdefault(value, _given(value))
        return found.one_lane() if lane_loop and lane_loop.makes_uniform(value) else found

    def _of(self, value: n.Value) -> Facts:
        found = self.of(value, self._lane_loop)
        if value in self._narrowed and (found.offsets is None or found.is_uniform):
            return Facts(found.dtype, self._narrowed[value], found.offsets)
        return found

    def _assume(self, condition: n.Value, outcome: bool) -> None:
        """Narrow the ranges of the values that a condition bounds.

        A range is never narrowed to one number, because the lowering represents constants differently.
        """
        for value, implied in implied_ranges(condition, outcome, lambda each: self._of(each).lane_range):
            if (
                implied.low < implied.high
                and (tight := ranges.wrapped(implied, value.dtype)).low < tight.high
            ):
                self._narrowed = {**self._narrowed, value: tight}

    def _walk(self, body: n.Body) -> None:
        for node in body:
            if isinstance(node, n.Apply):
                inputs = [self._of(value) for value in node.inputs]
                if inputs != self._inputs.get(node):
                    self._inputs[node], self.values[node] = inputs, facts.applied(node, inputs)
            elif isinstance(node, n.Value):
                self.values[node] = self._value(node)
            elif isinstance(node, n.Set):
                self._set(node.variable, self._of(node.value))
            elif isinstance(node, n.Leave):
                self._leave(node)
            elif isinstance(node, n.Construct):
                self._construct(node)

    def _construct(self, node: n.Construct) -> None:
        outer_lane_loop = self._lane_loop
        if isinstance(node, n.If) and not self._of(node.condition).is_uniform:
            self.divergent.add(node)
        elif isinstance(node, n.Loop | n.Core):
            self._carried.update(node.variables)
        elif isinstance(node, n.Scope) and node.by_lane:
            self._lane_loop = node
        self._around.append(node)
        narrowed = self._narrowed
        for arm, body in enumerate(node.bodies()):
            if isinstance(node, n.If):
                self._assume(node.condition, not arm)
            self._walk(body)
            self._narrowed = narrowed
        self._around.pop()
        if isinstance(node, n.If):
            for outcome, other in ((True, node.otherwise), (False, node.body)):
                if other and isinstance(other[-1], n.Leave):
                    self._assume(node.condition, outcome)
        if node in self.divergent or node is self._lane_loop:
            # Where only one arm of an `If` falls through, all the lanes that go on were set together.
            is_scope = isinstance(node, n.Scope)
            self.blended.update(each for each in node.variables if is_scope or self._sets.get(each, 0) > 1)
        for variable in node.variables:
            if variable in self.blended and variable in self.variables:
                self.variables[variable] = self.variables[variable].varying()
        self._lane_loop = outer_lane_loop

    def _leave(self, node: n.Leave) -> None:
        """A scope diverges if a jump to it stands where some of its lanes may be inactive."""
        if node.scope not in self.divergent:
            between = self._around[self._around.index(node.scope) + 1 :]
            if not self.divergent.isdisjoint(between):
                self.divergent.add(node.scope)
                self._changed = True

    def _set(self, variable: n.Variable, new: Facts) -> None:
        self._sets[variable] = self._sets.get(variable, 0) + 1
        old = self.variables.get(variable)
        joined = old.join(new) if old else new
        if old and joined != old and variable in self._carried:
            self._changed = True
            # Widening: jump to a limit, so that a counter does not take a walk for each of its values.
            dtype, was, now = variable.dtype, old.base_range, joined.base_range
            low = max([dtype.lowest, *(each for each in (was.low, *_LOWS) if each <= now.low)])
            high = min([dtype.highest, *(each for each in (was.high, *_HIGHS) if each >= now.high)])
            joined = facts.make(dtype, now._replace(low=low, high=high), joined.offsets)
        self.variables[variable] = joined

    def _value(self, node: n.Value) -> Facts:
        match node:
            case n.Get():
                return self.variables[node.variable]
            case n.Counter():
                return self._counter(node)
            case n.Load():
                return facts.unknown(node.dtype, self._of(node.offset).is_uniform)
            case n.Collective():
                is_uniform = node.operation is not ops.SHUFFLE or self._of(node.inputs[1]).is_uniform
                return facts.unknown(node.dtype, is_uniform)
        return facts.unknown(node.dtype, uniform=False)

    def _counter(self, node: n.Counter) -> Facts:
        start, stop, step = map(self._of, (node.start, node.stop, node.step))
        stride = step.lane_range
        offsets = start.offsets if step.is_uniform and start.never_wraps else None
        if node.is_vectorized:
            offsets = tuple(lane * stride.low for lane in CONSECUTIVE)
            stride = ranges.exactly(WARP_SIZE * stride.low)
        first = start.base_range if offsets else start.lane_range
        # A step is taken only while some lane is below the stop.
        last = max(first.high, stop.lane_range.high - 1 - min(offsets or UNIFORM) + stride.high)
        low, high = (first.low, last) if stride.low >= 0 else (INT64.lowest, INT64.highest)
        if offsets and not INT64.holds(low + min(offsets), high + max(offsets)):
            low, high = INT64.lowest, INT64.highest
        modulus = math.gcd(first.modulus, stride.alignment)
        fits = low >= INT32.lowest and max(first.high, stop.lane_range.high, stride.high) <= INT32.highest
        if fits and not offsets and high > INT32.highest:
            # The lowering saturates it. Only a lane that has reached the stop, and so leaves, gets that far.
            high, modulus = INT32.highest, 1
        return facts.make(INT64, Range(low, high, modulus, first.residue), offsets)


def _given(value: n.Value) -> Facts:
    """The facts of a constant, an argument or a position, none of which is a statement."""
    if isinstance(value, n.Constant) and facts.is_whole(value.dtype) and value.width == 1:
        return facts.make(value.dtype, ranges.exactly(int(value.value)), UNIFORM)
    if not isinstance(value, n.Position):
        return facts.unknown(value.dtype, uniform=True)
    if value.name == "thread":
        return facts.make(
            value.dtype, Range(0, (warps_of(value.count) - 1) * WARP_SIZE, WARP_SIZE), CONSECUTIVE
        )
    is_index = value.name in ("block", "subblock")
    return Facts(value.dtype, Range(0, value.count - 1) if is_index else Range(1, value.count), UNIFORM)


@analysis
def uniformity(program: Program) -> Uniformity:
    return Uniformity(program)


@analysis
def loaded_values(program: Program) -> set[n.Value]:
    """The varying values that depend on what lanes load from different places. One walk finds most."""
    found: set[n.Value] = set()
    for node in program.all_of(n.Value):
        is_loaded = isinstance(node, n.Access) or not found.isdisjoint(structure(program).inputs_of(node))
        if is_loaded and not uniformity(program).of(node).offsets:
            found.add(node)
    return found


def follows_lanes(program: Program, value: n.Value) -> bool:
    """Whether a varying integer is probably consecutive: it only adds to, resizes or clamps affine ones."""
    return all(
        each.operation in _SLOPE_KEEPING
        for each in structure(program).origins(value, through_memory=False)
        if isinstance(each, n.Apply) and not uniformity(program).of(each).offsets and each.dtype is not BOOL
    )
