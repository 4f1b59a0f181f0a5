"""A kernel's variables as Python objects, rebuilt from the front end's terms and a thread's raw values."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
from numpy.typing import NDArray

from simtemu.frontend.emitter import Integer
from simtemu.frontend.kernel import TilingArray, TilingTerm
from simtemu.frontend.terms import Const, NamedTupleTerm, ScalarTerm, Symbolic, Term
from simtemu.frontend.values.debugging import run_time_values
from simtemu.frontend.values.fractals import (
    FRACTAL_LINES,
)
from simtemu.frontend.values.handles import VectorTerm
from simtemu.frontend.values.structs import Structs, StructTerm
from simtemu.frontend.values.tensors import Array, PointerTerm
from simtemu.frontend.values.tiles import TileAddress, TileTerm
from simtemu.frontend.vector.operands import MaskTerm
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.types import DType
from simtemu.runtime.arrays import numpy_dtype
from simtemu.tools.debugger.memory import Bytes, MemoryImage, Panels, element_type, panels_of

Concrete = np.generic | NDArray[np.generic]
"""What a value is in one thread: a scalar, or the lanes of a register."""


def decoded(data: bytes | Bytes, start: int, value: n.Value) -> Concrete:
    lanes = np.frombuffer(data, numpy_dtype(value.dtype), value.width, start)
    return read_only(lanes.copy()) if value.width > 1 else lanes[0]


def read_only(array: NDArray[np.generic]) -> NDArray[np.generic]:
    array.flags.writeable = False
    return array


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
        if len(data):
            with suppress(TypeError, ValueError):  # The view may reach past the host's tensor.
                steps = [stride * term.dtype.size for stride in strides]
                return np.ndarray(shape, numpy_dtype(term.dtype), data, strides=steps)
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
            elements = self._array(term, memory).ravel("K") if term.is_blocked else self._array(term, memory)
        tile = elements.view(TileArray)
        tile._valid_shape = valid_shape
        return tile

    def _matrix(
        self, term: TileTerm, panels: Panels, valid_shape: Callable[[], tuple[int, ...]], memory: MemoryImage
    ) -> NDArray[np.generic]:
        address, shape = self.integer(term.address), [self.integer(each) for each in term.shape]
        stored = _flat(memory.onward_from(term.space, address), term.dtype)
        if term.parent_pitch:
            panels = panels._replace(lines=self.integer(term.parent_pitch))
        follows_valid_shape = term.compact and not term.is_slice and term.space is not spaces.MAT
        key = term.space, address, term.dtype, *shape, panels, self.integer(term.valid_at)
        if key not in memory.matrices:
            matrix = np.empty(shape, stored.dtype)

            def renew() -> None:
                used = -(-valid_shape()[panels.is_transposed] // FRACTAL_LINES) * FRACTAL_LINES
                layout = panels._replace(lines=used + (term.compact == 2)) if follows_valid_shape else panels
                stored.take(layout.offsets(shape), out=matrix, mode="clip")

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
