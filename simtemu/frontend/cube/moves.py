"""Moves out of `Mat`, into it from UB, and between layouts within UB. A change of layout keeps the values."""

from __future__ import annotations

from dataclasses import replace

from simtemu.errors import InvalidShape, InvalidTile, InvalidType
from simtemu.frontend.builder import Builder
from simtemu.frontend.cube.layouts import tile_panels
from simtemu.frontend.emitter import Integer
from simtemu.frontend.outer.regions import (
    Pair,
    as_bits,
    check_inside,
    is_larger,
    tile_operation,
    tile_region,
    valid_extent,
)
from simtemu.frontend.outer.windows import in_bytes_if_packed
from simtemu.frontend.values.fractals import (
    SCALE_LAYOUTS,
    STRIDED_LAYOUTS,
    round_up,
)
from simtemu.frontend.values.tiles import TileTerm
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.enums import PipeType
from simtemu.ir.enums import TensorLayout as Layout
from simtemu.ir.nodes import Effect
from simtemu.ir.types import FP32, HALVES
from simtemu.numerics import operations as ops
from simtemu.numerics.cube import blocks
from simtemu.numerics.tiles import copies


def check_dtypes(out: TileTerm, source: TileTerm) -> None:
    if out.dtype is not source.dtype:
        raise InvalidType(
            f"a move does not convert, but `{out.name}` is {out.dtype} and `{source.name}` {source.dtype}",
            "declare both with one dtype",
        )


def check_same_shape(out: TileTerm, source: TileTerm) -> None:
    """A slice's length may be known only at run time. The caller checks the window then."""
    if is_larger(out.shape, source.shape) or is_larger(source.shape, out.shape):
        raise InvalidShape(
            f"a move without an offset needs equal shapes, "
            f"but `{out.name}` is {out.describe()} and `{source.name}` {source.describe()}",
            "give an `offset` into the larger one",
        )


def _source_corner(b: Builder, out: TileTerm, source: TileTerm, corner: Pair | None) -> Pair:
    """Check that a move reads inside its source, and return the corner that it reads from."""
    if corner is None:
        check_same_shape(out, source)
        corner = 0, 0
        if not source.is_slice:
            return corner
    elif is_larger(out.shape, source.shape):
        raise InvalidShape(
            f"`{out.name}`, {out.describe()}, is larger than `{source.name}`, {source.describe()}",
            "an offset picks a window of the source",
        )
    check_inside(b, source, corner, valid_extent(b, out), "moves")
    return corner


def from_mat(b: Builder, out: TileTerm, source: TileTerm, corner: Pair | None) -> None:
    if out.space in (spaces.BIAS, spaces.SCALING):
        _to_table(b, out, source, corner)
        return
    check_dtypes(out, source)
    allowed = (out.layout,) if out.layout in SCALE_LAYOUTS else (Layout.NZ, Layout.ZN)
    if source.layout not in allowed and source.shape[0] != 1:
        names = " or ".join(each.name for each in allowed)
        raise InvalidTile(
            f"a move to {out.space} takes a {names} tile, but `{source.name}` is {source.layout.name}",
            "declare it so",
        )
    corner = _source_corner(b, out, source, corner)
    source = replace(source, layout=Layout.NZ) if source.layout is Layout.ND else source
    # The device's instruction that transposes 8- and 4-bit elements always follows the valid shape.
    is_compact = out.compact or (out.layout is not source.layout and out.dtype.bits <= 8)
    if is_compact and out.is_blocked:
        lines, positions = out.along_lines(b, valid_extent(b, out))
        lines = lines if out.layout in SCALE_LAYOUTS else round_up(b, lines)
    else:
        lines, positions = out.along_lines(b, out.shape)
    _copy_window(b, PipeType.MTE1, out, source, (lines, positions), lines, corner)


