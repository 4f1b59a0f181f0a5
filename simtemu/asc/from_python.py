"""Calls from plain Python. Each runs a small native routine, which all calls of one shape share."""

from __future__ import annotations

import ctypes
import inspect
from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
from llvmlite import ir

from simtemu.asc.calls import Array, ArrayKind, Call, Form, Kind, Problem, Slot
from simtemu.asc.registers import Register, is_register
from simtemu.ir.types import BOOL, FP32, FP64, INT64, UINT64, DType, integer
from simtemu.numerics.code import Code, Pointer
from simtemu.numerics.lanes import Lanes, llvm_type
from simtemu.runtime import jit

_SMALL_FLOATS = (ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2)


def function_for(call: Call) -> Callable[..., Any]:
    """The function that users call, with a name, signature and docstring for `help()`."""

    def function(*arguments: Any) -> Any:
        kinds: tuple[Any, ...] = tuple(map(_kind, arguments))
        form, routine, defaults = _prepared(call, kinds)
        made = [form.makes()] if form.makes else []
        word = routine(*_words((*arguments, *made)), *defaults)
        if form.gives is Problem:
            if word:
                error, message = Problem(word).error(call.name)
                raise error(message)
        elif form.gives:
            made.append(_result(word, form))
        return tuple(made) if len(made) > 1 else made[0] if made else None

    forms = "\n".join(
        f"    {f'{form.makes.__name__} = ' if form.makes and not form.gives else ''}"
        f"{call.name}({', '.join(form.parameters)})"
        for form in call.forms
    )
    function.__name__ = function.__qualname__ = call.name
    function.__module__ = "simtemu.asc"
    function.__doc__ = f"{call.doc}\n\nForms:\n{forms}" if len(call.forms) > 1 else call.doc
    function.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in call.forms[0].parameters]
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
def _element_name(dtype: np.dtype[Any]) -> str:
    return dtype.name if dtype.isnative else f"byte-swapped {dtype.name}"


@cache
def _prepared(call: Call, kinds: tuple[Any, ...]) -> tuple[Form, Callable[..., int], list[int]]:
    form = call.form_for(kinds)
    operands = dict(zip(form.parameters, kinds, strict=True)) | ({"dst": form.makes} if form.makes else {})
    defaults = {name: int(value) for name, value in call.defaults.items() if name not in operands}
    operands |= dict.fromkeys(defaults, INT64)
    shape: tuple[Any, ...] = tuple(
        (name, INT64 if _is_tag(kind) else kind) for name, kind in operands.items()
    )
    return form, _compiled(call.emit, tuple(call.options.items()), shape), list(defaults.values())


def _is_tag(kind: Kind) -> bool:
    return isinstance(kind, type) and issubclass(kind, IntEnum)


# A routine takes each argument as one or two 64-bit words, and returns one.


def _words(values: tuple[Any, ...]) -> Iterator[int | float]:
    for value in values:
        match value:
            case Register():
                yield value._address
            case np.ndarray():
                yield from (value.ctypes.data, len(value))
            case tuple():
                yield from _words(value)
            case _:
                yield int(value) if isinstance(value, int | np.integer | np.bool_) else float(value)


def _word_types(kind: Kind) -> list[DType]:
    if isinstance(kind, tuple):
        return [word for item in kind for word in _word_types(item)]
    return [INT64, INT64] if isinstance(kind, ArrayKind) else [FP64 if kind is FP64 else INT64]


def _operand(kind: Kind, words: Iterator[Lanes]) -> object:
    if isinstance(kind, tuple):
        return tuple(_operand(item, words) for item in kind)
    if isinstance(kind, ArrayKind):
        return Array(Pointer.at(next(words)), next(words), kind.itemsize)
    if is_register(kind):
        return Slot(Pointer.at(next(words)), kind._dtype)
    assert isinstance(kind, DType)
    return next(words).to(kind)


def _result(word: int, form: Form) -> Any:
    if isinstance(form.gives, tuple):
        return tuple(np.array([word], np.int64).view(np.float32 if form.gives[0] is FP32 else np.uint16)[:2])
    if isinstance(form.gives, type):
        return form.gives(word)
    return bool(word) if form.gives is BOOL else word


@cache
def _compiled(
    emit: Callable[..., Lanes | None],
    options: tuple[tuple[str, Any], ...],
    shape: tuple[tuple[str, Any], ...],
) -> Callable[..., int]:
    word_types = _word_types(tuple(kind for _, kind in shape))

    def build(name: str) -> tuple[ir.Module, None]:
        module = ir.Module()
        code = Code.define(module, name, llvm_type(INT64), [llvm_type(dtype) for dtype in word_types])
        code.owns_float_mode = False
        words = (Lanes(code, *word) for word in zip(code.builder.function.args, word_types, strict=True))
        result = emit(code, **{name: _operand(kind, words) for name, kind in shape}, **dict(options))
        code.finish(code.lanes(0, INT64) if result is None else _as_word(result))
        return module, None

    native = jit.load(repr((emit.__module__, emit.__name__, options, shape)), build)
    c_types = [ctypes.c_double if dtype is FP64 else ctypes.c_int64 for dtype in word_types]
    return ctypes.PYFUNCTYPE(ctypes.c_int64, *c_types)(native.address)


def _as_word(result: Lanes) -> Lanes:
    return (result.view(integer(result.dtype.bits * result.width)) if result.width > 1 else result).to(INT64)
