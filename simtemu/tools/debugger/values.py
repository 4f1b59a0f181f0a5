"""A kernel's variables as Python objects, rebuilt from the front end's terms and a thread's raw values."""

from __future__ import annotations

import ctypes
from collections import namedtuple
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simtemu.frontend.cube.layouts import FRACTAL_LINES, SCALE_LAYOUTS, block_of, is_blocked
from simtemu.frontend.emitter import Integer
from simtemu.frontend.kernel import TilingArray, TilingTerm
from simtemu.frontend.terms import Const, NamedTupleTerm, ScalarTerm, Symbolic, Term
from simtemu.frontend.values.debugging import run_time_values
from simtemu.frontend.values.handles import VectorTerm
from simtemu.frontend.values.structs import Structs, StructTerm
from simtemu.frontend.values.tensors import Array, PointerTerm
from simtemu.frontend.values.tiles import TileAddress, TileTerm
from simtemu.frontend.vector.operands import MaskTerm
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.enums import TensorLayout
from simtemu.ir.types import UINT8, DType
from simtemu.runtime.arrays import numpy_dtype
from simtemu.runtime.tooling import Run

Bytes = NDArray[np.uint8]
Concrete = np.generic | NDArray[np.generic]
"""What a value is in one thread: a scalar, or the lanes of a register."""


def decoded(data: bytes | Bytes, start: int, value: n.Value) -> Concrete:
    lanes = np.frombuffer(data, numpy_dtype(value.dtype), value.width, start)
    return read_only(lanes.copy()) if value.width > 1 else lanes[0]


def read_only(array: NDArray[np.generic]) -> NDArray[np.generic]:
    array.flags.writeable = False
    return array


def element_type(dtype: DType) -> np.dtype[np.generic]:
    """Memory of a 4-bit type is shown as its bytes."""
    return numpy_dtype(UINT8 if dtype.bits == 4 else dtype)


class Panels(NamedTuple):
    """How an NZ or ZN tile lies: as panels, each of which has one block of elements from each line."""

    lines: int
    block: int
    is_transposed: bool

    def index_of(self, offset: int) -> tuple[int, ...]:
        panel, rest = divmod(offset, self.lines * self.block)
        line, position = divmod(rest, self.block)
        return (line, panel * self.block + position)[:: -1 if self.is_transposed else 1]

    def offsets(self, shape: Sequence[int]) -> NDArray[np.int64]:
        """Of each element of the matrix."""
        line, position = np.indices(shape)[:: -1 if self.is_transposed else 1]
        offsets: NDArray[np.int64] = (
            position // self.block * self.lines + line
        ) * self.block + position % self.block
        return offsets


def panels_of(array: Array) -> Panels | None:
    if not (isinstance(array, TileTerm) and is_blocked(array)):
        return None
    is_transposed = array.layout is TensorLayout.ZN
    lines, is_packed = array.shape[is_transposed], array.layout in SCALE_LAYOUTS or array.dtype.bits == 4
    return Panels(lines, block_of(array), is_transposed) if isinstance(lines, int) and not is_packed else None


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
        """A blocked tile is no view of its bytes, so each has a copy, and a function that renews the copy."""
        self._copies = {space: np.zeros(size, np.uint8) for space, size in run.program.sizes.items()}

    def refresh(self, addresses: Sequence[int]) -> None:
        """Copy the spaces, which lie at these addresses in the order of `Program.sizes`."""
        for copy, address in zip(self._copies.values(), addresses, strict=True):
            ctypes.memmove(copy.ctypes.data, address, len(copy))
        for _, renew in self.matrices.values():
            renew()

    def onward_from(self, space: spaces.Space, address: int) -> Bytes:
        """The bytes from an address to the end of its space or its tensor. There are none at a bad one."""
        areas = self._tensors if space is spaces.GM else [(0, self._copies[space].data.toreadonly())]
        rest = (data[address - start :] for start, data in areas if 0 <= address - start < data.nbytes)
        return np.frombuffer(next(rest, b""), np.uint8)


class TileArray(np.ndarray[tuple[int, ...], np.dtype[np.generic]]):
    """A tile's elements, with its `valid_shape`."""

    _valid_shape: Callable[[], tuple[int, ...]]

    @property
    def valid_shape(self) -> tuple[int, ...]:
        return self._valid_shape()

    def __repr__(self) -> str:
        return repr(np.asarray(self))


@dataclass(frozen=True, repr=False)
class _Opaque:
    description: str

    def __repr__(self) -> str:
        return f"<{self.description}>"


