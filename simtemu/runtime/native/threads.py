"""Runs a launch's worker function on CPU threads, and stops them at the timeout."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
import time
from array import array
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

import numba

from simtemu import _package
from simtemu.lowering.records import STOP, LaunchRecord
from simtemu.runtime.native import interrupts

_HOST_THREAD = LaunchRecord.host_thread
_SHORTEST_WAIT = 0.001
_PF_FORKNOEXEC = 0x40
"""Linux's flag for a process that was forked and has not called `exec`."""


class Worker(NamedTuple):
    address: int
    call: Callable[[int, int], None]


Grid = Callable[[Worker, "array[int]", int], None]
"""Calls `worker(record, i)` for each `i` in `range(count)`, in parallel. The calling thread takes part."""


@cache
def worker_at(address: int) -> Worker:
    return Worker(address, ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)(address))


def run(
    worker: Worker,
    record: array[int],
    workers: int,
    may_take_long: bool,
    timeout: float | None,
    name: str,
    clock: Callable[[], float] = time.monotonic,
) -> None:
    """Run every block, unless a fault, the timeout or a signal handler's exception stops the launch."""
    if not (may_take_long or timeout):
        return worker.call(record.buffer_info()[0], 0)
    ended, watched, depth = None, None, 0
    lock = _grid_lock  # A local, because a fork replaces the global.
    parallel = workers > 1 and lock.acquire(blocking=False)
    try:
        grid = _grid() if parallel else None
        if timeout:  # Started after `_grid()`, so that compiling the grid does not count.
            ended = threading.Event()
            threading.Thread(target=_stop_in_time, args=(record, timeout, clock, ended), daemon=True).start()
        if may_take_long:
            thread = record[_HOST_THREAD] = threading.get_ident()
            if thread == interrupts.main_thread:
                watched, depth = interrupts.watched, len(interrupts.watched)
                watched.append((record, name))
                interrupts.ensure_ticker()
        if grid:
            grid(worker, record, workers)
        else:
            worker.call(record.buffer_info()[0], 0)
    finally:
        if watched:
            del watched[depth:]
        if parallel:
            lock.release()
        if ended:
            ended.set()
        if watched is not None and interrupts.progress.may_be_visible:
            interrupts.progress.erase()


def _stop_in_time(
    record: array[int], timeout: float, clock: Callable[[], float], ended: threading.Event
) -> None:
    """The clock stands still while a debugger holds the launch, so one wait may not be enough."""
    deadline = clock() + timeout
    while (left := deadline - clock()) > 0:
        if ended.wait(min(max(left, _SHORTEST_WAIT), threading.TIMEOUT_MAX)):
            return
    record[LaunchRecord.limit] = STOP


# One launch already fills the cores, so another that begins meanwhile runs on its calling thread alone.
_grid_lock = threading.Lock()


@cache
def _grid() -> Grid:
    """Numba's `prange` grid, wherever it is safe.

    GNU OpenMP hangs in a forked child if the parent used it, as torch does. Numba's workqueue layer aborts
    the process if two threads use it at once, and no lock of ours covers the user's own parallel code.
    """
    if numba.config.DISABLE_JIT or _is_forked() or _start_numba_threads() == "workqueue":
        return _ThreadGrid()
    from simtemu.runtime.native.grid import run_grid

    return lambda worker, record, workers: run_grid(worker.address, record.buffer_info()[0], workers)


def _is_forked() -> bool:
    if os.getpid() != _package.IMPORTING_PROCESS:
        return True
    # The fork may have come before simtemu was imported. Only Linux can tell, and only Linux has GNU OpenMP.
    try:
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
    except OSError:
        return False
    return bool(int(flags) & _PF_FORKNOEXEC)


def _start_numba_threads() -> str:
    """Start Numba's threading layer, and return its name.

    Starting it fixes multiprocessing's start method and resets torch's thread count, so both are restored.
    """
    import multiprocessing

    torch = sys.modules.get("torch")
    torch_threads = torch and torch.get_num_threads()
    start_method = multiprocessing.get_start_method(allow_none=True)
    numba.get_num_threads()
    multiprocessing.set_start_method(start_method, force=True)
    if torch:
        torch.set_num_threads(torch_threads)
    return str(numba.threading_layer())


class _ThreadGrid:
    """A grid of daemon threads. `ThreadPoolExecutor` would refuse launches once the main thread has ended."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Worker, array[int], int]] = SimpleQueue()
        self._threads = 0

    def __call__(self, worker: Worker, record: array[int], workers: int) -> None:
        with suppress(RuntimeError):  # If no thread can start, the caller runs every block.
            while self._threads < workers - 1:
                threading.Thread(target=self._serve, name="simtemu worker", daemon=True).start()
                self._threads += 1
        # No join is needed: worker 0 returns only when no worker is busy, and a late worker finds no block.
        try:
            for number in range(1, min(workers, self._threads + 1)):
                self._jobs.put((worker, record, number))
            worker.call(record.buffer_info()[0], 0)
        except BaseException:  # A signal handler raised. No worker may outlive the launch's arguments.
            record[LaunchRecord.limit] = STOP
            worker.call(record.buffer_info()[0], 0)
            raise

    def _serve(self) -> None:
        while True:
            worker, record, number = self._jobs.get()
            worker.call(record.buffer_info()[0], number)


def _after_fork() -> None:
    global _grid_lock
    _grid_lock = threading.Lock()
    _grid.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
