"""Moving lanes within and between registers."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from simtemu.errors import InvalidType
from simtemu.frontend.builder import Builder
from simtemu.frontend.terms import as_instance
from simtemu.frontend.vector.operands import (
    WIDE_INTEGERS,
    Mask,
    Register,
    as_lane_type,
    as_mask,
    as_register,
    as_registers_or_masks,
    register_table,
    vector,
    viewed,
)
from simtemu.ir import types as t
from simtemu.ir.types import DType, integer
from simtemu.ir.vector_enums import PackPart, SqueezeMode
from simtemu.numerics.registers import masks, rearranging

FUNCTIONS = register_table()


def _weaving(name: str, doc: str) -> None:
    def rule(b: Builder, src0: Any, src1: Any, dtype: Any = None) -> tuple[Any, ...]:
        values = as_registers_or_masks([src0, src1], name)
        if isinstance(src0, Mask):
            size = as_lane_type(dtype).size if dtype else src0.size
        else:
            values = [viewed(b, value, as_lane_type(dtype or value.dtype)) for value in values]
            size = values[0].dtype.size
        halves = (
            vector(b, getattr(rearranging, name), values[0].dtype, *values, size=size, half=i) for i in (0, 1)
        )
        return tuple(replace(src0, value=half) for half in halves)

    FUNCTIONS.define(name, rule, f"{doc} For masks, `dtype` gives the width of a lane.")


_weaving("interleave", "The two halves of `a0 b0 a1 b1 ...`.")
_weaving("de_interleave", "The even lanes and the odd lanes of `src0` followed by `src1`.")


def _resized(b: Builder, name: str, src: Any, dtype: Any, part: Any, default: DType) -> Any:
    half = as_instance(part, PackPart, "`part`").value
    dtype = as_lane_type(dtype or default)
    if dtype.size != default.size:
        raise InvalidType(
            f"vf.{name}() makes {default.bits}-bit lanes of {src.describe()}, not {dtype}", f"use {default}"
        )
    return vector(b, getattr(rearranging, name), dtype, src.value, dtype=dtype, half=half)


@FUNCTIONS.add("pack")
def _pack(b: Builder, src: Any, dtype: Any = None, part: Any = PackPart.LOWER) -> Register | Mask:
    """The low half of each lane, densely, in one half of the result. Of a mask, the even flags."""
    if isinstance(src, Mask):
        return Mask(_resized(b, "pack", src, None, part, t.UINT8), max(src.size // 2, 1))
    narrow = integer(as_register(src, "pack", WIDE_INTEGERS).dtype.bits // 2)
    return Register(_resized(b, "pack", src, dtype, part, narrow))


@FUNCTIONS.add("unpack")
def _unpack(b: Builder, src: Any, dtype: Any = None, part: Any = PackPart.LOWER) -> Register | Mask:
    """One half of the lanes, extended to twice their width. Of a mask, flag i goes to flag 2i."""
    if isinstance(src, Mask):
        return Mask(
            viewed(b, _resized(b, "unpack", src, None, part, t.UINT16), t.UINT8), min(2 * src.size, 8)
        )
    own = as_register(src, "unpack", [each for each in t.INTEGERS if each.bits < 64]).dtype
    return Register(_resized(b, "unpack", src, dtype, part, integer(2 * own.bits, own.is_signed)))


@FUNCTIONS.add("squeeze")
def _squeeze(
    b: Builder, src: Any, preg: Any, gather_mode: Any = SqueezeMode.STORE_REG, dtype: Any = None
) -> Register:
    """The active lanes, moved to the front. STORE_REG records their bytes for `vf.squeeze_store_unalign`."""
    x, mask = as_register(src, "squeeze"), as_mask(preg)
    if as_instance(gather_mode, SqueezeMode, "`gather_mode`") is SqueezeMode.STORE_REG:
        kept = b.apply(masks.count, t.INT64, mask, size=x.dtype.size)
        b.set(b.core.squeezed.pending, b.multiply(kept, x.dtype.size))
    return Register(
        viewed(b, vector(b, rearranging.squeeze, x.dtype, x, mask), as_lane_type(dtype or x.dtype))
    )


@FUNCTIONS.add("unsqueeze")
def _unsqueeze(b: Builder, preg: Any, dtype: Any = t.INT32) -> Register:
    """For each lane, the number of active lanes before it."""
    dtype = as_lane_type(dtype, t.INTEGERS)
    return Register(vector(b, rearranging.unsqueeze, dtype, as_mask(preg), dtype=dtype))
