"""Stock pdb and plain trace functions, on the frames that mirror a thread."""

import bdb
import dataclasses
import gc
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import simtemu
import simtemu.language as pl
from tests.support import define, run, run_outer, simt_kernel
from tests.support.stepping import hooked, in_pdb, lines_seen, snapshot, stopped_at

pytestmark = pytest.mark.filterwarnings("ignore:breakpoint:simtemu.PortabilityWarning")


def make(factor):
    @pl.vector_function(mode="simt")
    def scaled(value):
        result = value * factor
        return result

    return scaled


scaled = make(2.0)


@pl.jit(mode="simt", max_threads=64)
def rotate(x: pl.Tensor[[3, 64], pl.DT_FP32], out: pl.Tensor[[3, 64], pl.DT_FP32], stops: pl.DT_INT32):
    row, column = pl.simt.block_idx().x, pl.simt.thread_idx().x
    value = x[row, column]
    if row == 2 and (stops >> column % 32) & 1 == 1 and column < 40:
        breakpoint()
    for turn in pl.range(3):
        value = scaled(value)
    x[row, column] = value
    pl.simt.syncthreads()
    out[row, column] = x[row, 63 - column]


def rotated(*lanes):
    x = np.arange(192, dtype=np.float32).reshape(3, 64)
    expected, out = x[:, ::-1] * 8, np.zeros_like(x)
    rotate[3, 64](x, out, sum(1 << lane for lane in lanes))
    assert (out == expected).all()


def test_a_breakpoint_stops_its_thread_with_its_variables(capsys):
    stop, values, part, where, listed, _ = in_pdb(
        lambda: rotated(9), "p row, column, value", "p x[row, 8:10].tolist()", "where", "list"
    )
    assert stopped_at(stop) == ("rotate", "breakpoint()")
    assert values == repr((np.uint32(2), np.uint32(9), np.float32(137)))
    assert part == "[136.0, 137.0]"
    assert "-> rotate[3, 64](x, out, " in where
    assert "->\t        breakpoint()" in listed
    assert "stopped thread 9 of block 2 in `rotate`" in capsys.readouterr().err


def test_step_enters_a_callee_and_nothing_else():
    commands = ["next", "step", "step", "step", "args", "p factor", "up", "p turn", "down", "return", "next"]
    answers = in_pdb(lambda: rotated(9), *commands)
    assert [stopped_at(answers[number]) for number in (1, 2, 4, 7, 10, 11)] == [
        ("rotate", "for turn in pl.range(3):"),
        ("rotate", "value = scaled(value)"),
        ("scaled", "result = value * factor"),
        ("rotate", "value = scaled(value)"),
        ("scaled", "return result"),
        ("rotate", "for turn in pl.range(3):"),
    ]
    assert answers[5:7] == [f"value = {np.float32(137)!r}", "2.0"]
    assert answers[8] == repr(np.int64(0))
    assert f"scaled()->{np.float32(274)!r}" in answers[10]


def test_a_conditional_line_breakpoint_and_a_barrier():
    line = rotate._source.definition.body[3].body[0].lineno
    commands = [f"break {line}, turn == 2", "continue", "p value", "until", "next", "p x[2, 63]", "next"]
    answers = in_pdb(lambda: rotated(9), *commands, "p x[2, 63]", "next", "next")
    assert answers[3] == repr(np.float32(137 * 4))
    assert stopped_at(answers[5]) == ("rotate", "pl.simt.syncthreads()")
    assert (answers[6], answers[8]) == (repr(np.float32(191)), repr(np.float32(191 * 8)))
    assert stopped_at(answers[10]) == ("rotated", "assert (out == expected).all()")


def test_each_thread_that_reaches_a_breakpoint_stops_in_turn():
    answers = in_pdb(lambda: rotated(3, 9), *["p int(column)", "continue"] * 2, "p int(column)")
    assert answers[1::2] == ["3", "9", "35"]


def test_other_threads_pass_while_one_is_being_stepped():
    answers = in_pdb(lambda: rotated(3, 9), *["until"] * 5, "p int(column)")
    assert stopped_at(answers[5]) == ("rotate", "out[row, column] = x[row, 63 - column]")
    assert answers[6:] == ["3", ""]


