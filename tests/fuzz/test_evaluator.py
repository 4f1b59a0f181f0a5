"""The comparison can fail, and the evaluator judges only what the language defines."""

import pytest

from tests.fuzz.case import Case
from tests.fuzz.evaluator.scalars import Unjudgeable
from tests.fuzz.sweep import sweep

THREADS = """
import simtemu.language as pl

@pl.jit(mode="simt", max_threads=64)
def kernel(x: pl.Tensor[[200], pl.DT_INT32]):
    t = pl.simt.linear_thread_idx()
    {body}

LAUNCH = {{"grid": (1,), "threads": ({count},)}}
"""
TILES = """
import simtemu.language as pl

@pl.jit()
def kernel(x: pl.Tensor[[1, 8], pl.DT_FP32]):
    tile = pl.make_tile(pl.TileType(shape=[1, 8], dtype=pl.DT_FP32), addr=0)
    with pl.section_vector():
        pl.expands(tile, 0.0)
        pl.{operation}
        pl.store(x, tile, [0, 0])

LAUNCH = {{"evaluator": "outer", "grid": (1,)}}
"""
ROWS = "for j in pl.range(3):\n        x[t * 2 + j] = t"


def threads(body, count=32):
    return Case(THREADS.format(body=body, count=count))


@pytest.mark.parametrize(
    ("body", "count"),
    [
        (ROWS, 64),
        ("x[t // 2] = t", 32),
        ("if t == 0:\n        x[0] = 1\n    else:\n        x[t - 1] = 2", 32),
    ],
    ids=["two warps", "one store", "two arms"],
)
def test_accesses_that_lock_step_does_not_order_are_declined(body, count):
    with pytest.raises(Unjudgeable, match="race"):
        threads(body, count).evaluate()


def test_rows_that_overlap_are_judged_in_lock_step_and_not_lane_by_lane():
    expected = threads(ROWS).evaluate()
    assert (
        threads("x[t * 2 + 1] = t\n    x[t * 2 + 2] = t\n    x[0] = 0").disagreement(expected, ["plain"])
        is None
    )
    lane_by_lane = threads("x[t * 2 + 2] = t\n    x[t * 2 + 1] = t\n    x[t * 2] = t")
    assert lane_by_lane.disagreement(expected, ["plain"]).startswith("wrong result (plain)")


@pytest.mark.parametrize(
    ("operation", "wrong"),
    [("divs(tile, tile, 0.0)", "muls(tile, tile, 0.0)"), ("neg(tile, tile)", "abs(tile, tile)")],
)
def test_a_missing_nan_or_sign_is_a_wrong_result(operation, wrong):
    right, wrong = (Case(TILES.format(operation=each)) for each in (operation, wrong))
    assert right.disagreement(right.evaluate(), ["plain"]) is None
    assert wrong.disagreement(right.evaluate(), ["plain"]).startswith("wrong result (plain)")


@pytest.mark.long
def test_a_sweep_on_two_processes_tries_every_seed(tmp_path):
    assert sweep("kernels", range(5), tmp_path, jobs=2) == {"agreed": 5}


@pytest.mark.parametrize(("header", "kept"), [("while v != 7:", True), ("for j in pl.range(t + 1):", False)])
def test_a_while_widens_at_a_break_and_a_for_does_not(header, kept):
    loop = f"v = pl.simt.cast(t & 3, pl.DT_INT32)\n    {header}\n        v += {2**40}\n        break\n    "
    case = threads(loop + "x[t] = v >> 20")
    expected = case.evaluate()
    assert case.disagreement(expected, ["plain"]) is None
    assert threads(f"x[t] = {kept << 20}").disagreement(expected, ["plain"]) is None


def test_faults_come_in_program_order():
    case = threads("g = pl.simt.coalesced_threads()\n    if t > 0:\n        g.sync()\n    x[t + 200] = 1")
    expected = case.evaluate()
    assert expected.kind == "barrier-divergence"
    assert case.disagreement(expected, ["plain"]) is None
