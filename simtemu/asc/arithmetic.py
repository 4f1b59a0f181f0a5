"""Masks, fills, arithmetic and reductions of the C API."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import nullcontext

from simtemu.asc.calls import A_MASK, A_NUMBER, AN_INTEGER, Call, Form, Parameter, Slot, like, register, tag
from simtemu.asc.ctrl import read_ctrl
from simtemu.asc.registers import MASK
from simtemu.asc.tags import Pat
from simtemu.ir import types as t
from simtemu.ir.types import DType
from simtemu.ir.vector_enums import MaskPattern
from simtemu.numerics import casts, masks, reductions, register_arithmetic
from simtemu.numerics.code import Code
from simtemu.numerics.float_mode import default_float_mode
from simtemu.numerics.lanes import Lanes
from simtemu.numerics.masks import REGISTER_BYTES

_USUAL = (t.FP16, t.FP32, t.INT16, t.UINT16, t.INT32, t.UINT32)
_BYTES = (t.INT8, t.UINT8)
_ORDERED = (*_USUAL, t.BF16, *_BYTES)
_FILLED = (*_ORDERED, t.FP8E4M3FN, t.FP8E5M2)


def element(number: Lanes, dtype: DType) -> Lanes:
    """Numba has no floats under 32 bits, so an unsigned integer of their size stands for their bits."""
    if dtype.size < 4 and number.dtype is t.integer(8 * dtype.size):
        return number.view(dtype)
    return casts.convert(number, dtype)


def _create_mask(code: Code, dst: Slot, pattern: Lanes, size: int) -> None:
    table = bytearray(len(MaskPattern) * REGISTER_BYTES)
    for each in MaskPattern:
        for lane in masks.pattern_lanes(each, size):
            table[each.value * REGISTER_BYTES + lane * size] = 1
    dst.set((code.table(bytes(table)) + pattern * REGISTER_BYTES).load(t.UINT8, REGISTER_BYTES))


def _update_mask(code: Code, dst: Slot, count: Lanes, size: int) -> Lanes:
    dst.set(masks.first(count, size=size))
    return (count.to(t.UINT32).to(t.INT64) - REGISTER_BYTES // size).max(0)


def _mask_calls(size: int) -> Iterator[Call]:
    lanes = REGISTER_BYTES // size
    yield Call(
        f"asc_create_mask_b{8 * size}",
        f"A mask for {lanes} lanes, from a pattern such as PAT_ALL.",
        _create_mask,
        [Form({"pattern": tag(Pat)}, makes=MASK)],
        options={"size": size},
    )
    yield Call(
        f"asc_update_mask_b{8 * size}",
        f"A mask of the first `count` of {lanes} lanes, and what is left: `max(count - {lanes}, 0)`.",
        _update_mask,
        [Form({"count": AN_INTEGER}, makes=MASK, gives=t.INT64)],
        options={"size": size},
    )


def _fill(code: Code, dst: Slot, value: Lanes, mask: Slot | None = None) -> None:
    value = element(value, dst.dtype)
    dst.set(masks.zeroing(value, mask.get()) if mask else value)


def _duplicate(code: Code, dst: Slot, src: Slot, mask: Slot) -> None:
    dst.set(masks.zeroing(src.get()[0], mask.get()))


def _compute(code: Code, dst: Slot, mask: Slot, operation: str, **operands: Slot | Lanes) -> None:
    # The caller's thread may be flushing subnormals, as it does after `torch.set_flush_denormal(True)`.
    with default_float_mode(code) if dst.dtype in (t.FP32, t.BF16) else nullcontext():
        values = [x.get() if isinstance(x, Slot) else element(x, dst.dtype) for x in operands.values()]
        dst.set(register_arithmetic.compute(mask.get(), read_ctrl(code), *values, operation=operation))


def _reduce_max(code: Code, dst: Slot, src: Slot, mask: Slot, by_block: bool) -> None:
    dst.set(reductions.extreme(src.get(), mask.get(), which="max", by_block=by_block))


def _form(names: str, dst: Parameter) -> list[Form]:
    operands = {name: A_NUMBER if name == "value" else like("dst", dst) for name in names.split(", ")}
    return [Form({"dst": dst, **operands, "mask": A_MASK})]


def _lanewise(name: str, operands: str, dtypes: Sequence[DType], doc: str, or_mask: bool = False) -> Call:
    return Call(
        f"asc_{name}",
        f"{doc}\nInactive lanes of `dst` become zero.",
        _compute,
        _form(operands, register(dtypes, or_mask=or_mask)),
        options={"operation": name.removesuffix("_scalar")},
    )


CALLS = [
    *(call for size in (1, 2, 4) for call in _mask_calls(size)),
    Call(
        "asc_duplicate_scalar",
        "`value` in each active lane, or in every lane if there is no mask.",
        _fill,
        [Form({"dst": register(_FILLED), "value": A_NUMBER}), *_form("value", register(_FILLED))],
    ),
    Call(
        "asc_duplicate", "Lane 0 of `src` in each active lane.", _duplicate, _form("src", register(_FILLED))
    ),
    _lanewise("mul", "a, b", (*_USUAL, t.BF16), "`a * b`."),
    _lanewise("mul_scalar", "a, value", _USUAL, "`a * value`."),
    _lanewise("div", "a, b", _USUAL, "`a / b`, correctly rounded. A device may differ by 1 ulp."),
    _lanewise("abs", "a", (t.FP16, t.FP32, t.INT8, t.INT16, t.INT32), "The magnitude of `a`."),
    _lanewise("max", "a, b", _ORDERED, "The larger of `a` and `b`, or NaN if either is."),
    _lanewise("min", "a, b", _ORDERED, "The smaller of `a` and `b`, or NaN if either is."),
    _lanewise("max_scalar", "a, value", _ORDERED, "The larger of `a` and `value`, or NaN if either is."),
    _lanewise(
        "min_scalar", "a, value", _USUAL + _BYTES, "The smaller of `a` and `value`, or NaN if either is."
    ),
    _lanewise("or", "a, b", _USUAL + _BYTES, "Bitwise OR. View FP8 as vector_uint8_t first.", or_mask=True),
    _lanewise("and", "a, b", _FILLED, "Bitwise AND.", or_mask=True),
    Call(
        "asc_reduce_max",
        "The largest active lane goes to lane 0, and its first index, as raw bits, to lane 1. NaN wins.",
        _reduce_max,
        _form("src", register(_USUAL)),
        options={"by_block": False},
    ),
    Call(
        "asc_reduce_max_datablock",
        "The largest active lane of each 32-byte block goes to one of lanes 0 to 7.",
        _reduce_max,
        _form("src", register(_USUAL)),
        options={"by_block": True},
    ),
]
