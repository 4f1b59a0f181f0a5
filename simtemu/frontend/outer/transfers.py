"""Moving data between tensors and tiles. Transfers copy bits, over the tile's valid shape."""

from __future__ import annotations

import dataclasses
from typing import Any

from simtemu.errors import InvalidArgument, InvalidShape, InvalidTile, InvalidType, InvalidVal, NotSupported
from simtemu.frontend.builder import Builder, Integer
from simtemu.frontend.functions import builtin
from simtemu.frontend.outer.allocation import ALIGNMENT
from simtemu.frontend.outer.pointers import room
from simtemu.frontend.outer.regions import Pair, Region, check_window, each_element, readable, valid_extent
from simtemu.frontend.scalars import stored
from simtemu.frontend.tensors import Array, Element, Tensor, known
from simtemu.frontend.terms import (
    Const,
    Scalar,
    as_computable,
    as_constant,
    as_instance,
    as_integer,
    as_tuple,
    lift,
)
from simtemu.frontend.tiles import Tile
from simtemu.ir import nodes as n
from simtemu.ir.enums import AtomicType, FillPadMode, TensorLayout, TilePad
from simtemu.ir.types import BOOL, INT64, UINT8, DType


def _refuse_cube(options: dict[str, Any]) -> None:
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


def _axes(tensor: Tensor, order: Any, storing: bool) -> tuple[int, int]:
    """The tensor's axes for the tile's rows and columns. A tensor with one axis has none for the rows: -1."""
    rank = len(tensor.shape)
    if order is None:
        return rank - 2, rank - 1
    chosen = [
        as_constant(axis, "an axis in `order`", 0, rank - 1)
        for axis in as_tuple(order, "`order`", min(rank, 2))
    ]
    down, across = [-1, *chosen][-2:]
    if down == across or (storing and down > across):
        raise InvalidVal(f"`order` cannot be {chosen}", "its axes differ, and only a load can transpose")
    return down, across


def _window(
    b: Builder, tensor: Tensor, tile: Tile, offsets: Any, order: Any, *, storing: bool, in_tiles: bool
) -> tuple[Region, Region, Pair]:
    """The tensor's part and the tile's, and their extent, all checked."""
    _check_widths(tile, tensor)
    axes, extent = _axes(tensor, order, storing), valid_extent(b, tile)
    if tile.is_column and len(tensor.shape) == 1 and tile.shape[0] != 1:
        axes = 0, -1
    starts: list[Integer] = []
    for axis, term in enumerate(as_tuple(offsets, f"the offsets into `{tensor.name}`", len(tensor.shape))):
        number = as_integer(term, "an offset")
        if isinstance(number, Const) and number.value < 0:
            raise InvalidVal(f"the offset {number.value} is negative", "offsets never count from the end")
        scale = tile.shape[axes.index(axis)] if in_tiles and axis in axes else 1
        starts.append(b.multiply(b.index(number), scale))

    steps = [tensor.strides[axis] if axis >= 0 else 0 for axis in axes]
    row_step, column_step = map(b.get, tensor.transfer_strides)
    restrided = b.compute("greater_equal", row_step, 0)
    is_flat = restrided
    if tile.is_column and tile.shape[0] != 1 and steps[0] != 1:
        is_flat = n.Constant(BOOL, True)
        if isinstance(steps[0], int):
            b.warn(
                f"`{tile.name}` has one column, so it moves consecutive elements of `{tensor.name}`, "
                "not a column of it",
                "use a tensor of shape [rows, 1], or a tile whose rows are 32 bytes",
            )
    # With other steps than the tensor's own, only the flat addresses need lie inside it.
    with b.when(b.apply("arithmetic.invert", BOOL, is_flat)):
        for axis, (start, length) in enumerate(zip(starts, tensor.shape, strict=True)):
            count = extent[axes.index(axis)] if axis in axes else 1
            check_window(b, tensor.name, axis, start, count, length, "stores to" if storing else "loads")
        if axes[0] < 0:
            text = "moves ", b.index(extent[0]), f" rows of `{tile.name}`, but `{tensor.name}` has one axis"
            b.fault_if(b.compute("greater", extent[0], 1), "out-of-bounds", *text)
    given = row_step, column_step if tile.layout is TensorLayout.DN else b.index(1)
    down, across = (b.select(restrided, *pair) for pair in zip(given, steps, strict=True))
    tensor = dataclasses.replace(tensor, size=b.select(restrided, room(b, tensor), tensor.size))
    there = Region(
        tensor.buffer(b),
        tensor.offset(b, tuple(starts)),
        (1, 0) if tile.is_column and tile.shape[0] != 1 else (down, across),
    )
    here = Region.of(b, tile)
    if tile.dtype.bits == 4:
        return _in_bytes(b, there), _in_bytes(b, here), (extent[0], _half(b, b.add(extent[1], 1)))
    return there, here, extent


