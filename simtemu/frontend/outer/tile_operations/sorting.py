"""Sorting and merging. Neither the padding records nor the `tmp` that the device writes are written."""

from __future__ import annotations

from simtemu.errors import InvalidArgument, InvalidVal
from simtemu.frontend.emitter import Integer
from simtemu.frontend.outer.regions import region, valid_extent
from simtemu.frontend.outer.tile_operations.operands import TileCall, unsigned
from simtemu.frontend.terms import Term, as_constant
from simtemu.frontend.values.tiles import TileTerm
from simtemu.ir import nodes as n
from simtemu.ir.types import UINT32
from simtemu.numerics import operations as ops
from simtemu.numerics.tiles import sorting
from simtemu.numerics.tiles.rearranging import BLOCK_BYTES
from simtemu.numerics.tiles.sorting import MERGED_LISTS, RECORD_BYTES, RUN

_BLOCK_COLUMNS = 64
_MOST_GROUPS = 255


def sort_runs(call: TileCall, dst: Term, src: Term, idx: Term, tmp: Term = None) -> None:
    b, source = call.b, call.tile(src, "src")
    target, indices = call.tile(dst, "dst", [source.dtype]), call.tile(idx, "idx", [UINT32])
    rows, columns = valid_extent(b, target)[0], valid_extent(b, source)[1]
    if tmp is None:
        columns = _rounded_down(call, columns, RUN)
    else:
        call.tmp(tmp)
    serves_all_rows = b.compute(ops.EQUAL, valid_extent(b, indices)[0], 1)
    own = call.reads(indices, (b.select(serves_all_rows, b.index(1), b.index(rows)), columns))
    own.strides = b.select(serves_all_rows, b.index(0), own.strides[0]), own.strides[1]
    records = unsigned(call.writes(target, (rows, b.multiply(columns, _record_columns(source)))))
    call.emit(sorting.sort_runs, records, call.reads(source, (rows, columns)), own)


def merge_blocks(call: TileCall, dst: Term, src: Term, *, block_len: Term) -> None:
    b, source = call.b, call.row(src, "src")
    target, length = call.row(dst, "dst", [source.dtype]), as_constant(block_len, "`block_len`")
    if not 0 < length <= source.space.size or length % _BLOCK_COLUMNS:
        raise InvalidVal(
            f"`block_len` is a positive multiple of {_BLOCK_COLUMNS} that fits a tile, not {length}",
            "it counts columns, and a record takes 2 of FP32 or 4 of FP16",
        )
    group, valid = MERGED_LISTS * length, b.index(valid_extent(b, source)[1])
    columns = _rounded_down(call, valid, group)
    b.fault_if(
        b.compute(
            ops.BIT_OR,
            b.compute(ops.EQUAL, columns, 0),
            b.compute(ops.GREATER, columns, _MOST_GROUPS * group),
        ),
        "invalid-operand",
        *(
            "merges ",
            valid,
            f" columns of `{source.name}`, which is not 1 to {_MOST_GROUPS} groups of {group}",
        ),
        hint=f"a group is {MERGED_LISTS} blocks; pl.mrgsort2 merges fewer",
    )
    regions = unsigned(call.writes(target, (1, columns))), call.reads(source, (1, columns))
    call.emit(
        sorting.merge_blocks, *regions, b.index(length), _workspace(call, group // _record_columns(source))
    )


def merge_lists(
    call: TileCall, src0: Term, src1: Term, dst: Term, tmp: Term, *more: Term, exhausted: Term = False
) -> None:
    b, target = call.b, call.row(dst, "dst")
    if 2 + len(more) > MERGED_LISTS:
        raise InvalidArgument(
            f"pl.{call.name}() merges 2 to {MERGED_LISTS} lists, not {2 + len(more)}", "merge in two steps"
        )
    sources = [call.row(each, f"src{k}", [target.dtype]) for k, each in enumerate((src0, src1, *more))]
    call.tmp(tmp)
    unit, total, lists = _record_columns(target), b.index(0), []
    for source in sources:
        columns = _rounded_down(call, valid_extent(b, source)[1], unit)
        lists.append(call.reads(source, (1, columns)))
        total = b.add(total, columns)
    block = BLOCK_BYTES // target.dtype.size
    wanted = b.multiply(b.ceil_divide(valid_extent(b, target)[1], block), block)
    kept = b.compute(ops.MINIMUM, b.compute(ops.MINIMUM, wanted, total), b.index(target.shape[1]))
    most = sum(
        each.shape[1] if isinstance(each.shape[1], int) else each.space.size // each.dtype.size
        for each in sources
    )
    call.emit(
        sorting.merge_lists,
        *(unsigned(call.writes(target, (1, kept))), *lists, _workspace(call, most // unit)),
        stops_early=call.flag(exhausted, "exhausted"),
    )


def _record_columns(tile: TileTerm) -> int:
    return RECORD_BYTES // tile.dtype.size


def _rounded_down(call: TileCall, count: Integer, unit: int) -> n.Value:
    return call.b.multiply(call.b.compute(ops.FLOOR_DIVIDE, count, unit), unit)


def _workspace(call: TileCall, records: int) -> n.Region:
    buffer = call.b.core.workspace(sorting.merge_scratch_bytes(records))
    return region(call.b, n.Effect.WRITE, buffer, 0, (1, buffer.size), (0, 1))
