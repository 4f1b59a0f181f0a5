"""`pl.matmul` and its kin. `m, k` is the valid shape of `a`, and `n` the valid columns of `b`."""

from __future__ import annotations

from simtemu.errors import InvalidShape, InvalidTile, InvalidType, InvalidVal
from simtemu.frontend.builder import Builder
from simtemu.frontend.cube.accumulator import unlocked
from simtemu.frontend.cube.layouts import tile_panels
from simtemu.frontend.emitter import Integer
from simtemu.frontend.functions import FunctionTable
from simtemu.frontend.outer.regions import (
    as_bits,
    check_fits,
    region,
    tile_operation,
    tile_region,
    valid_extent,
)
from simtemu.frontend.terms import Term, as_instance
from simtemu.frontend.values.fractals import (
    round_up,
)
from simtemu.frontend.values.tiles import TileTerm
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir import types as t
from simtemu.ir.enums import AccPhase, PipeType
from simtemu.ir.nodes import Effect
from simtemu.numerics import operations as ops
from simtemu.numerics.cube import product

FUNCTIONS = FunctionTable()

_LONGEST = 4095
_FP8, _FP4 = (t.FP8E4M3FN, t.FP8E5M2), (t.FP4E2M1, t.FP4E1M2)
# Both operands come from one of these families.
_PLAIN, _MX = ((t.FP16,), (t.BF16,), (t.FP32,), (t.HF8,), (t.INT8,), _FP8), (_FP8, _FP4)


def operand_in(term: Term, role: str, space: spaces.Space) -> TileTerm:
    tile = as_instance(term, TileTerm, f"`{role}` of a product")
    if tile.space is not space:
        raise InvalidTile(
            f"`{role}` of a product must be in {space}, but `{tile.name}` is in {tile.space}",
            f"use a tile with target_memory=pl.MemorySpace.{space}",
        )
    return tile


def multiply(
    b: Builder,
    operands: tuple[Term, Term, Term],
    phase: Term,
    accumulator: Term = None,
    bias: Term = None,
    scales: tuple[Term, Term] | None = None,
    is_vector: bool = False,
) -> None:
    roles = ("dst", spaces.ACC), ("a", spaces.LEFT), ("b", spaces.RIGHT)
    out, left, right = (operand_in(term, *role) for term, role in zip(operands, roles, strict=True))
    _check_dtypes(out, left, right, is_mx=scales is not None)
    for tile in (out, left, right):
        _warn_of_pitch(b, tile)
    has_phase = as_instance(phase or AccPhase.Unspecified, AccPhase, "`phase`") is not AccPhase.Unspecified
    (m, k), (depth, columns) = valid_extent(b, left), valid_extent(b, right)
    m, k = (1, depth) if is_vector else (m, k)
    for name, length, declared in (
        ("m", m, left.shape[0]),
        ("k", k, left.shape[1]),
        ("n", columns, right.shape[1]),
    ):
        if not isinstance(declared, int) or declared > _LONGEST:
            text = f"multiplies with {name} = ", b.index(length), f", over the limit of {_LONGEST}"
            b.fault_if(b.compute(ops.GREATER, length, _LONGEST), "invalid-operand", *text)
    rows = round_up(b, m)

    def result(effect: Effect) -> n.Region:
        whole = tile_panels(b, effect, unlocked(out) if has_phase else out, (rows, columns), rows)
        whole.is_elementwise = True
        return whole

    more: list[n.Region] = []
    if accumulator is not None:
        _check_accumulator(b, out, operand_in(accumulator, "acc", spaces.ACC))
        more.append(result(Effect.READ))
    elif bias is not None:
        more.append(_bias(b, operand_in(bias, "bias", spaces.BIAS), out, columns))
    if scales is not None:
        more += _scales(b, out, left, right, scales, (m, k, columns))
    size = _workspace_bytes(left, right, is_vector)
    arguments: list[n.Region | n.Value] = [
        result(Effect.WRITE),
        as_bits(
            tile_panels(b, Effect.READ, left, (m, k), 1 if is_vector or not left.is_blocked else rows), False
        ),
        as_bits(tile_panels(b, Effect.READ, right, (columns, k), round_up(b, columns)), False),
        region(b, Effect.WRITE, b.core.workspace(size), 0, (1, size), (0, 1)),
        *map(b.index, (m, k, columns)),
        *more,
    ]
    start = "accumulator" if accumulator is not None else "zero" if bias is None else "bias"
    node = tile_operation(
        b, product.multiply, PipeType.M, arguments, dtypes=(left.dtype, right.dtype), start=start
    )
    node.has_phase = has_phase


