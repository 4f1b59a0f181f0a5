"""Picks the loops in which the warps of a block take turns.

In a grid-stride or block-stride loop, one warp alone touches a few cache lines of each page, and the next
warp comes back for their neighbours much later. Taking turns, the warps move through memory side by side.

Legality. The device runs warps in any order, so any interleaving is legal. The order does decide what racing
accesses and atomics give. So it belongs to the schedule, and is the same under tools and `optimize=False`.
"""

from __future__ import annotations

from simtemu.ir import nodes as n
from simtemu.ir.types import WARP_SIZE
from simtemu.lowering.analysis import Analysis
from simtemu.lowering.waiting import Waiting

_FEW_ITERATIONS = 8
_SHORTEST_STRIDE = 4 * WARP_SIZE
_STREAMS = 4
"""Where iterations lie far apart, a turn has this many, so that several pages are being fetched at once."""


def find(analysis: Analysis, waiting: Waiting) -> dict[n.Loop, int]:
    """The loops, each with the number of iterations in a turn."""
    structure, turns = analysis.structure, {}
    for loop in structure.program.nodes:
        if isinstance(loop, n.Loop) and not waiting.stops_within(loop):
            launch = structure.launch_of(loop)
            if launch and launch.threads > WARP_SIZE and (turn := _turn(analysis, launch, loop)):
                turns[loop] = turn
    return turns


def _turn(analysis: Analysis, launch: n.Launch, loop: n.Loop) -> int:
    """The length of a turn, or 0 if taking turns would gain nothing."""
    structure, counting = analysis.structure, analysis.counting(loop)
    body = structure.inside(loop)
    if not counting or any(isinstance(node, n.Loop) for node in body):
        return 0
    if loop.counter:
        start, stop, by = (analysis.of(each, launch).each for each in loop.counter.operands())
        if stop.high - start.low <= _FEW_ITERATIONS * by.low:
            return 0

    counter, step = counting
    strides: set[int | None] = set()
    for node in body:
        if isinstance(node, n.Access) and node.buffer.space is n.Space.GM:
            pace = analysis.pace(node.offset, counter)
            stride = step and abs(step * (pace or 1))
            is_short = stride is not None and stride < _SHORTEST_STRIDE
            if pace and is_short:  # A warp alone uses the whole of each cache line.
                return 0
            if pace != 0 and not is_short and not analysis.of(node.offset, launch).is_uniform:
                strides.add(stride)
    # If the block covers its stride, turns of one iteration sweep memory from end to end.
    return 0 if not strides else 1 if strides == {launch.threads} else _STREAMS
