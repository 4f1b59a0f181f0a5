"""Register masks. A mask has one flag for each byte of a register, and a lane obeys that of its first byte.

A flag is held in a byte of its own, 0 or 1. LLVM then sees through a mask that is made and used at one width.
"""

from __future__ import annotations

from simtemu.codegen.lanes import Lanes, concatenate, where
from simtemu.ir.types import BOOL, INT16, INT64, UINT8, UINT32, DType, integer
from simtemu.ir.vector_enums import MaskPattern

REGISTER_BYTES = 256
BLOCK_BYTES = 32
BLOCKS = REGISTER_BYTES // BLOCK_BYTES


def lane_count(dtype: DType) -> int:
    return REGISTER_BYTES // dtype.size


def units(x: Lanes, size: int) -> Lanes:
    """The same bytes as unsigned lanes of `size` bytes."""
    return x.view(integer(8 * size))


def active(mask: Lanes, size: int) -> Lanes:
    """A BOOL for each lane of `size` bytes."""
    return units(mask, size) & 1 != 0


def from_lanes(flags: Lanes) -> Lanes:
    """The mask of a BOOL for each lane. The flags of a lane's later bytes are clear."""
    return flags.to(integer(8 * REGISTER_BYTES // flags.width)).view(UINT8)


def select(chosen: Lanes, otherwise: Lanes, mask: Lanes) -> Lanes:
    return where(active(mask, chosen.dtype.size), chosen, otherwise)


def zeroing(x: Lanes, mask: Lanes) -> Lanes:
    """`x`, which may be one value for all, in the active lanes, and zero in the others."""
    return select(x.bits, x.bits.like(0), mask).view(x.dtype)


def pattern_lanes(pattern: MaskPattern, size: int) -> range:
    lanes = REGISTER_BYTES // size
    if pattern.name.startswith("VL"):
        return range(min(int(pattern.name[2:]), lanes))
    if pattern.name.startswith("M"):
        return range(0, lanes, int(pattern.name[1:]))
    return range({"ALL": lanes, "ALLF": 0, "H": lanes // 2, "Q": lanes // 4}[pattern.name])


def first(count: Lanes, *, size: int, step: int = 1) -> Lanes:
    """The mask of every `step`-th of the first `count` lanes. The count is a UINT32, so -1 means all."""
    lanes = REGISTER_BYTES // size
    index = integer(8 * size, signed=True) if size > 1 else INT16
    positions = count.code.lanes([lanes if lane % step else lane for lane in range(lanes)], index)
    return from_lanes(positions < count.to(UINT32).min(lanes).to(index))


def count(mask: Lanes, *, size: int) -> Lanes:
    """The number of active lanes, as an INT64."""
    return active(mask, size).to(INT16).reduce("add").to(INT64)


def to_bits(mask: Lanes, *, step: int) -> Lanes:
    """Every `step`-th flag, eight to a byte, as memory holds a mask."""
    return active(mask, step).view(UINT8)


def from_bits(stored: Lanes) -> Lanes:
    """The mask of 32 bytes. The bits of fewer bytes are repeated, and 64 bytes give their even bits."""
    flags = stored.view(BOOL).to(UINT8)
    return flags.shuffle([flag * flags.width // REGISTER_BYTES for flag in range(REGISTER_BYTES)])


def from_register(x: Lanes, *, offset: int) -> Lanes:
    """The mask of a run of a register's bits, which has a bit for each lane. `offset` counts such runs."""
    count = x.width // 8
    return from_bits(x.view(UINT8).shuffle(range(offset * count, (offset + 1) * count)))


def from_words(*words: Lanes) -> Lanes:
    """The mask of one or two UINT64, low word first."""
    return from_bits(concatenate([word.view(UINT8) for word in words]))
