"""Puts CPU threads to work on a launch record, and stops them on Ctrl-C or a timeout."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from array import array
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numba

from simtemu.lowering.layout import STOP, Launch
from simtemu.runtime import interrupts


class Worker(NamedTuple):
    address: int
    call: Callable[[int, int], None]


@cache
def worker_at(address: int) -> Worker:
    return Worker(address, ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)(address))


def run(worker: Worker, record: array[int], workers: int, may_take_long: bool, timeout: float | None) -> bool:
    """Run every block, and say whether Ctrl-C cut that short."""
    launch, timer, watch = record.buffer_info()[0], None, None
    parallel = workers > 1 and _threads_are_usable() and _grid_lock.acquire(blocking=False)
    try:
        run_grid = _grid() if parallel else None
        if may_take_long and threading.get_ident() == _main_thread:
            watch = interrupts.watcher()
        if timeout:  # Only now, so that compiling the two above does not count.
            timer = threading.Timer(
                min(timeout, threading.TIMEOUT_MAX), record.__setitem__, (Launch.LIMIT, STOP)
            )
            timer.daemon = True
            timer.start()
        try:
            if watch:
                watch(launch)
            if run_grid:
                run_grid(worker.address, launch, workers)
            else:
                worker.call(launch, 0)
        finally:
            interrupted = watch is not None and watch(0) != 0
    finally:
        if timer:
            timer.cancel()
        if parallel:
            _grid_lock.release()
    return interrupted


# Numba's workqueue layer aborts if two threads launch at once, and GNU OpenMP does not survive a fork.
# Such launches run on the calling thread alone.
_grid_lock = threading.Lock()
_main_thread = threading.main_thread().ident
_forked = False


def _after_fork() -> None:
    global _forked, _main_thread
    _forked, _main_thread = True, threading.get_ident()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _threads_are_usable() -> bool:
    return not (_forked or _imported_after_fork() or numba.config.DISABLE_JIT)


@cache
def _imported_after_fork() -> bool:
    module = sys.modules.get("multiprocessing")
    return bool(module and module.parent_process() and module.get_start_method(allow_none=True) == "fork")


@cache
def _grid() -> Callable[[int, int, int], None]:
    # Starting Numba's threads resets OpenMP's thread count, which is also torch's.
    torch = sys.modules.get("torch")
    torch_threads = torch and torch.get_num_threads()
    from simtemu.runtime.grid import run_grid

    run_grid(0, 0, 0)
    if torch:
        torch.set_num_threads(torch_threads)
    return run_grid  # type: ignore[no-any-return]
