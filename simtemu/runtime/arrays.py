"""NumPy arrays and torch tensors, as raw memory with a dtype's name."""

from __future__ import annotations

import ctypes
import sys
from functools import cache
from typing import TYPE_CHECKING, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import NDArray

from simtemu.ir import types as t
from simtemu.ir.types import DType

if TYPE_CHECKING:
    import torch

HostArray: TypeAlias = "NDArray[np.generic] | torch.Tensor"

_pointer_at = ctypes.c_void_p.from_address

# The host dtypes that each device dtype accepts, by the names that NumPy, ml_dtypes and torch share.
# The first is the default, and the others are reinterpreted as raw bits.
STORAGE: dict[DType, tuple[str, ...]] = {
    t.BOOL: ("bool",),
    t.INT8: ("int8",),
    t.INT16: ("int16", "uint16"),
    t.INT32: ("int32",),
    t.INT64: ("int64",),
    t.UINT8: ("uint8",),
    t.UINT16: ("uint16", "int16"),
    t.UINT32: ("uint32", "int32"),
    t.UINT64: ("uint64",),
    t.FP16: ("float16",),
    t.BF16: ("bfloat16",),
    t.FP32: ("float32",),
    t.FP8E4M3FN: ("float8_e4m3fn", "uint8"),
    t.FP8E5M2: ("float8_e5m2", "uint8"),
    t.FP8E8M0: ("float8_e8m0fnu", "uint8"),
    t.HF8: ("uint8", "hifloat8"),
    t.FP4E2M1: ("uint8", "float4_e2m1fn_x2"),
    **dict.fromkeys((t.FP4E1M2, t.FP4, t.HF4, t.INT4, t.UINT4), ("uint8",)),
}


@cache
def numpy_dtype(dtype: DType) -> np.dtype[np.generic]:
    """The NumPy dtype with one value per element. A format that NumPy lacks is held as its uint8 codes."""
    name = "float4_e2m1fn" if dtype is t.FP4E2M1 else STORAGE[dtype][0]
    if name in np.sctypeDict:
        return np.dtype(name)
    import ml_dtypes

    found: np.dtype[np.generic] = np.dtype(getattr(ml_dtypes, name))
    return found


def storage_name(dtype: np.dtype[np.generic] | torch.dtype) -> str:
    return dtype.name if isinstance(dtype, np.dtype) else str(dtype).removeprefix("torch.")


def is_torch_tensor(value: object) -> TypeGuard[torch.Tensor]:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def address_of(array: NDArray[np.generic]) -> int:
    """`array.ctypes.data`, but quickly: NumPy's C ABI keeps the address just after the object's header."""
    return _pointer_at(id(array) + object.__basicsize__).value or 0
