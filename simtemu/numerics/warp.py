"""What a warp computes together. Votes, shuffles and groups are all built from these.

`active` is a UINT32 with a bit for each lane that takes part. Other operands are 32 lanes wide.
"""

from __future__ import annotations

from simtemu.codegen import target
from simtemu.codegen.code import Code
from simtemu.codegen.lanes import Lanes, concatenate, where
from simtemu.ir.types import BOOL, INT32, UINT32, WARP_SIZE
from simtemu.numerics import arithmetic


def ballot(active: Lanes, predicate: Lanes) -> Lanes:
    return predicate.view(UINT32) & active


def shuffle(active: Lanes, value: Lanes, source: Lanes) -> Lanes:
    """Each lane reads lane `source`. An inactive lane reads as all ones, so that using it shows."""
    offered = where(active.view(BOOL), value.bits, -1)
    source = source.to(INT32) & (WARP_SIZE - 1)
    if value.dtype.bits <= 32 and target.has("avx2"):
        return _permute_avx2(offered.to(INT32), source).to(offered.dtype).view(value.dtype)
    table, result = Code.of(active).spill(offered), offered
    for lane in range(WARP_SIZE):
        result = result.with_lane(lane, table.element(source[lane], offered.dtype).load(offered.dtype))
    return result.view(value.dtype)


def _permute_avx2(value: Lanes, source: Lanes) -> Lanes:
    """`vpermd` picks among 8 lanes, so ask each quarter and keep the answer from the right one."""

    def quarters(lanes: Lanes) -> list[Lanes]:
        return [lanes.shuffle(range(start, start + 8)) for start in range(0, WARP_SIZE, 8)]

    def pick(part: Lanes, index: Lanes) -> Lanes:
        picked = value.code.call_declared("llvm.x86.avx2.permd", part.value.type, [part.value, index.value])
        return Lanes(value.code, picked, INT32)

    parts, results = quarters(value), []
    for index in quarters(source):
        a, b, c, d = (pick(part, index) for part in parts)
        odd = index << 28 < 0
        results.append(where(index << 27 < 0, where(odd, d, c), where(odd, b, a)))
    return concatenate(results)


def reduce_add(active: Lanes, value: Lanes) -> Lanes:
    # Adding -0 changes nothing, not even -0.
    return _tree(active, value, arithmetic.add, 1 << value.dtype.bits - 1 if value.dtype.is_float else 0)


def reduce_max(active: Lanes, value: Lanes) -> Lanes:
    return _tree(active, value, arithmetic.maximum, -1 if value.dtype.is_float else value.dtype.lowest)


def reduce_min(active: Lanes, value: Lanes) -> Lanes:
    return _tree(active, value, arithmetic.minimum, -1 if value.dtype.is_float else value.dtype.highest)


def _tree(active: Lanes, value: Lanes, combine: arithmetic.Binary, neutral_bits: int) -> Lanes:
    return arithmetic.tree(where(active.view(BOOL), value.bits, neutral_bits).view(value.dtype), combine)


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
