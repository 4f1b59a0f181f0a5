"""Checks the host's arguments against a kernel's annotations, and packs them into words.

This runs at every launch, so what depends only on a dtype and a shape is cached.
"""

from __future__ import annotations

import dataclasses
import struct
import sys
from collections.abc import Hashable, Mapping, Sequence
from typing import Generic, TypeVar

import numpy as np

from simtemu.errors import InvalidShape, InvalidType, InvalidVal
from simtemu.frontend.kernel import HOST_SCALARS, Annotation, KernelParameter
from simtemu.frontend.python import parameters as declared
from simtemu.frontend.python.source import Source
from simtemu.ir.enums import Extent
from simtemu.ir.types import BOOL, FP32, INT64, DType
from simtemu.runtime.arrays import STORAGE, HostArray, address_of, is_torch_tensor, storage_name

_Declared = TypeVar("_Declared", bound=Annotation, covariant=True)
_InMemory = TypeVar("_InMemory", declared.Tensor, declared.Ptr)

_REMEMBERED_SHAPES = 256
_UNSUBSCRIPTED = (declared.Tensor, declared.Ptr, declared.Tile)
_double, _word = struct.Struct("d").pack, struct.Struct("q").unpack


class Binder(Generic[_Declared]):
    """Binds arguments to one parameter of a kernel."""

    def __init__(self, name: str, annotation: _Declared) -> None:
        self.name = name
        self.annotation = annotation
        self.parameter = KernelParameter(name, annotation)

    def bind(self, value: object, words: list[int]) -> KernelParameter:
        """Append the argument's 64-bit words, and return the part of it that the kernel is specialised on."""
        raise NotImplementedError


def binder_for(
    source: Source, name: str, constants: Mapping[str, object], datatype: object, simt: bool
) -> Binder[Annotation]:
    annotation = source.annotation(name, constants)
    if isinstance(annotation, declared.Tensor):
        annotation.check_layout()
        if simt and Extent.DYNAMIC in annotation.shape:
            raise InvalidType(
                f"`{name}` has a DYNAMIC axis, which a SIMT kernel cannot take",
                "use pl.STATIC, which takes any length and compiles once for each shape; or write an outer "
                "kernel, which keeps pl.DYNAMIC and hands its SIMT function tiles or views of a fixed shape",
            )
        dtype = datatype if isinstance(datatype, DType) else annotation.dtype
        return TensorBinder(
            name,
            dataclasses.replace(annotation, dtype=dtype),
            dtype.bits == 4 and not source.counts_fp4_bytes,
        )
    if isinstance(annotation, DType):
        return (ScalarBinder if annotation in HOST_SCALARS else RefusedScalarBinder)(name, annotation)
    is_tiling = isinstance(annotation, type) and dataclasses.is_dataclass(annotation)
    if simt and (is_tiling or isinstance(annotation, declared.Ptr)):
        raise InvalidType(
            f"`{name}` must be a tensor or a scalar: a SIMT kernel takes nothing else",
            "pointers and tiling data are for outer kernels",
        )
    if isinstance(annotation, declared.Ptr):
        return MemoryBinder(name, annotation)
    if isinstance(annotation, type) and is_tiling and annotation not in _UNSUBSCRIPTED:
        return TilingBinder(name, declared.TilingData.of(annotation))
    shown = f"`{annotation.__name__}`" if isinstance(annotation, type) else repr(annotation)
    problem = "has no annotation" if annotation is None else f"cannot be annotated {shown}"
    raise InvalidType(
        f"the parameter `{name}` {problem}", "use pl.Tensor[[rows, columns], dtype], or a dtype for a scalar"
    )


def _scalar_word(name: str, dtype: DType, value: object) -> int:
    if dtype is FP32:
        if isinstance(value, float | np.floating):
            word: int = _word(_double(value))[0]
            return word
    elif isinstance(value, bool | np.bool_) or (dtype is not BOOL and isinstance(value, int | np.integer)):
        return INT64.wrap(int(value))
    wanted = "a float" if dtype is FP32 else "a bool" if dtype is BOOL else "an int"
    hint = "convert it, or change the annotation"
    if dtype is FP32 and type(value) is int and abs(value) < 1 << 53:
        hint = f"write {float(value)}"
    raise InvalidType(f"`{name}` is {dtype}, so it takes {wanted}, not {_kind(value)}", hint)