class BoundValues:
    """The run-time values of one execution of a `Bound` mark."""

    def __init__(self, mark: n.Bound, values: Sequence[Concrete]) -> None:
        self._values = dict(zip(run_time_values(mark.term), values, strict=True))

    def of(self, value: n.Value) -> Concrete:
        if not isinstance(value, n.Constant):
            return self._values[value]
        is_bits = value.dtype.kind in ("float", "storage") and value.dtype.bits <= 16
        held = np.full(
            value.width, value.value, f"u{value.dtype.size}" if is_bits else numpy_dtype(value.dtype)
        )
        return decoded(held.tobytes(), 0, value)

    def integer(self, number: Integer) -> int:
        return number if isinstance(number, int) else int(self.of(number).item())

    def register(self, term: VectorTerm) -> NDArray[np.generic]:
        """Its lanes. A mask has a flag for each lane of the size that it was made for."""
        lanes = np.asarray(self.of(term.value))
        return read_only(lanes[:: term.size] != 0) if isinstance(term, MaskTerm) else lanes

    def rebuilt(self, term: Term, memory: MemoryImage) -> object:
        match term:
            case Const():
                return numpy_dtype(term.dtype).type(term.value)
            case ScalarTerm():
                held = self.of(term.value)
                return held if term.is_uncut else held.astype(numpy_dtype(term.dtype))
            case VectorTerm():
                return self.register(term)
            case TileTerm():
                return self._tile(term, memory)
            case Array():
                return self._array(term, memory)
            case PointerTerm():
                return _flat(memory.onward_from(spaces.GM, self.integer(term.address)), term.dtype)
            case TileAddress():
                return self._array(term.tile, memory).ravel("K")[self.integer(term.offset) :]
            case Structs():
                return self._structs(term, memory)
            case TilingTerm():
                values = (self.rebuilt(each, memory) for each in term.values)
                return SimpleNamespace(**dict(zip(term.fields, values, strict=True)))
            case TilingArray():
                words = memory.words[term.first_word : term.first_word + term.length]
                numbers = words.view(np.float64) if term.dtype.is_float else words
                return read_only(numbers.astype(numpy_dtype(term.dtype)))
            case Symbolic():
                return _Opaque(term.describe())
            case NamedTupleTerm():
                record = namedtuple("fields", term.names, rename=True)  # type: ignore[misc]
                return record(*(self.rebuilt(each, memory) for each in term))
            case tuple():
                return tuple(self.rebuilt(each, memory) for each in term)
        return term

    def _array(self, term: Array, memory: MemoryImage) -> NDArray[np.generic]:
        data = memory.onward_from(term.space, self.integer(term.address))
        shape, strides = ([self.integer(each) for each in axes] for axes in (term.shape, term.strides))
        if term.dtype.bits == 4:
            return data[: max(self.integer(term.size) + 1, 0) // 2]
        try:
            steps = [stride * term.dtype.size for stride in strides]
            return (
                np.ndarray(shape, numpy_dtype(term.dtype), data, strides=steps)
                if len(data)
                else _flat(data, term.dtype)
            )
        except (TypeError, ValueError):  # The view reaches past the host's tensor.
            return _flat(data, term.dtype)

    def _tile(self, term: TileTerm, memory: MemoryImage) -> TileArray:
        stored = memory.onward_from(spaces.PRIVATE, self.integer(term.valid_at))[:8].view(np.int32)
        # A slice's valid shape is stored as -1 until the kernel sets it.
        unset = [self.integer(each) for each in term.clipped or term.shape]

        def valid_shape() -> tuple[int, ...]:
            return tuple(np.where(stored < 0, unset, stored).tolist())

        if panels := panels_of(term):
            elements = self._matrix(term, panels, valid_shape, memory)
        else:  # Scales and packed FP4 are shown in the order of their bytes.
            elements = self._array(term, memory).ravel("K") if is_blocked(term) else self._array(term, memory)
        tile = elements.view(TileArray)
        tile._valid_shape = valid_shape
        return tile

    def _matrix(
        self, term: TileTerm, panels: Panels, valid_shape: Callable[[], tuple[int, ...]], memory: MemoryImage
    ) -> NDArray[np.generic]:
        address, shape = self.integer(term.address), [self.integer(each) for each in term.shape]
        stored = _flat(memory.onward_from(term.space, address), term.dtype)
        key = term.space, address, term.dtype, *shape, panels, self.integer(term.valid_at)
        if key not in memory.matrices:
            matrix = np.empty(shape, stored.dtype)

            def renew() -> None:
                used = -(-valid_shape()[panels.is_transposed] // FRACTAL_LINES) * FRACTAL_LINES
                lying = panels._replace(lines=used + (term.compact == 2)) if term.compact else panels
                stored.take(lying.offsets(shape), out=matrix, mode="clip")

            renew()
            memory.matrices[key] = read_only(matrix.view()), renew
        return memory.matrices[key][0]

    def _structs(self, term: Structs, memory: MemoryImage) -> object:
        members = term.kind.members
        layout = np.dtype(
            {
                "names": [each.name for each in members],
                "formats": [
                    (numpy_dtype(each.dtype), (each.length,) if each.length else ()) for each in members
                ],
                "offsets": [each.offset for each in members],
                "itemsize": term.kind.size,
            }
        )
        data = memory.onward_from(spaces.PRIVATE, self.integer(term.address))
        records = data[: term.count * term.kind.size].view(layout).view(np.recarray)
        return records[0] if isinstance(term, StructTerm) else records


def _flat(data: Bytes, dtype: DType) -> NDArray[np.generic]:
    return data[: len(data) - len(data) % dtype.size].view(element_type(dtype))
