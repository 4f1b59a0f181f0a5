"""The small float formats and register conversions, by searching tables of values in float64.

Formats have the names of their PyPTO dtypes. Values go in and come out as bits.
"""

import math
from functools import cache

import numpy as np

BITS = {"FP32": 32, "FP16": 16, "BF16": 16, "FP4E2M1": 4, "FP4E1M2": 4}
BITS |= dict.fromkeys(("FP8E4M3FN", "FP8E5M2", "HF8", "FP8E8M0"), 8)
NAN = {"FP32": 0x7FFFFFFF, "FP16": 0x7FFF, "BF16": 0x7FFF, "FP8E4M3FN": 0x7F, "FP8E5M2": 0x7F, "HF8": 0x80}

# The code of the largest value, and the value that would follow it if the exponents went on.
_TOP = {
    "FP16": (0x7BFF, 65536.0),
    "BF16": (0x7F7F, 2.0**128),
    "FP8E4M3FN": (0x7E, 480.0),
    "FP8E5M2": (0x7B, 65536.0),
    "HF8": (0x6E, 49152.0),
    "FP4E2M1": (7, 8.0),
    "FP4E1M2": (7, 2.0),
}


def storage(name):
    return np.dtype(f"u{max(BITS[name] // 8, 1)}")


def _hif8_magnitude(code):
    text = f"{code:07b}"
    if text.startswith("0000"):
        return 2.0 ** (code - 23) if code else 0.0
    if text.startswith("0001"):
        return 1 + (code - 8) / 8
    prefix, stored = next(
        row for row in (("001", 0), ("01", 1), ("10", 2), ("11", 3)) if text.startswith(row[0])
    )
    sign, rest = text[len(prefix)], text[len(prefix) + 1 :]
    exponent, mantissa = int("1" + rest[:stored], 2), rest[stored:]
    value = (1 + int(mantissa, 2) / 2 ** len(mantissa)) * 2.0 ** (-exponent if sign == "1" else exponent)
    return math.inf if value == 49152 else value


def _plain_magnitudes(exponents, steps, smallest):
    first = [step * smallest for step in range(steps)]
    return first + [(steps + step) * smallest * 2**e for e in range(exponents - 1) for step in range(steps)]


@cache
def _table(name):
    magnitudes = {
        "FP8E4M3FN": [*_plain_magnitudes(16, 8, 2.0**-9)[:-1], math.nan],
        "FP8E5M2": _plain_magnitudes(31, 4, 2.0**-16) + [math.inf] + [math.nan] * 3,
        "HF8": [_hif8_magnitude(code) for code in range(128)],
        "FP4E2M1": [0, 0.5, 1, 1.5, 2, 3, 4, 6],
        "FP4E1M2": [code / 4 for code in range(8)],
    }[name]
    values = np.concatenate([np.array(magnitudes, float), -np.array(magnitudes, float)])
    if name == "HF8":
        values[0x80] = math.nan
    return values


def decode(bits, name):
    bits = np.asarray(bits, storage(name))
    with np.errstate(invalid="ignore"):
        if name == "BF16":
            return decode(bits.astype(np.uint32) << 16, "FP32")
        if name in ("FP32", "FP16"):
            return bits.view(f"f{bits.itemsize}").astype(float)
    return _table(name)[bits]


@cache
def ladder(name):
    """The magnitudes in order, with their codes. The last rung is the first that overflows."""
    largest, beyond = _TOP[name]
    codes = np.arange(1 << BITS[name] - 1)
    codes = codes[np.isfinite(decode(codes, name))]
    codes = codes[np.argsort(decode(codes, name))]
    return np.append(decode(codes, name), beyond), np.append(codes, largest + 1)


def _hybrid_goes_up(magnitude, low, high, source):
    """Compare the leading bits of the distance from the rung below with the input's own last bits."""
    precision, compared = (23, 14) if source == "FP32" else (10, 2)
    fraction = (np.frexp(magnitude)[0] * 2 ** (precision + 1)).astype(np.int64)
    threshold = fraction % 2**14 if source == "FP32" else fraction % 2 * 2 + 1
    up = np.floor((magnitude - low) / (high - low) * 2**compared) >= threshold
    near_one = (magnitude >= 2.0**-3) & (magnitude < 2.0**4)
    return np.where(near_one, 2 * magnitude >= low + high, up & (magnitude >= 2.0**-23))