def _how_to_convert(name: str, dtype: DType) -> str:
    """The hint for an array of the wrong dtype. `astype(uint8)` would give values, not a format's codes."""
    if dtype.bits == 4:
        return "pass its codes as uint8, two to a byte"
    if dtype.kind == "storage":
        return f"pass its codes: simtemu.cast({name}, {dtype!r})"
    return f"convert it to {' or '.join(STORAGE[dtype])}"


def _kind(value: object) -> str:
    return "None" if value is None else f"a value of type {type(value).__name__}"


class ScalarBinder(Binder[DType]):
    def bind(self, value: object, words: list[int]) -> KernelParameter:
        words.append(_scalar_word(self.name, self.annotation, value))
        return self.parameter


class RefusedScalarBinder(Binder[DType]):
    """Binds nothing. The front end refuses the parameter, after any error in the kernel's body."""

    def bind(self, value: object, words: list[int]) -> KernelParameter:
        return self.parameter


class TilingBinder(Binder[declared.TilingData]):
    def bind(self, value: object, words: list[int]) -> KernelParameter:
        if not isinstance(value, self.annotation.record):
            raise InvalidType(
                f"`{self.name}` takes a {self.annotation.record.__name__}, not {_kind(value)}",
                "pass an instance of the dataclass",
            )
        for field, dtype, length in self.annotation.fields:
            name, items = f"{self.name}.{field}", getattr(value, field)
            if length and not (isinstance(items, list | tuple | np.ndarray) and len(items) == length):
                raise InvalidShape(
                    f"`{name}` takes a list of {length} values",
                    "give exactly that many, padding it if need be",
                )
            for item in items if length else [items]:
                words.append(
                    _scalar_word(name, dtype, float(item) if dtype is FP32 and type(item) is int else item)
                )
        return self.parameter


class MemoryBinder(Binder[_InMemory]):
    """Passes an address and a size in bytes."""

    def bind(self, value: object, words: list[int]) -> KernelParameter:
        if isinstance(value, np.ndarray):
            if not value.dtype.isnative or value.dtype.hasobject:
                hint = f'convert it, as with {self.name}.astype({self.name}.dtype.newbyteorder("="))'
                raise InvalidType(
                    f"`{self.name}` holds {value.dtype}, which is not plain data in native byte order", hint
                )
            strides = None if value.flags.c_contiguous else value.strides
            return self.pass_on(value, address_of(value), strides, words)
        if is_torch_tensor(value):
            # A subclass, such as a tensor on the "npu" device, would intercept each attribute in Python.
            with sys.modules["torch"]._C.DisableTorchFunctionSubclass():
                if not value.is_cpu or value.layout is not sys.modules["torch"].strided or value.is_neg():
                    raise InvalidType(
                        f"`{self.name}` must be an ordinary dense tensor in CPU memory", "copy it into one"
                    )
                steps = None if value.is_contiguous() else [step * value.itemsize for step in value.stride()]
                return self.pass_on(value, value.data_ptr(), steps, words)
        if value is not None:
            hint = "make one with np.array(...) or torch.tensor(...)"
            raise InvalidType(
                f"`{self.name}` takes a NumPy array or a torch tensor, not {_kind(value)}", hint
            )
        words += (0, 0)
        return self.describe(None, True, words)

    def pass_on(
        self, value: HostArray, address: int, strides: Sequence[int] | None, words: list[int]
    ) -> KernelParameter:
        """`strides` are in bytes, and None if the value is contiguous."""
        size = value.nbytes
        if strides is not None:
            reaches = [(length - 1) * step for length, step in zip(value.shape, strides, strict=True)]
            if min(reaches) < 0:
                raise InvalidVal(
                    f"`{self.name}` is not contiguous, and runs backwards, which no device tensor does",
                    f"pass np.ascontiguousarray({self.name}), and read any result from that copy",
                )
            size = sum(reaches) + value.itemsize
        if address % value.itemsize:
            raise InvalidVal(
                f"`{self.name}` starts at an address that is not a multiple of its element size",
                "pass a copy of it",
            )
        words += (address, size)
        return self.describe(value, strides is None, words)

    def describe(self, value: HostArray | None, is_contiguous: bool, words: list[int]) -> KernelParameter:
        return self.parameter


