"""The integer functions, against Python's integers."""

import numpy as np
import pytest

from tests.support import STORAGE
from tests.support.numerics.calls import accepts, arity, assert_same, call_all, combinations


def definitions(bits, signed):
    def digits(x):
        return format(x % 2**bits, f"0{bits}b")

    def low_24(x):
        return x % 2**24 - (2**24 if signed and x & 2**23 else 0)

    def byte_perm(low, high, selector):
        source = low.to_bytes(4, "little") + high.to_bytes(4, "little")
        return int.from_bytes([source[selector // 16**k % 8] for k in range(4)], "little")

    return {
        "abs": abs,
        "min": min,
        "max": max,
        "popcount": lambda x: digits(x).count("1"),
        "brev": lambda x: int(digits(x)[::-1], 2),
        "clz": lambda x: (digits(x) + "1").index("1"),
        "ffs": lambda x: digits(x)[::-1].find("1") + 1,
        "byte_perm": byte_perm,
        "mul_hi": lambda a, b: a * b // 2**bits,
        "mul24": lambda a, b: low_24(a) * low_24(b),
        "mul_i32_to_i64": lambda a, b: a * b,
        "hadd": lambda a, b: (a + b) // 2,
        "rhadd": lambda a, b: (a + b + 1) // 2,
        "sad": lambda a, b, addend: abs(a - b) + addend,
    }


def wrapped(values, storage):
    return np.array([value % 2**64 for value in values], np.uint64).astype(storage)


@pytest.mark.parametrize("type_name", [name for name in STORAGE if "INT" in name])
def test_edges_and_seeded_operands(type_name):
    limits, rng = np.iinfo(STORAGE[type_name]), np.random.default_rng(0)
    half = 2 ** (limits.bits - 1)
    edges = wrapped([0, 1, 2, -1, -3, 2**23 - 1, 2**23, 2**24, half - 1, half, half + 1], limits.dtype)
    columns = []
    for column in combinations(edges, 3):
        seeded = rng.integers(limits.min, limits.max, 600, limits.dtype, endpoint=True)
        shifts = rng.integers(0, limits.bits, 600, limits.dtype)
        columns.append(np.concatenate([column, seeded, seeded >> shifts, seeded << shifts]))
    columns[2] = columns[2].astype(np.uint32)

    functions = definitions(limits.bits, limits.min < 0)
    calls = {name: columns[: arity(name)] for name in functions if accepts(name, type_name)}
    for name, actual in call_all(calls).items():
        expected = map(functions[name], *(column.tolist() for column in calls[name]))
        assert_same(name, calls[name], actual, wrapped(expected, actual.dtype))
