"""Making masks and filled registers, comparing, and choosing between registers."""

from __future__ import annotations

from simtemu.errors import NotSupported
from simtemu.frontend.builder import Builder
from simtemu.frontend.terms import Const, Term, as_constant, as_instance, as_integer, as_number, lift
from simtemu.frontend.vector.operands import (
    NUMBERS,
    MaskTerm,
    RegisterTerm,
    as_alike,
    as_element,
    as_lane_type,
    as_mask,
    as_register,
    as_registers_or_masks,
    merges,
    old_value,
    register_table,
    vector,
    viewed,
    with_value,
    zeros,
)
from simtemu.ir import nodes as n
from simtemu.ir.types import FP32, INT4, INT8, INT32, UINT4, UINT8, DType
from simtemu.ir.vector_enums import DuplicatePos, IndexOrder, MaskPattern, MaskWidth, MergeMode
from simtemu.numerics.formats import FORMATS
from simtemu.numerics.registers import lanewise, masks, rearranging
from simtemu.numerics.registers.masks import pattern_lanes

FUNCTIONS = register_table()


def first_lanes(b: Builder, count: n.Value, size: int, step: int = 1) -> MaskTerm:
    return MaskTerm(vector(b, masks.first, UINT8, count, size=size, step=step), size)


@FUNCTIONS.add("create_mask")
def _create_mask(b: Builder, pattern: Term = MaskPattern.ALL, dtype: Term = FP32) -> MaskTerm:
    """A mask for lanes of `dtype`, from a `pl.MaskPattern`."""
    size = as_instance(dtype, DType, "`dtype`").size
    lanes = pattern_lanes(as_instance(pattern, MaskPattern, "`pattern`"), size)
    return first_lanes(b, b.index(lanes.stop), size, lanes.step)


@FUNCTIONS.add("update_mask")
def _update_mask(b: Builder, scalar: Term, dtype: Term = FP32) -> MaskTerm:
    """A mask of the first `scalar` lanes. The count is taken as UINT32, and the variable does not change."""
    count = b.index(as_integer(scalar, "the count of vf.update_mask()"))
    return first_lanes(b, count, as_instance(dtype, DType, "`dtype`").size)


@FUNCTIONS.add("get_mask_spr")
def _get_mask_spr(b: Builder, width: Term = MaskWidth.B32) -> MaskTerm:
    """The mask that `pl.set_vec_mask` set: its low 64 bits for 32-bit lanes, or all 128 for 16-bit lanes."""
    is_wide = as_instance(width, MaskWidth, "`width`") is MaskWidth.B32
    low, high = map(b.get, b.core.vector_mask)
    words = (low,) if is_wide else (low, high)
    return MaskTerm(vector(b, masks.from_words, UINT8, *words), 4 if is_wide else 2)


@FUNCTIONS.add("mask_gen_with_reg_tensor")
def _mask_gen_with_reg_tensor(b: Builder, src: Term, offset: Term = 0) -> MaskTerm:
    """The mask that has one of the register's raw bits for each lane, from bit `offset * lanes` on."""
    x = as_register(src, "mask_gen_with_reg_tensor", [each for each in NUMBERS if each.bits in (16, 32)])
    run = as_constant(lift(offset), "`offset`", 0, x.dtype.bits - 1)
    return MaskTerm(vector(b, masks.from_register, UINT8, x, offset=run), x.dtype.size)