def _workspace_bytes(left: TileTerm, right: TileTerm, is_vector: bool) -> int:
    (rows, columns), (depth, _) = (tile.parent_shape or tile.shape for tile in (left, right))
    longest = depth if is_vector else columns
    assert isinstance(rows, int) and isinstance(longest, int), "a whole tile's shape is declared"
    return product.workspace_bytes(rows, longest)


def _warn_of_pitch(b: Builder, tile: TileTerm) -> None:
    if tile.parent_shape and tile.along_lines(b, tile.shape)[0] != tile.along_lines(b, tile.parent_shape)[0]:
        b.warn(
            f"`{tile.name}` is a slice with its parent's pitch, but the device's product takes no pitch",
            "slice Left and Acc by columns only, and Right by rows only",
        )


def _check_dtypes(out: TileTerm, left: TileTerm, right: TileTerm, is_mx: bool) -> None:
    families = _MX if is_mx else _PLAIN
    if not any(left.dtype in family and right.dtype in family for family in families):
        listed = ", ".join(" or ".join(map(str, family)) for family in families)
        raise InvalidType(
            f"{'an MX' if is_mx else 'a plain'} product cannot multiply {left.dtype} by {right.dtype}",
            f"both are one of: {listed}",
        )
    if out.dtype is not (wanted := t.INT32 if left.dtype is t.INT8 else t.FP32):
        raise InvalidType(
            f"a product of {left.dtype} is {wanted}, but `{out.name}` holds {out.dtype}",
            f"declare it {wanted!r}",
        )


def _check_accumulator(b: Builder, out: TileTerm, given: TileTerm) -> None:
    ours, theirs = out.address, given.address
    if isinstance(ours, n.Constant) and isinstance(theirs, n.Constant) and ours.value != theirs.value:
        b.warn(
            f"the device adds to `{out.name}`, and never reads `{given.name}`",
            "pass one tile as both `dst` and `acc`",
        )


def _bias(b: Builder, bias: TileTerm, out: TileTerm, columns: Integer) -> n.Region:
    if bias.dtype is not out.dtype:
        raise InvalidType(
            f"the bias `{bias.name}` holds {bias.dtype}, but the product is {out.dtype}",
            "give both one dtype",
        )
    check_fits(b, bias, (1, columns), (1, columns), "reads")
    return tile_region(b, Effect.READ, bias, (1, columns))


def _scales(
    b: Builder,
    out: TileTerm,
    left: TileTerm,
    right: TileTerm,
    terms: tuple[Term, Term],
    lengths: tuple[Integer, ...],
) -> list[n.Region]:
    tiles = (
        operand_in(terms[0], "scale_a", spaces.SCALE_LEFT),
        operand_in(terms[1], "scale_b", spaces.SCALE_RIGHT),
    )
    (rows, depth), columns = left.shape, right.shape[1]
    if not (isinstance(rows, int) and isinstance(depth, int) and isinstance(columns, int)):
        raise InvalidShape(
            "an MX product needs shapes that are known at compile time", "slice with constants"
        )
    if depth % (2 * product.MX_GROUP):
        raise InvalidShape(
            f"in an MX product K is a multiple of 64, but `{left.name}` is {left.describe()}", "round it up"
        )
    groups = depth // product.MX_GROUP
    for tile, shape in zip(
        (right, out, *tiles),
        ((depth, columns), (rows, columns), (rows, groups), (groups, columns)),
        strict=True,
    ):
        if tile.shape != shape:
            raise InvalidShape(
                f"this MX product needs `{tile.name}` to be {list(shape)}, not {list(tile.shape)}",
                "declare it so",
            )
    for tile, operand in zip(tiles, (left, right), strict=True):
        wanted = b.compute(ops.FLOOR_DIVIDE, operand.address, 16)
        hint = "the hardware finds the scales from their operand: their address is its address >> 4"
        if (
            isinstance(wanted, n.Constant)
            and isinstance(tile.address, n.Constant)
            and wanted.value != tile.address.value
        ):
            raise InvalidVal(
                f"`{tile.name}` is at address {tile.address.value}, but must be at {wanted.value}", hint
            )
        text = f"has `{tile.name}` at address ", tile.address, ", but it must be at ", wanted
        b.fault_if(b.compute(ops.NOT_EQUAL, tile.address, wanted), "invalid-operand", *text, hint=hint)
    m, k, valid_columns = lengths
    pairs = b.ceil_divide(k, 2 * product.MX_GROUP)
    return [
        tile_panels(b, Effect.READ, tile, (pairs, count), pairs)
        for tile, count in zip(tiles, (m, valid_columns), strict=True)
    ]


