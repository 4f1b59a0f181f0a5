"""Error and gamma functions. Only `erf` is common enough to be vector code."""

from __future__ import annotations

import math

from simtemu.codegen.lanes import Lanes, where
from simtemu.numerics.math.evaluation import in_double, limited, polynomial, with_sign
from simtemu.numerics.math.libraries import libm, scipy_special

# fmt: off
# erf(x) / x in powers of x^2, for |x| <= 4, to 2^-29. From there on, erf rounds to 1.
_ERF = (
    1.128379165301105, -0.37612632341676555, 0.11283750497052696, -0.026865122164720475,
    0.005222541857279232, -0.0008536153614497548, 0.00011985838236193587, -1.4643456792524725e-05,
    1.5615200437707843e-06, -1.4433622331417483e-07, 1.1381789053442035e-08, -7.483972753525678e-10,
    3.9889912028253864e-11, -1.6651379665694933e-12, 5.204280325394801e-14, -1.1393033119206166e-15,
    1.5520453157563376e-17, -9.873780735325701e-20,
)
# fmt: on


@in_double
def erf(x: Lanes) -> Lanes:
    x = limited(x, 4.0)
    return x * polynomial(x * x, _ERF)


@in_double
def erfc(x: Lanes) -> Lanes:
    return libm("erfc", x)


@in_double
def erfcx(x: Lanes) -> Lanes:
    # At -10 the result is already too large for FP32.
    return scipy_special("erfcx", x.like(-10.0).max(x))


@in_double
def normcdf(x: Lanes) -> Lanes:
    return erfc(x * -math.sqrt(0.5)) * 0.5


@in_double
def erfinv(x: Lanes) -> Lanes:
    return with_sign(_inverse("erfinv", x, -1.0, 1.0, rising=True), x)


@in_double
def erfcinv(x: Lanes) -> Lanes:
    # Adding zero turns SciPy's -0, at 1, into +0.
    return _inverse("erfcinv", x, 0.0, 2.0, rising=False) + 0.0


@in_double
def normcdfinv(x: Lanes) -> Lanes:
    return _inverse("ndtri", x, 0.0, 1.0, rising=True)


@in_double
def tgamma(x: Lanes) -> Lanes:
    return libm("tgamma", x)


@in_double
def lgamma(x: Lanes) -> Lanes:
    return libm("lgamma", x)


def _inverse(name: str, x: Lanes, low: float, high: float, rising: bool) -> Lanes:
    """A function that is infinite at both ends of its domain, and NaN beyond them."""
    inside = (x > low) & (x < high)
    at_high = math.inf if rising else -math.inf
    outside = where(x == low, -at_high, where(x == high, x.like(at_high), math.nan))
    return where(inside, scipy_special(name, where(inside, x, (low + high) / 2)), outside)
