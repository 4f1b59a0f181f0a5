"""Output and assertions in kernels."""

from __future__ import annotations

import re
from dataclasses import dataclass, fields

from simtemu.errors import InvalidArgument, InvalidType, InvalidVal
from simtemu.frontend.builder import Builder
from simtemu.frontend.functions import Builtin, FunctionTable
from simtemu.frontend.hints import Unit
from simtemu.frontend.terms import (
    Const,
    ScalarTerm,
    Symbolic,
    Term,
    as_number,
    as_python,
    describe,
    is_static,
)
from simtemu.frontend.values.handles import Handle
from simtemu.frontend.values.tensors import Array, PointerTerm
from simtemu.ir import nodes as n
from simtemu.ir.types import BOOL, FP32, INT64, UINT64

FUNCTIONS = FunctionTable()

_CONVERSION = re.compile(r"(%[-+ #0]*\d{0,4}(?:\.\d{0,4})?.?)", re.DOTALL)
_ONLY_THE_TYPE = (
    ". It shows only the type: for the elements of a tensor or a tile, use pl.dump_data in outer code"
)


@dataclass(frozen=True)
class Formatted(Handle):
    """An f-string with run-time values in it."""

    noun = "an f-string"

    text: tuple[str | tuple[n.Value, str], ...]
    """Literal text and (value, format) pairs. They are plain tuples so that `merging` finds the values."""


def text_of(b: Builder, term: Term, spec: Term = "") -> list[str | n.Field]:
    """How `print` or an f-string shows a term."""
    if not isinstance(spec, str):
        raise InvalidType("a format must be known at compile time", 'write the format out, as in f"{x:.3f}"')
    try:
        if is_static(term):
            return [format(as_python(term), spec)]
        if isinstance(term, ScalarTerm):
            format(-1 if term.dtype.is_integer or term.dtype is BOOL else 0.0, spec)
            return [n.Field(term.value, spec)]
    except (OverflowError, TypeError, ValueError) as error:
        raise InvalidVal(
            f"cannot format {describe(term)} with {spec!r}: {error}",
            "integers take formats such as d and x, and floats such as .3f",
        ) from None
    if isinstance(term, tuple):
        items = [part for item in term for part in (", ", *text_of(b, item))]
        return ["(", *items[1:], ")"]
    if isinstance(term, Formatted):
        return [part if isinstance(part, str) else n.Field(*part) for part in term.text]
    return [f"<{describe(term)}>"]


def only_here(b: Builder, what: str, advice: str = "") -> None:
    where = "in SIMT code" if b.unit is Unit.SIMT else "here"
    b.warn(
        f"{what} works in simtemu, but PyPTO Pro refuses it {where}",
        f"remove it before you go to the device{advice}",
    )


def python_print(b: Builder, *items: Term, sep: Term = " ", end: Term = "\n", flush: Term = False) -> None:
    opaque = any(
        isinstance(item, Symbolic) and not isinstance(item, ScalarTerm | Formatted) for item in items
    )
    only_here(b, "print()", _ONLY_THE_TYPE if opaque else "")
    if not (isinstance(sep, str) and isinstance(end, str)):
        raise InvalidType("`sep` and `end` must be constant strings", "write them as string literals")
    parts = [part for item in items for part in (sep, *text_of(b, item))]
    b.emit(n.Print((*parts[1:], end)))


def python_breakpoint(b: Builder) -> None:
    only_here(b, "breakpoint()")
    b.emit(n.Breakpoint())


def run_time_values(term: Term) -> tuple[n.Value, ...]:
    """The values in a term that are not constants, each once. A debugger needs them to show the term."""
    if isinstance(term, n.Value):
        return () if isinstance(term, n.Constant) else (term,)
    if isinstance(term, Symbolic):
        term = tuple(getattr(term, each.name) for each in fields(term) if each.compare)
    items = term if isinstance(term, tuple) else ()
    return tuple({value: None for item in items for value in run_time_values(item)})


