"""Code that waits gives way, and a wait that cannot end says why."""

import numpy as np
import pytest

import simtemu
from tests.support import assert_fault, run, simt_kernel
from tests.support.outer import run as run_outer

PEEKS = """
@pl.vector_function(mode="simt", max_threads=1)
def by_atomic(flag, seen):
    seen[0, 0] = pl.simt.atomic_add(flag, [0, 0], 0)

@pl.vector_function(mode="simt", max_threads=1)
def by_load(flag, seen):
    seen[0, 0] = flag[0, 0]

@pl.vector_function
def copy(source, target):
    x = vf.load_align(source)
    vf.store(target, x, 8)
"""


@pytest.mark.parametrize(
    ("peek", "test"),
    [
        ("by_atomic[1](flag, seen)", "seen[0, 0]"),
        ("by_load[1](flag, seen)", "pl.getval(seen, 0)"),
        ("pl.load(other, flag, [0, 0]); pl.adds(seen, other, 0)", "seen[0, 0]"),
        ("pl.load(other, flag, [0, 0]); copy(other, seen)", "seen[0, 0]"),
        ("pl.set_validshape(other, [1, 8 - flag[0, 0]])", "8 - other.valid_shape[1]"),
        ("pl.set_ctrl_spr(50, 50, flag[0, 0])", "pl.get_ctrl_spr(50, 50)"),
    ],
)
def test_outer_code_that_polls_by_any_means_gives_way(peek, test):
    body = f"""
    seen, other = tile_at(0, 1, 8), tile_at(256, 1, 8)
    pl.expands(seen, 0)
    if pl.get_block_idx() == 3:
        flag[0, 0] = 1
    while {test} == 0:
        {peek}
    done[pl.get_block_idx()] = 1
    """
    done = np.zeros(4, np.int32)
    with simtemu.options(workers=1):
        run_outer(body, 4, PEEKS, flag=np.zeros((1, 8), np.int32), done=done)
    assert done.all()


TILE = "pl.simt.tiled_partition(pl.simt.this_thread_block(), 8)"


@pytest.mark.parametrize(
    ("group", "rest", "thread"),
    [
        (TILE, "if tid != 43:\n    group.sync()  # <-", 43),
        (TILE, "if tid == 13:\n    return\ngroup.sync()  # <-", 13),
        (TILE, "if tid % 2 == 0:\n    group.sync()  # <-\nelse:\n    group.sync()", 1),
        (TILE, "for i in pl.range(1 + (tid > 60)):\n    group.sync()  # <-", 56),
        ("pl.simt.coalesced_threads()", "if tid < 50:\n    group.sync()  # <-", 50),
        (f"pl.simt.binary_partition({TILE}, tid % 2)", "if tid != 5:\n    group.sync()  # <-", 5),
    ],
)
def test_a_sync_that_members_miss_is_a_fault(group, rest, thread):
    with pytest.raises(simtemu.KernelFault, match=rf"threads? {thread}\b.* sync\(\)") as caught:
        run(f"group = {group}\n{rest}", block=64)
    assert_fault(caught, "barrier-divergence", block=0, thread=thread)


def test_a_sync_in_a_branch_that_whole_groups_take():
    out = np.zeros(64, np.int32)
    run(f"group = {TILE}\nif tid // 8 % 2 == 0:\n    group.sync()\n    out[tid] = 1", block=64, out=out)
    assert out.sum() == 32


def timeout_of(body, grid, block):
    lock = np.zeros(1, np.int32)
    with pytest.raises(simtemu.KernelFault) as caught, simtemu.options(timeout=0.2):
        simt_kernel(body, lock=lock)[grid, block](lock)
    return caught


@pytest.mark.parametrize(("grid", "block"), [(1, 32), (1, 96), (3, 64)])
def test_lanes_that_spin_on_a_lock_held_in_their_own_warp(grid, block):
    body = (
        "while pl.simt.atomic_cas(lock, [0], 0, 1) != 0:  # <-\n    pass\npl.simt.atomic_exch(lock, [0], 0)"
    )
    caught = timeout_of(body, grid, block)
    assert_fault(caught, "timeout", caught.value.block, thread=1)
    assert "holds the lock" in str(caught.value) and "device would hang too" in str(caught.value)


def test_a_spin_that_no_lane_leaves_is_a_plain_timeout():
    caught = timeout_of("while pl.simt.atomic_add(lock, [0], 0) == 0:\n    pass", 1, 64)
    assert caught.value.kind == "timeout" and "lock-step" not in str(caught.value)


def test_the_lock_that_the_hint_describes_works():
    body = """
    waiting = True
    while waiting:
        if pl.simt.atomic_cas(lock, [0], 0, 1) == 0:
            count[0] += 1
            pl.simt.atomic_exch(lock, [0], 0)
            waiting = False
    """
    count = np.zeros(1, np.int32)
    run(body, 3, 64, lock=np.zeros(1, np.int32), count=count)
    assert count[0] == 192
