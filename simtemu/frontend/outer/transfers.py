"""Moving data between tensors and tiles. Transfers copy bits, over the tile's valid shape."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

from simtemu.errors import InvalidArgument, InvalidShape, InvalidTile, InvalidType, InvalidVal, NotSupported
from simtemu.frontend.builder import Builder
from simtemu.frontend.emitter import Integer
from simtemu.frontend.functions import FunctionTable
from simtemu.frontend.outer.pointers import room
from simtemu.frontend.outer.regions import (
    Pair,
    as_bits,
    check_fits,
    check_window,
    in_bytes,
    region,
    tile_operation,
    tile_region,
    valid_extent,
)
from simtemu.frontend.outer.tile_rules.operands import TileCall
from simtemu.frontend.outer.tile_rules.rearranging import insert, is_larger_on_an_axis
from simtemu.frontend.terms import Const, Term, as_constant, as_instance, as_integer, as_tuple, lift
from simtemu.frontend.values.scalars import stored
from simtemu.frontend.values.tensors import Array, TensorTerm
from simtemu.frontend.values.tiles import TileTerm
from simtemu.ir import nodes as n
from simtemu.ir.enums import AtomicType, FillPadMode, PipeType, TensorLayout, TilePad
from simtemu.ir.nodes import Effect
from simtemu.ir.types import BOOL, UINT8, DType, integer
from simtemu.numerics import operations as ops
from simtemu.numerics.tiles import copies

FUNCTIONS = FunctionTable()

_BURST_BYTES = 32
"""The device moves rows in pieces of this size."""
_FILL_BYTES = 1 << 16
"""`init_output` fills a tensor in pieces of this size, so that a timeout can stop it between two."""


def _refuse_cube(options: Mapping[str, Term]) -> None:
    for keyword, value in options.items():
        if keyword not in ("relu_pre_mode", "scale", "phase", "acc_to_vec_mode"):
            raise InvalidArgument(
                f"this function has no keyword `{keyword}`", "see its signature with help()"
            )
        if value is not None:
            raise NotSupported(f"the keyword `{keyword}` is not supported by simtemu", "it emulates no cube")


def _check_widths(one: Array, other: Array) -> None:
    if (one.dtype.size, one.dtype.bits == 4) != (other.dtype.size, other.dtype.bits == 4):
        message = (
            f"transfers do not convert, but `{one.name}` is {one.dtype} and `{other.name}` {other.dtype}"
        )
        raise InvalidType(message, "use pl.cast between two tiles")


def _axes(tensor: TensorTerm, tile: TileTerm, order: Term, storing: bool) -> tuple[int, int]:
    """The tensor's axes for the tile's rows and columns. A tensor with one axis has -1 for the other."""
    rank = len(tensor.shape)
    chosen = [rank - 2, rank - 1]
    if order is not None:
        chosen = [
            as_constant(axis, "an axis in `order`", 0, rank - 1)
            for axis in as_tuple(order, "`order`", min(rank, 2))
        ]
    down, across = [-1, *chosen][-2:]
    if down == across:
        raise InvalidVal(f"`order` cannot be {chosen}", "its axes must differ")
    if storing and down > across:
        raise InvalidVal(f"on a store the order must be ascending, not {chosen}", "only a load can transpose")
    return (0, -1) if rank == 1 and tile.is_column else (down, across)


def _corner(
    b: Builder, tensor: TensorTerm, tile: TileTerm, offsets: Term, scaled: tuple[int, ...]
) -> tuple[Integer, ...]:
    """The offsets in elements. Those on the `scaled` axes were given in whole tiles."""
    starts = []
    for axis, term in enumerate(as_tuple(offsets, f"the offsets into `{tensor.name}`", len(tensor.shape))):
        number = as_integer(term, "an offset")
        if isinstance(number, Const) and number.value < 0:
            raise InvalidVal(f"the offset {number.value} is negative", "offsets never count from the end")
        starts.append(b.multiply(b.index(number), tile.shape[scaled.index(axis)] if axis in scaled else 1))
    return tuple(starts)


def _regions(
    b: Builder, effect: Effect, tensor: TensorTerm, tile: TileTerm, offsets: Term, order: Term, in_tiles: bool
) -> tuple[n.Region, n.Region]:
    """The tensor's part of a transfer, on which it has this effect, and the tile's part."""
    _check_widths(tile, tensor)
    storing = effect is not Effect.READ
    axes, extent = _axes(tensor, tile, order, storing), valid_extent(b, tile)
    corner = _corner(b, tensor, tile, offsets, axes if in_tiles else ())
    steps = [tensor.strides[axis] if axis >= 0 else 0 for axis in axes]
    row_step, column_step = map(b.get, tensor.transfer_strides)
    is_restrided = b.compute(ops.GREATER_EQUAL, row_step, 0)

    # With other steps than the tensor's own, only the flat addresses need lie inside it.
    if not (tile.is_column and steps[0] != 1):
        with b.when(b.invert(is_restrided)):
            _check_axes(b, tensor, tile, axes, corner, extent, "stores to" if storing else "loads")
    elif isinstance(steps[0], int):
        b.warn(
            f"`{tile.name}` has one column, so it moves consecutive elements of `{tensor.name}`, "
            "not a column of it",
            "use a tensor of shape [rows, 1], or a tile whose rows are 32 bytes",
        )
    given = row_step, column_step if tile.layout is TensorLayout.DN else b.index(1)
    down, across = (b.select(is_restrided, *pair) for pair in zip(given, steps, strict=True))
    buffer = dataclasses.replace(tensor, size=b.select(is_restrided, room(b, tensor), tensor.size)).buffer(b)
    there = region(
        b, effect, buffer, tensor.offset(b, corner), extent, (1, 0) if tile.is_column else (down, across)
    )
    here = tile_region(b, Effect.READ if storing else Effect.WRITE, tile, extent)
    if tile.dtype.bits == 4:
        return in_bytes(b, there), in_bytes(b, here)
    return there, here


def _check_axes(
    b: Builder,
    tensor: TensorTerm,
    tile: TileTerm,
    axes: tuple[int, int],
    corner: tuple[Integer, ...],
    extent: Pair,
    verb: str,
) -> None:
    for axis, (start, length) in enumerate(zip(corner, tensor.shape, strict=True)):
        check_window(
            b, tensor.name, axis, start, extent[axes.index(axis)] if axis in axes else 1, length, verb
        )
    if axes[0] < 0:
        text = "moves ", b.index(extent[0]), f" rows of `{tile.name}`, but `{tensor.name}` has one axis"
        b.fault_if(b.compute(ops.GREATER, extent[0], 1), "out-of-bounds", *text)


def _bits(b: Builder, value: n.Value) -> n.Value:
    unsigned = integer(8 * value.dtype.size)
    if value.dtype is BOOL or value.dtype.is_integer:
        return b.convert(value, unsigned)
    return b.apply(ops.BITCAST, unsigned, value, dtype=unsigned)


def _pad_bits(b: Builder, dtype: DType, pad: TilePad) -> n.Value:
    if pad in (TilePad.null, TilePad.zero) or dtype.kind == "storage":
        return n.Constant(UINT8 if dtype.bits == 4 else integer(8 * dtype.size), 0)
    low, high = (float("-inf"), float("inf")) if dtype.is_float else (dtype.lowest, dtype.highest)
    return _bits(b, stored(b, lift(high if pad is TilePad.max else low), dtype))


def _load(b: Builder, destination: Term, source: Term, offsets: Term, order: Term, in_tiles: bool) -> None:
    tile = as_instance(destination, TileTerm, "the destination of a load")
    tensor = as_instance(source, TensorTerm, "the source of a load")
    is_dn = tile.layout is TensorLayout.DN or tile.is_column
    pitch = tile.shape[0] if tile.is_column else tile.strides[is_dn]
    assert isinstance(pitch, int), "a tile's pitch is declared"
    if pitch * tile.dtype.bits % (8 * _BURST_BYTES) if tile.dtype is not BOOL else pitch % _BURST_BYTES:
        raise InvalidTile(
            f"a load needs each {'column' if is_dn else 'row'} of `{tile.name}`, {tile.describe()}, "
            f"to be a multiple of {_BURST_BYTES} bytes",
            "make the tile wider, and give it a smaller valid shape",
        )
    there, here = map(as_bits, _regions(b, Effect.READ, tensor, tile, offsets, order, in_tiles))
    if tile.pad is TilePad.null or tile.is_slice:
        tile_operation(b, copies.copy, PipeType.MTE2, [here, there])
        return
    # The device pads the last burst of each row, or of each column of a DN tile.
    burst, (rows, columns) = _BURST_BYTES // tile.dtype.size, here.extent
    padded = b.multiply(b.ceil_divide(rows if is_dn else columns, burst), burst)
    here.extent = (padded, columns) if is_dn else (rows, padded)
    tile_operation(b, copies.copy_and_pad, PipeType.MTE2, [here, there, _pad_bits(b, tile.dtype, tile.pad)])


def _store(
    b: Builder, destination: Term, source: Term, offsets: Term, order: Term, atomic: Term, in_tiles: bool
) -> None:
    tensor = as_instance(destination, TensorTerm, "the destination of a store")
    tile = as_instance(source, TileTerm, "the source of a store")
    if as_instance(atomic, AtomicType, "`atomic`") is AtomicType.AtomicNone:
        regions = _regions(b, Effect.WRITE, tensor, tile, offsets, order, in_tiles)
        tile_operation(b, copies.copy, PipeType.MTE3, [*map(as_bits, regions)])
    elif tensor.dtype.is_integer or tensor.dtype.is_float:
        regions = _regions(b, Effect.ATOMIC, tensor, tile, offsets, order, in_tiles)
        tile_operation(b, copies.add_atomically, PipeType.MTE3, regions)
    else:
        raise NotSupported(
            f"an atomic store cannot add {tensor.dtype}", "accumulate in FP32 or an integer type"
        )


@FUNCTIONS.add("load")
def load(b: Builder, tile: Term, tensor: Term, offsets: Term, *, order: Term = None) -> None:
    """Fill a tile's valid shape from a tensor, starting at `offsets`. `order` names the tensor's two axes."""
    _load(b, tile, tensor, offsets, order, in_tiles=False)


@FUNCTIONS.add("load_tile")
def load_tile(b: Builder, tile: Term, tensor: Term, tile_offsets: Term, *, order: Term = None) -> None:
    """As `pl.load`, with the offsets of the two tile axes counted in whole tiles."""
    _load(b, tile, tensor, tile_offsets, order, in_tiles=True)


@FUNCTIONS.add("store")
def store(
    b: Builder,
    tensor: Term,
    tile: Term,
    offsets: Term,
    *,
    order: Term = None,
    atomic: Term = AtomicType.AtomicNone,
    **cube: Term,
) -> None:
    """Write a tile's valid shape to a tensor, or with `AtomicAdd` add it."""
    _refuse_cube(cube)
    _store(b, tensor, tile, offsets, order, atomic, in_tiles=False)