@FUNCTIONS.add("full")
def _full(
    b: Builder,
    src: Term,
    preg: Term = None,
    dtype: Term = None,
    *,
    pos: Term = DuplicatePos.LOWEST,
    mode: Term = MergeMode.ZEROING,
) -> RegisterTerm | MaskTerm:
    """A scalar in every active lane, or else the first lane of a register, or its last."""
    if isinstance(src, RegisterTerm):
        value = viewed(b, src.value, as_lane_type(dtype or src.dtype))
        lane = as_instance(pos, DuplicatePos, "`pos`").value * (value.width - 1)
        filled = vector(b, rearranging.duplicate, value.dtype, value, lane=lane)
    else:
        number = as_number(src, "the first operand of vf.full(), unless it is a register,")
        own = INT32 if isinstance(number, Const) and not number.dtype.is_float else number.dtype
        dtype = as_lane_type(dtype or own)
        held = {INT4: INT8, UINT4: UINT8}.get(dtype, dtype)  # The scalar fills each byte, not each half.
        if held.bits == 4 and held not in FORMATS:
            raise NotSupported(f"vf.full() does not support {dtype}", "fill bytes, and use vf.bit_cast")
        filled = viewed(b, vector(b, rearranging.fill, held, as_element(b, number, "full", held)), dtype)
    rest = old_value(b, filled.dtype) if merges(mode) else RegisterTerm(zeros(filled.dtype))
    return RegisterTerm(filled) if preg is None else _chosen(b, "full", RegisterTerm(filled), rest, preg)


@FUNCTIONS.add("arange")
def _arange(
    b: Builder, start: Term, dtype: Term, index_order: Term = IndexOrder.INCREASE_ORDER
) -> RegisterTerm:
    """`start + i` in lane i, or the same lanes in reverse."""
    dtype = as_lane_type(dtype, NUMBERS)
    first = as_element(b, start, "arange", dtype)
    descending = as_instance(index_order, IndexOrder, "`index_order`") is IndexOrder.DECREASE_ORDER
    return RegisterTerm(vector(b, rearranging.arange, dtype, first, descending=descending))


def _comparison(name: str, relation: str, symbol: str) -> None:
    def rule(b: Builder, src0: Term, src1: Term, preg: Term, cmp_dtype: Term = None) -> MaskTerm:
        operands = [src0, src1] if isinstance(src1, RegisterTerm) else [src0]
        if cmp_dtype is not None:
            operands = [
                RegisterTerm(viewed(b, as_register(x, name), as_lane_type(cmp_dtype))) for x in operands
            ]
        left, *others = as_alike(operands, name, NUMBERS)
        right = others[0] if others else as_element(b, src1, name, left.dtype)
        flags = vector(b, lanewise.compare, UINT8, left, right, as_mask(preg), relation=relation)
        return MaskTerm(flags, left.dtype.size)

    FUNCTIONS.define(
        name, rule, f"The mask of the active lanes where `src0 {symbol} src1`. `src1` may be a scalar."
    )


_comparison("eq", "equal", "==")
_comparison("ne", "not_equal", "!=")
_comparison("lt", "less", "<")
_comparison("le", "less_equal", "<=")
_comparison("gt", "greater", ">")
_comparison("ge", "greater_equal", ">=")


def _chosen(b: Builder, name: str, chosen: Term, otherwise: Term, preg: Term) -> RegisterTerm | MaskTerm:
    values = as_registers_or_masks([chosen, otherwise], name)
    return with_value(chosen, vector(b, masks.select, values[0].dtype, *values, as_mask(preg)))


@FUNCTIONS.add("select")
def _select(b: Builder, src0: Term, src1: Term, preg: Term) -> Term:
    """`src0` in the active lanes, and `src1` in the others. Both may be masks."""
    return _chosen(b, "select", src0, src1, preg)


@FUNCTIONS.add("move")
def _move(b: Builder, src: Term, preg: Term = None, *, mode: Term = MergeMode.MERGING) -> Term:
    """`src` in the active lanes. The variable that is assigned keeps the others, unless it is a mask."""
    (value,) = as_registers_or_masks([src], "move")
    keeps = merges(mode) and isinstance(src, RegisterTerm)
    rest = old_value(b, value.dtype) if keeps else with_value(src, zeros(value.dtype))
    return src if preg is None else _chosen(b, "move", src, rest, preg)


@FUNCTIONS.add("move_merg", "move_acc")
def _move_into(b: Builder, dst: Term, src: Term, preg: Term, *, mode: Term = MergeMode.MERGING) -> Term:
    """`src` in the active lanes, and `dst` in the others."""
    as_instance(mode, MergeMode, "`mode`")
    return _chosen(b, "move_merg", src, dst, preg)
