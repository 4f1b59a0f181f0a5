"""Bessel functions, one lane at a time.

J and Y come from the C library, because SciPy's lose the phase of large operands.
"""

from __future__ import annotations

import math
import sys

from simtemu.codegen.code import Code
from simtemu.codegen.lanes import Lanes, where
from simtemu.ir.types import FP64
from simtemu.numerics.math.evaluation import in_double, limited, with_sign
from simtemu.numerics.math.libraries import each_lane, libm, scipy_special

_LONGEST_RECURRENCE = 1024
"""The C library takes one step for each order, and an inactive lane may hold an order in the billions."""
_OVERFLOWING = 100.0
"""Here I0 and I1 are already too large for FP32."""


def _c_bessel(name: str, *operands: Lanes) -> Lanes:
    """These are POSIX functions, not standard C, so Windows exports them with an underscore."""
    return libm(f"_{name}" if sys.platform == "win32" else name, *operands)


@in_double
def j0(x: Lanes) -> Lanes:
    return _c_bessel("j0", x)


@in_double
def j1(x: Lanes) -> Lanes:
    return _c_bessel("j1", abs(x)) * with_sign(1.0, x)


@in_double
def y0(x: Lanes) -> Lanes:
    return _c_bessel("y0", x)


@in_double
def y1(x: Lanes) -> Lanes:
    return _c_bessel("y1", x)


@in_double
def i0(x: Lanes) -> Lanes:
    return scipy_special("i0", limited(x, _OVERFLOWING))


@in_double
def i1(x: Lanes) -> Lanes:
    return with_sign(scipy_special("i1", limited(x, _OVERFLOWING)), x)


@in_double
def jn(order: Lanes, x: Lanes) -> Lanes:
    value = each_lane(lambda n, size: _of_order("j", n, size), order, abs(x))
    # From order 2 on, the device gives +0 at both zeros and both infinities.
    mirrored = (order & 1 == 1) & ((order == 1) | ((x != 0) & ~x.is_infinite()))
    return where(mirrored, value * with_sign(1.0, x), value)


@in_double
def yn(order: Lanes, x: Lanes) -> Lanes:
    return each_lane(lambda n, value: _of_order("y", n, value), order, x)


def _of_order(kind: str, order: Lanes, x: Lanes) -> Lanes:
    """J or Y for one lane, in bounded time."""
    code = Code.of(x)
    result = code.cell(x.like(math.nan))
    with code.when((order >= 0) & (order <= _LONGEST_RECURRENCE)):
        result.set(_c_bessel(f"{kind}n", order, x))
    with code.when((order > _LONGEST_RECURRENCE) & (x >= 0), likely=False):
        result.set(_of_high_order(kind, order, x))
    return result.get()


def _of_high_order(kind: str, order: Lanes, x: Lanes) -> Lanes:
    """Both kinds oscillate where x is above the order. Below it, J soon vanishes and Y overflows."""
    code, n = Code.of(x), order.to(FP64)
    root = (abs(x - n) * (x + n)).intrinsic("sqrt")
    # Debye's expansions go in powers of 1 / distance. Below the order, J and Y are near e^(-/+ distance / 3).
    distance = root * root * root / (n * n)
    oscillating = (x > n) & (distance > 1e5)
    out_of_range = (x < n) & (distance > 400)
    result = code.cell(where(out_of_range, x.like(0.0 if kind == "j" else -math.inf), 0.0))
    with code.when(oscillating & ~x.is_infinite()):
        result.set(_debye(kind, order, x, root))
    with code.when(~oscillating & ~out_of_range):
        result.set(scipy_special(f"{kind}v", n, x))
    return result.get()


def _debye(kind: str, order: Lanes, x: Lanes, root: Lanes) -> Lanes:
    """Debye's expansion, as an amplitude and a phase. `root` is sqrt(x^2 - n^2)."""
    n = order.to(FP64)
    correction = (1 / 8 + 5 / 24 * (n / root) * (n / root)) / root
    quarter_turns = (order & 3).to(FP64) + (0.5 if kind == "j" else 1.5)
    shift = n * libm("atan2", n, root) - n * n / (root + x) - correction - quarter_turns * (math.pi / 2)
    # cos(x + shift), without the sum, in which a large x would swallow the shift.
    wave = libm("cos", x) * libm("cos", shift) - libm("sin", x) * libm("sin", shift)
    return (2 / math.pi / root).intrinsic("sqrt") * wave
