"""Finds the operations that make inf or NaN from finite operands.

A finite result, which is the usual one, costs one test. Only otherwise are the operands looked at. A result
is *tainted* if an operand that it depends on was inf or NaN already.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce

from simtemu.codegen.code import Code, lowest_bit
from simtemu.codegen.lanes import Lanes, where
from simtemu.ir import nodes as n
from simtemu.ir.operations import operation_of
from simtemu.ir.types import BOOL, FP32, HF8, INT16, INT64, UINT8, UINT32, UINT64, WARP_SIZE, integer
from simtemu.lowering.events import Place
from simtemu.numerics.formats import FORMATS
from simtemu.numerics.odd_formats import from_hif8
from simtemu.numerics.registers import lanewise
from simtemu.numerics.tiles.views import WIDTH, View, first_lanes
from simtemu.numerics.warp import blend, count_bits
from simtemu.tools.profiler.instrumentation.slots import Slots

_SUMMED_TO = 8
"""The FP32 lanes of one of the CPU's vectors."""


def is_nonfinite(x: Lanes) -> Lanes:
    if x.dtype is HF8:
        return is_nonfinite(from_hif8(x))
    if x.dtype not in FORMATS:
        return x.code.lanes(False, BOOL)
    format = FORMATS[x.dtype]
    return x.view(integer(8 * x.dtype.size, signed=True)) & format.nan > format.largest


def any_nonfinite(code: Code, operands: Sequence[Lanes]) -> Lanes:
    return reduce(Lanes.__or__, map(is_nonfinite, operands), code.lanes(False, BOOL))


def count_true(flags: Lanes) -> Lanes:
    if flags.width % WARP_SIZE:
        return flags.to(INT16).reduce("add").to(INT64)
    words = flags.view(UINT32 if flags.width % 64 else UINT64)
    return reduce(Lanes.__add__, (count_bits(words[word]).to(INT64) for word in range(words.width)))


@contextmanager
def if_any_in_warp(place: Place, result: Lanes) -> Iterator[None]:
    """Emit the `with` block under a quick test for inf or NaN in an active lane. False positives are rare."""
    active = result if result.width == 1 else blend(place.mask, result, result.like(0))
    with place.code.when(_may_be_nonfinite(active), likely=False):
        yield


def count_in_warp(place: Place, slots: Slots, thread: Lanes, result: Lanes, tainted: Lanes) -> None:
    """`thread` is the warp's first."""
    made = (is_nonfinite(result) & ~tainted).broadcast(WARP_SIZE).view(UINT32) & place.mask
    with place.code.when(made != 0):
        slots.note("nonfinite", count_bits(made), thread + lowest_bit(made).to(INT64))


def _may_be_nonfinite(x: Lanes) -> Lanes:
    """A quick test. A sum is finite only if all its terms are."""
    while x.dtype is FP32 and x.width > _SUMMED_TO:
        x = x.shuffle(range(x.width // 2)) + x.shuffle(range(x.width // 2, x.width))
    return is_nonfinite(x).reduce("or")


def check_register(place: Place, slots: Slots, thread: Lanes, node: n.Apply) -> None:
    """Inactive lanes of a result are zero, so the mask need not be read."""
    with place.code.when(_may_be_nonfinite(place.lanes(node)), likely=False):
        operands = [place.lanes(value) for value in node.inputs]
        if node.operation is operation_of(lanewise.compute):
            tainted = any_nonfinite(place.code, operands)
        else:
            # The operation moves values between lanes. Run on NaNs and zeros, it shows where the taint goes.
            probes = [_nan_or_zero(each) if each.dtype.is_float else each for each in operands]
            shape = node.dtype, node.width
            tainted = is_nonfinite(
                place.code.call_outlined(node.operation.routine, shape, *probes, **node.options)
            )
        slots.note("nonfinite", count_true(is_nonfinite(place.lanes(node)) & ~tainted), thread)


def _nan_or_zero(x: Lanes) -> Lanes:
    return where(is_nonfinite(x), x.bits.like(FORMATS[x.dtype].nan), 0).view(x.dtype)


def taint_tile(source: View, tainted: View, *, is_elementwise: bool) -> None:
    """Set the byte of `tainted` for each element of an output that an inf or NaN of this input may reach.

    An input that matches the output along one axis only, as in a reduction or a broadcast, reaches a row or
    a column. Any other that is not elementwise reaches everything.
    """
    code = source.code
    same_rows, same_columns = source.rows == tainted.rows, source.columns == tainted.columns
    fits = (source.rows <= tainted.rows) & (source.columns <= tainted.columns) & is_elementwise
    keeps_row, keeps_column = fits | same_rows & ~same_columns, fits | same_columns & ~same_rows
    end = code.label()
    with source.each_vector() as (row, column, count):
        found = is_nonfinite(source.load(row, column, count)) & first_lanes(count, WIDTH)
        with code.when(found.view(UINT32) != 0, likely=False):
            with code.count(where(keeps_row, 1, tainted.rows)) as step:
                reached = where(keeps_row, row, step)
                with code.when(keeps_column):
                    tainted.store(
                        reached, column, count, tainted.load(reached, column, count) | found.to(UINT8)
                    )
                with code.when(~keeps_column):
                    tainted.at(reached, 0).fill(1, tainted.columns)
            code.jump_if(~(keeps_row | keeps_column), end)
    code.place(end)


def count_untainted(out: View, tainted: View) -> Lanes:
    total = out.code.cell(out.code.lanes(0, INT64))
    with out.each_vector() as (row, column, count):
        found = is_nonfinite(out.load(row, column, count)) & first_lanes(count, WIDTH)
        with out.code.when(found.view(UINT32) != 0, likely=False):
            total.set(total.get() + count_true(found & (tainted.load(row, column, count) == 0)))
    return total.get()
