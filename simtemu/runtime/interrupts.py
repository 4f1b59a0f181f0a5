"""Ctrl-C during a launch. Python's handler cannot run until native code returns, so a native one stops it."""

from __future__ import annotations

import ctypes
import signal
from collections.abc import Callable
from functools import cache

from llvmlite import ir

from simtemu.ir.types import INT32, INT64
from simtemu.lowering.frames import word
from simtemu.lowering.layout import STOP, Launch
from simtemu.numerics.code import POINTER, Code, Pointer
from simtemu.numerics.lanes import Lanes, llvm_type
from simtemu.runtime import jit

_LAUNCH, _PREVIOUS_HANDLER, _INTERRUPTED = range(3)
_IGNORED = 1
"""Handlers up to this address are SIG_DFL and SIG_IGN, which are left as they are."""


@cache
def watcher() -> Callable[[int], int]:
    """`watch(launch)` takes over SIGINT. `watch(0)` gives it back, and says whether it came."""
    native = jit.load("interrupts", _build)
    watch: Callable[[int], int] = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(native.address)
    return watch


def address(name: str) -> int:
    return ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0


def _build(name: str) -> tuple[ir.Module, None]:
    module = ir.Module(name)
    state = ir.GlobalVariable(module, ir.ArrayType(llvm_type(INT64), 3), "state")
    state.linkage, state.initializer, state.type = "internal", ir.Constant(state.value_type, None), POINTER

    code = Code.define(module, "handler", ir.VoidType(), [llvm_type(INT32)])
    handler = code.builder.function
    handler.linkage = "internal"
    word(Pointer(code, state), _INTERRUPTED).store(code.lanes(1, INT64))
    word(Pointer.at(word(Pointer(code, state), _LAUNCH).load(INT64)), Launch.LIMIT).store(
        code.lanes(STOP, INT64)
    )
    code.finish()

    code = Code.define(module, name, llvm_type(INT64), [llvm_type(INT64)])
    launch = Lanes(code, code.builder.function.args[0], INT64)
    watched, previous, interrupted = (word(Pointer(code, state), index) for index in range(3))

    def install(new: Lanes) -> Lanes:
        return code.call_external(__name__, "PyOS_setsig", INT64, code.lanes(int(signal.SIGINT), INT32), new)

    with code.when(launch != 0):
        watched.store(launch)
        interrupted.store(launch.like(0))
        previous.store(install(Pointer(code, handler).address))
        with code.when(previous.load(INT64).bits > _IGNORED):
            code.finish(launch.like(0))
    # Python's own handler may raise just before `watch(launch)`, so this can come without it.
    with code.when(watched.load(INT64) != 0):
        install(previous.load(INT64))
    watched.store(launch.like(0))
    code.finish(interrupted.load(INT64))
    return module, None
