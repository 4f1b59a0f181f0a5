"""FP32 results are within 1 ulp. The long tests print the figures of docs/accuracy.md, under `pytest -s`."""

import mpmath
import numpy as np
import pytest

from tests.oracles import functions as oracle
from tests.support.numerics.calls import call, call_all
from tests.support.numerics.samples import operands_for


def worst_error(name, operands, actual, exact):
    errors = oracle.ulps(actual, exact)
    k = errors.argmax()
    assert errors[k] < 1, f"{name}{[x[k] for x in operands]} gave {actual[k]!s}, not {exact[k]}"
    return errors[k]


def sweep(names, count):
    calls = {name: operands_for(name, count) for name in names}
    return {
        name: worst_error(name, calls[name], actual, oracle.evaluate(name, *calls[name]))
        for name, actual in call_all(calls).items()
    }


def report(name, error):
    print(f"\n| `{name}` | {np.ceil(error * 1000) / 1000:.3f} |", end="")


def test_elementary_functions():
    assert max(sweep(oracle.ELEMENTARY, 20_000).values()) < 1


def test_special_functions():
    assert max(sweep(oracle.SPECIAL, 45).values()) < 1


def test_erf_everywhere_on_its_polynomial():
    assert sweep(["erf"], 3000)["erf"] < 1


def by_recurrence(order, x):
    """J and Y of a high order. Once the order passes x, each step upward costs J some precision."""
    with mpmath.workprec(400 if x < order else 80):
        x = mpmath.mpf(x)
        previous, current = (mpmath.mpc(mpmath.besselj(n, x), mpmath.bessely(n, x)) for n in (0, 1))
        for n in range(1, order):
            previous, current = current, current * (2 * n / x) - previous
        return float(current.real), float(current.imag)


def test_bessel_functions_of_high_order():
    cases = [(1024, 1000), (1025, 810), (1025, 1025), (1026, 1500), (1027, 4700), (1027, 4900), (1028, 3e6)]
    cases += [(1025, 1e10), (1026, 1e17), (1027, 3e38), (5001, 15000)]
    orders, values = (
        np.array(column, kind) for column, kind in zip(zip(*cases, strict=True), "if", strict=True)
    )
    exact = np.array([by_recurrence(*case) for case in zip(orders.tolist(), values.tolist(), strict=True)])
    results = call_all({"jn": (orders, values), "yn": (orders, values)})
    for column, name in enumerate(results):
        assert worst_error(name, (orders, values), results[name], exact[:, column]) < 1


def test_bessel_functions_finish_for_any_order():
    """J(n+1) Y(n) - J(n) Y(n+1) is 2 / (pi x), which checks orders that no oracle reaches."""
    rng = np.random.default_rng(0)
    orders = (2 ** rng.uniform(10, 31, 2000)).astype(np.int32)
    x = (orders * (1 + 2 ** rng.uniform(-20, 40, 2000))).astype(np.float32)
    operands = np.concatenate([orders, orders + 1]), np.tile(x, 2)
    j, y = (
        result.astype(float).reshape(2, -1) for result in call_all({"jn": operands, "yn": operands}).values()
    )
    np.testing.assert_allclose((j[1] * y[0] - j[0] * y[1]) * x * np.pi / 2, 1, rtol=1e-3)


@pytest.mark.long
@pytest.mark.parametrize("name", [*oracle.ELEMENTARY, *oracle.SPECIAL])
def test_long_sweep(name):
    count = 2_000_000 if name in oracle.ELEMENTARY else 100_000 if name == "erf" else 3000
    report(name, sweep([name], count)[name])


@pytest.mark.long
@pytest.mark.parametrize("name", ["exp", "exp2", "log", "log2", "rsqrt"])
def test_every_operand_near_one(name):
    """These work in FP32, and so have little to spare. It covers all magnitudes in [2^-8, 2^8)."""
    worst, chunk = 0, 1 << 20
    for sign in (1, -1) if name.startswith("exp") else (1,):
        for start in range(127 - 8 << 23, 127 + 8 << 23, chunk):
            x = sign * np.arange(start, start + chunk, dtype=np.uint32).view(np.float32)
            worst = max(
                worst, worst_error(name, [x], call(name, x), oracle.evaluate(name, x, precision=float))
            )
    report(name, worst)
