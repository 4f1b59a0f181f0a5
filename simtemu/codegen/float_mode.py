"""The CPU's floating-point mode, which libraries such as torch change for the threads that they run on."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from llvmlite import ir

from simtemu.codegen import target
from simtemu.codegen.code import Code
from simtemu.codegen.lanes import llvm_type
from simtemu.ir.types import UINT32, UINT64


@contextmanager
def default_float_mode(code: Code) -> Iterator[None]:
    """Round to nearest and keep subnormals, whatever a library has set on this thread."""
    machine = target.description()[0].partition("-")[0]
    if machine == "x86_64":
        saved = code.scratch(4)
        code.call_declared("llvm.x86.sse.stmxcsr", ir.VoidType(), [saved.value])
        code.call_declared(
            "llvm.x86.sse.ldmxcsr", ir.VoidType(), [code.spill(code.lanes(0x1F80, UINT32)).value]
        )
        yield
        code.call_declared("llvm.x86.sse.ldmxcsr", ir.VoidType(), [saved.value])
    elif machine in ("aarch64", "arm64"):
        mode = code.call_declared("llvm.aarch64.get.fpcr", llvm_type(UINT64), [])
        code.call_declared("llvm.aarch64.set.fpcr", ir.VoidType(), [code.lanes(0, UINT64).value])
        yield
        code.call_declared("llvm.aarch64.set.fpcr", ir.VoidType(), [mode])
    else:
        yield
