"""What the cube does to values: the fixpipe's losses, and products that overflow."""

from __future__ import annotations

from simtemu.codegen.code import Pointer
from simtemu.codegen.lanes import Lanes
from simtemu.ir.types import BOOL, FP32, HF8, INT64, UINT8, UINT16, UINT32, DType
from simtemu.numerics.cube import fixpipe
from simtemu.numerics.cube.blocks import BLOCK_BYTES
from simtemu.numerics.cube.product import MX_GROUP, STRIP
from simtemu.numerics.rounding import whole
from simtemu.numerics.tiles.views import View, first_lanes
from simtemu.tools.profiler.instrumentation.losses import losses_of
from simtemu.tools.profiler.instrumentation.nonfinite import count_true, is_nonfinite
from simtemu.tools.profiler.instrumentation.slots import Layout, Slots
from simtemu.tools.profiler.instrumentation.threads import increase

_NAN_SCALE = 0xFF


def count_in_fixpipe(
    accumulator: View,
    tainted: View,
    thread: Lanes,
    site: Pointer,
    m: Lanes,
    n: Lanes,
    scale: View | Lanes | None = None,
    *,
    dtype: DType,
    has_relu: bool,
    is_blocked: bool,
    is_atomic: bool,
    layout: Layout,
) -> None:
    """If the results are to be added to GM, those that are inf or NaN taint their sums."""
    code, slots, block = accumulator.code, Slots(site, layout), BLOCK_BYTES // dtype.size
    with fixpipe.each_strip(accumulator, m, n, scale, STRIP) as (row, column, x, words):
        active, y = first_lanes(n - column, STRIP), fixpipe.scaled(x, words, has_relu)
        result = fixpipe.converted(y, words, dtype)
        if "casts" in layout:
            increase(slots["casts"], (n - column).min(STRIP))
            if words is not None and dtype.is_integer:
                lost = _losses_to_bytes(y, words)
            else:
                lost = losses_of(y, result, "ROUND" if dtype is HF8 else "RINT")
            for loss, lanes in lost.items():
                slots.note(loss, count_true(lanes & active), thread)
        if "nonfinite" in layout:
            multipliers = fixpipe.scaled(x.like(1), words, has_relu=False)
            made = is_nonfinite(y) & ~is_nonfinite(x) & ~is_nonfinite(multipliers)
            slots.note("nonfinite", count_true(made & active), thread)
        if "nonfinite" in layout and is_atomic:
            with code.each_bit((is_nonfinite(result) & active).view(UINT16).to(UINT32)) as lane:
                at = column + lane.to(INT64)
                place = (at / block, row * block + at % block) if is_blocked else (row, at)
                tainted.at(*place).store(code.lanes(1, UINT8))


def _losses_to_bytes(y: Lanes, words: Lanes) -> dict[str, Lanes]:
    """The offset moves the range that a value may have, and is no loss itself."""
    offset, lowest = fixpipe.offset_and_lowest(words)
    low, high = (lowest - offset).max(-256), (lowest + 255 - offset).min(255)
    rounded, nans = whole(y, "RINT"), y.is_nan()
    overflows = (rounded < low.to(FP32)) | (rounded > high.to(FP32))
    inexact = (rounded != y) & ~nans | overflows
    return {"inexact": inexact, "overflows": overflows, "underflows": inexact & (rounded == 0), "nans": nans}


def count_in_product(
    out: View,
    tainted: View,
    a: View,
    b: View,
    m: Lanes,
    k: Lanes,
    n: Lanes,
    *more: View,
    dtypes: tuple[DType, DType],
    start: str,
) -> Lanes:
    """How many sums are inf or NaN though all their terms were finite. `tainted` covers the old sums."""
    code, scales = out.code, more[start != "zero" :] or (None, None)
    total = code.cell(m.like(0))
    with code.count(out.rows) as panel, code.count(m) as row:
        first = panel * STRIP
        found = is_nonfinite(out.at(panel, row * STRIP).load(FP32, STRIP)) & first_lanes(n - first, STRIP)
        with code.when(found.reduce("or"), likely=False):
            found &= tainted.at(panel, row * STRIP).load(UINT8, STRIP) == 0
            if start == "bias":
                found &= ~is_nonfinite(more[0].at(0, first).load(FP32, STRIP))
            with (
                code.when(_is_finite_line(a, scales[0], row, k, dtypes[0])),
                code.each_bit(found.view(UINT16).to(UINT32)) as lane,
            ):
                is_made = _is_finite_line(b, scales[1], first + lane.to(INT64), k, dtypes[1])
                total.set(total.get() + is_made.to(INT64))
    return total.get()


def _is_finite_line(operand: View, scales: View | None, line: Lanes, k: Lanes, dtype: DType) -> Lanes:
    """For a row of `a` or a column of `b`: its first `k` elements, and their MX scales."""
    code, block = operand.code, BLOCK_BYTES // operand.dtype.size
    is_finite = code.cell(code.lanes(True, BOOL))
    if dtype.bits > 4:  # No 4-bit float is inf or NaN.
        with code.count(operand.rows) as panel:
            elements = operand.at(panel, line * block).load(operand.dtype, block).view(dtype)
            found = is_nonfinite(elements) & first_lanes(k - panel * block, block)
            is_finite.set(is_finite.get() & ~found.reduce("or"))
    if scales is not None:
        with code.count((k + (MX_GROUP - 1)) / MX_GROUP) as group:
            pair = scales.at(line / STRIP, (group >> 1) * STRIP + line % STRIP)
            is_finite.set(is_finite.get() & ((pair + (group & 1)).load(UINT8) != _NAN_SCALE))
    return is_finite.get()
