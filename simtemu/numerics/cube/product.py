"""The matrix product. Its bits depend neither on the host nor on the number of threads.

Each element starts from 0, the bias or its old value, and takes one fused multiply-add for each `p`, in
ascending order. An MX product sums each group of 32 separately, scales that sum in FP64, and rounds once as
it adds it. The device's own order is not published.

Both operands are first decoded to FP32: all of `a`, row by row, and `b` in strips of 16 columns. A few rows
of a strip of the result then stay in registers for the whole of `k`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from simtemu.codegen import target
from simtemu.codegen.code import Cell, Pointer
from simtemu.codegen.lanes import Lanes, where
from simtemu.ir.dataflow import PRODUCT, with_dataflow
from simtemu.ir.types import BF16, FP32, FP64, HF8, INT8, INT32, INT64, UINT8, DType
from simtemu.numerics.cube.blocks import BLOCK_BYTES, transposed
from simtemu.numerics.formats import FORMATS
from simtemu.numerics.odd_formats import from_hif8
from simtemu.numerics.rounding import widen
from simtemu.numerics.tiles.views import View

STRIP = 16
MX_GROUP = 32
LONGEST_BLOCK = 64
"""The most elements that a block of an operand holds. Decoded rows are padded to a multiple of it."""
_EXACT_INT8_TERMS = 1024
"""FP32 sums this many products of two INT8 exactly."""
_UNROLLED = 4


def workspace_bytes(m: int, k: int) -> int:
    """What `multiply` needs: the rows of `a`, one strip of `b`, and that strip's scales."""
    padded = -(-k // LONGEST_BLOCK) * LONGEST_BLOCK
    return (-(-m // STRIP) * STRIP + STRIP + 1) * padded * FP32.size


@with_dataflow(PRODUCT)
def multiply(
    out: View,
    a: View,
    b: View,
    workspace: View,
    m: Lanes,
    k: Lanes,
    n: Lanes,
    *more: View,
    dtypes: tuple[DType, DType],
    start: Literal["zero", "bias", "accumulator"],
) -> None:
    """The views are blocked. `more` has what the sums start from, if anything, and then the two MX scales."""
    code, scales = out.code, more if start == "zero" else more[1:]

    def initial_sums(panel: Lanes, place: Lanes) -> Lanes | int:
        if start == "zero":
            return 0
        first = more[0].at(0, panel * STRIP) if start == "bias" else more[0].at(panel, place)
        return first.load(out.dtype, STRIP)

    pitch = (k + (LONGEST_BLOCK - 1)) & -LONGEST_BLOCK
    strip = workspace.start.element(((m + (STRIP - 1)) & -STRIP) * pitch, FP32)
    product = _Product(workspace.start, pitch, strip, dtypes[0])
    product.decode_rows(a, m)
    with code.count(out.rows) as panel:
        product.decode_strip(b, panel, dtypes[1])
        if scales:
            product.decode_strip_scales(scales[1], panel)
        # As many rows of sums as the vector registers hold.
        height = 8 if target.has("avx512f") else 4
        with code.count(m, height) as row:
            places = [(row + each) * STRIP for each in range(height)]
            sums = [Cell(code, out.dtype, STRIP) for _ in places]
            for total, place in zip(sums, places, strict=True):
                total.set(initial_sums(panel, place))
            if scales:
                product.add_groups(sums, row, k, MX_GROUP, product.scaled_sum(scales[0], row))
            elif out.dtype is INT32:
                product.add_groups(
                    sums, row, k, _EXACT_INT8_TERMS, lambda old, part, *_: old + part.to(INT32)
                )
            else:
                product.add_terms(sums, row, k.like(0), k)
            for total, place in zip(sums, places, strict=True):
                out.at(panel, place).store(_canonical(total.get()))


Combine = Callable[[Lanes, Lanes, int, Lanes], Lanes]
"""Gives a new sum from the old one, a group's own sum, the row among those in registers, and the group."""


@dataclass(frozen=True)
class _Product:
    """The decoded operands: the `rows` of `a`, `pitch` elements apart, and a `strip` of `b`."""

    rows: Pointer
    pitch: Lanes
    strip: Pointer
    dtype: DType

    @property
    def strip_scales(self) -> Pointer:
        return self.strip.element(self.pitch * STRIP, FP32)

    def decode_rows(self, a: View, m: Lanes) -> None:
        block = BLOCK_BYTES // a.dtype.size
        with a.code.count(a.rows) as panel, a.code.count(m) as row:
            low, *high = _decoded(a.at(panel, row * block).load(a.dtype, block), self.dtype)
            if high:
                low = low.shuffle([lane + side for lane in range(block) for side in (0, block)], *high)
            self.rows.element(row * self.pitch + panel * low.width, FP32).store(low)

    def decode_strip(self, b: View, index: Lanes, dtype: DType) -> None:
        code, block = b.code, BLOCK_BYTES // b.dtype.size
        codes = code.scratch(STRIP * BLOCK_BYTES)
        with code.count(b.rows) as panel:
            first = b.at(panel, index * (STRIP * block))
            lines = [(first + line * BLOCK_BYTES).load(b.dtype, block) for line in range(STRIP)]
            for part, vector in enumerate(transposed(lines)):
                (codes + part * BLOCK_BYTES).store(vector)
            with code.count(block) as position:
                rows = _decoded(codes.element(position * STRIP, b.dtype).load(b.dtype, STRIP), dtype)
                for parity, row in enumerate(rows):
                    self.strip.element(((panel * block + position) * len(rows) + parity) * STRIP, FP32).store(
                        row
                    )

    def decode_strip_scales(self, scales: View, index: Lanes) -> None:
        with scales.code.count(self.pitch / (2 * MX_GROUP)) as pair:
            codes = scales.at(index, pair * STRIP).load(scales.dtype, STRIP)
            for parity, each in enumerate((codes & 0xFF, codes >> 8)):
                self.strip_scales.element((pair * 2 + parity) * STRIP, FP64).store(_power_of_two(each))

    def add_terms(self, sums: list[Cell], row: Lanes, first: Lanes, count: Lanes) -> None:
        starts = [self.rows.element((row + each) * self.pitch + first, FP32) for each in range(len(sums))]
        strip, code = self.strip.element(first * STRIP, FP32), self.strip.code
        # Without the instruction, `fma` is a library call. A product that is exact needs no fusing.
        is_fused = self.dtype in (FP32, BF16) or target.has("fma") or target.has("neon")

        def add_term(p: Lanes) -> None:
            factors = strip.element(p * STRIP, FP32).load(FP32, STRIP)
            for total, start in zip(sums, starts, strict=True):
                factor = start.element(p, FP32).load(FP32)
                total.set(
                    factors.intrinsic("fma", factor, total.get())
                    if is_fused
                    else factors * factor + total.get()
                )

        with code.count(count & -_UNROLLED, _UNROLLED) as p:
            for step in range(_UNROLLED):
                add_term(p + step)
        with code.count(count & (_UNROLLED - 1)) as p:
            add_term((count & -_UNROLLED) + p)

    def add_groups(self, sums: list[Cell], row: Lanes, k: Lanes, size: int, combine: Combine) -> None:
        code = self.strip.code
        with code.count(k, size) as first:
            parts = [code.cell(code.lanes(0.0, FP32).broadcast(STRIP)) for _ in sums]
            self.add_terms(parts, row, first, (k - first).min(size))
            for index, (total, part) in enumerate(zip(sums, parts, strict=True)):
                total.set(combine(total.get(), part.get(), index, first / size))

    def scaled_sum(self, scales: View, row: Lanes) -> Combine:
        def combine(old: Lanes, part: Lanes, index: int, group: Lanes) -> Lanes:
            pair = scales.at(row >> 4, (group >> 1) * STRIP + (row & (STRIP - 1)) + index)
            own = _power_of_two((pair + (group & 1)).load(UINT8))
            factors = self.strip_scales.element(group * STRIP, FP64).load(FP64, STRIP)
            return (part.to(FP64) * own * factors + old.to(FP64)).to(FP32)

        return combine


def _decoded(codes: Lanes, dtype: DType) -> list[Lanes]:
    """The exact FP32 values. Bytes of FP4 give two vectors: from the low nibbles, and from the high ones."""
    if dtype.bits == 4:
        return [widen(each.view(dtype)) for each in (codes & 15, codes >> 4)]
    typed = codes.view(dtype)
    return [typed.to(FP32) if dtype is INT8 else from_hif8(typed) if dtype is HF8 else widen(typed)]


def _power_of_two(codes: Lanes) -> Lanes:
    """An E8M0 code's value, in FP64."""
    wide, double = codes.to(INT64), FORMATS[FP64]
    return where(wide == 0xFF, double.nan, wide + (double.bias - 127) << double.mantissa_bits).view(FP64)


def _canonical(sums: Lanes) -> Lanes:
    """Which NaN an operation passes on differs between CPUs."""
    return where(sums.is_nan(), FORMATS[FP32].nan, sums.bits) if sums.dtype is FP32 else sums
