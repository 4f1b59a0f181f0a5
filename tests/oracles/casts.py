"""The 256 scalar conversions, in exact arithmetic. Values go in and come out as unsigned bit patterns.

`convert` is the definition. `convert_every` tabulates a narrow source by another method, fast enough for
every run; the tests hold the two to each other.
"""

import math
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import numpy as np


class Float(NamedTuple):
    exponent_bits: int
    fraction_bits: int

    @property
    def sign(self):
        return 1 << (self.exponent_bits + self.fraction_bits)

    @property
    def infinity(self):
        return ((1 << self.exponent_bits) - 1) << self.fraction_bits

    @property
    def nan(self):
        return self.sign - 1

    @property
    def lowest_step(self):
        """The exponent of the smallest subnormal."""
        return 2 - (1 << (self.exponent_bits - 1)) - self.fraction_bits


FLOATS = {"FP16": Float(5, 10), "BF16": Float(8, 7), "FP32": Float(8, 23)}
INTEGERS = [f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
TYPES = [*FLOATS, *INTEGERS]
MODES = ["NONE", "RINT", "ROUND", "FLOOR", "CEIL", "TRUNC", "ODD"]


def width(name):
    return int(name.lstrip("BFPUINT"))


def limits(integer):
    low = 0 if integer.startswith("U") else -(1 << (width(integer) - 1))
    return low, low + (1 << width(integer)) - 1


def legal_modes(source, target):
    rounding = ["RINT", "ROUND", "FLOOR", "CEIL", "TRUNC"]
    floats = [name for name in (source, target) if name in FLOATS]
    if source == target or not floats:
        return ["NONE"]
    if len(floats) == 2:
        if source == "FP32":
            return MODES if target == "FP16" else ["NONE", *rounding]
        return ["NONE"] if target == "FP32" else rounding
    integer_width = width(target if source in FLOATS else source)
    if floats == ["FP32"]:
        return ["NONE", *rounding] if integer_width >= 32 else []
    if integer_width == 8:
        return ["TRUNC"] if source in FLOATS else []
    return rounding if integer_width >= 32 else ["RINT", "FLOOR", "CEIL", "TRUNC"]


TRIPLES = [
    (source, target, mode) for source in TYPES for target in TYPES for mode in legal_modes(source, target)
]


def saturates(source, target, ctrl48, ctrl60):
    """Whether these two CTRL bits make a conversion saturate."""
    if ctrl48 or source == target:
        return False
    if (source, target) == ("FP16", "BF16"):
        return True
    return bool(ctrl60) and (target == "FP16" or (source, target) == ("FP32", "BF16"))


def round_to_whole(value, mode):
    below, remainder = divmod(value.numerator, value.denominator)
    if remainder == 0:
        return below
    past_half = 2 * remainder - value.denominator
    goes_up = {
        "RINT": past_half > 0 or (past_half == 0 and below % 2 == 1),
        "ROUND": past_half > 0 or (past_half == 0 and below >= 0),
        "FLOOR": False,
        "CEIL": True,
        "TRUNC": below < 0,
        "ODD": below % 2 == 0,
    }
    return below + goes_up[mode]


@cache
def _power(exponent):
    return Fraction(2) ** exponent


def decode(name, bits):
    """A Fraction, or a float for infinities and NaN. The sign of zero is lost."""
    if name in INTEGERS:
        return Fraction(bits if bits <= limits(name)[1] else bits - (1 << width(name)))
    form = FLOATS[name]
    sign, magnitude = -1 if bits & form.sign else 1, bits % form.sign
    if magnitude >= form.infinity:
        return sign * math.inf if magnitude == form.infinity else math.nan
    binade = max((magnitude >> form.fraction_bits) - 1, 0)
    steps = magnitude - (binade << form.fraction_bits)
    return sign * steps * _power(form.lowest_step + binade)


def encode(name, value, mode):
    """Rounds a nonzero Fraction to a float type, with no upper limit; what then does not fit is infinite."""
    form = FLOATS[name]
    exponent = value.numerator.bit_length() - value.denominator.bit_length()
    if abs(value) < _power(exponent):
        exponent -= 1
    step = max(exponent - form.fraction_bits, form.lowest_step)
    steps = abs(round_to_whole(value / _power(step), mode))
    magnitude = ((step - form.lowest_step) << form.fraction_bits) + steps
    return min(magnitude, form.infinity) | (form.sign if value < 0 else 0)


def _to_integer(source, target, mode, value):
    low, high = limits(target)
    if isinstance(value, float):
        return 0 if math.isnan(value) else high if value > 0 else low
    if source in INTEGERS:
        return value.numerator
    return min(max(round_to_whole(value, "TRUNC" if mode == "NONE" else mode), low), high)


def _to_float(source, target, mode, value, bits):
    form = FLOATS[target]
    sign = form.sign if source in FLOATS and bits & FLOATS[source].sign else 0
    if isinstance(value, float):
        return form.nan if math.isnan(value) else form.infinity | sign
    if value == 0:
        return sign
    if width(source) == 64 and target == "BF16":
        value = decode("FP32", encode("FP32", value, "RINT" if source == "UINT64" else mode))
    return encode(target, value, "RINT" if mode == "NONE" else mode)


def saturate(name, bits):
    form = FLOATS[name]
    magnitude = bits % form.sign
    return 0 if magnitude > form.infinity else bits - (magnitude == form.infinity)


def convert(source, target, mode, bits, saturating=False):
    if source == target:
        return bits
    value = decode(source, bits)
    if target in INTEGERS:
        return _to_integer(source, target, mode, value) % (1 << width(target))
    result = _to_float(source, target, mode, value, bits)
    return saturate(target, result) if saturating else result


@cache
def _every_value(name):
    """Doubles hold all 8-bit and 16-bit values, and the midpoints between them, exactly."""
    values = np.array([float(decode(name, bits)) for bits in range(1 << width(name))])
    if name in FLOATS:
        values[FLOATS[name].sign] = -0.0
    return values


def _pick(mode, values, below, above, below_is_even):
    """Whether each value goes to the neighbour above it."""
    middle = (below + above) / 2
    goes_up = {
        "RINT": (values > middle) | ((values == middle) & ~below_is_even),
        "ROUND": (values > middle) | ((values == middle) & (values > 0)),
        "FLOOR": False,
        "CEIL": True,
        "TRUNC": values < 0,
    }
    return (values != below) & goes_up[mode]


def _all_to_integer(values, target, mode):
    low, high = limits(target)
    values = np.clip(np.where(np.isnan(values), 0, values), low, float(high + 1))
    below = np.floor(values)
    wholes = below + _pick(mode, values, below, below + 1, below % 2 == 0)
    too_high = wholes >= float(high + 1)
    results = np.where(too_high, 0, wholes).astype(target.lower())
    results[too_high] = high
    return results


def _all_to_half(values, target, mode):
    """Looks each value up between two rungs of the ladder of the target's magnitudes."""
    form = FLOATS[target]
    finite = _every_value(target)[: form.infinity]
    ladder = np.append(finite, 2 * finite[-1] - finite[-2])  # Infinity stands one step past the largest.
    sizes = np.fmin(np.abs(values), ladder[-1])
    rung = np.minimum(np.searchsorted(ladder, sizes, side="right") - 1, form.infinity - 1)
    mirrored = {"FLOOR": "CEIL", "CEIL": "FLOOR"}.get(mode, mode)
    positive, negative = (
        rung + (_pick(way, sizes, ladder[rung], ladder[rung + 1], rung % 2 == 0) | (sizes == ladder[-1]))
        for way in (mode, mirrored)
    )
    results = np.where(np.signbit(values), negative | form.sign, positive)
    return np.where(np.isnan(values), form.nan, results)


def convert_every(source, target, mode):
    """`convert` for bit patterns 0, 1, 2, ... of an 8-bit or 16-bit source."""
    values = _every_value(source)
    if source == target:
        results = np.arange(len(values))
    elif target in INTEGERS:
        results = values.astype(np.int64) if source in INTEGERS else _all_to_integer(values, target, mode)
    elif target == "FP32":
        results = np.where(np.isnan(values), FLOATS[target].nan, values.astype(np.float32).view(np.uint32))
    else:
        results = _all_to_half(values, target, mode)
    return results.astype(f"uint{width(target)}")
