"""FP32 results that are exact by rule: zeros with their signs, infinities, NaNs, poles and whole answers."""

from math import inf, nan, pi

import numpy as np
import pytest
import scipy.special

from tests.support.numerics.calls import arity, assert_same, call_all
from tests.support.numerics.samples import LARGEST, TINY

ZEROS = [(0.0, 0.0), (-0.0, -0.0)]
INFINITIES = [(inf, inf), (-inf, -inf)]
POLES = [(0.0, inf), (-0.0, -inf)]
PERIODIC = [(inf, nan), (-inf, nan)]
POWER = [(0.0, 1), (-0.0, 1), (inf, inf), (-inf, 0.0), (LARGEST, inf), (-LARGEST, 0.0)]
LOGARITHM = [(0.0, -inf), (-0.0, -inf), (1, 0.0), (inf, inf), (-TINY, nan), (-1, nan), (-inf, nan)]
BEYOND_ONE = [(1.0000001, nan), (-1.0000001, nan), (inf, nan), (-inf, nan)]
SECOND_KIND = [(0.0, -inf), (-0.0, -inf), (-1, nan), (-inf, nan), (inf, 0.0)]
FIRST_J0 = [(0.0, 1), (-0.0, 1), (inf, 0.0), (-inf, 0.0)]
FIRST_J1 = [*ZEROS, (inf, 0.0), (-inf, -0.0)]
REMAINDER = [(1, 0.0, nan), (inf, 1, nan), (-3, inf, -3), (-4, 2, -0.0), (4, -2, 0.0), (-0.0, 1, -0.0)]
HIGH_ORDERS = (2, 3, 1025, 2**31 - 1)

