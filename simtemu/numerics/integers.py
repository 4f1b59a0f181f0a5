"""Functions of integers and their bits."""

from __future__ import annotations

from simtemu.codegen.lanes import Lanes, where
from simtemu.ir.types import INT32, UINT32, UINT64, integer


def popcount(x: Lanes) -> Lanes:
    return x.intrinsic("ctpop").to(INT32)


def reverse_bits(x: Lanes) -> Lanes:
    return x.intrinsic("bitreverse")


def leading_zeros(x: Lanes) -> Lanes:
    return x.intrinsic("ctlz", flags=[False]).to(INT32)


def first_set(x: Lanes) -> Lanes:
    return where(x == 0, 0, x.intrinsic("cttz", flags=[False]) + 1).to(INT32)


def permute_bytes(low: Lanes, high: Lanes, selector: Lanes) -> Lanes:
    source = high.to(UINT64) << 32 | low.to(UINT64)
    result = low.like(0)
    for position in range(4):
        chosen = (selector >> 4 * position & 7).to(UINT64)
        result |= ((source >> chosen * 8).to(UINT32) & 0xFF) << 8 * position
    return result


def multiply_wide(a: Lanes, b: Lanes) -> Lanes:
    wide = integer(2 * a.dtype.bits, a.dtype.is_signed)
    return a.to(wide) * b.to(wide)


def multiply_high(a: Lanes, b: Lanes) -> Lanes:
    return (multiply_wide(a, b) >> a.dtype.bits).to(a.dtype)


def multiply_24(a: Lanes, b: Lanes) -> Lanes:
    return (a << 8 >> 8) * (b << 8 >> 8)


def average_down(a: Lanes, b: Lanes) -> Lanes:
    """The bits that both have count in full, and the others by half, so nothing overflows."""
    return (a & b) + ((a ^ b) >> 1)


def average_up(a: Lanes, b: Lanes) -> Lanes:
    return (a | b) - ((a ^ b) >> 1)


def add_distance(a: Lanes, b: Lanes, addend: Lanes) -> Lanes:
    return (a.max(b) - a.min(b)).bits + addend
