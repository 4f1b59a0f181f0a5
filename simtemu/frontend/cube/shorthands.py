"""`pl.gemm` and `pl.gemm_mx`: each sets valid shapes, moves both operands out of `Mat`, and multiplies."""

from __future__ import annotations

from dataclasses import dataclass, replace

from simtemu.errors import InvalidArgument, InvalidShape, InvalidTile
from simtemu.frontend.builder import Builder
from simtemu.frontend.cube import moves
from simtemu.frontend.cube.products import multiply, operand_in
from simtemu.frontend.emitter import Integer
from simtemu.frontend.functions import FunctionTable
from simtemu.frontend.outer.allocation import TileGroup, set_valid_lengths
from simtemu.frontend.outer.regions import Pair
from simtemu.frontend.terms import Const, Term, as_constant, as_instance, as_integer, lift
from simtemu.frontend.values.fractals import (
    FRACTAL_LINES,
    round_up,
)
from simtemu.frontend.values.scalars import truth
from simtemu.frontend.values.tiles import TileTerm
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.enums import TensorLayout as Layout
from simtemu.numerics import operations as ops
from simtemu.numerics.cube.product import MX_GROUP

FUNCTIONS = FunctionTable()


@dataclass(frozen=True)
class _Feed:
    """A tile in `Mat`, and the tile or group that it is moved to, which is the argument `role`."""

    source: TileTerm
    target: Term
    role: str
    space: spaces.Space

    def move(self, b: Builder, extent: Pair, corner: Pair = (0, 0)) -> TileTerm:
        chosen = self.target.call_next(b) if isinstance(self.target, TileGroup) else self.target
        tile = operand_in(chosen, self.role, self.space)
        set_valid_lengths(b, tile, extent)
        moves.from_mat(b, tile, self.source, corner)
        return tile


def _staged(term: Term, role: str, transposed: Term = False) -> TileTerm:
    tile = operand_in(term, role, spaces.MAT)
    if not as_instance(lift(transposed), Const, "`trans_a` or `trans_b`").value:
        return tile
    if tile.layout not in (Layout.NZ, Layout.ZN):
        raise InvalidTile(
            f"`{tile.name}` is {tile.layout.name}, so it has no transposed view", "declare it NZ"
        )
    return replace(tile, shape=tile.shape[::-1], layout=Layout.ZN if tile.layout is Layout.NZ else Layout.NZ)


def _begin(
    b: Builder, acc: Term, left: _Feed, right: _Feed, *given: Term
) -> tuple[TileTerm, Integer, Integer, Integer]:
    """The accumulator, with its valid shape set, and m, k and n."""
    m, k, columns = (
        default if term is None else b.index(as_integer(term, "`m`, `k` or `n`"))
        for term, default in zip(given, (*left.source.shape, right.source.shape[1]), strict=True)
    )
    out = operand_in(acc, "acc", spaces.ACC)
    set_valid_lengths(b, out, (m, columns))
    return out, m, k, columns


def _start_or_add(
    b: Builder,
    starts: n.Value,
    operands: tuple[TileTerm, TileTerm, TileTerm],
    bias: Term = None,
    scales: tuple[Term, Term] | None = None,
) -> None:
    def emit(is_first: bool) -> None:
        multiply(b, operands, None, None if is_first else operands[0], bias if is_first else None, scales)

    if isinstance(starts, n.Constant):
        emit(bool(starts.value))
        return
    branch = b.emit(n.If(starts))
    for is_first, body in ((True, branch.body), (False, branch.otherwise)):
        with b.inside(body):
            emit(is_first)


def _strip_width(term: Term, role: str, unit: int) -> int:
    width = as_constant(term, f"`{role}`", 1)
    if width % unit:
        raise InvalidShape(f"`{role}` must be a multiple of {unit}, not {width}", "strips are whole fractals")
    return width


def _from_element(b: Builder, tile: TileTerm, first: Integer) -> TileTerm:
    address = b.add(tile.address, b.multiply(first, tile.dtype.size))
    return replace(tile, address=address, size=b.subtract(tile.size, first))


