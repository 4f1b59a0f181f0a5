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
    keys = to_keys(x, which)
    keys = masks.select(keys, keys.like(worst_key(x.dtype, which)), mask)
    if by_block:
        return _leading(from_keys(tree(keys, getattr(Lanes, which), masks.BLOCKS), x.dtype))
    best = keys.reduce(which)
    index = where(keys == best, x.code.lanes(range(x.width), keys.dtype), x.width).reduce("min")
    return _leading(from_keys(best, x.dtype)).with_lane(1, index.view(x.dtype))


def to_keys(x: Lanes, which: str) -> Lanes:
    """Integers in the order of the values, with -0 below +0. A NaN beats all in a "max" or "min"."""
    if x.dtype.is_integer:
        return x
    format = FORMATS[x.dtype]
    bits = x.view(integer(x.dtype.bits, signed=True))
    nan = format.nan if which == "max" else ~format.nan
    return where(bits & format.nan >= format.first_nan, nan, _flip_negatives(bits))


def worst_key(dtype: DType, which: str) -> int:
    """The key of the value that beats no other: an integer's limit, or an infinity."""
    if dtype.is_integer:
        return dtype.lowest if which == "max" else dtype.highest
    infinity = FORMATS[dtype].largest + 1
    return ~infinity if which == "max" else infinity


def from_keys(keys: Lanes, dtype: DType) -> Lanes:
    if dtype.is_integer:
        return keys
    nan = FORMATS[dtype].nan
    return where(keys == ~nan, nan, _flip_negatives(keys)).view(dtype)


def _flip_negatives(bits: Lanes) -> Lanes:
    return where(bits < 0, bits ^ bits.dtype.highest, bits)


def _leading(x: Lanes) -> Lanes:
    """A register that begins with these lanes, and is zero after them."""
    return x.bits.shuffle([min(lane, x.width) for lane in range(masks.lane_count(x.dtype))], 0).view(x.dtype)