def _copy_window(
    b: Builder, pipe: PipeType, out: TileTerm, source: TileTerm, extent: Pair, pitch: Integer, corner: Pair
) -> None:
    """`extent` is in the lines of `out`. Padding that would lie outside the source is not moved."""
    transposes = out.layout is not source.layout
    start, limits = source.along_lines(b, corner), source.along_lines(b, source.shape)
    whole = extent[0], round_up(b, extent[1], out.block)
    lines, positions = (
        b.compute(ops.MINIMUM, count, b.subtract(limit, first))
        for count, limit, first in zip(whole[::-1] if transposes else whole, limits, start, strict=True)
    )
    read = as_bits(tile_panels(b, Effect.READ, source, (lines, positions), corner=start), False)
    written = as_bits(
        tile_panels(b, Effect.WRITE, out, (positions, lines) if transposes else (lines, positions), pitch),
        False,
    )
    if transposes:
        routine = blocks.transpose_nibbles if out.dtype.bits == 4 else blocks.transpose
        tile_operation(b, routine, pipe, [written, read])
    else:
        tile_operation(b, copies.copy, pipe, [as_bits(written), as_bits(read)])


def _to_table(b: Builder, out: TileTerm, source: TileTerm, corner: Pair | None) -> None:
    """To `Bias` or `Scaling`. What else is wrong with a scale tile is refused where it is used."""
    widens = out.space is spaces.BIAS and out.dtype is FP32 and source.dtype in HALVES
    if not widens and (out.space is spaces.BIAS or out.dtype.size != source.dtype.size):
        check_dtypes(out, source)
    if out.space is spaces.BIAS and source.shape[0] != 1:
        raise InvalidShape(
            f"a bias has one row, but `{source.name}` is {source.describe()}", "declare it [1, N]"
        )
    corner, extent = _source_corner(b, out, source, corner), (out.shape[0], out.shape[1])
    regions = tile_region(b, Effect.WRITE, out, extent), tile_region(b, Effect.READ, source, extent, corner)
    pipe = PipeType.MTE1 if out.space is spaces.BIAS else PipeType.FIX
    tile_operation(
        b, blocks.widen_row if widens else copies.copy, pipe, regions if widens else [*map(as_bits, regions)]
    )


def _with_room_for_pitch(b: Builder, tile: TileTerm) -> TileTerm:
    """A compact pitch may exceed the declared one. The device then uses the bytes after the tile."""
    if tile.is_slice:
        return tile
    lines, positions = tile.along_lines(b, tile.shape)
    b.core.reach_anywhere(tile.space)
    room = b.compute(
        ops.FLOOR_DIVIDE, b.multiply(b.subtract(tile.space.size, tile.address), 8), tile.dtype.bits
    )
    return replace(
        tile, size=b.compute(ops.MINIMUM, b.multiply(tile.compact_pitch(b, lines), positions), room)
    )


def within_ub(b: Builder, out: TileTerm, source: TileTerm, corner: Pair | None) -> None:
    """A move from or to a blocked tile."""
    check_dtypes(out, source)
    if out.is_blocked and source.is_blocked:
        _move_blocks(b, PipeType.V, out, source, corner)
        return
    plain, blocked = (source, out) if out.is_blocked else (out, source)
    if corner is not None or blocked.layout in SCALE_LAYOUTS:
        raise InvalidTile(
            f"a move between {source.layout.name} and {out.layout.name} takes no offset, and no MX scales",
            "move whole NZ or ZN tiles",
        )
    # The plain tile gives the number of lines, and the blocked one their length, in whole blocks.
    blocked_lines, positions = blocked.along_lines(b, valid_extent(b, blocked))
    lines = blocked.along_lines(b, valid_extent(b, plain))[0]
    extent, room = (lines, positions), blocked.along_lines(b, plain.shape)[1]
    padded = b.compute(ops.MINIMUM, round_up(b, positions, blocked.block), room)
    effect = Effect.READ if plain is source else Effect.WRITE
    rectangle = tile_region(b, effect, plain, blocked.along_lines(b, (lines, padded)))
    if blocked.layout is Layout.ZN:
        rectangle.extent, rectangle.strides = rectangle.extent[::-1], rectangle.strides[::-1]
    rectangle = as_bits(in_bytes_if_packed(b, plain, rectangle), False)
    if blocked is out:
        written = tile_panels(
            b, Effect.WRITE, _with_room_for_pitch(b, out), extent, out.compact_pitch(b, blocked_lines)
        )
        tile_operation(b, blocks.pack, PipeType.V, [as_bits(written, False), rectangle])
    else:
        tile_operation(
            b, blocks.unpack, PipeType.V, [rectangle, as_bits(_read_from_ub(b, source, extent), False)]
        )


