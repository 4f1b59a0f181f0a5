"""Hints for the CPU's caches. One warp at a time takes strides that its own prefetcher cannot follow."""

from __future__ import annotations

from itertools import takewhile

from simtemu.codegen import target
from simtemu.codegen.code import Pointer
from simtemu.codegen.lanes import Lanes, where
from simtemu.ir import nodes as n
from simtemu.ir.types import INT64, WARP_SIZE
from simtemu.lowering.function import BlockFunction
from simtemu.passes.analyses.addresses import linear_form
from simtemu.passes.analyses.facts import Offsets
from simtemu.passes.analyses.induction import induction

_CACHE_LINE = 64
_ITERATIONS_AHEAD = 12
_MOST_STREAMS = 64
_STREAM_AHEAD, _ROW_AHEAD = 2048, 1024
_NEAREST = 384
"""The fewest bytes ahead at which a hint pays."""
_SHORT_SWEEP = 8192
"""A loop that moves an access by no more bytes than this ends before its own hints could be of use."""
_LONGEST_STRIDE = 1 << 14
"""Longer strides fall into one set of the cache, where what is fetched early evicts itself."""


def along_row(function: BlockFunction, node: n.Access, element: Pointer) -> None:
    """Fetch what a lane that runs alone will read later. The ends of ragged rows keep stalling the CPU."""
    loop = function.tree.loop_of(node)
    variable = induction(function.program, loop) if function.lane_loop and loop else None
    if variable and function.is_shared(node.buffer) and (variable.stride(node.offset) or 0) > 0:
        (element + _ROW_AHEAD).prefetch()


def is_wanted(function: BlockFunction, node: n.Access) -> bool:
    """A kernel with very many streams gains nothing from hints for all of them, and compiles slowly."""
    function.streams += function.is_shared(node.buffer)
    return function.is_shared(node.buffer) and function.streams <= _MOST_STREAMS


def runs(function: BlockFunction, node: n.Access, first: Pointer, offsets: Offsets, run: int) -> None:
    """Fetch what an access of consecutive runs will touch later, if it keeps its stride."""
    if not function.is_shared(node.buffer) or (function.lane_loop and function.lane_loop[0].group > 1):
        return
    size, ahead = node.buffer.dtype.size, first + _distance(function, node, first)
    for offset in offsets[::run]:
        for line in range(0, run * size, _CACHE_LINE):
            (ahead + (offset * size + line)).prefetch()


def _distance(function: BlockFunction, node: n.Access, first: Pointer) -> Lanes | int:
    """How many bytes ahead to fetch.

    The loops around the access are tried from the inside out, until they have swept enough memory. If that
    takes an outer loop, or other warps run between iterations, one step of that loop is the block's next row.
    Otherwise the access is taken to move on as it last did.
    """
    if function.launch is None or function.lane_loop:
        return _STREAM_AHEAD
    outward = takewhile(lambda each: each is not function.launch, function.tree.ancestors(node))
    loops = [each for each in outward if isinstance(each, n.Loop)]
    if not loops or loops[0].turn:
        return _for_later_warps(function.launch)
    terms, swept = linear_form(function.program, node.offset)[0], 0
    for loop in loops:
        if not (loop.counter and (stride := terms.get(loop.counter, 0) * node.buffer.dtype.size)):
            break
        start, stop, step = map(function.facts, loop.counter.operands())
        swept += (stop.lane_range.high - start.lane_range.low) * abs(stride)
        if swept > _SHORT_SWEEP:
            if step.is_uniform and (loop is not loops[0] or function.suspension.within(loop)):
                return function.lanes(loop.counter.step, INT64) * stride
            break
    if 0 < swept < _NEAREST:
        return _for_later_warps(function.launch)
    previous = function.remembered(INT64)
    moved = first.address - previous.get()
    previous.set(first.address)
    return where(moved.bits <= _LONGEST_STRIDE, moved * _ITERATIONS_AHEAD, _NEAREST)


def _for_later_warps(launch: n.Launch) -> int:
    """The distances that measured quickest on each make of CPU.

    In a block of several rows, fewer warps move along each row, so the same delay is a shorter distance.
    """
    if target.is_amd():
        return _NEAREST
    rows = max(launch.threads // max(launch.shape[0], WARP_SIZE), 1)
    return max(_STREAM_AHEAD // rows, _NEAREST)
