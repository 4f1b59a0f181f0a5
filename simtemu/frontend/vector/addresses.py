"""The addresses of register accesses: offsets, `post_update` cursors, address registers and alignment."""

from __future__ import annotations

from dataclasses import dataclass

from simtemu.errors import InvalidArgument, InvalidType
from simtemu.frontend.builder import Builder, RegisterFrame
from simtemu.frontend.emitter import Integer
from simtemu.frontend.terms import ScalarTerm, Term, as_integer, as_tuple, describe
from simtemu.frontend.values.handles import Handle
from simtemu.frontend.values.tensors import TensorTerm
from simtemu.frontend.values.tiles import TileAddress, TileTerm, byte_count
from simtemu.frontend.vector.operands import as_lane_type, register_table
from simtemu.ir import nodes as n
from simtemu.ir.enums import TensorLayout
from simtemu.ir.program import expression_key
from simtemu.ir.types import BOOL, INT64, UINT8, DType, integer
from simtemu.numerics import operations as ops

FUNCTIONS = register_table()

_MAX_LOOPS = 4


@dataclass(frozen=True)
class AddressRegister(Handle):
    noun = "an address register"

    offset: n.Value


@dataclass(frozen=True)
class TileByte:
    """An address in UB: a tile, and a distance in bytes from its start."""

    tile: TileTerm
    distance: n.Value

    @staticmethod
    def of(b: Builder, term: Term, name: str) -> TileByte:
        """The address that the argument `tile` or `tile + n` stands for."""
        if isinstance(term, TileTerm):
            return TileByte(term, b.index(0))
        if isinstance(term, TileAddress):
            return TileByte(term.tile, b.multiply(term.offset, term.tile.dtype.size))
        is_tensor = isinstance(term, TensorTerm)
        hint = (
            "registers cannot reach GM: pl.load it into a tile first" if is_tensor else "the tile comes first"
        )
        raise InvalidType(f"vf.{name}() needs a tile, or `tile + offset`, not {describe(term)}", hint)

    def lane_type(self, dtype: Term = None) -> DType:
        """The dtype of a register loaded from this address: `dtype` if given, or else the tile's."""
        return as_lane_type(dtype or (UINT8 if self.tile.dtype is BOOL else self.tile.dtype))

    def bytes_in(self, b: Builder, offset: Term) -> n.Value:
        """Convert an offset to bytes. It is a count of elements, `[row, column]`, or an address register."""
        tile = self.tile
        if isinstance(offset, tuple):
            row, column = (
                b.index(as_integer(each, "an offset")) for each in as_tuple(offset, "an offset", 2)
            )
            pitch = tile.strides[0] if tile.layout is TensorLayout.ND else tile.shape[1]
            elements = b.add(b.multiply(row, pitch), column)
        elif isinstance(offset, AddressRegister):
            elements = offset.offset
        else:
            elements = b.index(0 if offset is None else as_integer(offset, "an offset"))
        return b.multiply(elements, tile.dtype.size)

    def plus(self, b: Builder, distance: Integer) -> TileByte:
        return TileByte(self.tile, b.add(self.distance, distance))

    def moved(self, b: Builder, distance: n.Value, post_update: bool) -> TileByte:
        """The address `distance` bytes on. With `post_update`, return the cursor and then advance it."""
        if not post_update:
            return self.plus(b, distance)
        origin, progress = _cursor(b, self)
        # An address such as `tile + 64 * i` changes between iterations. The cursor restarts when it does.
        start = b.add(self.tile.address, self.distance)
        done = b.select(b.compute(ops.EQUAL, b.get(origin), start), b.get(progress), 0)
        b.set(origin, start)
        b.set(progress, b.add(done, distance))
        return self.plus(b, done)

    def load(self, b: Builder, size: int, count: int, alignment: int) -> n.Value:
        """Load `count` unsigned integers of `size` bytes. A load may run past the tile, to the end of UB."""
        end = b.sizes[self.tile.space] = self.tile.space.size
        buffer, offset = self._units(b, b.subtract(end, self.tile.address), size, alignment)
        own = byte_count(b, self.tile.size, self.tile.dtype)
        return b.emit(n.Load(buffer.dtype, tile_bytes=own, buffer=buffer, offset=offset, width=count))

    def store(self, b: Builder, units: n.Value, alignment: int, enabled: n.Value | None = None) -> None:
        """Store a vector. Its enabled elements must lie within the tile."""
        room = byte_count(b, self.tile.size, self.tile.dtype)
        buffer, offset = self._units(b, room, units.dtype.size, alignment)
        b.emit(n.Store(units, enabled, buffer=buffer, offset=offset))

    def _units(self, b: Builder, room: n.Value, size: int, alignment: int) -> tuple[n.Buffer, n.Value]:
        tile, address = self.tile, self.tile.address
        target = b.add(address, self.distance)
        if alignment > 1 and not (isinstance(target, n.Constant) and target.value % alignment == 0):
            b.fault_if(
                b.compute(ops.NOT_EQUAL, b.compute(ops.BIT_AND, target, alignment - 1), 0),
                "invalid-operand",
                "makes a misaligned register access at byte ",
                self.distance,
                f" of `{tile.name}`: the address must be a multiple of {alignment}",
                hint="vf.load and vf.store take any element's address",
            )
        if tile.is_slice:  # A slice may start at an address that is not a multiple of `size`.
            skipped = b.compute(ops.BIT_AND, self.distance, size - 1)
            address, room = b.add(address, skipped), b.subtract(room, skipped)
        count, offset = (
            b.compute(ops.FLOOR_DIVIDE, distance, size) if size > 1 else distance
            for distance in (room, self.distance)
        )
        return n.Buffer(tile.name, tile.space, integer(8 * size), address, count), offset


