"""Reductions. The extent is the source's, and `tmp` is never touched."""

from __future__ import annotations

from simtemu.errors import InvalidType, NotSupported
from simtemu.frontend import hints
from simtemu.frontend.outer.regions import valid_extent
from simtemu.frontend.outer.tile_operations.operands import WORDS, TileCall, is_row_major
from simtemu.frontend.terms import Term, as_constant
from simtemu.ir.types import BF16, FP16, FP32, INT8, INT16, INT32, INT64, INTEGERS, UINT8, UINT64
from simtemu.numerics import operations as ops
from simtemu.numerics.tiles import reductions

_REALS = (FP16, FP32)
_SUMMED = (*_REALS, INT16, INT32, INT64, UINT64)
_FLOATS = (*_REALS, BF16)

DTYPES = {
    "sum": (_SUMMED, (*_FLOATS, *INTEGERS)),
    "prod": ((*_REALS, INT16, INT32), (*_FLOATS, *(each for each in INTEGERS if each.bits in (16, 32)))),
    **dict.fromkeys(("max", "min"), ((*_SUMMED, INT8, UINT8), (*_FLOATS, *INTEGERS))),
    **dict.fromkeys(
        ("argmax", "argmin"), (_REALS, (*_FLOATS, *(each for each in INTEGERS if each.bits < 64)))
    ),
}
"""The source dtypes of each kind of reduction, for `dim=0` and for `dim=1`."""


def reduce(call: TileCall, out: Term, src: Term, tmp: Term, *, dim: Term = 0, kind: str) -> None:
    b, axis, source = call.b, call.dim(dim), call.any_tile(src, "src")
    if source.dtype not in DTYPES[kind][axis]:
        raise (NotSupported if kind in ("max", "min") else InvalidType)(
            f"pl.{call.name}() does not reduce {source.dtype} {('along rows', 'down columns')[axis]}",
            f"it takes {hints.listed(DTYPES[kind][axis])}",
        )
    call.tile(source, "src", [source.dtype])
    call.tmp(tmp)
    gives_index = kind.startswith("arg")
    target = call.any_tile(out, "out", WORDS if gives_index else [source.dtype])
    rows, columns = extent = valid_extent(b, source)
    if axis == 0:
        call.require(is_row_major(target) or target.shape[1] == 1, target, "be ND, or have one column")
        written = call.writes(target, (rows, 1))
    else:
        call.tile(target, "out", [target.dtype])
        written = call.writes(target, (b.compute(ops.MINIMUM, rows, 1), columns))
    regions = written, call.reads(source, extent)
    if gives_index:
        routines = reductions.row_best_index, reductions.column_best_index
        call.emit(routines[axis], *regions, which=kind.removeprefix("arg"))
    elif kind in ("max", "min"):
        call.emit((reductions.row_extreme, reductions.column_extreme)[axis], *regions, which=kind)
    elif axis == 0:
        call.emit(reductions.row_sum if kind == "sum" else reductions.row_product, *regions, b.ctrl())
    else:
        call.emit(
            reductions.column_fold, *regions, b.ctrl(), operation_name="add" if kind == "sum" else "mul"
        )


def reduce_by_number(call: TileCall, out: Term, src: Term, tmp: Term, op_type: Term, *, dim: Term) -> None:
    kinds = "sum", "max", "min", "prod"
    reduce(call, out, src, tmp, dim=dim, kind=kinds[as_constant(op_type, "`op_type`", 0, len(kinds) - 1)])
