"""What is known of an expression before it runs: its Python code, its type and its carrier."""

import math
import operator
from typing import NamedTuple

from tests.fuzz.evaluator.scalars import BOOL, F32, I32, I64, U64, DType, common_type, nearest, require

COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_FOLDS = {
    **COMPARISONS,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": operator.lshift,
    ">>": operator.rshift,
}
_ON_BITS = ("&", "|", "^", "<<", ">>")


class Scalar(NamedTuple):
    """`dtype` decides what is legal. `carrier` is the C++ type that holds the value, and decides the bits."""

    code: str
    dtype: DType
    carrier: DType
    constant: object = None

    def cut(self):
        """The run-time value in its own type, as after a merge."""
        is_wider = self.carrier.bits > self.dtype.bits
        return exact(f"wrap({self.code}, {self.dtype})" if is_wider else self.code, self.dtype)

    def to(self, dtype):
        return self if dtype is self.dtype else exact(f"convert({self.code}, {dtype})", dtype)

    def stored_as(self, dtype):
        if self.constant is not None and not dtype.is_float:
            require(not self.dtype.is_float and dtype.holds(self.constant), "a constant that does not fit")
        elif self.constant is not None:
            require(math.isfinite(nearest(self.constant, dtype)), "a constant that does not fit")
        return self.to(dtype).cut().code


class Group(NamedTuple):
    """A tuple. `code` gives all of it; `items` gives the types."""

    code: str
    items: list

    def cut(self):
        items = [item._replace(code=f"items[{k}]").cut() for k, item in enumerate(self.items)]
        return Group(f"(lambda items: {group(items).code})({self.code})", items)

    @property
    def dtype(self):
        return tuple(item.dtype for item in self.items)


class Handle(NamedTuple):
    """A cooperative group. `dtype` is the name of its class."""

    code: str
    dtype: str


def exact(code, dtype):
    return Scalar(code, dtype, dtype)


def group(items):
    return Group(f"({''.join(f'{item.code}, ' for item in items)})", items)


def literal(value):
    if isinstance(value, tuple | list):
        return group([literal(item) for item in value])
    if isinstance(value, bool):
        return Scalar(str(value), BOOL, BOOL, value)
    if isinstance(value, float):
        require(math.isfinite(nearest(value, F32)), "a float constant that is too large")
        return Scalar(f"({nearest(value, F32)})", F32, F32, value)
    require(I64.low <= value <= U64.high, "an integer constant that is too large")
    dtype = I64 if I64.holds(value) else U64
    return Scalar(f"({value})", dtype, I32 if abs(value) < 2**31 else dtype, value)


def _folded(value, *operands):
    result = literal(value)
    require(all(part.dtype is not U64 for part in (result, *operands)), "folding that involves UINT64")
    return result


def _fold(symbol, left, right):
    require(symbol not in ("<<", ">>") or 0 <= right.constant < 64, "a constant shift out of range")
    value = _FOLDS[symbol](left.constant, right.constant)
    return _folded(int(value) if symbol in _ON_BITS else value, left, right)


def _promoted(*carriers):
    return max(*carriers, I32, key=lambda carrier: carrier.bits)


def binary(symbol, left, right):
    dtype = common_type(left.dtype, right.dtype)
    require(not (dtype.is_float and symbol in _ON_BITS), "a bitwise operator on a float")
    require(not (symbol in ("/", "//", "%") and right.constant == 0), "a constant zero divisor")
    if left.constant is not None and right.constant is not None:
        return _fold(symbol, left, right)
    if symbol == "/" and not dtype.is_float:
        dtype = F32
    left, right = left.to(dtype), right.to(dtype)
    if symbol in COMPARISONS:
        return exact(f"({left.code} {symbol} {right.code})", BOOL)
    if dtype.is_float:
        return exact(f"nearest(FLOAT_OPERATORS[{symbol!r}]({left.code}, {right.code}), {dtype})", dtype)
    return _integer_binary(symbol, left, right, dtype)


def _integer_binary(symbol, left, right, dtype):
    carrier = _promoted(left.carrier, right.carrier)
    if symbol in ("<<", ">>"):
        carrier = _promoted(left.carrier)
        code = f"shift_{'left' if symbol == '<<' else 'right'}({left.code}, {right.code}, {carrier})"
    elif symbol in ("//", "%"):
        if dtype.low:
            left, right, carrier = left.cut(), right.cut(), dtype
        code = f"{'quotient' if symbol == '//' else 'remainder'}({left.code}, {right.code}, {dtype})"
    else:
        code = f"{left.code} {symbol} {right.code}"
    return Scalar(f"wrap({code}, {carrier})", dtype, carrier)


def unary(symbol, operand):
    if symbol == "not":
        is_constant = operand.constant is not None
        return literal(not operand.constant) if is_constant else exact(f"(not {operand.code})", BOOL)
    require(not (symbol == "~" and operand.dtype.is_float), "a bitwise operator on a float")
    if symbol == "+":
        require(operand.dtype is not BOOL, "the sign of a BOOL")
        return operand
    if operand.constant is not None:
        return _folded(-operand.constant if symbol == "-" else ~int(operand.constant))
    if operand.dtype.is_float:
        return exact(f"(-{operand.code})", operand.dtype)
    operand = operand.to(I64) if operand.dtype is BOOL else operand
    carrier = _promoted(operand.carrier)
    return Scalar(f"wrap({symbol}{operand.code}, {carrier})", operand.dtype, carrier)


def extremum(name, left, right):
    """The builtins `min` and `max`."""
    require(left.constant is None or right.constant is None, "min or max of two constants")
    dtype = common_type(left.dtype, right.dtype)
    return exact(
        f"extreme({name}, {left.to(dtype).cut().code}, {right.to(dtype).cut().code}, {dtype})", dtype
    )


def logic(is_or, left, right):
    require(left.constant is None and right.constant is None, "a constant operand of `and` or `or`")
    return exact(f"thread.end_logic(thread.begin_logic({left.code}, {is_or}), {right.code})", BOOL)
