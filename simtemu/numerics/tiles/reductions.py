"""Reductions along each row and down each column, in the order in which the device combines elements.

Along a row the device works a register at a time. A *chunk* is the columns that fill one register.
"""

from __future__ import annotations

import functools
import operator

from simtemu.codegen.lanes import Lanes, where
from simtemu.ir.dataflow import COLUMN, ROW, with_dataflow
from simtemu.ir.types import FP32, INT32, INT64, integer
from simtemu.numerics import arithmetic, casts
from simtemu.numerics.registers.lanewise import OPERATIONS, rounded
from simtemu.numerics.registers.masks import lane_count
from simtemu.numerics.registers.reductions import from_keys, to_keys, worst_key
from simtemu.numerics.rounding import widen
from simtemu.numerics.tiles.views import WIDTH, View

_BEATS = {"max": arithmetic.greater, "min": arithmetic.less}


@with_dataflow(ROW)
def row_sum(out: View, source: View, ctrl: Lanes) -> None:
    """Each chunk is added as a tree of neighbours, and the chunks' sums from left to right."""
    code, dtype, width = source.code, source.dtype, lane_count(source.dtype)
    zero = code.lanes(0, dtype)
    with code.count(source.rows) as row:
        total = code.cell(zero)
        with code.count(source.columns, width) as column:
            chunk = source.load_padded(row, column, source.columns - column, zero.broadcast(width))
            if dtype.is_integer:
                total.set(OPERATIONS["add"](ctrl, total.get(), chunk.reduce("add")))
            elif dtype is FP32:  # A NaN stays one, so it is made canonical only at the end.
                total.set(total.get() + _tree_sum(chunk))
            else:
                term = rounded(_tree_sum(widen(chunk)), dtype, casts.halves_saturate(ctrl))
                total.set(OPERATIONS["add"](ctrl, total.get(), term))
        out.at(row, 0).store(rounded(total.get(), FP32) if dtype is FP32 else total.get())


