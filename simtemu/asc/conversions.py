"""The conversions of the C API: between registers, and between packed pairs."""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum
from itertools import product

from simtemu.asc import tags
from simtemu.asc.arithmetic import element
from simtemu.asc.calls import (
    A_MASK,
    A_PAIR,
    AN_INTEGER,
    Intrinsic,
    Overload,
    Parameter,
    RegisterOperand,
    register,
    tag,
)
from simtemu.asc.ctrl import read_ctrl
from simtemu.asc.registers import TYPES
from simtemu.codegen.code import Code
from simtemu.codegen.lanes import Lanes, concatenate, where
from simtemu.ir import types as t
from simtemu.ir.conversions import SMALL_FLOAT_CASTS, Modes
from simtemu.ir.types import DType
from simtemu.numerics.registers import converting
from simtemu.numerics.registers.masks import BLOCKS

_NAMES = {
    t.FP32: "float",
    t.FP16: "half",
    t.BF16: "bfloat16",
    t.INT32: "int32",
    t.FP8E4M3FN: "e4m3",
    t.FP8E5M2: "e5m2",
    t.HF8: "hif8",
    t.FP4E2M1: "e2m1x2",
    t.FP4E1M2: "e1m2x2",
}
_ROUNDINGS = {
    "RINT": ("_rn", "to nearest, ties to even"),
    "ROUND": ("_rna", "to nearest, ties away from zero"),
    "FLOOR": ("_rd", "down"),
    "CEIL": ("_ru", "up"),
    "TRUNC": ("_rz", "toward zero"),
    "ODD": ("_ro", "to odd"),
    "HYBRID": ("_rh", "by HiF8's hybrid rule"),
}
_FIVE = ("RINT", "ROUND", "FLOOR", "CEIL", "TRUNC")
_MODES: dict[tuple[DType, DType], Modes] = {
    **{
        (source, dtype): modes if source.bits > dtype.bits else ()
        for (source, dtype), modes in SMALL_FLOAT_CASTS.items()
        if t.FP8E8M0 not in (source, dtype)
    },
    (t.FP32, t.FP16): (*_FIVE, "ODD"),
    **dict.fromkeys([(t.FP32, t.BF16), (t.BF16, t.FP16), (t.FP16, t.BF16), (t.INT32, t.FP32)], _FIVE),
    **{(source, t.INT32): _FIVE for source in t.FLOATS},
    **{(source, t.FP32): () for source in t.HALVES},
}
"""The rounding modes of each (source, destination) pair. An exact conversion has none."""
_WITHOUT_SAT = {
    (t.BF16, t.FP4E2M1): "Always saturates.",
    (t.BF16, t.FP4E1M2): "Always saturates.",
    (t.FP16, t.BF16): "Saturates while bit 48 of CTRL is clear.",
    (t.FP16, t.INT32): "NaN gives 0, and inf the nearer limit.",
    (t.INT32, t.FP32): "Cannot overflow.",
}
"""The pairs that round but have no `_sat` form, each with the sentence that its docstring has instead."""


def _variants(source: DType, dtype: DType) -> Iterator[tuple[str, str, str, bool]]:
    """The suffix, description, mode and saturation flag of each way to convert this pair."""
    if not _MODES[source, dtype]:
        yield "", f"Widen {source} to {dtype}, exactly.", "RINT", False
    for mode in _MODES[source, dtype]:
        suffix, manner = _ROUNDINGS[mode]
        doc = f"Convert {source} to {dtype}, rounding {manner}.\n"
        if (source, dtype) in _WITHOUT_SAT:
            yield suffix, doc + _WITHOUT_SAT[source, dtype], mode, False
        else:
            overflow = "Wraps" if dtype.is_integer else "Does not saturate"
            yield suffix, f"{doc}{overflow}, unless bit 60 of CTRL overrides that.", mode, False
            yield f"{suffix}_sat", f"{doc}Saturates, unless bit 60 of CTRL overrides that.", mode, True


def _convert(
    code: Code,
    dst: RegisterOperand,
    src: RegisterOperand,
    mask: RegisterOperand,
    part: Lanes,
    saturate: Lanes,
    mode: str,
) -> None:
    # No value crosses a 32-byte block. A loop over the blocks compiles much faster than 256-byte vectors do.
    ctrl = read_ctrl(code)
    with code.count(BLOCKS) as block:
        x, flags = src.block(block), mask.block(block)
        dst.set_block(block, converting.convert(x, flags, part, saturate, ctrl, dtype=dst.dtype, mode=mode))


