"""The register types of the C API, as Python objects."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, SupportsIndex, TypeGuard  # noqa: TID251

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from simtemu.ir import types as t
from simtemu.ir.types import DType
from simtemu.numerics.registers.masks import REGISTER_BYTES
from simtemu.runtime.arrays import numpy_dtype


class Register:
    """A vector register of 256 bytes. Each subclass is one C type, which gives the lanes their dtype."""

    __slots__ = ("_address", "_bytes")
    _dtype: ClassVar[DType]
    _storage: ClassVar[np.dtype[np.generic]]
    _indexed: ClassVar[np.dtype[np.generic]]
    """The type of `register[i]`. Numba has no floats under 32 bits, so those lanes are indexed as bits."""

    def __init__(self, other: Register | None = None, /) -> None:
        if other is None:
            self._hold(np.zeros(REGISTER_BYTES, np.uint8))
        else:
            check_view(type(self), type(other))
            self._hold(other._bytes)

    def _hold(self, lanes: NDArray[np.generic]) -> None:
        self._bytes = lanes.view(np.uint8)
        self._address = lanes.ctypes.data

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[np.generic]:
        lanes = self._bytes.view(self._storage)
        return np.array(lanes, dtype) if copy else np.asarray(lanes, dtype)

    def __len__(self) -> int:
        return REGISTER_BYTES // self._dtype.size

    def __getitem__(self, lane: SupportsIndex | slice) -> Any:  # noqa: ANN401 (a scalar or an array, as in NumPy)
        return self._bytes.view(self._indexed)[lane]

    def __setitem__(self, lane: SupportsIndex | slice, value: ArrayLike) -> None:
        self._bytes.view(self._indexed)[lane] = value

    def __reduce__(self) -> tuple[Callable[..., Register], tuple[type[Register], NDArray[np.uint8]]]:
        # A copy must not keep the address of the original.
        return over, (type(self), self._bytes.copy())

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {np.array2string(np.asarray(self), threshold=16)}>"


def over(kind: type[Register], lanes: NDArray[np.generic]) -> Register:
    """A register that shares the memory of `lanes`."""
    register = kind.__new__(kind)
    register._hold(lanes)
    return register


def is_register(kind: object) -> TypeGuard[type[Register]]:
    return isinstance(kind, type) and issubclass(kind, Register)


def check_view(kind: type[Register], other: object) -> None:
    if not is_register(other) or (kind is MASK) != (other is MASK):
        wanted = "a vector_bool" if kind is MASK else "a register that is not a mask"
        raise TypeError(
            f"{kind.__name__}() takes nothing, or {wanted}, not {getattr(other, '__name__', other)}"
        )


def _define(name: str, dtype: DType, storage: DTypeLike | None = None, holds: str = "") -> type[Register]:
    storage = np.dtype(storage or numpy_dtype(dtype))
    doc = (
        f"A register of {holds or f'{REGISTER_BYTES // dtype.size} {dtype} lanes'}.\n\n"
        f"`{name}()` is zeroed. `{name}(register)` is the same bytes, not a copy.\n"
        f"`np.asarray(register)` is a writable view, as {storage}."
    )
    indexed = storage if storage.kind in "biu" or dtype is t.FP32 else np.dtype(f"u{storage.itemsize}")
    members = {"_dtype": dtype, "_storage": storage, "_indexed": indexed, "__slots__": ()}
    return type(name, (Register,), {**members, "__doc__": doc, "__module__": "simtemu.asc"})


MASK = _define("vector_bool", t.UINT8, np.bool_, "256 flags, one for each byte of another register")
TYPES = {
    kind._dtype: kind
    for kind in (
        _define("vector_float", t.FP32),
        _define("vector_half", t.FP16),
        _define("vector_bfloat16_t", t.BF16),
        _define("vector_fp8_e4m3fn_t", t.FP8E4M3FN),
        _define("vector_fp8_e5m2_t", t.FP8E5M2),
        _define("vector_fp8_e8m0_t", t.FP8E8M0),
        _define("vector_hifloat8_t", t.HF8),
        _define("vector_fp4x2_e2m1_t", t.FP4E2M1, np.uint8, "256 pairs of FP4E2M1"),
        _define("vector_fp4x2_e1m2_t", t.FP4E1M2, np.uint8, "256 pairs of FP4E1M2"),
        *(_define(f"vector_{dtype.name.lower()}_t", dtype) for dtype in t.INTEGERS),
    )
}
