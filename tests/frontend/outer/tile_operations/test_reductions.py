"""Reductions equal an oracle that follows the device's order, on ragged shapes with poisoned padding."""

import numpy as np
import pytest

from simtemu import errors
from tests.oracles import tiles as oracle
from tests.support import STORAGE
from tests.support.outer import assert_faults, assert_refused
from tests.support.tiles import Calls, blank, holding, samples

F, SHORT = "FP16 FP32", "INT16 UINT16 INT32 UINT32"
EVERY = f"{F} BF16 INT8 UINT8 {SHORT} INT64 UINT64"
SUMMED = f"{F} INT16 INT32 INT64 UINT64"
DTYPES = {
    "sum": (SUMMED, EVERY),
    "prod": (f"{F} INT16 INT32", f"{F} BF16 {SHORT}"),
    **dict.fromkeys(["max", "min"], (f"{SUMMED} INT8 UINT8", EVERY)),
    **dict.fromkeys(["argmax", "argmin"], (F, f"{F} BF16 INT8 UINT8 {SHORT}")),
}
QUICK = ["FP32", "FP16", "INT16"]


def add(calls, call, kind, dim, x, name):
    wanted = oracle.reduce(kind, dim, x)
    result = "INT32" if kind.startswith("arg") else name
    tiles = {"out": blank(result, (2, 288) if dim else (8, 1)), "src": holding(x, (len(x) + 1, 288))}
    calls.add(call, tiles | {"tmp": blank("UINT8", (1, 32))}, out=wanted)


@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.long) for name in EVERY.split()]
)
def test_every_reduction(name):
    calls = Calls()
    for kind, lists in DTYPES.items():
        for dim in (dim for dim in (0, 1) if name in lists[dim].split()):
            x = samples(name, (7 - dim * (kind == "sum"), 271))
            if kind == "prod":  # Odd integers, and floats near 1, keep every factor visible.
                x = x | 1 if "INT" in name else (1 + x / 64).astype(x.dtype)
            add(calls, f"{('row', 'col')[dim]}_{kind}(out, src, tmp)", kind, dim, x, name)
    calls.check()


@pytest.mark.parametrize("name", ["FP32", "FP16"])
def test_ties_zeros_infinities_and_nans(name):
    x = np.random.default_rng(0).integers(-2, 3, (7, 271)).astype(STORAGE[name])
    x[1], x[2], x[3] = -0.0, -np.inf, np.inf
    x[1, 70::9], x[4, 3], x[4, 5], x[4, 6], x[0, 9], x[5, 200] = 0.0, np.nan, 9, -9, np.nan, np.nan
    calls = Calls()
    for kind in ("max", "min", "argmax", "argmin", "sum"):
        add(calls, f"row_{kind}(out, src, tmp)", kind, 0, x, name)
        add(calls, f"col_{kind}(out, src, tmp)", kind, 1, x[[0, 1, 4, 5, 6]], name)
    calls.check()


def test_the_order_of_a_sum_matters_to_these_tests():
    x = samples("FP32", (7, 271))
    assert (oracle.reduce("sum", 0, x)[:, 0] != x.cumsum(axis=1)[:, -1]).any()
    assert (oracle.reduce("sum", 1, x)[0] != x.cumsum(axis=0)[-1]).any()


def test_other_spellings_and_small_extents():
    spellings = {
        "sum(out, src, tmp)": ("sum", 0),
        "sum(out=out, src=src, tmp=tmp, dim=1)": ("sum", 1),
        "prod(out, src, tmp, dim=1)": ("prod", 1),
        "argmax(out, src, tmp)": ("argmax", 0),
        "argmin(out, src, tmp, dim=1)": ("argmin", 1),
        "maximum(out, src, tmp, dim=0)": ("max", 0),
        "minimum(out, lhs=src, rhs=tmp, dim=1)": ("min", 1),
        "row_reduce(out, src, tmp, op_type=2)": ("min", 0),
        "col_reduce(out, src, tmp, op_type=3)": ("prod", 1),
    }
    calls = Calls()
    for call, (kind, dim) in spellings.items():
        for shape in ((1, 1), (2, 64)):
            add(calls, call, kind, dim, samples("FP32", shape), "FP32")
    calls.check()


def test_a_result_may_be_wide_or_lie_on_its_source():
    x, calls = samples("FP32", (3, 70)), Calls()
    tiles = {"src": holding(x, (4, 72)), "out": blank("FP32", (4, 8), (1, 1))}
    calls.add("row_sum(out, src, src)", tiles, out=oracle.row_sum(x))
    calls.add("row_sum(src, src, out)", tiles, src=oracle.row_sum(x))
    calls.add("col_sum(src, src, out)", tiles, src=oracle.reduce("sum", 1, x))
    calls.check()


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (errors.InvalidShape, "sum(t, t, t, dim=2)"),
        (errors.InvalidType, "sum(t, t, t, dim=n)"),
        (errors.InvalidType, "argmax(t, t, t)"),
        (errors.InvalidType, "sum(tile_at(256, 8, 1, pl.DT_FP32), t, t)"),
        (errors.InvalidType, "sum(t, t, x)"),
        (errors.NotSupported, "maximum(t, tile_at(256, 4, 8, pl.DT_UINT32), t, dim=0)"),
        (errors.InvalidTile, "sum(t, tile_at(256, 8, 1), t)"),
        (errors.InvalidTile, "col_sum(tile_at(256, 8, 1), t, t)"),
        (errors.InvalidArgument, "row_sum(t, t, t, dim=1)"),
        (errors.OutOfRange, "row_reduce(t, t, t, op_type=4)"),
    ],
)
def test_refusals(error, call):
    assert_refused(error, f"pl.{call}")


@pytest.mark.parametrize("call", ["row_sum(tile_at(256, 3, 1), t, t)", "col_sum(tile_at(256, 2, 7), t, t)"])
def test_a_result_that_is_too_small_faults(call):
    assert_faults("out-of-bounds", f"pl.{call}")
