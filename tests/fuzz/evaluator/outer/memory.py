"""Bytes, and the tiles and tensors that view them.

Memory is a list of *cells*. A cell is a byte's value, or negative where the language leaves the byte open:
`UNDEFINED`, or a marker for one byte of a NaN that arithmetic made. Copies carry such cells along, and an
element that has an undefined cell decodes to None.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, replace

from tests.fuzz.evaluator.machine import OutOfBounds
from tests.fuzz.evaluator.scalars import (
    FLOATS,
    DType,
    KnownNaN,
    convert,
    from_bits,
    is_any_nan,
    require,
    to_bits,
)

UNDEFINED = -1
ANY_NAN = {dtype: [-2 - 4 * k - byte for byte in range(dtype.size)] for k, dtype in enumerate(FLOATS)}
READ, WRITE, ADD = "read", "write", "add"


def split(items, size):
    return [items[start : start + size] for start in range(0, len(items), size)]


def joined(pieces):
    return [item for piece in pieces for item in piece]


def decode(cells, dtype):
    def value(piece):
        if min(piece) >= 0:
            return from_bits(int.from_bytes(bytes(piece), "little"), dtype)
        return math.nan if piece == ANY_NAN.get(dtype) else None

    return [value(piece) for piece in split(cells, dtype.size)]


def encode(values, dtype):
    def cells(value):
        if value is None:
            return [UNDEFINED] * dtype.size
        return ANY_NAN[dtype] if is_any_nan(value) else to_bits(value, dtype).to_bytes(dtype.size, "little")

    return joined(map(cells, values))


class Accesses:
    """Who has touched each byte since the last barrier. Only reads, or only integer additions, commute."""

    def __init__(self):
        self._parties = defaultdict(set)

    def note(self, memory, address, party, kind):
        parties = self._parties[id(memory), address]
        require(all(other == party or kind == earlier != WRITE for other, earlier in parties), "a race")
        parties.add((party, kind))


@dataclass(eq=False)
class Elements:
    """A typed view of memory. Its `address` is in bytes, and every other position in elements from there."""

    core: object
    memory: list
    address: int
    dtype: DType
    shape: list

    def _bytes(self, positions):
        size = self.dtype.size
        return [self.address + position * size + byte for position in positions for byte in range(size)]

    def read(self, positions):
        return self.core.read(self.memory, self._bytes(positions))

    def write(self, positions, cells):
        self.core.write(self.memory, self._bytes(positions), cells)

    def add(self, positions, values):
        addresses = self._bytes(positions)
        kind = WRITE if self.dtype.is_float else ADD
        pairs = zip(decode(self.core.read(self.memory, addresses, kind), self.dtype), values, strict=True)
        sums = [None if None in pair else convert(pair[0] + pair[1], self.dtype) for pair in pairs]
        self.core.write(self.memory, addresses, encode(sums, self.dtype), kind)

    def get(self, position):
        require(0 <= position < math.prod(self.shape), "a scalar access out of range")
        (value,) = decode(self.read([position]), self.dtype)
        require(value is not None, "an undefined scalar")
        if isinstance(value, KnownNaN):
            value.dtype = self.dtype  # Only a store of the same type keeps the payload.
        return value

    def set(self, position, value):
        require(0 <= position < math.prod(self.shape), "a scalar access out of range")
        value = value if getattr(value, "dtype", None) is self.dtype else convert(value, self.dtype)
        self.write([position], encode([value], self.dtype))

    def _subscript(self, indices):
        indices = indices if isinstance(indices, tuple) else (indices,)
        require(all(0 <= i < n for i, n in zip(indices, self.shape, strict=True)), "an index out of range")
        return self.position(*indices)

    def __getitem__(self, indices):
        return self.get(self._subscript(indices))

    def __setitem__(self, indices, value):
        self.set(self._subscript(indices), value)


def row_major(shape):
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def dot(indices, strides):
    return sum(index * stride for index, stride in zip(indices, strides, strict=True))


@dataclass(eq=False)
class Tensor(Elements):
    strides: list
    end: int
    """The address at which the host's argument ends."""
    row_step: int | None = None
    """What `set_stride` has set."""

    def position(self, *indices):
        """A subscript goes by the shape. Only transfers use the strides."""
        position = dot(indices, row_major(self.shape))
        require(self.address + position * self.dtype.size < self.end, "a subscript past the host's argument")
        return position

    def window(self, tile, offsets, order):
        """The positions that a transfer pairs with `tile.region()`."""
        require(len(offsets) == len(self.shape) and min(offsets) >= 0, "bad offsets")
        require(tile.dtype.size == self.dtype.size, "a transfer between widths")
        start, (rows, columns) = dot(offsets, self.strides), tile.valid_shape
        extents = [1] * len(self.shape)
        if self.row_step is not None:
            require(not tile.is_dn and order == [0, 1], "set_stride with a transfer that is not ND")
            steps = self.row_step, 1
            is_inside = start + (rows - 1) * self.row_step + columns <= math.prod(self.shape)
        else:
            if len(self.shape) == 1:
                require(1 in tile.shape and self.strides == [1], "a matrix and a tensor of rank 1")
                extents, steps = [rows * columns], (1, 1)
            else:
                extents[order[0]], extents[order[1]] = rows, columns
                steps = [self.strides[axis] for axis in order]
                require(tile.shape[1] > 1 or steps[0] == 1, "a column of a wider tensor")
            is_inside = all(o + e <= n for o, e, n in zip(offsets, extents, self.shape, strict=True))
        if not is_inside:
            raise OutOfBounds(self.core.index)
        return [start + dot((r, c), steps) for r in range(rows) for c in range(columns)]


