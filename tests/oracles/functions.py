"""The float functions, in more precision than any kernel has, and the means to compare with them.

`ELEMENTARY` works on NumPy arrays of `longdouble`, and follows C for special values. `SPECIAL` works on
single numbers in mpmath, inside each function's domain.
"""

from fractions import Fraction

import mpmath
import numpy as np

# Significant bits, and the exponents of the smallest subnormal and of the first power of two that overflows.
_FORMATS = {"FP16": (11, -24, 16), "BF16": (8, -133, 128), "FP32": (24, -149, 128)}
_PI = np.arccos(np.longdouble(-1))


def _ulp(exact, type_name):
    precision, lowest, _ = _FORMATS[type_name]
    exponent = np.where(exact == 0, lowest, np.frexp(exact)[1] - precision)
    return np.ldexp(np.ones_like(exact), np.maximum(exponent, lowest))


@np.errstate(all="ignore")
def nearest(exact, type_name):
    """The values of this type nearest to an array, ties to even, as float64."""
    ulp = _ulp(exact, type_name)
    rounded = np.rint(exact / ulp) * ulp
    return np.where(abs(rounded) >= 2.0 ** _FORMATS[type_name][2], rounded * np.inf, rounded).astype(float)


@np.errstate(all="ignore")
def ulps(actual, exact):
    """How far FP32 results are from the truth. A wrong sign, or a wrong inf or NaN, is infinitely far."""
    best = exact.astype(np.float32)
    distance = np.where(np.isfinite(best), abs(actual - exact) / _ulp(exact, "FP32"), np.inf)
    distance = np.where(np.isinf(best) & (actual == best), 0, distance)
    distance = np.where(np.isnan(actual) | (np.signbit(actual) != np.signbit(best)), np.inf, distance)
    return np.where(np.isnan(best) & np.isnan(actual), 0, distance).astype(float)


def fma(a, b, addend, type_name):
    """For Python floats."""
    if not np.isfinite([a, b, addend]).all() or (exact := Fraction(a) * Fraction(b) + Fraction(addend)) == 0:
        return a * b + addend
    precision, lowest, overflow = _FORMATS[type_name]
    exponent = abs(exact.numerator).bit_length() - exact.denominator.bit_length() + 1
    ulp = Fraction(2) ** max(exponent - precision, lowest)
    magnitude = round(abs(exact) / ulp) * ulp
    return (float(magnitude) if magnitude < 2**overflow else np.inf) * (-1 if exact < 0 else 1)


def _sinpi(x):
    whole = np.rint(x)
    return np.where(x == whole, 0 * x, np.sin(_PI * (x - whole)) * (1 - 2 * np.mod(whole, 2)))


def _cospi(x):
    return _sinpi(np.fmod(abs(x), 2) + 0.5)


def _tanpi(x):
    rest = x - np.floor(x)
    pole = np.where(np.mod(np.floor(x), 2) == 0, np.inf, -np.inf)
    return np.where(x == np.rint(x), 0 * x, np.where(rest == 0.5, pole, np.tan(_PI * (x - np.rint(x)))))


def _norm(*sides):
    return np.hypot.reduce(sides)


def _remainder(a, b):
    rest, size = np.fmod(abs(a), 2 * abs(b)), abs(b)
    rest = np.where(rest >= 1.5 * size, rest - 2 * size, np.where(rest > size / 2, rest - size, rest))
    return rest * np.copysign(1, a)


ELEMENTARY = {
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "cbrt": np.cbrt,
    "rcbrt": lambda x: 1 / np.cbrt(x),
    "pow": np.power,
    "exp": np.exp,
    "exp2": np.exp2,
    "exp10": lambda x: 10**x,
    "expm1": np.expm1,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    **dict.fromkeys(("hypot", "norm3d", "norm4d"), _norm),
    **dict.fromkeys(("rhypot", "rnorm3d", "rnorm4d"), lambda *sides: 1 / _norm(*sides)),
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "sinpi": _sinpi,
    "cospi": _cospi,
    "tanpi": _tanpi,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "atan2": np.arctan2,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
}

# These have only one right answer in each type: the true one, rounded to nearest.
EXACT = {
    "abs": np.abs,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "rint": np.rint,
    "round": lambda x: np.copysign(np.floor(abs(x) + 0.5), x),
    "rcp": lambda x: 1 / x,
    "fmod": np.fmod,
    "remainder": _remainder,
    "fdim": lambda a, b: np.where(a > b, a - b, np.where(np.isnan(a) | np.isnan(b), np.nan, 0)),
    "saturate": lambda x: np.where(x > 0, np.minimum(x, 1), 0),
    "copysign": np.copysign,
    "logb": lambda x: np.floor(np.log2(abs(x))),
}


def _erfcx(x):
    if x > 1e6:
        return (1 - 1 / (2 * x * x)) / (x * mpmath.sqrt(mpmath.pi))
    return mpmath.exp(x * x) * _erfc(x)


def _erfc(x):
    return mpmath.erfc(max(-1e7, min(x, 1e7)))


def _erfcinv(x):
    """Newton's method on the logarithm of erfc."""
    if x >= 1:
        return -_erfcinv(2 - x) if x > 1 else mpmath.mpf(0)
    root = mpmath.sqrt(-mpmath.log(x))
    for _ in range(7):
        tail = mpmath.erfc(root)
        root += mpmath.log(tail / x) * tail * mpmath.exp(root * root) * mpmath.sqrt(mpmath.pi) / 2
    return root


def _erfinv(x):
    return mpmath.sqrt(mpmath.pi) / 2 * x if abs(x) < 1e-8 else _erfcinv(1 - x)


_PATIENT = {"maxterms": 10**6, "maxprec": 10**5}

SPECIAL = {
    "erf": mpmath.erf,
    "erfc": _erfc,
    "erfcx": _erfcx,
    "erfinv": _erfinv,
    "erfcinv": _erfcinv,
    "normcdf": lambda x: _erfc(-x / mpmath.sqrt(2)) / 2,
    "normcdfinv": lambda x: -mpmath.sqrt(2) * _erfcinv(2 * x),
    "tgamma": mpmath.gamma,
    "lgamma": lambda x: mpmath.loggamma(x).real,
    "j0": lambda x: mpmath.besselj(0, x),
    "j1": lambda x: mpmath.besselj(1, x),
    "jn": lambda order, x: mpmath.besselj(order, x, **_PATIENT),
    "y0": lambda x: mpmath.bessely(0, x),
    "y1": lambda x: mpmath.bessely(1, x),
    "yn": lambda order, x: mpmath.bessely(order, x, **_PATIENT),
    "cyl_bessel_i0": lambda x: mpmath.besseli(0, x),
    "cyl_bessel_i1": lambda x: mpmath.besseli(1, x),
}


@np.errstate(all="ignore")
def evaluate(name, *operands, precision=np.longdouble):
    """The true values of a function, for arrays of operands."""
    if name not in SPECIAL:
        return (ELEMENTARY | EXACT)[name](*(x.astype(np.float32).astype(precision) for x in operands))
    with mpmath.workprec(100):
        rows = zip(*(x.tolist() for x in operands), strict=True)
        values = [SPECIAL[name](*map(mpmath.mpf, row)) for row in rows]
    # Far outside the range of a double, a value keeps only its sign.
    return np.array([float(mpmath.sign(value) * min(max(abs(value), 1e-300), 1e300)) for value in values])
