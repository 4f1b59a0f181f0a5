"""Lets Python's signal handlers run during a launch. `lowering/scheduling/signals.py` is the native side.

A ticker thread periodically sets `signals_due` in the record of the main thread's launch. Hooking the signals
instead would cost each launch two system calls for each signal, since a handler can be installed at any time.
"""

from __future__ import annotations

import ctypes
import os
import threading
import time
from array import array
from contextlib import suppress

from simtemu.lowering.records import LaunchRecord
from simtemu.runtime.native.progress import ProgressBar, Running

_TICK_SECONDS = 0.02
_IDLE_TICKS = 50
"""The ticker ends after this many ticks that find no launch, so an idle process is not woken."""
_restore_exception = ctypes.PYFUNCTYPE(None, *[ctypes.c_void_p] * 3)(("PyErr_Restore", ctypes.pythonapi))

main_thread = threading.main_thread().ident
watched: list[Running] = []
"""The main thread's running launches. There are several if a handler launches a kernel."""
progress = ProgressBar(watched)
_ticking = threading.Lock()


def ensure_ticker() -> None:
    """Start the ticker thread unless it is running. Call this after adding a launch to `watched`."""
    if not _ticking.locked():
        # An interpreter that is shutting down starts no thread. Handlers then wait for the launch to end.
        with suppress(RuntimeError):
            threading.Thread(target=_tick, name="simtemu signals", daemon=True).start()


def _tick() -> None:
    while _ticking.acquire(blocking=False):
        idle = 0
        while idle < _IDLE_TICKS:
            time.sleep(_TICK_SECONDS)
            idle += 1
            for launch in watched[-1:]:
                launch[0][LaunchRecord.signals_due], idle = -1, 0
                progress.tick(launch)
        _ticking.release()
        if not watched:  # Otherwise a launch began just before the release, and started no ticker.
            return


def take_exception(record: array[int]) -> BaseException:
    """The exception that a signal handler raised. This steals the record's references, so call it once."""
    try:
        _restore_exception(*record[LaunchRecord.exception : LaunchRecord.exception + 3])
    except BaseException as error:
        return error
    raise AssertionError("no handler raised")


def _after_fork() -> None:
    global main_thread, progress, _ticking
    main_thread, progress, _ticking = threading.get_ident(), ProgressBar(watched), threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
