"""The table of tile operations. The destination comes first. No dtype is promoted."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from dataclasses import replace

from simtemu.errors import InvalidType, NotSupported
from simtemu.frontend.outer.tile_operations import (
    broadcasts,
    counting,
    quantization,
    rearranging,
    reductions,
    sorting,
)
from simtemu.frontend.outer.tile_operations.rows import (
    REQUIRED,
    ShapedFunction,
    TileFunction,
    TileOperand,
    Variant,
    one_bit_each,
)
from simtemu.frontend.terms import Term, as_instance, describe
from simtemu.frontend.values.tiles import TileTerm
from simtemu.ir.conversions import SMALL_FLOAT_CASTS, mode_name
from simtemu.ir.enums import RoundMode
from simtemu.ir.nodes import Effect
from simtemu.ir.types import (
    BF16,
    FP4E1M2,
    FP4E2M1,
    FP16,
    FP32,
    INT8,
    INT16,
    INT32,
    INTEGERS,
    PUBLIC,
    SIGNED,
    UINT8,
    UINT16,
    UINT32,
    DType,
)
from simtemu.numerics import arithmetic
from simtemu.numerics.math import exponentials, logarithms, powers
from simtemu.numerics.tiles import elementwise
from simtemu.numerics.tiles.elementwise import Formula, casting, comparing, mapping, then_relu

_REALS = (FP16, FP32)
_NUMBERS = (*INTEGERS, *_REALS, BF16)
_DIVISIBLE = tuple(dtype for dtype in INTEGERS if dtype.bits > 8) + _REALS
_NIBBLES = (FP4E2M1, FP4E1M2)
_COPIED = tuple(dtype for dtype in PUBLIC if dtype.bits != 4)
_UP_TO_WORDS = tuple(dtype for dtype in _COPIED if dtype.size <= 4)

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


def _extreme(names: str, formula: Formula, kind: str) -> TileFunction:
    doc = f"With `dim`, `out` = the {kind}imum of each row (0) or column (1) of `a`, and `b` is a workspace."
    reduction = ShapedFunction(names.split()[0], reductions.reduce, _NUMBERS, doc, {"kind": kind})
    return replace(
        _map(names, (A, B), _NUMBERS, formula, f"{kind}(a, b)"),
        keywords={"dim": None},
        variant=Variant(lambda given: given["dim"] is not None, reduction),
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
        converts=True,
        reads_ctrl=True,
        variant=Variant(_casts_nibbles, _NIBBLE_CAST) if is_plain else None,
    )


def _casts_nibbles(given: Mapping[str, Term]) -> bool:
    pair = tuple(tile.dtype for tile in (given["a"], given["out"]) if isinstance(tile, TileTerm))
    return pair in SMALL_FLOAT_CASTS and not set(pair).isdisjoint(_NIBBLES)


_NIBBLE_CAST = ShapedFunction(
    "cast",
    quantization.cast_nibbles,
    (BF16, *_NIBBLES),
    "Between BF16 and 4-bit floats, two to a byte. A cast to them zeroes each valid row first, "
    "and drops an odd last element.",
)


def _reductions(kind: str, text: str) -> list[ShapedFunction]:
    """`pl.max` and `pl.min` are the scalar functions, so those two kinds have only their axes' names."""
    dtypes = reductions.DTYPES[kind]
    rows = [
        ShapedFunction(
            f"{prefix}_{kind}",
            reductions.reduce,
            dtypes[dim],
            f"`{place}` = {text} of {line}.",
            {"kind": kind, "dim": dim},
        )
        for dim, (prefix, place, line) in enumerate(
            [("row", "out[r, 0]", "row r"), ("col", "out[0, c]", "column c")]
        )
    ]
    doc = f"`row_{kind}`, or with `dim=1` `col_{kind}`."
    return (
        rows
        if kind in ("max", "min")
        else [ShapedFunction(kind, reductions.reduce, dtypes[1], doc, {"kind": kind}), *rows]
    )


