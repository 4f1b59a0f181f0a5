"""Which memory a buffer may be, and how an offset into it is made up."""

from __future__ import annotations

from collections.abc import Callable

from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.program import Program, analysis
from simtemu.numerics import operations as ops
from simtemu.passes.analyses.facts import integer_operation
from simtemu.passes.analyses.structure import structure
from simtemu.passes.analyses.uniformity import uniformity

_FACTORS = {ops.ADD: (1, 1), ops.SUBTRACT: (1, -1), ops.CONVERT: (1,), ops.CAST: (1,)}


def parameters_behind(program: Program, buffer: n.Buffer) -> set[int]:
    """The kernel parameters that a GM buffer may point into."""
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
    """Whether two on-chip buffers may share a byte."""
    ours, theirs = byte_range(program, one), byte_range(program, other)
    return one.space is other.space and ours.start < theirs.stop and theirs.start < ours.stop


def disjoint_if(program: Program, one: n.Access, other: n.Access) -> set[tuple[int, int]] | None:
    """The no-alias pairs of parameters that make two accesses disjoint, or None if no such pairs do."""
    if one.buffer.space is not other.buffer.space:
        return set()
    if one.buffer.space is not spaces.GM:
        return None if may_overlap(program, one.buffer, other.buffer) else set()
    ours, theirs = (parameters_behind(program, each.buffer) for each in (one, other))
    if ours & theirs or not (ours and theirs):
        return None
    return {(min(a, b), max(a, b)) for a in ours for b in theirs}


def linear_form(
    program: Program, value: n.Value, is_opaque: Callable[[n.Value], bool] = lambda _: False, depth: int = 8
) -> tuple[dict[n.Value, int], int]:
    """Decompose an integer into a factor for each of some other values, and a constant term.

    The equality holds modulo 2^64, in active lanes only. An opaque value stays one term.
    """
    facts = uniformity(program)
    if (constant := facts.of(value).constant) is not None:
        return {}, constant
    operation = (
        integer_operation(value) if isinstance(value, n.Apply) and depth and not is_opaque(value) else None
    )
    if isinstance(value, n.Apply) and operation and operation.range_rule:
        inputs = [facts.of(each) for each in value.inputs]
        exact = operation.range_rule(*(each.lane_range for each in inputs))
        factors: tuple[int | None, ...] = ()
        if value.dtype.bits == 64 or (exact and value.dtype.holds(exact.low, exact.high)):
            factors = _FACTORS.get(operation, ())
            if operation is ops.MULTIPLY:
                factors = inputs[1].constant, inputs[0].constant
        if any(factors):
            terms, total = dict[n.Value, int](), 0
            for each, factor in zip(value.inputs, factors, strict=False):
                if factor:
                    inner, constant = linear_form(program, each, is_opaque, depth - 1)
                    terms |= {term: terms.get(term, 0) + factor * times for term, times in inner.items()}
                    total += factor * constant
            return terms, total
    return {value: 1}, 0


def alignment(program: Program, address: n.Value) -> int:
    """A power of two that divides the distance of an address in GM from the start of its argument."""
    if isinstance(address, n.Argument) and address.parameter is not None:
        return 1 << 64
    if isinstance(address, n.Apply) and address.operation is ops.ADD:
        return min(alignment(program, each) for each in address.inputs)
    return uniformity(program).of(address).lane_range.alignment
