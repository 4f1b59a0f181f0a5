"""`pl.jit` and `pl.vector_function`. They check their options, and leave the body for the first launch."""

from __future__ import annotations

import inspect
import sys
import warnings
from collections.abc import Callable
from typing import TypeVar, overload

from simtemu.errors import (
    InvalidArgument,
    InvalidShape,
    InvalidType,
    InvalidVal,
    NotSupported,
    OutOfRange,
    PyptoProError,
)
from simtemu.frontend import hints
from simtemu.frontend.functions import DeviceFunction
from simtemu.frontend.hints import Unit
from simtemu.frontend.python.source import Source, caller_location
from simtemu.ir.enums import NpuArch
from simtemu.ir.types import MAX_THREADS
from simtemu.runtime.arguments.selectors import DataTypes, TilingKey
from simtemu.runtime.kernel import Kernel
from simtemu.runtime.tooling import Tool

Function = Callable[..., object]
_Made = TypeVar("_Made")
_Function = TypeVar("_Function", bound=Function)

_ARCHS = {"3510": NpuArch.DAV_3510, "9201": NpuArch.DAV_9201, "2201": NpuArch.DAV_2201}
_OLD_ARCHS = {"a5": "3510", "a6": "9201", "a2": "2201", "a3": "2201"}
_MAX_THREADS_HINT = "give the most threads that one block may have, as in max_threads=256"
_WITHOUT_EFFECT = ("auto_mutex", "name", "compile_timeout", "pipeline", "sk_cap", "sanitizer", "schedmode")


def _here(kind: type[PyptoProError], message: str, hint: str) -> PyptoProError:
    return kind(message, hint, caller_location(sys._getframe()))


def _check_max_threads(max_threads: object, wrong_type: type[PyptoProError]) -> None:
    if isinstance(max_threads, bool) or not isinstance(max_threads, int):
        raise _here(wrong_type, f"max_threads must be an int, not {max_threads!r}", _MAX_THREADS_HINT)
    if not 1 <= max_threads <= MAX_THREADS:
        raise _here(
            OutOfRange,
            f"max_threads must be in 1..{MAX_THREADS}, not {max_threads}",
            "it is for one block: for more threads, launch more blocks",
        )


def _arch(arch: object) -> NpuArch:
    if arch is None or isinstance(arch, NpuArch):
        return arch or NpuArch.DAV_3510
    spelled = arch.lower() if isinstance(arch, str) else ""
    if spelled in _OLD_ARCHS:
        warnings.warn(
            f"arch={arch!r} is now spelled {_OLD_ARCHS[spelled]!r}", DeprecationWarning, stacklevel=3
        )
        spelled = _OLD_ARCHS[spelled]
    if spelled not in _ARCHS:
        raise _here(InvalidVal, f"unknown arch {arch!r}", 'the Ascend 950 is "3510"')
    return _ARCHS[spelled]


def _check_dimensions(source: Source, parameters: list[str]) -> None:
    """A bad dimension fails at decoration even in a quoted annotation. Other errors wait for the launch."""
    for name in parameters:
        try:
            source.annotation(name, {})
        except InvalidShape:
            raise
        except PyptoProError:
            pass


def _decorator(
    function: Function | None, make: Callable[[Source], _Made]
) -> _Made | Callable[[Function], _Made]:
    """Implements both `@decorator` and `@decorator(...)`. `Source` gets the frame that runs the `def`."""
    if function is not None:
        return make(Source(function, sys._getframe(2)))
    return lambda function: make(Source(function, sys._getframe(1)))


