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
from tests.support.processes import passes, write
from tests.support.scripts import PRELUDE, finish, run, start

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


FIRST_LAUNCH_IN_A_CHILD = """
import os, signal, numpy as np, torch
{before}
torch.set_num_threads(2)
torch.ones(1 << 22).sin().sum()
child = os.fork()
if child == 0:
    signal.alarm(120)
    import script
    script.check()
    os._exit(7)
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has GNU OpenMP")
@pytest.mark.parametrize("before", ["import simtemu", ""])
def test_a_first_launch_in_a_child_forked_after_torch_used_its_threads(before, tmp_path):
    pytest.importorskip("torch")
    write(tmp_path / "script.py", PRELUDE)
    parent = write(tmp_path / "parent.py", FIRST_LAUNCH_IN_A_CHILD.format(before=before))
    assert passes(parent, NUMBA_NUM_THREADS="2") == "7\n"


def test_launches_beside_the_users_parallel_code_on_the_workqueue_layer(tmp_path):
    body = """
        import threading, numba

        @numba.njit(parallel=True, nogil=True)
        def theirs(flags):
            for i in numba.prange(2):
                flags[0] = 1
                while is_clear(flags.ctypes.data + 8):
                    pass

        import ctypes
        is_clear = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(
            lambda address: ctypes.c_int64.from_address(address).value == 0
        )
        flags = np.zeros(2, np.int64)
        thread = threading.Thread(target=theirs, args=[flags])
        thread.start()
        while thread.is_alive() and not flags[0]:
            thread.join(0.01)
        check()
        flags[1] = 1
        print(flags[0], numba.threading_layer())
    """
    assert run(tmp_path, body, NUMBA_THREADING_LAYER="workqueue") == "1 workqueue\n"


def test_a_launch_leaves_the_start_method_open_and_works_at_exit(tmp_path):
    body = """
        import atexit, gc, multiprocessing
        atexit.unregister(gc.freeze)  # Shut down as a user's process does.
        check()
        multiprocessing.set_start_method("spawn")
        atexit.register(lambda: print(check()))
    """
    assert run(tmp_path, body, NUMBA_THREADING_LAYER="workqueue") == "None\n"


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


SIGNALLED = """
    import os, signal, sys, threading, time

    @pl.jit(mode="simt", max_threads=32)
    def waits(flags: pl.Tensor[[2], pl.DT_INT32], out: pl.Tensor[[4, 32], pl.DT_FP32], who: pl.DT_INT32):
        block, lane = pl.simt.block_idx().x, pl.simt.thread_idx().x
        kept = out[block, lane] * 3.0  # In vector registers while the handler runs.
        if block == who:
            while pl.simt.atomic_add(flags, [1], 0) == 0:  # The loop.
                flags[0] = 1
        out[block, lane] = kept + out[block, lane]

    def launch(number, handler, who):
        signal.signal(number, handler)
        flags[:] = 0
        def send():
            while not flags[0]:
                time.sleep(0.001)
            os.kill(os.getpid(), number)
        threading.Thread(target=send).start()
        out = np.arange(128, dtype=np.float32).reshape(4, 32)
        waits[4, 32](flags, out, who)
        assert out.ravel().tolist() == list(range(0, 512, 4))

    def returns(number, frame):
        assert threading.current_thread() is threading.main_thread()
        check()
        flags[1] = 1  # Nothing else ends the launch.

    def raises(number, frame):
        raise LookupError(number)

    flags = np.zeros(2, np.int32)
    for workers, who in [(1, 0), (2, 0), (2, 1), (2, 2), (2, 3)]:
        for number in (signal.SIGALRM, signal.SIGTERM, signal.SIGINT):
            with simtemu.options(workers=workers, timeout=60):
                try:
                    launch(number, raises, who)
                    raise SystemExit("the exception was lost")
                except LookupError as error:
                    assert error.args == (number,)
                    assert sys.version_info < (3, 11) or "# The loop." in error.__notes__[0]
                launch(number, returns, who)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="a signal cannot be sent to one process")
