"""Integers are narrowed by their ranges, and still give what Python's integers give at each limit."""

import operator

import numpy as np
import pytest

from tests import support
from tests.support.optimizations import expecting

RELATIONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
EDGES = [sign * 2**power + step for power in (0, 30, 31, 32) for sign in (1, -1) for step in (-2, -1, 0, 1)]


@pytest.mark.parametrize(
    "test",
    [
        "v >= 0 and v < 2**31",
        "-(2**31) <= v and v <= 2**31 - 1",
        "v > 0 and 2**32 > v",
        "not (v < -(2**31) or v >= 2**31)",
        "v < -(2**31) + 1 or v > 2**31 - 2",
        "v >= 0 or v < 2**30",
    ],
)
def test_a_condition_bounds_a_value_in_its_own_lanes_only(test):
    """Each result is one past what 32 bits hold, for the last value that some test lets through."""
    results = ["v + 1", "v - 1", "-v", "v // 3", "v >> 1"]
    lines = [f"if {test}:", *(f"    out[{row}, tid] = {each}" for row, each in enumerate(results))]
    lines += ["    return", *(f"out[{row}, tid] = {each} + 5" for row, each in enumerate(results))]
    out = np.zeros((len(results), 32), np.int64)
    with expecting("narrowing"):
        support.run("\n".join(["v = x[tid]", *lines]), x=np.array(EDGES), out=out)
    expected = [[eval(f"{each} if {test} else {each} + 5", {"v": v}) for v in EDGES] for each in results]
    assert out.tolist() == expected


def test_a_bound_ends_with_its_arm_and_with_its_iteration():
    body = """
        v, total = x[tid], 0
        for step in pl.range(2):
            total += v + 1
            if v < 0 or v > 100:
                continue
            total += v + 2
        if v >= 0 and v < 100:
            total += v + 3
        out[tid] = total + (v + 3)
        """
    out = np.zeros(32, np.int64)
    support.run(body, x=np.array(EDGES), out=out)
    assert out.tolist() == [3 * v + 5 + (3 * v + 7) * (0 <= v < 100) for v in EDGES]


@pytest.mark.parametrize("limit", [2**30 - 1, 2**30, 2**31 - 1, 2**31])
def test_a_carried_variable_reaches_each_limit_of_widening(limit):
    body = f"""
        high, low = tid + 0, -1 - tid
        for step in pl.range(tid % 8):
            high, low = min(high * 99, {limit}), max(low * 99, -{limit} - 1)
        out[0, tid] = high + high
        out[1, tid] = low + low
        """
    out = np.zeros((2, 32), np.int64)
    with expecting("widening"):
        support.run(body, out=out)
    assert out[0].tolist() == [2 * min(t * 99 ** (t % 8), limit) for t in range(32)]
    assert out[1].tolist() == [2 * max((-1 - t) * 99 ** (t % 8), -limit - 1) for t in range(32)]


@pytest.mark.parametrize(
    ("step", "beyond"), [("1000", 0), ("2**31 - 1", 0), ("1 + tid * 50", 0), ("1000", 1)]
)
def test_a_32_bit_counter_stops_though_its_last_step_would_overflow(step, beyond):
    body = f"""
        total, j = 0, -1
        for j in pl.range(starts[tid], stops[tid] + {beyond}, {step}):
            total += j
        out[0, tid] = total
        out[1, tid] = j
        """
    starts, stops = 2**31 - 1 - np.arange(32) * 100, 2**31 - 1 - np.arange(32) % 3
    starts[5], stops[5] = -(2**31), -(2**31) + 2000
    out = np.zeros((2, 32), np.int64)
    with expecting("saturating counter", not beyond):
        support.run(body, starts=starts.astype(np.int32), stops=stops.astype(np.int32), out=out)
    counts = [range(starts[t], stops[t] + beyond, eval(step, {"tid": t})) for t in range(32)]
    assert out.T.tolist() == [[sum(each), each[-1] if each else -1] for each in counts]


@pytest.mark.parametrize(("stride", "is_used"), [(1, True), (4, True), (-4, True), (5, False)])
def test_an_affine_value_is_compared_with_any_bound(stride, is_used):
    """In bytes, where the lanes are less than 127 apart."""
    tests = [f"v {symbol} bound" for symbol in RELATIONS] + [f"bound {symbol} v" for symbol in RELATIONS]
    lines = [
        f"v = base + 0 + tid * {stride}",
        *(f"out[{row}, tid] = {each}" for row, each in enumerate(tests)),
    ]
    out = np.zeros((len(tests), 32), bool)
    launch = support.simt_kernel("\n".join(lines), out=out, base=np.int32(0), bound=np.int64(0))[1, 32]
    with expecting("byte comparison", is_used):
        launch(out, 0, 0)
    for base in (0, -5, 2**31 - 1, -(2**31)):
        v = base + np.arange(32) * stride
        for bound in [*(base + np.arange(-260, 261)).tolist(), base + 2**32, 2**63 - 1, -(2**63)]:
            launch(out, base, bound)
            expected = [each(*pair) for pair in ((v, bound), (bound, v)) for each in RELATIONS.values()]
            assert (out == expected).all(), (base, bound)


def test_a_value_that_wraps_within_the_warp_is_not_compared_in_bytes():
    out = np.zeros(32, bool)
    with expecting("byte comparison", is_used=False):
        support.run("out[tid] = tid + base < bound", out=out, base=np.uint32(2**32 - 9), bound=np.uint32(5))
    assert np.flatnonzero(out).tolist() == [9, 10, 11, 12, 13]
