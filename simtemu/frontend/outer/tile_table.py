"""The table of tile operations. The destination comes first. Nothing is broadcast or promoted."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from dataclasses import replace

from simtemu.errors import InvalidType, NotSupported
from simtemu.frontend.outer.tile_rows import REQUIRED, TileFunction, TileOperand, one_bit_each
from simtemu.frontend.terms import Term, as_instance, describe
from simtemu.frontend.values.tiles import TileTerm
from simtemu.ir.conversions import SMALL_FLOAT_CASTS, mode_name
from simtemu.ir.enums import RoundMode
from simtemu.ir.nodes import Effect
from simtemu.ir.types import BF16, FP16, FP32, INTEGERS, PUBLIC, SIGNED, UINT8, DType
from simtemu.numerics import arithmetic
from simtemu.numerics.math import exponentials, logarithms, powers
from simtemu.numerics.tiles import elementwise
from simtemu.numerics.tiles.elementwise import Formula, casting, comparing, mapping, then_relu

_REALS = (FP16, FP32)
_NUMBERS = (*INTEGERS, *_REALS, BF16)
_DIVISIBLE = tuple(dtype for dtype in INTEGERS if dtype.bits > 8) + _REALS

OUT, OLD = TileOperand("out", Effect.WRITE), TileOperand("out")
A, B, C, S = (
    TileOperand("a"),
    TileOperand("b", kind="either"),
    TileOperand("c"),
    TileOperand("s", kind="scalar"),
)
MASK = TileOperand("mask", footprint=one_bit_each, dtypes=(UINT8,))
TMP = TileOperand("tmp", effect=None)


def _map(
    names: str, operands: tuple[TileOperand, ...], dtypes: tuple[DType, ...], formula: Formula, text: str
) -> TileFunction:
    return TileFunction(names, (OUT, *operands), dtypes, mapping(formula), f"`out` = {text}.")


def _no_reduction(name: str, given: Mapping[str, Term]) -> dict[str, object]:
    if given["dim"] is not None:
        raise NotSupported(
            f"the reduction pl.{name}(..., dim=) is not supported by simtemu",
            "reduce in a SIMT function or with vf.reduce_max",
        )
    return {}


def _extreme(names: str, formula: Formula, text: str) -> TileFunction:
    return replace(
        _map(names, (A, B), _NUMBERS, formula, text), keywords={"dim": None}, options=_no_reduction
    )


def _comparison(name: str, relation: Formula, symbol: str) -> TileFunction:
    mask = replace(MASK, name="out", effect=Effect.WRITE)
    doc = f"`out` = a {symbol} b, as a UINT8 tile with one bit for each element."
    return TileFunction(name, (mask, A, B), _NUMBERS, comparing(relation), doc, extent_from="a")


def _rounding(name: str, given: Mapping[str, Term]) -> dict[str, object]:
    out, source = as_instance(given["out"], TileTerm, "`out`"), as_instance(given["a"], TileTerm, "`a`").dtype
    if given.get("target_type", out.dtype) is not out.dtype:
        raise InvalidType(
            f"`target_type` is {describe(given['target_type'])}, but `{out.name}` holds {out.dtype}",
            "make them the same",
        )
    pair, mode = (source, out.dtype), mode_name(as_instance(given["mode"], RoundMode, "`mode`"))
    mode = "RINT" if mode == "NONE" else mode
    if "storage" in (source.kind, out.dtype.kind):
        if pair not in SMALL_FLOAT_CASTS or 4 in (source.bits, out.dtype.bits):
            raise NotSupported(
                f"pl.{name}() from {source} to {out.dtype} is not supported by simtemu", "use vf.astype"
            )
        mode = mode if mode in SMALL_FLOAT_CASTS[pair] else SMALL_FLOAT_CASTS[pair][0]
    elif mode == "ODD" and pair != (FP32, FP16):
        raise NotSupported(
            f"pl.{name}() does not support {source} to {out.dtype} with CAST_ODD",
            "CAST_ODD is for FP32 to FP16",
        )
    return {"mode": mode}


def _cast(name: str, operands: tuple[TileOperand, ...], formula: Formula, text: str) -> TileFunction:
    is_plain = len(operands) == 1
    return TileFunction(
        name,
        (replace(OUT, dtypes=PUBLIC), *operands),
        PUBLIC if is_plain else _NUMBERS,
        casting(formula),
        f"`out` = {text}, converted to the dtype of `out`. By default ties go away from zero.",
        keywords={**({} if is_plain else {"target_type": REQUIRED}), "mode": RoundMode.CAST_ROUND},
        options=_rounding,
        reads_ctrl=True,
    )


# fmt: off
TILE_FUNCTIONS = [
    _map("add adds", (A, B), _NUMBERS, arithmetic.add, "a + b"),
    _map("sub subs", (A, B), _NUMBERS, arithmetic.subtract, "a - b"),
    _map("mul muls", (A, B), _NUMBERS, arithmetic.multiply, "a * b"),
    _map("div divs", (A, B), _DIVISIBLE, arithmetic.divide, "a / b, toward zero for integers"),
    _map("rem", (A, B), _DIVISIBLE, arithmetic.remainder, "a % b, with the sign of a"),
    _extreme("maximum maxs", arithmetic.maximum, "max(a, b)"),
    _extreme("minimum mins", arithmetic.minimum, "min(a, b)"),
    _map("and_ ands", (A, B), INTEGERS, operator.and_, "a & b"),
    _map("or_ ors", (A, B), INTEGERS, operator.or_, "a | b"),
    _map("xor xors", (A, B, TMP), INTEGERS, operator.xor, "a ^ b"),
    _map("shl shls", (A, B), INTEGERS, arithmetic.shift_left, "a << b"),
    _map("shr shrs", (A, B), INTEGERS, arithmetic.shift_right, "a >> b"),
    _map("not_", (A,), INTEGERS, operator.invert, "~a"),
    _map("neg", (A,), SIGNED + _REALS, arithmetic.negate, "-a"),
    _map("abs", (A,), SIGNED + _REALS, arithmetic.absolute, "abs(a)"),
    _map("relu", (A,), SIGNED + _REALS, elementwise.relu, "max(a, 0)"),
    _map("exp", (A,), _REALS, exponentials.exp, "exp(a)"),
    _map("log", (A,), _REALS, logarithms.log, "the natural logarithm of a"),
    _map("sqrt", (A,), _REALS, powers.sqrt, "sqrt(a)"),
    _map("rsqrt", (A,), _REALS, powers.rsqrt, "1 / sqrt(a)"),
    _map("recip", (A,), _REALS, elementwise.reciprocal, "1 / a"),
    _map("expands", (S,), _NUMBERS, lambda s: s, "s"),
    _map("axpy", (A, S, OLD), _REALS, elementwise.multiply_add, "s * a + out"),
    _map("mul_add_dst", (A, B, OLD), _REALS, elementwise.multiply_add, "a * b + out"),
    _map("fused_mul_add", (A, B, OLD), _REALS, elementwise.fused_multiply_add, "a * out + b"),
    _map("fused_mul_add_relu", (A, B, OLD), _REALS, then_relu(elementwise.fused_multiply_add),
         "max(a * out + b, 0)"),
    _map("add_relu", (A, B), _REALS, then_relu(arithmetic.add), "max(a + b, 0)"),
    _map("sub_relu", (A, B), _REALS, then_relu(arithmetic.subtract), "max(a - b, 0)"),
    _map("addc", (A, B, C), _REALS, elementwise.add_three, "a + b + c"),
    _cast("cast", (A,), lambda a: a, "a"),
    _cast("add_relu_cast", (A, B), then_relu(arithmetic.add), "max(a + b, 0)"),
    _cast("sub_relu_cast", (A, B), then_relu(arithmetic.subtract), "max(a - b, 0)"),
    _cast("mul_cast", (A, B), arithmetic.multiply, "a * b"),
    _comparison("eq", arithmetic.equal, "=="),
    _comparison("ne", arithmetic.not_equal, "!="),
    _comparison("lt", arithmetic.less, "<"),
    _comparison("le", arithmetic.less_equal, "<="),
    _comparison("gt", arithmetic.greater, ">"),
    _comparison("ge", arithmetic.greater_equal, ">="),
    TileFunction("select", (OUT, MASK, A, B, TMP), _NUMBERS, elementwise.select,
                 "`out` = a where the bit of `mask` is set, and else b."),
]
# fmt: on
