"""What tile operations and register functions compute for one element. None is an unspecified result."""

import math
import operator
from fractions import Fraction
from functools import partial

from tests.fuzz.evaluator.functions import SCALAR_FUNCTIONS, cast
from tests.fuzz.evaluator.scalars import F16, F32, convert, divide, from_bits, require, to_bits, wrap
from tests.oracles import casts

RELATIONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def _rounded(function):
    return lambda dtype, *operands: convert(function(*operands), dtype)


add, subtract, multiply = map(_rounded, (operator.add, operator.sub, operator.mul))


def quotient(dtype, left, right):
    if dtype.is_float:
        return convert(divide(left, right), dtype)
    return int(Fraction(left, right)) if right and dtype.holds(int(Fraction(left, right))) else None


def remainder(dtype, left, right):
    if dtype.is_float:
        return math.nan if right == 0 or math.isinf(left) else math.fmod(left, right)
    whole = quotient(dtype, left, right)
    return None if whole is None else left - whole * right


def _extreme(pick, dtype, left, right):
    if math.isnan(left) or math.isnan(right):
        return math.nan
    return pick(left, right, key=lambda value: (value, math.copysign(1, value)))


larger, smaller = partial(_extreme, max), partial(_extreme, min)


def relu(dtype, value):
    if dtype.is_float and (math.isnan(value) or to_bits(value, dtype) == to_bits(-0.0, dtype)):
        return None
    return max(value, convert(0, dtype))


def shift_left(dtype, value, count):
    return None if count < 0 else wrap(value << min(count, 64), dtype)


def shift_right(dtype, value, count):
    return None if count < 0 else value >> min(count, 64)


def fused(dtype, left, right, addend):
    if not dtype.is_float:
        return wrap(left * right + addend, dtype)
    return SCALAR_FUNCTIONS["fma"].compute(dtype, left, right, addend)


def maybe_fused(dtype, left, right, addend):
    """`left * right + addend`, where the number of roundings is unspecified."""
    once, twice = fused(dtype, left, right, addend), add(dtype, multiply(dtype, left, right), addend)
    return once if repr(once) == repr(twice) else None


negate, absolute = _rounded(operator.neg), _rounded(abs)
square_root = SCALAR_FUNCTIONS["sqrt"].compute
bit_and, bit_or, bit_xor, bit_not = map(_rounded, (operator.and_, operator.or_, operator.xor, operator.inv))


def lanewise(function, dtype, *operands):
    """Applies a function to lists of values. An undefined operand gives an undefined result."""
    return [None if None in values else function(dtype, *values) for values in zip(*operands, strict=True)]


_PAIRS = {
    "FP32": "FP16 BF16 INT16 INT32 INT64",
    "FP16": "FP32 INT8 UINT8 INT16 INT32",
    "BF16": "FP32 FP16 INT32",
    "INT8": "FP16 INT16 INT32",
    "UINT8": "FP16 UINT16",
    "INT16": "UINT8 INT32 UINT32 FP16 FP32",
    "INT32": "UINT8 INT16 UINT16 INT64 FP32",
    "UINT32": "UINT8 INT16 UINT16",
    "INT64": "INT32 FP32",
}
_COMMON_CASTS = [(source, target) for source, targets in _PAIRS.items() for target in targets.split()]
TILE_CASTS = [*_COMMON_CASTS, ("FP32", "FP32")]
REGISTER_CASTS = [*_COMMON_CASTS, ("FP16", "BF16"), ("UINT8", "UINT32"), ("UINT16", "UINT8")]
REGISTER_CASTS += [("UINT16", "UINT32")]


def conversion(source, value, *, target, mode, saturates):
    """`saturates` is what CTRL and the call's flag decide together, or None if that is unspecified."""
    mode = mode.removeprefix("CAST_")
    require(mode != "ODD" or (source, target) == (F32, F16), "CAST_ODD for another pair")
    if source is target:
        if not math.isfinite(value):
            return float(value)
        return math.copysign(casts.round_to_whole(Fraction(value), mode), value)
    if target.is_float:
        result = cast(value, source, target, mode)
        if math.isfinite(result) or saturates is False or target is F32:
            return result
        # Saturation is only defined for a float that narrows.
        is_defined = saturates and source is F32
        return from_bits(casts.saturate(target.name, to_bits(result, target)), target) if is_defined else None
    if math.isnan(value):
        return 0 if saturates else None
    whole = value if math.isinf(value) else casts.round_to_whole(Fraction(value), mode)
    if saturates or target.holds(whole):
        return min(max(whole, target.low), target.high)
    return wrap(whole, target) if saturates is False and source.is_integer else None