# Each case is the operands and then the result.
# fmt: off
CASES = {
    "sqrt": [*ZEROS, (inf, inf), (-TINY, nan), (-inf, nan), (9, 3), (2.0**-148, 2.0**-74)],
    "rsqrt": [*POLES, (inf, 0.0), (-TINY, nan), (-inf, nan), (4, 0.5), (2.0**-148, 2.0**74)],
    "cbrt": [*ZEROS, *INFINITIES, (2.0**-147, 2.0**-49), *((k**3, k) for k in range(-20, 20))],
    "rcbrt": [*POLES, (inf, 0.0), (-inf, -0.0), (-8, -0.5)],
    "exp": [*POWER, (88.72284, inf), (-103.9, TINY), (-104, 0.0)],
    "exp2": [*POWER, (128, inf), (-150, 0.0), *((k, 2.0**k) for k in range(-149, 128))],
    "exp10": [*POWER, (-45, TINY), *((k, 10**k) for k in range(11))],
    "expm1": [*ZEROS, (inf, inf), (-inf, -1), (TINY, TINY), (-TINY, -TINY)],
    "log": LOGARITHM,
    "log2": [*LOGARITHM, *((2.0**k, k) for k in range(-149, 128))],
    "log10": [*LOGARITHM, *((10**k, k) for k in range(11))],
    "log1p": [*ZEROS, (-1, -inf), (-1.0000001, nan), (-inf, nan), (inf, inf), (TINY, TINY)],
    "pow": [
        (nan, 0.0, 1), (nan, -0.0, 1), (1, nan, 1), (-1, nan, nan), (-1, inf, 1), (-1, -inf, 1),
        (-2, 0.5, nan), (0.0, -1, inf), (-0.0, -1, -inf), (-0.0, -2, inf), (-0.0, -0.5, inf), (-0.0, 3, -0.0),
        (-0.0, 2, 0.0), (-inf, 3, -inf), (-inf, 2, inf), (-inf, 0.5, inf), (-inf, -3, -0.0), (-2, 3, -8),
        (-2, 2, 4), (-1, 2**24 - 1, -1), (-1, 2**24, 1), (0.5, inf, 0.0), (-2, -inf, 0.0), (2, -149, TINY),
        (3, 15, 3**15),
    ],
    "hypot": [(3, -4, 5), (-inf, nan, inf), (nan, inf, inf), (-0.0, -0.0, 0.0), (LARGEST, 1, LARGEST)],
    "rhypot": [(0, 4, 0.25), (-inf, nan, 0.0), (nan, inf, 0.0), (-0.0, 0.0, inf)],
    "norm3d": [(2, 3, 6, 7), (nan, 1, -inf, inf), (TINY, 0, 0, TINY)],
    "rnorm3d": [(nan, -inf, 1, 0.0), (0, -0.0, 0, inf)],
    "norm4d": [(2.0**126,) * 4 + (2.0**127,), (nan, 1, 1, -inf, inf)],
    "rnorm4d": [(1, 1, 1, 1, 0.5), (inf, nan, 1, 1, 0.0), (0, 0, 0, -0.0, inf)],
    "sin": [*ZEROS, *PERIODIC, (TINY, TINY), (pi / 2, 1)],
    "cos": [*PERIODIC, (0.0, 1), (-0.0, 1), (pi, -1)],
    "tan": [*ZEROS, *PERIODIC],
    "sinpi": [
        *ZEROS, *PERIODIC, (1, 0.0), (-1, -0.0), (2, 0.0), (-2, -0.0), (3, 0.0), (LARGEST, 0.0),
        (-LARGEST, -0.0), (0.5, 1), (1.5, -1), (-0.5, -1), (2**23 - 0.5, -1),
    ],
    "cospi": [
        *PERIODIC, (0, 1), (1, -1), (-3, -1), (2**23 + 1, -1), (LARGEST, 1), (0.5, 0.0), (-0.5, 0.0),
        (1.5, 0.0),
    ],
    "tanpi": [
        *ZEROS, *PERIODIC, (1, 0.0), (-1, -0.0), (2, 0.0), (-2, -0.0), (-LARGEST, -0.0), (0.25, 1),
        (0.75, -1), (0.5, inf), (1.5, -inf), (-0.5, -inf), (-1.5, inf),
    ],
    "asin": [*ZEROS, *BEYOND_ONE, (1, pi / 2), (-1, -pi / 2)],
    "acos": [*BEYOND_ONE, (1, 0.0), (-1, pi), (0, pi / 2)],
    "atan": [*ZEROS, (inf, pi / 2), (-inf, -pi / 2), (1, pi / 4)],
    "atan2": [
        (0.0, 0.0, 0.0), (-0.0, 0.0, -0.0), (0.0, -0.0, pi), (-0.0, -0.0, -pi), (inf, -inf, 3 * pi / 4),
        (-inf, inf, -pi / 4), (1, -0.0, pi / 2), (-1, inf, -0.0), (-1, -inf, -pi), (TINY, TINY, pi / 4),
    ],
    "sinh": [*ZEROS, *INFINITIES, (90, inf), (-90, -inf)],
    "cosh": [(0.0, 1), (-inf, inf), (inf, inf), (-90, inf)],
    "tanh": [*ZEROS, (inf, 1), (-inf, -1), (LARGEST, 1), (-TINY, -TINY)],
    "asinh": [*ZEROS, *INFINITIES],
    "acosh": [(1, 0.0), (0.99999994, nan), (-LARGEST, nan), (-inf, nan), (inf, inf)],
    "atanh": [*ZEROS, *BEYOND_ONE, (1, inf), (-1, -inf)],
    "erf": [*ZEROS, (inf, 1), (-inf, -1), (4, 1)],
    "erfc": [(0, 1), (inf, 0.0), (-inf, 2)],
    "erfcx": [(0, 1), (inf, 0.0), (-inf, inf), (-9.4, inf), (-LARGEST, inf)],
    "erfinv": [*ZEROS, *BEYOND_ONE, (1, inf), (-1, -inf)],
    "erfcinv": [(0.0, inf), (-0.0, inf), (1, 0.0), (2, -inf), (-TINY, nan), (2.0000002, nan), *PERIODIC],
    "normcdf": [(0, 0.5), (-inf, 0.0), (inf, 1)],
    "normcdfinv": [(0.0, -inf), (0.5, 0.0), (1, inf), (-TINY, nan), (1.0000001, nan), *PERIODIC],
    "tgamma": [*POLES, (-1, nan), (-LARGEST, nan), (-inf, nan), (inf, inf), (36, inf), (1, 1), (11, 3628800)],
    "lgamma": [
        (0.0, inf), (-0.0, inf), (-1, inf), (-LARGEST, inf), (inf, inf), (-inf, inf), (1, 0.0), (2, 0.0),
    ],
    "j0": FIRST_J0,
    "j1": FIRST_J1,
    "jn": [
        *((0, *case) for case in FIRST_J0), *((1, *case) for case in FIRST_J1), (-1, 1, nan),
        (-(2**31), 0, nan), *((order, x, 0.0) for order in HIGH_ORDERS for x in (0.0, -0.0, inf, -inf)),
        (2**31 - 1, 1e9, 0.0), (2**31 - 1, -1, -0.0), (2**31 - 1, nan, nan),
    ],
    "y0": SECOND_KIND,
    "y1": [*SECOND_KIND, (TINY, -inf)],
    "yn": [
        *((order, *case) for order in (0, 1, *HIGH_ORDERS) for case in SECOND_KIND), (-1, 1, nan),
        (-2, 0, nan), (50, 1, -inf), (1000, TINY, -inf), (2**31 - 1, 1e9, -inf),
    ],
    "cyl_bessel_i0": [(0.0, 1), (-0.0, 1), (inf, inf), (-inf, inf), (-LARGEST, inf)],
    "cyl_bessel_i1": [*ZEROS, *INFINITIES, (-LARGEST, -inf)],
    "fmod": [*REMAINDER, (7, 2, 1), (-7, 2, -1)],
    "remainder": [*REMAINDER, (5, 2, 1), (7, 2, -1)],
    "fdim": [(inf, inf, 0.0), (1, 2, 0.0), (-0.0, 0.0, 0.0), (3, 1, 2), (1, nan, nan)],
    "logb": [(0.0, -inf), (-0.0, -inf), (-inf, inf), (TINY, -149), (-LARGEST, 127)],
    "round": [(2.5, 3), (-2.5, -3), (0.49999997, 0.0), (-0.25, -0.0)],
}
# fmt: on


def columns(name):
    """The function's cases, and a NaN in each float operand."""
    has_order = name in ("jn", "yn")
    *operands, expected = zip(
        *CASES[name], (2, nan, nan) if has_order else (nan,) * (arity(name) + 1), strict=True
    )
    kinds = [np.int32, np.float32] if has_order else [np.float32] * len(operands)
    return list(map(np.array, operands, kinds)), np.array(expected, np.float32)


@pytest.mark.parametrize("shared", [(), (0, 1, 2, 3)], ids=["varying", "uniform"])
def test_special_values(shared):
    # SciPy would report a pole or a domain error through Python, in the middle of the kernel.
    with scipy.special.errstate(all="raise"):
        results = call_all({name: columns(name)[0] for name in CASES}, shared)
    for name, actual in results.items():
        operands, expected = columns(name)
        assert_same(name, operands, actual, expected)
