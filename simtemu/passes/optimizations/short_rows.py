"""Gives a loop that runs lane by lane a second version, in lock-step, for warps whose rows are all short.

One lane at a time, the CPU mispredicts the end of each ragged row. Where it has a gather instruction, a few
steps of the whole warp cost less than that.

Legality. Lock-step is how the loop was written, so the choice of a version changes no result. A vectorised
loop is no longer as it was written, and is left alone.
"""

from __future__ import annotations

from dataclasses import replace

from simtemu.ir import nodes as n
from simtemu.ir.program import Program, cloned, walk
from simtemu.ir.types import BOOL, INT64, UINT32
from simtemu.numerics import operations as ops
from simtemu.passes.analyses.structure import structure
from simtemu.passes.analyses.uniformity import uniformity

_MOST_GATHERS = 24
"""What a warp can gather in the time that its 32 rows take one by one."""


def version_short_rows(program: Program) -> Program:
    versions: dict[n.Node, n.Body] = {}
    for scope in program.all_of(n.Scope):
        loop = scope.body[-1] if scope.by_lane and scope.group == 1 else None
        if isinstance(loop, n.Loop) and loop.counter and (longest := _longest_row(program, loop)):
            versions[scope] = _both_versions(program, scope, loop.counter, longest)
    if not versions:
        return program
    program.splice(versions)
    return program.revised()


def _longest_row(program: Program, loop: n.Loop) -> int:
    """The span of the counter up to which lock-step is quicker, or 0."""
    assert loop.counter
    tree, counter = structure(program), loop.counter
    body, (start, stop, step) = tree.inside(loop), map(uniformity(program).of, counter.operands())
    if counter.is_vectorized or step.constant != 1 or any(isinstance(node, n.Loop) for node in body):
        return 0
    accesses = [node for node in body if isinstance(node, n.Access)]
    only_gathers = all(isinstance(each, n.Load) and each.buffer.dtype.size >= 4 for each in accesses)
    is_ragged = not (start.is_uniform and stop.is_uniform)
    are_bounds_ready = not any(tree.contains(tree.parent[loop], bound) for bound in counter.operands())
    return _MOST_GATHERS // len(accesses) if only_gathers and is_ragged and are_bounds_ready else 0


def _both_versions(program: Program, scope: n.Scope, counter: n.Counter, longest: int) -> n.Body:
    """The lanes vote on whether any row is long, and the warp takes one version."""
    length = n.Apply(INT64, ops.SUBTRACT, (counter.stop, counter.start), at=scope.at)
    is_long = n.Apply(BOOL, ops.GREATER, (length, n.Constant(INT64, longest)), at=scope.at)
    votes = n.Collective(UINT32, ops.BALLOT, (is_long,), at=scope.at)
    are_short = n.Apply(BOOL, ops.EQUAL, (votes, n.Constant(UINT32, 0)), at=scope.at)
    choice = n.If(are_short, variables=scope.variables, at=scope.at)
    for arm, by_lane in ((choice.body, False), (choice.otherwise, True)):
        version = _with_own_variables(scope)
        version.by_lane = by_lane
        results = {
            merged: n.Get(own.dtype, own, width=own.width, at=scope.at)
            for own, merged in zip(version.variables, scope.variables, strict=True)
            if merged in structure(program).sets
        }
        arm += version, *results.values(), *(n.Set(*each, at=scope.at) for each in results.items())
    return [length, is_long, votes, are_short, choice]


def _with_own_variables(scope: n.Scope) -> n.Scope:
    """A copy with new variables, since the analyses keep one set of facts for each variable."""
    version = cloned(scope, {})
    nodes = list(walk([version]))
    renamed = {
        each: replace(each) for node in nodes if isinstance(node, n.Construct) for each in node.variables
    }
    for node in nodes:
        if isinstance(node, n.Construct):
            node.variables = [renamed[variable] for variable in node.variables]
        elif isinstance(node, n.Get | n.Set):
            node.variable = renamed.get(node.variable, node.variable)
    return version
