"""The record that describes an intrinsic of the C API: its overloads, and the emitter of its LLVM code.

`from_python` and `from_numba` both type-check and compile a call from this record, so they cannot disagree.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TypeAlias

from llvmlite import ir

from simtemu.asc import tags
from simtemu.asc.registers import MASK, TYPES, Register, is_register
from simtemu.codegen.code import POINTER, Code, Pointer
from simtemu.codegen.lanes import Lanes
from simtemu.ir.types import BOOL, FP32, FP64, INTEGERS, DType
from simtemu.numerics.registers.masks import BLOCK_BYTES, lane_count


@dataclass(frozen=True)
class ArrayKind:
    """A 1-D contiguous array."""

    element: str
    itemsize: int
    writable: bool


Kind: TypeAlias = "type[Register] | type[IntEnum] | ArrayKind | DType | tuple[Kind, ...] | str"
"""The type of an argument. A DType is that of a number. A str describes an argument that nothing takes."""


@dataclass(frozen=True)
class RegisterOperand:
    """A register argument, as an emitter receives it. Numbers and tags arrive as `Lanes` of width 1."""

    start: Pointer
    kind: type[Register]

    @property
    def dtype(self) -> DType:
        return self.kind._dtype

    def get(self) -> Lanes:
        return self.start.load(self.dtype, lane_count(self.dtype))

    def set(self, lanes: Lanes) -> None:
        self.start.store(lanes.broadcast(lane_count(self.dtype)))

    def block(self, index: Lanes) -> Lanes:
        return (self.start + index * BLOCK_BYTES).load(self.dtype, BLOCK_BYTES // self.dtype.size)

    def set_block(self, index: Lanes, lanes: Lanes) -> None:
        (self.start + index * BLOCK_BYTES).store(lanes)


@dataclass(frozen=True)
class ArrayOperand:
    """An array argument, as an emitter receives it."""

    start: Pointer
    length: Lanes
    itemsize: int


Argument: TypeAlias = "RegisterOperand | ArrayOperand | Lanes | tuple[Argument, ...]"
"""What an emitter receives for one parameter."""


def untyped(code: Code, address: ir.Value) -> Pointer:
    """Convert one of the typed pointers that Numba uses to an opaque `Pointer`."""
    # `IRBuilder.bitcast` would emit nothing, because llvmlite takes the two pointer types to be equal.
    cast = ir.CastInstr(code.builder.block, "bitcast", address, POINTER)
    code.builder._insert(cast)
    return Pointer(code, cast)


@dataclass(frozen=True)
class Parameter:
    annotation: str
    unmet: Callable[[Kind, Mapping[str, Kind]], str | None]
    """Takes this argument's kind and the kinds of all arguments. Returns None if it fits, else what would."""


class AccessFault(IntEnum):
    """A run-time error of a load or a store, whose emitter returns one of these codes, or 0."""

    NEGATIVE = 1
    MISALIGNED = 2
    OVERRUN = 3

    def error(self, name: str) -> tuple[type[Exception], str]:
        kind, text = {
            AccessFault.NEGATIVE: (IndexError, "the offset is negative"),
            AccessFault.MISALIGNED: (ValueError, "misaligned offset: it must come to a multiple of 32 bytes"),
            AccessFault.OVERRUN: (IndexError, "an active lane would be stored past the end of the array"),
        }[self]
        return kind, f"{name}: {text}"


@dataclass(frozen=True)
class Overload:
    """One C signature. A call returns its new register, its result, or a tuple of both."""

    parameters: Mapping[str, Parameter]
    new_register: type[Register] | str | None = None
    """The type of a register to allocate and pass to the emitter as `dst`. A str names a parameter, and
    stands for the type of that argument."""
    result: DType | tuple[DType, DType] | type[IntEnum] | None = None
    """The type of what the emitter returns. An `AccessFault` is raised, not returned."""

    @property
    def post_updates(self) -> bool:
        """Whether this is a `_postupdate` load or store, which returns `offset + step`."""
        return "step" in self.parameters

    def new_register_type(self, kinds: Sequence[Kind]) -> type[Register] | None:
        if not isinstance(self.new_register, str):
            return self.new_register
        kind = kinds[list(self.parameters).index(self.new_register)]
        assert is_register(kind)
        return kind


@dataclass(frozen=True, eq=False)
class Intrinsic:
    name: str
    doc: str
    emit: Callable[..., Lanes | None]
    """The emitter. It takes the `Code`, and by keyword the arguments, `defaults` and `options`."""
    overloads: Sequence[Overload]
    defaults: Mapping[str, int] = field(default_factory=dict)
    """Values of arguments that an overload lacks. They are passed at run time, so that intrinsics which
    differ only in these share their machine code."""
    options: Mapping[str, Hashable] = field(default_factory=dict)
    """Compile-time arguments of the emitter."""

    def resolve(self, kinds: Sequence[Kind]) -> Overload:
        """The overload that takes these arguments. If none does, the error is about the closest match."""
        tried = [
            (_complaints(overload, kinds), overload)
            for overload in self.overloads
            if len(overload.parameters) == len(kinds)
        ]
        if not tried:
            overloads = " or ".join(
                dict.fromkeys(f"({', '.join(each.parameters)})" for each in self.overloads)
            )
            raise TypeError(f"{self.name} takes {overloads}, but got {len(kinds)} arguments")
        complaints, overload = min(tried, key=lambda attempt: len(attempt[0]))
        if complaints:
            raise TypeError(f"{self.name}({', '.join(overload.parameters)}): {'; '.join(complaints)}")
        return overload


def _complaints(overload: Overload, kinds: Sequence[Kind]) -> list[str]:
    given = dict(zip(overload.parameters, kinds, strict=True))
    return [
        f"`{name}` must be {wanted}, not {described(given[name])}"
        for name, parameter in overload.parameters.items()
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
            example = next((name for name, tag in tags.CONSTANTS.items() if type(tag) is kind), None)
            return f"a tag such as {example}" if example else f"a member of {kind.__name__}"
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
    """A register of the same type as the argument `name`, whose own parameter is `parameter`."""

    def unmet(kind: Kind, given: Mapping[str, Kind]) -> str | None:
        if parameter.unmet(given[name], given):
            return None  # The error about `name` is enough.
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
