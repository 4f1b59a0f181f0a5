"""Tensors and pointers, and access to one element of a tensor or a tile."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

from simtemu.errors import InvalidShape, InvalidVal, NotSupported, OutOfRange
from simtemu.frontend.builder import Builder
from simtemu.frontend.emitter import Integer
from simtemu.frontend.hints import Unit
from simtemu.frontend.terms import (
    Const,
    NamedTupleTerm,
    ScalarTerm,
    ShapeTuple,
    Term,
    as_computable,
    as_integer,
    scalar,
)
from simtemu.frontend.values.handles import Handle, Named
from simtemu.frontend.values.scalars import stored
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.enums import TensorLayout
from simtemu.ir.program import same_value
from simtemu.ir.types import INT64, UINT8, DType
from simtemu.numerics import operations as ops


@dataclass(frozen=True)
class Array(Named):
    """A tensor or a tile. `size` is the number of elements that an access may reach from `address`."""

    noun = "a tensor or a tile"

    dtype: DType
    space: spaces.Space
    address: n.Value
    size: Integer
    shape: tuple[Integer, ...]
    strides: tuple[Integer, ...]

    def describe(self) -> str:
        shape = ", ".join(str(length) if isinstance(length, int) else "?" for length in self.shape)
        return f"{self.noun} [{shape}] of {self.dtype}"

    def buffer(self, b: Builder) -> n.Buffer:
        """The IR buffer of the array's elements, or of its bytes for a 4-bit dtype."""
        dtype, size = self.dtype, b.index(self.size)
        if dtype.bits == 4:
            dtype, size = UINT8, b.ceil_divide(size, 2)
        return n.Buffer(self.name, self.space, dtype, self.address, size, tuple(map(b.index, self.shape)))

    def offset(self, b: Builder, indices: tuple[Integer, ...]) -> n.Value:
        offset = b.index(0)
        for index, stride in zip(indices, self.strides, strict=True):
            offset = b.add(offset, b.multiply(b.index(index), stride))
        return offset

    def element(self, b: Builder, index: Term) -> Element:
        coordinates = index if isinstance(index, tuple) else (index,)
        if any(isinstance(coordinate, slice) for coordinate in coordinates):
            raise NotSupported(f"`{self.name}` cannot be sliced here", "give one integer for each axis")
        if len(coordinates) != len(self.shape):
            raise InvalidShape(
                f"`{self.name}` is {self.describe()}, so it takes {len(self.shape)} "
                f"{'index' if len(self.shape) == 1 else 'indices'}, not {len(coordinates)}",
                f"pick a field: add .{index.names[0]}"
                if isinstance(index, NamedTupleTerm) and index.names
                else "give one integer for each axis",
            )
        if b.unit is not Unit.SIMT:
            as_computable(self.dtype, "an element in outer code")
        indices = []
        for axis, (coordinate, length) in enumerate(zip(coordinates, self.shape, strict=True)):
            number = as_integer(coordinate, "an index")
            if isinstance(number, Const) and number.value < 0:
                raise InvalidVal(f"the index {number.value} is negative", "indices never count from the end")
            if isinstance(number, Const) and isinstance(length, int) and number.value >= length:
                raise OutOfRange(
                    f"the index {number.value} is past axis {axis} of `{self.name}`, which is {length} long",
                    "indices count from 0",
                )
            indices.append(b.index(number))
        return Element(self.buffer(b), self.element_offset(b, tuple(indices)), tuple(indices))

    def element_offset(self, b: Builder, indices: tuple[Integer, ...]) -> n.Value:
        return self.offset(b, indices)

    def subscript(self, b: Builder, index: Term) -> Term:
        return self.element(b, index).load(b)

    def attribute(self, b: Builder, name: str) -> Term:
        return self.dtype if name == "dtype" else super().attribute(b, name)


