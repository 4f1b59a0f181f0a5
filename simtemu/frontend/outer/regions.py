"""Rectangles of elements, and the loops over them that transfers and tile operations are made of."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from simtemu.frontend.builder import Builder, Integer
from simtemu.frontend.tiles import UB_SIZE, Tile
from simtemu.ir import nodes as n
from simtemu.ir.enums import TensorLayout
from simtemu.ir.types import UINT64, DType

Pair = tuple[Integer, Integer]


@dataclass(frozen=True)
class Region:
    """Element `[row, column]` is at `start + row * strides[0] + column * strides[1]` of the buffer."""

    buffer: n.Buffer
    start: Integer
    strides: Pair

    @staticmethod
    def of(b: Builder, tile: Tile) -> Region:
        return Region(tile.buffer(b), 0, (tile.strides[0], tile.strides[1]))

    def offset(self, b: Builder, at: Pair) -> n.Value:
        down, across = (b.multiply(index, stride) for index, stride in zip(at, self.strides, strict=True))
        return b.add(b.add(self.start, down), across)

    def load(self, b: Builder, at: Pair) -> n.Value:
        return b.load(self.buffer, self.offset(b, at))

    def store(self, b: Builder, at: Pair, value: n.Value) -> None:
        b.store(self.buffer, self.offset(b, at), value)

    def retyped(self, dtype: DType) -> Region:
        return dataclasses.replace(self, buffer=dataclasses.replace(self.buffer, dtype=dtype))


def valid_extent(b: Builder, tile: Tile) -> Pair:
    """A tile's valid shape. Clamping it tells the lowering how short the loops are."""
    rows, columns = (
        b.compute("minimum", b.index(used), length)
        for used, length in zip(tile.valid_shape(b), tile.shape, strict=True)
    )
    return rows, columns


@contextmanager
def each_element(b: Builder, extent: Pair, layout: TensorLayout = TensorLayout.ND) -> Iterator[Pair]:
    """Loop over a rectangle. Along the axis that is dense in this layout, 32 elements go at a time."""
    outer, inner = extent if layout is TensorLayout.ND else extent[::-1]
    with b.using(needed=None), b.repeat(outer) as line, b.repeat(inner, independent=True) as place:
        yield (line, place) if layout is TensorLayout.ND else (place, line)


def check_window(
    b: Builder, name: str, axis: int, start: Integer, count: Integer, length: Integer, verb: str
) -> None:
    """Fault if `count` elements from `start` pass the end of an axis. The device would not clip them."""
    first, limit = b.convert(b.index(start), UINT64), b.convert(b.index(length), UINT64)
    end = b.add(start, count)
    moves_any = b.compute("greater", count, 0)
    text: tuple[Any, ...] = (
        f"{verb} ",
        b.index(start),
        ":",
        end,
        f" on axis {axis} of `{name}`, whose length is ",
        b.index(length),
    )
    for outside, hint in (
        (b.compute("greater_equal", first, limit), "check the offset, and the number of blocks"),
        (
            b.compute("greater", end, length),
            "tails are not clipped: use pl.set_validshape for the last, shorter piece",
        ),
    ):
        b.fault_if(b.compute("bit_and", outside, moves_any), "out-of-bounds", *text, hint=hint)


def _bytes(tile: Tile) -> tuple[int, int]:
    """The part of the unified buffer in which a tile may lie."""
    starts = list(_possible(tile.address))
    if None in starts or not isinstance(tile.size, int):
        return 0, UB_SIZE
    return min(starts), max(starts) + tile.size * tile.dtype.size


def _possible(address: n.Value) -> Iterator[Any]:
    pending = [address]
    while pending:
        value = pending.pop()
        if isinstance(value, n.Apply) and value.routine == "arithmetic.select":
            pending += value.inputs[1:]
        else:
            yield value.value if isinstance(value, n.Constant) else None


def readable(
    b: Builder, tile: Tile, extent: Pair, out: Tile, start: Pair = (0, 0), packed: bool = False
) -> Region:
    """A tile's elements from `start`, copied aside first if writing `out` could change them too early.

    If one of the two is a `packed` mask, their elements do not pair up one to one.
    """
    region = dataclasses.replace(Region.of(b, tile), start=tile.offset(b, start))
    (low, high), (out_low, out_high) = _bytes(tile), _bytes(out)
    fixed = isinstance(tile.address, n.Constant) and isinstance(out.address, n.Constant)
    same_place = tile.address is out.address or (
        fixed and list(_possible(tile.address)) == list(_possible(out.address))
    )
    in_step = (
        same_place and start == (0, 0) and (tile.strides, tile.dtype.size) == (out.strides, out.dtype.size)
    )
    if (in_step and not packed) or high <= out_low or out_high <= low:
        return region
    size = tile.size if isinstance(tile.size, int) else UB_SIZE // tile.dtype.size
    copy = Region(b.private(tile.name, region.buffer.dtype, size), 0, region.strides)
    with each_element(b, extent, tile.layout) as at:
        copy.store(b, at, region.load(b, at))
    return copy
