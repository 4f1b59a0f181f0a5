"""Hints for the CPU's caches. One warp at a time takes strides that its own prefetcher cannot follow."""

from __future__ import annotations

from simtemu.codegen.code import Pointer
from simtemu.codegen.lanes import where
from simtemu.ir import nodes as n
from simtemu.ir.types import INT64
from simtemu.lowering.function import BlockFunction
from simtemu.passes.analyses.facts import Offsets
from simtemu.passes.analyses.induction import induction

_CACHE_LINE = 64
_ITERATIONS_AHEAD = 12
_MOST_STREAMS = 64
_BYTES_AHEAD, _STREAM_AHEAD, _ROW_AHEAD = 384, 2048, 1024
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
    if function.lane_loop or not function.is_shared(node.buffer):
        return
    size, ahead = node.buffer.dtype.size, first + _BYTES_AHEAD  # For the warps and blocks that follow.
    if function.launch is None:
        ahead = first + _STREAM_AHEAD
    elif (loop := function.tree.loop_of(node)) and not loop.turn:
        previous = function.remembered(INT64)
        stride = first.address - previous.get()
        ahead = first + where(stride.bits <= _LONGEST_STRIDE, stride * _ITERATIONS_AHEAD, _BYTES_AHEAD)
        previous.set(first.address)
    for offset in offsets[::run]:
        for line in range(0, run * size, _CACHE_LINE):
            (ahead + (offset * size + line)).prefetch()
