"""Moves out of `Mat`, into it from UB, and between layouts within UB. A change of layout keeps the values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from simtemu.errors import InvalidShape, InvalidTile, InvalidType
from simtemu.frontend.builder import Builder
from simtemu.frontend.cube import layouts
from simtemu.frontend.cube.layouts import FRACTAL_LINES, along_lines, is_blocked, round_up, tile_panels
from simtemu.frontend.emitter import Integer
from simtemu.frontend.outer.regions import (
    Pair,
    as_bits,
    check_window,
    tile_operation,
    tile_region,
    valid_extent,
)
from simtemu.frontend.outer.windows import in_bytes_if_packed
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
    if out.shape != source.shape:
        raise InvalidShape(
            f"a move without an offset needs equal shapes, "
            f"but `{out.name}` is {out.describe()} and `{source.name}` {source.describe()}",
            "give an `offset` into the larger one",
        )


def is_larger(one: tuple[Integer, ...], other: tuple[Integer, ...]) -> bool:
    """Whether one declared shape exceeds the other on some axis."""
    return any(isinstance(a, int) and isinstance(c, int) and a > c for a, c in zip(one, other, strict=True))


def check_inside(
    b: Builder, tile: TileTerm, corner: Sequence[Integer], extent: Sequence[Integer], verb: str
) -> None:
    for axis in range(2):
        check_window(b, tile.name, axis, corner[axis], extent[axis], tile.shape[axis], verb)


def _check_window(b: Builder, out: TileTerm, source: TileTerm, corner: Pair | None) -> Pair:
    if corner is None:
        check_same_shape(out, source)
        return 0, 0
    if is_larger(out.shape, source.shape):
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
    allowed = (out.layout,) if out.layout in layouts.SCALE_LAYOUTS else (Layout.NZ, Layout.ZN)
    if source.layout not in allowed and source.shape[0] != 1:
        names = " or ".join(each.name for each in allowed)
        raise InvalidTile(
            f"a move to {out.space} takes a {names} tile, but `{source.name}` is {source.layout.name}",
            "declare it so",
        )
    corner = _check_window(b, out, source, corner)
    source = replace(source, layout=Layout.NZ) if source.layout is Layout.ND else source
    crosses = out.layout is not source.layout
    if (out.compact or (crosses and out.dtype.bits <= 8)) and is_blocked(out):
        lines, positions = along_lines(b, out, valid_extent(b, out))
        lines = lines if out.layout in layouts.SCALE_LAYOUTS else round_up(b, lines, FRACTAL_LINES)
    else:
        lines, positions = along_lines(b, out, out.shape)
    _copy_window(b, PipeType.MTE1, out, source, (lines, positions), lines, corner)


def _copy_window(
    b: Builder, pipe: PipeType, out: TileTerm, source: TileTerm, extent: Pair, pitch: Integer, corner: Pair
) -> None:
    """`extent` is in the lines of `out`. Padding that would lie outside the source is not moved."""
    crosses = out.layout is not source.layout
    start, limits = along_lines(b, source, corner), along_lines(b, source, source.shape)
    whole = extent[0], round_up(b, extent[1], layouts.block_of(out))
    lines, positions = (
        b.compute(ops.MINIMUM, count, b.subtract(limit, first))
        for count, limit, first in zip(whole[::-1] if crosses else whole, limits, start, strict=True)
    )
    read = as_bits(tile_panels(b, Effect.READ, source, (lines, positions), corner=start), False)
    written = as_bits(
        tile_panels(b, Effect.WRITE, out, (positions, lines) if crosses else (lines, positions), pitch), False
    )
    if crosses:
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
    corner, extent = _check_window(b, out, source, corner), (out.shape[0], out.shape[1])
    regions = tile_region(b, Effect.WRITE, out, extent), tile_region(b, Effect.READ, source, extent, corner)
    pipe = PipeType.MTE1 if out.space is spaces.BIAS else PipeType.FIX
    tile_operation(
        b, blocks.widen_row if widens else copies.copy, pipe, regions if widens else [*map(as_bits, regions)]
    )


def _compact_pitch(b: Builder, tile: TileTerm, lines: Integer) -> Integer:
    return b.add(round_up(b, lines, FRACTAL_LINES), int(tile.compact == 2))


def _with_pitch(b: Builder, tile: TileTerm) -> TileTerm:
    """A pitch that follows the valid shape may pass the declared one. The device then uses the next bytes."""
    lines, positions = along_lines(b, tile, tile.shape)
    b.core.reach_anywhere(tile.space)
    room = b.compute(
        ops.FLOOR_DIVIDE, b.multiply(b.subtract(tile.space.size, tile.address), 8), tile.dtype.bits
    )
    return replace(
        tile, size=b.compute(ops.MINIMUM, b.multiply(_compact_pitch(b, tile, lines), positions), room)
    )


def within_ub(b: Builder, out: TileTerm, source: TileTerm, corner: Pair | None) -> None:
    """A move from or to a blocked tile."""
    check_dtypes(out, source)
    if is_blocked(out) and is_blocked(source):
        _move_blocks(b, PipeType.V, out, source, corner)
        return
    plain, blocked = (source, out) if is_blocked(out) else (out, source)
    if corner is not None or blocked.layout in layouts.SCALE_LAYOUTS:
        raise InvalidTile(
            f"a move between {source.layout.name} and {out.layout.name} takes no offset, and no MX scales",
            "move whole NZ or ZN tiles",
        )
    own = along_lines(b, blocked, valid_extent(b, blocked))
    extent = along_lines(b, blocked, valid_extent(b, plain))[0], own[1]
    whole_blocks = b.compute(
        ops.MINIMUM, round_up(b, own[1], layouts.block_of(blocked)), along_lines(b, blocked, plain.shape)[1]
    )
    rectangle = tile_region(
        b,
        Effect.READ if plain is source else Effect.WRITE,
        plain,
        along_lines(b, blocked, (extent[0], whole_blocks)),
    )
    if blocked.layout is Layout.ZN:
        rectangle.extent, rectangle.strides = rectangle.extent[::-1], rectangle.strides[::-1]
    rectangle = as_bits(in_bytes_if_packed(b, plain, rectangle), False)
    if blocked is out:
        written = tile_panels(b, Effect.WRITE, _with_pitch(b, out), extent, _compact_pitch(b, out, own[0]))
        tile_operation(b, blocks.pack, PipeType.V, [as_bits(written, False), rectangle])
    else:
        tile_operation(
            b, blocks.unpack, PipeType.V, [rectangle, as_bits(_read_from_ub(b, source, extent), False)]
        )


def _read_from_ub(b: Builder, tile: TileTerm, extent: Pair) -> n.Region:
    if not tile.compact:
        return tile_panels(b, Effect.READ, tile, extent)
    lines = along_lines(b, tile, valid_extent(b, tile))[0]
    return tile_panels(b, Effect.READ, _with_pitch(b, tile), extent, _compact_pitch(b, tile, lines))


def to_mat(b: Builder, out: TileTerm, source: TileTerm, corner: Pair | None) -> None:
    check_dtypes(out, source)
    if is_blocked(out) and is_blocked(source):
        _move_blocks(b, PipeType.MTE3, out, source, corner)
    elif corner is not None and is_larger(out.shape, source.shape):
        insert(b, out, source, corner)
    else:
        corner = _check_window(b, out, source, corner)
        _copy_rows(b, out, source, (out.shape[0], out.shape[1]), (0, 0), corner)


def _move_blocks(b: Builder, pipe: PipeType, out: TileTerm, source: TileTerm, corner: Pair | None) -> None:
    crosses = out.layout is not source.layout
    shape = out.shape[::-1] if crosses else out.shape
    if is_larger(shape, source.shape) if corner is not None else crosses and shape == source.shape:
        insert(b, out, source, corner or (0, 0))
        return
    corner = _check_window(b, out, source, corner)
    extent = along_lines(b, out, out.shape)
    _copy_window(b, pipe, out, source, extent, extent[0], corner)


def _copy_rows(b: Builder, out: TileTerm, source: TileTerm, extent: Pair, there: Pair, here: Pair) -> None:
    """Where one side is not blocked, the device converts nothing."""
    if is_blocked(out) is not is_blocked(source) and out.layout not in layouts.SCALE_LAYOUTS:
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
    if not (is_blocked(out) and is_blocked(source)):
        if out.space is spaces.UB:
            raise InvalidTile(
                f"pl.insert() cannot change the layout {source.layout.name} to {out.layout.name}",
                "use pl.move first",
            )
        check_inside(b, out, corner, extent, "writes")
        _copy_rows(b, out, source, extent, corner, (0, 0))
        return
    order = 1 if out.layout is source.layout else -1
    check_inside(b, out, corner[::order], extent[::order], "writes")
    extent, corner = along_lines(b, source, extent), along_lines(b, source, corner)
    regions = tile_panels(b, Effect.WRITE, out, extent, corner=corner), _read_from_ub(b, source, extent)
    tile_operation(
        b, copies.copy, PipeType.V if out.space is spaces.UB else PipeType.MTE3, [*map(as_bits, regions)]
    )
