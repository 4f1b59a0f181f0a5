"""Rounding. One routine narrows to every float format, in every mode, on integers.

A mode is a name: "RINT", "ROUND", "FLOOR", "CEIL", "TRUNC" or "ODD".
"""

from __future__ import annotations

from llvmlite import ir

from simtemu.codegen import target
from simtemu.codegen.lanes import Lanes, llvm_type, where
from simtemu.ir.types import BF16, FP16, FP32, INT32, UINT32, DType, integer
from simtemu.numerics.formats import FORMATS, FloatFormat

Flag = Lanes | bool


def narrow(
    x: Lanes, dtype: DType, mode: str = "RINT", saturate: Flag = False, keep_nan: Flag = False
) -> Lanes:
    """Round an FP32 or FP64 to a narrower format.

    The device rounds as if the exponent had no upper limit, and then overflows in every mode: unlike
    IEEE 754, TRUNC gives inf too. Saturating gives the largest value instead, and turns NaN into +0.
    """
    if dtype is FP16 and x.dtype is FP32 and mode == "RINT" and target.has("f16c"):
        x = _f16c(x)  # Only the special values are left to settle.
    source, format = FORMATS[x.dtype], FORMATS[dtype]
    bits = x.view(integer(x.dtype.bits, signed=True))
    negative, magnitude = bits < 0, bits & (source.sign - 1)
    if format.specials == "none":
        saturate, keep_nan = True, False
    highest = where(saturate, bits.like(format.largest), format.largest + 1)
    if x.dtype is dtype:
        code = magnitude.min(highest)
    elif mode == "RINT" and x.dtype is FP32 and dtype is not BF16:
        code = _to_nearest(magnitude, highest, format)
    else:
        # Below the format's smallest normal exponent, one more bit is dropped for each step down.
        smallest_normal = source.bias - format.bias + 1
        dropped = bits.like(source.mantissa_bits - format.mantissa_bits)
        aligned = magnitude
        if smallest_normal > 1:
            exponent = (magnitude >> source.mantissa_bits).clamp(1, smallest_normal)
            aligned = magnitude - ((exponent - 1) << source.mantissa_bits)
            dropped = (dropped + smallest_normal - exponent).min(source.mantissa_bits + 2)
        code = _shift_rounding(aligned.bits, dropped.bits, negative, mode).view(bits.dtype).min(highest)

    code = code | ((bits >> (x.dtype.bits - 1)) & format.sign)
    nan = where(saturate, where(keep_nan, bits.like(format.nan), 0), format.nan)
    return where(magnitude >= source.first_nan, nan, code).to(integer(8 * dtype.size)).view(dtype)


def _to_nearest(magnitude: Lanes, highest: Lanes, format: FloatFormat) -> Lanes:
    """The commonest case, from FP32. The code is in the low bits of the result.

    Add the magnitude to an anchor whose last bit is worth one step of the format there, and the CPU rounds.
    The anchor's mantissa already counts the codes of the lower exponents.
    """
    single = FORMATS[FP32]
    dropped, rebias = single.mantissa_bits - format.mantissa_bits, single.bias - format.bias
    magnitude = magnitude.min((highest << dropped) + (rebias << single.mantissa_bits))
    exponent = magnitude.max((rebias + 1) << single.mantissa_bits) & (single.largest + 1)
    lower_codes = (exponent >> dropped) - ((rebias + 1) << format.mantissa_bits)
    anchor = exponent + (dropped << single.mantissa_bits) + lower_codes
    return (magnitude.view(FP32) + anchor.view(FP32)).view(INT32)


def _shift_rounding(value: Lanes, dropped: Lanes, negative: Lanes, mode: str) -> Lanes:
    """`value >> dropped`, for the magnitude of a number. Adding first makes the shift round."""
    fraction = (1 << dropped) - 1
    match mode:
        case "RINT":
            return (value + (fraction >> 1) + ((value >> dropped) & 1)) >> dropped
        case "ROUND":
            return (value + (fraction >> 1) + 1) >> dropped
        case "FLOOR":
            return (value + where(negative, fraction, 0)) >> dropped
        case "CEIL":
            return (value + where(negative, 0, fraction)) >> dropped
        case "TRUNC":
            return value >> dropped
        case "ODD":
            return (value | ((value & fraction) + fraction)) >> dropped
    raise ValueError(f"no rounding mode {mode!r}")


def widen(x: Lanes) -> Lanes:
    """The exact FP32 value of a narrower float. A NaN stays some NaN. FP32 and FP64 pass through."""
    if x.dtype.bits >= 32:
        return x
    if x.dtype is FP16 and target.has("f16c"):
        return _f16c(x)
    format, single = FORMATS[x.dtype], FORMATS[FP32]
    code = x.bits.to(INT32)
    gained = single.mantissa_bits - format.mantissa_bits
    if x.dtype is BF16:
        return (code << gained).view(FP32)
    magnitude = code & (format.sign - 1)
    normal = (magnitude << gained) + ((single.bias - format.bias) << single.mantissa_bits)
    subnormal = magnitude.to(FP32) * 2.0 ** (1 - format.bias - format.mantissa_bits)
    bits = where(magnitude < 1 << format.mantissa_bits, subnormal.view(INT32), normal)
    bits = where(magnitude > format.largest, single.largest + 1, bits)
    bits = where(magnitude >= format.first_nan, single.nan, bits)
    sign = (code & format.sign) << (32 - format.sign.bit_length())
    return (bits | sign).view(FP32)


def _f16c(x: Lanes) -> Lanes:
    """FP16 to FP32 or back, by the CPU's instruction. Without it, LLVM calls a helper that may be missing."""
    builder = x.code.builder
    half = ir.HalfType() if x.width == 1 else ir.VectorType(ir.HalfType(), x.width)
    if x.dtype is FP16:
        return Lanes(x.code, builder.fpext(builder.bitcast(x.value, half), llvm_type(FP32, x.width)), FP32)
    rounded = builder.bitcast(builder.fptrunc(x.value, half), llvm_type(FP16, x.width))
    return Lanes(x.code, rounded, FP16)


def whole(x: Lanes, mode: str) -> Lanes:
    """An FP32 rounded to a whole number. Inf, NaN and the sign of zero pass through."""
    if mode in ("FLOOR", "CEIL") and not x.code.owns_float_mode:
        # A flushed subnormal would round as zero does. Any tiny normal number rounds as it should.
        magnitude = x.bits & 0x7FFFFFFF
        x = where(magnitude - 1 < 1 << 23, x.bits | 1 << 23, x.view(UINT32)).view(FP32)
    if mode == "ROUND":
        just_under_half = x.like(0.5 - 2.0**-25)
        return (x + just_under_half.intrinsic("copysign", x)).intrinsic("trunc")
    return x.intrinsic({"RINT": "rint", "FLOOR": "floor", "CEIL": "ceil", "TRUNC": "trunc"}[mode])
