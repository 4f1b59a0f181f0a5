"""`astype`, `muls_cast` and `bit_cast`."""

from __future__ import annotations

from simtemu.errors import InvalidVal, NotSupported
from simtemu.frontend.builder import Builder
from simtemu.frontend.terms import Term, as_instance
from simtemu.frontend.vector.operands import (
    RegisterTerm,
    as_element,
    as_lane_type,
    as_mask,
    as_part,
    as_register,
    compute,
    register_table,
    vector,
    viewed,
)
from simtemu.ir import nodes as n
from simtemu.ir import types as t
from simtemu.ir.conversions import INT4_CASTS, SMALL_FLOAT_CASTS, Modes, advice, mode_name
from simtemu.ir.enums import RoundMode, VFRoundMode
from simtemu.ir.types import DType
from simtemu.ir.vector_enums import CastLayout, SaturateMode
from simtemu.numerics.registers import converting

FUNCTIONS = register_table()

_USUAL_MODES = ("RINT", "ROUND", "FLOOR", "CEIL", "TRUNC")
_SMALL_CASTS = SMALL_FLOAT_CASTS | INT4_CASTS


@FUNCTIONS.add("astype")
def _astype(
    b: Builder,
    src: Term,
    preg: Term,
    *,
    dtype: Term,
    layout: Term = CastLayout.ZERO,
    round_mode: Term = None,
    saturate: Term = None,
) -> RegisterTerm:
    """Convert each active lane. A value stays within its wide lane, where `layout` picks the narrow place.

    It rounds to nearest even, or for HF8 with ties away from zero. `saturate` is ON by default from FP32 to
    an 8-bit float, but has no effect until the kernel calls `pl.set_ctrl_spr(60, 60, 0)`.
    """
    x, dtype = as_register(src, "astype"), as_lane_type(dtype)
    mode, part = _mode(x.dtype, dtype, round_mode), as_part(b, layout, x.dtype, dtype)
    return _converted(b, x, preg, part, _saturation(x.dtype, dtype, saturate), dtype, mode)


def _converted(
    b: Builder, x: n.Value, preg: Term, part: n.Value, flag: n.Value, dtype: DType, mode: str
) -> RegisterTerm:
    inputs = x, as_mask(preg), part, flag, b.ctrl()
    return RegisterTerm(vector(b, converting.convert, dtype, *inputs, written=True, dtype=dtype, mode=mode))


def _is_small(source: DType, dtype: DType) -> bool:
    return "storage" in (source.kind, dtype.kind)


def _modes(source: DType, dtype: DType) -> Modes:
    if source is dtype:
        raise InvalidVal(f"vf.astype() must change the dtype, which is {dtype} already", "see vf.truncate")
    if not _is_small(source, dtype):
        return (*_USUAL_MODES, "ODD") if (source, dtype) == (t.FP32, t.FP16) else _USUAL_MODES
    if (source, dtype) not in _SMALL_CASTS:
        raise NotSupported(f"vf.astype() does not support {source} to {dtype}", _detour(source, dtype))
    return _SMALL_CASTS[source, dtype]


def _detour(source: DType, dtype: DType) -> str:
    small = source if source.kind == "storage" else dtype
    targets = " and ".join(str(second) for first, second in _SMALL_CASTS if first is small)
    sources = " and ".join(str(first) for first, second in _SMALL_CASTS if second is small)
    if not targets:
        return f"{small} has no conversions here"
    ends = f"to and from {targets}" if sources == targets else f"to {targets}, and from {sources}"
    return f"{small} converts only {ends}"


def _mode(source: DType, dtype: DType, round_mode: Term) -> str:
    modes = _modes(source, dtype)
    if round_mode is None or round_mode is RoundMode.CAST_NONE:
        return modes[0]
    if not isinstance(round_mode, RoundMode):
        round_mode = as_instance(round_mode, VFRoundMode, "`round_mode`")
    if mode_name(round_mode) not in modes:
        hint = advice(source, dtype, {(source, dtype): modes})
        raise NotSupported(f"vf.astype() does not support {source} to {dtype} with {round_mode.name}", hint)
    return mode_name(round_mode)


def _saturation(source: DType, dtype: DType, saturate: Term) -> n.Value:
    """The saturation flag: a BOOL if defaulted and a UINT8 if explicit, so that the sanitizer can tell."""
    has_flag = not _is_small(source, dtype) or dtype in (t.FP8E4M3FN, t.FP8E5M2, t.HF8)
    has_flag |= (source, dtype) in INT4_CASTS
    if saturate is None:
        return n.Constant(t.BOOL, has_flag and source is t.FP32 and dtype.kind == "storage")
    wanted = as_instance(saturate, SaturateMode, "`saturate`") is SaturateMode.ON
    if wanted and not has_flag:
        raise InvalidVal(f"{source} to {dtype} has no saturation flag", "leave `saturate` out")
    return n.Constant(t.UINT8, int(wanted))


@FUNCTIONS.add("muls_cast")
def _muls_cast(
    b: Builder, src: Term, scalar: Term, preg: Term, dtype: Term = t.FP16, layout: Term = CastLayout.ZERO
) -> RegisterTerm:
    """The FP32 product `src * scalar`, narrowed to FP16 with ties away from zero."""
    x, factor = as_register(src, "muls_cast", [t.FP32]), as_element(b, scalar, "muls_cast", t.FP32)
    part = as_part(b, layout, t.FP32, as_lane_type(dtype, [t.FP16]))
    product = compute(b, "mul", preg, x, factor).value
    return _converted(b, product, preg, part, n.Constant(t.BOOL, False), t.FP16, "ROUND")


@FUNCTIONS.add("bit_cast")
def _bit_cast(b: Builder, src: Term, dtype: Term) -> RegisterTerm:
    """The same 256 bytes as lanes of `dtype`."""
    return RegisterTerm(viewed(b, as_register(src, "bit_cast"), as_lane_type(dtype)))
