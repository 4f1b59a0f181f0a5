"""The regions that transfers and tile operations touch, and the node that holds them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from simtemu.frontend.builder import Builder
from simtemu.frontend.emitter import Integer
from simtemu.frontend.values.tensors import known
from simtemu.frontend.values.tiles import TileTerm
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.enums import PipeType
from simtemu.ir.operations import Operation, Routine, operation_of
from simtemu.ir.types import INT32, integer
from simtemu.numerics import operations as ops

Pair = tuple[Integer, Integer]

_WINDOW_HINT = (
    "check the offset, and the number of blocks. Tails are not clipped: "
    "use pl.set_validshape for the last, shorter piece"
)


def valid_extent(b: Builder, tile: TileTerm) -> Pair:
    """A tile's valid shape. One that passes the declared shape is harmless until it is used, which is now."""
    lengths = [b.index(used) for used in tile.valid_shape(b)]
    for axis, (used, length) in (
        enumerate(zip(lengths, tile.shape, strict=True)) if b.core.sets_shapes else ()
    ):
        text = (
            f"uses `{tile.name}` with a valid length of ",
            b.convert(used, INT32),
            f" on axis {axis}, but it is {tile.describe()}",
        )
        b.fault_if(
            b.compute(ops.GREATER, used, length),
            "out-of-bounds",
            *text,
            hint="see the last pl.set_validshape of it",
        )
    # The clamp changes nothing, but lets range analysis drop bounds checks.
    rows, columns = (b.compute(ops.MINIMUM, *pair) for pair in zip(lengths, tile.shape, strict=True))
    return rows, columns


def region(
    b: Builder, effect: n.Effect, buffer: n.Buffer, start: Integer, extent: Pair, strides: Pair
) -> n.Region:
    (rows, columns), (down, across) = map(b.index, extent), map(b.index, strides)
    return n.Region(
        buffer.dtype, (rows, columns), (down, across), effect=effect, buffer=buffer, offset=b.index(start)
    )


def tile_region(
    b: Builder, effect: n.Effect, tile: TileTerm, extent: Pair, corner: Pair = (0, 0)
) -> n.Region:
    strides = (1, tile.shape[0]) if tile.is_column else (tile.strides[0], tile.strides[1])
    return region(b, effect, tile.buffer(b), tile.offset(b, corner), extent, strides)


def scratch_of(b: Builder, tile: TileTerm) -> n.Buffer:
    """What the device may overwrite of a `tmp`. A slice has gaps, so only its first row counts."""
    buffer = tile.buffer(b)
    return replace(buffer, size=b.index(tile.shape[1])) if tile.is_slice else buffer


def as_bits(operand: n.Region, is_elementwise: bool = True) -> n.Region:
    """For a routine that only moves elements. Seen as unsigned integers, all dtypes of a width share it."""
    operand.dtype, operand.is_elementwise = integer(8 * operand.dtype.size), is_elementwise
    return operand


def in_bytes(b: Builder, nibbles: n.Region) -> n.Region:
    """The bytes that hold a row-major region of 4-bit elements."""
    start, pitch = (b.compute(ops.FLOOR_DIVIDE, each, 2) for each in (nibbles.offset, nibbles.strides[0]))
    extent = nibbles.extent[0], b.ceil_divide(nibbles.extent[1], 2)
    return region(b, nibbles.effect, nibbles.buffer, start, extent, (pitch, 1))


def tile_operation(
    b: Builder,
    routine: Operation | Routine,
    pipe: PipeType,
    arguments: Sequence[n.Region | n.Value],
    **options: object,
) -> n.TileOperation:
    order = "".join("r" if isinstance(each, n.Region) else "s" for each in arguments)
    scalars = tuple(each for each in arguments if isinstance(each, n.Value))
    node = n.TileOperation(operation_of(routine), pipe, order, scalars, options)
    to_mat = any(isinstance(each, n.Region) and each.buffer.space is spaces.MAT for each in arguments)
    on_cube = pipe in (PipeType.MTE1, PipeType.M, PipeType.FIX) or (pipe is PipeType.MTE2 and to_mat)
    if b.core.runs("cube" if on_cube else "vector"):
        b.emit(node)
    with b.into(node.body):
        for each in arguments:
            if isinstance(each, n.Region):
                b.emit(each)
    return node


def check_window(
    b: Builder, name: str, axis: int, start: Integer, count: Integer, length: Integer, verb: str
) -> None:
    """Fault if `count` elements from `start` pass an end of an axis. The device would not clip them."""
    outside = b.compute(
        ops.BIT_OR, b.compute(ops.LESS, start, 0), b.compute(ops.GREATER, start, b.subtract(length, count))
    )
    with b.when(b.compute(ops.BIT_AND, outside, b.compute(ops.GREATER, count, 0))):
        window = f"{verb} ", b.index(start), ":", b.add(start, count)
        limit = f" on axis {axis} of `{name}`, whose length is ", b.index(length)
        b.fault("out-of-bounds", *window, *limit, hint=_WINDOW_HINT)


def check_inside(b: Builder, tile: TileTerm, corner: Pair, extent: Pair, verb: str) -> None:
    """Fault if a window passes the tile's declared shape."""
    for axis in range(2):
        check_window(b, tile.name, axis, corner[axis], extent[axis], tile.shape[axis], verb)


def is_larger(one: Sequence[Integer], other: Sequence[Integer]) -> bool:
    """Whether one shape is known to exceed the other on some axis."""
    return any(isinstance(a, int) and isinstance(c, int) and a > c for a, c in zip(one, other, strict=True))


def check_fits(b: Builder, tile: TileTerm, extent: Pair, largest: Sequence[Integer], verb: str) -> None:
    """Fault if an extent, which is at most `largest`, passes the tile's physical shape."""
    for axis, (count, most, length) in enumerate(zip(extent, largest, tile.shape, strict=True)):
        most = known(b.index(most))
        if not (most is length or (isinstance(most, int) and isinstance(length, int) and most <= length)):
            check_window(b, tile.name, axis, 0, count, length, verb)
