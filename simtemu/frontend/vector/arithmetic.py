"""Lane-wise arithmetic, and reductions."""

from __future__ import annotations

from collections.abc import Sequence

from simtemu.errors import InvalidVal
from simtemu.frontend.builder import Builder
from simtemu.frontend.terms import Const, Term, as_integer
from simtemu.frontend.vector.operands import (
    FLOATS,
    NUMBERS,
    WIDE_INTEGERS,
    MaskTerm,
    RegisterTerm,
    as_alike,
    as_element,
    as_flag,
    as_lane_type,
    as_mask,
    as_part,
    as_register,
    as_registers_or_masks,
    compute,
    old_value,
    register_table,
    same_size,
    vector,
    with_value,
)
from simtemu.ir import nodes as n
from simtemu.ir import types as t
from simtemu.ir.types import DType
from simtemu.ir.vector_enums import CastLayout
from simtemu.numerics.registers import lanewise, reductions
from simtemu.numerics.registers.masks import BLOCKS

FUNCTIONS = register_table()

_USUAL = FLOATS + WIDE_INTEGERS
_MULTIPLIED = t.FLOATS + WIDE_INTEGERS
_SIGNED = FLOATS + t.SIGNED
_WORDS = tuple(dtype for dtype in t.INTEGERS if dtype.bits >= 32)


def _unary(name: str, dtypes: Sequence[DType], doc: str, operation: str = "") -> None:
    def rule(b: Builder, src: Term, preg: Term) -> RegisterTerm:
        return compute(b, operation or name, preg, as_register(src, name, dtypes))

    FUNCTIONS.define(name, rule, doc)


def _binary(name: str, dtypes: Sequence[DType], doc: str, operation: str = "") -> None:
    def rule(b: Builder, src0: Term, src1: Term, preg: Term) -> RegisterTerm:
        return compute(b, operation or name, preg, *as_alike([src0, src1], name, dtypes))

    FUNCTIONS.define(name, rule, doc)


def _with_scalar(name: str, dtypes: Sequence[DType], doc: str) -> None:
    def rule(b: Builder, src: Term, scalar: Term, preg: Term) -> RegisterTerm:
        x = as_register(src, name, dtypes)
        return compute(b, name.removesuffix("s"), preg, x, as_element(b, scalar, name, x.dtype))

    FUNCTIONS.define(name, rule, doc)


def _bitwise(name: str, doc: str) -> None:
    def rule(b: Builder, src0: Term, src1: Term, preg: Term) -> Term:
        result = compute(b, name.rstrip("_"), preg, *as_registers_or_masks([src0, src1], name))
        return with_value(src0, result.value)

    FUNCTIONS.define(name, rule, doc)


def _shift(name: str, doc: str) -> None:
    def rule(b: Builder, src: Term, shift: Term, preg: Term) -> RegisterTerm:
        x = as_register(src, name, t.INTEGERS)
        if isinstance(shift, RegisterTerm):
            return compute(b, name, preg, x, as_register(shift, name, same_size(x.dtype)))
        count = as_integer(shift, f"the count of vf.{name}(), unless it is a register,")
        if isinstance(count, Const) and count.value < 0:
            raise InvalidVal(f"the shift count {count.value} is negative", "shift the other way")
        return compute(b, name, preg, x, b.index(count))

    FUNCTIONS.define(name, rule, f"{doc} `shift` is a scalar or a register.")


_binary("add", NUMBERS, "`src0 + src1`.")
_binary("sub", NUMBERS, "`src0 - src1`.")
_binary("mul", _MULTIPLIED, "`src0 * src1`.")
_binary("div", _USUAL, "`src0 / src1`: correctly rounded, or for integers cut toward zero.")
_binary("max", NUMBERS, "The larger operand, or NaN if either is.")
_binary("min", NUMBERS, "The smaller operand, or NaN if either is.")
_binary("abs_sub", FLOATS, "`abs(src0 - src1)`.")
_binary("prelu", FLOATS, "`src0`, times `src1` where it is negative.", "leaky_relu")
_with_scalar("adds", NUMBERS, "`src + scalar`.")
_with_scalar("subs", NUMBERS, "`src - scalar`.")
_with_scalar("muls", _USUAL, "`src * scalar`.")
_with_scalar("maxs", NUMBERS, "The larger of `src` and `scalar`, or NaN if either is.")
_with_scalar("mins", NUMBERS, "The smaller of `src` and `scalar`, or NaN if either is.")
_with_scalar("leaky_relu", FLOATS, "`src`, times `scalar` where it is negative.")
_unary("exp", FLOATS, "e to the power `src`.")
_unary("sqrt", FLOATS, "The square root.")
_unary("log", FLOATS, "The natural logarithm.")
_unary("ln", FLOATS, "The natural logarithm.", "log")
_unary("log2", FLOATS, "The logarithm to base 2.")
_unary("log10", FLOATS, "The logarithm to base 10.")
_unary("abs", _SIGNED, "The magnitude.")
_unary("neg", _SIGNED, "`-src`.")
_unary("relu", _SIGNED, "`max(src, 0)`.")
_unary("truncate", t.FLOATS, "`src` rounded toward zero, in its own dtype.")
_bitwise("and_", "The AND of two registers' bits, or of two masks.")
_bitwise("or_", "The OR of two registers' bits, or of two masks.")
_bitwise("xor", "The XOR of two registers' bits, or of two masks.")
_shift("shift_left", "`src << shift`.")
_shift("shift_right", "`src >> shift`, keeping the sign of a signed lane.")


