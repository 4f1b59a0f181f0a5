"""The device's conversions outside kernels: on whole arrays, and on scalars in users' Numba code."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache
from typing import Any  # noqa: TID251

import numba
import numpy as np
from llvmlite import ir
from numba.core.base import BaseContext
from numba.core.errors import TypingError
from numba.core.registry import CPUDispatcher
from numba.core.typing import Context, Signature
from numba.extending import intrinsic
from numpy.typing import ArrayLike, NDArray

from simtemu.codegen.code import Code
from simtemu.codegen.lanes import Lanes
from simtemu.errors import InvalidShape, InvalidType, InvalidVal, NotSupported
from simtemu.frontend import hints
from simtemu.frontend.emitter import Emitter
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir import types as t
from simtemu.ir.conversions import SCALAR_CASTS, SMALL_FLOAT_CASTS, advice, mode_name
from simtemu.ir.enums import RoundMode, VFRoundMode
from simtemu.ir.types import DType
from simtemu.numerics import casts
from simtemu.numerics import operations as ops
from simtemu.runtime.arrays import STORAGE, HostArray, is_torch_tensor, numpy_dtype, storage_name
from simtemu.runtime.launcher import Executable

Mode = RoundMode | VFRoundMode | None

_CASTS = SCALAR_CASTS | SMALL_FLOAT_CASTS
_NO_OUT = "without `out`, the result is a new array"
_SHORTEST_BLOCK = 1 << 17
_SOURCES = {STORAGE[dtype][0]: dtype for dtype in (*t.FLOATS, *t.INTEGERS, t.FP8E4M3FN, t.FP8E5M2, t.FP8E8M0)}
_SOURCES |= {"float4_e2m1fn": t.FP4E2M1, "float4_e1m2": t.FP4E1M2, "hifloat8": t.HF8, "bool": t.BOOL}


def _checked_mode(caller: str, source: DType, dtype: DType, mode: Mode, may_be_codes: bool = False) -> str:
    """The name of the rounding mode. `may_be_codes` says that `source` was inferred from an array's dtype."""
    for each in (source, dtype):
        if not isinstance(each, DType):
            raise InvalidType(
                f"{caller}() takes dtypes such as pl.DT_FP16, not {each!r}",
                "`import simtemu.language as pl` has them",
            )
    if not (mode is None or isinstance(mode, RoundMode | VFRoundMode)):
        raise InvalidType(
            f"`mode` must be a pl.RoundMode or a pl.VFRoundMode, not {mode!r}", hints.members(RoundMode)
        )
    name = mode_name(mode) if mode is not None else "NONE"
    if name == "NONE" and (source, dtype) in SMALL_FLOAT_CASTS:
        return SMALL_FLOAT_CASTS[source, dtype][0]
    if name not in _CASTS.get((source, dtype), ()):
        hint = advice(source, dtype, _CASTS, clamp="give that step saturate=True")
        if may_be_codes and (formats := _formats_held_as(source, dtype)):
            choices = " or ".join(f"source={each!r}" for each in formats)
            hint = f"if the array holds a float format's codes, pass {choices}. If it holds integers, {hint}"
        raise NotSupported(f"{caller}() does not support {source} to {dtype} with CAST_{name}", hint)
    return name


def _formats_held_as(storage: DType, dtype: DType) -> list[DType]:
    """The float formats whose codes an array of `storage` can hold, and which convert to `dtype`."""
    formats = [a for a, b in _CASTS if b is dtype and a is not b and not a.is_integer]
    return [each for each in formats if storage.is_integer and each.size == storage.size]


