"""Conversions between any two element types. `ir.conversions` lists those that the device has."""

from __future__ import annotations

from simtemu.codegen.lanes import Lanes, where
from simtemu.ir import control
from simtemu.ir import types as t
from simtemu.ir.types import DType
from simtemu.numerics import odd_formats
from simtemu.numerics.formats import FORMATS
from simtemu.numerics.rounding import Flag, narrow, whole, widen


def convert(
    x: Lanes, dtype: DType, mode: str = "NONE", saturate: Flag = False, keep_nan: Flag = False
) -> Lanes:
    """Round once. "NONE" is C's conversion, made total: to nearest for a float, toward zero for an integer.

    `saturate` clamps instead of overflowing, where the result is a float narrower than FP32 or both types are
    integers. A float that becomes an integer is always clamped. `keep_nan` stops saturation from zeroing NaN.
    """
    source = x.dtype
    if source is dtype:
        return x
    if source is t.FP8E8M0:
        return convert(odd_formats.from_e8m0(x), dtype, mode)
    if dtype is t.FP8E8M0:
        return odd_formats.to_e8m0(convert(x, t.BF16, mode))
    if dtype is t.HF8:
        return odd_formats.to_hif8(
            x if source is t.FP16 else convert(x, t.FP32), _or(mode, "ROUND"), saturate
        )
    if source.is_integer and dtype.is_integer and saturate is not False:
        clamped = x.clamp(max(dtype.lowest, source.lowest), min(dtype.highest, source.highest))
        return where(saturate, clamped, x).to(dtype)
    if source.is_integer or source is t.BOOL:
        return _integer_to_float(x, dtype, _or(mode, "RINT"), saturate) if dtype in FORMATS else x.to(dtype)

    x = odd_formats.from_hif8(x) if source is t.HF8 else widen(x)
    if dtype is t.BOOL:
        return x != 0
    if dtype.is_integer:
        return _float_to_integer(x, dtype, _or(mode, "TRUNC"))
    if dtype is t.FP32 and source is not t.FP64:
        bits, single = x.view(t.INT32), FORMATS[t.FP32]
        return where(bits & single.nan >= single.first_nan, single.nan, bits).view(t.FP32)
    if dtype is t.FP64 or (dtype is t.FP32 and _or(mode, "RINT") == "RINT"):
        return x.to(dtype)
    return narrow(x, dtype, _or(mode, "RINT"), saturate, keep_nan)


def cast(x: Lanes, ctrl: Lanes, *, dtype: DType, mode: str) -> Lanes:
    """`pl.simt.cast` in a kernel. It never asks for saturation, but CTRL can impose it."""
    if dtype not in t.HALVES:
        return scalar_cast(x, dtype, mode)
    if x.dtype is t.FP16:
        return scalar_cast(x, dtype, mode, halves_saturate(ctrl))
    return scalar_cast(x, dtype, mode, saturates(ctrl, requested=False))


def tile_cast(x: Lanes, ctrl: Lanes, *, dtype: DType, mode: str) -> Lanes:
    """`pl.cast`, which is a vector instruction: unless CTRL says otherwise, it clamps integers too."""
    if x.dtype is dtype is t.FP32:
        return to_whole(x, mode=mode)
    if not (x.dtype.is_integer and dtype.is_integer):
        return convert(x, dtype, mode, saturates(ctrl, requested=False), ctrl_bit(ctrl, control.KEEP_NAN))
    return convert(x, dtype, mode, integers_clamp(ctrl, requested=False))


def scalar_cast(x: Lanes, dtype: DType, mode: str, saturate: Flag = False) -> Lanes:
    """`convert`, except that the device takes 64-bit integers to BF16 in two steps, and so rounds twice."""
    if dtype is t.BF16 and x.dtype.bits == 64:
        x = convert(x, t.FP32, mode if x.dtype.is_signed else "RINT")
    return convert(x, dtype, mode, saturate)


def bitcast(x: Lanes, *, dtype: DType) -> Lanes:
    return x.view(dtype)


def to_whole(x: Lanes, *, mode: str) -> Lanes:
    """A float rounded to a whole number, in its own dtype."""
    return convert(whole(widen(x), mode), x.dtype)


def ctrl_bit(ctrl: Lanes, position: int) -> Lanes:
    if ctrl.known is not None:
        return ctrl.code.lanes(ctrl.known >> position & 1, t.BOOL)
    return (ctrl >> position) & 1 != 0


def halves_saturate(ctrl: Lanes) -> Lanes:
    """Whether an instruction with no saturation flag of its own, such as FP16 arithmetic, saturates."""
    return ~ctrl_bit(ctrl, control.FLOATS_OVERFLOW)


def saturates(ctrl: Lanes, requested: Flag) -> Lanes:
    """Whether a narrowing float conversion saturates, given what its instruction asks for."""
    return where(ctrl_bit(ctrl, control.OVERRIDE), halves_saturate(ctrl), requested)


def integers_clamp(ctrl: Lanes, requested: Flag) -> Lanes:
    """Whether a vector conversion to an integer clamps, given what its instruction asks for."""
    return where(ctrl_bit(ctrl, control.OVERRIDE), ~ctrl_bit(ctrl, control.CASTS_WRAP), requested)


def _or(mode: str, default: str) -> str:
    return default if mode == "NONE" else mode


def _float_to_integer(x: Lanes, dtype: DType, mode: str) -> Lanes:
    """Round, then clamp. NaN gives 0."""
    if mode != "TRUNC":
        x = whole(x, mode)
    x = where(x.is_nan(), 0.0, x).max(float(dtype.lowest))
    if dtype.bits < 32:
        return x.min(float(dtype.highest)).to(t.INT32).to(dtype)
    # FP32 does not hold the highest integer, so compare with the power of two after it. The conversion
    # is undefined only in lanes that `where` drops.
    return where(x >= float(dtype.highest + 1), dtype.highest, x.to(dtype))


def _integer_to_float(x: Lanes, dtype: DType, mode: str, saturate: Flag) -> Lanes:
    if dtype is t.FP64 or (dtype is t.FP32 and (mode == "RINT" or x.dtype.bits < 32)):
        return x.to(dtype)
    if x.dtype.bits < 32 or dtype is t.FP16:
        # FP32 is exact as far as FP16 is finite, and both overflow alike beyond.
        return narrow(x.to(t.FP32), dtype, mode, saturate)
    if x.dtype.bits == 64:
        # Past 2^53, fold the low 11 bits into one sticky bit. FP64 then holds a number that lies between
        # the same neighbours, and on the same side of their midpoint.
        large = (abs(x) if x.dtype.is_signed else x).bits >= 1 << 53
        x = where(large, (x | ((x & 0x7FF) + 0x7FF)) & ~0x7FF, x)
    return narrow(x.to(t.FP64), dtype, mode, saturate if dtype is not t.FP32 else False)
