"""Marks the accesses in which each thread goes to its partner's element, as in `tile[t ^ k]`.

Legality. If `t` counts the lanes of a warp from a multiple of 32 and `k` is uniform, `t ^ k` is a permutation
of another such run. So the access is a vector load or store, with lane i at element `i ^ (k & 31)`.
"""

from __future__ import annotations

from simtemu.ir import nodes as n
from simtemu.ir.program import Program
from simtemu.ir.types import WARP_SIZE
from simtemu.numerics import operations as ops
from simtemu.passes.analyses.addresses import linear_form
from simtemu.passes.analyses.facts import CONSECUTIVE
from simtemu.passes.analyses.structure import structure
from simtemu.passes.analyses.uniformity import uniformity


def mark_exchanges(program: Program) -> Program:
    if any(node.operation is ops.BIT_XOR for node in program.all_of(n.Apply)):
        for node in program.all_of(n.Access):
            if not (uniformity(program).of(node.offset).offsets or structure(program).lane_loop_of(node)):
                node.exchange = _distance(program, node.offset)
    return program.revised(uniformity)


def _distance(program: Program, offset: n.Value) -> n.Value | None:
    facts = uniformity(program).of
    match [each for each in linear_form(program, offset)[0].items() if not facts(each[0]).is_uniform]:
        case [(n.Apply(operation=ops.BIT_XOR, inputs=inputs), 1)]:
            for lanes, distance in (inputs, inputs[::-1]):
                counts = facts(lanes).offsets == CONSECUTIVE and facts(lanes).in_one_chunk(WARP_SIZE)
                if counts and facts(distance).is_uniform:
                    return distance
    return None
