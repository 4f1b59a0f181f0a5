"""The conversions that the device supports, and the hints for unsupported ones."""

from __future__ import annotations

from simtemu.ir import types as t
from simtemu.ir.enums import RoundMode, VFRoundMode
from simtemu.ir.types import DType

Modes = tuple[str, ...]
"""Names of rounding modes, without their "CAST_" prefix."""

_PLAIN = ("NONE",)
_DIRECTED = ("RINT", "FLOOR", "CEIL", "TRUNC")
_FIVE = ("RINT", "ROUND", "FLOOR", "CEIL", "TRUNC")
_BYTES, _SHORTS = (t.INT8, t.UINT8), (t.INT16, t.UINT16)
_WORDS = (t.INT32, t.UINT32, t.INT64, t.UINT64)
_NIBBLES = (t.FP4E2M1, t.FP4E1M2)


def _pairs(*rows: tuple[tuple[DType, ...], tuple[DType, ...], Modes]) -> dict[tuple[DType, DType], Modes]:
    return {(a, b): modes for sources, targets, modes in rows for a in sources for b in targets}


SCALAR_CASTS = _pairs(
    *(((dtype,), (dtype,), _PLAIN) for dtype in t.FLOATS),
    (t.INTEGERS, t.INTEGERS, _PLAIN),
    (t.HALVES, (t.FP32,), _PLAIN),
    ((t.FP16,), (t.BF16,), _FIVE),
    ((t.BF16,), (t.FP16,), _FIVE),
    ((t.FP32,), (t.FP16,), (*_PLAIN, *_FIVE, "ODD")),
    ((t.FP32,), (t.BF16, *_WORDS), _PLAIN + _FIVE),
    (_WORDS, (t.FP32,), _PLAIN + _FIVE),
    (t.HALVES, _WORDS, _FIVE),
    (_WORDS, t.HALVES, _FIVE),
    (t.HALVES, _SHORTS, _DIRECTED),
    (_SHORTS, t.HALVES, _DIRECTED),
    (t.HALVES, _BYTES, ("TRUNC",)),
)
"""The 109 pairs of `pl.simt.cast`, with their 256 modes."""

SMALL_FLOAT_CASTS = _pairs(
    ((t.FP32,), (t.FP8E4M3FN, t.FP8E5M2), ("RINT",)),
    ((t.FP32, t.FP16), (t.HF8,), ("ROUND", "HYBRID")),
    ((t.BF16,), _NIBBLES, _FIVE),
    ((t.FP8E4M3FN, t.FP8E5M2, t.HF8), (t.FP32,), ("RINT",)),
    ((t.HF8,), (t.FP16,), ("RINT",)),
    ((*_NIBBLES, t.FP8E8M0), (t.BF16,), ("RINT",)),
    ((t.BF16,), (t.FP8E8M0,), ("RINT",)),
)
"""The register conversions to and from 8-bit and 4-bit floats. The first mode is the default."""

INT4_CASTS = _pairs(((t.INT4,), (*t.HALVES, t.INT16), _FIVE), ((t.FP16, t.INT16), (t.INT4,), _FIVE))
"""The register conversions to and from INT4, which no tile operation has."""


def mode_name(mode: RoundMode | VFRoundMode) -> str:
    return mode.name.removeprefix("CAST_")


def advice(source: DType, target: DType, table: dict[tuple[DType, DType], Modes], clamp: str = "") -> str:
    """The hint for an unsupported cast: this pair's rounding modes, or else a route through a third type.

    `clamp` says how to keep an integer cast from wrapping, where `min` and `max` will not do.
    """

    def listed(a: DType, b: DType) -> str:
        return ", ".join(f"CAST_{mode}" for mode in table[a, b])

    def caveat(stop: DType) -> str:
        if stop.is_integer and target.is_integer:
            remedy = clamp or f"first clamp it with min(max(value, {target.lowest}), {target.highest})"
            return f". The second step wraps a value that is out of range, so {remedy}"
        if source is t.FP8E8M0:
            return ". The first step turns code 0 into 0, not 2**-127"
        if stop in t.HALVES and source.bits >= 16:
            return ". The first step rounds too, so the result can differ from that of one conversion"
        return ""

    if (source, target) in table:
        return f"{source} to {target} takes these modes: {listed(source, target)}"
    unsigned = target.kind == "unsigned" or source.kind == "unsigned"
    for stop in (t.FP32, t.UINT32 if unsigned else t.INT32, t.BF16, t.FP16):
        if (source, stop) in table and (stop, target) in table:
            return (
                f"go in two steps: {source} to {stop} ({listed(source, stop)}), "
                f"then {stop} to {target} ({listed(stop, target)}){caveat(stop)}"
            )
    if t.BOOL in (source, target):
        return "BOOL is not cast: write `1 if flag else 0` for a number, or `value != 0` for a flag"
    if t.HF8 not in {dtype for pair in table for dtype in pair}:
        return "8-bit and 4-bit floats convert only in vector registers: use vf.astype"
    return f"the device has no conversion from {source} to {target}, in one step or two"
