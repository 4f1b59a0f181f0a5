"""A stopped block's memories as NumPy arrays, and where the elements of a blocked tile lie in them."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simtemu.frontend.values.fractals import (
    SCALE_LAYOUTS,
)
from simtemu.frontend.values.tensors import Array
from simtemu.frontend.values.tiles import TileTerm
from simtemu.ir import spaces
from simtemu.ir.enums import TensorLayout
from simtemu.ir.types import UINT8, DType
from simtemu.runtime.arrays import numpy_dtype
from simtemu.runtime.tooling import Run

Bytes = NDArray[np.uint8]


def element_type(dtype: DType) -> np.dtype[np.generic]:
    """Memory of a 4-bit type is shown as its bytes."""
    return numpy_dtype(UINT8 if dtype.bits == 4 else dtype)


class Panels(NamedTuple):
    """The layout of an NZ or ZN tile. A panel has `block` consecutive elements of each row, or ZN column."""

    lines: int
    block: int
    is_transposed: bool

    def index_of(self, offset: int) -> tuple[int, ...]:
        panel, rest = divmod(offset, self.lines * self.block)
        line, position = divmod(rest, self.block)
        return (line, panel * self.block + position)[:: -1 if self.is_transposed else 1]

    def offsets(self, shape: Sequence[int]) -> NDArray[np.int64]:
        """The offset in memory, in elements, of each element of the matrix."""
        line, position = np.indices(shape)[:: -1 if self.is_transposed else 1]
        offsets: NDArray[np.int64] = (
            position // self.block * self.lines + line
        ) * self.block + position % self.block
        return offsets


def panels_of(array: Array) -> Panels | None:
    if not (isinstance(array, TileTerm) and array.is_blocked):
        return None
    is_transposed = array.layout is TensorLayout.ZN
    lines = (array.parent_shape or array.shape)[is_transposed]
    is_packed = array.layout in SCALE_LAYOUTS or array.dtype.bits == 4
    return Panels(lines, array.block, is_transposed) if isinstance(lines, int) and not is_packed else None


class MemoryImage:
    """Read-only views of a launch's tensors, and copies of one block's own memories.

    A user may keep a view after the launch has ended, so each keeps its bytes alive.
    """

    def __init__(self, run: Run) -> None:
        self.words = np.array(run.words, np.int64)
        self._tensors: list[tuple[int, memoryview]] = []
        for memory in sorted(run.memories, key=lambda each: -(each.address + each.size)):
            if memory.size:
                raw = (ctypes.c_uint8 * memory.size).from_address(memory.address)
                vars(raw)["owner"] = run
                self._tensors.append((memory.address, memoryview(raw).toreadonly()))
        self.matrices: dict[Hashable, tuple[NDArray[np.generic], Callable[[], None]]] = {}
        """Strides cannot describe a blocked tile, so each has a copy, and a function that renews the copy."""
        self._copies = {space: np.zeros(size, np.uint8) for space, size in run.program.sizes.items()}

    def refresh(self, addresses: Sequence[int]) -> None:
        """Copy the spaces, which lie at these addresses in the order of `Program.sizes`."""
        for copy, address in zip(self._copies.values(), addresses, strict=True):
            ctypes.memmove(copy.ctypes.data, address, len(copy))
        for _, renew in self.matrices.values():
            renew()

    def onward_from(self, space: spaces.Space, address: int) -> Bytes:
        """The bytes from an address to the end of its space or its tensor. Empty if it is invalid."""
        areas = self._tensors if space is spaces.GM else [(0, self._copies[space].data.toreadonly())]
        rest = (data[address - start :] for start, data in areas if 0 <= address - start < data.nbytes)
        return np.frombuffer(next(rest, b""), np.uint8)
