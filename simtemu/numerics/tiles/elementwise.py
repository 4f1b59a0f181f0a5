"""Tile routines in which each element of the result depends only on the same element of each operand."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from simtemu.codegen.lanes import Lanes, where
from simtemu.ir.dataflow import Dataflow, Dependence, with_dataflow
from simtemu.ir.types import BOOL, INT32, UINT8
from simtemu.numerics import arithmetic, casts
from simtemu.numerics.math import floats
from simtemu.numerics.tiles.views import WIDTH, View, first_lanes, in_memory_order

Formula = Callable[..., Lanes]
_MASK_BYTES = WIDTH // 8


def mapping(formula: Formula) -> Callable[..., None]:
    """The routine that stores `formula` of its operands, tiles or scalars, element by element."""

    def routine(out: View, *operands: View | Lanes) -> None:
        with _each_vector(out, operands) as (out, at, inputs):
            out.store(*at, formula(*inputs).broadcast(WIDTH))

    return routine


def casting(formula: Formula) -> Callable[..., None]:
    """As `mapping`, and the result is converted to the output's dtype. The last operand is CTRL."""

    def routine(out: View, *operands: View | Lanes, mode: str) -> None:
        with _each_vector(out, operands) as (out, at, (*inputs, ctrl)):
            operand = formula(*inputs).broadcast(WIDTH)
            result = casts.tile_cast(operand, ctrl, dtype=out.dtype, mode=mode)
            out.note_conversion(at[2], operand, result, mode, casts.integers_clamp(ctrl, requested=False))
            out.store(*at, result)

    return routine


@contextmanager
def _each_vector(
    out: View, operands: Sequence[View | Lanes]
) -> Iterator[tuple[View, tuple[Lanes, Lanes, Lanes], list[Lanes]]]:
    """Yields `out` in memory order, a position in it, and each operand's values there."""
    out, *views = in_memory_order([out, *(each for each in operands if isinstance(each, View))])
    arranged = [views.pop(0) if isinstance(each, View) else each for each in operands]
    with out.each_vector() as at:
        yield out, at, [_read(each, *at) for each in arranged]


def comparing(relation: Formula) -> Callable[..., None]:
    """The routine that sets bit `c % 8` of byte `[r, c // 8]` of a mask where `relation` holds."""

    @with_dataflow(Dataflow(Dependence.ELEMENTWISE, packing={0: 8}))
    def routine(mask: View, a: View, b: View | Lanes) -> None:
        with a.each_vector() as (row, column, count):
            flags = relation(_read(a, row, column, count), _read(b, row, column, count)).to(UINT8)
            # The spare bits of a row's last byte repeat its last column, so junk lanes never show.
            flags = where(first_lanes(count, WIDTH), flags, flags[count.min(WIDTH) - 1])
            mask.store(row, column >> 3, count + 7 >> 3, (flags != 0).view(UINT8))

    return routine


@with_dataflow(Dataflow(Dependence.MOVE, packing={1: 8}))
def select(out: View, mask: View, a: View, b: View | Lanes) -> None:
    with out.each_vector() as (row, column, count):
        flags = mask.load(row, column >> 3, count + 7 >> 3, _MASK_BYTES).view(BOOL)
        out.store(row, column, count, where(flags, *(_read(each, row, column, count) for each in (a, b))))


def _read(operand: View | Lanes, row: Lanes, column: Lanes, count: Lanes) -> Lanes:
    return operand.load(row, column, count) if isinstance(operand, View) else operand


# Formulas that no thread has. Each step rounds to the tile's dtype, unless its name says that it is fused.


def relu(x: Lanes) -> Lanes:
    return where(arithmetic.less_equal(x, x.like(0)), 0, x)


def maximum(a: Lanes, b: Lanes) -> Lanes:
    """As in a register, a NaN is passed on. So too `minimum`."""
    return floats.max_nan(a, b) if a.dtype.is_float else a.max(b)


def minimum(a: Lanes, b: Lanes) -> Lanes:
    return floats.min_nan(a, b) if a.dtype.is_float else a.min(b)


def reciprocal(x: Lanes) -> Lanes:
    return arithmetic.divide(casts.convert(x.code.lanes(1, INT32), x.dtype), x)


def multiply_add(a: Lanes, b: Lanes, addend: Lanes) -> Lanes:
    return arithmetic.add(arithmetic.multiply(a, b), addend)


def fused_multiply_add(a: Lanes, b: Lanes, out: Lanes) -> Lanes:
    return floats.fma(a, out, b)


def add_three(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    return arithmetic.add(arithmetic.add(a, b), c)


def then_relu(formula: Formula) -> Formula:
    return lambda *operands: relu(formula(*operands))