def _c_text(b: Builder, name: str, template: Term, arguments: tuple[Term, ...]) -> list[str | n.Field]:
    if not isinstance(template, str):
        raise InvalidType(
            f"the format of {name}() must be a constant string, not {describe(template)}",
            "pass run-time values after the format",
        )
    parts: list[str] = _CONVERSION.split(template)
    if unknown := [spec for spec in parts[1::2] if spec[-1] not in "diuxfp"]:
        raise InvalidVal(f"{name}() has no conversion {unknown[0]!r}", "it has %d, %i, %u, %x, %f and %p")
    if len(parts) // 2 != len(arguments):
        raise InvalidArgument(
            f"the format takes {len(parts) // 2} values, but {name}() got {len(arguments)}",
            "give one value for each %",
        )
    text: list[str | n.Field] = [*parts]
    text[1::2] = [_c_field(b, spec, term) for spec, term in zip(parts[1::2], arguments, strict=True)]
    return text


def _c_field(b: Builder, spec: str, term: Term) -> n.Field:
    letter = spec[-1]
    if letter == "p":
        if not isinstance(term, PointerTerm | Array):
            raise InvalidType(
                f"{spec} takes a pointer, not {describe(term)}", "use %d, %u or %f for a number"
            )
        return n.Field(term.address, "%#x")
    number = as_number(term, f"the value for {spec}")
    dtype = number.dtype
    fits = {"f": dtype is FP32, "x": dtype.kind == "unsigned", "u": dtype.kind in ("unsigned", "bool")}
    if not (fits.get(letter, dtype.kind in ("signed", "bool")) or (dtype is INT64 and letter != "f")):
        right = "%f" if dtype.is_float else "%d" if dtype.is_signed else "%u"
        right += ", after a cast to FP32" if dtype.is_float and dtype is not FP32 else ""
        message = f"{spec} does not take {dtype}"
        if not (dtype.is_integer and letter != "f" and b.unit is Unit.SIMT):
            raise InvalidType(message, f"use {right}")
    return n.Field(b.value(number, UINT64 if dtype is INT64 and letter in "ux" else dtype), spec)


def _prefix(b: Builder, name: str, loc: Term) -> str:
    if b.unit is not Unit.OUTER:
        only_here(b, f"{name}()")
    if not isinstance(loc, Const | bool):
        raise InvalidType(
            f"`loc` must be True or False, not {describe(loc)}", "leave it out, or write loc=True"
        )
    return f"[{b.at}] " if as_python(loc) else ""


@FUNCTIONS.add("printf", units=Unit.ANY)
def printf(b: Builder, fmt: Term, *args: Term, loc: Term = False) -> None:
    """Print by a C format with %d, %i, %u, %x, %f and %p. `loc=True` puts the file and line first."""
    b.emit(n.Print((_prefix(b, "pl.printf", loc), *_c_text(b, "pl.printf", fmt, args))))


def pto_assert(
    b: Builder, spelled: str, cond: Term, fmt: Term = None, *args: Term, loc: Term = False
) -> None:
    """Print a message if `cond` is false. As on the device, the kernel goes on and the host sees no error."""
    flag = as_number(cond, "the condition of pl.pto_assert()")
    if flag.dtype is not BOOL:
        raise InvalidType(f"the condition of pl.pto_assert() must be BOOL, not {flag.dtype}", "compare it")
    text: list[str | n.Field] = [f"{_prefix(b, 'pl.pto_assert', loc)}Assertion failed: {spelled}\n"]
    if fmt is not None:
        text += [*_c_text(b, "pl.pto_assert", fmt, args), "" if str(fmt).endswith("\n") else "\n"]
    with b.when(b.invert(b.value(flag))):
        b.emit(n.Print(tuple(text)))


class _Quoting(Builtin):
    quotes_argument = True


FUNCTIONS.append(_Quoting("pl.pto_assert", pto_assert, Unit.ANY))


@FUNCTIONS.add("trap", units=Unit.ANY)
def trap(b: Builder) -> None:
    """Stop the launch with a `KernelFault`."""
    _prefix(b, "pl.trap", False)
    b.emit(n.Fault(("called pl.trap()",), "trap"))
