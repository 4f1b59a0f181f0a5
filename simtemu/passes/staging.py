"""Gives each input of a tile operation that may overlap an output a buffer to be copied to first.

A tile operation reads all its inputs before it writes, but its routine works a vector at a time. The copy is
made only if the regions turn out to overlap, and an elementwise input that is the output itself needs none.
"""

from __future__ import annotations

from simtemu.ir import nodes as n
from simtemu.ir.program import Program, private_buffer, same_value
from simtemu.ir.types import UINT8
from simtemu.passes.analyses.addresses import byte_range, may_overlap


def stage_overlapping_inputs(program: Program) -> Program:
    # The k-th staged input of every operation shares one buffer, so regions are grouped by k.
    staged: dict[int, list[n.Region]] = {}
    for node in program.all_of(n.TileOperation):
        outputs = [region for region in node.regions if region.effect is not n.Effect.READ]
        inputs = [region for region in node.regions if region.effect is n.Effect.READ]
        at_risk = [region for region in inputs if any(_may_clobber(program, out, region) for out in outputs)]
        for position, region in enumerate(at_risk):
            staged.setdefault(position, []).append(region)
    for regions in staged.values():
        size = max(len(byte_range(program, region.buffer)) for region in regions)
        buffer = private_buffer(program.sizes, "staging", UINT8, size)
        for region in regions:
            region.staging = buffer
    return program


def _may_clobber(program: Program, out: n.Region, source: n.Region) -> bool:
    if out.buffer.space is not source.buffer.space or not may_overlap(program, out.buffer, source.buffer):
        return False
    ours, theirs = ((region.buffer.address, region.offset, *region.strides) for region in (out, source))
    coincide = out.dtype.size == source.dtype.size and all(map(same_value, ours, theirs))
    return not (coincide and out.is_elementwise and source.is_elementwise)
