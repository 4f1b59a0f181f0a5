"""Seeded operands for the FP32 functions: the whole range, the usual range, and the hard places."""

import math

import numpy as np

from tests.oracles.functions import SPECIAL
from tests.support.numerics.calls import arity, combinations

LARGEST = float(np.finfo(np.float32).max)
TINY = 2.0**-149
_MAGNITUDES = [0, TINY, 2.0**-126, 0.5, 1, 1.5, 2, 3, 2.0**23 + 1, 2.0**24 + 2, LARGEST, math.inf, math.nan]
EDGES = np.array([sign * magnitude for magnitude in _MAGNITUDES for sign in (1, -1)], np.float32)

# Where results overflow, turn subnormal or vanish, and where a method changes.
_THRESHOLDS = [88.72284, 87.33655, 103.97208, 128, 126, 149, 150, 38.53184, 37.92978, 45.1545, 89.41599]
_THRESHOLDS += [
    2.0**-29,
    2.0**-13,
    2 / 3,
    4 / 3,
    0.5**0.5,
    1,
    0.5,
    9.01,
    2.0**-126,
    2.0**22,
    2.0**36,
    LARGEST,
]
# Very near multiples of pi/2.
_THRESHOLDS += [math.pi / 2 * k for k in (1, 2, 3, 161, 322, 33433, 1673001)] + [16367173 * 2.0**72]

# For each special function: its domain, where most of its shape is, and points near zeros and overflows.
_ALL, _POSITIVE = (-math.inf, math.inf), (0, math.inf)
_SHAPES = {
    "erf": (_ALL, (-4.5, 4.5), [3.8325, 3.9192, 4]),
    "erfc": (_ALL, (-4, 10.2), [9.1945, 10.0542]),
    "erfcx": (_ALL, (-10, 30), [-9.382414]),
    "erfinv": ((-1, 1), (-1, 1), [-1, 1]),
    "erfcinv": ((0, 2), (0, 2), [1, 2]),
    "normcdf": (_ALL, (-14.5, 6), [-14.1702]),
    "normcdfinv": ((0, 1), (0, 1), [0.5, 1]),
    "tgamma": (_ALL, (-43, 36), [35.0401, -3, -38]),
    "lgamma": (_ALL, (-20, 40), [1, 2, -2.4570247, -2.7476826, -3.1435809, -3.9552943, 4.085003e36]),
    "j0": (_ALL, (-60, 60), [2.4048256, 5.5200781, 8.6537279]),
    "j1": (_ALL, (-60, 60), [3.8317060, 7.0155867]),
    "jn": (_ALL, (-100, 100), []),
    "y0": (_POSITIVE, (0, 60), [0.8935770, 3.9576784]),
    "y1": (_POSITIVE, (0, 60), [2.1971413, 5.4296810]),
    "yn": (_POSITIVE, (0, 100), []),
    "cyl_bessel_i0": (_ALL, (-95, 95), [91.90076]),
    "cyl_bessel_i1": (_ALL, (-95, 95), [91.90626]),
}


def any_bits(rng, count):
    return rng.integers(0, 1 << 32, count, np.uint32).view(np.float32)


def _around(points, steps):
    bits = np.array(points, np.float32).view(np.int32)[:, None] + np.arange(-steps, steps + 1, dtype=np.int32)
    return bits.view(np.float32).ravel()


def _mixture(rng, count):
    share = count // 4
    scaled = rng.choice([-1, 1], share) * 2 ** rng.uniform(-30, 40, share)
    usual = [rng.uniform(-2, 2, share), rng.uniform(-110, 110, share), scaled]
    return np.concatenate([any_bits(rng, share), *(part.astype(np.float32) for part in usual)])


@np.errstate(all="ignore")
def _special(name, rng, count):
    (low, high), usual, hard = _SHAPES[name]
    parts = [any_bits(rng, count // 3), rng.uniform(*usual, count - count // 3), _around(hard, 2), [TINY]]
    x = np.concatenate(parts).astype(np.float32)
    is_pole = (x <= 0) & (x == np.rint(x)) & name.endswith("gamma")
    x = x[(x > low) & (x < high) & ~is_pole & (x != {"erfcinv": 1, "normcdfinv": 0.5}.get(name, 0))]
    return [rng.integers(0, 80, len(x), np.int32), x] if arity(name) == 2 else [x]


@np.errstate(all="ignore")
def _powers(rng, count):
    """Bases and exponents whose results span FP32. Half of the exponents are whole."""
    base = np.concatenate([_mixture(rng, count), _around([1, -1], 50)])
    exponent = rng.uniform(-155, 130, len(base)) / np.log2(abs(base))
    return [base, np.where(rng.random(len(base)) < 0.5, np.rint(exponent), exponent).astype(np.float32)]


def operands_for(name, count):
    """About `count` seeded operands, and the function's hard cases."""
    rng = np.random.default_rng(list(name.encode()))
    if name in SPECIAL:
        return _special(name, rng, count)
    if arity(name) == 1:
        hard = _around(_THRESHOLDS, 40)
        return [np.concatenate([EDGES, hard, -hard, _mixture(rng, count)])]
    edges = combinations(EDGES if arity(name) == 2 else EDGES[[0, 3, 8, 20, 23, 24]], arity(name))
    seeded = _powers(rng, count) if name == "pow" else [_mixture(rng, count) for _ in edges]
    return [np.concatenate(parts) for parts in zip(edges, seeded, strict=True)]
