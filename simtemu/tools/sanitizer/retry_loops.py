"""Finds the plain reads that only seed a loop of compare-and-swap.

    old = x[i]
    while True:
        seen = atomic_cas(x, [i], old, f(old))
        if seen == old: break
        old = seen

The first line races with the other threads' atomics. But if its value is old, the swap fails and is retried.
"""

from __future__ import annotations

from collections.abc import Iterable

from simtemu.ir import nodes as n
from simtemu.ir.program import Program, same_value
from simtemu.numerics.atomics import COMPARE_AND_SWAP
from simtemu.passes.analyses.structure import Structure, structure


def seeds_of_retry_loops(program: Program) -> set[n.Node]:
    tree, seeds = structure(program), set[n.Node]()
    for swap in program.all_of(n.Atomic):
        loop = tree.loop_of(swap) if swap.operation is COMPARE_AND_SWAP else None
        if loop and _decides_exit(tree, swap, loop):
            reads = {
                value
                for value in tree.origins(swap.inputs[0], through_memory=False)
                if isinstance(value, n.Load)
                and value.buffer.space is swap.buffer.space
                and same_value(value.buffer.address, swap.buffer.address)
                and not _are_apart(value.offset, swap.offset)
            }
            seeds |= reads - _used_unconfirmed(program, loop) if reads else reads
    return seeds


def _are_apart(one: n.Value, other: n.Value) -> bool:
    return isinstance(one, n.Constant) and isinstance(other, n.Constant) and one.value != other.value


def _decides_exit(tree: Structure, swap: n.Atomic, loop: n.Loop) -> bool:
    """Through a test of its result within the loop, which may leave at once or set a flag."""
    tests = [node.condition for node in tree.inside(loop) if isinstance(node, n.If)]
    return any(swap in tree.origins(test) for test in tests)


def _used_unconfirmed(program: Program, loop: n.Loop) -> set[n.Value]:
    """What reaches a store or an atomic outside the loop, other than as the loop left it in a variable."""
    tree = structure(program)

    def inputs(value: n.Value) -> Iterable[n.Value]:
        is_left_by_loop = (
            isinstance(value, n.Get)
            and value.number > tree.last(loop)
            and any(tree.contains(loop, each) for each in tree.sets.get(value.variable, ()))
        )
        return () if is_left_by_loop else tree.inputs_of(value)

    outside = [node for node in program.all_of(n.Access) if not tree.contains(loop, node)]
    pending = [value for node in outside if node.effect is not n.Effect.READ for value in node.operands()]
    found = set[n.Value]()
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending.extend(inputs(value))
    return found
