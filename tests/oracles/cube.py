"""The cube in NumPy: its layouts, its products in simtemu's documented order, and the fixpipe.

Matrices go in and come out as codes (unsigned integers), and dtypes have their PyPTO names.
"""

import numpy as np

from tests.oracles import fp8

BITS = fp8.BITS | {"INT8": 8, "UINT8": 8, "INT16": 16, "INT32": 32, "INT64": 64}
SIGNED = 1 << 46


def up(count, multiple):
    return -(-count // multiple) * multiple


def values(codes, name):
    """In float64, which holds every value of an operand."""
    return codes.view(name.lower()).astype(float) if "INT" in name else fp8.decode(codes, name)


def codes(numbers, name):
    numbers = np.asarray(numbers, float)
    if "INT" in name:
        return numbers.astype(np.int64).astype(f"u{BITS[name] // 8}")
    return fp8.encode(numbers, name, "ROUND" if name == "HF8" else "RINT")


def nibbles(matrix):
    """4-bit codes as bytes, with the even column in the low half."""
    return matrix[..., 0::2] | matrix[..., 1::2] << 4


def nz(matrix, width=None, pitch=None, fill=0):
    """The elements in NZ order: strips of `width` columns, each `pitch` rows long."""
    width, (rows, columns) = width or 32 // matrix.itemsize, matrix.shape
    padded = np.full((pitch or up(rows, 16), up(columns, width)), fill, matrix.dtype)
    padded[:rows, :columns] = matrix
    return np.concatenate(np.hsplit(padded, padded.shape[1] // width)).reshape(-1)


def from_nz(elements, rows, columns, width=None, pitch=None):
    width, pitch = width or 32 // elements.itemsize, pitch or up(rows, 16)
    strips = elements.reshape(-1)[: pitch * up(columns, width)].reshape(-1, pitch, width)
    return np.hstack(list(strips))[:rows, :columns]


def left_scales(scales):
    """[M, K/32] as the tensor that a kernel loads, [M, K/64, 2]."""
    return scales.reshape(len(scales), -1, 2)


def right_scales(scales):
    """[K/32, N] as the tensor that a kernel loads, [K/64, N, 2]."""
    return np.stack([scales[0::2], scales[1::2]], axis=-1)


def _add_once(exact, addend):
    """`exact + addend`, rounded to FP32 once. The float64 sum is rounded to odd, so it makes no false tie."""
    total = exact + addend
    part = total - exact
    error = (exact - (total - part)) + (addend - part)
    is_even = total.view(np.int64) % 2 == 0
    nudged = np.nextafter(total, np.where(error > 0, np.inf, -np.inf))
    return np.where(np.isfinite(total) & (error != 0) & is_even, nudged, total).astype(np.float32)


@np.errstate(all="ignore")
def product(a, b, start=0.0):
    """`start + a @ b` of float64 values, by one fused multiply-add in FP32 for each step along k."""
    total = np.broadcast_to(np.float32(start), (len(a), b.shape[1]))
    for column, row in zip(a.T, b, strict=True):
        total = _add_once(np.outer(column, row), total.astype(float))
    return total


def integer_product(a, b, start=0):
    return (a.astype(np.int64) @ b.astype(np.int64) + start).astype(np.int32)


@np.errstate(all="ignore")
def mx_product(a, b, scale_a, scale_b, start=0.0):
    """Each group of 32 is summed unscaled, scaled in float64, and added with one rounding."""
    total = np.broadcast_to(np.float32(start), (len(a), b.shape[1]))
    left, right = (np.where(each == 255, np.nan, 2.0 ** (each - 127.0)) for each in (scale_a, scale_b))
    for group, first in enumerate(range(0, len(b), 32)):
        unscaled = product(a[:, first : first + 32], b[first : first + 32])
        total = _add_once(unscaled * np.outer(left[:, group], right[group]), total.astype(float))
    return total


def scale_word(multiplier, offset=0, signed=False):
    bits = np.asarray(multiplier, np.float32).view(np.uint32).astype(np.int64)
    return bits + (np.asarray(offset, np.int64) % 512 << 37) + np.asarray(signed) * SIGNED


@np.errstate(all="ignore")
def fixpipe(sums, name, words=None, relu=False):
    """The codes that FP32 or INT32 `sums` leave `Acc` as. `words` has one scale, or one for each column."""
    if relu:
        sums = np.maximum(sums, 0)
    if words is not None:
        words = np.asarray(words, np.int64)
        sums = sums.astype(np.float32) * (words % 2**32 // 2**13 * 2**13).astype(np.uint32).view(np.float32)
    if name in ("FP32", "INT32"):
        return sums.view(np.uint32)
    if name in ("INT8", "UINT8"):
        offset, signed = ((words >> 37) + 256) % 512 - 256, (words & SIGNED) != 0
        whole = np.rint(np.nan_to_num(sums)).clip(-256, 255) + offset
        return codes(np.where(signed, whole.clip(-128, 127), whole.clip(0, 255)), name)
    if words is not None and name != "BF16":
        largest = {"FP16": 65504, "FP8E4M3FN": 448, "HF8": 32768}[name]
        sums = np.where(np.isfinite(sums), sums.clip(-largest, largest), sums)
    return codes(sums, name)