@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_any_signal_handler_runs_during_a_launch_and_may_return_or_raise(layer, tmp_path):
    assert run(tmp_path, SIGNALLED, NUMBA_THREADING_LAYER=layer) == ""


@pytest.mark.skipif(sys.platform == "win32", reason="there is no interval timer")
@pytest.mark.parametrize("cpu", [{}, {"NUMBA_CPU_NAME": "generic"}])
def test_handlers_that_return_change_no_result(cpu, tmp_path):
    body = """
        import signal

        @pl.jit(mode="simt", max_threads=32)
        def steps(out: pl.Tensor[[2, 32], pl.DT_UINT32], ticks: pl.Tensor[[2], pl.DT_INT32], n: pl.DT_INT64):
            block, lane = pl.simt.block_idx().x, pl.simt.thread_idx().x
            state = out[block, lane]
            pl.simt.atomic_exch(ticks, [0], 0)
            for i in pl.range(n):
                state = pl.simt.cast(state * 5 + 1, pl.DT_UINT32)
            out[block, lane] = state
            ticks[1] = pl.simt.atomic_add(ticks, [0], 0)

        def tick(number, frame):
            ticks[0] += 1
            np.sin(np.arange(1000.0))  # Overwrites the vector registers.

        signal.signal(signal.SIGALRM, tick)
        count, ticks = 1 << 20, np.zeros(2, np.int32)
        signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
        while not ticks[1]:  # Until a handler has run inside the loop.
            count *= 2
            out = np.arange(64, dtype=np.uint32).reshape(2, 32)
            steps[2, 32](out, ticks, count)
            power = pow(5, count, 1 << 34)
            assert out.ravel().tolist() == [(power * x + (power - 1) // 4) % (1 << 32) for x in range(64)]
        signal.setitimer(signal.ITIMER_REAL, 0)
    """
    assert run(tmp_path, body, NUMBA_NUM_THREADS="1", **cpu) == ""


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
    pytest.importorskip("torch")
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


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has these functions")
def test_a_missing_c_function_is_an_error_and_windows_has_its_own_bessel_names(tmp_path):
    body = """
        import types
        from llvmlite import binding
        from simtemu.numerics.math import bessel
        bessel.sys = types.SimpleNamespace(platform="win32")

        @pl.jit(mode="simt", max_threads=1)
        def kernel(x: pl.Tensor[[6], pl.DT_FP32]):
            x[0] = pl.simt.j0(x[0])
            x[1] = pl.simt.j1(x[1])
            x[2] = pl.simt.jn(pl.simt.cast(2, pl.DT_INT32), x[2])
            x[3] = pl.simt.y0(x[3])
            x[4] = pl.simt.y1(x[4])
            x[5] = pl.simt.yn(pl.simt.cast(2, pl.DT_INT32), x[5])

        x = np.ones(6, np.float32)
        for name in ["j0", "j1", "jn", "y0", "y1", "yn"]:
            try:
                kernel[1, 1](x)
            except simtemu.errors.RuntimeFailure as error:
                print(str(error).split("`")[1])
            binding.add_symbol("_" + name, binding.address_of_symbol(name))
        kernel[1, 1](x)
        print(*[f"{value:.4f}" for value in x])
    """
    output = run(tmp_path, body, SIMTEMU_CACHE_DIR=str(tmp_path))
    assert output == "_j0\n_j1\n_jn\n_y0\n_y1\n_yn\n0.7652 0.4401 0.1149 0.0883 -0.7812 -1.6507\n"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_sanitizer_explains_a_lack_of_address_space(tmp_path):
    body = """
        import resource

        @pl.jit(mode="simt", max_threads=32)
        def huge(x: pl.Tensor[[1 << 28], pl.DT_INT8]):
            x[pl.simt.thread_idx().x] = 1

        x = np.zeros(1 << 28, np.int8)
        with simtemu.sanitize():
            huge[1, 32](x)
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + (1 << 28),) * 2)
            try:
                huge[1, 32](x)
            except MemoryError as error:
                print(error)
    """
    output = run(tmp_path, body)
    assert (
        "script.py:" in output and "MiB of address space to check `huge`" in output and "ulimit -v" in output
    )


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
