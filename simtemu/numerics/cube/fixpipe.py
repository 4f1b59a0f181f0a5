"""The fixpipe, through which every element leaves the accumulator: ReLU, then a scale, then a conversion.

A scale is a 64-bit word. Bits 13 to 31 are the top of an FP32 multiplier. For 8-bit integer results, bits 37
to 45 are a signed offset, and bit 46 says that the result is signed.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from simtemu.codegen.lanes import Lanes, where
from simtemu.ir.dataflow import DRAIN, with_dataflow
from simtemu.ir.types import FP16, FP32, HF8, INT32, INT64, UINT32, DType
from simtemu.numerics import atomics, casts
from simtemu.numerics import operations as ops
from simtemu.numerics.cube.blocks import BLOCK_BYTES, panel
from simtemu.numerics.cube.product import STRIP
from simtemu.numerics.formats import FORMATS
from simtemu.numerics.odd_formats import to_hif8
from simtemu.numerics.rounding import narrow
from simtemu.numerics.tiles.views import View

SIGNED_BIT = 46
_MULTIPLIER_BITS, _OFFSET_BIT, _OFFSET_WIDTH = 0xFFFFE000, 37, 9


@with_dataflow(DRAIN)
def drain(
    out: View,
    accumulator: View,
    m: Lanes,
    n: Lanes,
    scale: View | Lanes | None = None,
    *,
    has_relu: bool,
    is_blocked: bool,
    is_atomic: bool,
) -> None:
    """`out` is strided, or with `is_blocked` NZ. The scale is one word, or a row with one for each column."""
    code, block = out.code, BLOCK_BYTES // out.dtype.size
    width = min(block, STRIP) if is_blocked else STRIP
    with each_strip(accumulator, m, n, scale, width) as (row, column, x, words):
        result = converted(scaled(x, words, has_relu), words, out.dtype)
        target, position = (
            (panel(out, column / block, block, m, n), column % block) if is_blocked else (out, column)
        )
        if not is_atomic:
            target.store(row, position, n - column, result)
        else:
            spilled = code.spill(result)
            with code.count((n - column).min(width)) as lane:
                addend = spilled.element(lane, out.dtype).load(out.dtype)
                atomics.update_shared(ops.ADD, target.at(row, position + lane), addend)


@contextmanager
def each_strip(
    accumulator: View, m: Lanes, n: Lanes, scale: View | Lanes | None, width: int
) -> Iterator[tuple[Lanes, Lanes, Lanes, Lanes | None]]:
    """Yields a row, a column, the `width` sums from there on, and their scale words."""
    with accumulator.code.count(m) as row, accumulator.code.count(n, width) as column:
        x = accumulator.at(column / STRIP, row * STRIP + column % STRIP).load(accumulator.dtype, width)
        yield row, column, x, scale.at(0, column).load(INT64, width) if isinstance(scale, View) else scale


def offset_and_lowest(words: Lanes) -> tuple[Lanes, Lanes]:
    """For an 8-bit integer result, as INT32."""
    offset = (words << 64 - _OFFSET_BIT - _OFFSET_WIDTH >> 64 - _OFFSET_WIDTH).to(INT32)
    return offset, (words >> SIGNED_BIT & 1).to(INT32) * -128


def scaled(x: Lanes, words: Lanes | None, has_relu: bool) -> Lanes:
    x = where(x <= 0, 0, x) if has_relu else x
    if words is None:
        return x
    product = x.to(FP32) * (words.to(UINT32) & _MULTIPLIER_BITS).view(FP32)
    return where(product.is_nan(), FORMATS[FP32].nan, product.bits).view(FP32)


def converted(y: Lanes, words: Lanes | None, dtype: DType) -> Lanes:
    if dtype is y.dtype:
        return y
    if words is not None and dtype.is_integer:
        offset, lowest = offset_and_lowest(words)
        return (
            (casts.convert(y, INT32, "RINT").clamp(-256, 255) + offset).clamp(lowest, lowest + 255).to(dtype)
        )
    # After a scale, a finite value clamps to the format's range, except in BF16.
    clamps = words is not None and (dtype is FP16 or dtype.bits == 8)
    saturate = abs(y) < float("inf") if clamps else False
    return to_hif8(y, "ROUND", saturate) if dtype is HF8 else narrow(y, dtype, "RINT", saturate)