def encode(values, name, mode="RINT", saturate=False, keep_nan=False, source="FP32"):
    if name == "FP32":
        values = np.where(np.isnan(values), math.nan, values)
        return np.where(np.isnan(values), NAN[name], values.astype(np.float32).view(np.uint32)).astype(
            np.uint32
        )
    rungs, codes = ladder(name)
    negative, magnitude = np.signbit(values), np.minimum(np.abs(np.nan_to_num(values)), rungs[-1])
    below = np.minimum(np.searchsorted(rungs, magnitude, "right") - 1, len(rungs) - 2)
    low, high = rungs[below], rungs[below + 1]
    up = {
        "RINT": lambda: (
            (2 * magnitude > low + high) | ((2 * magnitude == low + high) & (codes[below] % 2 == 1))
        ),
        "ROUND": lambda: 2 * magnitude >= low + high,
        "FLOOR": lambda: negative & (magnitude > low),
        "CEIL": lambda: ~negative & (magnitude > low),
        "TRUNC": lambda: False,
        "HYBRID": lambda: _hybrid_goes_up(magnitude, low, high, source),
    }[mode]() | (magnitude == high)

    saturate = saturate or name not in NAN
    code = codes[np.minimum(below + up, len(rungs) - 1 - saturate)]
    if name == "HF8":
        negative &= code != 0
    keep_nan = keep_nan and name.startswith("FP8")
    nan = NAN[name] if keep_nan or not saturate else 0
    return np.where(np.isnan(values), nan, code + negative * (1 << BITS[name] - 1)).astype(storage(name))


def convert(bits, source, target, mode="RINT", saturate=False, keep_nan=False):
    bits = np.asarray(bits, storage(source))
    if target == "FP8E8M0":
        return (bits // 128 % 256).astype(np.uint8)
    if source == "FP8E8M0":
        return np.where(bits == 255, 0x7FC0, bits.astype(int) * 128).astype(np.uint16)
    return encode(decode(bits, source), target, mode, saturate, keep_nan, source)


def saturates(source, target, ctrl, requested):
    if source in ("HF8", "FP16") and target in ("FP16", "BF16"):
        return not ctrl >> 48 & 1
    return not ctrl >> 48 & 1 if ctrl >> 60 & 1 else requested


def convert_registers(registers, mask, source, target, part, mode, requested, ctrl):
    """Rows of 256 bytes, converted under a mask of 256 flags."""
    saturate, keep_nan = saturates(source, target, ctrl, requested), bool(ctrl >> 50 & 1)
    lanes = registers.view(storage(source))
    result = np.zeros_like(registers).view(storage(target))
    if BITS[target] == 4:
        codes = convert(lanes, source, target, mode)
        result[:, part::4] = (codes[:, 0::2] + 16 * codes[:, 1::2]) * mask[::4]
    elif BITS[source] == 4:
        for half, nibbles in enumerate((lanes[:, part::4] % 16, lanes[:, part::4] // 16)):
            result[:, half::2] = convert(nibbles, source, target) * mask[part::4]
    else:
        converted = convert(lanes, source, target, mode, saturate, keep_nan) * mask[:: lanes.itemsize]
        if BITS[source] > BITS[target]:
            result[:, part :: BITS[source] // BITS[target]] = converted
        else:
            result[:] = converted[:, part :: BITS[target] // BITS[source]]
    return result.view(np.uint8)


def mx_quantise(blocks):
    """The e4m3fn codes and E8M0 scales of rows of FP32. A row that is not finite gets scale 255 and zeros."""
    codes, scales = np.zeros(blocks.shape, np.uint8), np.full(len(blocks), 255, np.uint8)
    for row, block in enumerate(decode(blocks.view(np.uint32), "FP32")):
        if np.isfinite(block).all():
            scales[row] = next(c for c in range(255) if np.abs(block).max() < 512 * 2.0 ** (c - 127))
            codes[row] = encode(block / 2.0 ** (int(scales[row]) - 127), "FP8E4M3FN", saturate=True)
    return codes, scales


def mx_dequantise(codes, scales):
    """The FP32 bits of rows of e4m3fn codes, each with its E8M0 scale."""
    factors = np.where(scales == 255, math.nan, 2.0 ** (scales.astype(int) - 127))
    with np.errstate(over="ignore"):
        return encode(decode(codes, "FP8E4M3FN") * factors[:, None], "FP32")


def telling_inputs(source, target):
    """Every input of up to 16 bits. For FP32, each rung and midpoint with its neighbours, and others."""
    if source != "FP32":
        return np.arange(1 << BITS[source], dtype=storage(source))
    rungs = ladder(target)[0]
    if BITS[target] == 16:
        rungs = np.concatenate([rungs[:40], rungs[1000:1100], rungs[-40:-1], [min(rungs[-1], 3.4028e38)]])
    marks = np.concatenate([rungs, (rungs[1:] + rungs[:-1]) / 2, [2.0**-126, 2.0**-24, math.inf]])
    near = marks.astype(np.float32).view(np.uint32)[:, None] + np.array([-2, -1, 0, 1, 2])
    rng = np.random.default_rng(0)
    in_range = rng.integers(100 << 23, 145 << 23, 4096)
    # HYBRID has boundaries of its own, where the first 14 dropped bits equal the last 14.
    hybrid = rng.integers(100 << 23, 145 << 23, 2048)
    unread = rng.integers(7, 10, 2048)
    for _ in range(3):
        hybrid = hybrid - hybrid % 2**14 + (hybrid >> unread) % 2**14
    bits = np.concatenate(
        [near.ravel(), in_range, hybrid, hybrid + 1, rng.integers(0, 1 << 31, 512), [NAN["FP32"]]]
    )
    return np.concatenate([bits % 2**31, bits % 2**31 + 2**31]).astype(np.uint32)