def _broadcasts(kind: str, formula: str, dtypes: tuple[DType, ...] = _NUMBERS) -> list[ShapedFunction]:
    name = f"expand_{kind}"
    rows = [
        ShapedFunction(
            f"{prefix}_{name}",
            broadcasts.combine,
            dtypes,
            f"`out[r, c]` = `{formula.format('src[r, c]', operand)}`.",
            {"kind": kind, "dim": dim},
        )
        for dim, (prefix, operand) in enumerate([("row", "scalar[r, 0]"), ("col", "scalar[0, c]")])
    ]
    doc = f"`row_{name}`, or with `dim=1` `col_{name}`."
    return [ShapedFunction(name, broadcasts.combine, dtypes, doc, {"kind": kind}), *rows]


def _partial(kind: str, text: str, dtypes: tuple[DType, ...] = _NUMBERS) -> ShapedFunction:
    doc = f"`out` = {text} within the smaller source's valid shape, and the larger source elsewhere."
    return ShapedFunction(f"part{kind}", broadcasts.combine_partly, dtypes, doc, {"kind": kind})


# fmt: off
TILE_FUNCTIONS = [
    _map("add adds", (A, B), _NUMBERS, arithmetic.add, "a + b"),
    _map("sub subs", (A, B), _NUMBERS, arithmetic.subtract, "a - b"),
    _map("mul muls", (A, B), _NUMBERS, arithmetic.multiply, "a * b"),
    _map("div divs", (A, B), _DIVISIBLE, arithmetic.divide, "a / b, toward zero for integers"),
    _map("rem", (A, B), _DIVISIBLE, arithmetic.remainder, "a % b, with the sign of a"),
    _extreme("maximum maxs", elementwise.maximum, "max"),
    _extreme("minimum mins", elementwise.minimum, "min"),
    _map("and_ ands", (A, B), INTEGERS, operator.and_, "a & b"),
    _map("or_ ors", (A, B), INTEGERS, operator.or_, "a | b"),
    _map("xor xors", (A, B, TMP), INTEGERS, operator.xor, "a ^ b"),
    _map("shl shls", (A, B), INTEGERS, arithmetic.shift_left, "a << b"),
    _map("shr shrs", (A, B), INTEGERS, arithmetic.shift_right, "a >> b"),
    _map("not_", (A,), INTEGERS, operator.invert, "~a"),
    _map("neg", (A,), (*SIGNED, UINT16, UINT32, *_REALS, BF16), arithmetic.negate, "-a"),
    _map("abs", (A,), SIGNED + _REALS, arithmetic.absolute, "abs(a)"),
    _map("relu", (A,), SIGNED + _REALS, elementwise.relu, "max(a, 0)"),
    _map("exp", (A,), _REALS, exponentials.exp, "exp(a)"),
    _map("log", (A,), _REALS, logarithms.log, "the natural logarithm of a"),
    _map("sqrt", (A,), _REALS, powers.sqrt, "sqrt(a)"),
    _map("rsqrt", (A,), _REALS, powers.rsqrt, "1 / sqrt(a)"),
    _map("recip", (A,), (INT16, INT32, *_REALS), elementwise.reciprocal, "1 / a, toward zero for integers"),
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

SHAPED_GROUPS = {
    "Reductions": [
        *_reductions("sum", "the sum"),
        *_reductions("prod", "the product"),
        *_reductions("max", "the maximum"),
        *_reductions("min", "the minimum"),
        *_reductions("argmax", "the index of the first maximum"),
        *_reductions("argmin", "the index of the first minimum"),
        *(ShapedFunction(f"{prefix}_reduce", reductions.reduce_by_number, reductions.DTYPES["max"][dim],
                         f"`op_type` 0 to 3 is `{prefix}_sum`, `_max`, `_min` and `_prod`.", {"dim": dim})
          for dim, prefix in enumerate(["row", "col"])),
    ],
    "Broadcasts": [
        *_broadcasts("add", "{} + {}"),
        *_broadcasts("sub", "{} - {}"),
        *_broadcasts("mul", "{} * {}"),
        *_broadcasts("div", "{} / {}"),
        *_broadcasts("max", "max({}, {})"),
        *_broadcasts("min", "min({}, {})"),
        *_broadcasts("expdif", "exp({} - {})", _REALS),
        ShapedFunction("row_expand", broadcasts.expand, _COPIED, "`out[r, c]` = `src[r, 0]`.", {"dim": 0}),
        ShapedFunction("col_expand", broadcasts.expand, _COPIED, "`out[r, c]` = `src[0, c]`.", {"dim": 1}),
        *(ShapedFunction(f"{prefix}_expand_binop", broadcasts.combine_by_number, _NUMBERS,
                         f"`op_type` 0 to 5 is `{prefix}_expand_add`, `_sub`, `_mul`, `_div`, `_max` and "
                         "`_min`.", {"dim": dim})
          for dim, prefix in enumerate(["row", "col"])),
    ],
    "Partial operations": [
        _partial("add", "src0 + src1"),
        _partial("mul", "src0 * src1", tuple(dtype for dtype in _NUMBERS if dtype.bits > 8)),
        _partial("max", "max(src0, src1)"),
        _partial("min", "min(src0, src1)"),
    ],
    "Rearranging": [
        ShapedFunction("fill_index", rearranging.fill_index, (INT16, UINT16, INT32, UINT32),
                       "`out[0, c]` = start + c."),
        ShapedFunction("transpose", rearranging.transpose, _UP_TO_WORDS,
                       "`out[c, r]` = `src[r, c]`, over the valid shape of `src`."),
        ShapedFunction("gather", rearranging.gather, _COPIED,
                       "`out[r, c]` = `src.flat[idx[r, c]]`. With `cmp_mode` it is a search."),
        ShapedFunction("scatter", rearranging.scatter, _NUMBERS,
                       "Zero all of `out`, and then `out.flat[idx[r, c]]` = `src[r, c]`, over the valid "
                       "shape of `idx`."),
        ShapedFunction("gatherb", rearranging.gather_blocks, _UP_TO_WORDS,
                       "The 32-byte block j of row r of `out` comes from byte `offsets[r, j]` of `src`."),
        ShapedFunction("gathermask", rearranging.keep_columns, _COPIED,
                       "Write some columns of `src` back to back. Modes 1 and 2 keep `0::2` and `1::2`, "
                       "3 to 6 keep `0::4` to `3::4`, and 7 keeps all."),
    ],
    "Sorting": [
        ShapedFunction("sort32", sorting.sort_runs, _REALS,
                       "Sort each run of 32 values into records. A shorter last run needs `tmp`."),
        ShapedFunction("mrgsort", sorting.merge_blocks, _REALS,
                       "Merge each four sorted blocks of `block_len` columns."),
        ShapedFunction("mrgsort2", sorting.merge_lists, _REALS,
                       "Merge two to four sorted lists, and keep the records that `dst` has room for. "
                       "With `exhausted`, stop at the end of any list."),
    ],
    "Histograms and quantisation": [
        ShapedFunction("histogram", counting.histogram, (UINT16, UINT32),
                       "`dst[r, b]` = how many elements of row r have a top byte of at most b. Without "
                       "`is_msb`: a low byte, among those whose higher bytes are in `idx`."),
        ShapedFunction("quant", quantization.quantize, (FP32,),
                       "`src * scale.flat[r]`, to the nearest even INT8. `ASYM` adds `offset.flat[r]` "
                       "first, and gives UINT8."),
        ShapedFunction("dequant", quantization.dequantize, (INT8, INT16),
                       "`(src - offset[r, 0]) * scale[r, 0]`, in FP32."),
    ],
}
# fmt: on
SHAPED_FUNCTIONS = [row for rows in SHAPED_GROUPS.values() for row in rows]

KEYWORD_SPELLINGS = {
    **{name: {"lhs": "a", "rhs": "b"} for name in ("maximum", "minimum")},
    "gather": {"idx": "indices_or_k_value", "k": "indices_or_k_value", "count": "tmp_or_cdst"},
}
"""For each function, the other names of its parameters."""
