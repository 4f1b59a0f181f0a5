"""Accesses in which each lane, or each 32-byte block, has its own address. They loop over the lanes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from simtemu.errors import InvalidType
from simtemu.frontend.builder import Builder
from simtemu.frontend.emitter import Integer
from simtemu.frontend.terms import Term, as_instance
from simtemu.frontend.vector.addresses import TileByte, frame_of
from simtemu.frontend.vector.operands import (
    WIDE_INTEGERS,
    RegisterTerm,
    as_mask,
    as_register,
    register_table,
    same_size,
    vector,
    viewed,
    zeros,
)
from simtemu.ir import nodes as n
from simtemu.ir.types import INT32, UINT8, UINT32, DType, integer
from simtemu.ir.vector_enums import DataCopyMode
from simtemu.numerics import operations as ops
from simtemu.numerics.registers import masks, rearranging
from simtemu.numerics.registers.masks import BLOCK_BYTES, BLOCKS, REGISTER_BYTES, lane_count

FUNCTIONS = register_table()

Blocks = Callable[[n.Value], TileByte]
"""Maps a block's index to its address."""


class Spill:
    """A register spilled to private memory, so that a run-time index can address its lanes.

    Spills with the same `role` reuse one slot.
    """

    def __init__(self, b: Builder, role: str, value: n.Value) -> None:
        spills = frame_of(b).spills
        if role not in spills:
            spills[role] = b.private(role, UINT8, REGISTER_BYTES)
        self.b, self.slot = b, spills[role]
        self.put(0, viewed(b, value, UINT8))

    def _as(self, dtype: DType) -> n.Buffer:
        buffer: n.Buffer = replace(self.slot, dtype=dtype, size=self.b.index(lane_count(dtype)))
        return buffer

    def get(self, index: Integer, dtype: DType, count: int = 1) -> n.Value:
        return self.b.emit(n.Load(dtype, buffer=self._as(dtype), offset=self.b.index(index), width=count))

    def is_set(self, index: Integer, dtype: DType) -> n.Value:
        return self.b.compute(ops.NOT_EQUAL, self.get(index, dtype), 0)

    def put(self, index: Integer, value: n.Value) -> None:
        self.b.store(self._as(value.dtype), index, value)

    def whole(self, dtype: DType) -> RegisterTerm:
        return RegisterTerm(viewed(self.b, self.get(0, UINT8, REGISTER_BYTES), dtype))


def by_blocks(data_copy_mode: Term) -> bool:
    return as_instance(data_copy_mode, DataCopyMode, "`data_copy_mode`") is not DataCopyMode.NORM


@contextmanager
def _each_active_block(b: Builder, mask: n.Value) -> Iterator[n.Value]:
    """Loop over the active 32-byte blocks. A block is active if any of its 32 mask flags is set."""
    flags = Spill(b, "flags", b.apply(masks.to_bits, UINT8, mask, width=BLOCKS * UINT32.size, step=1))
    with b.repeat(BLOCKS) as block, b.when(flags.is_set(block, UINT32)):
        yield block


def load_blocks(b: Builder, blocks: Blocks, mask: n.Value, dtype: DType) -> RegisterTerm:
    result = Spill(b, "lanes", zeros(UINT8))
    with _each_active_block(b, mask) as block:
        result.put(b.multiply(block, BLOCK_BYTES), blocks(block).load(b, 1, BLOCK_BYTES, BLOCK_BYTES))
    return result.whole(dtype)


def store_blocks(b: Builder, blocks: Blocks, x: n.Value, mask: n.Value) -> None:
    source = Spill(b, "lanes", x)
    with _each_active_block(b, mask) as block:
        blocks(block).store(b, source.get(b.multiply(block, BLOCK_BYTES), UINT8, BLOCK_BYTES), BLOCK_BYTES)


@contextmanager
def _each_active_lane(
    b: Builder, place: TileByte, size: int, indices: n.Value, mask: n.Value
) -> Iterator[tuple[n.Value, TileByte]]:
    """Loop over the active lanes. Yields the element's index in the register, and its address in memory.

    An element that is narrower than its index takes the low end of the index's lane.
    """
    wide = max(size, indices.dtype.size)
    flags, picks = Spill(b, "flags", mask), Spill(b, "indices", indices)
    with b.repeat(REGISTER_BYTES // wide) as lane, b.when(flags.is_set(b.multiply(lane, wide), UINT8)):
        index = b.index(picks.get(lane, integer(indices.dtype.bits)))
        yield b.multiply(lane, wide // size), place.plus(b, b.multiply(index, size))


@FUNCTIONS.add("gather")
def _gather(
    b: Builder,
    src: Term,
    index: Term,
    preg: Term = None,
    data_copy_mode: Term = DataCopyMode.NORM,
    dtype: Term = None,
) -> RegisterTerm:
    """`src[index[i]]` in lane i, from a tile or a register. A tile's 8-bit elements become 16-bit lanes.

    With DATA_BLOCK_LOAD, `index[k]` is the byte offset of block k.
    """
    if isinstance(src, RegisterTerm):
        indices = as_register(index, "gather", same_size(src.dtype))
        result = vector(b, rearranging.permute, src.dtype, src.value, indices)
        return RegisterTerm(
            result if preg is None else vector(b, masks.zeroing, src.dtype, result, as_mask(preg))
        )
    place, mask = TileByte.of(b, src, "gather"), as_mask(preg)
    own = place.lane_type()
    if by_blocks(data_copy_mode):
        offsets = Spill(b, "indices", as_register(index, "gather", (INT32, UINT32)))
        return load_blocks(
            b, lambda k: place.plus(b, b.index(offsets.get(k, UINT32))), mask, place.lane_type(dtype)
        )

    indices, lanes = as_register(index, "gather", WIDE_INTEGERS), Spill(b, "lanes", zeros(UINT8))
    with _each_active_lane(b, place, own.size, indices, mask) as (position, source):
        lanes.put(position, source.load(b, own.size, 1, own.size))
    widened = integer(16, own.is_signed) if own.is_integer and own.size == 1 else own
    return lanes.whole(place.lane_type(dtype or widened))


@FUNCTIONS.add("scatter")
def _scatter(b: Builder, tile: Term, src: Term, index: Term, preg: Term) -> None:
    """Store lane i to `tile[index[i]]`. Of 8-bit lanes, only the even ones are stored."""
    place, x = TileByte.of(b, tile, "scatter"), as_register(src, "scatter")
    size = place.tile.dtype.size
    if x.dtype.size != size and (x.dtype.size, size) != (2, 1):
        raise InvalidType(
            f"vf.scatter() cannot store {x.dtype} lanes in {place.tile.describe()}", "use vf.astype"
        )
    indices, lanes = as_register(index, "scatter", WIDE_INTEGERS), Spill(b, "lanes", x)
    with _each_active_lane(b, place, size, indices, as_mask(preg)) as (position, target):
        target.store(b, lanes.get(position, integer(8 * size)), size)
