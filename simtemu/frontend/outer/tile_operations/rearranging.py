"""Operations that put elements in other places. An index counts elements over a tile's physical shape."""

from __future__ import annotations

from simtemu.errors import InvalidArgument, InvalidShape, InvalidVal
from simtemu.frontend.outer.regions import (
    Pair,
    check_inside,
    in_bytes,
    is_larger,
    region,
    tile_region,
    valid_extent,
)
from simtemu.frontend.outer.tile_operations import counting
from simtemu.frontend.outer.tile_operations.operands import WORDS, TileCall, unsigned
from simtemu.frontend.terms import Term, as_constant, as_integer
from simtemu.frontend.values.tiles import TileTerm
from simtemu.ir import nodes as n
from simtemu.ir.nodes import Effect
from simtemu.ir.types import INT16, UINT16, integer
from simtemu.numerics import operations as ops
from simtemu.numerics.tiles import copies, rearranging
from simtemu.numerics.tiles.rearranging import BLOCK_BYTES

_SHORTS = (INT16, UINT16)
# By the bytes of an element of the data.
_GATHER_INDICES = {1: _SHORTS, 2: _SHORTS + WORDS, 4: WORDS, 8: WORDS}
_SCATTER_INDICES = _GATHER_INDICES | {2: _SHORTS}
_PATTERNS = {1: (0, 2), 2: (1, 2), 3: (0, 4), 4: (1, 4), 5: (2, 4), 6: (3, 4), 7: (0, 1)}
"""The first column that each `pattern_mode` keeps, and the step."""


def fill_index(call: TileCall, out: Term, start: Term) -> None:
    b, target = call.b, call.row(out, "out")
    first = b.value(as_integer(start, "`start`"), integer(target.dtype.bits))
    call.emit(rearranging.fill_index, unsigned(call.writes(target, valid_extent(b, target))), first)


def transpose(call: TileCall, out: Term, src: Term) -> None:
    source = call.tile(src, "src")
    target = call.tile(out, "out", [source.dtype])
    for tile in (target, source):
        pitch = tile.strides[0]
        is_aligned = isinstance(pitch, int) and pitch * tile.dtype.size % BLOCK_BYTES == 0
        call.require(is_aligned, tile, f"have rows of a multiple of {BLOCK_BYTES} bytes")
    rows, columns = valid_extent(call.b, source)
    regions = call.writes(target, (columns, rows)), call.reads(source, (rows, columns))
    call.emit(rearranging.transpose, *map(unsigned, regions))


def insert(call: TileCall, dst_tile: Term, src_tile: Term, corner: Pair) -> None:
    b, source = call.b, call.tile(src_tile, "src_tile")
    target = call.tile(dst_tile, "dst_tile", [source.dtype])
    if is_larger(source.shape, target.shape):
        raise InvalidShape(
            f"`{source.name}`, {source.describe()}, does not fit into `{target.name}`, {target.describe()}",
            "pl.move(dst, src, offset) takes a window of a larger source",
        )
    row, column = corner
    extent = valid_extent(b, source)
    check_inside(b, target, corner, extent, "writes")
    read = call.reads(source, extent)
    if source.dtype.bits != 4:
        written = tile_region(b, Effect.WRITE, target, extent, (row, column))
        call.emit(copies.copy, unsigned(written), unsigned(read))
        return
    for tile in (target, source):
        call.require_whole_bytes(tile)
    skipped = b.compute(ops.BIT_AND, column, 1)
    written = tile_region(b, Effect.WRITE, target, (extent[0], b.add(extent[1], skipped)), (row, column))
    call.emit(
        rearranging.insert_nibbles, in_bytes(b, written), in_bytes(b, read), skipped, b.index(extent[1])
    )


