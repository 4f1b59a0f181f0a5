"""Loops that run lane by lane give what lock-step gives, and are chosen only where no lane could tell."""

import numpy as np
import pytest

import simtemu
from simtemu.ir import nodes
from simtemu.ir.printer import show
from tests import support
from tests.support.optimizations import MASKS, active, expecting, fault_of

COPY = "for c in pl.range(70):\n    out[tid, c] = x[tid, c] + c  # <-"
RAGGED_SUM = "total = 0\nfor c in pl.range(tid):\n    total += x[tid, c]  # <-\nout[tid, 0] = total"
WALK = "c, total = 0, 0\nwhile c < tid:\n    total += x[tid, c]\n    c += 1\nout[tid, 1] = total + c"


def lane_loops(program):
    """For each loop that runs lane by lane, whether it is vectorised."""
    loops = [scope.body[-1] for scope in program.all_of(nodes.Scope) if scope.by_lane]
    return [bool(loop.counter and loop.counter.is_vectorized) for loop in loops]


def matrices():
    return {"x": np.arange(40 * 200, dtype=np.int64).reshape(40, 200), "out": np.zeros((40, 200), np.int64)}


@pytest.mark.parametrize(
    ("body", "spread"),
    [
        (COPY, [True]),
        (RAGGED_SUM, [False]),
        ("for c in pl.range(70):\n    out[tid, c + 1] = out[tid, c]", []),
        ("for c in pl.range(200):\n    out[tid, c] = out[tid, c] + 1", [True]),
        ("for c in pl.range(201):\n    out[tid, c] = out[tid, c] + 1", []),
        (WALK, [False]),
        ("for c in pl.range(40):\n    out[c, tid] = x[c, tid]", []),
        ("for c in pl.range(70):\n    out[tid, c] = pl.simt.warp_shfl(x[tid, c], 0)", []),
    ],
)
def test_which_loops_are_chosen(body, spread):
    arguments = matrices()
    program = support.after_passes(support.simt_kernel(body, **arguments)[1, 40], arguments)
    assert lane_loops(program) == spread, show(program)


def test_results_of_both_forms():
    arguments = matrices()
    x, out = arguments.values()
    support.run(COPY, block=40, **arguments)
    assert (out[:, :70] == x[:, :70] + np.arange(70)).all() and not out[:, 70:].any()
    support.run(RAGGED_SUM, block=40, **arguments)
    assert out[:, 0].tolist() == [x[row, :row].sum() for row in range(40)]
    support.run(WALK, block=40, **arguments)
    assert (out[:, 1] == out[:, 0] + np.arange(40)).all()
    support.run("for c in pl.range(200):\n    x[tid, c] = x[tid, c] * 2", block=40, **arguments)
    assert (x == 2 * matrices()["x"]).all()


def test_overlapping_arguments_fall_back_to_lock_step():
    memory = np.zeros(32 * 200 + 1, np.int64)
    x, out = memory[:-1].reshape(32, 200), memory[1:].reshape(32, 200)
    kernel = support.simt_kernel(COPY, x=x, out=out)
    kernel[1, 32](x.copy(), out.copy())
    kernel[1, 32](x, out)
    assert (out[:, :70] == np.arange(70).cumsum()).all()


@pytest.mark.parametrize("body", [COPY, RAGGED_SUM])
def test_a_fault_names_the_thread_and_not_the_iteration(body):
    x, out = np.zeros((37, 200), np.int64), np.zeros((38, 200), np.int64)
    with pytest.raises(simtemu.KernelFault) as caught:
        support.run(body, block=38, x=x, out=out)
    support.assert_fault(caught, "out-of-bounds", block=0, thread=37)


def lock_step(pitch, length, step=1):
    """What 32 lanes leave, if they all store in one iteration before any goes on to the next."""
    out = np.zeros(40 * 200, np.int64)
    for c in range(0, length, step):
        out[np.arange(32) * pitch + c] = np.arange(32) * 1000 + c
    return out


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize(
    ("pitch", "length", "step", "chosen"),
    [(16, 16, 1, True), (16, 17, 1, False), (8, 16, 1, False), (17, 18, 2, True), (16, 17, 2, False)],
)
def test_rows_that_overlap_by_one_element_stay_in_lock_step(pitch, length, step, chosen, optimize):
    out = np.zeros(40 * 200, np.int64)
    body = f"for c in pl.range(0, {length}, {step}):\n    out[tid * {pitch} + c] = tid * 1000 + c"
    launch = support.simt_kernel(body, out=out)[1, 32]
    assert bool(lane_loops(support.after_passes(launch, {"out": out}, optimize=optimize))) == (
        chosen and optimize
    )
    with simtemu.options(optimize=optimize):
        launch(out)
    assert (out == lock_step(pitch, length, step)).all()


@pytest.mark.parametrize(
    "body",
    [
        "for c in pl.range(20):\n    out[starts[tid] + c] = tid * 1000 + c",
        "for i in pl.range(starts[tid], starts[tid] + 20):\n    out[i] = tid * 1000 + i - starts[tid]",
        "for i in pl.range(tid * 8, tid * 8 + 20):\n    out[i] = tid * 1000 + i - tid * 8",
        "c = 0\nwhile c < 20 + 0 * starts[tid]:\n    out[tid * 8 + c] = tid * 1000 + c\n    c += 1",
    ],
)
def test_overlapping_rows_in_other_spellings(body):
    out = np.zeros(40 * 200, np.int64)
    support.run(body, out=out, starts=np.arange(32) * 8)
    assert (out == lock_step(8, 20)).all()


BAGS = """
    bag, total = tid // {width}, 0
    if (mask >> (tid & 31)) & 1 == 1:
        for entry in pl.range(offsets[bag], offsets[bag + 1]):
            total = total * 3 + x[entry, tid % {width}] + bag + tid  # <-
            {extra}
    out[tid] = total
    """


@pytest.mark.parametrize(
    ("width", "extra", "is_grouped"),
    [
        (16, "", True),
        (8, "", True),
        (4, "", False),
        (12, "", False),
        (8, "out[tid] = entry", False),
        (8, "total += pl.simt.warp_any(total < 0)", False),
    ],
)
def test_lanes_that_share_a_row_take_turns_as_a_group(width, extra, is_grouped):
    offsets = np.cumsum([0, 3, 0, 5, 1, 2, 7, 0, 4, 1, 1, 2], dtype=np.int32)
    x, out = np.arange(26 * width).reshape(26, width), np.zeros(44, np.int64)
    body = BAGS.format(width=width, extra=extra)
    launch = support.simt_kernel(body, x=x, offsets=offsets, out=out, mask=np.int64(0))[1, 44]
    sums = [0] * 44
    for tid in range(44):
        for entry in range(offsets[tid // width], offsets[tid // width + 1]):
            sums[tid] = sums[tid] * 3 + x[entry, tid % width] + tid // width + tid
    with expecting("lane groups", is_grouped):
        for mask in MASKS:
            launch(x, offsets, out, mask)
            assert (out == sums * active(mask, 44)).all(), hex(mask)
    offsets[2:] = 27
    assert fault_of(launch, x, offsets, out, 2**32 - 1 - 2**width).thread == width + 1