@overload
def jit(function: Function, /) -> Kernel: ...
@overload
def jit(
    *,
    mode: str | None = None,
    max_threads: int | None = None,
    arch: str | NpuArch | None = None,
    tiling_key: type | None = None,
    datatype: dict[str, str] | None = None,
    **others: object,
) -> Callable[[Function], Kernel]: ...
def jit(
    function: Function | None = None,
    /,
    *,
    mode: str | None = None,
    max_threads: int | None = None,
    arch: str | NpuArch | None = None,
    tiling_key: type | None = None,
    datatype: dict[str, str] | None = None,
    **others: object,
) -> Kernel | Callable[[Function], Kernel]:
    """Make a kernel, which the host launches.

    By default it is an outer kernel, whose body runs once for each block: `kernel[blocks](...)`. With
    `mode="simt"` and `max_threads`, its body is one thread: `kernel[grid, block](...)`. `auto_mutex`, `name`,
    `compile_timeout`, `pipeline`, `sk_cap`, `sanitizer` and `schedmode` are accepted, and change no result.
    """
    if unknown := [keyword for keyword in others if keyword not in _WITHOUT_EFFECT]:
        hint = hints.did_you_mean(unknown[0], [*inspect.getfullargspec(jit).kwonlyargs, *_WITHOUT_EFFECT])
        raise _here(InvalidArgument, f"pl.jit() has no keyword `{unknown[0]}`", hint or "see help(pl.jit)")
    if mode == "aicpu_kernel":
        raise _here(
            NotSupported,
            'mode="aicpu_kernel" is not supported by simtemu',
            "it emulates only the vector cores",
        )
    if mode not in (None, "simd", "simt"):
        raise _here(InvalidArgument, f"pl.jit() has no mode {mode!r}", 'it has "simd" and "simt"')
    chip = _arch(arch)
    if mode == "simt":
        if max_threads is None:
            raise _here(InvalidArgument, 'pl.jit(mode="simt") needs max_threads', _MAX_THREADS_HINT)
        _check_max_threads(max_threads, InvalidType)
        extras = {"tiling_key": tiling_key, "datatype": datatype, "pipeline": others.get("pipeline")}
        extras |= {
            "sanitizer": others.get("sanitizer") or None,
            "arch": None if chip is NpuArch.DAV_3510 else chip,
        }
        if refused := [keyword for keyword, value in extras.items() if value is not None]:
            raise _here(
                NotSupported, f'pl.jit(mode="simt") does not support this `{refused[0]}`', "leave it out"
            )
    elif max_threads is not None:
        raise _here(
            NotSupported, "an outer kernel has no max_threads", 'add mode="simt" if its body is a thread'
        )

    def make(source: Source) -> Kernel:
        parameters = list(inspect.signature(source.function).parameters)
        _check_dimensions(source, parameters)
        key = None if tiling_key is None else TilingKey(tiling_key)
        return Kernel(
            source,
            max_threads,
            chip,
            key,
            None if datatype is None else DataTypes(datatype, parameters),
            auto_mutex=mode != "simt" and bool(others.get("auto_mutex", True)),
            is_pipelined=others.get("pipeline") is not None,
            debugger=_debugger,
        )

    return _decorator(function, make)


def _debugger() -> Tool:
    from simtemu.tools.debugger.stepping import Debugger  # Few kernels need it.

    return Debugger()


@overload
def vector_function(function: Function, /) -> DeviceFunction: ...
@overload
def vector_function(*, mode: str, max_threads: int | None = None) -> Callable[[Function], DeviceFunction]: ...
def vector_function(
    function: Function | None = None, /, *, mode: str | None = None, max_threads: int | None = None
) -> DeviceFunction | Callable[[Function], DeviceFunction]:
    """Make a function that kernels call.

    Bare, it works on vector registers with `vf.*`. With `mode="simt"` it is one thread's code: an outer
    kernel launches it as `function[threads](...)` if it has `max_threads`, and else SIMT code calls it.
    """
    if mode not in (None, "simd", "simt"):
        raise _here(InvalidVal, f"pl.vector_function() has no mode {mode!r}", 'it has "simt"')
    if max_threads is not None:
        if mode != "simt":
            raise _here(InvalidVal, 'max_threads needs mode="simt"', "add it, or leave max_threads out")
        _check_max_threads(max_threads, InvalidVal)
    if function is None and mode is None:
        raise _here(
            NotSupported, "pl.vector_function() needs a mode", "for registers, leave the parentheses out"
        )
    unit = Unit.SIMT if mode == "simt" else Unit.SIMD
    return _decorator(function, lambda source: DeviceFunction(source, unit, max_threads))


def simt_function(
    function: Function | None = None, /, *, max_threads: int | None = None
) -> DeviceFunction | Callable[[Function], DeviceFunction]:
    """The older spelling of `pl.vector_function(mode="simt")`."""
    if max_threads is not None:
        _check_max_threads(max_threads, InvalidVal)
    return _decorator(function, lambda source: DeviceFunction(source, Unit.SIMT, max_threads))


def inline(function: _Function) -> _Function:
    """Deprecated, and changes nothing: every undecorated function is inlined."""
    return function
