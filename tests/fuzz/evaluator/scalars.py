"""Scalar types and operators. A value is a Python int, bool or float, whatever its type."""

import math
import operator
import struct
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from tests.oracles import casts


class Unjudgeable(Exception):
    """The kernel is illegal, or racy, or its result rests on something that the language leaves open."""


def require(condition, reason):
    if not condition:
        raise Unjudgeable(reason)


class DType(NamedTuple):
    name: str
    bits: int
    low: int = 0
    high: int = 0
    is_float: bool = False

    def __repr__(self):
        return self.name

    @property
    def spelling(self):
        return f"pl.DT_{self.name}"

    @property
    def size(self):
        return self.bits // 8

    @property
    def is_integer(self):
        return self.name in casts.INTEGERS

    def holds(self, number):
        return self.low <= number <= self.high


BOOL = DType("BOOL", 8, 0, 1)
INTEGERS = [DType(name, casts.width(name), *casts.limits(name)) for name in casts.INTEGERS]
FLOATS = [DType(name, casts.width(name), is_float=True) for name in casts.FLOATS]
DTYPES = {dtype.name: dtype for dtype in (*INTEGERS, *FLOATS, BOOL)}
I8, I16, I32, I64, U8, U16, U32, U64 = INTEGERS
F16, BF16, F32 = FLOATS


class KnownNaN(float):
    """A NaN whose bits the language fixes. A plain `float` NaN stands for any NaN at all."""

    def __new__(cls, bits):
        nan = super().__new__(cls, "nan")
        nan.bits = bits
        return nan

    def __repr__(self):
        return f"nan({self.bits:#x})"


def is_any_nan(value):
    return type(value) is float and math.isnan(value)


def from_bits(bits, dtype):
    if not dtype.is_float:
        return wrap(bits, dtype)
    if dtype is F16:
        (value,) = struct.unpack("e", struct.pack("H", bits))
    else:
        (value,) = struct.unpack("f", struct.pack("I", bits << (32 - dtype.bits)))
    return KnownNaN(bits) if math.isnan(value) else value


def to_bits(value, dtype):
    if not dtype.is_float:
        return value % (1 << dtype.bits)
    if math.isnan(value):
        require(isinstance(value, KnownNaN), "the bits of a computed NaN")
        return value.bits
    if dtype is F16:
        return struct.unpack("H", struct.pack("e", value))[0]
    return struct.unpack("I", struct.pack("f", value))[0] >> (32 - dtype.bits)


def wrap(number, dtype):
    return (number - dtype.low) % (1 << dtype.bits) + dtype.low


def nearest(exact, dtype):
    """An int, float or Fraction, rounded once to a float type."""
    if exact == 0 or not math.isfinite(exact):
        return float(exact)
    form = casts.FLOATS[dtype.name]
    step = max(math.frexp(exact)[1] - 1 - form.fraction_bits, form.lowest_step)
    is_double = float(exact) == exact
    steps = round(math.ldexp(exact, -step) if is_double else exact / Fraction(2) ** step)
    size = math.ldexp(abs(steps), step)
    return math.copysign(math.inf if size >= 2.0 ** (1 << form.exponent_bits - 1) else size, exact)


def convert(value, dtype):
    """The conversion that C makes at a store or for an operand."""
    if dtype is BOOL:
        return value != 0
    if dtype.is_float:
        return nearest(value, dtype)
    if isinstance(value, float):
        return 0 if math.isnan(value) else int(min(max(value, dtype.low), dtype.high))
    return wrap(value, dtype)


def common_type(left, right):
    left, right = (I64 if dtype is BOOL else dtype for dtype in (left, right))
    if left.is_float != right.is_float:
        return F32
    return right if right.bits > left.bits else left


def merged_type(dtypes):
    """The narrowest integer type that holds all of these, or None."""
    holders = (t for t in INTEGERS if all(t.holds(d.low) and t.holds(d.high) for d in dtypes))
    return min(holders, key=lambda dtype: dtype.bits, default=None)


def divide(left, right):
    if right != 0:
        return left / right
    return left * math.copysign(math.inf, right)


def _in_float32(function):
    def apply(left, right):
        with np.errstate(all="ignore"):
            return float(function(np.float32(left), np.float32(right))) if right != 0 else math.nan

    return apply


# Doubles have more than twice the precision of FP32, so rounding their result again changes nothing.
FLOAT_OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": divide,
    "//": _in_float32(np.floor_divide),
    "%": _in_float32(np.remainder),
}


def quotient(left, right, dtype):
    if right == 0:
        return -1
    # Narrow unsigned operands can be negative in their 32-bit carrier, where C's division truncates.
    return left // right if dtype.low else math.trunc(Fraction(left, right))


def remainder(left, right, dtype):
    return left - right * quotient(left, right, dtype)


def shift_left(value, count, carrier):
    return value << count if 0 <= count < carrier.bits else 0


def shift_right(value, count, carrier):
    return value >> (count if 0 <= count < carrier.bits else carrier.bits)


def extreme(pick, left, right, dtype):
    """`min` or `max`, which prefer a number to a NaN."""
    if not dtype.is_float:
        return pick(left, right)
    if math.isnan(left) or math.isnan(right):
        return float(right) if math.isnan(left) else left
    return pick(left, right, key=None if dtype is F16 else lambda value: (value, math.copysign(1, value)))
