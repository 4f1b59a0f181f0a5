"""Barriers, fences, and threads that wait for each other through memory."""

import re

import numpy as np
import pytest

import simtemu
from simtemu import errors
from tests.support import assert_fault, indented, run, simt_kernel, tiled_kernel
from tests.support.optimizations import expecting
from tests.support.schedules import SCHEDULES, under_each_schedule
from tests.support.snippets import assert_accepted, assert_refused


def results(body, grid, block, helpers="", **arguments):
    kernel = simt_kernel(body, helpers=helpers, **arguments)
    return under_each_schedule(kernel[grid, block], **arguments)


@pytest.mark.parametrize("threads", [1, 33, 2048])
def test_writes_before_a_barrier_are_seen_after_it(threads):
    body = """
    block, last = pl.simt.block_idx().x, pl.simt.block_dim().x - 1
    x[block, tid] = tid + block
    pl.simt.syncthreads()
    mirrored = x[block, last - tid]
    pl.simt.this_thread_block().sync()
    x[block, tid] = mirrored
    """
    for after in results(body, 3, threads, x=np.zeros((3, threads), np.int32)):
        np.testing.assert_array_equal(after["x"], np.arange(threads)[::-1] + np.arange(3)[:, None])


def test_a_tree_reduction_in_a_tile():
    tile = np.random.default_rng(0).integers(0, 100, (1, 2048), np.int32)
    body = """
    stride = 1024
    while stride > 0:
        if tid < stride:
            tile[0, tid] += tile[0, tid + stride]
        pl.simt.syncthreads()
        stride //= 2
    """
    for after in under_each_schedule(tiled_kernel(body, 2048, tile=tile), tile=tile):
        assert after["tile"][0, 0] == tile.sum()


ROTATE = """
@pl.vector_function(mode="simt")
def rotate(x, by):
    tid = pl.simt.linear_thread_idx()
    if by == 0:
        return x[tid]
    value = x[(tid + by) % x.shape[0]]
    wait()
    x[tid] = value
    wait()
    return value

def wait():
    pl.simt.syncthreads()
"""


def test_a_barrier_in_a_callee_in_a_loop():
    body = """
    total = 0
    for i in pl.range(rounds):
        if i == 2:
            continue
        for _ in pl.range(2):
            total += tid * 1000 + rotate(x, i)
        if i == 4:
            break
    out[tid] = total
    """
    x = np.arange(100)
    shifts = np.cumsum(np.repeat([0, 1, 3, 4], 2))
    for after in results(body, 1, 100, ROTATE, rounds=np.int32(9), x=x, out=np.zeros_like(x)):
        np.testing.assert_array_equal(after["out"], sum(x * 1000 + np.roll(x, -shift) for shift in shifts))


def test_every_kind_of_value_outlives_a_barrier():
    body = """
    shared, strided, per_warp = x[5], tid * 3 + 1, x[tid // 32]
    half = pl.simt.cast(tid, pl.DT_FP16, mode=pl.RoundMode.CAST_RINT)
    odd, pair = tid % 2 == 1, (tid * tid, 0.5)
    byte = pl.simt.cast(tid, pl.DT_INT8)
    carried = byte + byte
    warp, position = pl.simt.warp_reduce_max(tid), pl.simt.thread_idx()
    group = pl.simt.tiled_partition(pl.simt.this_thread_block(), 2)
    pl.simt.syncthreads()
    x[tid] = 0
    pl.simt.syncthreads()
    out[tid] = shared + strided + per_warp + half + odd + pair[0] + pair[1] + carried
    out[tid] += warp + group.thread_rank() + position.y
    """
    t = np.arange(90)
    wanted = (
        5 + t * 3 + 1 + t // 32 + t + t % 2 + t * t + 0.5 + 2 * t + np.minimum(t | 31, 89) + t % 2 + t // 9
    )
    for after in results(body, 1, (9, 10), x=t, out=np.zeros(90, np.float32)):
        np.testing.assert_array_equal(after["out"], wanted)


