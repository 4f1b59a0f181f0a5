"""Conversions between registers.

A narrow value occupies one part of the wide lane that it converts to or from, such as one byte of an FP32
lane. The argument `part` says which.
"""

from __future__ import annotations

from simtemu.codegen.lanes import Lanes, where
from simtemu.ir import control
from simtemu.ir import types as t
from simtemu.ir.types import DType, integer
from simtemu.numerics import casts
from simtemu.numerics.registers import masks
from simtemu.numerics.rounding import whole, widen


def part_count(source: DType, dtype: DType) -> int:
    return max(source.bits, dtype.bits) // min(source.bits, dtype.bits)


def convert(
    x: Lanes, mask: Lanes, part: Lanes, saturate: Lanes, ctrl: Lanes, *, dtype: DType, mode: str
) -> Lanes:
    """The mask is read at the source lane. Inactive lanes, and the other parts, are zero."""
    converted = values(sources(x, mask, part, dtype), saturate, ctrl, dtype=dtype, mode=mode)
    if dtype.bits == 4:
        codes = converted.view(t.UINT16)
        return placed((codes | codes >> 4).to(t.UINT8), part, 4, dtype)
    return converted if x.dtype.size < dtype.size else placed(converted, part, x.dtype.size, dtype)


def sources(x: Lanes, mask: Lanes, part: Lanes, dtype: DType) -> Lanes:
    """The values that a conversion to `dtype` reads, one in each lane."""
    # Zero bits convert to zero bits between all types, so the mask is applied to the source.
    if dtype.bits == 4:
        # Two lanes share a byte, and the mask of the first governs both.
        return masks.zeroing(x.view(t.UINT32), mask).view(x.dtype)
    x = masks.zeroing(x, mask)
    if x.dtype.bits == 4:
        pairs = picked(x, part, 4).bits.to(t.UINT16)
        return (pairs & 0x0F | pairs >> 4 << 8).view(x.dtype)
    return picked(x, part, dtype.size) if x.dtype.size < dtype.size else x


def picked(x: Lanes, part: Lanes, size: int) -> Lanes:
    """One narrow lane from each wide lane of `size` bytes."""
    wide = masks.units(x, size)
    return (wide >> part.to(wide.dtype) * (8 * x.dtype.size)).to(x.bits.dtype).view(x.dtype)


def placed(x: Lanes, part: Lanes, size: int, dtype: DType) -> Lanes:
    """Lanes of `dtype` that hold each value in one part of a wide lane of `size` bytes."""
    wide = x.bits.to(integer(8 * size))
    return (wide << part.to(wide.dtype) * (8 * dtype.size)).view(dtype)


def values(x: Lanes, saturate: Lanes, ctrl: Lanes, *, dtype: DType, mode: str) -> Lanes:
    """Convert lane by lane. `saturate` is the instruction's own flag, which CTRL may override."""
    saturate = saturate.to(t.BOOL)
    if x.dtype is t.INT4:
        return casts.convert(x.view(t.INT8) << 4 >> 4, dtype)
    if dtype is t.INT4:
        byte = values(x, saturate, ctrl, dtype=t.INT8, mode=mode)
        clamps = casts.integers_clamp(ctrl, saturate) | (x.dtype.is_float and widen(x).is_infinite())
        return (where(clamps, byte.clamp(-8, 7), byte) & 0x0F).view(dtype)
    if dtype.is_integer:
        clamped = casts.convert(x, dtype, mode, saturate=True)
        return where(casts.integers_clamp(ctrl, saturate), clamped, _wrapped(x, dtype, mode))
    if x.dtype in (t.FP16, t.HF8) and dtype in t.HALVES:
        # These instructions have no saturation flag of their own.
        return casts.convert(x, dtype, mode, casts.halves_saturate(ctrl))
    keep_nan = dtype in (t.FP8E4M3FN, t.FP8E5M2) and casts.ctrl_bit(ctrl, control.KEEP_NAN)
    return casts.convert(x, dtype, mode, casts.saturates(ctrl, saturate), keep_nan)


def _wrapped(x: Lanes, dtype: DType, mode: str) -> Lanes:
    """Round to an integer and keep its low bits. As when clamping, ±inf gives a limit and NaN gives 0."""
    if x.dtype.is_integer:
        return x.to(dtype)
    word = integer(max(dtype.bits, 32), signed=True)
    period = 2.0**word.bits
    number = whole(widen(x), mode)
    rest = number - (number * (1 / period)).intrinsic("rint") * period
    rest = where(rest >= period / 2, -period / 2, rest)
    return where(rest.is_nan(), casts.convert(x, dtype, mode), rest.to(word).to(dtype))
