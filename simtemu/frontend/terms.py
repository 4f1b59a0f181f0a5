"""Terms, the compile-time values of expressions, and the `as_*` functions that check a rule's arguments."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from typing import ClassVar, TypeAlias, TypeVar, overload

import numpy as np

from simtemu.errors import InvalidShape, InvalidType, NotSupported, OutOfRange
from simtemu.frontend import hints
from simtemu.ir import nodes as n
from simtemu.ir.types import BOOL, FP32, INT64, UINT64, DType

Term: TypeAlias = object
"""The compile-time value of an expression.

A number is a `Const` or a `ScalarTerm`, any other run-time value is a `Symbolic`, and a list is a tuple of
terms. A kernel can also capture any Python object, so this is no closed union: narrow it with `as_*`.
"""
_T = TypeVar("_T")


@dataclass(frozen=True)
class Const:
    """A constant and its device type. Folding uses Python's arithmetic: unbounded integers, and doubles."""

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
    """The hint when this object is given where a value is expected, such as "call it"."""
    how_to_make: ClassVar[str] = ""
    """The hint when a number is given where an object of this class is expected."""

    def describe(self) -> str:
        return self.noun


@dataclass(frozen=True)
class Symbolic(Described):
    """A term that holds run-time values.

    Subclasses are frozen dataclasses, so `merging` can join two of them field by field. A field that holds
    `n.Value`s gets merge variables. Any other field must be equal on all paths, unless it has
    `compare=False`.
    """


@dataclass(frozen=True)
class ScalarTerm(Symbolic):
    """A run-time scalar.

    `dtype` is its type in the kernel language, which type checking uses. `value.dtype` is its *carrier*: the
    type of the C++ expression that the device's compiler prints for it, which may be wider.
    """

    value: n.Value
    dtype: DType

    @property
    def is_uncut(self) -> bool:
        """Whether the carrier is wider than the type, and so may hold more than the type would."""
        return self.value.dtype.bits > self.dtype.bits

    def describe(self) -> str:
        return str(self.dtype)


class NamedTupleTerm(tuple[Term, ...]):
    """A tuple with named fields, such as a dim3."""

    names: tuple[str, ...]

    @staticmethod
    def of(**fields: Term) -> NamedTupleTerm:
        record = NamedTupleTerm(fields.values())
        record.names = tuple(fields)
        return record


class ShapeTuple(tuple[Term, ...]):
    """The value of `.shape`. Unlike other tuples in a kernel, it accepts negative indices."""


def like(template: tuple[Term, ...], items: Iterable[Term]) -> tuple[Term, ...]:
    """A tuple of these items, with the template's field names if it has any."""
    if isinstance(template, NamedTupleTerm):
        return NamedTupleTerm.of(**dict(zip(template.names, items, strict=True)))
    return ShapeTuple(items) if isinstance(template, ShapeTuple) else tuple(items)


Number = Const | ScalarTerm


def scalar(value: n.Value) -> ScalarTerm:
    """The term for an IR value whose language type is the same as its carrier."""
    return ScalarTerm(value, value.dtype)


def lift(item: Term) -> Term:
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
            NamedTupleTerm.of(**dict(zip(names, map(lift, item), strict=True)))
            if names
            else tuple(map(lift, item))
        )
    return item


def is_static(term: Term) -> bool:
    """Whether a term is fully known at compile time."""
    if isinstance(term, slice):
        term = (term.start, term.stop, term.step)
    return all(map(is_static, term)) if isinstance(term, tuple) else not isinstance(term, Symbolic)


@overload
def as_python(term: tuple[Term, ...]) -> tuple[object, ...]: ...
@overload
def as_python(term: Term) -> object: ...
def as_python(term: Term) -> object:
    """A static term as a Python object."""
    if isinstance(term, slice):
        return slice(*as_python((term.start, term.stop, term.step)))
    if isinstance(term, tuple):
        return tuple(map(as_python, term))
    return term.value if isinstance(term, Const) else term


def describe(term: Term) -> str:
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


def how_to_use(term: Term) -> str:
    """The hint for a term that is given in place of a value, such as a function that was not called."""
    return term.how_to_use if isinstance(term, Described) else ""


# Rules check their arguments with these functions. `role` names the argument in error messages.


def as_number(term: Term, role: str) -> Number:
    if not isinstance(term, Const | ScalarTerm):
        hint = "index it first" if hasattr(term, "buffer") else "pass one number"
        if term is None:
            hint = "a call with no result must be a statement of its own"
        raise InvalidType(f"{role} must be a scalar, not {describe(term)}", how_to_use(term) or hint)
    return term


def as_integer(term: Term, role: str) -> Number:
    if not as_number(term, role).dtype.is_integer:
        raise InvalidType(
            f"{role} must be an integer, not {describe(term)}", "use `//` rather than `/`, or cast it"
        )
    return as_number(term, role)


def as_constant(term: Term, role: str, low: int = INT64.lowest, high: int = INT64.highest) -> int:
    number = as_integer(term, role)
    if not isinstance(number, Const):
        raise InvalidType(
            f"{role} must be known at compile time", "use a literal, a captured Python int, or a static shape"
        )
    if not low <= number.value <= high:
        limits = f"at least {low}" if high == INT64.highest else f"in {low}..{high}"
        raise OutOfRange(f"{role} must be {limits}, not {number.value}", "change the constant")
    return int(number.value)


def as_tuple(term: Term, role: str, length: int | None = None) -> tuple[Term, ...]:
    if not isinstance(term, tuple):
        raise InvalidType(f"{role} must be a list, not {describe(term)}", "put it in square brackets")
    if length is not None and len(term) != length:
        raise InvalidShape(
            f"{role} must have {length} {'entry' if length == 1 else 'entries'}, not {len(term)}",
            "give one for each axis",
        )
    return term


def as_instance(term: Term, kind: type[_T], role: str) -> _T:
    """Check that a term is an instance of `kind`: an enum, `DType`, or a class of terms."""
    if not isinstance(term, kind):
        wanted = getattr(kind, "noun", None) or ("a dtype" if kind is DType else f"a pl.{kind.__name__}")
        hint = _how_to_get(kind, term) or "check the order of the arguments"
        raise InvalidType(f"{role} must be {wanted}, not {describe(term)}", hint)
    return term


def _how_to_get(kind: type, given: Term) -> str:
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