def test_a_barrier_under_conditions_that_all_threads_of_a_block_share():
    body = """
    block = pl.simt.block_idx().x
    if block == 3:
        return
    if same[block, tid] % 2 == 0:
        for _ in pl.range(same[block, tid] + 1):
            value = x[block, (tid + 1) % 70]
            pl.simt.syncthreads()
            x[block, tid] = value
            pl.simt.syncthreads()
    else:
        x[block, tid] = -tid
        pl.simt.syncthreads()
    if tid >= 40:
        return
    """
    t = np.arange(70, dtype=np.int32)
    same = np.repeat(np.arange(4)[:, None], 70, axis=1)
    for after in results(body, 4, 70, same=same, x=np.tile(t, (4, 1))):
        np.testing.assert_array_equal(after["x"], [np.roll(t, -1), -t, np.roll(t, -3), t])


@pytest.mark.parametrize(
    ("body", "first", "last"),
    [
        ("if tid < 40 or fine:\n    pl.simt.syncthreads()  # <-", 40, 95),
        ("if tid >= 32 or fine:\n    pl.simt.syncthreads()  # <-", 0, 31),
        ("if tid == 77 and not fine:\n    return\npl.simt.syncthreads()  # <-", 77, 77),
        (
            "for i in pl.range(2 if tid < 64 or fine else 1):\n    pl.simt.this_thread_block().sync()  # <-",
            64,
            95,
        ),
        ("if tid < 5 or fine:\n    wait()", 5, 95),
    ],
    ids=["part of a warp", "a whole warp", "a return", "fewer rounds", "in a callee"],
)
def test_a_barrier_that_threads_miss_names_them(body, first, last):
    helpers = '@pl.vector_function(mode="simt")\ndef wait():\n    pl.simt.syncthreads()  # <-'
    kernel = simt_kernel(f"fine = pl.simt.block_idx().x < 2\n{body}", helpers=helpers)
    for schedule in SCHEDULES:
        with simtemu.options(timeout=30, **schedule), pytest.raises(simtemu.KernelFault) as caught:
            kernel[5, 96]()
        assert_fault(caught, "barrier-divergence", block=2, thread=first)
        assert {str(first), str(last)} <= set(re.findall(r"\d+", str(caught.value)))
    kernel[2, 96]()


@pytest.mark.parametrize("split", [16, 32])
@pytest.mark.parametrize("call", ["pl.simt.syncthreads()", "pl.simt.this_grid().sync()"])
def test_two_different_barriers_do_not_meet(split, call):
    with pytest.raises(simtemu.KernelFault) as caught:
        run(f"if tid < {split}:\n    {call}\nelse:\n    {call}", block=64)
    assert caught.value.kind == "barrier-divergence"


def test_fences_and_nop_never_wait():
    out = np.zeros(64, np.int32)
    body = """
    if tid % 3 == 0:
        pl.simt.threadfence()
        pl.simt.nop(0)
    elif tid < 40:
        pl.simt.threadfence_block()
        pl.simt.nop(n=2**31 - 1)
    out[tid] = 1
    """
    run(body, block=64, out=out)
    assert out.all()


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("pl.simt.nop(tid)", errors.InvalidType),
        ("pl.simt.nop(1.0)", errors.InvalidType),
        ("pl.simt.nop(-1)", errors.InvalidVal),
        ("pl.simt.nop(2**31)", errors.InvalidVal),
        ("x = pl.simt.syncthreads()", errors.PyptoProError),
        ("x = pl.simt.threadfence() + 1", errors.PyptoProError),
    ],
)
def test_bad_calls(statement, error):
    assert_accepted("pl.simt.nop(1)")
    assert_refused(error, statement)


