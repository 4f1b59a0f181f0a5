"""Hints that several errors share. Each suggests only functions that the current kind of code may call."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Iterable
from enum import Enum, Flag, auto

from simtemu.frontend.simt.catalogue import SIMT_FUNCTIONS
from simtemu.ir.types import DType

CALL_IT = "call it: add ()"


class Unit(Flag):
    """Kinds of device code."""

    OUTER = auto()
    SIMT = auto()
    SIMD = auto()
    ANY = OUTER | SIMT | SIMD


def listed(dtypes: Iterable[DType]) -> str:
    *others, last = map(str, dtypes)
    return f"{', '.join(others)} or {last}" if others else last


def simt_twin(name: str) -> str | None:
    """The qualified name of the `pl.simt` function with this name, if there is one."""
    return f"pl.simt.{name}" if name in SIMT_FUNCTIONS else None


def cast(unit: Unit) -> str:
    """The name of the function that casts a scalar in this kind of code."""
    return "pl.simt.cast" if unit is Unit.SIMT else "pl.astype"


def convert(unit: Unit) -> str:
    return f"convert with {cast(unit)}(value, dtype)"


def float_as_integer(unit: Unit) -> str:
    return "pl.simt.bitcast gives a float's bits" if unit is Unit.SIMT else convert(unit)


def members(kind: type[Enum]) -> str:
    return f"write pl.{kind.__name__}.<name>, with one of {', '.join(kind.__members__)}"


def did_you_mean(name: str, known: Iterable[str]) -> str | None:
    close = difflib.get_close_matches(name, list(known), 1)
    return f"did you mean `{close[0]}`?" if close else None


def missing_attribute(owner: object, spelled: str, name: str) -> str:
    """The hint when the Python object `owner`, written as `spelled`, has no attribute `name`."""
    if name == "bar_v":
        return "work on V is always in order; to wait for other pipes, use `bar_all`"
    usable = (
        each
        for each in dir(owner)
        if not getattr(inspect.getattr_static(owner, each, 0), "is_refused", False)
    )
    return did_you_mean(name, usable) or f"see dir({spelled})"


def instead_of(function: object, unit: Unit) -> str:
    """The hint when a Python function such as `math.sqrt` is given a run-time value."""
    name = getattr(function, "__name__", "")
    if function is range:
        return "use pl.range"
    if function is len:
        return "use `.shape[0]` for a tensor, or `.valid_shape[0]` for a tile"
    if isinstance(function, type) and hasattr(function, "__float__"):
        return convert(unit)
    # Python's `round` takes ties to even, like `pl.simt.rint` and unlike `pl.simt.round`.
    twin = simt_twin("rint" if name == "round" else name)
    if unit is Unit.SIMT:
        return f"use {twin}" if twin else "pl.simt has the device's functions"
    return f"move it into a SIMT function, which has {twin or 'the functions of pl.simt'}"