def test_nothing_at_the_prompt_changes_a_result(capsys):
    answers = in_pdb(lambda: rotated(9), "value = 0", "x[2, 9] = 0", "next", "p value")
    assert "read-only" in answers[2]
    assert answers[4] == repr(np.float32(137))
    assert "assigning `value` in the debugger does not reach the kernel" in capsys.readouterr().err


def test_quit_ends_the_launch_and_the_next_one_works():
    x, out = np.ones((3, 64), np.float32), np.zeros((3, 64), np.float32)
    with pytest.raises(bdb.BdbQuit):
        in_pdb(lambda: rotate[3, 64](x, out, 1 << 9), "next", "quit")
    assert (out[:2] == 8).all() and (x[2] == 1).all() and not out[2].any()
    rotated()


def test_the_timeout_does_not_count_time_at_the_prompt(monkeypatch):
    now = [1.0]
    monkeypatch.setattr("simtemu.runtime.tooling.time", SimpleNamespace(monotonic=lambda: now[0]))

    def think():
        now[0] += 3600
        time.sleep(0.1)  # Lets the timer look at the clock.

    with simtemu.options(timeout=0.01), hooked(think):
        rotated(9)


def test_the_timeout_still_ends_a_thread_that_is_followed():
    x = np.zeros(1, np.int32)
    kernel = simt_kernel("while x[0] == 0:\n    pass", x=x)
    with simtemu.options(timeout=0.01), simtemu.debug(), pytest.raises(simtemu.KernelFault, match="timeout"):
        kernel[1, 1](x)


def test_breakpoints_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("PYTHONBREAKPOINT", "0")
    with hooked(sys.__breakpointhook__), lines_seen(__file__) as seen:
        rotated(9)
    assert not any("column" in names for _, names in seen)


def test_a_breakpoint_is_warned_of():
    with pytest.warns(simtemu.PortabilityWarning, match="breakpoint.. works in simtemu"):
        run("if tid > 99:\n    breakpoint()", x=np.zeros(1, np.int32))


def test_debug_runs_one_thread_as_frames_and_stops_no_other():
    with hooked(pytest.fail), simtemu.debug(block=1, thread=40), lines_seen(__file__) as seen:
        rotated(9)
    with simtemu.trace(block=1, thread=40) as trace:
        rotated()
    own = [(line, names) for line, names in seen if "stops" in names or "factor" in names]
    assert [line for line, _ in own] == [step.line for step in trace.steps]
    assert own[-1][1]["value"] == 104 * 8


def test_variables_have_their_device_types_through_merges():
    body = """
        small = pl.simt.cast(3, pl.DT_INT8)
        half = x[0]
        place, pair = pl.simt.thread_idx(), (small, 2.5)
        if tid > 5:
            small = pl.simt.cast(1, pl.DT_INT32)
        done = 1
    """
    with simtemu.debug(thread=2), lines_seen("<kernel") as seen, pytest.warns(simtemu.PortabilityWarning):
        run(f"{body}    y[0] = small", x=np.array([1.5], ml_dtypes.bfloat16), y=np.zeros(1, np.int32))
    before, after = seen[-3][1], seen[-1][1]
    assert (repr(before["small"]), repr(after["small"])) == (repr(np.int8(3)), repr(np.int32(3)))
    assert (type(after["half"]), after["half"]) == (ml_dtypes.bfloat16, 1.5)
    assert (after["place"].x, repr(after["pair"])) == (2, repr((np.int8(3), np.float32(2.5))))


def test_a_thread_s_own_fault_is_raised_in_its_frames():
    def innermost(thread):
        with simtemu.debug(thread=thread), pytest.raises(simtemu.KernelFault) as caught:
            run("x[tid] = 1", x=np.zeros(20, np.int32))
        return [frame.name for frame in traceback.extract_tb(caught.tb)]

    assert "kernel" in innermost(20)
    assert "kernel" not in innermost(3)


