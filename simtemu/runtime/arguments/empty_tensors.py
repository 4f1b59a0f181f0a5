"""The "npu" storages that `torch.empty` and its like made, and which of their bytes have been written since.

They are recorded whether or not the sanitizer is on, since a tensor may be older than its `with` block.
A write that cannot be followed byte by byte ends the record: all of that storage then counts as defined.
"""

from __future__ import annotations

import ctypes
import itertools
import sys
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from simtemu.runtime.arrays import is_torch_tensor

if TYPE_CHECKING:
    import torch

_MARGIN = 1024
"""Spare bytes at both ends of a map, which a vector access to it may reach."""
_CANARY_BYTES = 4
_canaries = itertools.count(0x5B1D83E7, 0x2C9F46D3)


class EmptyStorage:
    """torch builds `zeros`, `.to` and the rest on `empty`, and fills the result where Python cannot see it.

    So a new storage gets a canary in its first bytes. If that is gone at the first look, it was filled.
    """

    def __init__(self, storage: torch.UntypedStorage) -> None:
        self.start: int = storage.data_ptr()
        self.size: int = storage.nbytes()
        self._canary: bytes | None = (next(_canaries) % (1 << 32)).to_bytes(_CANARY_BYTES, "little")
        ctypes.memmove(self.start, self._canary, _CANARY_BYTES)

    def describes(self, storage: torch.UntypedStorage) -> bool:
        if (storage.data_ptr(), storage.nbytes()) != (self.start, self.size):
            return False
        canary, self._canary = self._canary, None
        return canary is None or ctypes.string_at(self.start, _CANARY_BYTES) == canary

    @cached_property
    def written(self) -> NDArray[np.uint8]:
        """1 for each byte that has been written. Only the pages that are touched take memory."""
        return np.zeros(self.size + 2 * _MARGIN, np.uint8)[_MARGIN:-_MARGIN]


storages: WeakKeyDictionary[torch.UntypedStorage, EmptyStorage] = WeakKeyDictionary()


def _storage_of(value: object) -> torch.UntypedStorage | None:
    if not is_torch_tensor(value):
        return None
    torch = sys.modules["torch"]
    with torch._C.DisableTorchFunctionSubclass():
        return value.untyped_storage() if torch._C._has_storage(value) else None


def add(tensor: torch.Tensor) -> None:
    storage = _storage_of(tensor)
    if storage is not None and storage.device.type == "cpu" and storage.nbytes() >= _CANARY_BYTES:
        storages[storage] = EmptyStorage(storage)


def find(value: object) -> EmptyStorage | None:
    storage = _storage_of(value) if storages else None
    if storage is None or (empty := storages.get(storage)) is None:
        return None
    if not empty.describes(storage):
        storages.pop(storage, None)
        return None
    return empty


def forget(values: Iterable[object]) -> None:
    for value in values:
        if (storage := _storage_of(value)) is not None:
            storages.pop(storage, None)


def note_write(tensor: torch.Tensor) -> None:
    """The host is about to write every element of this view."""
    if (empty := find(tensor)) is None:
        return
    if tensor.nbytes >= empty.size:
        forget([tensor])
    elif tensor.numel():
        size = tensor.itemsize
        first = empty.written[tensor.storage_offset() * size :]
        as_strided(first, (*tensor.shape, size), (*(step * size for step in tensor.stride()), 1))[...] = 1
