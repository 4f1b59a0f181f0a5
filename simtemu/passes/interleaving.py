"""Makes the warps of a block take turns in grid-stride and block-stride loops.

In such a loop one warp alone touches a few cache lines of each page, and the next warp comes back for their
neighbours much later. Taking turns, the warps move through memory side by side.

Legality. The device runs warps in any order, so any interleaving is legal. The order does decide what racing
accesses and atomics give. So it belongs to the schedule, and is the same under tools and `optimize=False`.
"""

from __future__ import annotations

from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.program import Program
from simtemu.ir.types import WARP_SIZE
from simtemu.passes.analyses.induction import induction
from simtemu.passes.analyses.structure import structure
from simtemu.passes.analyses.suspension import suspends
from simtemu.passes.analyses.uniformity import uniformity

_FEW_ITERATIONS = 8
_SHORTEST_STRIDE = 4 * WARP_SIZE
_STREAMS = 4
"""Where iterations lie far apart, a turn has this many, so that several pages are being fetched at once."""


def interleave_warps(program: Program) -> Program:
    for loop in program.all_of(n.Loop):
        launch, body = structure(program).launch_of(loop), structure(program).inside(loop)
        is_plain = not any(isinstance(node, n.Loop) or suspends(node) for node in body)
        if launch and launch.threads > WARP_SIZE and is_plain and not loop.polls:
            loop.turn = _turn(program, launch, loop, body)
    return program


def _turn(program: Program, launch: n.Launch, loop: n.Loop, body: n.Body) -> int:
    """The iterations in a turn, or 0 if taking turns would gain nothing."""
    facts, variable = uniformity(program), induction(program, loop)
    if not variable:
        return 0
    if loop.counter:
        start, stop, step = (facts.of(each).lane_range for each in loop.counter.operands())
        if stop.high - start.low <= _FEW_ITERATIONS * step.low:
            return 0
    distances: set[int | None] = set()
    for node in body:
        if isinstance(node, n.Access) and node.buffer.space is spaces.GM:
            stride = variable.stride(node.offset)
            distance = variable.step and abs(variable.step * (stride or 1))
            is_short = distance is not None and distance < _SHORTEST_STRIDE
            if stride and is_short:  # A warp alone uses the whole of each cache line.
                return 0
            if stride != 0 and not is_short and not facts.of(node.offset).is_uniform:
                distances.add(distance)
    # If the block covers the distance, turns of one iteration sweep memory from end to end.
    return 0 if not distances else 1 if distances == {launch.threads} else _STREAMS