def _read_from_ub(b: Builder, tile: TileTerm, extent: Pair) -> n.Region:
    return tile_panels(
        b, Effect.READ, _with_room_for_pitch(b, tile) if tile.compact else tile, extent, tile.pitch(b)
    )


def to_mat(b: Builder, out: TileTerm, source: TileTerm, corner: Pair | None) -> None:
    check_dtypes(out, source)
    if out.is_blocked and source.is_blocked:
        _move_blocks(b, PipeType.MTE3, out, source, corner)
    elif corner is not None and is_larger(out.shape, source.shape):
        insert(b, out, source, corner)
    else:
        corner = _source_corner(b, out, source, corner)
        _copy_rows(b, out, source, (out.shape[0], out.shape[1]), (0, 0), corner)


def _move_blocks(b: Builder, pipe: PipeType, out: TileTerm, source: TileTerm, corner: Pair | None) -> None:
    """Both tiles are blocked. Between NZ and ZN, their shapes are compared with the axes of one swapped."""
    transposes = out.layout is not source.layout
    shape = out.shape[::-1] if transposes else out.shape
    if (transposes and shape == source.shape) or (corner is not None and is_larger(shape, source.shape)):
        insert(b, out, source, corner or (0, 0))
        return
    if out.space is spaces.MAT and out.shape == source.shape and not source.is_slice:
        source = replace(source, layout=out.layout)  # The bytes are copied as they are.
    corner = _source_corner(b, out, source, corner)
    extent = out.along_lines(b, out.shape)
    _copy_window(b, pipe, out, source, extent, extent[0], corner)


def _copy_rows(b: Builder, out: TileTerm, source: TileTerm, extent: Pair, there: Pair, here: Pair) -> None:
    """Where one side is not blocked, the device converts nothing."""
    if out.is_blocked is not source.is_blocked and out.layout not in SCALE_LAYOUTS:
        b.warn(
            f"`{source.name}` is {source.layout.name}, so its bytes land in `{out.name}` as they are, "
            f"not as {out.layout.name}",
            "move it to an NZ tile in UB first",
        )
    regions = (
        tile_region(b, Effect.WRITE, out, extent, there),
        tile_region(b, Effect.READ, source, extent, here),
    )
    tile_operation(
        b, copies.copy, PipeType.MTE3, [as_bits(in_bytes_if_packed(b, out, each)) for each in regions]
    )


def insert(b: Builder, out: TileTerm, source: TileTerm, corner: Pair) -> None:
    """The source's lines become the destination's, so between NZ and ZN this transposes the values."""
    check_dtypes(out, source)
    extent = valid_extent(b, source)
    if not out.is_blocked or source.layout in STRIDED_LAYOUTS:
        if out.space is spaces.UB:
            raise InvalidTile(
                f"pl.insert() cannot change the layout {source.layout.name} to {out.layout.name}",
                "use pl.move first",
            )
        check_inside(b, out, corner, extent, "writes")
        _copy_rows(b, out, source, extent, corner, (0, 0))
        return
    window = (corner, extent) if out.layout is source.layout else (corner[::-1], extent[::-1])
    check_inside(b, out, *window, "writes")
    extent, corner = source.along_lines(b, extent), source.along_lines(b, corner)
    regions = tile_panels(b, Effect.WRITE, out, extent, corner=corner), _read_from_ub(b, source, extent)
    tile_operation(
        b, copies.copy, PipeType.V if out.space is spaces.UB else PipeType.MTE3, [*map(as_bits, regions)]
    )
