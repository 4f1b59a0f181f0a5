"""Histograms and searches. The extent is the source's."""

from __future__ import annotations

from simtemu.frontend.outer.regions import valid_extent
from simtemu.frontend.outer.tile_operations.operands import WORDS, TileCall, unsigned
from simtemu.frontend.terms import Term, as_constant, lift
from simtemu.ir.nodes import Effect
from simtemu.ir.types import FP16, FP32, INT8, INT16, UINT8, UINT16, UINT32
from simtemu.numerics.tiles import counting

SEARCHED = (*WORDS, FP32, INT16, UINT16, FP16, INT8, UINT8)
_GREATER = 4
"""The `cmp_mode` of `>`. Any other is `==`."""
_PREFIX_BYTES = 3


def histogram(call: TileCall, dst: Term, src: Term, idx: Term, *, is_msb: Term) -> None:
    source, target = call.tile(src, "src"), call.tile(dst, "dst", [UINT32])
    prefixes, is_top_byte = call.any_tile(idx, "idx", [UINT8]), call.flag(is_msb, "is_msb")
    if source.dtype is UINT16:
        call.require(prefixes.shape[1] == 1, prefixes, "have one column")
    elif not is_top_byte:
        call.require(prefixes.shape[0] == _PREFIX_BYTES, prefixes, f"have {_PREFIX_BYTES} rows")
    rows, columns = valid_extent(call.b, source)
    counts = call.flat(Effect.WRITE, target, (rows, counting.BINS), counting.BINS)
    regions = [counts, call.reads(source, (rows, columns))]
    if not is_top_byte:
        regions.append(call.reads(prefixes, (rows if source.dtype is UINT16 else _PREFIX_BYTES, 1)))
    call.emit(counting.histogram, *regions)


def search(call: TileCall, out: Term, src: Term, k: Term, count: Term, cmp_mode: Term, offset: Term) -> None:
    b, source, target = call.b, call.tile(src, "src", SEARCHED), call.tile(out, "out", WORDS)
    keys, counts = call.any_tile(k, "k", [UINT16, UINT32]), call.any_tile(count, "count", WORDS)
    rows, columns = valid_extent(b, source)
    node = call.emit(
        counting.search,
        unsigned(call.writes(target, (rows, target.shape[1]))),
        call.reads(source, (rows, columns)),
        call.flat(Effect.READ, keys, (rows, 1), 1),
        unsigned(call.flat(Effect.WRITE, counts, (rows, 1), 1)),
        b.index(as_constant(lift(offset), "`offset`")),
        is_greater=as_constant(cmp_mode, "`cmp_mode`") == _GREATER,
    )
    failed, row = call.culprit(node)
    text = "finds more matches in row ", row, " than the ", b.index(target.shape[1])
    b.fault_if(failed, "out-of-bounds", *text, f" that a row of `{target.name}` holds", hint="make it wider")
