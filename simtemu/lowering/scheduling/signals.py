"""Safepoints, at which a running launch lets Python's signal handlers run.

Python runs handlers only when its main thread calls `PyErr_CheckSignals`. During a launch on that thread,
`runtime/native/interrupts.py` sets `LaunchRecord.signals_due` periodically, and the next safepoint makes
the call.
"""

from __future__ import annotations

import ctypes

from llvmlite import ir

from simtemu.codegen import target
from simtemu.codegen.code import Pointer
from simtemu.codegen.float_mode import default_float_mode
from simtemu.codegen.lanes import Lanes, llvm_type
from simtemu.ir.types import INT32, INT64, UINT32, UINT64
from simtemu.lowering.records import STOP, LaunchRecord

_THREAD_ID = UINT64 if ctypes.sizeof(ctypes.c_ulong) == 8 else UINT32


def due(record: LaunchRecord) -> Lanes:
    """All ones if it is time to run handlers, or else 0."""
    return record[LaunchRecord.signals_due].load_shared(INT64)


def safepoint(record: LaunchRecord) -> None:
    with record.code.when(due(record) != 0, likely=False):
        call = record.code.call_outlined(_call_run_handlers, None, record).value
        triple, _, features = target.description()
        if target.has("avx") and "windows" not in triple:
            # An ordinary call clobbers every vector register, and the spills slowed Mandelbrot's loop by 15%.
            call.cconv = call.callee.calling_convention = "preserve_allcc"
            # LLVM would end the callee with `vzeroupper`, erasing half of each register that it restored.
            # llvmlite's own `add` refuses attributes that have a value.
            set.add(call.callee.attributes, f'"target-features"="{features},-vzeroupper"')


def _call_run_handlers(record: Pointer) -> None:
    record.code.call_shared(_run_handlers, None, record)


def on_launching_thread(record: LaunchRecord) -> Lanes:
    code = record.code
    thread = code.call_declared("PyThread_get_thread_ident", llvm_type(_THREAD_ID), [])
    return Lanes(code, thread, _THREAD_ID).to(INT64) == record.host_thread


def _run_handlers(launch: Pointer) -> None:
    """If a handler raises, keep its exception for the host and stop the launch."""
    code, record = launch.code, LaunchRecord.of(launch)
    exception = [record[LaunchRecord.exception + index] for index in range(3)]
    with code.when(on_launching_thread(record)):
        record[LaunchRecord.signals_due].update_shared("xchg", code.lanes(0, INT64))
        # Leaving `default_float_mode` restores the kernel's mode, which a handler may have changed.
        with code.when(exception[0].load(INT64) == 0), default_float_mode(code):
            gil = code.call_declared("PyGILState_Ensure", llvm_type(INT32), [])
            status = Lanes(code, code.call_declared("PyErr_CheckSignals", llvm_type(INT32), []), INT32)
            with code.when(status != 0):
                code.call_declared("PyErr_Fetch", ir.VoidType(), [part.value for part in exception])
                record[LaunchRecord.limit].update_shared("min", code.lanes(STOP, INT64))
            code.call_declared("PyGILState_Release", ir.VoidType(), [gil])
