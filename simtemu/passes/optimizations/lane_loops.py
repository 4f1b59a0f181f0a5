"""Runs a loop one lane at a time where each thread walks a row of its own.

In lock-step such a loop touches 32 distant places at every step. Lane by lane, it streams through memory. If
its iterations are independent too, it is vectorised: 32 iterations of one thread become the lanes.
Where 8 or 16 neighbouring lanes share a row, as with a thread for each feature, they take turns as a group.

Legality. Lane by lane, all iterations of one lane come before any of the next, so:
1. Nothing in the loop involves other lanes: no collective, atomic, barrier, fence, message or suspension.
2. No byte that one lane stores is loaded or stored by another. That goes for each store paired with itself
   too. Two accesses pass if they are to different memory, or are to the same element of disjoint rows.
3. To be vectorised, the loop also carries no variable, has one exit and no inner loop.
"""

from __future__ import annotations

import math
from itertools import combinations_with_replacement, pairwise

from simtemu.ir import nodes as n
from simtemu.ir.operations import EXPENSIVE
from simtemu.ir.program import Program, same_value
from simtemu.ir.spaces import GM
from simtemu.ir.types import WARP_SIZE
from simtemu.passes.analyses.addresses import disjoint_if, parameters_behind, written_parameters
from simtemu.passes.analyses.induction import Induction, induction
from simtemu.passes.analyses.structure import structure
from simtemu.passes.analyses.suspension import suspends
from simtemu.passes.analyses.uniformity import loaded_values, uniformity

_SHORTEST_VECTORIZED = 8
_GROUPS = (16, 8)
_CROWDED_PITCH = 2048
_COOPERATIVE = n.Collective | n.Atomic | n.Barrier | n.Fence | n.Message


def run_reading_loops_by_lane(program: Program) -> Program:
    """Only the loops whose accesses cannot race, and which so cost a tool no more one lane at a time."""
    return run_loops_by_lane(program, only_reading=True)


def run_loops_by_lane(program: Program, arguments_alias: bool = False, only_reading: bool = False) -> Program:
    tree, changed = structure(program), False
    for loop in program.all_of(n.Loop):
        scope, body = tree.parent[loop], tree.inside(loop)
        assert isinstance(scope, n.Scope)
        if not tree.launch_of(loop) or tree.escapes(scope) or tree.lane_loop_of(loop):
            continue
        if any(isinstance(node, _COOPERATIVE) or suspends(node) for node in (loop, *body)):
            continue
        accesses, variable = [node for node in body if isinstance(node, n.Access)], induction(program, loop)
        if only_reading and not all(_reads_constant_memory(program, access) for access in accesses):
            continue
        streams = _streams(program, accesses, variable) if variable else []
        group, shared = _uniform_groups(program, scope, loop)
        no_alias = _independence(program, accesses, loop) if streams or shared else None
        if no_alias is None or (no_alias and arguments_alias):
            continue
        if shared:
            scope.by_lane, scope.group, scope.shared, changed = True, group, shared, True
            program.no_alias |= no_alias
            continue
        vectorizable = not only_reading and _is_vectorizable(program, loop, body)
        # One lane at a time computes 32 times less per instruction, so lock-step must be doing badly.
        is_light = all(node.operation.cost < EXPENSIVE for node in body if isinstance(node, n.Apply))
        is_slow = scope in uniformity(program).divergent or any(_thrashes(program, each) for each in streams)
        if vectorizable or (is_light and is_slow):
            scope.by_lane = changed = True
            program.no_alias |= no_alias
            if loop.counter:
                loop.counter.is_vectorized = vectorizable
    return program.revised(structure) if changed else program


def _reads_constant_memory(program: Program, access: n.Access) -> bool:
    buffer = access.buffer
    return buffer.space is GM and written_parameters(program).isdisjoint(parameters_behind(program, buffer))


