"""Compiles the routines that sanitized kernels call, and gives them raw memory to work on."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Protocol, TypeVar, cast

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.ccallback import CFunc
from numba.extending import intrinsic, register_jitable

from simtemu.codegen.code import Code
from simtemu.codegen.lanes import Lanes
from simtemu.codegen.records import Record
from simtemu.ir.types import INT64
from simtemu.tools.sanitizer import layout

_Function = TypeVar("_Function", bound=Callable[..., object])
_OPTIONS = {"_nrt": False, "error_model": "numpy", "forceinline": False}


class Fields(Protocol):
    """A record of `layout` as Numba code sees it: each field is an integer attribute."""

    def __getattr__(self, name: str) -> int: ...
    def __setattr__(self, name: str, value: int) -> None: ...


def native(function: _Function) -> _Function:
    """A routine that only compiled code calls."""
    return cast(_Function, register_jitable(**_OPTIONS)(function))


def inlined(function: _Function) -> _Function:
    """A native routine on a hot path, which LLVM would find too large to inline."""
    return cast(_Function, register_jitable(**_OPTIONS | {"forceinline": True})(function))


def recursive(function: _Function) -> _Function:
    """A native routine that calls itself, which Numba allows only of a dispatcher."""
    return cast(_Function, numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function))


def _intrinsic(result: types.Type, emit: Callable[..., ir.Value]) -> object:
    """A function of one word for Numba code. `emit` takes Numba's context, the builder and the word."""

    def generate(context: BaseContext, builder: ir.IRBuilder, _: object, words: list[ir.Value]) -> ir.Value:
        return emit(context, builder, words[0])

    return intrinsic(lambda typing_context, word: (result(types.int64), generate))


def _address_as(pointer: types.Type) -> object:
    return _intrinsic(
        pointer, lambda context, builder, word: builder.inttoptr(word, context.get_value_type(pointer))
    )


def _array_at(element: types.Type) -> Callable[[int], list[int]]:
    return cast(Callable[[int], list[int]], _address_as(types.CPointer(element)))


def record_at(record: type[Record]) -> Callable[[int], Fields]:
    return cast(Callable[[int], Fields], _address_as(numba.from_dtype(record.numpy_dtype())))


words, bytes_at = map(_array_at, (types.int64, types.uint8))
state_at, shadow_at, block_at = map(record_at, (layout.SanitizerState, layout.Shadow, layout.BlockClock))
access_at, note_at = map(record_at, (layout.WarpAccess, layout.Note))
link_at, release_at, join_at = map(record_at, (layout.ChainLink, layout.Release, layout.Join))
line_at, logged_at = map(record_at, (layout.ShadowLine, layout.LoggedRead))
lowest_lane = cast(
    Callable[[int], int],
    _intrinsic(types.int64, lambda _, builder, lanes: builder.cttz(lanes, ir.Constant(ir.IntType(1), 0))),
)


@intrinsic
def _call(typing_context: object, target: types.Type, arguments: types.Type) -> object:
    def generate(_: object, builder: ir.IRBuilder, signature: object, values: list[ir.Value]) -> ir.Value:
        word = ir.IntType(64)
        given = [
            builder.ptrtoint(each, word) if each.type.is_pointer else builder.zext(each, word)
            for each in cgutils.unpack_tuple(builder, values[1])
        ]
        function = ir.FunctionType(word, [word] * len(given))
        return builder.call(builder.inttoptr(values[0], function.as_pointer()), given)

    return types.int64(types.int64, arguments), generate


call = cast(Callable[[int, tuple[int | Fields, ...]], int], _call)
"""Calls a routine by its `address`. Numba optimises a callee again within each caller, which takes too long
for large ones."""


def vectorized(emit: Callable[..., Lanes]) -> Callable[..., int]:
    """Lets Numba code call a routine written over `Lanes`, from a `WarpAccess` and words to a word."""

    def generate(_: object, builder: ir.IRBuilder, signature: object, values: list[ir.Value]) -> ir.Value:
        code = Code(builder)
        access, *others = (Lanes(code, word, INT64) for word in cgutils.unpack_tuple(builder, values[0]))
        return emit(layout.WarpAccess.of(access), *others).to(INT64).value

    signature = types.int64(types.UniTuple(types.int64, emit.__code__.co_argcount))
    routine = intrinsic(lambda typing_context, words: (signature, generate))
    return native(lambda *words: routine(words))


def address(name: str, package: str = __package__) -> int:
    """The C address of "module.function" in a package, which takes words and may return one."""
    return int(_entry(f"{package}.{name}").address)


@cache
def _entry(name: str) -> CFunc:
    module, function_name = name.rsplit(".", 1)
    function = getattr(import_module(module), function_name)
    result = types.void if function.__annotations__["return"] == "None" else types.int64
    signature = result(*[types.int64] * function.__code__.co_argcount)
    # Numba notices edits only to the file of the function that it caches, but the name is in its key.
    function.__qualname__ = f"{function_name}_{_source_digest()}"
    try:
        return numba.cfunc(signature, cache=True, **_OPTIONS)(function)
    except (RuntimeError, OSError):  # No folder can hold the cache.
        return numba.cfunc(signature, **_OPTIONS)(function)


@cache
def _source_digest() -> str:
    paths = sorted(Path(layout.__file__).parent.rglob("*.py"))
    sources = (path.read_bytes() for path in paths if "native" in path.parts[-2:] or path.stem == "layout")
    return hashlib.sha256(b"".join(sources)).hexdigest()[:12]
