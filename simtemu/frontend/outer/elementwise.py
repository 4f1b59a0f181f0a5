"""Elementwise tile operations. Each is a row: a formula, and the dtypes that it takes.

The destination comes first, and its valid shape says what is computed. Nothing is broadcast or promoted.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from simtemu.errors import InvalidType, NotSupported
from simtemu.frontend.builder import Builder
from simtemu.frontend.functions import Builtin, Unit, builtin
from simtemu.frontend.outer.regions import Pair, Region, check_window, each_element, readable, valid_extent
from simtemu.frontend.simt.table import listed
from simtemu.frontend.terms import Number, as_computable, as_instance, as_number, describe
from simtemu.frontend.tiles import Tile
from simtemu.ir import nodes as n
from simtemu.ir.conversions import SMALL_FLOAT_CASTS, mode_name
from simtemu.ir.enums import RoundMode
from simtemu.ir.operations import OPERATIONS
from simtemu.ir.types import BF16, BOOL, FP16, FP32, INTEGERS, SIGNED, UINT8, DType

Formula = Callable[..., n.Value]
Reader = Callable[[Pair], n.Value]

_REALS = (FP16, FP32)
_NUMBERS = (*INTEGERS, *_REALS, BF16)
_DIVISIBLE = tuple(dtype for dtype in INTEGERS if dtype.bits > 8) + _REALS


def _routine(name: str) -> Formula:
    return lambda b, *inputs: b.apply(name, inputs[0].dtype, *inputs)


def _math(name: str) -> Formula:
    return _routine(OPERATIONS[name].routine)


def _number(b: Builder, value: int, dtype: DType) -> n.Value:
    return b.convert(b.index(value), dtype)


_add, _subtract, _multiply, _divide = (
    _routine(f"arithmetic.{name}") for name in ("add", "subtract", "multiply", "divide")
)


def _relu(b: Builder, x: n.Value) -> n.Value:
    zero = _number(b, 0, x.dtype)
    return b.select(b.compute("less_equal", x, zero), zero, x)


# Names, operands after `out`, dtypes, formula, and what it computes. Operand `s` is a scalar, and `b` may
# be. `tmp` is the device's workspace. A formula that lists `out` also gets its old value.
# fmt: off
_ROWS: list[tuple[str, str, tuple[DType, ...], Formula, str]] = [
    ("add adds", "a b", _NUMBERS, _add, "a + b"),
    ("sub subs", "a b", _NUMBERS, _subtract, "a - b"),
    ("mul muls", "a b", _NUMBERS, _multiply, "a * b"),
    ("div divs", "a b", _DIVISIBLE, _divide, "a / b, toward zero for integers"),
    ("rem", "a b", _DIVISIBLE, _routine("arithmetic.remainder"), "a % b, with the sign of a"),
    ("maximum maxs", "a b", _NUMBERS, _routine("arithmetic.maximum"), "max(a, b)"),
    ("minimum mins", "a b", _NUMBERS, _routine("arithmetic.minimum"), "min(a, b)"),
    ("and_ ands", "a b", INTEGERS, _routine("arithmetic.bit_and"), "a & b"),
    ("or_ ors", "a b", INTEGERS, _routine("arithmetic.bit_or"), "a | b"),
    ("xor xors", "a b tmp", INTEGERS, _routine("arithmetic.bit_xor"), "a ^ b"),
    ("shl shls", "a b", INTEGERS, _routine("arithmetic.shift_left"), "a << b"),
    ("shr shrs", "a b", INTEGERS, _routine("arithmetic.shift_right"), "a >> b"),
    ("not_", "a", INTEGERS, _routine("arithmetic.invert"), "~a"),
    ("neg", "a", SIGNED + _REALS, _routine("arithmetic.negate"), "-a"),
    ("abs", "a", SIGNED + _REALS, _routine("arithmetic.absolute"), "abs(a)"),
    ("relu", "a", SIGNED + _REALS, _relu, "max(a, 0)"),
    ("exp", "a", _REALS, _math("exp"), "exp(a)"),
    ("log", "a", _REALS, _math("log"), "the natural logarithm of a"),
    ("sqrt", "a", _REALS, _math("sqrt"), "sqrt(a)"),
    ("rsqrt", "a", _REALS, _math("rsqrt"), "1 / sqrt(a)"),
    ("recip", "a", _REALS, lambda b, a: _divide(b, _number(b, 1, a.dtype), a), "1 / a"),
    ("expands", "s", _NUMBERS, lambda b, s: s, "s"),
    ("axpy", "a s out", _REALS, lambda b, a, s, out: _add(b, _multiply(b, s, a), out), "s * a + out"),
    ("mul_add_dst", "a b out", _REALS, lambda b, x, y, out: _add(b, _multiply(b, x, y), out), "a * b + out"),
    ("fused_mul_add", "a b out", _REALS, lambda b, x, y, out: _math("fma")(b, x, out, y), "a * out + b"),
    ("fused_mul_add_relu", "a b out", _REALS, lambda b, x, y, out: _relu(b, _math("fma")(b, x, out, y)),
     "max(a * out + b, 0)"),
    ("add_relu", "a b", _REALS, lambda b, x, y: _relu(b, _add(b, x, y)), "max(a + b, 0)"),
    ("sub_relu", "a b", _REALS, lambda b, x, y: _relu(b, _subtract(b, x, y)), "max(a - b, 0)"),
    ("addc", "a b c", _REALS, lambda b, x, y, z: _add(b, _add(b, x, y), z), "a + b + c"),
]
# fmt: on
_COMPARISONS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}


def _reader(
    b: Builder, role: str, term: Any, dtype: DType, out: Tile, extent: Pair, packed: bool = False
) -> Reader:
    if role == "s" or (role == "b" and isinstance(term, Number)):
        number = as_number(term, f"`{role}`")
        as_computable(number.dtype, f"`{role}`")
        value = b.value(number, dtype)
        return lambda at: value
    tile: Tile = as_instance(term, Tile, f"`{role}`")
    if tile.dtype is not dtype:
        raise InvalidType(
            f"`{tile.name}` holds {tile.dtype}, but this operation is on {dtype}", "use pl.cast"
        )
    for axis in range(2):
        check_window(b, tile.name, axis, 0, extent[axis], tile.shape[axis], "reads")
    region = readable(b, tile, extent, out, packed=packed)
    return lambda at: region.load(b, at)


def _check_dtype(name: str, dtype: DType, allowed: tuple[DType, ...]) -> None:
    if dtype not in allowed:
        raise NotSupported(f"pl.{name}() does not support {dtype}", f"it takes {listed(allowed)}")


def _compute(b: Builder, out: Tile, dtype: DType, operands: dict[str, Any], formula: Formula) -> None:
    extent, target = valid_extent(b, out), Region.of(b, out)
    readers = [_reader(b, role, term, dtype, out, extent) for role, term in operands.items()]
    for tile in operands.values():
        if isinstance(tile, Tile) and tile.shape != out.shape and not (tile.is_slice or out.is_slice):
            b.warn(
                f"`{tile.name}` is {list(tile.shape)} and `{out.name}` is {list(out.shape)}, "
                "but the device expects the operands of a tile operation to share a shape",
                "nothing is broadcast: declare them alike, and use pl.set_validshape",
            )
    with each_element(b, extent, out.layout) as at:
        target.store(b, at, formula(b, *(read(at) for read in readers)))


def _define(
    name: str, parameters: list[str], rule: Callable[..., None], doc: str, optional: tuple[str, ...] = ()
) -> None:
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature(
        [inspect.Parameter(each, kind) for each in parameters]
        + [inspect.Parameter(each, kind, default=None) for each in optional]
    )

    def by_name(b: Builder, /, *args: Any, **kwargs: Any) -> None:
        rule(b, signature.bind(*args, **kwargs).arguments)

    by_name.__doc__ = doc
    Builtin(f"pl.{name}", by_name, Unit.OUTER, signature)


def _define_row(name: str, roles: list[str], dtypes: tuple[DType, ...], formula: Formula, doc: str) -> None:
    def rule(b: Builder, given: dict[str, Any]) -> None:
        if given.get("dim") is not None:
            raise NotSupported(
                f"the reduction pl.{name}(..., dim=) is not supported by simtemu",
                "reduce in a SIMT function or with vf.reduce_max",
            )
        out = as_instance(given["out"], Tile, f"the destination of pl.{name}()")
        _check_dtype(name, out.dtype, dtypes)
        _compute(b, out, out.dtype, {role: given[role] for role in roles if role != "tmp"}, formula)

    optional = ("tmp",) if "tmp" in roles else ("dim",) if name in ("maximum", "minimum") else ()
    _define(
        name,
        ["out", *(role for role in roles if role not in ("out", "tmp"))],
        rule,
        f"`out` = {doc}.",
        optional,
    )


def _define_comparison(name: str, relation: str) -> None:
    def rule(b: Builder, given: dict[str, Any]) -> None:
        mask, left = (as_instance(given[role], Tile, f"`{role}`") for role in ("out", "a"))
        _check_dtype(name, left.dtype, _NUMBERS)
        extent = rows, columns = valid_extent(b, left)
        read_a, read_b = (_reader(b, role, given[role], left.dtype, mask, extent, True) for role in "ab")
        packed = _mask_region(b, mask, extent)
        with each_element(b, (rows, b.compute("floor_divide", b.add(columns, 7), 8))) as (row, byte):
            bits: n.Value = n.Constant(UINT8, 0)
            for bit in range(8):
                at = row, b.compute("minimum", b.add(b.multiply(byte, 8), bit), b.add(columns, -1))
                flag = b.convert(b.compute(relation, read_a(at), read_b(at)), UINT8)
                bits = b.compute("bit_or", bits, b.compute("shift_left", flag, bit))
            packed.store(b, (row, byte), bits)

    _define(
        name,
        ["out", "a", "b"],
        rule,
        "Compare `a` with `b`, into a UINT8 tile with one bit for each element.",
    )


def _mask_region(b: Builder, mask: Tile, extent: Pair) -> Region:
    if mask.dtype is not UINT8:
        raise InvalidType(f"a mask tile holds UINT8, not {mask.dtype}", "declare it with dtype=pl.DT_UINT8")
    for axis, count in enumerate((extent[0], b.compute("floor_divide", b.add(extent[1], 7), 8))):
        check_window(b, mask.name, axis, 0, count, mask.shape[axis], "uses")
    return Region.of(b, mask)


@builtin("pl.select")
def _select(builder: Builder, out: Any, mask: Any, a: Any, b: Any, tmp: Any = None) -> None:
    """`out` = `a` where the bit of `mask` is set, and else `b`."""
    _check_dtype("select", as_instance(out, Tile, "the destination of pl.select()").dtype, _NUMBERS)
    extent, target = valid_extent(builder, out), Region.of(builder, out)
    _mask_region(builder, as_instance(mask, Tile, "`mask`"), extent)
    mask_bytes = builder.compute("floor_divide", builder.add(extent[1], 7), 8)
    packed = readable(builder, mask, (extent[0], mask_bytes), out, packed=True)
    read_a, read_b = (
        _reader(builder, role, term, out.dtype, out, extent) for role, term in (("a", a), ("b", b))
    )
    with each_element(builder, extent) as at:
        byte = builder.index(packed.load(builder, (at[0], builder.compute("floor_divide", at[1], 8))))
        bit = builder.compute(
            "bit_and", builder.compute("shift_right", byte, builder.compute("modulo", at[1], 8)), 1
        )
        target.store(builder, at, builder.select(builder.convert(bit, BOOL), read_a(at), read_b(at)))


def _cast(b: Builder, out: Any, operands: dict[str, Any], formula: Formula, mode: Any) -> None:
    dtype, source = (as_instance(each, Tile, "each tile of a cast").dtype for each in (out, operands["a"]))
    name = mode_name(as_instance(mode, RoundMode, "`mode`"))
    name = "RINT" if name == "NONE" else name
    if "storage" in (source.kind, dtype.kind):
        if (source, dtype) not in SMALL_FLOAT_CASTS or 4 in (source.bits, dtype.bits):
            raise NotSupported(
                f"pl.cast() from {source} to {dtype} is not supported by simtemu", "use vf.astype"
            )
        name = name if name in SMALL_FLOAT_CASTS[source, dtype] else SMALL_FLOAT_CASTS[source, dtype][0]
    elif name == "ODD" and (source, dtype) != (FP32, FP16):
        raise NotSupported(
            f"pl.cast() does not support {source} to {dtype} with CAST_ODD", "CAST_ODD is for FP32 to FP16"
        )

    def converted(b: Builder, *inputs: n.Value) -> n.Value:
        return b.apply("casts.tile_cast", dtype, formula(b, *inputs), b.ctrl(), dtype_=dtype, mode=name)

    _compute(b, out, source, operands, converted)


@builtin("pl.cast")
def cast(b: Builder, out: Any, a: Any, *, mode: Any = RoundMode.CAST_ROUND) -> None:
    """Convert a tile to the dtype of `out`. By default ties go away from zero."""
    _cast(b, out, {"a": a}, lambda b, x: x, mode)


def _define_with_cast(name: str, formula: Formula) -> None:
    def rule(
        builder: Builder, out: Any, a: Any, b: Any, *, target_type: Any, mode: Any = RoundMode.CAST_ROUND
    ) -> None:
        if as_instance(out, Tile, f"the destination of pl.{name}_cast()").dtype is not target_type:
            raise InvalidType(
                f"`target_type` is {describe(target_type)}, but `{out.name}` holds {out.dtype}",
                "make them the same",
            )
        _check_dtype(f"{name}_cast", as_instance(a, Tile, "`a`").dtype, _NUMBERS)
        _cast(builder, out, {"a": a, "b": b}, formula, mode)

    rule.__doc__ = f"`pl.{name}`, and then `pl.cast`."
    Builtin(f"pl.{name}_cast", rule, Unit.OUTER)


for _names, _roles, _dtypes, _formula, _doc in _ROWS:
    for _name in _names.split():
        _define_row(_name, _roles.split(), _dtypes, _formula, _doc)
        if _name in ("add_relu", "sub_relu", "mul"):
            _define_with_cast(_name, _formula)
for _name, _relation in _COMPARISONS.items():
    _define_comparison(_name, _relation)
