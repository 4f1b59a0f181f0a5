"""Pipes run in program order, blocks meet at `sync_all`, and outer code can print."""

import re

import numpy as np
import pytest

import simtemu
from simtemu import errors
from tests.support import is_marked, outer_kernel
from tests.support.outer import assert_refused, counting, run
from tests.support.schedules import under_each_schedule

FLAG = "set_pipe=pl.PipeType.MTE2, wait_pipe=pl.PipeType.V"


def test_pipe_calls_change_nothing():
    x = counting(2, 8)
    body = f"""
    t = tile_at(0, 1, 8)
    pl.system.mutex_lock(pipe=pl.PipeType.MTE2, mutex_id=31)
    pl.load(t, x, [0, 0])
    pl.system.mutex_unlock(pipe=pl.PipeType.MTE2, mutex_id=31, mode=0, max_mutex_id=2, mutex_ids=[0, 1])
    for event in pl.range(8):
        pl.system.sync_src({FLAG}, event_id=event)
        pl.system.sync_dst({FLAG}, event_id=event)
    pl.system.bar_mte2()
    pl.system.bar_mte3()
    pl.system.bar_all()
    pl.mutex.mutex_lock(pipe=pl.PipeType.MTE3, mutex_id=x[0, 1])
    pl.store(x, t, [1, 0])
    pl.mutex.mutex_unlock(pipe=pl.PipeType.MTE3, mutex_id=x[0, 1])
    pl.system.dcci(x, [1, 0], cache_line=pl.CacheLine.SINGLE_CACHE_LINE, dst=pl.DcciDst.CACHELINE_OUT)
    pl.system.dcci(t, cache_line=pl.CacheLine.ENTIRE_DATA_CACHE, dst=pl.DcciDst.AUTO)
    """
    run(body, x=x)
    assert x.tolist() == [list(range(8))] * 2


@pytest.mark.parametrize(
    "call",
    [
        f"sync_src({FLAG}, event_id=16)",
        f"sync_dst({FLAG})",
        "sync_src(set_pipe=pl.PipeType.V, wait_pipe=pl.PipeType.V, event_id=0)",
        "sync_src(set_pipe=pl.PipeType.ALL, wait_pipe=pl.PipeType.V, event_id=0)",
        "mutex_lock(pipe=pl.PipeType.V, mutex_id=32)",
        "bar_v()",
    ],
)
def test_bad_pipe_calls(call):
    assert_refused(errors.PyptoProError, f"pl.system.{call}")


@pytest.mark.parametrize("blocks", [1, 64])
def test_sync_all_keeps_each_blocks_tiles_and_variables(blocks):
    helpers = """
    @pl.vector_function(mode="simt", max_threads=40)
    def accumulate(tile, x, other):
        tid = pl.simt.linear_thread_idx()
        value = x[other, tid]
        pl.simt.syncthreads()
        tile[0, 39 - tid] += value
    """
    body = """
    me = pl.get_block_idx()
    group = pl.make_tile_group(type=pl.TileType(shape=[1, 40], dtype=pl.DT_INT32), addrs=0, mutex_ids=[0, 1])
    tile = group.next()
    pl.load(tile, x, [me, 0])
    for step in pl.range(3):
        accumulate[40](group.current(), x, (me + 1) % pl.get_block_num())
        pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)
        pl.store(x, tile, [me, 0])
        if step == 0:
            pl.system.sync_all()
        else:
            pl.system.sync_all([], mode=pl.SyncAllMode.HARD)
    """
    x = wanted = counting(blocks, 40)
    for _ in range(3):
        wanted = wanted + np.roll(wanted, -1, axis=0)[:, ::-1]
    for after in under_each_schedule(outer_kernel(body, helpers=helpers, x=x)[blocks], x=x):
        np.testing.assert_array_equal(after["x"], wanted)


def test_a_block_that_misses_sync_all_is_a_fault():
    with pytest.raises(simtemu.KernelFault) as caught:
        run("if pl.get_block_idx() != 1:\n    pl.system.sync_all()  # <-", blocks=3)
    assert (caught.value.kind, caught.value.thread) == ("barrier-divergence", None)
    assert is_marked(caught.value.filename, caught.value.line)


def test_debug_output(capsys):
    body = r"""
    t = tile_at(0, 2, 8)
    pl.load(t, x, [0, 0])
    pl.printf("%d %u %x %6.1f\n", x.shape[1], pl.get_block_num(), x.shape[1] * 2, 2.5)
    pl.printf("here\n", loc=True)
    pl.pto_assert(x[0, 0] < 0, "got %d", x[0, 0])
    pl.dump_data(t, [1, 2], [1, 3], flag="a window")
    pl.dump_data(x)
    """
    run(body, x=counting(2, 8) + 700)
    before, window = capsys.readouterr().out.split("a window")
    assert before.startswith("8 1 10    2.5\n")
    assert "<kernel" in before.splitlines()[1] and before.splitlines()[1].endswith("here")
    assert "Assertion failed: x[0, 0] < 0" in before and "got 700" in before
    assert [int(number) for number in re.findall(r"7\d\d", window)] == [710, 711, 712, *range(700, 716)]


@pytest.mark.parametrize(
    "call", ["pto_assert(n)", "dump_data(x, offsets=[0, 0])", "printf('%%')", "printf('%u', x[0, 0])"]
)
def test_bad_debug_calls(call):
    assert_refused(errors.PyptoProError, f"pl.{call}")
