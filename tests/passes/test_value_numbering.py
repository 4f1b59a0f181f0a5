"""A value is reused only where it is sure to be the same."""

import numpy as np
import pytest

from tests import support
from tests.support.optimizations import expecting, fault_of

T = np.arange(64)


@pytest.mark.parametrize(
    ("between", "second", "is_reused"),
    [
        ("", T, True),
        ("if tid > 9:\n    first = x[tid]", T, True),
        ("same[tid] = 7", 7, False),
        ("same[tid ^ 1] = tid", T ^ 1, False),
        ("if tid < 9:\n    same[tid] = 7", np.where(T < 9, 7, T), False),
        ("pl.simt.atomic_add(same[tid], 3)", T + 3, False),
        ("pl.simt.syncthreads()", T, False),
    ],
)
def test_a_second_load_sees_what_came_between(between, second, is_reused):
    x, out = T.astype(np.int32), np.zeros((2, 64), np.int32)
    body = f"first = x[tid]\n{between}\nsecond = x[tid]\nout[0, tid] = first\nout[1, tid] = second"
    with expecting("reused load", is_reused):
        support.run(body, block=64, x=x, same=x, out=out)
    assert (out[0] == T).all() and (out[1] == second).all()


def test_a_load_in_a_loop_sees_the_store_of_the_iteration_before():
    x = T.copy()
    support.run("first = x[tid]\nfor step in pl.range(3):\n    x[tid] = x[tid] * 2 + first", block=64, x=x)
    assert (x == 15 * T).all()


def test_a_load_in_an_arm_does_not_serve_the_lanes_that_skipped_it():
    x, out = T[:40] + 1, np.zeros(64, np.int64)
    body = "v = 0\nif tid < 9:\n    v = x[tid]\nout[tid] = v + x[tid]  # <-"
    kernel = support.simt_kernel(body, x=x, out=out)
    kernel[1, 40](x, out)
    assert (out[:40] == x * np.where(T[:40] < 9, 2, 1)).all()
    assert fault_of(kernel[1, 41], x, out).thread == 40


def test_a_load_that_python_would_skip_does_not_stand_in_for_a_checked_one():
    body = "v = tid < 20 and x[tid] > 0\nw = x[tid]  # <-\nout[tid] = w if v else 0"
    x, out = T[:20], T.copy()
    assert fault_of(support.simt_kernel(body, x=x, out=out)[1, 32], x, out).thread == 20


def test_constants_that_compare_or_print_alike_stay_apart():
    x, out = np.ones(32, np.float32), np.zeros((4, 32), np.float32)
    signs = enumerate(["math.nan", "-math.nan", "0.0", "-0.0"])
    body = "v = x[tid]\n" + "\n".join(f"out[{row}, tid] = pl.simt.copysign(v, {sign})" for row, sign in signs)
    support.run(body, helpers="import math", x=x, out=out)
    assert (out.T == [1, -1, 1, -1]).all()
