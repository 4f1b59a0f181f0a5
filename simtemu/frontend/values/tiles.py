"""Tiles: two-dimensional views of a core's on-chip memory."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

from simtemu.errors import (
    InvalidOperation,
    InvalidShape,
    InvalidTile,
    InvalidType,
    InvalidVal,
    NotSupported,
    OutOfRange,
)
from simtemu.frontend.builder import Builder
from simtemu.frontend.emitter import Integer
from simtemu.frontend.hints import Unit
from simtemu.frontend.terms import Const, Term, as_integer, lift, scalar
from simtemu.frontend.values import fractals
from simtemu.frontend.values.handles import Handle
from simtemu.frontend.values.tensors import Array, Element, known
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.enums import TensorLayout, TilePad
from simtemu.ir.types import UINT32, UINT64, DType
from simtemu.numerics import operations as ops

_UNSET = UINT32.highest


@dataclass(frozen=True)
class TileTerm(Array):
    """A tile. Its valid shape is mutable and shared by all its aliases, so it is in memory, at `valid_at`."""

    noun = "a tile"

    layout: TensorLayout
    pad: TilePad
    valid_at: n.Value
    mutexes: n.Value
    """See `n.Buffer.mutexes`."""
    clipped: tuple[n.Value, ...] = ()
    """A slice's initial valid shape. It is kept as values, since a loop's slices share one `valid_at`."""
    compact: int = 0
    """For the cube's layouts, 1 or 2 if the pitch of a transfer follows the valid shape."""
    has_fixed_tail: bool = False
    """For `Acc`, whether its type fixes fewer valid rows than it has. A move then uses the declared pitch."""
    parent_shape: tuple[Integer, ...] = ()
    """For a slice of a blocked tile, the declared shape of the whole tile."""
    parent_pitch: n.Value | None = None
    """For a slice of a blocked tile, the whole tile's `pitch` when the slice was taken."""

    @property
    def is_slice(self) -> bool:
        return bool(self.clipped)

    @property
    def is_column(self) -> bool:
        """Whether the tile has one column, which makes it DN on the device whatever its declared layout."""
        return not self.is_slice and self.shape[1] == 1 and self.shape[0] != 1

    @property
    def is_blocked(self) -> bool:
        """An NZ tile of one row is contiguous, except in `Acc`, where a product writes whole fractals."""
        is_one_row = self.layout is TensorLayout.NZ and self.shape[0] == 1 and not self.parent_shape
        return self.layout not in fractals.STRIDED_LAYOUTS and (self.space is spaces.ACC or not is_one_row)

    @property
    def block(self) -> int:
        return fractals.block_length(self.dtype, self.space, self.layout)

    def along_lines(self, b: Builder, pair: tuple[Integer, ...]) -> tuple[Integer, Integer]:
        """Convert rows and columns to lines and positions along a line."""
        lines, positions = reversed(pair) if self.layout in fractals.COLUMN_LAYOUTS else pair
        return b.ceil_divide(lines, 2) if self.layout in fractals.SCALE_LAYOUTS else lines, positions

    def pitch(self, b: Builder) -> Integer:
        """The lines in each panel, for an operation that obeys `compact`."""
        declared = self.along_lines(b, self.shape)[0]
        if self.parent_pitch:
            return self.parent_pitch
        if not self.compact or not self.is_blocked or self.space is spaces.MAT:
            return fractals.round_up(b, declared) if self.space is spaces.ACC else declared
        valid = self.along_lines(b, tuple(map(b.index, self.valid_shape(b))))[0]
        return self.compact_pitch(b, b.compute(ops.MINIMUM, valid, declared))

    def compact_pitch(self, b: Builder, lines: Integer) -> Integer:
        """Whole fractals. In UB, `compact=2` adds one line."""
        return b.add(fractals.round_up(b, lines), int(self.compact == 2 and self.space is spaces.UB))

    def offset(self, b: Builder, indices: tuple[Integer, ...]) -> n.Value:
        if self.parent_shape:
            raise NotSupported(
                f"`{self.name}` is a slice of a {self.layout.name} tile, so it cannot be used row by row",
                "transfers, products and vector functions take such a slice; or move it to an ND tile",
            )
        return super().offset(b, indices)

    def element(self, b: Builder, index: Term) -> Element:
        self.check_in_ub("indexed")
        return super().element(b, index)

    def check_in_ub(self, use: str) -> None:
        if self.space is not spaces.UB:
            raise InvalidTile(
                f"`{self.name}` is in {self.space}, so it cannot be {use}", "move it to a tile in Vec"
            )

    def buffer(self, b: Builder) -> n.Buffer:
        return dataclasses.replace(super().buffer(b), mutexes=self.mutexes)

    def _valid(self, b: Builder) -> n.Buffer:
        return n.Buffer("valid_shape", spaces.PRIVATE, UINT32, self.valid_at, b.index(2))

    def valid_shape(self, b: Builder) -> tuple[n.Value, n.Value]:
        lengths = [b.load(self._valid(b), axis) for axis in range(2)]
        for axis, own in enumerate(self.clipped):
            lengths[axis] = b.select(b.compute(ops.EQUAL, lengths[axis], _UNSET), own, lengths[axis])
        return lengths[0], lengths[1]

    def set_valid_shape(self, b: Builder, rows: Integer, columns: Integer) -> None:
        for axis, length in enumerate((rows, columns)):
            b.store(self._valid(b), axis, b.convert(b.index(length), UINT32))

    def attribute(self, b: Builder, name: str) -> Term:
        if name == "valid_shape":
            return tuple(map(scalar, self.valid_shape(b)))
        if name == "shape":
            raise InvalidShape("only tensors have `.shape`", "a tile has `.valid_shape`")
        return super().attribute(b, name)

    def plus(self, b: Builder, other: Term) -> TileAddress:
        if isinstance(other, TileTerm) and b.unit is Unit.OUTER:
            raise InvalidType("tiles have no operators", "use pl.add(out, a, b)")
        return TileAddress(self, b.index(0)).plus(b, other)

    def subscript(self, b: Builder, index: Term) -> Term:
        parts = index if isinstance(index, tuple) else (index,)
        if not any(isinstance(part, slice) for part in parts):
            return super().subscript(b, index)
        if b.unit is Unit.SIMT:
            raise InvalidOperation("SIMT code cannot slice a tile", "index its elements")
        if b.unit is Unit.SIMD:
            raise NotSupported(
                "a vector function cannot slice a tile", "slice it in the kernel, or add an offset"
            )
        if len(parts) != 2 or not all(isinstance(part, slice) for part in parts):
            raise InvalidShape("a slice of a tile has a range for each of its two axes", "tile[r0:r1, c0:c1]")
        if self.layout in fractals.SCALE_LAYOUTS:
            raise NotSupported(f"a {self.layout.name} tile cannot be sliced", "pl.move takes an offset")
        return self._slice(b, parts)

    def _slice(self, b: Builder, parts: tuple[slice, slice]) -> TileTerm:
        starts, shape, valid = [], [], []
        for part, length, in_use in zip(parts, self.shape, self.valid_shape(b), strict=True):
            if part.step is not None and part.step != lift(1):
                raise NotSupported("a slice of a tile has step 1", "leave the step out")
            start, stop = (
                _bound(b, part.start, 0),
                b.compute(ops.MINIMUM, _bound(b, part.stop, length), length),
            )
            if isinstance(start, n.Constant) and isinstance(stop, n.Constant) and start.value >= stop.value:
                raise OutOfRange(
                    f"this slice of `{self.name}`, {self.describe()}, is empty",
                    "its start must be below its stop",
                )
            outside = b.compute(ops.GREATER, b.convert(start, UINT64), b.convert(b.index(length), UINT64))
            b.fault_if(
                outside, "out-of-bounds", f"slices `{self.name}` from ", start, f", outside {self.describe()}"
            )
            starts.append(start)
            shape.append(known(b.compute(ops.MAXIMUM, b.subtract(stop, start), 0)))
            end = b.compute(ops.MINIMUM, stop, b.index(in_use))
            valid.append(b.compute(ops.MAXIMUM, b.subtract(end, start), 0))
        parent, skipped = self._locate(b, tuple(starts))
        view = dataclasses.replace(
            parent,
            address=b.add(self.address, byte_count(b, skipped, self.dtype)),
            size=b.compute(ops.MAXIMUM, b.subtract(self.size, skipped), 0),  # A value, so that slices merge.
            shape=tuple(shape),
            valid_at=b.private("valid_shape", UINT32, 2).address,
            clipped=tuple(b.convert(length, UINT32) for length in valid),
        )
        view.set_valid_shape(b, _UNSET, _UNSET)
        return view

    def _locate(self, b: Builder, corner: tuple[Integer, ...]) -> tuple[TileTerm, n.Value]:
        """This tile with the layout that its slices inherit, and the offset of a slice's first element."""
        if not self.is_blocked:
            return self, self.offset(b, corner)
        pitch, (line, position) = b.index(self.pitch(b)), self.along_lines(b, corner)
        fractals.check_aligned(b, self.name, position, self.block)
        if self.space not in (spaces.UB, spaces.MAT):  # Only these two can be written at any line.
            fractals.check_aligned(b, self.name, line, fractals.FRACTAL_LINES)
        parent = dataclasses.replace(self, parent_shape=self.parent_shape or self.shape, parent_pitch=pitch)
        return parent, b.multiply(fractals.block_number(b, (line, position), pitch, self.block), self.block)


@dataclass(frozen=True)
class TileAddress(Handle):
    """`tile + n`, for vector functions. The offset is INT64, and counts elements."""

    noun = "an address in a tile"

    tile: TileTerm
    offset: n.Value

    def plus(self, b: Builder, other: Term) -> TileAddress:
        return TileAddress(self.tile, b.add(self.offset, b.index(as_integer(other, "an offset into a tile"))))


def _bound(b: Builder, term: Term, default: Integer) -> n.Value:
    if term is None:
        return b.index(default)
    number = as_integer(term, "the bound of a slice")
    if isinstance(number, Const) and number.value < 0:
        raise InvalidVal("the bounds of a slice cannot be negative", "bounds never count from the end")
    return b.index(number)


def byte_count(b: Builder, elements: Integer, dtype: DType) -> n.Value:
    return (
        b.compute(ops.FLOOR_DIVIDE, b.index(elements), 2)
        if dtype.bits == 4
        else b.multiply(elements, dtype.size)
    )
