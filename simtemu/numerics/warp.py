"""What a warp computes together. Votes, shuffles and groups are all built from these.

`active` is a UINT32 with a bit for each lane that takes part. Other operands are 32 lanes wide.
"""

from __future__ import annotations

from collections.abc import Sequence

from simtemu.codegen import target
from simtemu.codegen.code import Code
from simtemu.codegen.lanes import Lanes, Operand, concatenate, where
from simtemu.ir.types import BOOL, INT32, UINT32, WARP_SIZE, DType, integer
from simtemu.numerics import arithmetic

_PERMUTATIONS = {
    (8, 1): "llvm.x86.avx2.permd",
    (16, 1): "llvm.x86.avx512.permvar.si.512",
    (16, 2): "llvm.x86.avx512.vpermi2var.d.512",
}
"""By the size of a group, and the number of groups to pick from."""


def lanes_of(bits: Lanes, dtype: DType, width: int = WARP_SIZE) -> Lanes:
    """The low bits of a UINT32 as BOOL lanes, in the form that selects among lanes of this dtype soonest."""
    if dtype.bits < 32 or target.has_mask_registers() or bits.known is not None:
        return bits.view(BOOL).shuffle(range(width))
    # Without mask registers, LLVM would expand the bits to bytes first, and then widen those.
    wide = bits.to(integer(dtype.bits))
    return wide & wide.code.lanes([1 << lane for lane in range(width)], wide.dtype) != 0


def blend(active: Lanes, chosen: Lanes, otherwise: Operand) -> Lanes:
    """`chosen` in the active lanes."""
    return where(lanes_of(active, chosen.dtype), chosen, otherwise)


def ballot(active: Lanes, predicate: Lanes) -> Lanes:
    return predicate.view(UINT32) & active


def shuffle(active: Lanes, value: Lanes, source: Lanes) -> Lanes:
    """Each lane reads lane `source`. An inactive lane reads as all ones, so that using it shows."""
    offered = blend(active, value.bits, -1)
    source = source.to(INT32) & (WARP_SIZE - 1)
    if can_permute(value.dtype):
        parts = groups(offered)
        return concatenate([permute(parts, index) for index in groups(source)]).view(value.dtype)
    table, result = Code.of(active).spill(offered), offered
    for lane in range(WARP_SIZE):
        result = result.with_lane(lane, table.element(source[lane], offered.dtype).load(offered.dtype))
    return result.view(value.dtype)


def can_permute(dtype: DType) -> bool:
    return dtype.bits <= 32 and target.has("avx2")


def group_size() -> int:
    """The lanes that one instruction permutes."""
    return 16 if target.has_mask_registers() else 8


def groups(lanes: Lanes) -> list[Lanes]:
    """The lanes, group by group. Too few for one group are repeated."""
    size = group_size()
    return [
        lanes.shuffle([(start + lane) % lanes.width for lane in range(size)])
        for start in range(0, lanes.width, size)
    ]


def permute(parts: Sequence[Lanes], index: Lanes) -> Lanes:
    """A group of integer lanes, picked by INT32 indices from 1, 2 or 4 groups."""
    if name := _PERMUTATIONS.get((index.width, len(parts))):
        first, *second = (part.to(INT32).value for part in parts)
        picked = index.code.call_declared(name, first.type, [first, index.value, *second])
        return Lanes(index.code, picked, INT32).to(parts[0].dtype)
    half = len(parts) // 2
    is_upper = index << (32 - (half * index.width).bit_length()) < 0
    return where(is_upper, permute(parts[half:], index), permute(parts[:half], index))


def reduce_add(active: Lanes, value: Lanes) -> Lanes:
    # Adding -0 changes nothing, not even -0.
    return _tree(active, value, arithmetic.add, 1 << value.dtype.bits - 1 if value.dtype.is_float else 0)


def reduce_max(active: Lanes, value: Lanes) -> Lanes:
    return _tree(active, value, arithmetic.maximum, -1 if value.dtype.is_float else value.dtype.lowest)


def reduce_min(active: Lanes, value: Lanes) -> Lanes:
    return _tree(active, value, arithmetic.minimum, -1 if value.dtype.is_float else value.dtype.highest)


def _tree(active: Lanes, value: Lanes, combine: arithmetic.Binary, neutral_bits: int) -> Lanes:
    return arithmetic.tree(blend(active, value.bits, neutral_bits).view(value.dtype), combine)


def nth_set_bit(mask: Lanes, rank: Lanes) -> Lanes:
    """The lane of the member with this rank, by binary search."""
    lane = mask.like(0)
    for half in (16, 8, 4, 2, 1):
        below = (mask & ((1 << (lane + half)) - 1)).intrinsic("ctpop")
        lane = where(below <= rank, lane + half, lane)
    return lane


def count_bits(mask: Lanes) -> Lanes:
    return mask.intrinsic("ctpop")


def consecutive_lanes(offsets: Lanes, first: Lanes) -> Lanes:
    """A bit for each lane i whose offset is `first + i`."""
    return (offsets - offsets.code.lanes(range(WARP_SIZE), offsets.dtype) == first).view(UINT32)


def squeeze_bits(votes: Lanes, members: Lanes) -> Lanes:
    """The bits of `votes` at the members' lanes, moved together."""
    result = votes.like(0)
    for lane in reversed(range(WARP_SIZE)):
        member = (members >> lane) & 1
        result = result << member | (votes >> lane) & member
    return result


def read_lane(active: Lanes, value: Lanes, source: Lanes) -> Lanes:
    """`shuffle`, when every lane reads the same one."""
    lane = source.to(UINT32) & (WARP_SIZE - 1)
    return where((active >> lane) & 1 != 0, value.bits[lane], -1).view(value.dtype)
