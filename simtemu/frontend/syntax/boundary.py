"""Checks the arguments and results of SIMT functions. Annotations are checked, but never convert a value."""

from __future__ import annotations

import inspect

from simtemu.errors import (
    DynamicShapeUnsupported,
    InvalidFormat,
    InvalidOperation,
    InvalidShape,
    InvalidType,
    InvalidVal,
    Location,
    NotSupported,
)
from simtemu.frontend.builder import Builder
from simtemu.frontend.python import parameters as declared
from simtemu.frontend.python.source import Source
from simtemu.frontend.terms import Number, Symbolic, Term, describe, how_to_use, scalar
from simtemu.frontend.values.merging import Binding
from simtemu.frontend.values.tensors import Array, TensorTerm
from simtemu.frontend.values.tiles import TileTerm
from simtemu.ir.enums import TensorLayout
from simtemu.ir.types import BOOL, FP32, INT64, DType

_PYTHON_TYPES = {int: INT64, float: FP32, bool: BOOL}


def check_plain_parameters(source: Source, signature: inspect.Signature) -> None:
    for each in signature.parameters.values():
        if each.default is not each.empty or each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            message = "the parameters of a SIMT function take no defaults, `*` or `**`"
            raise NotSupported(
                message,
                "pass every argument, or use an undecorated function",
                location=source.parameter_location(each.name),
            )


def passed(b: Builder, source: Source, name: str, term: Term) -> Term:
    """Check an argument, and return the parameter's term. A constant becomes a run-time value."""
    role = f"the argument `{name}` of `{source.name}`"
    if isinstance(term, Array):
        check_array(term, role)
        if isinstance(term, TileTerm) and term.is_column:
            b.warn(
                f"{role} has one column, which makes it a DN tile on the device, and SIMT code takes only ND",
                "give it one row instead",
            )
    elif not isinstance(term, Number):
        kind = InvalidVal if isinstance(term, Symbolic | tuple) else NotSupported
        hint = "pass scalars, whole tensors and whole tiles; an undecorated function takes anything"
        raise kind(f"{role} cannot be {describe(term)}", how_to_use(term) or hint)
    _check_annotation(source.annotation(name, b.environment.constants), term, role)
    return returned(b, term)


def returned(b: Builder, term: Term) -> Term:
    return scalar(b.value(term)) if isinstance(term, Number) else term


def check_array(array: Array, role: str) -> None:
    if not all(isinstance(length, int) for length in array.shape):
        raise DynamicShapeUnsupported(
            f"{role} has an axis whose length is not constant", "declare it pl.STATIC"
        )
    if not array.shape:
        raise InvalidShape(f"{role} needs at least one axis", "give it the shape [1]")
    if array.dtype.bits == 4:
        raise InvalidType(
            f"{role} holds {array.dtype}, and SIMT code needs elements of 8 bits or more",
            "view it as pl.DT_UINT8, and unpack the halves with shifts",
        )
    if isinstance(array, TileTerm) and array.is_slice:
        raise InvalidOperation(f"{role} is a slice of a tile", "pass the whole tile, and an offset")
    if isinstance(array, TileTerm) and array.layout is not TensorLayout.ND:
        raise InvalidFormat(
            f"{role} is a {array.layout.name} tile, and SIMT code takes only ND",
            "view it as ND with pl.reinterpret",
        )


def _family(dtype: DType) -> str:
    return "an integer" if dtype.is_integer else "BOOL" if dtype is BOOL else "a float"


def _check_annotation(annotation: Term, term: Term, role: str, at: Location | None = None) -> None:
    if isinstance(annotation, type):
        annotation = _PYTHON_TYPES.get(annotation, annotation)
    if isinstance(annotation, DType):
        wanted, fits = (
            _family(annotation),
            isinstance(term, Number) and _family(term.dtype) == _family(annotation),
        )
    elif isinstance(annotation, declared.Tensor | declared.Tile):
        kind: type[Array] = TensorTerm if isinstance(annotation, declared.Tensor) else TileTerm
        wanted = f"{kind.noun} of {annotation.dtype}"
        fits = isinstance(term, kind) and _family(term.dtype) == _family(annotation.dtype)
    elif isinstance(annotation, declared.Ptr):
        wanted, fits = "a pointer", False
    else:
        return
    if not fits:
        raise InvalidVal(
            f"{role} is {describe(term)}, but is annotated as {wanted}",
            "annotations never convert: cast the value, or change the annotation",
            location=at,
        )


def one_scalar(b: Builder, source: Source, results: list[Binding]) -> list[Binding]:
    """Check that a function returns nothing on every path, or a scalar of one dtype on every path."""
    for result in results:
        if not (result.term is None or isinstance(result.term, Number)):
            message = f"a SIMT function returns nothing or one scalar, not {describe(result.term)}"
            raise InvalidVal(message, "an undecorated function may return anything", result.at)
        first, this = (getattr(each.term, "dtype", "nothing") for each in (results[0], result))
        if this != first:
            message = f"`{source.name}` returns {first} at line {results[0].at.line}, but {this} on this path"
            raise InvalidType(message, "every return needs the same dtype: use pl.simt.cast", result.at)
        _check_annotation(
            source.annotation("return", b.environment.constants), result.term, "the result", result.at
        )
    return results


def nothing(b: Builder, source: Source, results: list[Binding]) -> list[Binding]:
    for result in results:
        if result.term is not None:
            raise NotSupported(f"`{source.name}` cannot return a value", "store it in a tensor", result.at)
    return results
