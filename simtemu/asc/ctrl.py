"""The CTRL register of direct use: one for the process, apart from that of any launched kernel."""

from __future__ import annotations

import ctypes

from llvmlite import binding, ir

from simtemu.asc.calls import A_FLAG, AN_INTEGER, Call, Form, tag, untyped
from simtemu.asc.tags import asc_override_strategy, asc_saturation_mode
from simtemu.ir import control
from simtemu.ir.types import BOOL, INT64, UINT8
from simtemu.numerics.code import Code, Pointer
from simtemu.numerics.lanes import Lanes, llvm_type

# Numba freezes global arrays, and an address in the code would spoil `cache=True`. A symbol does neither.
_SYMBOL = "simtemu_asc_ctrl"
_CTRL = ctypes.c_uint64(control.AT_LAUNCH & ~(1 << control.OVERRIDE))
binding.add_symbol(_SYMBOL, ctypes.addressof(_CTRL))

_FLAG_BITS = bytes((control.FLOATS_OVERFLOW, control.KEEP_NAN, control.INTEGERS_SATURATE, control.CASTS_WRAP))


def _home(code: Code) -> Pointer:
    module = code.builder.module
    variable = module.globals.get(_SYMBOL) or ir.GlobalVariable(module, llvm_type(INT64), _SYMBOL)
    return untyped(code, variable)


def read_ctrl(code: Code) -> Lanes:
    return _home(code).load(INT64)


def _write(code: Code, config: Lanes) -> None:
    _home(code).store(config.to(INT64))


def _write_bit(code: Code, position: Lanes, bit: Lanes) -> None:
    _write(code, read_ctrl(code) & ~(1 << position) | bit.to(INT64) << position)


def _get_strategy(code: Code) -> Lanes:
    return read_ctrl(code) >> control.OVERRIDE & 1


def _set_strategy(code: Code, strategy: Lanes) -> None:
    _write_bit(code, code.lanes(control.OVERRIDE, INT64), strategy)


def _flag(code: Code, mode: Lanes) -> tuple[Lanes, Lanes]:
    """The flag's position, and whether a set bit there turns saturation off."""
    return (code.table(_FLAG_BITS) + mode).load(UINT8).to(INT64), mode != asc_saturation_mode.INT


def _get_flag(code: Code, mode: Lanes) -> Lanes:
    position, inverted = _flag(code, mode)
    return (read_ctrl(code) >> position & 1 != 0) ^ inverted


def _set_flag(code: Code, mode: Lanes, enable: Lanes) -> None:
    position, inverted = _flag(code, mode)
    _write_bit(code, position, enable.to(BOOL) ^ inverted)


def _nothing(code: Code) -> None:
    pass


CALLS = [
    Call("asc_init", "Nothing needs setting up here, and CTRL stays as it is.", _nothing, [Form({})]),
    Call("asc_get_ctrl", "All 64 bits of CTRL.", read_ctrl, [Form({}, gives=INT64)]),
    Call(
        "asc_set_ctrl",
        "Replace CTRL. It starts as 0x0001000000000008 here, and as 0x1001000000000008 on a device.",
        _write,
        [Form({"config": AN_INTEGER})],
    ),
    Call(
        "asc_get_saturation_strategy",
        "Bit 60 of CTRL.",
        _get_strategy,
        [Form({}, gives=asc_override_strategy)],
    ),
    Call(
        "asc_set_saturation_strategy",
        "USE_API lets a name's `_sat` decide. USE_GLOBAL sets bit 60 of CTRL, which then decides for all.",
        _set_strategy,
        [Form({"strategy": tag(asc_override_strategy)})],
    ),
    Call(
        "asc_get_saturation_flag",
        "Whether CTRL asks for this kind of saturation.",
        _get_flag,
        [Form({"mode": tag(asc_saturation_mode)}, gives=BOOL)],
    ),
    Call(
        "asc_set_saturation_flag",
        "Enabling clears bit 48 (FLOAT), 50 (FLOAT8) or 59 (CAST) of CTRL, or sets bit 53 (INT).",
        _set_flag,
        [Form({"mode": tag(asc_saturation_mode), "enable": A_FLAG})],
    ),
]
