"""Run-time faults name their kind, line, block and thread, with any number of workers."""

import numpy as np
import pytest

import simtemu
from tests.support import assert_fault, outer_kernel, run, simt_kernel, tiled_kernel

pytestmark = pytest.mark.filterwarnings("ignore::simtemu.PortabilityWarning")

SCHEDULES = [{"workers": 1}, {"workers": 2}, {"workers": 2, "schedule_seed": 1}]


def assert_always_faults(launch, kind, block, thread):
    for schedule in SCHEDULES:
        with simtemu.options(timeout=30, **schedule), pytest.raises(simtemu.KernelFault) as caught:
            launch()
        assert_fault(caught, kind, block, thread)
    return str(caught.value)


@pytest.mark.parametrize(
    ("statement", "kind"),
    [
        ("out[tid] = x[tid + 1000 * bad]  # <-", "out-of-bounds"),
        ("x[tid - 1000 * bad] = 1  # <-", "out-of-bounds"),
        ("pl.simt.atomic_add(x, [64 * bad], 1)  # <-", "out-of-bounds"),
        ("out[tid] = fetch(x, bad * 2**62)", "out-of-bounds"),
        ("assert not bad  # <-", "assertion"),
        ("if bad:\n    pl.trap()  # <-", "trap"),
        (
            "out[tid] = pl.simt.warp_shfl(tid, 0, pl.simt.cast(32 - bad, pl.DT_INT32))  # <-",
            "invalid-operand",
        ),
    ],
    ids=["load", "store", "atomic", "in a callee", "assert", "trap", "shuffle width"],
)
def test_the_lowest_faulting_block_is_reported_and_the_next_launch_works(statement, kind):
    helpers = '@pl.vector_function(mode="simt")\ndef fetch(x, i):\n    return x[i]  # <-'
    arrays = {"x": np.zeros(64, np.int32), "out": np.zeros(64, np.int32), "done": np.zeros((20, 64), bool)}
    body = f"""
block = pl.simt.this_grid().block_rank()
bad = block >= first and (tid == 37 or tid == 50)
{statement}
done[block, tid] = True"""
    launch = simt_kernel(body, helpers=helpers, first=np.int32(0), **arrays)[(5, 4), (16, 4)]
    assert_always_faults(lambda: launch(7, **arrays), kind, block=7, thread=37)
    assert not arrays["done"][7:, 37].any()
    launch(20, **arrays)
    assert arrays["done"].all()


@pytest.mark.parametrize(
    ("index", "thread"),
    [
        ("tid", 50),
        ("tid - 1", 0),
        ("tid - one", 0),
        ("tid * 3", 17),
        ("49 - tid", 50),
        ("tid * tid", 8),
        ("one * 50", 0),
        ("tid * 2**62", 1),
        ("tid * 2**32", 1),
        ("pl.simt.cast(tid + 127, pl.DT_INT8) - 127", 1),
    ],
)
def test_each_pattern_of_access_is_checked_and_touches_nothing_else(index, thread):
    storage = np.zeros(1050, np.int32)
    arguments = {
        "x": storage[500:550],
        "one": np.uint32(1),
        "store": np.bool_(True),
        "out": np.zeros(64, np.int32),
    }
    body = f"if store:\n    x[{index}] = 1  # <-\nelse:\n    out[tid] = x[{index}]  # <-"
    launch = simt_kernel(body, **arguments)[1, 64]
    for store in (True, False):
        with pytest.raises(simtemu.KernelFault, match=r"\bx\b") as caught:
            launch(**arguments | {"store": store})
        assert_fault(caught, "out-of-bounds", 0, thread)
    assert not storage[:500].any() and not storage[550:].any()


def test_threads_that_skip_an_access_cannot_fault():
    out = np.zeros(50, np.int64)
    body = """
    if tid < 50:
        out[tid] = x[49 - tid] + (x[tid * 2] if tid < 25 else 0) + 100 // (63 - tid)
    if tid > 1000:
        out[x[0] - 1] = 1
    for i in pl.range(tid, 50, 64):
        out[i] += 1
    """
    run(body, block=64, x=np.arange(50), out=out)
    assert out.tolist() == [49 - t + (2 * t if t < 25 else 0) + 100 // (63 - t) + 1 for t in range(50)]


def test_a_read_that_python_would_have_skipped_gives_zero():
    out, seen = np.zeros((64, 3), bool), np.ones(64, np.int32)
    body = """
    out[tid, 0] = tid < 40 and x[tid] > 0
    out[tid, 1] = tid >= 40 or x[tid] < 0
    i = tid + 0
    while i < 40 and keep(seen, x[i]) > 0:
        i += 1
    out[tid, 2] = i == 40
    """
    helpers = "def keep(seen, value):\n    seen[pl.simt.linear_thread_idx()] = value\n    return value"
    run(body, block=64, helpers=helpers, x=np.full(100, 7, np.int32)[:40], seen=seen, out=out)
    assert out.tolist() == [[t < 40, t >= 40, t <= 40] for t in range(64)]
    assert not seen.any()


@pytest.mark.parametrize(
    "test", ["tid < 41 and x[tid] > 0", "x[tid] > 0 and tid < 40", "tid < 40 or x[tid] > 0"]
)
def test_a_read_that_python_would_have_made_faults(test):
    with pytest.raises(simtemu.KernelFault) as caught:
        run(f"out[tid] = {test}  # <-", block=64, x=np.ones(40, np.int32), out=np.zeros(64, bool))
    assert_fault(caught, "out-of-bounds", 0, 40)


def test_a_tile_has_bounds_of_its_own():
    tile = np.zeros((2, 16), np.int32)
    kernel = tiled_kernel("tile[0, tid + pl.simt.block_idx().x // 2] = 1  # <-", 32, tile=tile)
    assert_always_faults(lambda: kernel[4](tile), "out-of-bounds", block=2, thread=31)


def test_a_lookup_table_cannot_be_overrun():
    with pytest.raises(simtemu.KernelFault) as caught:
        run("out[tid] = (5, 6, 7)[tid]  # <-", out=np.zeros(32, np.int64))
    assert_fault(caught, "out-of-bounds", 0, 3)


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("x[pl.get_block_idx()] = 1  # <-", "out-of-bounds"),
        ("if pl.get_block_idx() > 2:\n    pl.trap()  # <-", "trap"),
    ],
)
def test_a_fault_in_outer_code_has_no_thread(body, kind):
    x = np.zeros(3, np.int32)
    kernel = outer_kernel(body, x=x)
    assert_always_faults(lambda: kernel[8](x), kind, block=3, thread=None)


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("test", ["True", "x[0] == 0", "pl.simt.atomic_add(x, [0], 0) == 0"])
def test_an_endless_loop_times_out(test, workers):
    x = np.zeros(2, np.int32)
    body = f"""
    if pl.simt.block_idx().x == stuck and tid == 37:
        while {test}:  # <-
            pass  # <-
    x[1] = 1
    """
    launch = simt_kernel(body, stuck=np.int32(0), x=x)[4, 64]
    launch(-1, x)
    with simtemu.options(workers=workers, timeout=0.1), pytest.raises(simtemu.KernelFault) as caught:
        launch(2, x)
    assert_fault(caught, "timeout", block=2, thread=37)
    x[1] = 0
    launch(-1, x)
    assert x[1] == 1
