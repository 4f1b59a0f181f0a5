"""Warps take turns in long stride loops, with or without tools, and every thread still does its own work."""

import numpy as np
import pytest

import simtemu
from simtemu.ir import nodes
from simtemu.ir.printer import show
from tests import support

SIZE = 5100
PLACES = """
first = pl.simt.block_idx().x * pl.simt.block_dim().x + tid
step = pl.simt.grid_dim().x * pl.simt.block_dim().x
"""
BLOCK_STRIDE = f"for i in pl.range(tid, {SIZE}, 256):\n    out[i] = x[i] + 1"
GRID_STRIDE = f"for i in pl.range(first, {SIZE}, step):\n    out[i] = x[i] + 1"
WHILE = f"i = first\nwhile i < {SIZE}:\n    out[i] = x[i] + 1\n    i += step"


def vectors():
    return {"x": np.arange(SIZE, dtype=np.int64), "out": np.zeros(SIZE, np.int64)}


@pytest.mark.parametrize("observed", [False, True])
@pytest.mark.parametrize(
    ("body", "turns"),
    [
        (BLOCK_STRIDE, [1]),
        (GRID_STRIDE, [4]),
        (WHILE, [4]),
        ("unused = 0\n" + WHILE.replace("    i += step", "    unused += 1\n    i += step"), [4]),
        ("for k in pl.range(19):\n    out[k * 256 + tid] = k", [1]),
        ("for i in pl.range(tid, 1024, 256):\n    out[i] = x[i]", []),
        ("for k in pl.range(19):\n    out[tid] += x[k] * x[k * 256 + tid]", []),
        (BLOCK_STRIDE + "\n    pl.simt.syncthreads()", []),
    ],
)
def test_which_loops_are_chosen(body, turns, observed):
    arguments = vectors()
    launch = support.simt_kernel(PLACES + body, **arguments)[1, 256]
    program = support.after_passes(launch, arguments, tools=("a tool",) * observed)
    assert [loop.turn for loop in program.all_of(nodes.Loop) if loop.turn] == turns, show(program)


@pytest.mark.parametrize("seed", [None, 1])
@pytest.mark.parametrize(("body", "blocks"), [(BLOCK_STRIDE, 1), (GRID_STRIDE, 3), (WHILE, 3)])
def test_every_element_is_done(body, blocks, seed):
    arguments = vectors()
    with simtemu.options(schedule_seed=seed):
        support.run(PLACES + body, blocks, 256, **arguments)
    assert (arguments["out"] == arguments["x"] + 1).all()


def test_a_barrier_waits_for_warps_that_have_more_turns_to_take():
    body = f"""
    total = 0
    if tid % 3 != 0:
        for i in pl.range(tid, {SIZE}, 200):
            if i > 25 * tid:
                break
            total += x[i]
    out[tid] = total
    pl.simt.syncthreads()
    out[200 + tid] = out[199 - tid]
    """
    arguments = vectors()
    support.run(body, block=200, **arguments)
    totals = [sum(range(tid, 25 * tid + 1, 200)) if tid % 3 else 0 for tid in range(200)]
    assert arguments["out"][:400].tolist() == totals + totals[::-1]


def test_warps_between_turns_are_not_blamed_for_a_missed_barrier():
    body = f"""
    for i in pl.range(tid, {SIZE}, 256):
        out[i] = x[i]
    if tid != 250:
        pl.simt.syncthreads()  # <-
    """
    with pytest.raises(simtemu.KernelFault) as caught:
        support.run(body, block=256, **vectors())
    support.assert_fault(caught, "barrier-divergence", block=0, thread=250)


def test_a_block_that_spins_around_a_stride_loop_lets_the_next_one_run():
    body = """
    if pl.simt.block_idx().x == 1:
        pl.simt.atomic_exch(flag, [0], 1)
    else:
        while pl.simt.atomic_add(flag, [0], 0) == 0:
            for i in pl.range(tid, 3000 + tid // 32 * 256, 256):
                out[i] = x[i]
    """
    flag = np.zeros(1, np.int32)
    with simtemu.options(workers=1):
        support.run(body, 2, 256, flag=flag, **vectors())
    assert flag[0] == 1


def test_the_thread_that_a_fault_names_can_be_traced_up_to_it():
    body = f"for i in pl.range(tid, {SIZE} + 100, 256):\n    out[i] = x[i]  # <-"
    thread = SIZE % 256
    with pytest.raises(simtemu.KernelFault) as plain:
        support.run(body, block=256, **vectors())
    with pytest.raises(simtemu.KernelFault) as traced, simtemu.trace(block=0, thread=thread) as trace:
        support.run(body, block=256, **vectors())
    for caught in (plain, traced):
        support.assert_fault(caught, "out-of-bounds", block=0, thread=thread)
    assert [step.values["i"] for step in trace.steps if "i" in step.values][-1] == SIZE


@pytest.mark.parametrize("tool", [simtemu.profile, simtemu.sanitize, lambda: simtemu.options(optimize=False)])
def test_tools_keep_the_order_of_atomics(tool):
    body = f"for i in pl.range(tid, {SIZE}, 256):\n    out[i] = pl.simt.atomic_add(count, [0], 1)"
    plain, observed = vectors(), vectors()
    support.run(body, block=256, count=np.zeros(1, np.int32), **plain)
    with tool():
        support.run(body, block=256, count=np.zeros(1, np.int32), **observed)
    assert sorted(plain["out"]) == list(range(SIZE))
    assert (plain["out"] == observed["out"]).all()
