"""Runs a script or a module as `python` would, but shows simtemu's errors without simtemu's frames."""

from __future__ import annotations

import builtins
import os
import runpy
import signal
import sys
import threading
from bdb import BdbQuit
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType

from simtemu.compat.running.tracebacks import KERNEL_ERRORS, frames_before_ours


def run_script(source: bytes, argv: list[str]) -> int:
    """Run a script, wait for the threads that it started, and return the exit status."""
    filename = os.path.abspath(argv[0])
    main = _become_main(argv, os.path.dirname(os.path.realpath(filename)))
    vars(main).update(__file__=filename, __cached__=None, __loader__=SourceFileLoader("__main__", filename))
    # Compiling bytes honours a BOM and a coding line.
    return _run(lambda: exec(compile(source, filename, "exec", dont_inherit=True), vars(main)))


def run_module(argv: list[str]) -> int:
    """As `run_script`, for `python -m`."""
    _become_main(["-m", *argv[1:]], os.getcwd())
    # `python -m` calls this function. `runpy.run_module` would restore `__main__` when the module returns.
    return _run(lambda: runpy._run_module_as_main(argv[0]))  # type: ignore[attr-defined]


def _run(program: Callable[[], object]) -> int:
    threading.excepthook = _show_in_thread
    status = 0
    try:
        program()
    except BaseException as error:
        status = _status_after(error)
    try:
        # Python calls this at exit. Joining the threads by hand would hang on an idle thread pool.
        threading._shutdown()  # type: ignore[attr-defined]
    except KeyboardInterrupt as error:
        status = _status_after(error)
    return status


def _become_main(argv: list[str], folder: str) -> ModuleType:
    """Install a new `__main__` for good: threads, `atexit` and pickle need it after the script has ended."""
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins)
    sys.argv = list(argv)
    if not getattr(sys.flags, "safe_path", sys.flags.isolated):
        sys.path[0] = folder
    return main


def _status_after(error: BaseException) -> int:
    if not isinstance(error, SystemExit):
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals is globals():
            frames = frames.tb_next
        frames = _frames_to_show(error, frames)
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        return 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
    if error.code is None or isinstance(error.code, int):
        return error.code or 0
    print(error.code, file=sys.stderr)
    return 1


def _show_in_thread(failure: threading.ExceptHookArgs) -> None:
    kind, error, frames, thread = failure
    frames = _frames_to_show(error, frames)
    shorter = threading.ExceptHookArgs((kind, error and error.with_traceback(frames), frames, thread))
    threading.__excepthook__(shorter)


def _frames_to_show(error: BaseException | None, frames: TracebackType | None) -> TracebackType | None:
    """The traceback to print. Only an unexpected error keeps simtemu's frames, since it may be our bug."""
    misspelt = isinstance(error, AttributeError) and error.obj is sys.modules.get("simtemu.language", False)
    expected = misspelt or isinstance(error, (*KERNEL_ERRORS, KeyboardInterrupt, BdbQuit))
    return frames_before_ours(frames) if expected else frames
