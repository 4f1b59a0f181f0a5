"""The typing rules of operators.

The device's compiler type-checks an expression and then prints it as C++, where C++'s promotions apply. The
first step decides what is accepted, and the second decides the bits. So each value has both a language type
and a *carrier*, its C++ type, and this module tracks both.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from simtemu.errors import InvalidType, InvalidVal, NotSupported, OutOfRange
from simtemu.frontend import hints
from simtemu.frontend.builder import Builder
from simtemu.frontend.hints import Unit
from simtemu.frontend.terms import Const, Number, ScalarTerm, Term, as_computable, as_number, scalar
from simtemu.ir import nodes as n
from simtemu.ir.operations import Operation
from simtemu.ir.types import BOOL, FP32, INT32, INT64, DType
from simtemu.numerics import operations as ops


@dataclass(frozen=True)
class Operator:
    symbol: str
    fold: Callable[[float, float], float]
    operation: Operation
    kind: Literal["arithmetic", "division", "bitwise", "shift", "comparison", "extreme"] = "arithmetic"


def _extreme(pick: Callable[[float, float], float]) -> Callable[[float, float], float]:
    return lambda a, b: b if a != a else a if b != b else pick(a, b)


OPERATORS: dict[type[ast.AST], Operator] = {
    ast.Add: Operator("+", operator.add, ops.ADD),
    ast.Sub: Operator("-", operator.sub, ops.SUBTRACT),
    ast.Mult: Operator("*", operator.mul, ops.MULTIPLY),
    ast.Div: Operator("/", operator.truediv, ops.DIVIDE, "division"),
    ast.FloorDiv: Operator("//", operator.floordiv, ops.FLOOR_DIVIDE, "division"),
    ast.Mod: Operator("%", operator.mod, ops.MODULO, "division"),
    ast.BitAnd: Operator("&", operator.and_, ops.BIT_AND, "bitwise"),
    ast.BitOr: Operator("|", operator.or_, ops.BIT_OR, "bitwise"),
    ast.BitXor: Operator("^", operator.xor, ops.BIT_XOR, "bitwise"),
    ast.LShift: Operator("<<", operator.lshift, ops.SHIFT_LEFT, "shift"),
    ast.RShift: Operator(">>", operator.rshift, ops.SHIFT_RIGHT, "shift"),
    ast.Eq: Operator("==", operator.eq, ops.EQUAL, "comparison"),
    ast.NotEq: Operator("!=", operator.ne, ops.NOT_EQUAL, "comparison"),
    ast.Lt: Operator("<", operator.lt, ops.LESS, "comparison"),
    ast.LtE: Operator("<=", operator.le, ops.LESS_EQUAL, "comparison"),
    ast.Gt: Operator(">", operator.gt, ops.GREATER, "comparison"),
    ast.GtE: Operator(">=", operator.ge, ops.GREATER_EQUAL, "comparison"),
}
MIN = Operator("min()", _extreme(min), ops.MINIMUM, "extreme")
MAX = Operator("max()", _extreme(max), ops.MAXIMUM, "extreme")


def common_type(left: DType, right: DType) -> DType:
    left, right = (INT64 if dtype is BOOL else dtype for dtype in (left, right))
    if left.is_float != right.is_float:
        return FP32
    return right if right.bits > left.bits else left


def binary(b: Builder, op: Operator, left: Term, right: Term) -> Number:
    x, y = (_operand(side, op.symbol) for side in (left, right))
    common = common_type(x.dtype, y.dtype)
    if op.symbol == "/" and common.is_integer:
        common = FP32
    if op.kind in ("bitwise", "shift") and common.is_float:
        raise InvalidType(
            f"`{op.symbol}` needs integers, not {x.dtype} and {y.dtype}", hints.float_as_integer(b.unit)
        )
    if op.kind == "division" and isinstance(y, Const) and y.value == 0:
        raise InvalidVal(
            f"the divisor of `{op.symbol}` is the constant zero", 'for infinity, write float("inf")'
        )
    result = BOOL if op.kind == "comparison" else common
    if isinstance(x, Const) and isinstance(y, Const):
        return _fold(op, x, y, result)

    if op.symbol == "/" and b.unit is Unit.SIMD:
        b.warn(
            "PyPTO Pro refuses `/` on run-time scalars in a vector function",
            "use `//`, or divide in the kernel and pass the result",
        )

    operation = op.operation
    if op.kind == "extreme" or (op.kind == "division" and common.is_signed):
        first, second = b.value(x, common), b.value(y, common)
    else:
        first, second = (
            _promoted(b, b.carried(v) if v.dtype is common else b.value(v, common)) for v in (x, y)
        )
        if op.kind != "shift":
            carrier = max(first.dtype, second.dtype, key=lambda dtype: (dtype.bits, not dtype.is_signed))
            first, second = b.convert(first, carrier), b.convert(second, carrier)
        if op.kind == "division" and first.dtype.is_signed:
            # With unsigned operands in a signed carrier, the device emits C's truncating division and no
            # floor correction.
            operation = ops.DIVIDE if operation is ops.FLOOR_DIVIDE else ops.REMAINDER
    carrier = BOOL if op.kind == "comparison" else first.dtype
    return ScalarTerm(b.apply(operation, carrier, first, second, written=True), result)


def _fold(op: Operator, x: Const, y: Const, dtype: DType) -> Const:
    if op.kind == "shift" and y.value < 0:
        raise InvalidVal(f"the shift count {y.value} is negative", "shift the other way")
    if op.symbol == "<<" and y.value > 64 and x.value:
        raise OutOfRange(
            f"{x.value} << {y.value} does not fit {dtype}", "literals are INT64; `2 ** 63` is a UINT64"
        )
    value = op.fold(x.value, y.value)
    return Const(float(value) if dtype.is_float else value if dtype is BOOL else int(value), dtype)


def unary(b: Builder, op: ast.unaryop, term: Term) -> Number:
    if isinstance(op, ast.Not):
        flag = truth(b, term)
        if isinstance(flag, Const):
            return Const(not flag.value, BOOL)
        return scalar(b.invert(flag.value))
    if isinstance(op, ast.UAdd):
        return _operand(term, "+")
    negating = isinstance(op, ast.USub)
    x = _operand(term, "-" if negating else "~")
    if x.dtype.is_float and not negating:
        raise InvalidType(
            f"`~` needs an integer, not {x.dtype}",
            f"use `not` for a flag; otherwise, {hints.float_as_integer(b.unit)}",
        )
    dtype = INT64 if x.dtype is BOOL else x.dtype
    if isinstance(x, Const):
        value = -x.value if negating else ~int(x.value)
        return Const(value, INT64 if dtype.is_integer and value == INT64.lowest else dtype)
    carried = _promoted(b, b.value(x, dtype) if x.dtype is BOOL else x.value)
    return ScalarTerm(
        b.apply(ops.NEGATE if negating else ops.INVERT, carried.dtype, carried, written=True), dtype
    )


def absolute(b: Builder, term: Term) -> Number:
    x = _operand(term, "abs()")
    if not (x.dtype.is_signed or x.dtype.is_float):
        raise NotSupported(
            f"abs() takes a signed integer or a float, not {x.dtype}",
            "it cannot be negative, so leave abs() out",
        )
    return scalar(b.apply(ops.ABSOLUTE, x.dtype, b.value(x), written=True))


def truth(b: Builder, term: Term) -> Number:
    """Convert a number to BOOL: true unless it is zero."""
    x = as_number(term, "a condition")
    as_computable(x.dtype, "a condition")
    if isinstance(x, Const):
        return Const(bool(x.value), BOOL)
    return scalar(b.convert(x.value, BOOL))


def stored(b: Builder, term: Term, dtype: DType) -> n.Value:
    """What an element of this dtype holds after a store."""
    x = as_number(term, "a stored value")
    if x.dtype is not dtype:
        as_computable(x.dtype, "a converted value")
        as_computable(dtype, f"an element that takes {x.dtype}")
    if isinstance(x, Const) and dtype.is_integer and not dtype.lowest - 1 < x.value < dtype.highest + 1:
        hint = f"to wrap it on purpose, write the wrapped number, or use {hints.cast(b.unit)}"
        raise OutOfRange(f"the constant {x.value} does not fit {dtype}", hint)
    return b.value(x, dtype)


def _operand(term: Term, symbol: str) -> Number:
    number = as_number(term, f"an operand of `{symbol}`")
    as_computable(number.dtype, f"an operand of `{symbol}`")
    return number


def _promoted(b: Builder, value: n.Value) -> n.Value:
    return b.convert(value, INT32) if value.dtype.is_integer and value.dtype.bits < 32 else value
