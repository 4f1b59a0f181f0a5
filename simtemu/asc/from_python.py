"""Intrinsics called from plain Python.

A call runs a small native routine through ctypes. Calls with the same emitter, options and argument types
share one routine, which is compiled on first use and cached on disk.
"""

from __future__ import annotations

import ctypes
import inspect
from collections.abc import Callable, Hashable, Iterator, Sequence
from enum import IntEnum
from functools import cache
from typing import NamedTuple

import ml_dtypes
import numpy as np
from llvmlite import ir

from simtemu.asc.calls import (
    AccessFault,
    Argument,
    ArrayKind,
    ArrayOperand,
    Intrinsic,
    Kind,
    Overload,
    RegisterOperand,
)
from simtemu.asc.registers import Register, is_register
from simtemu.codegen.code import Code, Pointer
from simtemu.codegen.lanes import Lanes, llvm_type
from simtemu.ir.types import BOOL, FP32, FP64, INT64, UINT64, DType, integer
from simtemu.runtime.native import jit

_SMALL_FLOATS = (ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2)


def function_for(call: Intrinsic) -> Callable[..., object]:
    """The function that users call, with a name, signature and docstring for `help()`."""

    def function(*arguments: object) -> object:
        overload, routine, defaults, new = _prepared(call, tuple(map(_kind, arguments)))  # type: ignore[arg-type]
        results: list[object] = [new()] if new else []
        word = routine(*_words((*arguments, *results)), *defaults)
        if overload.result is AccessFault:
            if word:
                error, message = AccessFault(word).error(call.name)
                raise error(message)
            if overload.post_updates:
                given = dict(zip(overload.parameters, arguments, strict=True))
                return sum(_words((given["offset"], given["step"])))
        elif overload.result:
            results.append(_result(word, overload))
        return tuple(results) if len(results) > 1 else results[0] if results else None

    overloads = dict.fromkeys(
        f"    {'dst = ' if overload.new_register else ''}{call.name}({', '.join(overload.parameters)})"
        for overload in call.overloads
    )
    function.__name__ = function.__qualname__ = call.name
    function.__module__ = "simtemu.asc"
    function.__doc__ = "\n".join([call.doc, "", "Forms:", *overloads]) if len(overloads) > 1 else call.doc
    function.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in call.overloads[0].parameters]
    )
    return function


def _kind(value: object) -> Kind:
    match value:
        case Register() | IntEnum():
            return type(value)
        case bool() | np.bool_():
            return BOOL
        case int():
            return (
                INT64 if INT64.holds(value) else UINT64 if UINT64.holds(value) else "a number beyond 64 bits"
            )
        case np.ndarray() if value.ndim != 1:
            return f"a {value.ndim}-D array"
        case np.ndarray() if not value.flags.c_contiguous:
            return "an array with gaps"
        case np.ndarray():
            return ArrayKind(_element_name(value.dtype), value.itemsize, value.flags.writeable)
        case np.integer():
            return integer(8 * value.itemsize, signed=isinstance(value, np.signedinteger))
        case tuple():
            return tuple(map(_kind, value))
    return FP64 if isinstance(value, (float, np.floating, *_SMALL_FLOATS)) else f"a {type(value).__name__}"


@cache
def _element_name(dtype: np.dtype[np.generic]) -> str:
    return dtype.name if dtype.isnative else f"byte-swapped {dtype.name}"


class _Prepared(NamedTuple):
    overload: Overload
    routine: Callable[..., int]
    defaults: list[int]
    new_register: type[Register] | None


@cache
def _prepared(call: Intrinsic, kinds: tuple[Kind, ...]) -> _Prepared:
    overload = call.resolve(kinds)
    new = overload.new_register_type(kinds)
    operands = dict(zip(overload.parameters, kinds, strict=True))
    if new:
        operands["dst"] = new
    defaults = {name: int(value) for name, value in call.defaults.items() if name not in operands}
    operands |= dict.fromkeys(defaults, INT64)
    shape = tuple((name, INT64 if _is_tag(kind) else kind) for name, kind in operands.items())
    routine = _compiled(call.emit, tuple(call.options.items()), shape)  # type: ignore[arg-type]
    return _Prepared(overload, routine, list(defaults.values()), new)


def _is_tag(kind: Kind) -> bool:
    return isinstance(kind, type) and issubclass(kind, IntEnum)


# A routine's calling convention: each scalar or register address is one 64-bit word, an array is two (its
# address and its length), and the result is one.


def _words(values: Sequence[object]) -> Iterator[int | float]:
    for value in values:
        match value:
            case Register():
                yield value._address
            case np.ndarray():
                yield from (value.ctypes.data, len(value))
            case tuple():
                yield from _words(value)
            case int() | np.integer() | np.bool_():
                yield int(value)
            case _:
                yield float(value)  # type: ignore[arg-type]  # `_kind` has checked that it is a float.


def _word_types(kind: Kind) -> list[DType]:
    if isinstance(kind, tuple):
        return [word for item in kind for word in _word_types(item)]
    return [INT64, INT64] if isinstance(kind, ArrayKind) else [FP64 if kind is FP64 else INT64]


def _operand(kind: Kind, words: Iterator[Lanes]) -> Argument:
    if isinstance(kind, tuple):
        return tuple(_operand(item, words) for item in kind)
    if isinstance(kind, ArrayKind):
        return ArrayOperand(Pointer.at(next(words)), next(words), kind.itemsize)
    if is_register(kind):
        return RegisterOperand(Pointer.at(next(words)), kind)
    assert isinstance(kind, DType)
    return next(words).to(kind)


def _result(word: int, overload: Overload) -> object:
    if isinstance(overload.result, tuple):
        return tuple(
            np.array([word], np.int64).view(np.float32 if overload.result[0] is FP32 else np.uint16)[:2]
        )
    if isinstance(overload.result, type):
        return overload.result(word)
    return bool(word) if overload.result is BOOL else word


@cache
def _compiled(
    emit: Callable[..., Lanes | None],
    options: tuple[tuple[str, Hashable], ...],
    shape: tuple[tuple[str, Kind], ...],
) -> Callable[..., int]:
    word_types = _word_types(tuple(kind for _, kind in shape))

    def build(name: str) -> tuple[ir.Module, jit.Notes]:
        module = ir.Module()
        code = Code.define(module, name, llvm_type(INT64), [llvm_type(dtype) for dtype in word_types])
        code.owns_float_mode = False
        words = (Lanes(code, *word) for word in zip(code.builder.function.args, word_types, strict=True))
        result = emit(code, **{name: _operand(kind, words) for name, kind in shape}, **dict(options))
        code.finish(code.lanes(0, INT64) if result is None else _as_word(result))
        return module, ()

    native = jit.load(repr((emit.__module__, emit.__name__, options, shape)), build)
    c_types = [ctypes.c_double if dtype is FP64 else ctypes.c_int64 for dtype in word_types]
    function = ctypes.PYFUNCTYPE(ctypes.c_int64, *c_types)(native.address)
    vars(function)["code"] = native  # The machine code lives as long as its owner.
    return function


def _as_word(result: Lanes) -> Lanes:
    return (result.view(integer(result.dtype.bits * result.width)) if result.width > 1 else result).to(INT64)