def _register_calls(source: DType, dtype: DType) -> Iterator[Intrinsic]:
    parts = converting.part_count(source, dtype)
    dst, inputs = {"dst": register([dtype])}, {"src": register([source]), "mask": A_MASK}
    if parts == 1:
        newer = [Overload(inputs, new_register=TYPES[dtype])]
    else:
        position = {"part": tag(tags.asc_position_quarter_mode if parts == 4 else tags.asc_position_mode)}
        newer = [Overload(dst | inputs | position), Overload(inputs | position, new_register=TYPES[dtype])]
    for (suffix, doc, mode, saturate), part in product(_variants(source, dtype), range(parts)):
        place = f"{'lane' if min(source.bits, dtype.bits) == 16 else 'byte'} {parts}i + {part}"
        if parts == 1:
            placement = "Inactive lanes become zero."
        elif source.bits < dtype.bits:
            placement = f"Reads {place}, and the mask at the same position. Inactive lanes become zero."
        else:
            placement = f"Writes {place}. The rest of `dst` becomes zero, as do inactive lanes."
        yield Intrinsic(
            f"asc_{_NAMES[source]}2{_NAMES[dtype]}{suffix}" + (f"_v{part + 1}" if part else ""),
            f"{doc}\n{placement}",
            _convert,
            [Overload(dst | inputs), *([] if part else newer)],
            defaults={"part": part, "saturate": saturate},
            options={"mode": mode},
        )


def _narrow_pair(
    code: Code, x: tuple[Lanes, Lanes], saturate: Lanes, source: DType, dtype: DType, mode: str
) -> Lanes:
    pair = concatenate([element(component, source) for component in x])
    return converting.values(pair, saturate, read_ctrl(code), dtype=dtype, mode=mode).view(t.UINT16)


def _narrow_pair_to_fp8(code: Code, x: tuple[Lanes, Lanes], saturate: Lanes, kind: Lanes) -> Lanes:
    e4m3, e5m2 = (
        _narrow_pair(code, x, saturate, t.FP32, dtype, "RINT") for dtype in (t.FP8E4M3FN, t.FP8E5M2)
    )
    return where(kind.to(t.BOOL), e5m2, e4m3)


def _widen_pair(code: Code, x: Lanes, source: DType, dtype: DType) -> Lanes:
    pair = x.to(t.UINT16).view(source)
    return converting.values(pair, x.like(0), read_ctrl(code), dtype=dtype, mode="RINT")


def _tag_or_integer(enumeration: type[IntEnum]) -> Parameter:
    member = tag(enumeration)
    return Parameter("int", lambda kind, given: AN_INTEGER.unmet(kind, given) and member.unmet(kind, given))


def _pair_calls() -> Iterator[Intrinsic]:
    packed = "The first value is the low byte of the pair."
    choices = {"saturate": _tag_or_integer(tags.Saturation), "kind": _tag_or_integer(tags.Fp8Kind)}
    yield Intrinsic(
        "__asc_cvt_float2_to_fp8x2",
        f"Narrow two FP32 to FP8E4M3FN or FP8E5M2, rounding to nearest, ties to even.\n{packed}",
        _narrow_pair_to_fp8,
        [Overload({"x": A_PAIR} | choices, result=t.UINT16)],
    )
    for source in (t.FP32, t.FP16):
        for suffix, doc, mode, saturate in _variants(source, t.HF8):
            yield Intrinsic(
                f"__{_NAMES[source]}22hif82{suffix}",
                f"{doc}\n{packed}",
                _narrow_pair,
                [Overload({"x": A_PAIR}, result=t.UINT16)],
                defaults={"saturate": saturate},
                options={"source": source, "dtype": t.HF8, "mode": mode},
            )
    for name, source, dtype in (
        ("__e4m3x22float2", t.FP8E4M3FN, t.FP32),
        ("__e5m2x22float2", t.FP8E5M2, t.FP32),
        ("__hif822float2", t.HF8, t.FP32),
        ("__hif822half2", t.HF8, t.FP16),
    ):
        given = t.FP32 if dtype is t.FP32 else t.UINT16
        yield Intrinsic(
            name,
            f"Widen two {source} to {dtype}{'' if given is dtype else ', given as bits'}.\n{packed}",
            _widen_pair,
            [Overload({"x": AN_INTEGER}, result=(given, given))],
            options={"source": source, "dtype": dtype},
        )


INTRINSICS = [*(call for pair in _MODES for call in _register_calls(*pair)), *_pair_calls()]
