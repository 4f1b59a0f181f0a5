"""Runs a script as `python script.py` would, but shows simtemu's errors without simtemu's frames."""

from __future__ import annotations

import builtins
import os
import signal
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType

import simtemu
from simtemu.errors import KernelFault, PyptoError

_PACKAGE = os.path.dirname(simtemu.__file__) + os.sep


def run_script(source: bytes, argv: list[str]) -> int:
    """Gives the exit status, once the script and the threads that it started have ended."""
    filename = os.path.abspath(argv[0])
    main = _become_main(filename, argv)
    status = 0
    try:
        # Compiling bytes honours a BOM and a coding line.
        exec(compile(source, filename, "exec", dont_inherit=True), vars(main))
    except SystemExit as request:
        status = _exit_status(request)
    except BaseException as error:
        _show(error)
        status = 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
    return status


def _become_main(filename: str, argv: list[str]) -> ModuleType:
    """Unlike `runpy.run_path`, this lasts: threads, `atexit` and pickle still need `__main__` afterwards."""
    main = sys.modules["__main__"] = ModuleType("__main__")
    loader = SourceFileLoader("__main__", filename)
    vars(main).update(__file__=filename, __cached__=None, __loader__=loader, __builtins__=builtins)
    sys.argv = list(argv)
    if not getattr(sys.flags, "safe_path", sys.flags.isolated):
        sys.path[0] = os.path.dirname(os.path.realpath(filename))
    return main


def _exit_status(request: SystemExit) -> int:
    if request.code is None or isinstance(request.code, int):
        return request.code or 0
    print(request.code, file=sys.stderr)
    return 1


def _show(error: BaseException) -> None:
    frames = error.__traceback__.tb_next if error.__traceback__ else None
    if isinstance(error, (PyptoError, KernelFault, KeyboardInterrupt)):
        frames = users_frames(frames)
    sys.excepthook(type(error), error.with_traceback(frames), frames)


def users_frames(frames: TracebackType | None) -> TracebackType | None:
    """The frames before the first one of simtemu's. Its errors say all that the rest could."""
    if frames is None or frames.tb_frame.f_code.co_filename.startswith(_PACKAGE):
        return None
    return TracebackType(users_frames(frames.tb_next), frames.tb_frame, frames.tb_lasti, frames.tb_lineno)
