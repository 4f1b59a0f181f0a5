"""Forks, threads, signals and float modes: what the host may do around a launch."""

import gc
import os
import signal
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import simtemu
from tests import support
from tests.runtime.processes import finish, run, start

FROM_THREADS = """
    from concurrent.futures import ThreadPoolExecutor
    import numba
    try:
        check()
    except ValueError as error:
        print("missing" if "threading layer" in str(error) else error)
        raise SystemExit
    with ThreadPoolExecutor(4) as pool:
        for future in [pool.submit(check) for _ in range(200)]:
            future.result()
    import os
    if hasattr(os, "fork"):
        child = os.fork()
        if child == 0:
            check()
            os._exit(7)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
        check()
    print(numba.threading_layer())
"""


@pytest.mark.parametrize("layer", ["workqueue", "omp", "tbb"])
def test_launches_from_four_threads_and_after_a_fork(layer, tmp_path):
    last_line = run(tmp_path, FROM_THREADS, NUMBA_THREADING_LAYER=layer).splitlines()[-1]
    if last_line == "missing":
        pytest.skip(f"Numba's {layer} layer is not installed")
    assert last_line == layer


def test_four_threads_may_compile_one_kernel_at_once():
    kernel = support.simt_kernel("out[tid] = tid * by", out=np.zeros(64, np.int64), by=np.int64(0))

    def launch(by):
        out = np.zeros(64, np.int64)
        kernel[1, 64](out, by)
        return out.tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(launch, range(4))) == [[by * tid for tid in range(64)] for by in range(4)]


ENDLESS = """
    @pl.jit(mode="simt", max_threads=64)
    def endless(out: pl.Tensor[[64], pl.DT_INT64], limit: pl.DT_INT64):
        n = 0
        while n != limit:  # The loop.
            n += 2
        out[pl.simt.thread_idx().x] = n

    out = np.zeros(64, np.int64)
    endless[4, 64](out, 2)
    try:
        print("running", flush=True)
        endless[4, 64](out, 1)
    except KeyboardInterrupt as interrupt:
        print(interrupt)
    check()
    import signal, time
    try:
        signal.raise_signal(signal.SIGINT)
        time.sleep(5)
    except KeyboardInterrupt:
        print("Python has its handler back")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="SIGINT cannot be sent to one process")
def test_ctrl_c_stops_an_endless_loop_and_names_its_line(tmp_path):
    process = start(
        tmp_path, "    import signal; signal.signal(signal.SIGINT, signal.default_int_handler)" + ENDLESS
    )
    assert process.stdout.readline() == "running\n"
    time.sleep(1)
    process.send_signal(signal.SIGINT)
    output = finish(process)
    assert "was in this loop" in output and "# The loop." in output, output
    assert "Python has its handler back" in output


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize(
    "loop",
    [
        "while n != 1:  # <-\n    n += 2",
        "while out[0] == 0:  # <-\n    pass",
        "for i in pl.range(0, 10, out[0]):  # <-\n    n += out[i]",
        "for i in pl.range(1 << 62):  # <-\n    n += out[i * 0]",
    ],
)
def test_the_timeout_names_the_loop(loop, workers):
    out = np.zeros(16, np.int64)
    kernel = support.simt_kernel(f"n = 0\n{loop}\nout[1] = n", out=out)
    with simtemu.options(timeout=0.1, workers=workers), pytest.raises(simtemu.KernelFault) as caught:
        kernel[4, 64](out)
    assert caught.value.kind == "timeout" and support.is_marked(caught.value.filename, caught.value.line)


def test_flushing_subnormals_on_the_host_changes_nothing(tmp_path):
    run(
        tmp_path,
        """
        import torch
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)

        @pl.jit(mode="simt", max_threads=32)
        def tiny(x: pl.Tensor[[64, 4], pl.DT_FP32], given: pl.DT_FP32):
            row = pl.simt.block_idx().x
            if pl.simt.thread_idx().x == 0:
                x[row, 0] = x[row, 0] * 3.0
                x[row, 1] = 1.5e-45
                x[row, 2] = given
                x[row, 3] = pl.simt.ceil(x[row, 3])

        bits = np.ones((64, 4), np.uint32)
        with simtemu.options(workers=2):
            tiny[64, 32](bits.view(np.float32), 2.0**-148)
        assert (bits == [3, 1, 2, 0x3F800000]).all(), bits
        smallest = np.ones(1, np.uint32).view(np.float32)
        assert simtemu.cast(smallest, pl.DT_INT32, pl.RoundMode.CAST_CEIL)[0] == 1
        import numba
        ceiling = simtemu.scalar_cast(pl.DT_FP32, pl.DT_INT32, pl.RoundMode.CAST_CEIL)
        assert numba.njit(lambda values: ceiling(values[0]))(smallest) == 1

        assert (smallest * np.float32(1)).view(np.uint32)[0] == 0, "the host's own mode must be back"
        assert torch.get_num_threads() == 1, "starting the grid must leave torch's threads alone"
        """,
    )


WIDE_KERNEL = """
    import hashlib

    @pl.jit(mode="simt", max_threads=256)
    def wide(h: pl.Tensor[[65536], pl.DT_FP16], out: pl.Tensor[[6, 65536], pl.DT_FP32]):
        i = pl.simt.block_idx().x * 256 + pl.simt.thread_idx().x
        x = pl.simt.cast(h[i], pl.DT_FP32)
        out[0, i] = pl.simt.cast(x * 1.001, pl.DT_FP16)
        out[1, i] = h[i] * h[65535 - i]
        out[2, i] = pl.simt.exp(h[i])
        out[3, i] = pl.simt.cast(x, pl.DT_INT32, mode=pl.RoundMode.CAST_ROUND)
        out[4, i] = pl.simt.warp_shfl_xor(x, 5)
        out[5, i] = pl.simt.fma(x, x, pl.simt.floor(x))

    out = np.zeros((6, 65536), np.float32)
    wide[256, 256](np.arange(65536, dtype=np.uint16).view(np.float16), out)
    out[np.isnan(out)] = 0
    print(hashlib.sha256(out.tobytes()).hexdigest())
"""


def test_a_cpu_with_no_extensions_gives_the_same_bits(tmp_path):
    assert run(tmp_path, WIDE_KERNEL, NUMBA_CPU_NAME="generic") == run(tmp_path, WIDE_KERNEL)


def test_a_zero_divisor_in_an_inactive_lane_does_not_trap():
    out = np.zeros(32, np.int64)
    divisors = np.array([0, -1, 3, 0] * 8, np.int64)
    lowest = np.full(32, -(2**63), np.int64)
    support.run("if d[tid] > 0:\n    out[tid] = x[tid] // d[tid]", out=out, d=divisors, x=lowest)
    assert out.tolist() == [0, 0, -(2**63) // 3, 0] * 8


def resident_bytes():
    with open("/proc/self/statm") as status:
        return int(status.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_many_launches_leak_nothing_and_keep_no_argument():
    tile = np.zeros((8, 1024), np.int32)
    kernel = support.tiled_kernel("tile[0, tid] += 1\npl.simt.syncthreads()", 64, tile=tile)

    def launch(times):
        for _ in range(times):
            kernel[1](tile.copy())

    launch(1000)
    gc.collect()
    objects, memory = len(gc.get_objects()), resident_bytes()
    launch(20_000)
    gc.collect()
    assert resident_bytes() - memory < 1 << 20
    assert len(gc.get_objects()) - objects < 100

    argument = tile.copy()
    alive = weakref.ref(argument)
    kernel[1](argument)
    assert argument[0, :64].tolist() == [1] * 64
    del argument
    assert alive() is None
