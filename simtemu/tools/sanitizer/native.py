"""Compiles the routines that sanitized kernels call, and gives them raw memory to work on."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic, register_jitable

from simtemu.tools.sanitizer import layout

Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS = {"_nrt": False, "error_model": "numpy"}


def native(function: Function) -> Function:
    """A routine that only compiled code calls."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def recursive(function: Function) -> Function:
    """A native routine that calls itself, which Numba allows only of a dispatcher."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function))


def _address_as(pointer: types.Type) -> Any:
    @intrinsic
    def at(typing_context: Any, address: types.Type) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], context.get_value_type(pointer))

        return pointer(types.int64), emit

    return at


def _record_at(record: np.dtype[Any]) -> Any:
    return _address_as(numba.from_dtype(record))


words, bytes_at = (_address_as(types.CPointer(element)) for element in (types.int64, types.uint8))
state_at, shadow_at, block_at = map(_record_at, (layout.STATE, layout.SHADOW, layout.BLOCK))
access_at, note_at = map(_record_at, (layout.ACCESS, layout.NOTE))
link_at, release_at = map(_record_at, (layout.LINK, layout.RELEASE))


@intrinsic
def lowest_lane(typing_context: Any, lanes: types.Type) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, False))

    return types.int64(types.int64), emit


def address(name: str) -> int:
    """The C address of "module.function" in this package, which takes words and returns nothing."""
    return int(_entry(name).address)


@cache
def _entry(name: str) -> Any:
    module, function_name = name.split(".")
    function = getattr(import_module(f"{__package__}.{module}"), function_name)
    signature = types.void(*[types.int64] * function.__code__.co_argcount)
    # Numba notices edits only to the file of the function that it caches, but the name is in its key.
    function.__qualname__ = f"{function_name}_{_source_digest()}"
    try:
        return numba.cfunc(signature, cache=True, **_OPTIONS)(function)
    except (RuntimeError, OSError):  # No folder can hold the cache.
        return numba.cfunc(signature, **_OPTIONS)(function)


@cache
def _source_digest() -> str:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(b"".join(sources)).hexdigest()[:12]
