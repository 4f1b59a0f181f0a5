"""Routines whose operands differ in shape: broadcasts, and partial operations."""

from __future__ import annotations

from simtemu.codegen.lanes import Lanes
from simtemu.ir.dataflow import ELEMENTWISE, MOVE, with_dataflow
from simtemu.numerics.registers.lanewise import OPERATIONS
from simtemu.numerics.tiles import copies
from simtemu.numerics.tiles.elementwise import mapping
from simtemu.numerics.tiles.views import WIDTH, View


def _computed(operation_name: str, ctrl: Lanes, *operands: Lanes) -> Lanes:
    """The register operation of this name, or "expdif", which rounds the difference before `exp`."""
    if operation_name == "expdif":
        return _computed("exp", ctrl, _computed("sub", ctrl, *operands))
    result: Lanes = OPERATIONS[operation_name](ctrl, *operands)
    return result


@with_dataflow(ELEMENTWISE)
def combine(out: View, a: View, b: View, ctrl: Lanes, *, operation_name: str) -> None:
    """Element by element. An operand whose row stride is 0 is broadcast down the columns."""
    mapping(lambda x, y: _computed(operation_name, ctrl, x, y))(out, a, b)


@with_dataflow(ELEMENTWISE)
def combine_along_rows(
    out: View, a: View, b: View, ctrl: Lanes, *, operation_name: str, period: int, repeats_first: bool
) -> None:
    """The first `period` elements of each row of one operand repeat along that row of the other."""
    code, (repeated, full) = out.code, (a, b) if repeats_first else (b, a)
    with code.count(out.rows) as row:
        pattern = repeated.at(row, 0).load(out.dtype, period)
        pattern = pattern.shuffle([lane % period for lane in range(WIDTH)])
        with code.count(out.columns, WIDTH) as column:
            values = full.load(row, column, count := out.columns - column)
            operands = (pattern, values) if repeats_first else (values, pattern)
            out.store(row, column, count, _computed(operation_name, ctrl, *operands))


@with_dataflow(MOVE)
def repeat_along_rows(out: View, source: View) -> None:
    with out.each_vector() as (row, column, count):
        out.store(row, column, count, source.get(row, 0).broadcast(WIDTH))


def combine_partly(out: View, a: View, b: View, ctrl: Lanes, *, operation_name: str) -> None:
    """One source has the extent of `out`, and is copied wherever the other does not reach."""
    rows, columns = a.rows.min(b.rows), a.columns.min(b.columns)
    combine(out.part(0, 0, rows, columns), a, b, ctrl, operation_name=operation_name)
    for source in (a, b):  # Both parts of the smaller source are empty.
        right = 0, columns, rows, source.columns - columns
        below = rows, 0, source.rows - rows, source.columns
        for part in (right, below):
            copies.copy(out.part(*part), source.part(*part))