def gather(
    call: TileCall,
    out: Term,
    src: Term,
    indices_or_k_value: Term,
    tmp_or_cdst: Term = None,
    tmp: Term = None,
    *,
    cmp_mode: Term = None,
    offset: Term = 0,
) -> None:
    if cmp_mode is not None:
        if tmp_or_cdst is None or tmp is None:
            raise InvalidArgument(
                "with `cmp_mode`, pl.gather() needs five tiles", "pass out, src, k, count and tmp"
            )
        call.tmp(tmp)
        counting.search(call, out, src, indices_or_k_value, tmp_or_cdst, cmp_mode, offset)
        return
    if tmp_or_cdst is not None and tmp is not None:
        raise InvalidArgument("with five tiles, pl.gather() is a search", "give `cmp_mode`")
    for unused in (tmp_or_cdst, tmp):
        if unused is not None:
            call.tmp(unused)
    source = call.tile(src, "src")
    target = call.tile(out, "out", [source.dtype])
    indices = call.tile(indices_or_k_value, "idx", _GATHER_INDICES[source.dtype.size])
    extent, everything = valid_extent(call.b, target), call.whole(Effect.READ, source)
    regions = call.writes(target, extent), everything, call.reads(indices, extent)
    _check_indices(call, call.emit(rearranging.gather, *map(unsigned, regions)), everything, indices)


def scatter(call: TileCall, out: Term, src: Term, idx: Term) -> None:
    source = call.tile(src, "src")
    target = call.tile(out, "out", [source.dtype])
    indices = call.tile(idx, "idx", _SCATTER_INDICES[source.dtype.size])
    extent, everything = valid_extent(call.b, indices), call.whole(Effect.WRITE, target)
    regions = everything, call.reads(source, extent), call.reads(indices, extent)
    _check_indices(call, call.emit(rearranging.scatter, *map(unsigned, regions)), everything, indices)


def _check_indices(call: TileCall, node: n.TileOperation, indexed: n.Region, indices: TileTerm) -> None:
    failed, index = call.culprit(node)
    call.b.fault_if(
        failed,
        "out-of-bounds",
        *(f"{indexed.effect.value} `{indexed.buffer.name}` at index ", index),
        *(f" from `{indices.name}`, but it has ", indexed.extent[1], " elements"),
        hint="indices are unsigned, and count elements from the start of the tile",
    )


def gather_blocks(call: TileCall, out: Term, src: Term, offsets: Term) -> None:
    b, source = call.b, call.tile(src, "src")
    target, starts = call.tile(out, "out", [source.dtype]), call.tile(offsets, "offsets", WORDS)
    rows, columns = valid_extent(b, target)
    blocks, everything = (
        b.ceil_divide(columns, BLOCK_BYTES // source.dtype.size),
        call.whole(Effect.READ, source),
    )
    regions = call.writes(target, (rows, columns)), everything, call.reads(starts, (rows, blocks))
    failed, offset = call.culprit(call.emit(rearranging.gather_blocks, *map(unsigned, regions)))
    with b.when(failed):
        text = f"reads a block of `{source.name}` at byte ", offset, f" from `{starts.name}`, "
        is_misaligned = b.compute(ops.GREATER, b.compute(ops.BIT_AND, offset, BLOCK_BYTES - 1), 0)
        b.fault_if(is_misaligned, "invalid-operand", *text, f"which is no multiple of {BLOCK_BYTES}")
        size = b.multiply(everything.extent[1], source.dtype.size)
        b.fault("out-of-bounds", *text, "but it has ", size, " bytes")


def keep_columns(call: TileCall, out: Term, src: Term, *, pattern_mode: Term) -> None:
    b, source = call.b, call.tile(src, "src")
    target = call.tile(out, "out", [source.dtype])
    if (mode := as_constant(pattern_mode, "`pattern_mode`")) not in _PATTERNS:
        raise InvalidVal(
            f"`pattern_mode` is 1 to 7, not {mode}",
            "1 and 2 keep every second column, 3 to 6 every fourth, and 7 all",
        )
    (first, step), (rows, columns) = _PATTERNS[mode], valid_extent(b, source)
    kept = b.ceil_divide(b.subtract(columns, first), step)
    read = region(b, Effect.READ, source.buffer(b), first, (rows, kept), (source.strides[0], step))
    written = call.flat(Effect.WRITE, target, (rows, kept), kept)
    call.emit(rearranging.keep_columns, unsigned(written), unsigned(read), step=step)
