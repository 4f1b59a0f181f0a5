"""Transfers between GM and blocked tiles."""

from __future__ import annotations

from dataclasses import replace

from simtemu.errors import InvalidShape, InvalidTile, InvalidType, InvalidVal
from simtemu.frontend.builder import Builder
from simtemu.frontend.cube import layouts
from simtemu.frontend.emitter import Integer
from simtemu.frontend.outer import windows
from simtemu.frontend.outer.regions import Pair, as_bits, region, tile_operation, valid_extent
from simtemu.frontend.terms import Term, as_constant, as_tuple
from simtemu.frontend.values.fractals import (
    COLUMN_LAYOUTS,
    SCALE_LAYOUTS,
    block_length,
    check_aligned,
    round_up,
)
from simtemu.frontend.values.tensors import TensorTerm
from simtemu.frontend.values.tiles import TileTerm
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.enums import PipeType
from simtemu.ir.enums import TensorLayout as Layout
from simtemu.ir.nodes import Effect
from simtemu.ir.types import FP8E8M0
from simtemu.numerics import operations as ops
from simtemu.numerics.cube import blocks
from simtemu.numerics.tiles import copies


def load(b: Builder, tile: TileTerm, tensor: TensorTerm, offsets: Term, order: Term, in_tiles: bool) -> None:
    windows.check_widths(tile, tensor)
    extent = valid_extent(b, tile)
    if tile.space is spaces.MAT:
        # Kernels pass the end of an axis on purpose, so only the host's argument bounds the load.
        tensor = windows.unbounded(b, tensor)
    if tensor.layout is Layout.NZ:
        there = nz_window(b, Effect.READ, tensor, tile, offsets, order, in_tiles, extent)
        here = layouts.tile_panels(b, Effect.WRITE, tile, extent)
        tile_operation(b, copies.copy, PipeType.MTE2, [as_bits(here), as_bits(there)])
    elif tile.layout in SCALE_LAYOUTS:
        _load_scales(b, tile, tensor, offsets, order, in_tiles, extent)
    elif isinstance(order, tuple) and len(order) == 3 and not in_tiles:
        _load_three_axes(b, tile, tensor, offsets, order, extent)
    else:
        axes = windows.axes_of(tensor, tile, order, storing=False)
        _check_direction(tile, axes)
        corner = windows.corner_of(b, tensor, tile, offsets, axes if in_tiles else ())
        _pack(b, tile, windows.window(b, Effect.READ, tensor, tile, axes, corner, extent), extent)


def _check_direction(tile: TileTerm, axes: tuple[int, ...]) -> None:
    if tile.layout is Layout.ZN and axes[0] < axes[-1]:
        raise InvalidTile(
            f"`{tile.name}` is ZN, so a load must transpose",
            "give a descending `order`, or declare the tile NZ",
        )
    if tile.layout is Layout.NZ and axes[0] > axes[-1] and tile.dtype.bits == 4:
        raise InvalidTile(
            f"a load cannot transpose {tile.dtype} into `{tile.name}`, which is NZ", "declare it ZN"
        )


def _pack(b: Builder, tile: TileTerm, source: n.Region, extent: Pair, first_line: Integer = 0) -> None:
    """`source` has the tile's own orientation."""
    if tile.layout in COLUMN_LAYOUTS:
        source.extent, source.strides = source.extent[::-1], source.strides[::-1]
    source = windows.in_bytes_if_packed(b, tile, source)
    out = layouts.tile_panels(b, Effect.WRITE, tile, tile.along_lines(b, extent), corner=(first_line, 0))
    tile_operation(b, blocks.pack, PipeType.MTE2, [as_bits(out, False), as_bits(source, False)])


def _load_scales(
    b: Builder, tile: TileTerm, tensor: TensorTerm, offsets: Term, order: Term, in_tiles: bool, extent: Pair
) -> None:
    """The tensor's last axis holds two neighbouring groups, and the two are moved as one element."""
    if tensor.dtype.size != FP8E8M0.size or len(tensor.shape) < 3 or tensor.shape[-1] != 2:
        raise InvalidShape(
            f"MX scales are loaded from a tensor whose last axis has the constant length 2, "
            f"not from {tensor.describe()}",
            "left scales are [M, K // 64, 2], and right ones [K // 64, N, 2]",
        )
    *starts, last = as_tuple(offsets, f"the offsets into `{tensor.name}`", len(tensor.shape))
    as_constant(last, "the offset on the last axis of MX scales", 0, 0)
    paired = replace(tensor, shape=tensor.shape[:-1], strides=tensor.strides[:-1])

    def in_pairs(shape: tuple[Integer, ...]) -> Pair:
        """Groups run along the columns of the left scales, and along the rows of the right ones."""
        rows, columns = shape
        return (
            (rows, b.ceil_divide(columns, 2))
            if tile.layout is Layout.ZZ
            else (b.ceil_divide(rows, 2), columns)
        )

    axes = windows.axes_of(paired, tile, order, storing=False)
    corner = windows.corner_of(
        b, paired, replace(tile, shape=in_pairs(tile.shape)), tuple(starts), axes if in_tiles else ()
    )
    start, down, across = (
        b.compute(ops.FLOOR_DIVIDE, each, 2)
        for each in (paired.offset(b, corner), *(paired.strides[axis] for axis in axes))
    )
    pairs = layouts.as_pairs(b, tensor.buffer(b))
    _pack(b, tile, region(b, Effect.READ, pairs, start, in_pairs(extent), (down, across)), extent)


