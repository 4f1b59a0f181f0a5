"""Inputs that are worth casting, and what they must give."""

from functools import cache
from typing import NamedTuple

import ml_dtypes
import numpy as np

from tests.oracles import casts as oracle
from tests.oracles import vendor_casts

NARROW = [name for name in oracle.TYPES if oracle.width(name) <= 16]
WIDE = [name for name in oracle.TYPES if oracle.width(name) > 16]


class Case(NamedTuple):
    triple: tuple
    bits: int
    result: int
    saturating: bool = False


def conversions_from(source):
    return [(target, mode) for name, target, mode in oracle.TRIPLES if name == source]


def unsigned(name):
    return np.dtype(f"uint{oracle.width(name)}")


def _bits(name, value):
    if name in oracle.INTEGERS:
        return int(value) % (1 << oracle.width(name))
    storage = {"FP16": np.float16, "BF16": ml_dtypes.bfloat16, "FP32": np.float32}[name]
    return int(np.array(float(value), storage).view(unsigned(name)))


def _worked(source, target, value, **results):
    """Integers stand for a float's bits; floats are values."""

    def bits(name, number):
        return number if name in oracle.FLOATS and isinstance(number, int) else _bits(name, number)

    return [
        Case((source, target, mode), bits(source, value), bits(target, out)) for mode, out in results.items()
    ]


INF = float("inf")
WORKED = [
    *_worked("FP32", "INT32", -2.5, NONE=-2, RINT=-2, ROUND=-3, FLOOR=-3, CEIL=-2, TRUNC=-2),
    *_worked("FP32", "INT32", 3.5, NONE=3, RINT=4, ROUND=4, FLOOR=3, CEIL=4, TRUNC=3),
    # Past the largest FP16, even the modes that round toward zero end at infinity.
    *_worked("FP32", "FP16", 65519.0, RINT=65504.0, FLOOR=65504.0, CEIL=INF, TRUNC=65504.0, ODD=65504.0),
    *_worked("FP32", "FP16", 65520.0, RINT=INF, ROUND=INF, FLOOR=65504.0, TRUNC=65504.0, ODD=65504.0),
    *_worked("FP32", "FP16", 65536.0, NONE=INF, FLOOR=INF, CEIL=INF, TRUNC=INF, ODD=INF),
    *_worked("FP32", "FP16", -65520.0, FLOOR=-INF, CEIL=-65504.0),
    *_worked("FP32", "BF16", 0x7F7FFFFF, TRUNC=0x7F7F, FLOOR=0x7F7F, RINT=INF, ROUND=INF, CEIL=INF),
    *_worked("INT32", "FP16", 100000, RINT=INF, ROUND=INF, FLOOR=INF, CEIL=INF, TRUNC=INF),
    *_worked("UINT16", "FP16", 65535, RINT=INF, CEIL=INF, FLOOR=65504.0, TRUNC=65504.0),
    # Subnormals, zeros and NaNs.
    *_worked("FP32", "FP16", 0x00000001, CEIL=0x0001, ODD=0x0001, RINT=0x0000, FLOOR=0x0000),
    *_worked("FP32", "FP16", 0x80000001, CEIL=0x8000, FLOOR=0x8001),
    *_worked("FP16", "INT32", 0x0001, CEIL=1, ROUND=0),
    *_worked("FP32", "FP16", 0xFF800001, NONE=0x7FFF),
    *_worked("FP16", "FP32", 0xFC01, NONE=0x7FFFFFFF),
    *_worked("BF16", "BF16", 0xFF81, NONE=0xFF81),
    # Floats clamp; integers wrap.
    *_worked("FP32", "INT32", 2.0**31, NONE=2**31 - 1),
    *_worked("FP32", "INT64", 2.0**63, RINT=2**63 - 1),
    *_worked("FP32", "UINT32", -INF, CEIL=0),
    *_worked("BF16", "INT8", -300.0, TRUNC=-128),
    *_worked("INT8", "UINT8", -100, NONE=156),
    *_worked("INT8", "UINT64", -1, NONE=2**64 - 1),
    *_worked("INT32", "INT8", 511, NONE=-1),
    # 64-bit integers reach BF16 in two roundings, 32-bit ones in one.
    *_worked("INT64", "BF16", 2**31 + 2**23 + 1, RINT=0x4F00),
    *_worked("INT64", "BF16", 2**31 + 2**23 - 1, ROUND=0x4F01),
    *_worked("UINT64", "BF16", 2**32 - 1, TRUNC=0x4F80),
    *_worked("UINT64", "BF16", 2**32 + 1, CEIL=0x4F80),
    *_worked("UINT64", "BF16", 2**64 - 1, FLOOR=0x5F80),
    *_worked("INT32", "BF16", 2**24 + 2**16 + 1, RINT=0x4B81),
]


