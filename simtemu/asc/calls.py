"""How a call of the C API is described. Python and Numba both check and compile calls from this record."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, TypeAlias

from llvmlite import ir

from simtemu.asc.registers import MASK, TYPES, Register
from simtemu.ir.types import BOOL, FP32, FP64, INTEGERS, DType
from simtemu.numerics.code import POINTER, Code, Pointer
from simtemu.numerics.lanes import Lanes
from simtemu.numerics.masks import BLOCK_BYTES, lane_count


@dataclass(frozen=True)
class ArrayKind:
    """A 1-D contiguous array."""

    element: str
    itemsize: int
    writable: bool


Kind: TypeAlias = "type[Register] | type[IntEnum] | ArrayKind | DType | tuple[Kind, ...] | str"
"""The type of an argument. A DType stands for a number, and text describes what no call takes."""


@dataclass(frozen=True)
class Slot:
    """A register, as an emitter sees it. A number or a tag is `Lanes` there."""

    start: Pointer
    dtype: DType

    def get(self) -> Lanes:
        return self.start.load(self.dtype, lane_count(self.dtype))

    def set(self, lanes: Lanes) -> None:
        self.start.store(lanes.broadcast(lane_count(self.dtype)))

    def block(self, index: Lanes) -> Lanes:
        return (self.start + index * BLOCK_BYTES).load(self.dtype, BLOCK_BYTES // self.dtype.size)

    def set_block(self, index: Lanes, lanes: Lanes) -> None:
        (self.start + index * BLOCK_BYTES).store(lanes)


@dataclass(frozen=True)
class Array:
    """An array, as an emitter sees it."""

    start: Pointer
    length: Lanes
    itemsize: int


def untyped(code: Code, address: ir.Value) -> Pointer:
    """One of llvmlite's typed pointers. Its `bitcast` would skip this cast, which it thinks is no change."""
    cast = ir.CastInstr(code.builder.block, "bitcast", address, POINTER)
    code.builder._insert(cast)
    return Pointer(code, cast)


@dataclass(frozen=True)
class Parameter:
    annotation: str
    unmet: Callable[[Kind, Mapping[str, Kind]], str | None]
    """Says what was wanted if an argument does not fit. It also sees the kinds of all the arguments."""


class Problem(IntEnum):
    """What a load or a store can find at run time. Its emitter returns one of these, or 0."""

    NEGATIVE = 1
    MISALIGNED = 2
    OVERRUN = 3

    def error(self, name: str) -> tuple[type[Exception], str]:
        kind, text = {
            Problem.NEGATIVE: (IndexError, "the offset is negative"),
            Problem.MISALIGNED: (ValueError, "misaligned offset: it must come to a multiple of 32 bytes"),
            Problem.OVERRUN: (IndexError, "an active lane would be stored past the end of the array"),
        }[self]
        return kind, f"{name}: {text}"


@dataclass(frozen=True)
class Form:
    """One C overload. The call returns what it `makes`, what it `gives`, or a tuple of both."""

    parameters: Mapping[str, Parameter]
    makes: type[Register] | None = None
    """A new register, which the emitter gets as `dst`."""
    gives: DType | tuple[DType, DType] | type[IntEnum] | None = None
    """The meaning of the emitter's result."""


@dataclass(frozen=True, eq=False)
class Call:
    name: str
    doc: str
    emit: Callable[..., Lanes | None]
    """It takes the `Code`, then arguments, defaults and options by name."""
    forms: Sequence[Form]
    defaults: Mapping[str, int] = field(default_factory=dict)
    """Run-time values, so calls that differ only in these share their machine code."""
    options: Mapping[str, Any] = field(default_factory=dict)

    def form_for(self, kinds: Sequence[Kind]) -> Form:
        """The overload that takes these arguments. If none does, the nearest one explains why."""
        tried = [
            (_complaints(form, kinds), form) for form in self.forms if len(form.parameters) == len(kinds)
        ]
        if not tried:
            forms = " or ".join(f"({', '.join(form.parameters)})" for form in self.forms)
            raise TypeError(f"{self.name} takes {forms}, but got {len(kinds)} arguments")
        complaints, form = min(tried, key=lambda attempt: len(attempt[0]))
        if complaints:
            raise TypeError(f"{self.name}({', '.join(form.parameters)}): {'; '.join(complaints)}")
        return form


def _complaints(form: Form, kinds: Sequence[Kind]) -> list[str]:
    given = dict(zip(form.parameters, kinds, strict=True))
    return [
        f"`{name}` must be {wanted}, not {described(given[name])}"
        for name, parameter in form.parameters.items()
        if (wanted := parameter.unmet(given[name], given))
    ]


def described(kind: Kind) -> str:
    match kind:
        case ArrayKind():
            return f"{'an' if kind.writable else 'a read-only'} array of {kind.element}"
        case DType():
            return "a float" if kind.is_float else "a bool" if kind is BOOL else "an integer"
        case tuple():
            return f"({', '.join(map(described, kind))})"
        case type() if issubclass(kind, IntEnum):
            return f"a tag such as {next(iter(kind)).name}"
        case type():
            return kind.__name__
    return kind


def _among(kinds: Sequence[Kind], annotation: str, wanted: str) -> Parameter:
    return Parameter(annotation, lambda kind, _: None if kind in kinds else wanted)


def register(dtypes: Iterable[DType], *, or_mask: bool = False) -> Parameter:
    kinds = [TYPES[dtype] for dtype in dtypes] + [MASK] * or_mask
    names = [kind.__name__ for kind in kinds]
    return _among(kinds, " | ".join(names), names[0] if len(names) == 1 else f"one of {', '.join(names)}")


def like(name: str, parameter: Parameter) -> Parameter:
    """A register of the same type as the argument `name`, which `parameter` checks."""

    def unmet(kind: Kind, given: Mapping[str, Kind]) -> str | None:
        if parameter.unmet(given[name], given):
            return None
        return None if kind is given[name] else f"{described(given[name])}, as `{name}` is"

    return Parameter(parameter.annotation, unmet)


def tag(enumeration: type[IntEnum]) -> Parameter:
    return _among([enumeration], enumeration.__name__, described(enumeration))


_NUMBERS = (BOOL, *INTEGERS, FP32, FP64)
A_MASK = register([], or_mask=True)
AN_INTEGER = _among(INTEGERS, "SupportsIndex", "an integer")
A_FLAG = _among((BOOL, *INTEGERS), "SupportsIndex", "a bool")
A_NUMBER = _among(_NUMBERS, "SupportsFloat", "a number")
A_PAIR = _among(
    [(x, y) for x in _NUMBERS for y in _NUMBERS],
    "tuple[SupportsFloat, SupportsFloat]",
    "a tuple of two numbers",
)