def test_the_last_ticket_sees_every_blocks_store():
    body = """
    block, blocks = pl.simt.block_idx().x, pl.simt.grid_dim().x
    if tid == 0:
        parts[block] = block + 1
        pl.simt.threadfence()
        if pl.simt.atomic_inc(tickets, [0], blocks - pl.simt.cast(1, pl.DT_UINT32)) == blocks - 1:
            for i in pl.range(blocks):
                total[0] += parts[i]
    """
    arrays = {
        "parts": np.zeros(500, np.int64),
        "tickets": np.zeros(1, np.uint32),
        "total": np.zeros(1, np.int64),
    }
    for after in results(body, 500, 32, **arrays):
        assert (after["total"][0], after["tickets"][0]) == (500 * 501 // 2, 0)


WAITS = {
    "atomic": "while pl.simt.atomic_add(flags, [me + 1], 0) == 0:\n    pass",
    "plain load": "while flags[me + 1] == 0:\n    pl.simt.threadfence()",
    "bare load": "while flags[me + 1] == 0:\n    pass",
    "variable": """
        seen = flags[me + 1]
        while seen == 0:
            pl.simt.nop(10)
            seen = pl.simt.atomic_or(flags[me + 1], 0)
    """,
    "callee": "while True:\n    if is_set(flags, me + 1):\n        break",
    "long for": """
        for _ in pl.range(2**40):
            if pl.simt.atomic_cas(flags, [me + 1], 1, 1) == 1:
                break
    """,
}


@pytest.mark.parametrize("wait", WAITS)
def test_spin_waits_on_later_warps_and_blocks_end(wait):
    body = f"""
    me = pl.simt.block_idx().x * 3 + tid // 32
    if tid % 32 == 5:
        {indented(WAITS[wait], 2).lstrip()}
        chain[me] = chain[me + 1] + 1
        pl.simt.threadfence()
        pl.simt.atomic_exch(flags, [me], 1)
    pl.simt.syncthreads()
    """
    helpers = """
    @pl.vector_function(mode="simt")
    def is_set(flags, i):
        return pl.simt.atomic_max(flags, [i], 0) == 1
    """
    for after in results(body, 6, 96, helpers, flags=np.int32([0] * 18 + [1]), chain=np.zeros(19, np.int32)):
        assert after["chain"].tolist() == list(range(18, -1, -1))


def test_a_spin_wait_on_a_tile_ends():
    body = """
    if tid == 0:
        while pl.simt.atomic_add(tile, [0, 0], 0) == 0:
            pass
        tile[0, 2] = tile[0, 1] + 1
    elif tid == 64:
        tile[0, 1] = 41
        pl.simt.threadfence_block()
        pl.simt.atomic_exch(tile, [0, 0], 1)
    """
    tile = np.zeros((1, 8), np.int32)
    for after in under_each_schedule(tiled_kernel(body, 96, tile=tile), tile=tile):
        assert after["tile"][0, 2] == 42


def test_a_lock_gives_every_thread_its_turn():
    body = """
    done = False
    while not done:
        if pl.simt.atomic_cas(lock, [0], 0, 1) == 0:
            count[0] += 1
            pl.simt.threadfence()
            pl.simt.atomic_exch(lock, [0], 0)
            done = True
    """
    for after in results(body, 8, 70, lock=np.int32([0]), count=np.int32([0])):
        assert after["count"][0] == 560


def test_the_largest_grid():
    body = "out[pl.simt.this_grid().block_rank(), tid] += 1\npl.simt.syncthreads()"
    out = np.zeros((65535, 2), np.int8)
    kernel = simt_kernel(body, out=out)
    for grid in (65535, (3, 85, 257)):
        kernel[grid, 2](out)
    assert set(np.unique(out)) == {2}


def test_variables_outside_frames_survive_the_turns_of_other_warps():
    body = """
        v = tid * 1
        for step in pl.range(4):
            if (step + k) % 2 == 0:
                v = v * 3 + tid
                pl.simt.syncthreads()
                if step == 2:
                    break
            else:
                pl.simt.syncthreads()
                v = v * v % 1001
            if tid % 3 == 0:
                v += 7
            pl.simt.syncthreads()
        out[tid] = v
        """
    out, tid = np.zeros(70, np.int64), np.arange(70)
    launch = simt_kernel(body, out=out, k=np.int64(0))[1, 70]
    with expecting("unframed variables"):
        for k in (0, 1):
            v = tid
            for step in range(4):
                v = v * v % 1001 if (step + k) % 2 else v * 3 + tid
                if (step, k) == (2, 0):
                    break
                v = v + 7 * (tid % 3 == 0)
            launch(out, k)
            assert (out == v).all()
