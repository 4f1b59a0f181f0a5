"""Float functions that have one right answer."""

import math

import numpy as np
import pytest

from tests.oracles import functions as oracle
from tests.support import STORAGE, bits_of, from_bits
from tests.support.numerics.calls import accepts, assert_same, call, call_all, combinations
from tests.support.numerics.samples import EDGES, any_bits, operands_for

FLOATS = ["FP16", "BF16", "FP32"]
NANS = from_bits([0x7F800001, 0xFF800001, 0x7FC12345, 0xFFFFFFFF], "FP32")

pytestmark = pytest.mark.filterwarnings("ignore:(invalid value|overflow) encountered")


def seeded(type_name, count, rng):
    """Half are any bits, and half are alike in size."""
    storage = np.dtype(STORAGE[type_name])
    anything = from_bits(rng.integers(0, 1 << 8 * storage.itemsize, count // 2), type_name)
    return np.concatenate([anything, rng.normal(0, 4, count // 2).astype(storage)])


def test_rounding_remainders_and_signs():
    calls = {name: operands_for(name, 8000) for name in oracle.EXACT if accepts(name, "FP32")}
    for name, actual in call_all(calls).items():
        assert_same(name, calls[name], actual, oracle.nearest(oracle.evaluate(name, *calls[name]), "FP32"))


def test_classification():
    x = np.concatenate([EDGES, NANS, any_bits(np.random.default_rng(0), 4000)])
    lowest, highest = -(2**31), 2**31 - 1
    exponents = [
        highest if math.isinf(v) else math.frexp(v)[1] - 1 if abs(v) > 0 else lowest for v in x.tolist()
    ]
    expected = {
        "isnan": np.isnan(x),
        "isinf": np.isinf(x),
        "isfinite": np.isfinite(x),
        "signbit": np.signbit(x),
        "ilogb": exponents,
    }
    for name, actual in call_all(dict.fromkeys(expected, (x,))).items():
        assert_same(name, [x], actual, expected[name])


def test_nan_payloads():
    ones = np.ones_like(NANS)
    results = call_all({"abs": [NANS], "logb": [NANS], "copysign": [NANS, -ones], "nextafter": [NANS, ones]})
    assert (bits_of(results["abs"]) == bits_of(NANS) & 0x7FFFFFFF).all()
    assert (bits_of(results["logb"]) == bits_of(NANS)).all()
    assert (bits_of(results["copysign"]) == bits_of(NANS) | 0x80000000).all()
    assert (bits_of(results["nextafter"]) == 0x7FFFFFFF).all()


def test_nextafter():
    x, direction = operands_for("nextafter", 4000)
    expected = bits_of(np.where(x == direction, x, np.nextafter(x, direction)))
    expected[np.isnan(x) | np.isnan(direction)] = 0x7FFFFFFF
    assert_same("nextafter", [x, direction], bits_of(call("nextafter", x, direction)), expected)


def test_scaling_by_any_power_of_two():
    rng = np.random.default_rng(0)
    extremes = [
        -(2**63),
        -(2**32),
        -(2**31),
        -278,
        -277,
        -150,
        -1,
        0,
        1,
        276,
        277,
        2**31 - 1,
        2**32,
        2**63 - 1,
    ]
    x = np.concatenate([np.repeat(EDGES, len(extremes)), any_bits(rng, 8000)])
    exponents = np.concatenate([np.tile(extremes, len(EDGES)), rng.integers(-290, 290, 8000)])
    expected = np.ldexp(x.astype(float), exponents.clip(-800, 800)).astype(np.float32)
    words = exponents.clip(-(2**31), 2**31 - 1).astype(np.int32)
    results = [*call_all({"ldexp": [x, words], "scalbn": [x, exponents]}).values(), call("scalbn", x, words)]
    for actual in results:
        assert_same("scalbn", [x, exponents], actual, expected)


def extreme(choose, a, b, type_name, keep_nan=False):
    if math.isnan(a) or math.isnan(b):
        return math.nan if keep_nan else b if math.isnan(a) else a
    return choose(a, b, key=lambda x: x if type_name == "FP16" else (x, math.copysign(1, x)))


@pytest.mark.parametrize("type_name", FLOATS)
def test_minimum_and_maximum(type_name):
    operands = combinations(EDGES.astype(STORAGE[type_name]), 2)
    names = [name for name in ("min", "max", "min_nan", "max_nan") if accepts(name, type_name)]
    pairs = list(zip(*(x.astype(float).tolist() for x in operands), strict=True))
    for name, actual in call_all(dict.fromkeys(names, operands)).items():
        choose = min if name.startswith("min") else max
        expected = [extreme(choose, a, b, type_name, name.endswith("nan")) for a, b in pairs]
        assert_same(name, operands, actual, expected)


@pytest.mark.parametrize("type_name", ["FP16", "BF16"])
def test_the_first_nan_is_returned(type_name):
    operands = from_bits([0x7F81, 0x3C00], type_name), from_bits([0xFFC2, 0xFFC3], type_name)
    for actual in call_all(dict.fromkeys(("min_nan", "max_nan"), operands)).values():
        assert bits_of(actual).tolist() == [0x7F81, 0xFFC3]


@pytest.mark.parametrize(("type_name", "precision"), [("FP16", 11), ("BF16", 8), ("FP32", 24)])
def test_fma_rounds_once(type_name, precision):
    rng, storage = np.random.default_rng(precision), STORAGE[type_name]
    a, b, addend = (seeded(type_name, 2000, rng) for _ in range(3))
    # Each of these products is a tie, which only the smallest of addends breaks.
    odd = 2 * rng.integers(2**precision // 6 + 1, 2**precision // 3, 200) + 1
    smallest = from_bits([1], type_name).astype(float) * rng.choice([-1, 0, 1], 200)
    groups = [
        combinations(EDGES[[0, 1, 2, 8, 9, 20, 22, 23, 24]], 3),
        (a, b, addend),
        (a, b, -(a * b)),
        (odd, rng.choice([-3, 3], 200), smallest),
    ]
    operands = [
        np.concatenate([part.astype(storage) for part in parts]) for parts in zip(*groups, strict=True)
    ]
    rows = zip(*(x.astype(float).tolist() for x in operands), strict=True)
    expected = {"fma": [oracle.fma(*row, type_name) for row in rows]}
    if accepts("fma_relu", type_name):
        expected["fma_relu"] = [extreme(max, x, 0.0, type_name, keep_nan=True) for x in expected["fma"]]
    for name, actual in call_all(dict.fromkeys(expected, operands)).items():
        assert_same(name, operands, actual, expected[name])
