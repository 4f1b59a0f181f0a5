"""Reductions across a register, or across each of its eight blocks. The results fill the first lanes."""

from __future__ import annotations

import operator

from simtemu.codegen.lanes import Lanes, where
from simtemu.ir.types import DType, integer
from simtemu.numerics.arithmetic import tree
from simtemu.numerics.casts import halves_saturate
from simtemu.numerics.formats import FORMATS
from simtemu.numerics.registers import masks
from simtemu.numerics.registers.lanewise import rounded
from simtemu.numerics.rounding import widen


def total(x: Lanes, mask: Lanes, ctrl: Lanes, *, results: int) -> Lanes:
    """The sums of this many equal runs of lanes, each added as a tree. FP16 is rounded only at the end."""
    terms = masks.zeroing(x, mask)
    if x.dtype.is_integer:
        return _leading(tree(terms, operator.add, results))
    return _leading(rounded(tree(widen(terms), operator.add, results), x.dtype, halves_saturate(ctrl)))


def extreme(x: Lanes, mask: Lanes, *, which: str, by_block: bool) -> Lanes:
    """The "max" or "min" of the active lanes. That of a whole register is followed by its first index."""
    keys = _keys(x, mask, which)
    if by_block:
        return _leading(_values(tree(keys, getattr(Lanes, which), masks.BLOCKS), x.dtype))
    best = keys.reduce(which)
    index = where(keys == best, x.code.lanes(range(x.width), keys.dtype), x.width).reduce("min")
    return _leading(_values(best, x.dtype)).with_lane(1, index.view(x.dtype))


def _keys(x: Lanes, mask: Lanes, which: str) -> Lanes:
    """Integers in the order of the values. A NaN beats all, and an inactive lane is the worst there is."""
    if x.dtype.is_integer:
        return masks.select(x, x.like(x.dtype.lowest if which == "max" else x.dtype.highest), mask)
    format = FORMATS[x.dtype]
    bits = x.view(integer(x.dtype.bits, signed=True))
    nan, inactive = format.nan, ~(format.largest + 1)
    if which == "min":
        nan, inactive = ~nan, ~inactive
    keys = where(bits & format.nan >= format.first_nan, nan, _flip_negatives(bits))
    return masks.select(keys, keys.like(inactive), mask)


def _values(keys: Lanes, dtype: DType) -> Lanes:
    if dtype.is_integer:
        return keys
    nan = FORMATS[dtype].nan
    return where(keys == ~nan, nan, _flip_negatives(keys)).view(dtype)


def _flip_negatives(bits: Lanes) -> Lanes:
    return where(bits < 0, bits ^ bits.dtype.highest, bits)


def _leading(x: Lanes) -> Lanes:
    """A register that begins with these lanes, and is zero after them."""
    return x.bits.shuffle([min(lane, x.width) for lane in range(masks.lane_count(x.dtype))], 0).view(x.dtype)