REGISTERS = """
    @pl.vector_function
    def double(tile):
        lanes = pl.Vf.update_mask(3, dtype=pl.DT_FP32)
        sums = pl.Vf.load_align(tile, 64)
        sums = pl.Vf.add(sums, sums, lanes)
        pl.Vf.store_align(tile, sums, lanes, 64)

    @pl.vector_function(mode="simt", max_threads=64)
    def bump(tile):
        i = pl.simt.thread_idx().x
        if i == 33:
            breakpoint()
        tile[0, i] += 1.0
"""
OUTER = """
    kind = pl.TileType(shape=[2, 64], dtype=pl.DT_FP32)
    local = pl.make_tile_group(type=kind, addrs=256, mutex_ids="auto", depth=1).current()
    pl.load(local, x, [0, 0])
    record = pl.struct("Record", count=7, pair=[1.0, 2.0])
    breakpoint()
    double(local)
    record.count += 1
    bump[64](local)
    pl.store(x, local, [0, 0])
"""


def test_outer_code_register_functions_and_their_threads():
    x = np.arange(128, dtype=np.float32).reshape(2, 64)
    expected = x + np.float32([[1], [0]])
    expected[1, :3] *= 2
    answers = in_pdb(
        lambda: run_outer(OUTER, helpers=REGISTERS, x=x),
        *["p local[1, :2].tolist(), local.valid_shape", "next", "step", "step", "next", "next", "next"],
        *["p sums[:4].tolist(), int(lanes.sum()), sums.dtype.name", "return", "next", "next"],
        *["p int(record.count), record.pair.tolist()", "next", "p int(i), float(tile[0, 1])", "up", "down"],
        *["return", "next", "p float(local[0, 63])"],
    )
    assert answers[1] == "([64.0, 65.0], (2, 64))"
    assert answers[8] == "([128.0, 130.0, 132.0, 0.0], 3, 'float32')"
    assert answers[12] == "(8, [1.0, 2.0])"
    assert (stopped_at(answers[13]), answers[14]) == (("bump", "breakpoint()"), "(33, 2.0)")
    assert stopped_at(answers[15]) == ("kernel", "bump[64](local)")
    assert (stopped_at(answers[18])[1], answers[19]) == ("pl.store(x, local, [0, 0])", "64.0")
    assert (x == expected).all()


def test_tiling_data_and_pointers_from_another_host_thread():
    kernel = define(
        """
        from __future__ import annotations

        @dataclass
        class Plan:
            skip: int
            weights: float[2]

        @pl.jit()
        def kernel(start: pl.Ptr[pl.DT_INT32], plan: Plan):
            rest = start + plan.skip
            breakpoint()
        """,
        dataclass=dataclasses.dataclass,
        __name__=__name__,
    )
    seen = []
    with hooked(lambda: seen.append(snapshot(sys._getframe(1)))), ThreadPoolExecutor() as pool:
        pool.submit(kernel.kernel[1], np.arange(5, dtype=np.int32), kernel.Plan(3, [0.5, 2.0])).result()
    (names,) = seen
    assert (names["rest"].tolist(), names["plan"].skip, names["plan"].weights.tolist()) == (
        [3, 4],
        3,
        [0.5, 2],
    )


def test_a_tensor_that_the_user_keeps_outlives_the_launch():
    kept = []
    with hooked(lambda: kept.append(sys._getframe(1).f_locals["x"])):
        run("breakpoint()", 1, 1, x=np.full(1 << 20, 5, np.int64))
    gc.collect()
    assert kept[0].sum() == 5 << 20


def test_blocks_that_wait_for_each_other_keep_their_own_variables():
    body = """
        own = x[pl.simt.block_idx().x]
        pl.simt.this_grid().sync()
        if tid == 0:
            breakpoint()
    """
    seen = []
    with hooked(lambda: seen.append(snapshot(sys._getframe(1))["own"])):
        run(body, 3, x=np.array([4, 5, 6], np.int32))
    assert sorted(seen) == [4, 5, 6]


@pytest.mark.parametrize(
    ("choice", "reason"),
    [
        ({"block": 3}, "the highest block of any launch was 2, so choose from 0 to 2"),
        ({"thread": 64}, "the highest thread of any block was 63, so choose from 0 to 63"),
        ({"thread": None}, "has no outer code, so choose a thread from 0 to 63"),
        ({"kernel": "rotat"}, "the host launched no kernel named `rotat`, so choose from `rotate`"),
    ],
)
def test_a_thread_that_no_launch_has(choice, reason):
    with pytest.warns(RuntimeWarning, match=reason) as caught, simtemu.debug(**choice):
        rotated()
    assert caught[-1].filename == __file__
