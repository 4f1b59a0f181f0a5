"""`//` and `%` go through FP64, and still give what Python's integers give."""

import itertools
from random import Random

import numpy as np
import pytest

from tests import support
from tests.support.optimizations import expecting

INTEGERS = [name for name in support.STORAGE if "INT" in name]


def wrapped(values, storage):
    return np.array([value % 2**64 for value in values], np.uint64).astype(storage)


def assert_divides(quotients, rests, a, b):
    """A zero divisor gives all ones, and leaves the dividend."""
    results = [divmod(x, y) if y else (-1, x) for x, y in zip(a.tolist(), b.tolist(), strict=True)]
    for got, wanted in zip((quotients, rests), zip(*results, strict=True), strict=True):
        wrong = np.flatnonzero(got != wrapped(wanted, a.dtype))
        assert not wrong.size, (a[wrong[0]], b[wrong[0]], got[wrong[0]])


def near(*powers):
    return [sign * (2**power + step) for power in powers for sign in (1, -1) for step in (-1, 0, 1)]


def near_multiples(bits, signed):
    """Dividends at and beside a multiple of the divisor, where a rounded quotient would be off by one."""
    random, pairs = Random(bits), []
    while len(pairs) < 4096:
        b = random.getrandbits(random.randint(1, bits)) or 1
        a = (2**bits - 2 - random.getrandbits(random.randint(1, bits - 1))) // b * b + random.randint(-1, 1)
        pairs.append([each * (random.choice((1, -1)) if signed else 1) for each in (abs(a), b)])
    return pairs


@pytest.mark.parametrize("name", INTEGERS)
def test_divisors_that_differ_between_lanes(name):
    limits = np.iinfo(support.STORAGE[name])
    signed, bits = limits.min < 0, limits.bits - (limits.min < 0)
    # One large lane sends its whole warp to the scalar path, so each edge has a warp of its own.
    edges = near(0, 2, 47, 48, 49, 53, 63) if bits > 32 else near(0, 2, bits - 1, bits)
    pairs = [pair for pair in itertools.product(edges, repeat=2) for _ in range(32 if bits > 32 else 1)]
    for reach in (48, 49, 50, 53, bits) if bits > 32 else (bits,):
        pairs += near_multiples(reach, signed)
    a, b = (wrapped(each, limits.dtype) for each in zip(*pairs, strict=True))
    out = np.zeros((2, len(a)), a.dtype)
    body = f"for i in pl.range(tid, {len(a)}, 32):\n    out[0, i] = a[i] // b[i]\n    out[1, i] = a[i] % b[i]"
    # Narrow unsigned integers need no floor, and use C's division.
    with expecting("wide division" if bits > 32 else "FP64 division", signed or bits >= 32):
        support.run(body, a=a, b=b, out=out)
    assert_divides(*out, a, b)


@pytest.mark.parametrize("storage", [np.int32, np.uint32, np.int64, np.uint64])
def test_a_uniform_divisor_and_a_uniform_dividend(storage):
    numbers = wrapped(near(0, 2, 31, 32, 47, 48, 49, 63), storage)
    out = np.zeros((4, 32), storage)
    results = enumerate(["x[tid] // k", "x[tid] % k", "k // x[tid]", "k % x[tid]"])
    body = "\n".join(f"out[{row}, tid] = {each}" for row, each in results)
    launch = support.simt_kernel(body, x=numbers[:32], out=out, k=numbers[0])[1, 32]
    for x in (np.resize(numbers[:12], 32), np.resize(numbers[:30], 32), numbers[-32:]):
        for k in numbers:
            launch(x, out, int(k))
            assert_divides(*out[:2], x, np.full(32, k))
            assert_divides(*out[2:], np.full(32, k), x)


def test_constant_divisors_of_64_bit_lanes():
    divisors = [3, -1, -2, -7, 2**48 - 1, -(2**48), 2**48 + 1]
    x = np.repeat(wrapped(near(0, 31, 47, 48, 49, 63), np.int64), 32)
    out = np.zeros((len(divisors), 2, len(x)), np.int64)
    lines = [
        f"out[{row}, 0, i] = x[i] // {b}\nout[{row}, 1, i] = x[i] % {b}" for row, b in enumerate(divisors)
    ]
    support.run("\n".join(["i = pl.simt.block_idx().x * 32 + tid", *lines]), len(x) // 32, x=x, out=out)
    for results, divisor in zip(out, divisors, strict=True):
        assert_divides(*results, x, np.full(len(x), divisor))