class TensorBinder(MemoryBinder[declared.Tensor]):
    """Also passes the length of each DYNAMIC axis."""

    def __init__(self, name: str, annotation: declared.Tensor, counts_nibbles: bool) -> None:
        super().__init__(name, annotation)
        self._counts_nibbles = counts_nibbles
        self._seen: dict[Hashable, tuple[KernelParameter, list[int]]] = {}
        self._parameters: dict[Hashable, KernelParameter] = {}

    def bind(self, value: object, words: list[int]) -> KernelParameter:
        # The fast path, for an array of a dtype and a shape that have passed every check before.
        if type(value) is np.ndarray and (found := self._seen.get((value.dtype, value.shape))):
            flags = value.flags
            if flags.c_contiguous and flags.aligned:
                words += (address_of(value), value.nbytes, *found[1])
                return found[0]
        return super().bind(value, words)

    def describe(self, value: HostArray | None, is_contiguous: bool, words: list[int]) -> KernelParameter:
        key: Hashable = None
        if value is not None:
            key = (value.dtype, value.shape) if is_contiguous else (value.dtype, value.shape, False)
        found = self._seen.get(key)
        if found is None:
            if len(self._seen) >= _REMEMBERED_SHAPES:
                self._seen.clear()
            found = self._seen[key] = self._check(value, is_contiguous)
        words += found[1]
        return found[0]

    def _check(self, value: HostArray | None, is_contiguous: bool) -> tuple[KernelParameter, list[int]]:
        axes = self.annotation.shape
        open_ended = axes[-1:] == (...,)
        axes = axes[:-1] if open_ended else axes
        if value is None:
            lengths = [length if isinstance(length, int) else 1 for length in axes] or [1]
        else:
            lengths = self._lengths(value)
        if open_ended or value is None:
            axes += (Extent.STATIC,) * (len(lengths) - len(axes))
        pairs = list(zip(axes, lengths, strict=False))
        if len(axes) != len(lengths) or any(
            isinstance(ours, int) and ours != theirs for ours, theirs in pairs
        ):
            shown = ", ".join(
                "..." if each is ... else getattr(each, "name", str(each)) for each in self.annotation.shape
            )
            raise InvalidType(
                f"`{self.name}` is declared with shape [{shown}], but the argument's is {lengths}",
                "reshape it, or change the annotation: an axis that is pl.STATIC takes any length",
            )
        if 0 in lengths:
            raise InvalidShape(
                f"`{self.name}` has an empty axis: its shape is {lengths}",
                "skip the launch when there is no data",
            )
        shape = tuple(None if ours is Extent.DYNAMIC else theirs for ours, theirs in pairs)
        parameter = KernelParameter(self.name, self.annotation, shape, value is None, is_contiguous)
        dynamic = [theirs for ours, theirs in pairs if ours is Extent.DYNAMIC]
        return self._parameters.setdefault((shape, value is None, is_contiguous), parameter), dynamic

    def _lengths(self, value: HostArray) -> list[int]:
        dtype, given, lengths = self.annotation.dtype, storage_name(value.dtype), list(value.shape)
        if given not in STORAGE[dtype]:
            hint = _how_to_convert(self.name, dtype)
            raise InvalidType(f"`{self.name}` is declared as {dtype}, but the argument holds {given}", hint)
        if self._counts_nibbles and lengths:
            lengths[-1] *= 2
        return lengths
