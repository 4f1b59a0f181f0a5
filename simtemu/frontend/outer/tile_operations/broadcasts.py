"""Broadcasts and partial operations. The extent is that of `out`."""

from __future__ import annotations

from simtemu.frontend.builder import Builder
from simtemu.frontend.outer.regions import Pair, valid_extent
from simtemu.frontend.outer.tile_operations.operands import TileCall, elementwise, is_row_major, unsigned
from simtemu.frontend.terms import Term, as_constant
from simtemu.frontend.values.tiles import TileTerm
from simtemu.ir import nodes as n
from simtemu.ir.operations import Operation
from simtemu.numerics import operations as ops
from simtemu.numerics.tiles import broadcasts, copies
from simtemu.numerics.tiles.rearranging import BLOCK_BYTES

KINDS = "add", "sub", "mul", "div", "max", "min"
"""In the order of `op_type`."""


def combine(call: TileCall, out: Term, src: Term, scalar: Term, *, dim: Term = 0, kind: str) -> None:
    """As on the device, the valid shapes decide at run time which of the two operands is broadcast."""
    b, axis, target = call.b, call.dim(dim), call.tile(out, "out")
    operands = call.any_tile(src, "src", [target.dtype]), call.any_tile(scalar, "scalar", [target.dtype])
    can_repeat = [
        is_row_major(operands[1 - k]) and (is_row_major(tile) if axis else _period(tile) > 0)
        for k, tile in enumerate(operands)
    ]
    if not any(can_repeat):
        call.tile(src, "src")
        call.require(False, operands[1], "be ND" if axis else "have one column, or ND rows of 32 bytes")
    extent, shapes = valid_extent(b, target), [valid_extent(b, tile) for tile in operands]

    def repeat(k: int) -> None:
        written = elementwise(call.writes(target, extent))
        full = elementwise(call.reads(operands[1 - k], extent))
        period = _period(operands[k])
        repeated = (
            _first_row(call, operands[k], extent) if axis else call.reads(operands[k], (extent[0], period))
        )
        arguments = written, *((full, repeated) if k else (repeated, full)), b.ctrl()
        if axis:
            call.emit(broadcasts.combine, *arguments, operation_name=kind)
        else:
            routine = broadcasts.combine_along_rows
            call.emit(routine, *arguments, operation_name=kind, period=period, repeats_first=k == 0)

    src_is_full, scalar_is_full = (_on_both_axes(b, ops.EQUAL, shape, extent) for shape in shapes)
    never = b.compute(ops.EQUAL, 0, 1)
    is_swapped = b.compute(ops.BIT_AND, b.invert(src_is_full), scalar_is_full) if can_repeat[0] else never
    is_usual = src_is_full if can_repeat[1] else never
    with b.when(b.invert(b.compute(ops.BIT_OR, is_usual, is_swapped))):
        hint = "give the operand that is not broadcast the valid shape of the result, with pl.set_validshape"
        _fault_on_shapes(call, (target, *operands), [extent, *shapes], hint)
    for k, condition in enumerate((is_swapped, is_usual)):
        if can_repeat[k]:
            with b.when(condition):
                repeat(k)


def combine_by_number(
    call: TileCall, out: Term, src: Term, scalar: Term, op_type: Term, *, dim: Term
) -> None:
    combine(call, out, src, scalar, dim=dim, kind=KINDS[as_constant(op_type, "`op_type`", 0, len(KINDS) - 1)])


def _period(tile: TileTerm) -> int:
    """How many elements of each of its rows repeat along a row of the result, or 0 if it has no such form."""
    block = BLOCK_BYTES // tile.dtype.size
    return 1 if tile.shape[1] == 1 else block if is_row_major(tile) and tile.shape[1] == block else 0


def _first_row(call: TileCall, tile: TileTerm, extent: Pair) -> n.Region:
    """Row 0, which stands for every row since its row stride is 0."""
    first = call.reads(tile, (1, extent[1]))
    first.strides = call.b.index(0), first.strides[1]
    return first


def expand(call: TileCall, out: Term, src: Term, *, dim: int) -> None:
    target = call.tile(out, "out")
    extent = valid_extent(call.b, target)
    if dim:
        source = _first_row(call, call.tile(src, "src", [target.dtype]), extent)
    else:
        source = call.reads(call.any_tile(src, "src", [target.dtype]), (extent[0], 1))
    routine = copies.copy if dim else broadcasts.repeat_along_rows
    call.emit(routine, unsigned(call.writes(target, extent)), unsigned(source))


def combine_partly(call: TileCall, out: Term, src0: Term, src1: Term, *, kind: str) -> None:
    b, target = call.b, call.tile(out, "out")
    sources = call.tile(src0, "src0", [target.dtype]), call.tile(src1, "src1", [target.dtype])
    extent, shapes = valid_extent(b, target), [valid_extent(b, tile) for tile in sources]
    one_is_full = b.compute(ops.BIT_OR, *(_on_both_axes(b, ops.EQUAL, shape, extent) for shape in shapes))
    both_fit = b.compute(ops.BIT_AND, *(_on_both_axes(b, ops.LESS_EQUAL, shape, extent) for shape in shapes))
    with b.when(b.invert(b.compute(ops.BIT_AND, one_is_full, both_fit))):
        hint = "one source has the valid shape of the result, and the other is no larger on either axis"
        _fault_on_shapes(call, (target, *sources), [extent, *shapes], hint)
    # The sources can be larger than the result only if that is empty.
    shapes = [
        (b.compute(ops.MINIMUM, rows, extent[0]), b.compute(ops.MINIMUM, columns, extent[1]))
        for rows, columns in shapes
    ]
    regions = call.writes(target, extent), *map(call.reads, sources, shapes)
    call.emit(broadcasts.combine_partly, *map(elementwise, regions), b.ctrl(), operation_name=kind)


def _on_both_axes(b: Builder, relation: Operation, ours: Pair, theirs: Pair) -> n.Value:
    return b.compute(ops.BIT_AND, *(b.compute(relation, *pair) for pair in zip(ours, theirs, strict=True)))


def _fault_on_shapes(call: TileCall, tiles: tuple[TileTerm, ...], shapes: list[Pair], hint: str) -> None:
    """The first shape is the result's. If that is empty, nothing is computed, so any shapes will do."""
    b = call.b
    text: list[str | n.Value] = [f"calls pl.{call.name}() on valid shapes that do not go together:"]
    for tile, (rows, columns) in zip(tiles, shapes, strict=True):
        text += f" `{tile.name}` [", b.index(rows), ", ", b.index(columns), "]"
    b.fault_if(_on_both_axes(b, ops.GREATER, shapes[0], (0, 0)), "invalid-operand", *text, hint=hint)
