"""Calls of the C library and of `scipy.special`, one lane at a time, for the rarer functions."""

from __future__ import annotations

import ctypes
import re

from simtemu.codegen.code import Code
from simtemu.codegen.lanes import Lanes, llvm_type
from simtemu.ir.types import FP64, INT32
from simtemu.numerics.math.evaluation import Routine


def each_lane(function: Routine, *operands: Lanes) -> Lanes:
    """The FP64 results of a function of single lanes. It is emitted once, in a loop."""
    code, width = Code.of(operands[0]), max(x.width for x in operands)
    if width == 1:
        return function(*operands)
    copies = [(code.spill(x.broadcast(width)), x.dtype) for x in operands]
    results = code.scratch(FP64.size * width)
    with code.count(width) as lane:
        result = function(*(copy.element(lane, dtype).load(dtype) for copy, dtype in copies))
        results.element(lane, FP64).store(result)
    return results.load(FP64, width)


def libm(name: str, *operands: Lanes) -> Lanes:
    """A function of the C library that returns a double."""
    code = Code.of(operands[0])

    def call(*lanes: Lanes) -> Lanes:
        return Lanes(code, code.call_declared(name, llvm_type(FP64), [x.value for x in lanes]), FP64)

    return each_lane(call, *operands)


def scipy_special(name: str, *operands: Lanes) -> Lanes:
    """A function of `scipy.special`, from doubles to a double.

    Callers keep poles, overflows and operands outside the domain away from it. SciPy may have been told to
    report those through Python, which a running kernel cannot call.
    """
    code = Code.of(operands[0])
    skip_dispatch = code.lanes(0, INT32)
    return each_lane(
        lambda *lanes: code.call_external(__name__, name, FP64, *lanes, skip_dispatch), *operands
    )


def address(name: str) -> int:
    """Where SciPy keeps the all-double variant of a function. Only its signature tells it from the others."""
    from scipy.special import cython_special

    signature_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
        ("PyCapsule_GetName", ctypes.pythonapi)
    )
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    for key, capsule in cython_special.__pyx_capi__.items():
        if re.fullmatch(rf"(__pyx_fuse_[\d_]+)?{name}", key):
            signature = signature_of(capsule)
            if re.fullmatch(rb"double \((double, )+int __pyx_skip_dispatch\)", signature):
                return int(pointer_of(capsule, signature))
    raise ImportError(f"this version of SciPy has no C function scipy.special.{name} for doubles")
