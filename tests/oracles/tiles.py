"""Tile operations in plain NumPy, step by step in the device's order. Nothing here comes from simtemu."""

import numpy as np

REGISTER_BYTES = 256


def is_float(x):
    return x.dtype.kind not in "iu"


def canonical(x):
    """Arithmetic gives one NaN: every bit but the sign."""
    if not is_float(x):
        return x
    bits = x.view(f"u{x.itemsize}")
    return np.where(x != x, bits.dtype.type(np.iinfo(bits.dtype).max >> 1), bits).view(x.dtype)


def _extreme(a, b, is_max):
    """NaN wins, and -0 is below +0."""
    if not is_float(a):
        return np.maximum(a, b) if is_max else np.minimum(a, b)
    first = (a > b) if is_max else (a < b)
    return np.where(first | (a != a) | ((a == b) & (np.signbit(a) != is_max)), a, b)


def _divide(a, b):
    return a / b if is_float(a) else (a - np.fmod(a, b)) // b


_BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "max": lambda a, b: _extreme(a, b, True),
    "min": lambda a, b: _extreme(a, b, False),
    "expdif": lambda a, b: np.exp((a - b).astype(np.float64)).astype(a.dtype),
}


def combine(kind, a, b):
    with np.errstate(all="ignore"):
        return canonical(_BINARY[kind](*np.broadcast_arrays(a, b)))


def _chunks(x, padding):
    lanes = REGISTER_BYTES // x.itemsize
    padded = np.full((len(x), -(-x.shape[1] // lanes) * lanes), padding, x.dtype)
    padded[:, : x.shape[1]] = x
    return np.split(padded, padded.shape[1] // lanes, axis=1)


def row_sum(x):
    total = np.zeros((len(x), 1), x.dtype)
    for chunk in _chunks(x, 0):
        terms = chunk.astype(np.float32) if is_float(x) else chunk
        while terms.shape[1] > 1:
            terms = combine("add", terms[:, 0::2], terms[:, 1::2])
        total = combine("add", total, terms.astype(x.dtype))
    return total


def row_prod(x):
    partial = np.ones(1, x.dtype)
    for chunk in _chunks(x, 1):
        partial = combine("mul", partial, chunk)
    while partial.shape[1] > 1:
        partial = combine("mul", *np.split(partial, 2, axis=1))
    return partial


def column_fold(kind, x):
    result = x[:1]
    for first in range(1, len(x), 2):
        pair = x[first : first + 2]
        result = combine(kind, result, combine(kind, pair[0], pair[1]) if len(pair) == 2 else pair[0])
    return result


def row_best_index(kind, x):
    lanes, sign = REGISTER_BYTES // x.itemsize, 1 if kind == "max" else -1
    indices = []
    for row in x.astype(np.float64) * sign:
        best, index = -np.inf, 0
        for start in range(0, len(row), lanes):
            chunk = row[start : start + lanes]
            if chunk.max() > best:  # False if the chunk holds a NaN.
                ranked = [(value, not np.signbit(value)) for value in chunk]
                best, index = chunk.max(), start + ranked.index(max(ranked))
        indices.append([index])
    return np.int32(indices)


def column_best_index(kind, x):
    values = x.astype(np.float64) * (1 if kind == "max" else -1)
    best, indices = values[0], np.zeros(x.shape[1], np.int32)
    for number, row in enumerate(values):
        indices, best = np.where(row > best, np.int32(number), indices), np.where(row > best, row, best)
    return indices[None]


def reduce(kind, dim, x):
    if kind.startswith("arg"):
        return (column_best_index if dim else row_best_index)(kind[3:], x)
    if kind in ("max", "min"):
        return canonical(column_fold(kind, x) if dim else column_fold(kind, x.T).T.copy())
    if dim:
        return column_fold("add" if kind == "sum" else "mul", x)
    return row_sum(x) if kind == "sum" else row_prod(x)


# Sorting. A list is a Python list of (value, index).


def rank(value):
    """Lower comes first. A NaN is first or last by its sign."""
    return (2 if np.signbit(value) else 0, 0) if np.isnan(value) else (1, -float(value))


def sorted_list(values, indices):
    return sorted(zip(values, indices, strict=True), key=lambda record: (rank(record[0]), record[1]))


def merged(lists, stops_early=False):
    lists, result = [list(each) for each in lists], []
    while any(lists):
        chosen = min((each for each in lists if each), key=lambda each: rank(each[0][0]))
        result.append(chosen.pop(0))
        if stops_early and not chosen:
            break
    return result


def as_columns(records, dtype):
    """A list as a row of a tile."""
    values = np.array([value for value, _ in records], dtype)
    words = [values.view(f"u{values.itemsize}").astype(np.uint32), np.uint32([index for _, index in records])]
    return np.stack(words, axis=1).reshape(-1).view(dtype)
