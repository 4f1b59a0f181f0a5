"""The shadows of the product and the fixpipe. Each routine takes the arguments of the one that it follows."""

from __future__ import annotations

from simtemu.codegen.lanes import Lanes, where
from simtemu.ir.types import UINT8, DType
from simtemu.numerics.cube.blocks import BLOCK_BYTES, panel
from simtemu.numerics.cube.product import MX_GROUP, STRIP
from simtemu.numerics.tiles.views import View, first_lanes
from simtemu.tools.sanitizer.undefined.origins import DEFINED, MIXED, UNWRITTEN, per_byte, per_element

_MOST_LINES = 4096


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
    start: str,
) -> None:
    """Element [r, c] mixes row r of `a` and column c of `b`. Outside `m` by `n`, it is undefined."""
    code, initial, scales = out.code, more[0] if start != "zero" else None, more[start != "zero" :]
    rows, columns = (code.scratch(_MOST_LINES) for _ in range(2))
    for side, (lines, operand, count) in enumerate(((rows, a, m), (columns, b, n))):
        with code.count(count) as line:
            origin = _line_origin(operand, line, (k * dtypes[side].bits + 7) >> 3)
            (lines + line).store(origin.max(_scale_origin(scales[side], line, k)) if scales else origin)
    with code.count(out.rows) as strip, code.count(out.columns / STRIP) as row:
        origins = (columns + strip * STRIP).load(UINT8, STRIP).max((rows + row).load(UINT8))
        if initial:
            first = initial.at(0, strip * STRIP) if start == "bias" else initial.at(strip, row * STRIP)
            origins = origins.max(per_element(first.load(out.dtype, STRIP)))
        origins = where(origins != DEFINED, origins | MIXED, DEFINED)
        origins = where(first_lanes(where(row < m, n - strip * STRIP, 0), STRIP), origins, UNWRITTEN)
        out.at(strip, row * STRIP).store(per_byte(origins, out.dtype))


def _line_origin(operand: View, line: Lanes, size: Lanes) -> Lanes:
    """The highest origin among the first `size` bytes of a line."""
    code = operand.code
    highest = code.cell(code.lanes(DEFINED, UINT8).broadcast(BLOCK_BYTES))
    with code.count(operand.rows) as index:
        block = (operand.at(index, 0) + line * BLOCK_BYTES).load(UINT8, BLOCK_BYTES)
        highest.set(
            highest.get().max(where(first_lanes(size - index * BLOCK_BYTES, BLOCK_BYTES), block, DEFINED))
        )
    return highest.get().reduce("max")


def _scale_origin(scales: View, line: Lanes, k: Lanes) -> Lanes:
    code = scales.code
    highest = code.cell(code.lanes(DEFINED, UINT8))
    with code.count((k + (MX_GROUP - 1)) / MX_GROUP) as group:
        pair = scales.at(line / STRIP, (group >> 1) * STRIP + line % STRIP)
        highest.set(highest.get().max((pair + (group & 1)).load(UINT8)))
    return highest.get()


def drain(
    out: View,
    accumulator: View,
    m: Lanes,
    n: Lanes,
    scale: View | Lanes | None = None,
    *,
    is_blocked: bool,
    **_: object,
) -> None:
    code, block = out.code, BLOCK_BYTES // out.dtype.size
    width = min(block, STRIP) if is_blocked else STRIP
    with code.count(m) as row, code.count(n, width) as column:
        first = accumulator.at(column / STRIP, row * STRIP + column % STRIP)
        origins = per_element(first.load(accumulator.dtype, width))
        if isinstance(scale, View):
            origins = origins.max(per_element(scale.at(0, column).load(scale.dtype, width)))
        target = panel(out, column / block, block, m, n) if is_blocked else out
        target.store(row, column % block if is_blocked else column, n - column, per_byte(origins, out.dtype))