@FUNCTIONS.add("store_tile")
def store_tile(
    b: Builder,
    tensor: Term,
    tile: Term,
    tile_offsets: Term,
    *,
    order: Term = None,
    atomic: Term = AtomicType.AtomicNone,
    **cube: Term,
) -> None:
    """As `pl.store`, with the offsets of the two tile axes counted in whole tiles."""
    _refuse_cube(cube)
    _store(b, tensor, tile, tile_offsets, order, atomic, in_tiles=True)


def _check_copy(out: TileTerm, source: TileTerm) -> None:
    _check_widths(out, source)
    if out.dtype.bits == 4:
        raise NotSupported(
            f"copying a tile of {out.dtype} is not supported by simtemu", "reinterpret it as UINT8"
        )


@FUNCTIONS.add("move")
def move(b: Builder, dst: Term, src: Term, offset: Term = None, **cube: Term) -> None:
    """Copy a tile. `offset` picks a window of the larger tile."""
    _refuse_cube(cube)
    out, source = (
        as_instance(dst, TileTerm, "the destination of pl.move()"),
        as_instance(src, TileTerm, "the source of pl.move()"),
    )
    _check_widths(out, source)
    call = TileCall(b, "move", ())
    if offset is not None and is_larger_on_an_axis(out, source) and not is_larger_on_an_axis(source, out):
        return insert(call, out, source, offset)
    extent = valid_extent(b, out)
    corner: Pair = (0, 0)
    if offset is None:
        rows, columns = (
            b.compute(ops.MINIMUM, *pair) for pair in zip(extent, valid_extent(b, source), strict=True)
        )
        extent = rows, columns
    else:
        row, column = (b.index(as_integer(each, "an offset")) for each in as_tuple(offset, "`offset`", 2))
        corner = row, column
        for axis in range(2):
            check_window(b, source.name, axis, corner[axis], extent[axis], source.shape[axis], "moves")
    regions = tile_region(b, Effect.WRITE, out, extent), tile_region(b, Effect.READ, source, extent, corner)
    if out.dtype.bits == 4:
        for tile in (out, source):
            call.require_whole_bytes(call.tile(tile, "dst" if tile is out else "src"))
        regions = in_bytes(b, regions[0]), in_bytes(b, regions[1])
    tile_operation(b, copies.copy, PipeType.V, [*map(as_bits, regions)])


