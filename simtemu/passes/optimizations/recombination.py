"""Undoes a split of a flat index into coordinates, where a subscript only joins them again.

    x[i // 50, i % 50]    →    x.flat[i]

The offset is then affine once more, so the access is one vector load or store.

Legality. For a positive `w`, `a % w` is `a - w * (a // w)`, and `a // v // w` is `a // (v * w)`. The
offset is rewritten by these two rules, and replaced only if every quotient cancels.
"""

from __future__ import annotations

from collections import Counter

from simtemu.ir import nodes as n
from simtemu.ir.operations import Operation
from simtemu.ir.program import Program
from simtemu.ir.types import INT64
from simtemu.numerics import operations as ops
from simtemu.passes.analyses.addresses import linear_form
from simtemu.passes.analyses.facts import integer_operation
from simtemu.passes.analyses.uniformity import uniformity

_ONE = n.Constant(INT64, 1)
Quotient = tuple[n.Value, int]
"""A value and what it is divided by, which may be 1."""


def recombine_indices(program: Program) -> Program:
    if not any(node.operation is ops.MODULO for node in program.all_of(n.Apply)):
        return program
    facts, rebuilt = uniformity(program).of, dict[n.Node, n.Body]()
    for node in program.all_of(n.Access):
        if facts(node.offset).offsets is None:
            terms = {key: factor for key, factor in _expanded(program, node.offset).items() if factor}
            if all(divisor == 1 and facts(value).offsets for value, divisor in terms):
                rebuilt[node] = [*_sum(node, terms), node]
    if not rebuilt:
        return program
    program.splice(rebuilt)
    return program.revised()


def _expanded(program: Program, value: n.Value) -> Counter[Quotient]:
    terms, constant = linear_form(program, value)
    total = Counter[Quotient]({(_ONE, 1): constant})
    for term, factor in terms.items():
        if split := _division(program, term, ops.MODULO):
            total.update({key: factor * times for key, times in _expanded(program, split[0]).items()})
            total[_quotient(program, *split)] -= factor * split[1]
        else:
            total[_quotient(program, term, 1)] += factor
    return total


def _quotient(program: Program, value: n.Value, divisor: int) -> Quotient:
    """In one form for all the ways of writing it."""
    terms, constant = linear_form(program, value)
    # Two values that are equal modulo 2^64 are equal if both fit INT64.
    fit = all(uniformity(program).of(each).fits(INT64) for each in (value, *terms))
    if fit and not constant and list(terms.values()) == [1]:
        (value,) = terms
    inner = _division(program, value, ops.FLOOR_DIVIDE)
    return _quotient(program, inner[0], inner[1] * divisor) if inner else (value, divisor)


def _division(program: Program, value: n.Value, operation: Operation) -> Quotient | None:
    if isinstance(value, n.Apply) and integer_operation(value) is operation:
        facts = uniformity(program).of
        divisor = facts(value.inputs[1]).constant
        if divisor and divisor > 0 and facts(value).offsets is None:
            return value.inputs[0], divisor
    return None


def _sum(access: n.Access, terms: dict[Quotient, int]) -> n.Body:
    """Give the access the sum as its offset, and return the operations that compute it."""
    body: n.Body = []

    def apply(operation: Operation, *inputs: n.Value, **options: object) -> n.Value:
        body.append(node := n.Apply(INT64, operation, inputs, options, at=access.at))
        return node

    access.offset = n.Constant(INT64, 0)
    for (value, _), factor in terms.items():
        wide = value if value.dtype is INT64 else apply(ops.CONVERT, value, dtype=INT64)
        access.offset = apply(
            ops.ADD, access.offset, apply(ops.MULTIPLY, wide, n.Constant(INT64, INT64.wrap(factor)))
        )
    return body
