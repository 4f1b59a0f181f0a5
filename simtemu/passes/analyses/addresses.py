"""Which memory a buffer may be: its kernel parameters in GM, and its bytes on chip."""

from __future__ import annotations

from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.program import Program, analysis
from simtemu.numerics import operations as ops
from simtemu.passes.analyses.structure import structure
from simtemu.passes.analyses.uniformity import uniformity


def parameters_behind(program: Program, buffer: n.Buffer) -> set[int]:
    """The kernel parameters whose memory a buffer in GM may be."""
    address = buffer.address
    origins = [address] if address.number < 0 else structure(program).origins(address, through_memory=False)
    return {each.parameter for each in origins if isinstance(each, n.Argument) and each.parameter is not None}


@analysis
def written_parameters(program: Program) -> set[int]:
    buffers = {node.buffer for node in program.all_of(n.Access) if node.effect is not n.Effect.READ}
    return {
        each for buffer in buffers if buffer.space is spaces.GM for each in parameters_behind(program, buffer)
    }


def byte_range(program: Program, buffer: n.Buffer) -> range:
    """The bytes of its space that a buffer on chip may cover."""
    address, size = (uniformity(program).of(each).lane_range for each in (buffer.address, buffer.size))
    end = address.high + size.high * buffer.dtype.size
    return range(max(address.low, 0), min(end, program.sizes[buffer.space]))


def may_overlap(program: Program, one: n.Buffer, other: n.Buffer) -> bool:
    """For two buffers on chip."""
    ours, theirs = byte_range(program, one), byte_range(program, other)
    return one.space is other.space and ours.start < theirs.stop and theirs.start < ours.stop


def alignment(program: Program, address: n.Value) -> int:
    """A power of two that divides the distance of an address in GM from the start of its argument."""
    if isinstance(address, n.Argument) and address.parameter is not None:
        return 1 << 64
    if isinstance(address, n.Apply) and address.operation is ops.ADD:
        return min(alignment(program, each) for each in address.inputs)
    return uniformity(program).of(address).lane_range.alignment