def _uniform_groups(program: Program, scope: n.Scope, loop: n.Loop) -> tuple[int, tuple[n.Value, ...]]:
    """The size of the lane groups that share a divergent loop's bounds, and the other values they share."""
    facts, tree = uniformity(program), structure(program)

    def agree(value: n.Value, group: int) -> bool:
        return all(
            all(offset == offsets[lane & -group] for lane, offset in enumerate(offsets))
            if (offsets := facts.of(each).offsets)
            else isinstance(each, n.Apply | n.Load)
            for each in _up_to_affine(program, value)
        )

    if loop.counter and scope in facts.divergent and len(tree.exits(loop)) == 1:
        for group in _GROUPS:
            if all(agree(bound, group) for bound in loop.counter.operands()):
                used = {value: None for node in tree.inside(scope) for value in node.operands()}
                outside = [
                    each for each in used if each.number < scope.number and not facts.of(each).is_uniform
                ]
                return group, tuple(each for each in outside if agree(each, group))
    return 1, ()


def _up_to_affine(program: Program, value: n.Value) -> set[n.Value]:
    """A value and its transitive operands. The walk stops at each affine value."""
    found, pending = set(), [value]
    while pending:
        if (each := pending.pop()) not in found:
            found.add(each)
            pending += () if uniformity(program).of(each).offsets else each.operands()
    return found


def _streams(program: Program, accesses: list[n.Access], variable: Induction) -> list[n.Access]:
    """The accesses that run along the loop, if they outnumber those that run across the warp."""
    along, across = [], 0
    for access in accesses:
        stride, lanes = variable.stride(access.offset), uniformity(program).of(access.offset)
        # Rows whose starts are computed, such as those of a pooling window, tend to lie close together.
        if (
            access.offset in loaded_values(program)
            if lanes.offsets is None
            else max(lanes.offsets) - min(lanes.offsets) >= 4 * WARP_SIZE
        ):
            if stride and variable.step and abs(stride * variable.step) <= 2:
                along.append(access)
        elif not lanes.is_uniform:
            across += stride != 0
    return along if len(along) > across else []


def _thrashes(program: Program, access: n.Access) -> bool:
    """Whether the lanes' rows fall into too few sets of the CPU's cache to stay there."""
    offsets = uniformity(program).of(access.offset).offsets
    return offsets is not None and math.gcd(*offsets) * access.buffer.dtype.size % _CROWDED_PITCH == 0


def _independence(program: Program, accesses: list[n.Access], loop: n.Loop) -> set[tuple[int, int]] | None:
    """The no-alias pairs under which no lane sees another's store, or None if a lane may see one anyway."""
    no_alias = set()
    for one, other in combinations_with_replacement(accesses, 2):
        if n.Effect.WRITE in (one.effect, other.effect) and not _in_disjoint_rows(program, one, other, loop):
            if (pairs := disjoint_if(program, one, other)) is None:
                return None
            no_alias |= pairs
    return no_alias


def _in_disjoint_rows(program: Program, one: n.Access, other: n.Access, loop: n.Loop) -> bool:
    """Whether both are to one element, which no other lane or iteration touches."""
    facts, variable = uniformity(program), induction(program, loop)
    same = same_value(one.offset, other.offset) and same_value(one.buffer.address, other.buffer.address)
    alike = one.buffer.space is other.buffer.space and one.buffer.dtype is other.buffer.dtype
    if not (same and alike and variable and loop.counter):
        return False
    offsets, stride = facts.of(one.offset).offsets, variable.stride(one.offset)
    start, stop, step = facts.of(loop.counter.start), facts.of(loop.counter.stop), variable.step
    if not (offsets and stride and start.is_uniform and step and step > 0):
        return False
    reach = (stop.lane_range.high - 1 - start.lane_range.low) // step * step * abs(stride)
    # An induction stride holds only modulo 2^32, so rows that far apart might be the same row.
    if max(offsets) - min(offsets) + reach >= 1 << 32:
        return False
    return all(high - low > reach for low, high in pairwise(sorted(offsets)))


def _is_vectorizable(program: Program, loop: n.Loop, body: n.Body) -> bool:
    if not loop.counter or loop.variables or len(structure(program).exits(loop)) > 1:
        return False
    start, stop, step = (uniformity(program).of(each).lane_range for each in loop.counter.operands())
    if any(isinstance(node, n.Loop) for node in body):
        return False
    cannot_overflow = step.constant is not None and 0 < step.low < 1 << 30 and start.high < 1 << 62
    return cannot_overflow and stop.high - start.low >= _SHORTEST_VECTORIZED * step.low