def _tree_sum(x: Lanes) -> Lanes:
    """`arithmetic.tree` of FP32 sums, whose first two levels keep each lane within its 16 bytes.

    Shuffles that do so are the cheapest on x86. `terms` tracks which term of the level each lane holds.
    """
    terms = list(range(x.width))
    for _ in range(2):
        evens = [start + lane for start in range(0, x.width, 16) for lane in (0, 2, 8, 10, 4, 6, 12, 14)]
        x = x.shuffle(evens) + x.shuffle([lane + 1 for lane in evens])
        terms = [terms[lane] // 2 for lane in evens]
    evens, odds = ([terms.index(term) for term in range(first, x.width, 2)] for first in (0, 1))
    return arithmetic.tree(x.shuffle(evens) + x.shuffle(odds), operator.add)


@with_dataflow(ROW)
def row_product(out: View, source: View, ctrl: Lanes) -> None:
    """Chunks multiply lane by lane. The upper half of the lanes is then folded onto the lower, repeatedly."""
    code, width = source.code, lane_count(source.dtype)
    ones = casts.convert(code.lanes(1, INT32), source.dtype).broadcast(width)
    with code.count(source.rows) as row:
        partial = code.cell(ones)
        with code.count(source.columns, width) as column:
            chunk = source.load_padded(row, column, source.columns - column, ones)
            partial.set(OPERATIONS["mul"](ctrl, partial.get(), chunk))
        product = partial.get()
        while half := product.width // 2:
            low, high = product.shuffle(range(half)), product.shuffle(range(half, 2 * half))
            product = OPERATIONS["mul"](ctrl, low, high)
        out.at(row, 0).store(product)


class _Extremes:
    """The running "max" or "min" of each lane.

    Floats are compared as their bits, which is cheaper than making keys. Either extreme, and a NaN of either
    sign, is then the highest as a signed integer, or the highest or the lowest as an unsigned one.
    """

    def __init__(self, source: View, which: str) -> None:
        self._dtype, self._which = source.dtype, which
        signed, unsigned = (integer(source.dtype.bits, signed=flag) for flag in (True, False))
        folds = [(signed, "max"), (unsigned, "max"), (unsigned, "min")]
        worst = _worst(source, which).broadcast(WIDTH)
        self._cells = [
            (source.code.cell(worst.view(dtype)), fold)
            for dtype, fold in (folds if source.dtype.is_float else [(source.dtype, which)])
        ]

    def update(self, values: Lanes) -> None:
        for cell, fold in self._cells:
            cell.set(getattr(cell.get(), fold)(values.view(cell.dtype)))

    def keys(self) -> Lanes:
        candidates = (to_keys(cell.get().view(self._dtype), self._which) for cell, _ in self._cells)
        return functools.reduce(getattr(Lanes, self._which), candidates)


@with_dataflow(ROW)
def row_extreme(out: View, source: View, *, which: str) -> None:
    code, padding = source.code, _worst(source, which).broadcast(WIDTH)
    with code.count(source.rows) as row:
        best = _Extremes(source, which)
        with code.count(source.columns, WIDTH) as column:
            best.update(source.load_padded(row, column, source.columns - column, padding))
        out.at(row, 0).store(from_keys(best.keys().reduce(which), source.dtype))


@with_dataflow(ROW)
def row_best_index(out: View, source: View, *, which: str) -> None:
    """A chunk wins only if its extreme is strictly better, so one that holds a NaN never does."""
    code, worst, width = source.code, _worst(source, which), lane_count(source.dtype)

    def chunk_at(row: Lanes, column: Lanes) -> Lanes:
        return source.load_padded(row, column, source.columns - column, worst.broadcast(width))

    with code.count(source.rows) as row:
        best, winner = code.cell(worst), code.cell(code.lanes(-1, INT64))
        with code.count(source.columns, width) as column:
            chunk = chunk_at(row, column)
            with code.when(_BEATS[which](chunk, best.get()).reduce("or")):
                extreme = from_keys(to_keys(chunk, which).reduce(which), source.dtype)
                wins = _BEATS[which](extreme, best.get())
                best.set(where(wins, extreme, best.get()))
                winner.set(where(wins, column, winner.get()))
        out.at(row, 0).store(code.lanes(0, out.dtype))
        with code.when(winner.get() >= 0):
            keys = to_keys(chunk_at(row, winner.get()), which)
            lanes = where(keys == to_keys(best.get(), which), code.lanes(range(width), keys.dtype), width)
            out.at(row, 0).store((winner.get() + lanes.reduce("min").to(INT64)).to(out.dtype))


def _worst(source: View, which: str) -> Lanes:
    key_type = to_keys(source.code.lanes(0, source.dtype), which).dtype
    return from_keys(source.code.lanes(worst_key(source.dtype, which), key_type), source.dtype)


@with_dataflow(COLUMN)
def column_fold(out: View, source: View, ctrl: Lanes, *, operation_name: str) -> None:
    """After row 0, rows are combined in pairs, and each pair with the result so far."""
    code, combine = source.code, OPERATIONS[operation_name]
    with out.each_vector() as (_, column, count):
        result = code.cell(source.load(0, column, count))
        with code.count(source.rows - 1, 2) as done:
            term = code.cell(source.load(done + 1, column, count))
            with code.when(done + 2 < source.rows, likely=True):
                term.set(combine(ctrl, term.get(), source.load(done + 2, column, count)))
            result.set(combine(ctrl, result.get(), term.get()))
        out.store(0, column, count, result.get())


@with_dataflow(COLUMN)
def column_extreme(out: View, source: View, *, which: str) -> None:
    code = source.code
    with out.each_vector() as (_, column, count):
        best = _Extremes(source, which)
        with code.count(source.rows) as row:
            best.update(source.load(row, column, count))
        out.store(0, column, count, from_keys(best.keys(), source.dtype))


@with_dataflow(COLUMN)
def column_best_index(out: View, source: View, *, which: str) -> None:
    """A later row wins only if it is strictly better, so a NaN wins in row 0 and nowhere else."""
    code = source.code
    with out.each_vector() as (_, column, count):
        best = code.cell(source.load(0, column, count))
        winner = code.cell(code.lanes(0, out.dtype).broadcast(WIDTH))
        with code.count(source.rows) as row:
            values = source.load(row, column, count)
            wins = _BEATS[which](values, best.get())
            best.set(where(wins, values, best.get()))
            winner.set(where(wins, row.to(out.dtype), winner.get()))
        out.store(0, column, count, winner.get())
