"""Routines that count or list the elements of each row that pass a test."""

from __future__ import annotations

from simtemu.codegen.lanes import Lanes, where
from simtemu.ir.dataflow import ROW, with_dataflow
from simtemu.ir.types import FP16, FP32, INT16, INT32, INT64, UINT8, UINT16, UINT32
from simtemu.numerics import casts
from simtemu.numerics.rounding import widen
from simtemu.numerics.tiles.views import WIDTH, View, fail_if, first_lanes

BINS = 256


@with_dataflow(ROW)
def histogram(out: View, source: View, prefixes: View | None = None) -> None:
    """Cumulative counts of the top byte, or with `prefixes` of the low byte after those higher bytes."""
    code = source.code
    with code.count(source.rows) as row:
        out.at(row, 0).fill(0, BINS * out.dtype.size)
        prefix = None if prefixes is None else _prefix(source, prefixes, row)
        with code.count(source.columns) as column:
            value = source.get(row, column)
            if prefix is None:
                byte, weight = value >> source.dtype.bits - 8, code.lanes(1, UINT32)
            else:
                byte, weight = value & 0xFF, (value >> 8 == prefix).to(UINT32)
            out.at(row, byte.to(INT64)).store(out.get(row, byte.to(INT64)) + weight)
        total = code.cell(code.lanes(0, UINT32))
        with code.count(BINS) as column:
            total.set(total.get() + out.get(row, column))
            out.at(row, column).store(total.get())


def _prefix(source: View, prefixes: View, row: Lanes) -> Lanes:
    if source.dtype is UINT16:
        return prefixes.get(row, 0).to(UINT16)
    high, middle, low = (prefixes.get(k, 0).to(UINT32) for k in range(3))
    return high << 16 | middle << 8 | low


@with_dataflow(ROW)
def search(out: View, source: View, keys: View, counts: View, first: Lanes, *, is_greater: bool) -> None:
    """List the numbers of the matching columns. It fails on a row with more of them than `out` holds."""
    code, unit = source.code, 128 if source.dtype.size == UINT8.size else 64
    pitch = (source.columns + (unit - 1)) & -unit
    with code.count(source.rows) as row:
        found = code.cell(code.lanes(0, INT64))
        with code.count(source.columns, WIDTH) as column:
            values, key = _comparable(source.load(row, column, source.columns - column), keys.get(row, 0))
            matches = values > key if is_greater and source.dtype is not UINT16 else values == key
            matches = where(first_lanes(source.columns - column, WIDTH), matches, False)
            with code.each_bit(matches.view(UINT32)) as lane:
                fail_if(found.get() >= out.columns, row)
                out.at(row, found.get()).store((first + row * pitch + column + lane.to(INT64)).to(out.dtype))
                found.set(found.get() + 1)
        counts.at(row, 0).store((found.get() * out.dtype.size).to(counts.dtype))


def _comparable(values: Lanes, key: Lanes) -> tuple[Lanes, Lanes]:
    if values.dtype is FP16:
        return widen(values), key.to(INT16).to(FP32)
    if values.dtype is FP32:
        values = casts.convert(values, INT32, "RINT")
    return values.bits.to(UINT32), key.to(UINT32)
