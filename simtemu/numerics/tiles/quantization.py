"""Quantisation with one scale for each row, and casts of 4-bit floats, which views hold as bytes."""

from __future__ import annotations

from simtemu.codegen.lanes import Lanes
from simtemu.ir.dataflow import ELEMENTWISE, Dataflow, Dependence, with_dataflow
from simtemu.ir.types import FP32, UINT8, UINT16, DType
from simtemu.numerics import casts
from simtemu.numerics.registers.lanewise import rounded
from simtemu.numerics.tiles import copies
from simtemu.numerics.tiles.views import WIDTH, View


@with_dataflow(ELEMENTWISE)
def quantize(out: View, source: View, scales: View, offsets: View | None = None) -> None:
    with source.each_vector() as (row, column, count):
        scaled = source.load(row, column, count) * scales.get(row, 0)
        if offsets is not None:
            scaled += offsets.get(row, 0)
        codes = casts.convert(scaled, out.dtype, "RINT")
        out.note_conversion(count, scaled, codes, "RINT")
        out.store(row, column, count, codes)


@with_dataflow(ELEMENTWISE)
def dequantize(out: View, source: View, scales: View, offsets: View) -> None:
    with out.each_vector() as (row, column, count):
        centred = source.load(row, column, count).to(FP32) - offsets.get(row, 0)
        out.store(row, column, count, rounded(centred * scales.get(row, 0), FP32))


@with_dataflow(Dataflow(Dependence.ELEMENTWISE, packing={0: 2}))
def pack_nibbles(out: View, source: View, ctrl: Lanes, *, dtype: DType, mode: str) -> None:
    """Zero the rows of `out`, and then convert each whole pair of elements to a byte, low nibble first."""
    copies.fill(out, out.code.lanes(0, UINT8))
    with source.each_vector() as (row, column, count):
        values = source.load(row, column, count)
        codes = casts.tile_cast(values, ctrl, dtype=dtype, mode=mode)
        out.note_conversion(count & -2, values, codes, mode)
        pairs = codes.view(UINT16)
        out.store(row, column >> 1, count >> 1, (pairs | pairs >> 4).to(UINT8))


@with_dataflow(Dataflow(Dependence.ELEMENTWISE, packing={1: 2}))
def unpack_nibbles(out: View, source: View, ctrl: Lanes, *, dtype: DType, mode: str) -> None:
    with out.each_vector() as (row, column, count):
        pairs = source.load(row, column >> 1, count + 1 >> 1, WIDTH // 2).to(UINT16)
        codes = (pairs & 0x0F | pairs >> 4 << 8).view(dtype)
        values = casts.tile_cast(codes, ctrl, dtype=out.dtype, mode=mode)
        out.note_conversion(count, codes, values, mode)
        out.store(row, column, count, values)
