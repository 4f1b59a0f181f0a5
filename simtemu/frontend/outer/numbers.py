"""Scalar helpers of outer code."""

from __future__ import annotations

import ast

from simtemu.errors import InvalidType
from simtemu.frontend.builder import Builder
from simtemu.frontend.functions import FunctionTable
from simtemu.frontend.hints import Unit
from simtemu.frontend.terms import (
    Const,
    Number,
    Term,
    as_computable,
    as_instance,
    as_integer,
    as_number,
    is_static,
    lift,
    scalar,
)
from simtemu.frontend.values import scalars
from simtemu.ir.types import BOOL, FP32, DType

FUNCTIONS = FunctionTable()

_NOT_SIMT = Unit.OUTER | Unit.SIMD


@FUNCTIONS.add("min", units=_NOT_SIMT)
def _min(b: Builder, lhs: Term, rhs: Term) -> Number:
    """The smaller of two scalars."""
    return scalars.binary(b, scalars.MIN, lhs, rhs)


@FUNCTIONS.add("max", units=_NOT_SIMT)
def _max(b: Builder, lhs: Term, rhs: Term) -> Number:
    """The larger of two scalars."""
    return scalars.binary(b, scalars.MAX, lhs, rhs)


@FUNCTIONS.add("ceildiv", units=_NOT_SIMT)
def _ceildiv(b: Builder, lhs: Term, rhs: Term) -> Number:
    """`(lhs + rhs - 1) // rhs`."""
    result = as_integer(lhs, "the dividend")
    for op, operand in ((ast.Add, as_integer(rhs, "the divisor")), (ast.Sub, lift(1)), (ast.FloorDiv, rhs)):
        result = scalars.binary(b, scalars.OPERATORS[op], result, operand)
    return result


@FUNCTIONS.add("const", units=_NOT_SIMT)
def _const(b: Builder, value: Term, dtype: Term) -> Number:
    """A constant of the given dtype."""
    dtype = as_computable(as_instance(dtype, DType, "the second argument of pl.const()"), "a constant")
    if not isinstance(value, Const):
        raise InvalidType("pl.const() takes a number known at compile time", "use pl.astype")
    held = scalars.stored(b, value, dtype)
    if dtype.is_float and dtype is not FP32:
        return scalar(held)
    return Const((float if dtype is FP32 else bool if dtype is BOOL else int)(value.value), dtype)


@FUNCTIONS.add("astype", units=_NOT_SIMT)
def _astype(b: Builder, value: Term, dtype: Term) -> Number:
    """A scalar converted as C would convert it."""
    number = as_number(value, "the value of pl.astype()")
    dtype = as_instance(dtype, DType, "the second argument of pl.astype()")
    for each in (number.dtype, dtype):
        as_computable(each, "a scalar in pl.astype()")
    return scalar(b.value(number, dtype))


@FUNCTIONS.add("constexpr", units=Unit.ANY)
def _constexpr(b: Builder, value: Term) -> Term:
    """Its argument, which must be known at compile time."""
    if not is_static(value):
        raise InvalidType(
            "the argument of pl.constexpr() must be known at compile time",
            "remove pl.constexpr for a run-time condition",
        )
    return value
