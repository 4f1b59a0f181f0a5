"""Moving lanes within and between registers."""

from __future__ import annotations

from simtemu.errors import InvalidType
from simtemu.frontend.builder import Builder
from simtemu.frontend.terms import Term, as_instance
from simtemu.frontend.vector.operands import (
    WIDE_INTEGERS,
    MaskTerm,
    RegisterTerm,
    as_lane_type,
    as_mask,
    as_register,
    as_registers_or_masks,
    register_table,
    vector,
    viewed,
    with_value,
)
from simtemu.ir import nodes as n
from simtemu.ir import types as t
from simtemu.ir.types import DType, integer
from simtemu.ir.vector_enums import PackPart, SqueezeMode
from simtemu.numerics.registers import masks, rearranging

FUNCTIONS = register_table()


def _weaving(name: str, doc: str) -> None:
    def rule(b: Builder, src0: Term, src1: Term, dtype: Term = None) -> tuple[Term, ...]:
        values = as_registers_or_masks([src0, src1], name)
        if isinstance(src0, MaskTerm):
            size = as_lane_type(dtype).size if dtype else src0.size
        else:
            values = [viewed(b, value, as_lane_type(dtype or value.dtype)) for value in values]
            size = values[0].dtype.size
        halves = (
            vector(b, getattr(rearranging, name), values[0].dtype, *values, size=size, half=i) for i in (0, 1)
        )
        return tuple(with_value(src0, half) for half in halves)

    FUNCTIONS.define(name, rule, f"{doc} For masks, `dtype` gives the width of a lane.")


_weaving("interleave", "The two halves of `a0 b0 a1 b1 ...`.")
_weaving("de_interleave", "The even lanes and the odd lanes of `src0` followed by `src1`.")


def _resized(
    b: Builder, name: str, src: RegisterTerm | MaskTerm, dtype: Term, part: Term, default: DType
) -> n.Value:
    half = as_instance(part, PackPart, "`part`").value
    dtype = as_lane_type(dtype or default)
    if dtype.size != default.size:
        raise InvalidType(
            f"vf.{name}() makes {default.bits}-bit lanes of {src.describe()}, not {dtype}", f"use {default}"
        )
    return vector(b, getattr(rearranging, name), dtype, src.value, dtype=dtype, half=half)


@FUNCTIONS.add("pack")
def _pack(b: Builder, src: Term, dtype: Term = None, part: Term = PackPart.LOWER) -> RegisterTerm | MaskTerm:
    """The low half of each lane, densely, in one half of the result. Of a mask, the even flags."""
    if isinstance(src, MaskTerm):
        return MaskTerm(_resized(b, "pack", src, None, part, t.UINT8), max(src.size // 2, 1))
    src = RegisterTerm(as_register(src, "pack", WIDE_INTEGERS))
    narrow = integer(src.dtype.bits // 2)
    return RegisterTerm(_resized(b, "pack", src, dtype, part, narrow))


@FUNCTIONS.add("unpack")
def _unpack(
    b: Builder, src: Term, dtype: Term = None, part: Term = PackPart.LOWER
) -> RegisterTerm | MaskTerm:
    """One half of the lanes, extended to twice their width. Of a mask, flag i goes to flag 2i."""
    if isinstance(src, MaskTerm):
        return MaskTerm(
            viewed(b, _resized(b, "unpack", src, None, part, t.UINT16), t.UINT8), min(2 * src.size, 8)
        )
    src = RegisterTerm(as_register(src, "unpack", [each for each in t.INTEGERS if each.bits < 64]))
    wide = integer(2 * src.dtype.bits, src.dtype.is_signed)
    return RegisterTerm(_resized(b, "unpack", src, dtype, part, wide))


@FUNCTIONS.add("squeeze")
def _squeeze(
    b: Builder, src: Term, preg: Term, gather_mode: Term = SqueezeMode.STORE_REG, dtype: Term = None
) -> RegisterTerm:
    """The active lanes, moved to the front. STORE_REG records their bytes for `vf.squeeze_store_unalign`."""
    x, mask = as_register(src, "squeeze"), as_mask(preg)
    if as_instance(gather_mode, SqueezeMode, "`gather_mode`") is SqueezeMode.STORE_REG:
        kept = b.apply(masks.count, t.INT64, mask, size=x.dtype.size)
        b.set(b.core.squeezed.pending, b.multiply(kept, x.dtype.size))
    return RegisterTerm(
        viewed(b, vector(b, rearranging.squeeze, x.dtype, x, mask), as_lane_type(dtype or x.dtype))
    )


@FUNCTIONS.add("unsqueeze")
def _unsqueeze(b: Builder, preg: Term, dtype: Term = t.INT32) -> RegisterTerm:
    """For each lane, the number of active lanes before it."""
    dtype = as_lane_type(dtype, t.INTEGERS)
    return RegisterTerm(vector(b, rearranging.unsqueeze, dtype, as_mask(preg), dtype=dtype))
