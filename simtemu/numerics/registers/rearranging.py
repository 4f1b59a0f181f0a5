"""Filling registers, and moving their lanes about."""

from __future__ import annotations

from collections.abc import Sequence

from simtemu.codegen.code import Code
from simtemu.codegen.lanes import Lanes, concatenate
from simtemu.ir.types import INT32, INT64, UINT8, DType, integer
from simtemu.numerics import arithmetic, casts
from simtemu.numerics.registers import masks
from simtemu.numerics.registers.masks import REGISTER_BYTES


def fill(value: Lanes) -> Lanes:
    if value.dtype.bits == 4:
        value = (value.bits * 0x11).view(value.dtype)
    return value.broadcast(masks.lane_count(value.dtype))


def duplicate(x: Lanes, *, lane: int) -> Lanes:
    return x.fenced()[lane].broadcast(x.width)


def arange(start: Lanes, *, descending: bool) -> Lanes:
    steps = range(masks.lane_count(start.dtype))[:: -1 if descending else 1]
    return arithmetic.add(start, casts.convert(start.code.lanes(steps, INT32), start.dtype))


def interleave(a: Lanes, b: Lanes, *, size: int, half: int) -> Lanes:
    """One half of `a0 b0 a1 b1 ...`, in units of `size` bytes."""
    count = REGISTER_BYTES // size
    order = [place // 2 + place % 2 * count for place in range(half * count, (half + 1) * count)]
    return _chosen(a, b, size, order)


def de_interleave(a: Lanes, b: Lanes, *, size: int, half: int) -> Lanes:
    """The even or the odd units of `a` followed by `b`."""
    order = range(half, 2 * REGISTER_BYTES // size, 2)
    return _chosen(a, b, size, order)


def _chosen(a: Lanes, b: Lanes, size: int, order: Sequence[int]) -> Lanes:
    first, second = (masks.units(each.fenced(), size) for each in (a, b))
    return first.shuffle(order, second).view(a.dtype)


def pack(x: Lanes, *, dtype: DType, half: int) -> Lanes:
    """The low half of each lane, densely, in one half of a register of the narrow `dtype`."""
    low = masks.units(x, 2 * dtype.size).to(integer(8 * dtype.size))
    zeros = low.like(0).broadcast(low.width)
    return concatenate([zeros, low] if half else [low, zeros]).view(dtype)


def unpack(x: Lanes, *, dtype: DType, half: int) -> Lanes:
    """One half of the integer lanes, extended to the width of `dtype`."""
    count = x.width // 2
    chosen = x.shuffle(range(half * count, (half + 1) * count))
    return chosen.to(integer(8 * dtype.size)).fenced().view(dtype)


def squeeze(x: Lanes, mask: Lanes) -> Lanes:
    """The active lanes, moved to the front."""
    code, dtype = Code.of(x), x.dtype
    source, flags, result = code.spill(masks.zeroing(x, mask)), code.spill(mask), code.scratch(REGISTER_BYTES)
    result.fill(0, REGISTER_BYTES)
    kept = code.cell(code.lanes(0, INT64))
    with code.count(x.width) as lane:
        result.element(kept.get(), dtype).store(source.element(lane, dtype).load(dtype))
        kept.set(kept.get() + flags.element(lane, dtype).load(UINT8).to(INT64))
    return result.load(dtype, x.width)


def running_sums(x: Lanes) -> Lanes:
    """The inclusive prefix sums of integer lanes."""
    distance = 1
    while distance < x.width:
        earlier = [lane - distance if lane >= distance else x.width for lane in range(x.width)]
        x, distance = x + x.shuffle(earlier, 0), 2 * distance
    return x


def unsqueeze(mask: Lanes, *, dtype: DType) -> Lanes:
    """For each lane, the number of active lanes before it."""
    own = masks.active(mask, dtype.size).to(dtype)
    return running_sums(own) - own


def permute(x: Lanes, indices: Lanes) -> Lanes:
    """`x[indices[i]]` in lane i. An index counts round the register."""
    code, dtype = Code.of(x), x.dtype
    source, result = code.spill(x), code.spill(indices.bits & (x.width - 1))
    with code.count(x.width) as lane:
        place = result.element(lane, dtype)
        place.store(source.element(place.load(indices.bits.dtype), dtype).load(dtype))
    return result.load(dtype, x.width)