@FUNCTIONS.add("not_")
def _not(b: Builder, src: Term, preg: Term) -> Term:
    """The inverse of a register's bits, or of a mask."""
    if isinstance(src, MaskTerm):
        return with_value(src, compute(b, "xor", preg, src.value, n.Constant(t.UINT8, 1)).value)
    return compute(b, "not", preg, as_register(src, "not_"))


@FUNCTIONS.add("exp_sub")
def _exp_sub(
    b: Builder, src0: Term, src1: Term, preg: Term, layout: Term = CastLayout.ZERO, dtype: Term = t.FP32
) -> RegisterTerm:
    """`exp(src0 - src1)` in FP32. Of FP16 operands, `layout` picks the even or the odd lanes."""
    x, y = as_alike([src0, src1], "exp_sub", FLOATS)
    as_lane_type(dtype, (t.FP32, x.dtype))
    part = as_part(b, layout, x.dtype, t.FP32)
    return RegisterTerm(vector(b, lanewise.exp_sub, t.FP32, x, y, as_mask(preg), part, written=True))


@FUNCTIONS.add("mull")
def _mull(b: Builder, src0: Term, src1: Term, preg: Term) -> tuple[RegisterTerm, RegisterTerm]:
    """The low and the high half of the full product."""
    operands = as_alike([src0, src1], "mull", _WORDS)
    return compute(b, "multiply_low", preg, *operands), compute(b, "multiply_high", preg, *operands)


def _carrying(name: str, doc: str) -> None:
    def rule(b: Builder, src0: Term, src1: Term, carry: Term, preg: Term) -> tuple[MaskTerm, RegisterTerm]:
        x, y = as_alike([src0, src1], name, _WORDS)
        inputs = x, y, as_mask(carry, "`carry`"), as_mask(preg)
        flags, total = (
            vector(b, lanewise.add_with_carry, dtype, *inputs, subtract=name == "subc", flags=flags)
            for dtype, flags in ((t.UINT8, True), (x.dtype, False))
        )
        return MaskTerm(flags, x.dtype.size), RegisterTerm(total)

    FUNCTIONS.define(name, rule, doc)


_carrying("addc", "The mask of the carries out, and `src0 + src1 + carry`.")
_carrying("subc", "The mask of the carries out, and `src0 - src1 - 1 + carry`. A set carry means no borrow.")


def _accumulating(name: str, formula: str) -> None:
    """Define a multiply-add that reads the variable it assigns, and its `_acc` form that is passed it."""

    def explicit(b: Builder, dst: Term, src0: Term, src1: Term, preg: Term) -> RegisterTerm:
        if name == "axpy":
            old, x = as_alike([dst, src0], name, _MULTIPLIED)
            y = as_element(b, src1, name, x.dtype)
        else:
            old, x, y = as_alike([dst, src0, src1], name, _MULTIPLIED)
        return compute(b, "multiply_add", preg, *((old, x, y) if name == "mul_dst_add" else (x, y, old)))

    def implicit(b: Builder, src0: Term, src1: Term, preg: Term) -> RegisterTerm:
        return explicit(b, old_value(b, as_register(src0, name).dtype), src0, src1, preg)

    FUNCTIONS.define(f"{name}_acc", explicit, f"{formula}, rounded once.")
    FUNCTIONS.define(name, implicit, f"{formula}, rounded once. `dst` is the variable that is assigned.")


_accumulating("mul_add_dst", "`src0 * src1 + dst`")
_accumulating("mul_dst_add", "`dst * src0 + src1`")
_accumulating("axpy", "`src0 * src1 + dst` for a scalar `src1`")


def _total(b: Builder, x: n.Value, preg: Term, results: int) -> RegisterTerm:
    return RegisterTerm(
        vector(b, reductions.total, x.dtype, x, as_mask(preg), b.ctrl(), written=True, results=results)
    )


@FUNCTIONS.add("reduce_sum")
def _reduce_sum(b: Builder, src: Term, preg: Term, datablock: Term = False) -> RegisterTerm:
    """The sum of the active lanes in lane 0, or that of each 32-byte block in lanes 0 to 7."""
    return _total(
        b, as_register(src, "reduce_sum", _USUAL), preg, BLOCKS if as_flag(datablock, "`datablock`") else 1
    )


@FUNCTIONS.add("pair_reduce_sum")
def _pair_reduce_sum(b: Builder, src: Term, preg: Term) -> RegisterTerm:
    """The sum of lanes 2i and 2i + 1 in lane i."""
    x = as_register(src, "pair_reduce_sum", FLOATS)
    return _total(b, x, preg, x.width // 2)


def _extreme(which: str, word: str) -> None:
    def rule(b: Builder, src: Term, preg: Term, datablock: Term = False) -> RegisterTerm:
        x, by_block = as_register(src, f"reduce_{which}", _USUAL), as_flag(datablock, "`datablock`")
        return RegisterTerm(
            vector(b, reductions.extreme, x.dtype, x, as_mask(preg), which=which, by_block=by_block)
        )

    doc = f"The {word} active lane in lane 0 and its index in lane 1, or each block's in lanes 0 to 7."
    FUNCTIONS.define(f"reduce_{which}", rule, doc)


_extreme("max", "largest")
_extreme("min", "smallest")