@dataclass(eq=False)
class Tile(Elements):
    valid_shape: list
    pitches: list
    is_dn: bool
    pad: str

    def position(self, row, column):
        return dot((row, column), self.pitches)

    def region(self, extent=None, corner=(0, 0)):
        """The positions of the valid shape, or of another extent, row by row."""
        rows, columns = extent or self.valid_shape
        fits = all(0 <= o <= n - e for o, e, n in zip(corner, (rows, columns), self.shape, strict=True))
        require(fits, "an extent that leaves its tile")
        return [self.position(corner[0] + r, corner[1] + c) for r in range(rows) for c in range(columns)]

    def values(self, extent):
        return decode(self.read(self.region(extent)), self.dtype)

    def forget(self, positions):
        self.write(positions, encode([None] * len(positions), self.dtype))

    def padding(self):
        """The cells of one element of the `pad` value."""
        low, high = (-math.inf, math.inf) if self.dtype.is_float else (self.dtype.low, self.dtype.high)
        value = {"null": None, "zero": convert(0, self.dtype), "min": low, "max": high}[self.pad]
        return encode([value], self.dtype)

    def __getitem__(self, indices):
        if not isinstance(indices[0], slice):
            return super().__getitem__(indices)
        corner, shape = [part.start for part in indices], [part.stop - part.start for part in indices]
        valid = [min(n, limit - o) for o, n, limit in zip(corner, shape, self.valid_shape, strict=True)]
        require(min(valid) > 0, "an empty slice")
        address = self.address + self.region(shape, corner)[0] * self.dtype.size
        # Whether a slice inherits the pad is unspecified, so what a load pads it with is undefined.
        return replace(self, address=address, shape=shape, valid_shape=valid, pad="null")

    def __add__(self, count):
        """The address `tile + count` of a register function."""
        return self, count


@dataclass
class TileGroup:
    slots: list
    cursor: list
    """One number, in a list that reinterpreted groups share."""

    def next(self):
        self.cursor[0] = (self.cursor[0] + 1) % len(self.slots)
        return self.current()

    def current(self):
        return self.slots[self.cursor[0]]

    def previous(self):
        return self.slots[self.cursor[0] - 1]

    def __getitem__(self, index):
        require(0 <= index < len(self.slots), "a slot out of range")
        return self.slots[index]