def frame_of(b: Builder) -> RegisterFrame:
    assert b.environment.registers, "`vf` functions are checked to be in a register function"
    return b.environment.registers


def _cursor(b: Builder, place: TileByte) -> tuple[n.Variable, n.Variable]:
    """The cursor of an address expression in the current call: its base address, and the bytes advanced."""
    # Tiles may share an address, but each has its own valid shape, so `valid_at` identifies the tile.
    frame, tile = frame_of(b), place.tile
    key = tuple(map(expression_key, (tile.valid_at, tile.address, place.distance)))
    if key not in frame.cursors:
        zero = n.Constant(INT64, 0)
        _, progress = frame.cursors[key] = b.state("origin", zero), b.state("progress", zero)
        frame.call.body.insert(0, n.Set(progress, zero, at=b.at))
    return frame.cursors[key]


def _counters_around(body: n.Body, inner: n.Body) -> list[n.Counter] | None:
    """The counters of the loops from `body` down to `inner`, or None if `inner` is not nested in `body`."""
    if body is inner:
        return []
    for child in body[-1].bodies() if body else ():
        if (counters := _counters_around(child, inner)) is not None:
            return [body[0], *counters] if isinstance(body[0], n.Counter) else counters
    return None


@FUNCTIONS.add("create_addr_reg")
def _create_addr_reg(b: Builder, *strides: Term, dtype: Term = None) -> AddressRegister:
    """The offset that is each loop's iteration number times its stride, outermost loop first.

    The older spelling passes the indices too: `(index0, stride0, index1, stride1, ...)`.
    """
    values = [b.index(as_integer(each, "an argument of vf.create_addr_reg()")) for each in strides]
    counters = _counters_around(frame_of(b).call.body, b.body) or []
    has_index = any(isinstance(each, ScalarTerm) and isinstance(each.value, n.Counter) for each in strides)
    if has_index or len(values) > len(counters):
        indices, steps = values[::2], values[1::2]
    else:
        loops = counters[len(counters) - len(values) :]
        indices = [b.compute(ops.FLOOR_DIVIDE, b.subtract(i, i.start), i.step) for i in loops]
        steps = values
    if not 1 <= len(indices) == len(steps) <= _MAX_LOOPS:
        hint = "or else give an index and a stride for each"
        raise InvalidArgument(
            f"vf.create_addr_reg() takes a stride for each of 1 to {_MAX_LOOPS} loops around it", hint
        )
    offset = b.index(0)
    for index, step in zip(indices, steps, strict=True):
        offset = b.add(offset, b.multiply(index, step))
    return AddressRegister(offset)
