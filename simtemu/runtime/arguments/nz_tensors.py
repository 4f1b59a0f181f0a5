"""Tensors whose storage the device holds in the NZ format, after `torch_npu.npu_format_cast`.

torch operations must go on seeing the logical values, so the memory stays row-major here. A launch gets a
packed copy instead, and what it writes there is unpacked afterwards. The format belongs to the storage, as on
the device, so every view of the tensor has it.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from simtemu.runtime.arrays import address_of, is_torch_tensor

if TYPE_CHECKING:
    import torch

_ROWS, _BYTES = 16, 32
"""The height and the width of a fractal."""

storages: WeakKeyDictionary[torch.UntypedStorage, tuple[int, int, int]] = WeakKeyDictionary()
"""For each NZ storage: its number of matrices, their rows, and the bytes in a row."""


def _packed(logical: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Axes: matrix, 32-byte column, row, byte. Both edges are padded with zeros to whole fractals."""
    count, rows, width = logical.shape
    padded = np.pad(logical, [(0, 0), (0, -rows % _ROWS), (0, -width % _BYTES)])
    return padded.reshape(count, padded.shape[1], -1, _BYTES).swapaxes(1, 2).copy()


@contextmanager
def packed_arguments(
    arguments: Sequence[object], addresses: Mapping[int, int], words: list[int]
) -> Iterator[None]:
    """Point the address and size words of each NZ argument at a packed copy, until the block ends."""
    copies: dict[int, tuple[NDArray[np.uint8], NDArray[np.uint8]]] = {}
    for index, at in addresses.items():
        tensor = arguments[index] if index < len(arguments) else None
        if not is_torch_tensor(tensor) or (storage := tensor.untyped_storage()) not in storages:
            continue
        start = storage.data_ptr()
        if start not in copies:
            shape = storages[storage]
            logical = np.ctypeslib.as_array(ctypes.cast(start, ctypes.POINTER(ctypes.c_uint8)), shape)
            copies[start] = logical, _packed(logical)
        packed, offset = copies[start][1], words[at] - start
        words[at : at + 2] = address_of(packed) + offset, packed.nbytes - offset
    try:
        yield
    finally:
        for logical, packed in copies.values():
            count, rows, width = logical.shape
            logical[...] = packed.swapaxes(1, 2).reshape(count, packed.shape[2], -1)[:, :rows, :width]