def cast(
    array: ArrayLike | HostArray,
    dtype: DType,
    mode: Mode = None,
    *,
    saturate: bool = False,
    source: DType | None = None,
    out: HostArray | None = None,
) -> Any:  # noqa: ANN401 (an array or a tensor, like `array`; torch is optional, so no overload can say so)
    """Convert each element of a NumPy array or a torch tensor as the device would.

    - `mode`: a `pl.RoundMode`, or a `pl.VFRoundMode`, which alone has CAST_HYBRID. By default it is
      CAST_NONE, or for an 8-bit or 4-bit float what `vf.astype` uses.
    - `saturate`: in a conversion to a float narrower than FP32, overflow gives the largest one, and NaN 0.
      From one integer type to another, a value is clamped instead of wrapping.
    - `source`: the format of an array that holds raw codes, such as HF8 in uint8.
    - `out`: an array of the same shape to write to, of the result's dtype or of its unsigned codes.

    The result has one element for each value. HF8 and FP4E1M2 come as uint8 codes.
    """
    values, held = _as_numpy(array)
    if source is None and held not in _SOURCES:
        hint = "convert it first, as with .astype(np.float32)"
        raise InvalidType(f"simtemu.cast() cannot take {held}, which the device does not have", hint)
    inferred = source is None
    source = _SOURCES[held] if source is None else source
    name = _checked_mode("simtemu.cast", source, dtype, mode, may_be_codes=inferred)
    if _SOURCES.get(held) is not source and held not in (f"uint{8 * source.size}", f"int{8 * source.size}"):
        raise InvalidType(f"an array of {held} cannot hold codes of {source}", f"use uint{8 * source.size}")

    result = _new_like(array, values.shape, dtype) if out is None else out
    target = _writable(result, values.shape, dtype)
    if not (values.dtype.isnative and values.flags.c_contiguous) or np.may_share_memory(values, target):
        values = values.astype(values.dtype.newbyteorder("="), order="C")
    dense = target if target.flags.c_contiguous else np.empty(target.shape, target.dtype)
    if values.size:
        share = max(_SHORTEST_BLOCK, -(-values.size // t.MAX_BLOCKS))
        words = [values.ctypes.data, dense.ctypes.data, values.size, share]
        _converter(source, dtype, name, bool(saturate)).launch(
            (-(-values.size // share), 1, 1), words, tools=()
        )
    if dense is not target:
        target[...] = dense
    return result


def _as_numpy(array: object) -> tuple[NDArray[np.generic], str]:
    """A NumPy view of the array's bytes, and the name of its element type."""
    if not is_torch_tensor(array):
        values = np.asarray(array)
        return values, storage_name(values.dtype)
    if not array.is_cpu or array.is_sparse:
        raise InvalidType("simtemu.cast() takes dense tensors in CPU memory", "copy it into one")
    torch = sys.modules["torch"]
    plain = array.detach().as_subclass(torch.Tensor).resolve_neg()
    return plain.view(getattr(torch, f"int{min(8 * array.itemsize, 64)}")).numpy(), storage_name(array.dtype)


def _new_like(array: object, shape: tuple[int, ...], dtype: DType) -> HostArray:
    if is_torch_tensor(array):
        return array.new_empty(shape, dtype=getattr(sys.modules["torch"], STORAGE[dtype][0]))
    return np.empty(shape, numpy_dtype(dtype))


def _writable(out: HostArray, shape: tuple[int, ...], dtype: DType) -> NDArray[np.generic]:
    if not (isinstance(out, np.ndarray) or is_torch_tensor(out)):
        raise InvalidType(
            f"`out` must be a NumPy array or a torch tensor, not a {type(out).__name__}", _NO_OUT
        )
    target, held = _as_numpy(out)
    if (_SOURCES.get(held) is not dtype and held != f"uint{8 * dtype.size}") or not target.dtype.isnative:
        raise InvalidType(f"`out` holds {out.dtype}, but the result is {dtype}", _NO_OUT)
    if target.shape != shape:
        raise InvalidShape(f"`out` has shape {target.shape}, but the result has {shape}", _NO_OUT)
    if not target.flags.writeable:
        raise InvalidVal("`out` is read-only", _NO_OUT)
    return target


@cache
def _converter(source: DType, dtype: DType, mode: str, saturate: bool) -> Executable:
    """A kernel in which each block converts its share of the elements."""
    b = Emitter(n.NOWHERE)
    values, results, size, share = (n.Argument(t.INT64, word) for word in range(4))
    first = b.multiply(b.index(n.BLOCK), share)
    count = b.compute(ops.MINIMUM, share, b.subtract(size, first))
    # The main loop covers whole warps, so that the lowering can prove that no lane is masked.
    whole_warps = b.compute(ops.BIT_AND, count, -t.WARP_SIZE)
    for start, length in (
        (first, whole_warps),
        (b.add(first, whole_warps), b.compute(ops.MODULO, count, t.WARP_SIZE)),
    ):
        with b.repeat(length, vectorized=length is whole_warps) as index:
            offset = b.add(start, index)
            value = b.load(n.Buffer("array", spaces.GM, source, values, size), offset)
            result = b.apply(casts.scalar_cast, dtype, value, dtype=dtype, mode=mode, saturate=saturate)
            b.store(n.Buffer("out", spaces.GM, dtype, results, size), offset, result)
    return Executable(b.program("simtemu.cast"), {})


def scalar_cast(source: DType, dtype: DType, mode: Mode = None, *, saturate: bool = False) -> CPUDispatcher:
    """A nopython function that converts one value. Call it from Python, or from your own `@numba.njit` code.

    `mode` and `saturate` are as in `cast`. Numba has no floats narrower than FP32, so those are passed and
    returned as their bits: uint16 or uint8.
    """
    return _scalar_cast(
        source, dtype, _checked_mode("simtemu.scalar_cast", source, dtype, mode), bool(saturate)
    )


@cache
def _scalar_cast(source: DType, dtype: DType, mode: str, saturate: bool) -> CPUDispatcher:
    taken, given = _numba_type(source), _numba_type(dtype)

    @intrinsic
    def convert(_: Context, value: numba.types.Type) -> tuple[Signature, Callable[..., ir.Value]]:
        if not isinstance(
            value, numba.types.Integer | (numba.types.Float if source is t.FP32 else numba.types.Integer)
        ):
            raise TypingError(f"this cast takes {source} as {taken}, not {value}")

        def emit(
            context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: list[ir.Value]
        ) -> ir.Value:
            x = Lanes(Code(builder, owns_float_mode=False), arguments[0], source)
            return casts.scalar_cast(x, dtype, mode, saturate).value

        return given(taken), emit

    def routine(value: float) -> object:
        return convert(value)

    routine.__name__ = routine.__qualname__ = f"{source}_to_{dtype}_{mode}".lower()
    # This is what `numba.njit` builds. But under NUMBA_DISABLE_JIT that returns `routine` itself, and an
    # intrinsic cannot be called from Python.
    return CPUDispatcher(routine, targetoptions={"nopython": True, "nogil": True})


def _numba_type(dtype: DType) -> numba.types.Type:
    return getattr(
        numba.types, STORAGE[dtype][0] if dtype.is_integer or dtype is t.FP32 else f"uint{8 * dtype.size}"
    )
