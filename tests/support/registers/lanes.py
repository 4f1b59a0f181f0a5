"""What the tests of `asc` and of `vf` share."""

import math
from fractions import Fraction
from itertools import product

import ml_dtypes
import numpy as np

from simtemu import asc

CTRL_VALUES = [8 | a << 60 | b << 48 | c << 50 for a, b, c in product((0, 1), repeat=3)]
DIRECT_CTRL = 0x0001000000000008
LAUNCH_CTRL = 0x1001000000000008
EVERY_FLAG = np.ones(256, bool)
SOME_FLAGS = np.random.default_rng(1).random(256) < 0.7

REGISTERS = {
    "FP32": "vector_float",
    "FP16": "vector_half",
    "BF16": "vector_bfloat16_t",
    "FP8E4M3FN": "vector_fp8_e4m3fn_t",
    "FP8E5M2": "vector_fp8_e5m2_t",
    "HF8": "vector_hifloat8_t",
    "FP4E2M1": "vector_fp4x2_e2m1_t",
    "FP4E1M2": "vector_fp4x2_e1m2_t",
}
_FIVE = ("RINT", "ROUND", "FLOOR", "CEIL", "TRUNC")
NARROWING = {
    ("FP32", "FP8E4M3FN"): ("RINT",),
    ("FP32", "FP8E5M2"): ("RINT",),
    ("FP32", "HF8"): ("ROUND", "HYBRID"),
    ("FP16", "HF8"): ("ROUND", "HYBRID"),
    ("BF16", "FP4E2M1"): _FIVE,
    ("BF16", "FP4E1M2"): _FIVE,
}
SMALL_FLOAT_PAIRS = NARROWING | {(target, source): ("RINT",) for source, target in NARROWING}


def filled(kind, values):
    """A register of this type, with these lanes."""
    register = kind()
    np.asarray(register)[:] = values
    return register


def mask_of(flags):
    return filled(asc.vector_bool, flags)


def bytes_of(register):
    return np.asarray(register).view(np.uint8)


def as_rows(lanes):
    """Lanes as rows of 256 bytes, padded by starting over."""
    data = lanes.view(np.uint8)
    return np.resize(data, (-(-data.size // 256), 256))


def assert_same_bits(actual, expected, label=""):
    actual, expected = (np.ascontiguousarray(array) for array in (actual, expected))
    unsigned = f"u{expected.itemsize}"
    np.testing.assert_array_equal(actual.view(unsigned), expected.view(unsigned), err_msg=str(label))


def canonical(values, dtype):
    """Rounded to a float dtype, with the device's one NaN."""
    with np.errstate(all="ignore"):
        result = np.array(values).astype(dtype)
    if result.dtype.kind not in "biu":
        result.view(f"u{result.itemsize}")[np.isnan(result)] = 2 ** (8 * result.itemsize - 1) - 1
    return result


def samples(dtype, seed):
    """A register's worth of values. Floats begin with the awkward ones, in an order that the seed turns."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    count = 256 // dtype.itemsize
    if dtype.kind in "iu":
        values = rng.integers(0, 256, 256, np.uint8).view(dtype)
        values[:4] = np.roll(np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 1, 3], dtype), seed)
        return values
    limits = ml_dtypes.finfo(dtype)
    awkward = [0.0, -0.0, 0.0, np.inf, -np.inf, np.nan, limits.max, limits.max, limits.smallest_subnormal, 3]
    values = rng.standard_normal(count) * 4
    values[: len(awkward)] = np.roll(np.array(awkward, float), seed)
    return values.astype(dtype)


def exact(values):
    """Floats as float64, and integers as Python's."""
    return values.astype(object if values.dtype.kind in "iu" else float)


def expected_lanes(formula, flags, *operands):
    """`formula` of the exact operands, rounded or wrapped to their dtype, and zero in inactive lanes."""
    dtype = operands[0].dtype
    with np.errstate(all="ignore"):
        result = np.array(formula(*map(exact, operands)))
    if dtype.kind in "iu":
        result = (result % 2 ** (8 * dtype.itemsize)).astype(f"u{dtype.itemsize}").view(dtype)
    return np.where(flags[:: dtype.itemsize], canonical(result, dtype), dtype.type(0))


def larger(a, b):
    if a.dtype == object:
        return np.maximum(a, b)
    return np.where((a == 0) & (b == 0), a + b, np.maximum(a, b))


def smaller(a, b):
    return -larger(-a, -b)


def quotient(a, b):
    """Integers are cut toward zero, and give -1 for a zero divisor."""
    if a.dtype != object:
        return a / b
    return np.array([int(Fraction(x, y)) if y else -1 for x, y in zip(a, b, strict=True)], object)


def expected_extreme(values, flags, which, by_block=False):
    """What `reduce_max` or `reduce_min` leaves in a register."""
    is_float, sign = values.dtype.kind not in "iu", 1 if which == "max" else -1
    worst = -sign * np.inf if is_float else getattr(np.iinfo(values.dtype), "min" if sign == 1 else "max")
    lanes = np.where(flags[:: values.itemsize], exact(values), worst).tolist()
    result, run = np.zeros_like(values), len(lanes) // (8 if by_block else 1)
    for place, start in enumerate(range(0, len(lanes), run)):
        ranks = [
            (1,) if x != x else (0, sign * x, sign * math.copysign(1, x)) for x in lanes[start : start + run]
        ]
        index = ranks.index(max(ranks))
        result[place] = lanes[start + index]
    result = canonical(result, values.dtype)
    if not by_block:
        result.view(f"u{values.itemsize}")[1] = index
    return result
