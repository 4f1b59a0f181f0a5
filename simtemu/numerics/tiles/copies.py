"""Routines that move or fill elements, and never change their bits."""

from __future__ import annotations

from simtemu.codegen.code import Pointer
from simtemu.codegen.lanes import Lanes
from simtemu.ir.dataflow import MOVE, with_dataflow
from simtemu.ir.types import INT64
from simtemu.numerics import atomics
from simtemu.numerics import operations as ops
from simtemu.numerics.tiles.views import WIDTH, View, in_memory_order


@with_dataflow(MOVE)
def copy(out: View, source: View) -> None:
    """Copy the extent of `out`."""
    out, source = in_memory_order([out, source])
    code = out.code
    with code.count(out.rows) as row:
        if out.has_dense_rows and source.has_dense_rows:
            out.at(row, 0).copy_from(source.at(row, 0), out.columns.max(0) * out.dtype.size)
        else:
            with code.count(out.columns) as column:
                out.at(row, column).store(source.at(row, column).load(out.dtype))


@with_dataflow(MOVE)
def fill(out: View, value: Lanes) -> None:
    (out,) = in_memory_order([out])
    with out.each_vector() as (row, column, count):
        out.store(row, column, count, value.broadcast(WIDTH))


@with_dataflow(MOVE)
def copy_and_pad(out: View, source: View, value: Lanes) -> None:
    """Copy `source` to the top left of `out`, and fill the rest of `out`."""
    rows, columns = source.rows, source.columns
    copy(out.part(0, 0, rows, columns), source)
    fill(out.part(0, columns, rows, out.columns - columns), value)
    fill(out.part(rows, 0, out.rows - rows, out.columns), value)


def add_atomically(out: View, source: View) -> None:
    with out.code.count(out.rows) as row, out.code.count(out.columns) as column:
        atomics.update_shared(ops.ADD, out.at(row, column), source.at(row, column).load(out.dtype))


def unaliased(source: View, out: View, scratch: Pointer, *, may_coincide: bool) -> Lanes:
    """The address from which to read `source`: its own, or that of a copy if writing `out` would change it.

    Neither has a negative stride. With `may_coincide`, an input that lies exactly on the output is safe.
    """
    code, start = source.code, source.code.cell(source.start.address)
    (first, end), (out_first, out_end) = _bytes(source), _bytes(out)
    overlaps = (first < out_end) & (out_first < end) & (source.rows > 0) & (source.columns > 0)
    if may_coincide and source.dtype.size == out.dtype.size:
        same_steps = (source.row_stride == out.row_stride) & (source.column_stride == out.column_stride)
        overlaps &= ~((first == out_first) & same_steps)
    with code.when(overlaps, likely=False):
        scratch.copy_from(source.start, end - first)
        start.set(scratch.address)
    return start.get().to(INT64)


def _bytes(view: View) -> tuple[Lanes, Lanes]:
    return view.start.address, view.at(view.rows - 1, view.columns - 1).address + view.dtype.size