@FUNCTIONS.add("gemm")
def _gemm(
    b: Builder,
    acc: Term,
    l1a: Term,
    l1b: Term,
    *,
    l0a: Term,
    l0b: Term,
    m: Term = None,
    n: Term = None,
    k: Term = None,
    init: Term = True,
    splitn: Term = None,
    splitk: Term = None,
    trans_a: Term = False,
    trans_b: Term = False,
    bias: Term = None,
) -> None:
    """Move two `Mat` tiles to `l0a` and `l0b` and multiply them, whole or in strips. Without `init`, add."""
    if splitn is not None and splitk is not None:
        raise InvalidArgument("pl.gemm() takes `splitn` or `splitk`, not both", "loop over the other axis")
    left = _Feed(_staged(l1a, "l1a", trans_a), l0a, "l0a", spaces.LEFT)
    right = _Feed(_staged(l1b, "l1b", trans_b), l0b, "l0b", spaces.RIGHT)
    out, rows, depth, columns = _begin(b, acc, left, right, m, k, n)
    starts, unit = b.value(truth(b, lift(init))), max(FRACTAL_LINES, left.source.block)
    if splitk is not None:
        width = _strip_width(splitk, "splitk", unit)
        with b.repeat(b.ceil_divide(depth, width)) as strip:
            first = b.multiply(strip, width)
            part = b.compute(ops.MINIMUM, b.subtract(depth, first), width)
            operands = out, left.move(b, (rows, part), (0, first)), right.move(b, (part, columns), (first, 0))
            _start_or_add(b, b.select(starts, b.compute(ops.EQUAL, strip, 0), starts), operands, bias)
    elif splitn is not None:
        width, a = _strip_width(splitn, "splitn", FRACTAL_LINES), left.move(b, (rows, depth))
        with b.repeat(b.ceil_divide(columns, width)) as strip:
            first = b.multiply(strip, width)
            piece = right.move(
                b, (depth, b.compute(ops.MINIMUM, b.subtract(columns, first), width)), (0, first)
            )
            sums = _from_element(b, out, b.multiply(first, out.parent_pitch or round_up(b, rows)))
            row = None if bias is None else _from_element(b, operand_in(bias, "bias", spaces.BIAS), first)
            _start_or_add(b, starts, (sums, a, piece), row)
    else:
        _start_or_add(b, starts, (out, left.move(b, (rows, depth)), right.move(b, (depth, columns))), bias)


@FUNCTIONS.add("gemm_mx")
def _gemm_mx(
    b: Builder,
    acc: Term,
    l1a: Term,
    l1b: Term,
    l1a_scale: Term,
    l1b_scale: Term,
    *,
    l0a: Term,
    l0b: Term,
    scale_a: Term,
    scale_b: Term,
    m: Term = None,
    n: Term = None,
    k: Term = None,
    init: Term = True,
    trans_a: Term = False,
    trans_b: Term = False,
) -> None:
    """As `pl.gemm`, for an MX product. The scales go from `Mat` to `scale_a` and `scale_b`."""
    left = _Feed(_staged(l1a, "l1a", trans_a), l0a, "l0a", spaces.LEFT)
    right = _Feed(_staged(l1b, "l1b", trans_b), l0b, "l0b", spaces.RIGHT)
    out, rows, depth, columns = _begin(b, acc, left, right, m, k, n)
    groups = b.multiply(b.ceil_divide(depth, 2 * MX_GROUP), 2)
    operands = out, left.move(b, (rows, depth)), right.move(b, (depth, columns))
    scales = (
        _Feed(_staged(l1a_scale, "l1a_scale"), scale_a, "scale_a", spaces.SCALE_LEFT).move(b, (rows, groups)),
        _Feed(_staged(l1b_scale, "l1b_scale"), scale_b, "scale_b", spaces.SCALE_RIGHT).move(
            b, (groups, columns)
        ),
    )
    _start_or_add(b, b.value(truth(b, lift(init))), operands, scales=scales)
