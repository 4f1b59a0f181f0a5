"""Routines that put elements in other places. Those that take indices fail on the first that is outside."""

from __future__ import annotations

from simtemu.codegen.lanes import Lanes, concatenate, where
from simtemu.ir.dataflow import ELEMENTWISE, MOVE, Dataflow, Dependence, with_dataflow
from simtemu.ir.types import INT64, UINT8
from simtemu.numerics.tiles import copies
from simtemu.numerics.tiles.views import WIDTH, View, fail_if

BLOCK_BYTES = 32
_SQUARE = 8
"""The side of the squares that are transposed in registers."""


@with_dataflow(ELEMENTWISE)
def fill_index(out: View, start: Lanes) -> None:
    with out.each_vector() as (row, column, count):
        out.store(
            row, column, count, out.code.lanes(range(WIDTH), out.dtype) + (start + column.to(out.dtype))
        )


@with_dataflow(MOVE)
def transpose(out: View, source: View) -> None:
    code, rows, columns = source.code, source.rows & -_SQUARE, source.columns & -_SQUARE
    with code.count(rows, _SQUARE) as row, code.count(columns, _SQUARE) as column:
        square = concatenate([source.at(row + k, column).load(source.dtype, _SQUARE) for k in range(_SQUARE)])
        for k in range(_SQUARE):
            out.at(column + k, row).store(square.shuffle(range(k, square.width, _SQUARE)))
    right = 0, columns, rows, source.columns - columns
    below = rows, 0, source.rows - rows, source.columns
    for edge in (right, below):
        copies.copy(out.transposed().part(*edge), source.part(*edge))


@with_dataflow(MOVE)
def keep_columns(out: View, source: View, *, step: int) -> None:
    """A copy from a source whose column stride is `step`."""
    width = WIDTH // 2  # So that the widest load stays within the slack.
    with out.each_vector(width) as (row, column, count):
        run = source.at(row, column).load(source.dtype, width * step)
        out.store(row, column, count, run.shuffle(range(0, run.width, step)))


def insert_nibbles(out: View, source: View, skipped: Lanes, count: Lanes) -> None:
    """Copy `count` 4-bit elements of each row of bytes, to follow the first `skipped` of `out`."""
    code = out.code
    with code.count(source.rows) as row, code.count(count) as column:
        nibble = source.get(row, column >> 1) >> (column & 1).to(UINT8) * 4 & 0x0F
        target, is_high = out.at(row, column + skipped >> 1), column + skipped & 1 != 0
        old = target.load(UINT8)
        target.store(where(is_high, old & 0x0F | nibble << 4, old & 0xF0 | nibble))


@with_dataflow(Dataflow(Dependence.MOVE, indices=(2,)))
def gather(out: View, source: View, indices: View) -> None:
    """`source` is one flat row."""
    with out.code.count(out.rows) as row, out.code.count(out.columns) as column:
        index = indices.get(row, column).to(INT64)
        fail_if(index >= source.columns, index)
        out.at(row, column).store(source.get(0, index))


@with_dataflow(Dataflow(Dependence.MOVE, indices=(2,)))
def scatter(out: View, source: View, indices: View) -> None:
    """`out` is one flat row, which is zeroed first."""
    out.start.fill(0, out.columns * out.dtype.size)
    with out.code.count(indices.rows) as row, out.code.count(indices.columns) as column:
        index = indices.get(row, column).to(INT64)
        fail_if(index >= out.columns, index)
        out.at(0, index).store(source.get(row, column))


@with_dataflow(Dataflow(Dependence.MOVE, indices=(2,)))
def gather_blocks(out: View, source: View, offsets: View) -> None:
    """Each offset is that of a block in the bytes of `source`, which is one flat row."""
    width, size = BLOCK_BYTES // out.dtype.size, out.dtype.size
    with out.each_vector(width) as (row, column, count):
        offset = offsets.get(row, column / width).to(INT64)
        fail_if(
            (offset % BLOCK_BYTES != 0) | (offset + count.min(width) * size > source.columns * size), offset
        )
        out.store(row, column, count, (source.start + offset).load(out.dtype, width))