@dataclass(frozen=True)
class Element(Handle):
    """`array[index]` as an lvalue."""

    noun = "an element"

    buffer: n.Buffer
    offset: n.Value
    indices: tuple[n.Value, ...] = ()

    def load(self, b: Builder) -> ScalarTerm:
        return scalar(b.load(self.buffer, self.offset, self.indices, b.environment.needed))

    def converted(self, b: Builder, term: Term) -> n.Value:
        """Convert a term to the value that a store to this element writes."""
        return stored(b, term, self.buffer.dtype)

    def store(self, b: Builder, value: n.Value) -> None:
        b.store(self.buffer, self.offset, value, self.indices)


@dataclass(frozen=True)
class TensorTerm(Array):
    noun = "a tensor"

    owned: tuple[n.Value, n.Value]
    """The start and end addresses of the host argument that this points into."""
    transfer_strides: tuple[n.Variable, ...] = dataclasses.field(compare=False)
    """The row and column strides that `pl.set_stride` set for transfers, or -1 if it has not."""
    is_contiguous: bool = True
    """False for a host argument with gaps, of which a kernel can use only the address and the shape."""
    layout: TensorLayout = TensorLayout.ND

    @staticmethod
    def at(
        b: Builder,
        start: PointerTerm,
        size: Integer,
        shape: tuple[Integer, ...],
        strides: tuple[Integer, ...],
    ) -> TensorTerm:
        if start.dtype.bits == 4 and b.environment.counts_fp4_bytes:
            strides = tuple(known(b.multiply(step, 2)) for step in strides)
            size = b.multiply(b.compute(ops.MINIMUM, size, b.subtract(start.owned[1], start.address)), 2)
        unset = b.index(-1)
        changed = tuple(b.state("stride", unset) for _ in range(2))
        for variable in changed:
            b.set(variable, unset)
        return TensorTerm(
            start.name,
            start.dtype,
            spaces.GM,
            start.address,
            b.index(size),
            shape,
            strides,
            start.owned,
            changed,
        )

    def buffer(self, b: Builder) -> n.Buffer:
        if not self.is_contiguous:
            raise InvalidVal(
                f"the argument `{self.name}` is not contiguous, but this line indexes it as if it were",
                f"pass {self.name}.contiguous() or np.ascontiguousarray({self.name}), and read any "
                "result from that copy; or view it with pl.make_tensor and its real strides",
            )
        return super().buffer(b)

    def element_offset(self, b: Builder, indices: tuple[Integer, ...]) -> n.Value:
        """As on the device, the offset comes from the shape. Only transfers use the strides."""
        dense = row_major(b, self.shape)[0]
        axes = zip(self.shape, self.strides, dense, strict=True)
        if any(length != 1 and not same_value(b.index(own), b.index(step)) for length, own, step in axes):
            b.warn(
                f"a subscript ignores the strides of `{self.name}`: the device goes by the shape",
                "only transfers use strides: make a flat view, and compute the offset yourself",
            )
        return dataclasses.replace(self, strides=dense).offset(b, indices)

    def attribute(self, b: Builder, name: str) -> Term:
        if name == "shape":
            return ShapeTuple(
                Const(each, INT64) if isinstance(each, int) else scalar(each) for each in self.shape
            )
        return super().attribute(b, name)


@dataclass(frozen=True)
class PointerTerm(Named):
    noun = "a pointer"

    dtype: DType
    address: n.Value
    owned: tuple[n.Value, n.Value]

    def plus(self, b: Builder, other: Term) -> PointerTerm:
        if self.dtype.bits == 4:
            raise NotSupported(f"a pointer to {self.dtype} cannot be advanced", "make it a pointer to bytes")
        distance = b.multiply(b.index(as_integer(other, "a pointer's offset")), self.dtype.size)
        return dataclasses.replace(self, address=b.add(self.address, distance))


def row_major(b: Builder, shape: tuple[Integer, ...]) -> tuple[tuple[Integer, ...], Integer]:
    """The strides of a dense array, and its number of elements."""
    strides: list[Integer] = [1]
    for length in reversed(shape):
        strides.insert(0, known(b.multiply(strides[0], length)))
    return tuple(strides[1:]), strides[0]


def known(value: n.Value) -> Integer:
    return int(value.value) if isinstance(value, n.Constant) else value
