"""Broadcasts and partial operations, on ragged shapes with poisoned padding."""

import numpy as np
import pytest

from simtemu import errors
from tests.oracles import tiles as oracle
from tests.support.outer import assert_faults, assert_refused, run
from tests.support.tiles import Calls, Tile, blank, holding, samples

KINDS = ["add", "sub", "mul", "div", "max", "min"]
RARE = "FP16 BF16 INT8 UINT8 INT16 UINT16 INT32 UINT32 INT64 UINT64"
NAMES = ["FP32", *(pytest.param(name, marks=pytest.mark.long) for name in RARE.split())]
SHAPE = 5, 43


def divisors(name, shape):
    values = samples(name, shape, seed=1)
    return values % 9 + 1 if "INT" in name else values


def add(calls, call, kind, name, small, is_swapped=False):
    """`small` is a tile to broadcast."""
    x = samples(name, SHAPE)
    repeated = np.tile(small.used, (1, SHAPE[1]))[:, : SHAPE[1]]
    tiles = {"out": blank(name, (6, 64), SHAPE), "full": holding(x, (5, 96)), "small": small}
    calls.add(call, tiles, out=oracle.combine(kind, *((repeated, x) if is_swapped else (x, repeated))))


def column(name):
    return holding(divisors(name, (5, 1)), (8, 1))


def row(name):
    return holding(divisors(name, (1, 43)), (2, 64))


@pytest.mark.parametrize("name", NAMES)
def test_every_broadcast(name):
    calls = Calls()
    for kind in KINDS:
        add(calls, f"row_expand_{kind}(out, full, small)", kind, name, column(name))
        add(calls, f"col_expand_{kind}(out, full, small)", kind, name, row(name))
    calls.check()


@pytest.mark.parametrize(("name", "block"), [("FP32", 8), ("INT8", 32), ("BF16", 16)])
def test_rows_of_32_bytes_repeat_and_operands_may_be_swapped(name, block):
    calls, blocks = Calls(), holding(divisors(name, (5, block)), (6, block))
    add(calls, "expand_sub(out, full, small)", "sub", name, blocks)
    add(calls, "expand_sub(out, small, full)", "sub", name, column(name), is_swapped=True)
    add(calls, "expand_sub(out, small, full, dim=1)", "sub", name, row(name), is_swapped=True)
    calls.check()


def test_other_spellings_and_in_place():
    calls, x = Calls(), samples("FP32", SHAPE)
    for number, kind in enumerate(KINDS):
        add(calls, f"expand_{kind}(out=out, src=full, scalar=small, dim=1)", kind, "FP32", row("FP32"))
        add(calls, f"row_expand_binop(out, full, small, op_type={number})", kind, "FP32", column("FP32"))
    add(calls, "col_expand_binop(out, full, small, op_type=3)", "div", "FP32", row("FP32"))
    tiles = {"t": holding(x, (6, 48))}
    calls.add("col_expand_sub(t, t, t)", tiles, t=x - x[:1])
    calls.add("row_expand_sub(t, t, t[:, 2:3])", tiles, t=x - x[:, 2:3])
    calls.check()


def test_expdif_rounds_the_difference_first():
    calls = Calls()
    add(calls, "expand_expdif(out, full, small)", "expdif", "FP16", column("FP16"))
    add(calls, "col_expand_expdif(out, full, small)", "expdif", "FP16", row("FP16"))
    # FP32's `exp` may be an ulp out, so these differences have exact results.
    tiles = {"t": holding(np.float32([[3, -200, 200], [-np.inf, 5, np.nan]]), (2, 8))}
    wanted = oracle.canonical(np.float32([[1, 0, np.inf], [0, 1, np.nan]]))
    calls.add("row_expand_expdif(t, t, top)", tiles | {"top": Tile(np.float32([[3], [5]]))}, t=wanted)
    calls.check()


def test_expand_copies_bits():
    calls = Calls()
    for name in ("UINT8", "FP16", "INT64"):
        x = samples(name, SHAPE)
        tiles = {"out": blank(name, (6, 64), SHAPE), "src": holding(x, (5, 96))}
        calls.add("row_expand(out, src)", tiles, out=np.broadcast_to(x[:, :1], SHAPE))
        calls.add("col_expand(out, src)", tiles, out=np.broadcast_to(x[:1], SHAPE))
        calls.add("row_expand(out, src)", tiles | {"src": column(name)}, out=column(name).used.repeat(43, 1))
    calls.check()


@pytest.mark.parametrize("name", NAMES)
def test_partial_operations(name):
    calls, x = Calls(), samples(name, SHAPE)
    for kind in ["add", "max", "min"] + ["mul"] * ("8" not in name):
        for rows, columns in ((3, 35), (5, 1), SHAPE):
            y, wanted = samples(name, (rows, columns), seed=1), x.copy()
            wanted[:rows, :columns] = oracle.combine(kind, x[:rows, :columns], y)
            tiles = {"out": blank(name, (5, 64), SHAPE), "a": holding(x, (5, 48)), "b": holding(y, (5, 56))}
            calls.add(f"part{kind}(out, {'a, b' if rows == 3 else 'b, a'})", tiles, out=wanted)
        y, wanted = samples(name, (2, 9), seed=2), x.copy()
        wanted[:2, :9] = oracle.combine(kind, x[:2, :9], y)
        calls.add(f"part{kind}(a, a, b)", {"a": holding(x, (5, 48)), "b": holding(y, (2, 32))}, a=wanted)
    calls.check()


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (errors.InvalidShape, "expand_sub(t, t, t, dim=-1)"),
        (errors.InvalidType, "expand_expdif(t, t, t)"),
        (errors.InvalidType, "expand_sub(t, t, 1)"),
        (errors.InvalidType, "expand_sub(t, t, tile_at(256, 8, 1, pl.DT_FP32))"),
        (errors.InvalidTile, "expand_sub(t, tile_at(256, 4, 16), tile_at(256, 4, 16))"),
        (errors.InvalidTile, "expand_sub(t, t, tile_at(256, 8, 1), dim=1)"),
        (errors.InvalidTile, "expand_sub(tile_at(256, 8, 1), t, t)"),
        (errors.InvalidType, "partmul(tile_at(256, 4, 32, pl.DT_INT8), t, t)"),
    ],
)
def test_refusals(error, call):
    assert_refused(error, f"pl.{call}")


@pytest.mark.parametrize(
    ("kind", "call"),
    [
        ("invalid-operand", "col_expand_add(t, tile_at(256, 3, 8), tile_at(512, 1, 8))"),
        ("out-of-bounds", "col_expand_add(t, t, tile_at(256, 2, 7))"),
        ("invalid-operand", "partadd(t, tile_at(256, 3, 8), tile_at(512, 4, 7))"),
        ("invalid-operand", "partadd(t, t, tile_at(256, 5, 7))"),
    ],
)
def test_faults(kind, call):
    assert_faults(kind, f"pl.{call}")


def test_an_empty_result_takes_operands_of_any_valid_shape():
    out = np.zeros((4, 8), np.int32)
    body = """
    t, other = tile_at(0, 4, 8), tile_at(256, 4, 8)
    pl.expands(t, 1)
    pl.expands(other, 2)
    pl.set_validshape(t, [rows, 8])
    pl.col_expand_add(t, other, other)
    pl.partadd(t, other, other)
    pl.system.bar_all()
    pl.store(out, tile_at(0, 4, 8), [0, 0])
    """
    run(body, out=out, rows=np.int64(0))
    assert (out == 1).all()