def _half(b: Builder, count: Integer) -> n.Value:
    return b.compute("floor_divide", b.index(count), 2)


def _in_bytes(b: Builder, region: Region) -> Region:
    return Region(region.buffer, _half(b, region.start), (_half(b, region.strides[0]), 1))


def _pad_value(b: Builder, dtype: DType, pad: TilePad) -> n.Value:
    if pad in (TilePad.null, TilePad.zero) or dtype.kind == "storage":
        return n.Constant(UINT8 if dtype.bits == 4 else dtype, 0)
    low, high = (float("-inf"), float("inf")) if dtype.is_float else (dtype.lowest, dtype.highest)
    return stored(b, lift(high if pad is TilePad.max else low), dtype)


def _load(b: Builder, tile: Any, tensor: Any, offsets: Any, order: Any, in_tiles: bool) -> None:
    as_instance(tile, Tile, "the destination of a load")
    as_instance(tensor, Tensor, "the source of a load")
    dense_axis = 1 if tile.layout is TensorLayout.ND and not tile.is_column else 0
    line = tile.shape[0] if tile.is_column else tile.strides[1 - dense_axis]
    if (line // 2 if tile.dtype.bits == 4 else line * tile.dtype.size) % ALIGNMENT:
        kind = "row" if dense_axis else "column"
        hint = "make the tile wider, and give it a smaller valid shape"
        raise InvalidTile(
            f"a load needs each {kind} of `{tile.name}`, {tile.describe()}, to be a multiple of 32 bytes",
            hint,
        )
    there, here, extent = _window(b, tensor, tile, offsets, order, storing=False, in_tiles=in_tiles)
    with each_element(b, extent, tile.layout) as at:
        here.store(b, at, there.retyped(here.buffer.dtype).load(b, at))
    if tile.pad is not TilePad.null and not tile.is_slice:
        # The device moves whole 32-byte pieces, and pads the last of each line.
        rest = list(extent)
        rest[dense_axis] = b.compute(
            "modulo", b.compute("subtract", 0, extent[dense_axis]), ALIGNMENT // tile.dtype.size
        )
        padding, value = (
            dataclasses.replace(here, start=extent[dense_axis]),
            _pad_value(b, tile.dtype, tile.pad),
        )
        with each_element(b, (rest[0], rest[1]), tile.layout) as at:
            padding.store(b, at, value)


def _store(b: Builder, tensor: Any, tile: Any, offsets: Any, order: Any, atomic: Any, in_tiles: bool) -> None:
    as_instance(tensor, Tensor, "the destination of a store")
    as_instance(tile, Tile, "the source of a store")
    there, here, extent = _window(b, tensor, tile, offsets, order, storing=True, in_tiles=in_tiles)
    adding = as_instance(atomic, AtomicType, "`atomic`") is AtomicType.AtomicAdd
    if adding and not (tensor.dtype.is_integer or tensor.dtype.is_float):
        raise NotSupported(
            f"an atomic store cannot add {tensor.dtype}", "accumulate in FP32 or an integer type"
        )
    with each_element(b, extent, tile.layout) as at:
        value = here.retyped(there.buffer.dtype).load(b, at)
        if adding:
            b.emit(n.Atomic(value.dtype, "add", (value,), buffer=there.buffer, offset=there.offset(b, at)))
        else:
            there.store(b, at, value)


@builtin("pl.load")
def load(b: Builder, tile: Any, tensor: Any, offsets: Any, *, order: Any = None) -> None:
    """Fill a tile's valid shape from a tensor, starting at `offsets`. `order` names the tensor's two axes."""
    _load(b, tile, tensor, offsets, order, in_tiles=False)


@builtin("pl.load_tile")
def load_tile(b: Builder, tile: Any, tensor: Any, tile_offsets: Any, *, order: Any = None) -> None:
    """As `pl.load`, with the offsets of the two tile axes counted in whole tiles."""
    _load(b, tile, tensor, tile_offsets, order, in_tiles=True)


@builtin("pl.store")
def store(
    b: Builder,
    tensor: Any,
    tile: Any,
    offsets: Any,
    *,
    order: Any = None,
    atomic: Any = AtomicType.AtomicNone,
    **cube: Any,
) -> None:
    """Write a tile's valid shape to a tensor, or with `AtomicAdd` add it."""
    _refuse_cube(cube)
    _store(b, tensor, tile, offsets, order, atomic, in_tiles=False)


@builtin("pl.store_tile")
def store_tile(
    b: Builder,
    tensor: Any,
    tile: Any,
    tile_offsets: Any,
    *,
    order: Any = None,
    atomic: Any = AtomicType.AtomicNone,
    **cube: Any,
) -> None:
    """As `pl.store`, with the offsets of the two tile axes counted in whole tiles."""
    _refuse_cube(cube)
    _store(b, tensor, tile, tile_offsets, order, atomic, in_tiles=True)


def _copy(b: Builder, out: Any, source: Any, extent: Pair, start: Pair = (0, 0)) -> None:
    _check_widths(out, source)
    if out.dtype.bits == 4:
        raise NotSupported(
            f"copying a tile of {out.dtype} is not supported by simtemu", "reinterpret it as UINT8"
        )
    there, here = readable(b, source, extent, out, start), Region.of(b, out)
    with each_element(b, extent, out.layout) as at:
        here.retyped(there.buffer.dtype).store(b, at, there.load(b, at))


@builtin("pl.move")
def move(b: Builder, dst: Any, src: Any, offset: Any = None, **cube: Any) -> None:
    """Copy a tile. `offset` picks a window of a larger source."""
    _refuse_cube(cube)
    extent = valid_extent(b, as_instance(dst, Tile, "the destination of pl.move()"))
    source: Tile = as_instance(src, Tile, "the source of pl.move()")
    start: Pair = (0, 0)
    if offset is None:
        rows, columns = (
            b.compute("minimum", *pair) for pair in zip(extent, valid_extent(b, source), strict=True)
        )
        extent = rows, columns
    else:
        row, column = (b.index(as_integer(each, "an offset")) for each in as_tuple(offset, "`offset`", 2))
        start = row, column
        for axis in range(2):
            check_window(b, source.name, axis, start[axis], extent[axis], source.shape[axis], "moves")
    _copy(b, dst, source, extent, start)


@builtin("pl.fillpad")
def fillpad(b: Builder, out: Any, src: Any, *, mode: Any = FillPadMode.NORMAL) -> None:
    """Copy the valid shape of `src`, and fill the rest of `out` with its `pad` value."""
    as_instance(out, Tile, "the destination of pl.fillpad()")
    extent = valid_extent(b, as_instance(src, Tile, "the source of pl.fillpad()"))
    if as_instance(mode, FillPadMode, "`mode`") is not FillPadMode.EXPAND and out.shape != src.shape:
        raise InvalidShape(f"`{out.name}` and `{src.name}` differ in shape", "use mode=pl.FillPadMode.EXPAND")
    for axis in range(2):
        check_window(b, out.name, axis, 0, extent[axis], out.shape[axis], "fills")
    _copy(b, out, src, extent)
    here, value = Region.of(b, out), _pad_value(b, out.dtype, out.pad)
    with (
        each_element(b, out.shape, out.layout) as at,
        b.when(
            b.compute("bit_or", *(b.compute("greater_equal", at[axis], extent[axis]) for axis in range(2)))
        ),
    ):
        here.store(b, at, value)


def _flat(b: Builder, container: Any, offset: Any) -> Element:
    array: Array = as_instance(container, Array, "the first argument")
    as_computable(array.dtype, "an element in outer code")
    number = as_integer(offset, "a flat offset")
    if isinstance(number, Const):
        size = known(b.index(array.size))
        as_constant(number, "the offset", 0, size - 1 if isinstance(size, int) and size else INT64.highest)
    return Element(array.buffer(b), b.index(number))


@builtin("pl.getval")
def getval(b: Builder, container: Any, offset: Any) -> Scalar:
    """One element of a tile or a tensor, by its flat offset."""
    value: Scalar = _flat(b, container, offset).load(b)
    return value


@builtin("pl.setval")
def setval(b: Builder, container: Any, offset: Any, value: Any) -> None:
    """Store one element of a tile or a tensor, by its flat offset."""
    element = _flat(b, container, offset)
    element.store(b, stored(b, value, element.buffer.dtype))


@builtin("pl.init_output")
def init_output(b: Builder, tensor: Any, *, offset: Any = 0, size: Any, value: Any = 0) -> None:
    """Fill `size` elements of a tensor, from a flat offset."""
    buffer = as_instance(tensor, Tensor, "the first argument of pl.init_output()").buffer(b)
    start, count = (b.index(as_integer(lift(term), "an offset or a size")) for term in (offset, size))
    filling = stored(b, lift(value), buffer.dtype)
    with b.repeat(count, independent=True) as index:
        b.store(buffer, b.add(start, index), filling)


@builtin("pl.dump_data")
def dump_data(
    b: Builder,
    data: Any,
    offsets: Any = None,
    shapes: Any = None,
    *,
    workspace: Any = None,
    loc: Any = False,
    flag: Any = None,
) -> None:
    """Print a tensor or a tile, or the window of it that `offsets` and `shapes` give."""
    array: Array = as_instance(data, Array, "the first argument of pl.dump_data()")
    if (offsets is None) != (shapes is None):
        raise InvalidArgument(
            "pl.dump_data() takes both `offsets` and `shapes`, or neither",
            "a window needs its start and its size",
        )
    rank = len(array.shape)
    starts: list[Integer] = [0] * rank
    counts: list[Integer] = list(valid_extent(b, array) if isinstance(array, Tile) else array.shape)
    if offsets is not None:
        starts = [b.index(as_integer(each, "an offset")) for each in as_tuple(offsets, "`offsets`", rank)]
        counts = [b.index(as_integer(each, "a length")) for each in as_tuple(shapes, "`shapes`", rank)]
    place = f"[{b.at}] " if isinstance(loc, Const) and loc.value else ""
    b.emit(
        n.Print((f"{flag}\n" if isinstance(flag, str) else "", f"{place}{array.name}: {array.describe()}\n"))
    )

    def rows(indices: tuple[Integer, ...]) -> None:
        with b.repeat(counts[len(indices)]) as index:
            inner = (*indices, b.add(starts[len(indices)], index))
            if len(inner) < rank:
                rows(inner)
            else:
                offset = array.offset(b, inner)
                b.emit(
                    n.Print(
                        (
                            " ",
                            n.Field(
                                b.load(array.buffer(b), _half(b, offset) if array.dtype.bits == 4 else offset)
                            ),
                        )
                    )
                )
        if len(indices) == rank - 1:
            b.emit(n.Print(("\n",)))

    rows(())
