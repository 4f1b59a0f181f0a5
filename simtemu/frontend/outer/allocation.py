"""Making tiles and groups of tiles. Tiles may overlap, since they are only views of a space's bytes."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeGuard

from simtemu.errors import (
    InvalidArgument,
    InvalidFormat,
    InvalidShape,
    InvalidTile,
    InvalidType,
    InvalidVal,
    NotSupported,
    OutOfRange,
)
from simtemu.frontend.builder import Builder
from simtemu.frontend.cube.layouts import checked_layout
from simtemu.frontend.emitter import Integer
from simtemu.frontend.functions import FunctionTable
from simtemu.frontend.hints import Unit
from simtemu.frontend.terms import (
    Const,
    Term,
    as_constant,
    as_instance,
    as_integer,
    as_python,
    as_tuple,
    describe,
    is_static,
)
from simtemu.frontend.values.fractals import FRACTAL_LINES, STRIDED_LAYOUTS
from simtemu.frontend.values.handles import Description, Named
from simtemu.frontend.values.merging import choose
from simtemu.frontend.values.tiles import TileTerm
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.enums import MemorySpace, TensorLayout, TilePad
from simtemu.ir.types import INT32, INT64, UINT32, UINT64, DType
from simtemu.numerics import operations as ops

FUNCTIONS = FunctionTable()

_DEEPEST = 1024


@dataclass(frozen=True)
class TileType(Description):
    """The description of a tile: its physical shape, its dtype, and the top-left part that is in use.

    A `valid_shape` of None or -1 is set at run time by `pl.set_validshape`, and is the whole tile until then.
    """

    noun = "a pl.TileType"

    shape: Sequence[int]
    dtype: DType
    target_memory: MemorySpace = MemorySpace.Vec
    valid_shape: Sequence[int] | None = None
    layout: TensorLayout | None = None
    fractal: int | None = None
    pad: TilePad | int | None = None
    compact: int | None = None

    def __post_init__(self) -> None:
        if self.target_memory is MemorySpace.Scaling and not _are_ints(self.shape):
            raise InvalidShape(f"a scale tile must be 2D, not {self.shape!r}", "write shape=[1, columns]")
        shape = _as_shape(self.shape)
        valid = (-1, -1) if self.valid_shape is None else self.valid_shape
        if not _are_ints(valid) or not all(
            used == -1 or 1 <= used <= length for used, length in zip(valid, self.shape, strict=True)
        ):
            raise InvalidShape(
                f"the valid shape {valid!r} does not fit the shape {list(self.shape)}",
                "each valid length is 1 to the tile's, or -1",
            )
        as_instance(self.dtype, DType, "a tile's dtype")
        as_instance(self.target_memory, MemorySpace, "`target_memory`")
        pad = self.pad if isinstance(self.pad, TilePad) else dict(enumerate(TilePad)).get(self.pad or 0)
        if pad is None:
            raise InvalidVal(
                f"`pad` is a pl.TilePad, or 0 to 3, not {self.pad!r}", "for example pad=pl.TilePad.zero"
            )
        layout = self.layout and as_instance(self.layout, TensorLayout, "`layout`")
        vars(self).update(shape=shape, valid_shape=tuple(valid), layout=layout, pad=pad)

    def check_portability(self, b: Builder) -> None:
        if not b.diagnostics.is_new(self):
            return
        for keyword, allowed in (("fractal", (32, 512, 1024)), ("compact", (0, 1, 2))):
            value = getattr(self, keyword)
            if value is not None and not (isinstance(value, int) and value in allowed):
                hint = f"it is {allowed[0]}, {allowed[1]} or {allowed[2]}, and only the cube reads it"
                b.warn(f"{keyword}={value!r} means nothing to the device", hint)

    @property
    def span(self) -> int:
        """Its size in bytes."""
        elements = _stored_rows(self) * self.shape[1]
        return -(-elements // 2) if self.dtype.bits == 4 else elements * self.dtype.size


def _as_shape(shape: object) -> tuple[int, ...]:
    if not _are_ints(shape) or min(shape) < 1:
        raise InvalidShape(
            f"a tile's shape is two positive ints, not {shape!r}",
            "write shape=[rows, columns], from constants",
        )
    return tuple(shape)


def _are_ints(pair: object) -> TypeGuard[Sequence[int]]:
    return isinstance(pair, list | tuple) and len(pair) == 2 and all(type(each) is int for each in pair)


def _space(kind: TileType) -> spaces.Space:
    if kind.target_memory not in spaces.TILE_SPACES:
        raise InvalidTile(f"a tile cannot be in {kind.target_memory.name}", "that is GM: use a tensor")
    return spaces.TILE_SPACES[kind.target_memory]


def _stored_rows(kind: TileType) -> int:
    """A product writes whole fractals, even to an `Acc` tile of one row."""
    return max(kind.shape[0], FRACTAL_LINES if kind.target_memory is MemorySpace.Acc else 1)


def _view(b: Builder, kind: TileType, space: spaces.Space, address: n.Value, mutexes: n.Value) -> TileTerm:
    layout = checked_layout(space, kind.layout, kind.dtype, tuple(kind.shape))
    kind.check_portability(b)
    rows, columns = kind.shape
    strides = (1, rows) if layout is TensorLayout.DN else (columns, 1)
    valid_at = b.private("valid_shape", UINT32, 2).address
    assert isinstance(kind.pad, TilePad) and kind.valid_shape
    tile = TileTerm(
        "tile",
        kind.dtype,
        space,
        address,
        _stored_rows(kind) * columns,
        (rows, columns),
        strides,
        layout,
        kind.pad,
        valid_at,
        mutexes,
        compact=kind.compact if kind.compact in (1, 2) and layout not in STRIDED_LAYOUTS else 0,
        has_fixed_tail=space is spaces.ACC and 0 < kind.valid_shape[0] < rows,
    )
    tile.set_valid_shape(
        b,
        *(length if used == -1 else used for used, length in zip(kind.valid_shape, kind.shape, strict=True)),
    )
    return tile


def _tile_at(b: Builder, kind: TileType, start: int, ids: frozenset[int] | None, size: int = 0) -> TileTerm:
    space = _space(kind)
    if start % space.alignment:
        raise (InvalidVal if space is spaces.UB else InvalidTile)(
            f"a tile's address must be a multiple of {space.alignment}, not {start}", "round it up"
        )
    mutexes = 0 if ids == frozenset() else b.core.mutexes_of(space, start, start + kind.span, ids)
    tile = _view(b, kind, space, b.index(start), n.Constant(UINT64, mutexes))
    b.core.claim(space, start + max(kind.span, size if space is spaces.UB else 0))
    return tile


@FUNCTIONS.add("make_tile")
def _make_tile(b: Builder, tile_type: Term, *, addr: Term, size: Term = None) -> TileTerm:
    """A tile at byte `addr` of its memory space."""
    kind = as_instance(tile_type, TileType, "the first argument of pl.make_tile()")
    return _tile_at(
        b,
        kind,
        as_constant(addr, "`addr`", 0),
        frozenset(),
        0 if size is None else as_constant(size, "`size`", 0),
    )


@dataclass(frozen=True)
class TileGroup(Named):
    """Tiles of one type that are used in turn. The cursor starts on the last."""

    noun = "a tile group"
    how_to_use = "take a tile from it with .current() or .next()"

    slots: tuple[TileTerm, ...]
    cursor: n.Variable

    def _slot(self, b: Builder, index: n.Value) -> TileTerm:
        tile = choose(b, index, self.slots)
        assert isinstance(tile, TileTerm)
        return dataclasses.replace(tile, name=self.name)

    def _moved(self, b: Builder, distance: int) -> n.Value:
        if b.unit is not Unit.OUTER:
            raise NotSupported("only the kernel itself can use a group's cursor", "pass the tile instead")
        return b.compute(ops.MODULO, b.add(b.get(self.cursor), distance), len(self.slots))

    def call_current(self, b: Builder) -> TileTerm:
        return self._slot(b, self._moved(b, 0))

    def call_previous(self, b: Builder) -> TileTerm:
        return self._slot(b, self._moved(b, len(self.slots) - 1))

    def call_next(self, b: Builder) -> TileTerm:
        position = self._moved(b, 1)
        b.set(self.cursor, position)
        return self._slot(b, position)

    def subscript(self, b: Builder, index: Term) -> TileTerm:
        depth, number = len(self.slots), as_integer(index, "the index of a slot")
        if isinstance(number, Const):
            return dataclasses.replace(
                self.slots[as_constant(number, "the slot", 0, depth - 1)], name=self.name
            )
        position = b.index(number)
        outside = b.compute(ops.GREATER_EQUAL, b.convert(position, UINT64), depth)
        b.fault_if(outside, "out-of-bounds", "takes slot ", position, f" of `{self.name}`, which has {depth}")
        return self._slot(b, position)


def _slot_ids(mutex_ids: Term, depth: Term) -> list[frozenset[int] | None]:
    """The mutex ids of each slot, or None where the compiler picks them."""
    stated = None if depth is None else as_constant(depth, "`depth`", 1, _DEEPEST)
    if mutex_ids is None or mutex_ids in ("auto", ()):
        if stated is None:
            raise InvalidArgument(
                "pl.make_tile_group() needs `depth` unless `mutex_ids` lists the slots",
                "add depth=1 for a single tile",
            )
        return [None if mutex_ids == "auto" else frozenset()] * stated
    slots = [ids if isinstance(ids, tuple) else (ids,) for ids in as_tuple(mutex_ids, "`mutex_ids`")]
    checked: list[frozenset[int] | None] = []
    for ids in slots:
        numbers = frozenset(as_constant(each, "a mutex id", 0, n.MUTEXES - 1) for each in ids)
        checked.append(numbers)
        if not len(numbers) == len(ids) == len(slots[0]):
            raise InvalidVal(
                "each slot needs the same number of mutex ids, all different",
                "for example mutex_ids=[[0, 1], [2, 3]]",
            )
    if stated not in (None, len(slots)):
        raise InvalidVal(
            f"`depth` is {stated}, but `mutex_ids` lists {len(slots)} slots", "leave `depth` out"
        )
    return checked


def _are_ids(ids: Term) -> bool:
    return (
        all(map(_are_ids, ids)) if isinstance(ids, tuple) else isinstance(ids, Const) and ids.dtype.is_integer
    )


@FUNCTIONS.add("make_tile_group")
def _make_tile_group(
    b: Builder,
    *,
    type: Term,
    addrs: Term,
    mutex_ids: Term = None,
    depth: Term = None,
    fwd_ids: Term = None,
    bwd_ids: Term = None,
) -> TileGroup:
    """Tiles that are used in turn, through `next()`, `current()`, `previous()` or `[slot]`.

    `addrs` is the first slot's address, or a list with one for each.
    """
    kind, slot_ids = as_instance(type, TileType, "`type`"), _slot_ids(mutex_ids, depth)
    count = len(slot_ids)
    for keyword, ids in (("fwd_ids", fwd_ids), ("bwd_ids", bwd_ids)):
        if ids is not None and not _are_ids(ids):
            b.warn(
                f"`{keyword}` must be integers, not {as_python(ids)!r}", "they are ids of cross-core flags"
            )
    if isinstance(addrs, tuple):
        starts = [as_constant(each, "an address", 0) for each in as_tuple(addrs, "`addrs`", count)]
    else:
        distance = kind.span * (2 if kind.dtype.bits == 4 and b.environment.counts_fp4_bytes else 1)
        starts = [as_constant(addrs, "`addrs`", 0) + slot * distance for slot in range(count)]
    slots = tuple(_tile_at(b, kind, start, ids) for start, ids in zip(starts, slot_ids, strict=True))
    last = n.Constant(INT64, count - 1)
    group = TileGroup("group", slots, b.state("cursor", last))
    b.set(group.cursor, last)
    return group


def _tiles(term: Term, role: str) -> tuple[str, tuple[TileTerm, ...]]:
    """The name of a tile or a tile group, and the tiles that it stands for."""
    if not isinstance(term, TileTerm | TileGroup):
        raise InvalidType(
            f"{role} must be a tile or a tile group, not {describe(term)}",
            "make one with pl.make_tile or pl.make_tile_group",
        )
    return term.name, term.slots if isinstance(term, TileGroup) else (term,)


@FUNCTIONS.add("set_validshape")
def _set_validshape(b: Builder, tile: Term, shape: Term) -> None:
    """Set the top-left part that transfers and operations use, for a tile or for every slot of a group."""
    _, tiles = _tiles(tile, "the first argument of pl.set_validshape()")
    lengths = []
    for axis, (term, limit) in enumerate(
        zip(as_tuple(shape, "a valid shape", 2), tiles[0].shape, strict=True)
    ):
        number = as_integer(term, "a valid length")
        if isinstance(number, Const) and isinstance(limit, int):
            as_constant(number, f"the valid length of axis {axis}", 1, limit)
        lengths.append(b.index(number))
    for each in tiles:
        set_valid_lengths(b, each, lengths)


def set_valid_lengths(b: Builder, tile: TileTerm, lengths: Sequence[Integer]) -> None:
    """Lengths that are not known to fit the tile are checked where it is used."""
    narrow = []
    for length, limit in zip(map(b.index, lengths), tile.shape, strict=True):
        is_known = isinstance(length, n.Constant) and isinstance(limit, int) and 0 <= length.value <= limit
        b.core.sets_shapes |= not is_known
        # Cut to 32 bits, a length must not wrap into range, nor look unset.
        cut = b.compute(ops.MAXIMUM, b.compute(ops.MINIMUM, length, INT32.highest), INT32.lowest)
        narrow.append(b.select(b.compute(ops.EQUAL, cut, -1), b.index(-2), cut) if tile.is_slice else cut)
    tile.set_valid_shape(b, *narrow)


@FUNCTIONS.add("reinterpret")
def _reinterpret(
    b: Builder, tile: Term, dtype: Term = None, shape: Term = None, layout: Term = None
) -> TileTerm | TileGroup:
    """The same bytes with another dtype, shape or layout. A group keeps its cursor."""
    name, tiles = _tiles(tile, "the first argument of pl.reinterpret()")
    old = tiles[0]
    if dtype is not None and shape is None:
        raise InvalidArgument(
            "pl.reinterpret() needs `shape` along with `dtype`", "give the shape in elements of the new dtype"
        )
    if old.is_slice:
        raise InvalidFormat(
            "a slice of a tile cannot be reinterpreted", "reinterpret the whole tile, and slice that"
        )
    if not is_static(shape):
        raise InvalidShape(
            "a tile's shape must be known at compile time", "use pl.set_validshape for a run-time size"
        )
    kind = TileType(
        _as_shape(old.shape if shape is None else as_python(shape)),
        as_instance(dtype or old.dtype, DType, "a tile's dtype"),
        layout=as_instance(layout or old.layout, TensorLayout, "`layout`"),
        pad=old.pad,
        compact=old.compact,
    )
    if kind.span > (span := TileType(_as_shape(old.shape), old.dtype).span):
        raise OutOfRange(
            f"the new tile takes {kind.span} bytes, and `{name}` has {span}", "make the shape smaller"
        )
    views = tuple(_view(b, kind, each.space, each.address, each.mutexes) for each in tiles)
    return dataclasses.replace(tile, slots=views) if isinstance(tile, TileGroup) else views[0]
