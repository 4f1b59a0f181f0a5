"""Induction variables: what counts a loop's iterations, and how fast each value in the loop moves with it."""

from __future__ import annotations

from dataclasses import dataclass
from operator import attrgetter

from simtemu.ir import nodes as n
from simtemu.ir.program import Program, analysis
from simtemu.numerics import operations as ops
from simtemu.passes.analyses.facts import integer_operation
from simtemu.passes.analyses.structure import structure
from simtemu.passes.analyses.uniformity import uniformity


@dataclass(frozen=True)
class Induction:
    step: int | None
    """What each iteration adds to the induction variable, if that is a constant."""
    strides: dict[n.Value, int | None]

    def stride(self, value: n.Value) -> int | None:
        """What a value gains, modulo 2^32, when the induction variable gains 1. None if that varies."""
        return self.strides.get(value, 0)


def induction(program: Program, loop: n.Loop) -> Induction | None:
    """For a loop's counter, or else for a variable to which all lanes add the same step."""
    found = _found(program)
    if loop not in found:
        variable = _variable(program, loop)
        found[loop] = variable and Induction(variable[1], _strides(program, loop, variable[0]))
    return found[loop]


@analysis
def _found(program: Program) -> dict[n.Loop, Induction | None]:
    return {}


def _variable(program: Program, loop: n.Loop) -> tuple[n.Value, int | None] | None:
    facts = uniformity(program)
    if loop.counter:
        return loop.counter, facts.of(loop.counter.step).constant
    found: list[tuple[n.Value, int | None]] = []
    for node in loop.body:
        if isinstance(node, n.Get) and node.variable in loop.variables:
            following = _unresized(
                max(structure(program).sets[node.variable], key=attrgetter("number")).value
            )
            if isinstance(following, n.Apply) and integer_operation(following) is ops.ADD:
                first, second = following.inputs
                if _unresized(first) is node and facts.of(second).is_uniform:
                    found.append((node, facts.of(second).constant))
    # Of several, one that moves an address comes first, and then one with a constant step.
    offsets = [node.offset for node in structure(program).inside(loop) if isinstance(node, n.Access)]
    moving = set[n.Value]().union(*map(structure(program).origins, offsets)) if found[1:] else set()
    return min(found, key=lambda each: (each[0] not in moving, not each[1]), default=None)


def _unresized(value: n.Value) -> n.Value:
    while isinstance(value, n.Apply) and integer_operation(value) in ops.RESIZES:
        value = value.inputs[0]
    return value


def _strides(program: Program, loop: n.Loop, variable: n.Value) -> dict[n.Value, int | None]:
    strides: dict[n.Value, int | None] = {variable: 1}
    for node in structure(program).inside(loop):
        if isinstance(node, n.Value) and node is not variable:
            inputs = [strides.get(each, 0) for each in node.operands()]
            if isinstance(node, n.Apply | n.Load) and all(each == 0 for each in inputs):
                strides[node] = 0
            else:
                strides[node] = _applied(program, node, inputs) if isinstance(node, n.Apply) else None
    return strides


def _applied(program: Program, node: n.Apply, inputs: list[int | None]) -> int | None:
    operation, first, last = integer_operation(node), inputs[0], inputs[-1]
    if operation in ops.RESIZES:
        return first if node.dtype.bits >= 32 else None
    if first is None or last is None:
        return None
    if operation is ops.MULTIPLY:
        a, b = (uniformity(program).of(each).constant for each in node.inputs)
        return first * b if b is not None else last * a if a is not None else None
    return first + last if operation is ops.ADD else first - last if operation is ops.SUBTRACT else None
