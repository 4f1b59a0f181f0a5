"""What an expression is while a kernel is compiled, and how rules check their arguments."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import Enum
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np

from simtemu.errors import InvalidShape, InvalidType, NotSupported, OutOfRange
from simtemu.frontend import hints
from simtemu.ir import nodes as n
from simtemu.ir.types import BOOL, FP32, INT64, UINT64, DType

Term: TypeAlias = Any
_T = TypeVar("_T")


@dataclass(frozen=True)
class Const:
    """A number in Python's arithmetic, exact or double, with its type on the device."""

    value: int | float
    dtype: DType

    def __post_init__(self) -> None:
        value, dtype = self.value, self.dtype
        if dtype.is_integer and not dtype.holds(int(value)):
            shown = value if abs(value) < 1 << 256 else "a huge number"
            raise OutOfRange(
                f"the constant {shown} does not fit {dtype}",
                "constants fold exactly, and the result must fit its type",
            )
        if dtype is FP32 and math.isfinite(value) and abs(value) >= 2.0**128 - 2.0**103:
            raise OutOfRange(f"the constant {value} does not fit FP32", 'for infinity, write float("inf")')


class Described:
    """An object of the kernel language that error messages can name."""

    noun: ClassVar[str] = "a value"
    how_to_use: ClassVar[str] = ""
    """The hint for one that stands where its result is wanted."""
    how_to_make: ClassVar[str] = ""
    """The hint for a number that stands where one of these is wanted."""

    def describe(self) -> str:
        return self.noun


@dataclass(frozen=True)
class Symbolic(Described):
    """A term that holds run-time values.

    Subclasses are frozen dataclasses, which is all that control flow needs in order to merge two. Fields that
    hold an `n.Value`, or a tuple with some, become variables. The others must be equal, unless they are
    declared with `compare=False`.
    """

    must_be_kept: ClassVar[bool] = False
    """Whether a call that makes one may not stand alone as a statement."""
    outlives_block: ClassVar[bool] = False
    """Whether a name that is first given one in a branch or a loop still has it afterwards."""


@dataclass(frozen=True)
class Scalar(Symbolic):
    """`dtype` decides what is accepted. `value` has the carrier: the type that the device computes in."""

    value: n.Value
    dtype: DType

    def describe(self) -> str:
        return str(self.dtype)


class Fields(tuple[Any, ...]):
    """A tuple with named fields, such as a dim3."""

    names: tuple[str, ...]

    @staticmethod
    def of(**fields: Any) -> Fields:
        record = Fields(fields.values())
        record.names = tuple(fields)
        return record


class ShapeTuple(tuple[Any, ...]):
    """Unlike other tuples, it takes negative indices."""


def like(template: tuple[Any, ...], items: Any) -> tuple[Any, ...]:
    """A tuple of these items, with the template's field names if it has any."""
    if isinstance(template, Fields):
        return Fields.of(**dict(zip(template.names, items, strict=True)))
    return ShapeTuple(items) if isinstance(template, ShapeTuple) else tuple(items)


Number = Const | Scalar


def scalar(value: n.Value) -> Scalar:
    """A value that carries its own type."""
    return Scalar(value, value.dtype)


def lift(item: Any) -> Any:
    """A Python object as a term."""
    if isinstance(item, bool | np.bool_):
        return Const(bool(item), BOOL)
    if isinstance(item, int | np.integer):
        return Const(int(item), UINT64 if item > INT64.highest else INT64)
    if isinstance(item, float | np.floating):
        return Const(float(item), FP32)
    if isinstance(item, list | tuple) and not isinstance(item, ShapeTuple):
        names = getattr(item, "_fields", None) or getattr(item, "names", None)
        return (
            Fields.of(**dict(zip(names, map(lift, item), strict=True))) if names else tuple(map(lift, item))
        )
    return item


def is_static(term: Any) -> bool:
    """Whether the compiler knows all of it."""
    if isinstance(term, slice):
        term = (term.start, term.stop, term.step)
    return all(map(is_static, term)) if isinstance(term, tuple) else not isinstance(term, Symbolic)


def as_python(term: Any) -> Any:
    """A static term as a Python object."""
    if isinstance(term, slice):
        return slice(*as_python((term.start, term.stop, term.step)))
    if isinstance(term, tuple):
        return tuple(map(as_python, term))
    return term.value if isinstance(term, Const) else term


def describe(term: Any) -> str:
    match term:
        case Described():
            return term.describe()
        case Const():
            return f"the {term.dtype} constant {term.value}"
        case tuple():
            return f"a tuple of {len(term)}"
        case None:
            return "None"
        case DType() | Enum():
            return repr(term)
        case type():
            return f"the Python type {term.__name__}"
    return f"a Python {type(term).__name__}"


def how_to_use(term: Any) -> str:
    """The hint for a term that is one step short of a value, such as a function that was not called."""
    return term.how_to_use if isinstance(term, Described) else ""


# Rules check their arguments with these. `role` says what the argument is for.


def as_number(term: Any, role: str) -> Number:
    if not isinstance(term, Const | Scalar):
        hint = "index it first" if hasattr(term, "buffer") else "pass one number"
        if term is None:
            hint = "a call with no result must be a statement of its own"
        raise InvalidType(f"{role} must be a scalar, not {describe(term)}", how_to_use(term) or hint)
    return term


def as_integer(term: Any, role: str) -> Number:
    if not as_number(term, role).dtype.is_integer:
        raise InvalidType(
            f"{role} must be an integer, not {describe(term)}", "use `//` rather than `/`, or cast it"
        )
    return as_number(term, role)


def as_constant(term: Any, role: str, low: int = INT64.lowest, high: int = INT64.highest) -> int:
    number = as_integer(term, role)
    if not isinstance(number, Const):
        raise InvalidType(
            f"{role} must be known at compile time", "use a literal, a captured Python int, or a static shape"
        )
    if not low <= number.value <= high:
        limits = f"at least {low}" if high == INT64.highest else f"in {low}..{high}"
        raise OutOfRange(f"{role} must be {limits}, not {number.value}", "change the constant")
    return int(number.value)


def as_tuple(term: Any, role: str, length: int | None = None) -> tuple[Any, ...]:
    if not isinstance(term, tuple):
        raise InvalidType(f"{role} must be a list, not {describe(term)}", "put it in square brackets")
    if length is not None and len(term) != length:
        raise InvalidShape(
            f"{role} must have {length} {'entry' if length == 1 else 'entries'}, not {len(term)}",
            "give one for each axis",
        )
    return term


def as_instance(term: Any, kind: type[_T], role: str) -> _T:
    """An enum member, a dtype, or a term of one class."""
    if not isinstance(term, kind):
        wanted = getattr(kind, "noun", None) or ("a dtype" if kind is DType else f"a pl.{kind.__name__}")
        hint = _how_to_get(kind, term) or "check the order of the arguments"
        raise InvalidType(f"{role} must be {wanted}, not {describe(term)}", hint)
    return term


def _how_to_get(kind: Any, given: Any) -> str:
    if issubclass(kind, Enum):
        return hints.members(kind)
    if kind is DType:
        return "use one of pl's, such as pl.DT_INT32"
    return getattr(kind, "how_to_make", "") if isinstance(given, Number) else how_to_use(given)


def as_computable(dtype: DType, role: str) -> DType:
    if dtype.kind == "storage":
        raise NotSupported(
            f"{role} cannot be {dtype}, which is for storage only", "convert it with vf.astype"
        )
    return dtype
