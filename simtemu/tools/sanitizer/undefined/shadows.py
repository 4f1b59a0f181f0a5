"""Where shadows are kept while a block runs, and how emitted code reports a read or a use."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from simtemu.codegen.code import Cell, Pointer
from simtemu.codegen.lanes import Lanes, where
from simtemu.ir import nodes as n
from simtemu.ir.program import Program
from simtemu.ir.spaces import GM, Owner, Space
from simtemu.ir.types import INT64, UINT8, UINT32, WARP_SIZE, DType
from simtemu.lowering.events import Place
from simtemu.numerics.warp import blend
from simtemu.passes.analyses.addresses import parameters_behind
from simtemu.tools.sanitizer.undefined import origins
from simtemu.tools.sanitizer.undefined.analysis import undefinedness
from simtemu.tools.sanitizer.undefined.origins import DEFINED, OriginTable, TensorShadow, Use, unsigned

MARGIN = 1024
"""Spare bytes at both ends of shadow memory, which inactive lanes and the ends of vectors may reach."""
SLOT = 512
"""The bytes of the widest vector."""
_SLOTS = 8


class ScalarShadow(NamedTuple):
    """For each lane, an origin. For an integer, perhaps also its undefined bits, which are otherwise all."""

    origin: Lanes
    bits: Lanes | None = None

    def undefined_bits(self, dtype: DType) -> Lanes:
        return -(self.origin != DEFINED).to(dtype) if self.bits is None else self.bits.view(dtype)


class ShadowStore:
    """The layout of a core's scratch bytes, and the cells that hold the shadows of values and variables.

    The shadow of a vector is an address: 0 if it is all defined, and else that of its *home* in the scratch
    bytes. So defined registers cost one scalar test for each operation.
    """

    def __init__(self, program: Program) -> None:
        self.program, self.facts, self.size = program, undefinedness(program), 0
        self.slots = self._take(_SLOTS * SLOT)
        self.maps = {space: self._take(program.sizes[space], MARGIN) for space in self.facts.spaces}
        on_chip = [size for space, size in program.sizes.items() if space.is_on_chip]
        self.plane = self._take(2 * max(on_chip, default=0) * bool(program.all_of(n.TileOperation)), MARGIN)
        """Room for an origin for each element of a tile operation, which may be a nibble."""
        holders: list[n.Value | n.Variable] = [*program.all_of(n.Value)]
        holders += [each for node in program.all_of(n.Construct) for each in node.variables]
        self.homes = {
            each: self._take(each.width * each.dtype.size)
            for each in dict.fromkeys(holders)
            if each.width > 1 and each in self.facts.possible
        }
        self.cells: dict[n.Value | n.Variable, list[Cell]] = {}

    def _take(self, size: int, margin: int = 0) -> int:
        start = self.size + margin
        self.size = (start + size + margin + 63) // 64 * 64
        return start


@dataclass
class Shadows:
    """The shadows at one event. Its pointers are found on demand, so that most nodes emit no code."""

    place: Place
    store: ShadowStore
    find_scratch: Callable[[int | None], Pointer]
    find_table: Callable[[], OriginTable]

    def __post_init__(self) -> None:
        self.code = self.place.code
        self.width = WARP_SIZE if self.place.launch else 1

    @property
    def scratch(self) -> Pointer:
        return self.find_scratch(None)

    @property
    def table(self) -> OriginTable:
        return self.find_table()

    def word(self, number: int) -> Lanes:
        return self.code.lanes(number, INT64)

    def slot(self, index: int, contents: Lanes | None = None) -> Pointer:
        """Room for a vector on its way to or from a shared routine."""
        slot = self.scratch + (self.store.slots + index * SLOT)
        if contents is not None:
            slot.store(contents)
        return slot

    # Values and variables.

    def can_be_undefined(self, holder: n.Value | n.Variable | Space) -> bool:
        return holder in self.store.facts.possible

    def needs_bits(self, holder: n.Value | n.Variable) -> bool:
        return holder in self.store.facts.by_bit

    def scalar(self, holder: n.Value | n.Variable) -> ScalarShadow:
        if not self.can_be_undefined(holder):
            return ScalarShadow(self.code.lanes(DEFINED, UINT8))
        if isinstance(holder, n.Counter):
            return ScalarShadow(self.origin_of(holder.start, holder.step))
        return ScalarShadow(*(cell.get() for cell in self.store.cells[holder]))

    def origin_of(self, *values: n.Value) -> Lanes:
        """The origin of what is computed from all these scalars."""
        found = [self.scalar(each).origin for each in values if self.can_be_undefined(each)]
        return functools.reduce(Lanes.max, found) if found else self.code.lanes(DEFINED, UINT8)

    def define(self, value: n.Value, *parts: Lanes | None) -> None:
        """Give a value the parts of its `ScalarShadow`, or the address of a vector's shadow."""
        cells = self.store.cells[value] = []
        for part in parts:
            if part is not None:
                cells.append(self.place.cell_beside(value, part.dtype, part.width))
                cells[-1].set(part)

    def assign(self, variable: n.Variable, *parts: Lanes) -> None:
        """As `define`, in the active lanes."""
        if variable not in self.store.cells:
            self.store.cells[variable] = [
                self.place.cell_beside(variable, part.dtype, self.width) for part in parts
            ]
        for cell, part in zip(self.store.cells[variable], parts, strict=True):
            cell.set(blend(self.place.mask, part, cell.get()) if cell.width > 1 else part)

    def vector(self, holder: n.Value | n.Variable) -> Lanes:
        return self.store.cells[holder][0].get() if self.can_be_undefined(holder) else self.word(0)

    def home(self, holder: n.Value | n.Variable) -> Pointer:
        return self.scratch + self.store.homes[holder]

    # Memory.

    def map_of(self, buffer: n.Buffer) -> tuple[Pointer, Lanes | None]:
        """The shadow of a buffer's first element. For GM, its `TensorShadow` map, and whether it has one."""
        address = self.place.lanes(buffer.address)
        if buffer.space is not GM:
            scratch = self.find_scratch(0 if buffer.space.owner is Owner.BLOCK else buffer.core)
            return scratch + self.store.maps[buffer.space] + address, None
        parameters = [*parameters_behind(self.store.program, buffer)]
        if len(parameters) == 1:
            distance = _tensor(self.table, parameters[0]).distance
        else:
            distance = self.code.call_shared(_distance_at, (INT64, 1), self.table, address)
        return Pointer.at(address + distance), distance != 0

    # Reports.

    def reader(self, node: n.Node) -> tuple[Pointer, Lanes, Lanes, Lanes]:
        """The first arguments of `origins.note_read`, for lane 0."""
        core = self.place.block * len(self.store.program.cores) + self.place.core
        return self.table, self.word(node.number), core, self.place.warp * WARP_SIZE

    def require(self, origin: Lanes, node: n.Node, use: Use, lanes: Lanes | None = None) -> None:
        """Report the use in those of these lanes, by default the active ones, whose value is undefined."""
        if origin.known == DEFINED:
            return
        lanes = self.place.mask if lanes is None else lanes
        flags = origin != DEFINED
        lanes = flags.view(UINT32) & lanes if origin.width > 1 else where(flags, lanes, 0)
        with self.code.when(lanes != 0, likely=False):
            table, user, core, first = self.reader(node)
            spilled = self.slot(0, origin.broadcast(WARP_SIZE))
            arguments = table, spilled, lanes, user, self.word(use), core, first
            self.code.call_shared(origins.note_use, None, *arguments)

    def note_mixing(self, origin: Lanes, node: n.Node) -> None:
        with self.code.when(origin >= origins.MIXED, likely=False):
            record = self.table.origin(origin)
            record.mixer = where(record.count == 0, node.number, record.mixer)

    def as_bytes(self, value: n.Value) -> Lanes:
        """The shadow of a scalar in memory. A byte is undefined only if all its bits are."""
        origin, bits = self.scalar(value)
        shadow = origins.per_byte(origin, value.dtype)
        if bits is None:
            return shadow
        whole = (-(bits.view(UINT8) == 0xFF).to(UINT8)).view(unsigned(value.dtype))
        return shadow & whole


def _tensor(table: OriginTable, parameter: Lanes | int) -> TensorShadow:
    return TensorShadow.of(Pointer.at(table.tensors) + parameter * TensorShadow.SIZE)


def _distance_at(table: Pointer, address: Lanes) -> Lanes:
    code, state = table.code, OriginTable.of(table)
    with code.count(state.tensor_count) as parameter:
        tensor = _tensor(state, parameter)
        with code.when((tensor.start <= address) & (address < tensor.end)):
            code.finish(tensor.distance)
    return address.like(0)
