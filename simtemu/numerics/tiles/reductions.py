"""Reductions along each row and down each column, in the order in which the device combines elements.

Along a row the device works a register at a time. A *chunk* is the columns that fill one register.
"""

from __future__ import annotations

import operator

from simtemu.codegen.lanes import Lanes, where
from simtemu.ir.types import INT32, INT64
from simtemu.numerics import arithmetic, casts
from simtemu.numerics.registers.lanewise import OPERATIONS, rounded
from simtemu.numerics.registers.masks import lane_count
from simtemu.numerics.registers.reductions import from_keys, to_keys, worst_key
from simtemu.numerics.rounding import widen
from simtemu.numerics.tiles.views import WIDTH, View

_BEATS = {"max": arithmetic.greater, "min": arithmetic.less}


def row_sum(out: View, source: View, ctrl: Lanes) -> None:
    """Each chunk is added as a tree of neighbours, and the chunks' sums from left to right."""
    code, dtype, width = source.code, source.dtype, lane_count(source.dtype)
    zero = code.lanes(0, dtype)
    with code.count(source.rows) as row:
        total = code.cell(zero)
        with code.count(source.columns, width) as column:
            chunk = source.load_padded(row, column, source.columns - column, zero.broadcast(width))
            if dtype.is_integer:
                term = chunk.reduce("add")
            else:
                term = rounded(
                    arithmetic.tree(widen(chunk), operator.add), dtype, casts.halves_saturate(ctrl)
                )
            total.set(OPERATIONS["add"](ctrl, total.get(), term))
        out.at(row, 0).store(total.get())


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


def row_extreme(out: View, source: View, *, which: str) -> None:
    code, padding = source.code, _worst(source, which).broadcast(WIDTH)
    with code.count(source.rows) as row:
        best = code.cell(to_keys(padding, which))
        with code.count(source.columns, WIDTH) as column:
            keys = to_keys(source.load_padded(row, column, source.columns - column, padding), which)
            best.set(getattr(best.get(), which)(keys))
        out.at(row, 0).store(from_keys(best.get().reduce(which), source.dtype))


def row_best_index(out: View, source: View, *, which: str) -> None:
    """A chunk wins only if its extreme is strictly better, so one that holds a NaN never does."""
    code, worst, width = source.code, _worst(source, which), lane_count(source.dtype)

    def keys_at(row: Lanes, column: Lanes) -> Lanes:
        return to_keys(
            source.load_padded(row, column, source.columns - column, worst.broadcast(width)), which
        )

    with code.count(source.rows) as row:
        best, winner = code.cell(worst), code.cell(code.lanes(-1, INT64))
        with code.count(source.columns, width) as column:
            extreme = from_keys(keys_at(row, column).reduce(which), source.dtype)
            wins = _BEATS[which](extreme, best.get())
            best.set(where(wins, extreme, best.get()))
            winner.set(where(wins, column, winner.get()))
        out.at(row, 0).store(code.lanes(0, out.dtype))
        with code.when(winner.get() >= 0):
            keys = keys_at(row, winner.get())
            lanes = where(keys == to_keys(best.get(), which), code.lanes(range(width), keys.dtype), width)
            out.at(row, 0).store((winner.get() + lanes.reduce("min").to(INT64)).to(out.dtype))


def _worst(source: View, which: str) -> Lanes:
    key_type = to_keys(source.code.lanes(0, source.dtype), which).dtype
    return from_keys(source.code.lanes(worst_key(source.dtype, which), key_type), source.dtype)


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


def column_extreme(out: View, source: View, *, which: str) -> None:
    code = source.code
    with out.each_vector() as (_, column, count):
        best = code.cell(to_keys(_worst(source, which), which).broadcast(WIDTH))
        with code.count(source.rows) as row:
            best.set(getattr(best.get(), which)(to_keys(source.load(row, column, count), which)))
        out.store(0, column, count, from_keys(best.get(), source.dtype))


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
