"""The CTRL register that `asc` intrinsics obey. The process has one, and launched kernels do not share it."""

from __future__ import annotations

import ctypes

from llvmlite import binding, ir

from simtemu.asc.calls import A_FLAG, AN_INTEGER, Intrinsic, Overload, tag, untyped
from simtemu.asc.tags import asc_override_strategy, asc_saturation_mode
from simtemu.codegen.code import Code, Pointer
from simtemu.codegen.lanes import Lanes, llvm_type
from simtemu.ir import control
from simtemu.ir.types import BOOL, INT64

# Compiled code finds CTRL through a linker symbol. Numba would freeze a global array's value at compile time,
# and an address baked into the code would be stale when `cache=True` loads it in another process.
_SYMBOL = "simtemu_asc_ctrl"
_CTRL = ctypes.c_uint64(control.AT_LAUNCH & ~(1 << control.OVERRIDE))
binding.add_symbol(_SYMBOL, ctypes.addressof(_CTRL))


def _address(code: Code) -> Pointer:
    module = code.builder.module
    variable = module.globals.get(_SYMBOL) or ir.GlobalVariable(module, llvm_type(INT64), _SYMBOL)
    return untyped(code, variable)


def read_ctrl(code: Code) -> Lanes:
    return _address(code).load(INT64)


def _write(code: Code, config: Lanes) -> None:
    _address(code).store(config.to(INT64))


def _write_bit(code: Code, position: Lanes, bit: Lanes) -> None:
    _write(code, read_ctrl(code) & ~(1 << position) | bit.to(INT64) << position)


def _get_strategy(code: Code) -> Lanes:
    return read_ctrl(code) >> control.OVERRIDE & 1


def _set_strategy(code: Code, strategy: Lanes) -> None:
    _write_bit(code, code.lanes(control.OVERRIDE, INT64), strategy)


def _is_active_low(mode: Lanes) -> Lanes:
    """Whether this kind of saturation is enabled by clearing its bit."""
    return mode != asc_saturation_mode.INT


def _get_flag(code: Code, mode: Lanes) -> Lanes:
    return (read_ctrl(code) >> mode & 1 != 0) ^ _is_active_low(mode)


def _set_flag(code: Code, mode: Lanes, enable: Lanes) -> None:
    _write_bit(code, mode, enable.to(BOOL) ^ _is_active_low(mode))


def _nothing(code: Code) -> None:
    pass


INTRINSICS = [
    Intrinsic(
        "asc_init", "Nothing needs setting up here, and CTRL stays as it is.", _nothing, [Overload({})]
    ),
    Intrinsic("asc_get_ctrl", "All 64 bits of CTRL.", read_ctrl, [Overload({}, result=INT64)]),
    Intrinsic(
        "asc_set_ctrl",
        "Replace CTRL. It starts as 0x0001000000000008 here, and as 0x1001000000000008 on a device.",
        _write,
        [Overload({"config": AN_INTEGER})],
    ),
    Intrinsic(
        "asc_get_saturation_strategy",
        "Bit 60 of CTRL.",
        _get_strategy,
        [Overload({}, result=asc_override_strategy)],
    ),
    Intrinsic(
        "asc_set_saturation_strategy",
        "USE_API clears bit 60 of CTRL, so `_sat` takes effect. Under USE_GLOBAL, bits 48 and 59 decide.",
        _set_strategy,
        [Overload({"strategy": tag(asc_override_strategy)})],
    ),
    Intrinsic(
        "asc_get_saturation_flag",
        "Whether CTRL asks for this kind of saturation.",
        _get_flag,
        [Overload({"mode": tag(asc_saturation_mode)}, result=BOOL)],
    ),
    Intrinsic(
        "asc_set_saturation_flag",
        "Enabling clears bit 48 (FLOAT), 50 (FLOAT8) or 59 (CAST) of CTRL, or sets bit 53 (INT).",
        _set_flag,
        [Overload({"mode": tag(asc_saturation_mode), "enable": A_FLAG})],
    ),
]