def _load_three_axes(
    b: Builder, tile: TileTerm, tensor: TensorTerm, offsets: Term, order: tuple[Term, ...], extent: Pair
) -> None:
    """With three axes, the tile's lines run through two of them. Each step of the outer one is a transfer."""
    rank = len(tensor.shape)
    axes = tuple(as_constant(axis, "an axis in `order`", 0, rank - 1) for axis in order)
    outer, inner, last = axes[::-1] if tile.layout is Layout.ZN else axes
    if not outer < inner < last == rank - 1:
        raise InvalidVal(
            f"`order` cannot be {list(axes)} for `{tile.name}`, which is {tile.layout.name}",
            "three axes ascend to the last one for NZ, and descend from it for ZN",
        )
    if tile.dtype.bits not in (8, 16, 32):
        raise InvalidType(
            f"a load over three axes cannot move {tile.dtype}", "it takes 1, 2 or 4 bytes an element"
        )
    corner = windows.corner_of(b, tensor, tile, offsets, ())
    as_constant(as_tuple(offsets, "`offsets`")[inner], f"the offset on axis {inner}", 0, 0)
    (lines, positions), group = tile.along_lines(b, extent), tensor.shape[inner]
    steps = b.compute(ops.FLOOR_DIVIDE, b.add(lines, b.add(group, -1)), group)
    with b.repeat(steps) as step:
        first = b.multiply(step, group)
        start = b.add(tensor.offset(b, corner), b.multiply(step, tensor.strides[outer]))
        shape: Pair = b.compute(ops.MINIMUM, b.subtract(lines, first), group), positions
        strides = tensor.strides[inner], tensor.strides[last]
        shape, strides = (tile.along_lines(b, each) for each in (shape, strides))
        _pack(b, tile, region(b, Effect.READ, tensor.buffer(b), start, shape, strides), shape, first)


def nz_window(
    b: Builder,
    effect: Effect,
    tensor: TensorTerm,
    tile: TileTerm,
    offsets: Term,
    order: Term,
    in_tiles: bool,
    extent: Pair,
) -> n.Region:
    """The panels of an NZ tensor that a transfer touches."""
    rank, block = len(tensor.shape), block_length(tensor.dtype)
    axes = windows.axes_of(tensor, tile, order, storing=effect is not Effect.READ)
    if tile.layout is not Layout.NZ or axes != (rank - 2, rank - 1) or rank < 2:
        raise InvalidTile(
            f"`{tensor.name}` is NZ, so a transfer needs an NZ tile, and its last two axes in order",
            "declare the tile with layout=pl.NZ, and leave `order` out",
        )
    *batch, row, column = corner = windows.corner_of(b, tensor, tile, offsets, axes if in_tiles else ())
    pitch, width = (
        round_up(b, tensor.shape[-2]),
        round_up(b, tensor.shape[-1], block),
    )
    padded = replace(tensor, shape=(*tensor.shape[:-2], pitch, width))
    windows.check_axes(
        b, padded, tile, axes, corner, extent, "loads" if effect is Effect.READ else "stores to"
    )
    check_aligned(b, tensor.name, column, block)
    matrix: Integer = 0
    for index, length in zip(batch, tensor.shape, strict=False):
        matrix = b.add(b.multiply(matrix, length), index)
    start = b.multiply(matrix, b.multiply(pitch, width))
    start = b.compute(ops.FLOOR_DIVIDE, start, 2) if tensor.dtype.bits == 4 else start
    return layouts.panels(
        b, effect, windows.unbounded(b, tensor).buffer(b), block, extent, pitch, (row, column), start
    )


def store(
    b: Builder, effect: Effect, tensor: TensorTerm, tile: TileTerm, offsets: Term, order: Term, in_tiles: bool
) -> None:
    """From a blocked tile in UB."""
    windows.check_widths(tile, tensor)
    extent = valid_extent(b, tile)
    if tensor.layout is not Layout.NZ and (tile.layout is not Layout.NZ or effect is Effect.ATOMIC):
        verb = "added" if effect is Effect.ATOMIC else "stored"
        raise InvalidTile(
            f"`{tile.name}` is {tile.layout.name}, so it cannot be {verb} to an ND tensor",
            "move it to an ND tile first",
        )
    here = layouts.tile_panels(b, Effect.READ, tile, extent)
    if tensor.layout is Layout.NZ:
        there = nz_window(b, effect, tensor, tile, offsets, order, in_tiles, extent)
        windows.emit_store(b, there, here)
        return
    axes = windows.axes_of(tensor, tile, order, storing=True)
    corner = windows.corner_of(b, tensor, tile, offsets, axes if in_tiles else ())
    there = windows.in_bytes_if_packed(b, tile, windows.window(b, effect, tensor, tile, axes, corner, extent))
    b.core.give_way()
    tile_operation(b, blocks.unpack, PipeType.MTE3, [as_bits(there, False), as_bits(here, False)])