@FUNCTIONS.add("matmul")
def _matmul(
    builder: Builder, dst: Term, a: Term, b: Term, bias: Term = None, /, *, phase: Term = None
) -> None:
    """`dst = a @ b`, plus the row `bias` if there is one."""
    multiply(builder, (dst, a, b), phase, bias=bias)


@FUNCTIONS.add("matmul_bias")
def _matmul_bias(builder: Builder, dst: Term, a: Term, b: Term, bias: Term, *, phase: Term = None) -> None:
    """The older spelling of `pl.matmul` with a bias."""
    multiply(builder, (dst, a, b), phase, bias=bias)


@FUNCTIONS.add("matmul_acc")
def _matmul_acc(builder: Builder, dst: Term, acc: Term, a: Term, b: Term, *, phase: Term = None) -> None:
    """`dst += a @ b`. `acc` is meant to be `dst`, and is never read."""
    multiply(builder, (dst, a, b), phase, accumulator=acc)


@FUNCTIONS.add("matmul_mx")
def _matmul_mx(
    builder: Builder, dst: Term, a: Term, b: Term, scale_a: Term, scale_b: Term, *, phase: Term = None
) -> None:
    """`dst = a @ b`, where each group of 32 along K has a power of two as its scale."""
    multiply(builder, (dst, a, b), phase, scales=(scale_a, scale_b))


@FUNCTIONS.add("matmul_mx_acc")
def _matmul_mx_acc(
    builder: Builder,
    dst: Term,
    acc: Term,
    a: Term,
    b: Term,
    scale_a: Term,
    scale_b: Term,
    *,
    phase: Term = None,
) -> None:
    """As `pl.matmul_mx`, but adds to `dst`."""
    multiply(builder, (dst, a, b), phase, accumulator=acc, scales=(scale_a, scale_b))


@FUNCTIONS.add("gemv")
def _gemv(builder: Builder, dst: Term, a: Term, b: Term, *, phase: Term = None) -> None:
    """As `pl.matmul`, for an `a` that is one contiguous row."""
    multiply(builder, (dst, a, b), phase, is_vector=True)


@FUNCTIONS.add("gemv_bias")
def _gemv_bias(builder: Builder, dst: Term, a: Term, b: Term, bias: Term, *, phase: Term = None) -> None:
    """As `pl.gemv`, plus the row `bias`."""
    multiply(builder, (dst, a, b), phase, bias=bias, is_vector=True)


@FUNCTIONS.add("gemv_acc")
def _gemv_acc(builder: Builder, dst: Term, acc: Term, a: Term, b: Term, *, phase: Term = None) -> None:
    """As `pl.gemv`, but adds to `dst`."""
    multiply(builder, (dst, a, b), phase, accumulator=acc, is_vector=True)


@FUNCTIONS.add("system.set_mm_layout_transform")
def _set_mm_layout_transform(b: Builder, *, enabled: Term) -> None:
    """Choose the order in which the device drains `Acc`. It changes no value."""
