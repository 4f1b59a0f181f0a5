"""Binds a tensor list: reads the addresses in its table, and finds the torch storage behind each."""

from __future__ import annotations

import ctypes
import gc
import sys
import weakref
from dataclasses import replace
from typing import TYPE_CHECKING

from simtemu.errors import InvalidVal
from simtemu.frontend.kernel import Annotation, KernelParameter
from simtemu.ir.types import INT64
from simtemu.runtime.arguments.binding import Binder

if TYPE_CHECKING:
    from torch import UntypedStorage

_known_storages: list[weakref.ref[UntypedStorage]] = []
"""What the last search of the heap found. A search is slow, so only an unknown address starts one."""


class _Size(int):
    """The size word of a listed tensor. It keeps the memory alive for as long as the launch has its words."""

    storage: UntypedStorage


class ListBinder(Binder[Annotation]):
    """Binds the table as `inner` does, and then appends the address and the size of each listed tensor."""

    def __init__(self, inner: Binder[Annotation]) -> None:
        super().__init__(inner.name, inner.annotation)
        # Two threads may both find that the parameter is a list.
        self._inner: Binder[Annotation] = inner._inner if isinstance(inner, ListBinder) else inner
        self._parameters: dict[tuple[KernelParameter, int], KernelParameter] = {}

    def bind(self, value: object, words: list[int]) -> KernelParameter:
        first = len(words)
        parameter = self._inner.bind(value, words)
        addresses = self._addresses(words[first], words[first + 1] // INT64.size) if words[first] else []
        sizes = _sizes(addresses)
        if any(address and not size for address, size in zip(addresses, sizes, strict=True)):
            _known_storages[:] = map(weakref.ref, _live_storages())
            sizes = _sizes(addresses)
        words += (word for pair in zip(addresses, sizes, strict=True) for word in pair)
        return self._parameters.setdefault(
            (parameter, len(addresses)), replace(parameter, listed=len(addresses))
        )

    def _addresses(self, start: int, length: int) -> list[int]:
        table = (ctypes.c_int64 * length).from_address(start)
        if length >= 2:
            (first, misalignment), count = divmod(table[0], INT64.size), table[1] >> 32
            if not misalignment and 2 <= first <= first + count <= length:
                return list(table[first : first + count])
        raise InvalidVal(
            f"the kernel reads `{self.name}` as a tensor list, but its first two words do not describe one",
            "build it with pypto_pro.runtime.list_tensor.make_list_tensor_desc",
        )


def _live_storages() -> set[UntypedStorage]:
    """The storages of all live torch tensors, found by a search of Python's objects.

    The table holds bare `data_ptr()` values, and torch has no way from an address to its storage. The only
    alternatives are to patch `data_ptr` on every tensor, or to leave listed tensors without bounds checks.
    """
    if not (torch := sys.modules.get("torch")):
        return set()
    # `isinstance` would read `__class__`, which wakes lazy proxies.
    tensors = [each for each in gc.get_objects() if issubclass(type(each), torch.Tensor)]
    with torch._C.DisableTorchFunction():
        storages = {each.untyped_storage() for each in tensors if torch._C._has_storage(each)}
    return {each for each in storages if each.device.type == "cpu" and _has_memory(each)}


def _has_memory(storage: UntypedStorage) -> bool:
    try:
        return bool(storage.data_ptr())
    except RuntimeError:  # The storage of a tensor that torch.compile or a wrapper subclass only simulates.
        return False


def _sizes(addresses: list[int]) -> list[int]:
    """The bytes from each address to the end of the known storage that holds it, or else 0."""
    storages = [storage for known in _known_storages if (storage := known()) is not None]
    spans = [(each.data_ptr(), each.data_ptr() + each.nbytes(), each) for each in storages]
    sizes: list[int] = []
    for address in addresses:
        size = _Size()
        for start, end, storage in spans:
            if start <= address and end - address > size:
                size = _Size(end - address)
                size.storage = storage
        sizes.append(size)
    return sizes
