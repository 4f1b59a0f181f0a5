"""HF8, whose precision tapers with its exponent, and E8M0, which is only an exponent."""

from __future__ import annotations

from simtemu.codegen.lanes import Lanes, where
from simtemu.ir.types import BF16, FP8E8M0, FP16, FP32, HF8, INT32, UINT8, UINT16
from simtemu.numerics.rounding import Flag, widen

_LARGEST, _INF, _NAN = 0x6E, 0x6F, 0x80
_TINY_BIAS = 23
"""Codes 1 to 7 are the powers of two from 2^-22 to 2^-16."""

# Each range of |exponent|: its first value, its prefix, the place of the exponent's sign, its mantissa bits.
_RANGES = ((0, 0x08, 0x00, 3), (1, 0x10, 0x08, 3), (2, 0x20, 0x10, 3), (4, 0x40, 0x10, 2), (8, 0x60, 0x10, 1))


def to_hif8(x: Lanes, mode: str, saturate: Flag) -> Lanes:
    """From FP32 or FP16, by "ROUND" or "HYBRID"."""
    bits = widen(x).view(INT32)
    magnitude = bits & 0x7FFFFFFF
    exponent = (magnitude >> 23) - 127
    distance = abs(exponent)
    dropped = bits.like(20)
    for first in (4, 8, 16, _TINY_BIAS):
        dropped = dropped + (distance >= first).to(INT32)
    rest = (magnitude | 1 << 23) & ((1 << dropped) - 1)
    up = rest >> (dropped - 1)
    if mode == "HYBRID":
        # The threshold is the input's own low bits, so the result is deterministic.
        width, threshold = (2, (magnitude >> 12) & 2 | 1) if x.dtype is FP16 else (14, magnitude & 0x3FFF)
        up = where(distance <= 3, up, (rest >> (dropped - width) >= threshold).to(INT32))
    dropped = dropped.min(23)
    rounded = (((magnitude.min(0x7F000000)) >> dropped) + up) << dropped

    code = _encode_hif8(rounded)
    code = where(rounded > 0x47000000, where(saturate, bits.like(_LARGEST), _INF), code)
    code = where(code == 0, 0, code | (bits >> 24) & 0x80)
    code = where(magnitude > 0x7F800000, where(saturate, 0, bits.like(_NAN)), code)
    return code.to(UINT8).view(HF8)


def _encode_hif8(magnitude: Lanes) -> Lanes:
    """The code of an FP32 magnitude that HF8 holds exactly, or 0 for one too small."""
    exponent = (magnitude >> 23) - 127
    distance, below_one = abs(exponent), exponent >> 31
    code = magnitude.like(0)
    for first, prefix, sign, kept in _RANGES:
        mantissa = (magnitude >> (23 - kept)) & ((1 << kept) - 1)
        code = where(
            distance >= first, prefix | below_one & sign | (distance - first) << kept | mantissa, code
        )
    return where(exponent < -15, (exponent + _TINY_BIAS).max(0), code)


def from_hif8(x: Lanes) -> Lanes:
    """The exact FP32 value."""
    code = x.bits.to(INT32)
    low = code & 0x7F
    bits = where(low == 0, 0, (low + (127 - _TINY_BIAS)) << 23)
    for first, prefix, sign, kept in _RANGES:
        distance = first + ((low >> kept) & max(first - 1, 0))
        exponent = where(low & sign != 0, -distance, distance)
        bits = where(low >= prefix, (exponent + 127) << 23 | (low & (1 << kept) - 1) << (23 - kept), bits)
    bits = where(low == _INF, 0x7F800000, bits) | (code & 0x80) << 24
    return where(code == _NAN, 0x7FFFFFFF, bits).view(FP32)


def to_e8m0(x: Lanes) -> Lanes:
    """The exponent field of a BF16. Nothing is rounded."""
    return (x.bits >> 7).to(UINT8).view(FP8E8M0)


def from_e8m0(x: Lanes) -> Lanes:
    """A BF16 with that exponent field, so code 0 gives +0."""
    code = x.bits.to(UINT16)
    return where(code == 0xFF, 0x7FC0, code << 7).view(BF16)