def vendor_examples():
    """The scalar values that the vendor states."""

    def bits(name, text):
        return oracle.FLOATS[name].nan if text == "nan" else _bits(name, text)

    return [
        Case(
            (source, target, mode),
            bits(source, given),
            bits(target, out),
            saturates and target in oracle.FLOATS,
        )
        for (source, target, mode, saturates), pairs in vendor_casts.values("scalar").items()
        for given, out in pairs
    ]


def _near_ties(digits, position):
    """`digits`-bit numbers around a tie in bit `position`, above an even, an odd and the last value."""
    if not 0 <= position < digits:
        return []
    half = 1 << position
    ties = (half, 3 * half, (1 << digits) - half)
    return [(tie + nudge) % (1 << digits) for tie in ties for nudge in (-1, 0, 1)]


def _fp32_edges():
    exponents = [-127, -126, -26, -25, -24, -23, -15, -14, -2, -1, 0, 1, 2, 15, 16, 22, 23, 24]
    for exponent in [*exponents, 30, 31, 32, 62, 63, 64, 127, 128]:
        # The first bit that is dropped on the way to FP16, BF16, a subnormal FP16 and an integer.
        positions = (12, 15, -2 - exponent, 22 - exponent)
        for fraction in [0, 1, 2**22, 2**23 - 1, *(tie for at in positions for tie in _near_ties(23, at))]:
            bits = (exponent + 127) << 23 | fraction
            yield from (bits, bits | 1 << 31)


def _integer_edges(width):
    for top in [
        top for top in (0, 1, 7, 8, 9, 11, 12, 15, 16, 24, 25, 30, 31, 32, 53, 54, 62, 63) if top < width
    ]:
        rests = [0, 1, (1 << top) - 1]
        for precision in (8, 11, 24):
            rests += _near_ties(top, top - precision)
        if top >= 24:  # Where rounding to FP32 makes or breaks a BF16 tie.
            rests += [tie + side * (1 << top - 24) for tie in _near_ties(top, top - 8) for side in (-1, 1)]
        for rest in rests:
            yield from (sign * ((1 << top) + rest) % (1 << width) for sign in (1, -1))


@cache
def inputs(source):
    """Every bit pattern of a narrow type; the ties and limits of a wide one."""
    if source in NARROW:
        return np.arange(1 << oracle.width(source)).astype(unsigned(source))
    edges = _fp32_edges() if source == "FP32" else _integer_edges(oracle.width(source))
    return np.array(sorted({0, *edges}), unsigned(source))


def exact(source, target, mode, bits):
    return np.array([oracle.convert(source, target, mode, each) for each in bits.tolist()], unsigned(target))


@cache
def expected(source, target, mode):
    """The results for `inputs(source)`."""
    if source in NARROW:
        return oracle.convert_every(source, target, mode)
    return exact(source, target, mode, inputs(source))


def assert_same_bits(triple, given, actual, wanted):
    assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), triple
    wrong = [
        f"{given[i]:#x} gave {actual[i]:#x}, not {wanted[i]:#x}" for i in np.flatnonzero(actual != wanted)[:5]
    ]
    assert not wrong, (triple, wrong)
