"""Marks the loops that must look out for a timeout, a signal or another block's fault at each iteration.

The check is left out of a loop that is sure to end soon, since it would be a large part of a short body.
"""

from __future__ import annotations

from itertools import takewhile

from simtemu.ir import nodes as n
from simtemu.ir.program import Program
from simtemu.passes.analyses.induction import induction
from simtemu.passes.analyses.structure import structure
from simtemu.passes.analyses.uniformity import uniformity

_SHORT_LOOP = 1 << 16


def mark_interruptible_loops(program: Program) -> Program:
    for loop in program.all_of(n.Loop):
        loop.is_interruptible = loop.polls or not _ends_soon(program, loop)
    return program


def _ends_soon(program: Program, loop: n.Loop) -> bool:
    is_innermost = not any(
        isinstance(node, n.Loop | n.TileOperation | n.Launch) for node in structure(program).inside(loop)
    )
    if not (loop.counter and is_innermost and (variable := induction(program, loop))):
        return False
    start, stop, step = (uniformity(program).of(each).lane_range for each in loop.counter.operands())
    if step.low < 1 or (stop.high - start.low) // step.low <= _SHORT_LOOP:
        return step.low >= 1
    # A loop that moves through a buffer at every step ends with that buffer, if not before.
    for node in takewhile(lambda each: not isinstance(each, n.Scope), loop.body):
        if isinstance(node, n.Access) and not (isinstance(node, n.Load) and node.needed):
            stride = variable.stride(node.offset)
            if stride and abs(stride) * step.high < 1 << 31:
                return True
    return False
