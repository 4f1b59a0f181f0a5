"""Moving data between tensors and tiles that are ND or DN. Transfers copy bits, over the valid shape."""

from __future__ import annotations

from simtemu.errors import InvalidShape, InvalidTile, NotSupported
from simtemu.frontend.builder import Builder
from simtemu.frontend.functions import FunctionTable
from simtemu.frontend.outer import windows
from simtemu.frontend.outer.regions import (
    Pair,
    as_bits,
    check_fits,
    check_inside,
    in_bytes,
    is_larger,
    region,
    tile_operation,
    tile_region,
    valid_extent,
)
from simtemu.frontend.outer.tile_operations import rearranging
from simtemu.frontend.outer.tile_operations.operands import TileCall
from simtemu.frontend.outer.windows import check_widths
from simtemu.frontend.terms import Term, as_instance, as_integer, lift
from simtemu.frontend.values.scalars import stored
from simtemu.frontend.values.tensors import TensorTerm
from simtemu.frontend.values.tiles import TileTerm
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.enums import FillPadMode, PipeType, TensorLayout, TilePad
from simtemu.ir.nodes import Effect
from simtemu.ir.types import BOOL, FLOATS, INT8, INT32, PUBLIC, UINT8, DType, integer
from simtemu.numerics import operations as ops
from simtemu.numerics.tiles import copies

FUNCTIONS = FunctionTable()

_INSERTED = (
    *FLOATS,
    INT8,
    INT32,
    *(each for each in PUBLIC if each.kind == "storage" and "INT" not in each.name),
)
_BURST_BYTES = 32
"""The device moves rows in pieces of this size."""
_FILL_BYTES = 1 << 16
"""`init_output` fills a tensor in pieces of this size, so that a timeout can stop it between two."""


def _regions(
    b: Builder, effect: Effect, tensor: TensorTerm, tile: TileTerm, offsets: Term, order: Term, in_tiles: bool
) -> tuple[n.Region, n.Region]:
    """The tensor's part of a transfer, on which it has this effect, and the tile's part."""
    check_widths(tile, tensor)
    storing = effect is not Effect.READ
    axes, extent = windows.axes_of(tensor, tile, order, storing), valid_extent(b, tile)
    corner = windows.corner_of(b, tensor, tile, offsets, axes if in_tiles else ())
    there = windows.window(b, effect, tensor, tile, axes, corner, extent)
    here = tile_region(b, Effect.READ if storing else Effect.WRITE, tile, extent)
    return windows.in_bytes_if_packed(b, tile, there), windows.in_bytes_if_packed(b, tile, here)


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


def load(b: Builder, tile: TileTerm, tensor: TensorTerm, offsets: Term, order: Term, in_tiles: bool) -> None:
    is_dn = tile.layout is TensorLayout.DN or tile.is_column
    pitch = tile.shape[0] if tile.is_column else tile.strides[is_dn]
    assert isinstance(pitch, int), "a tile's pitch is declared"
    is_ragged = pitch * (8 if tile.dtype is BOOL else tile.dtype.bits) % (8 * _BURST_BYTES)
    if is_ragged and tile.space is spaces.UB:
        raise InvalidTile(
            f"a load needs each {'column' if is_dn else 'row'} of `{tile.name}`, {tile.describe()}, "
            f"to be a multiple of {_BURST_BYTES} bytes",
            "make the tile wider, and give it a smaller valid shape",
        )
    there, here = map(as_bits, _regions(b, Effect.READ, tensor, tile, offsets, order, in_tiles))
    if tile.pad is TilePad.null or tile.is_slice or tile.space is not spaces.UB:
        tile_operation(b, copies.copy, PipeType.MTE2, [here, there])
        return
    # The device pads the last burst of each row, or of each column of a DN tile.
    burst, (rows, columns) = _BURST_BYTES // tile.dtype.size, here.extent
    padded = b.multiply(b.ceil_divide(rows if is_dn else columns, burst), burst)
    here.extent = (padded, columns) if is_dn else (rows, padded)
    tile_operation(b, copies.copy_and_pad, PipeType.MTE2, [here, there, _pad_bits(b, tile.dtype, tile.pad)])


def store(
    b: Builder, effect: Effect, tensor: TensorTerm, tile: TileTerm, offsets: Term, order: Term, in_tiles: bool
) -> None:
    windows.emit_store(b, *_regions(b, effect, tensor, tile, offsets, order, in_tiles))


def _check_copy(out: TileTerm, source: TileTerm) -> None:
    check_widths(out, source)
    if out.dtype.bits == 4:
        raise NotSupported(
            f"copying a tile of {out.dtype} is not supported by simtemu", "reinterpret it as UINT8"
        )


def insert(b: Builder, out: TileTerm, source: TileTerm, corner: Pair) -> None:
    rearranging.insert(TileCall(b, "insert", _INSERTED), out, source, corner)


def move(b: Builder, out: TileTerm, source: TileTerm, corner: Pair | None) -> None:
    check_widths(out, source)
    call = TileCall(b, "move", ())
    if corner is not None and is_larger(out.shape, source.shape) and not is_larger(source.shape, out.shape):
        return rearranging.insert(call, out, source, corner)
    extent = valid_extent(b, out)
    if corner is None:
        rows, columns = (
            b.compute(ops.MINIMUM, *pair) for pair in zip(extent, valid_extent(b, source), strict=True)
        )
        extent, corner = (rows, columns), (0, 0)
    else:
        check_inside(b, source, corner, extent, "moves")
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
    for tile in (target, source):
        tile.check_in_ub("used by pl.fillpad()")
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