@FUNCTIONS.add("fillpad")
def fillpad(b: Builder, out: Term, src: Term, *, mode: Term = FillPadMode.NORMAL) -> None:
    """Copy the valid shape of `src`, and fill the rest of `out` with its `pad` value."""
    target = as_instance(out, TileTerm, "the destination of pl.fillpad()")
    source = as_instance(src, TileTerm, "the source of pl.fillpad()")
    if as_instance(mode, FillPadMode, "`mode`") is not FillPadMode.EXPAND and target.shape != source.shape:
        raise InvalidShape(
            f"`{target.name}` and `{source.name}` differ in shape", "use mode=pl.FillPadMode.EXPAND"
        )
    _check_copy(target, source)
    extent = valid_extent(b, source)
    check_fits(b, target, extent, source.shape, "fills")
    whole = tile_region(b, Effect.WRITE, target, (target.shape[0], target.shape[1]))
    regions = map(as_bits, (whole, tile_region(b, Effect.READ, source, extent)))
    tile_operation(b, copies.copy_and_pad, PipeType.V, [*regions, _pad_bits(b, target.dtype, target.pad)])


@FUNCTIONS.add("init_output")
def init_output(b: Builder, tensor: Term, *, offset: Term = 0, size: Term, value: Term = 0) -> None:
    """Fill `size` elements of a tensor, from a flat offset."""
    buffer = as_instance(tensor, TensorTerm, "the first argument of pl.init_output()").buffer(b)
    start, count = (b.index(as_integer(lift(term), "an offset or a size")) for term in (offset, size))
    bits, piece = _bits(b, stored(b, lift(value), buffer.dtype)), _FILL_BYTES // buffer.dtype.size
    with b.repeat(b.add(b.compute(ops.FLOOR_DIVIDE, count, piece), 1)) as index:
        done = b.multiply(index, piece)
        extent = 1, b.compute(ops.MINIMUM, b.subtract(count, done), piece)
        filled = region(b, Effect.WRITE, buffer, b.add(start, done), extent, (0, 1))
        tile_operation(b, copies.fill, PipeType.MTE3, [as_bits(filled), bits])
