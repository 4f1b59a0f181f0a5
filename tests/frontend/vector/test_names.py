"""Registers outlive the branch or loop that first assigns them, and every call takes `dtype=`."""

import numpy as np
import pytest

from simtemu import errors
from tests.support import indented
from tests.support.outer import run


def lanes_of(body, n):
    """The INT32 lanes of `y`, which `body` computes from `x`, 0 to 63, and the mask `m`. It runs twice."""
    helpers = (
        "@pl.vector_function\ndef f(t, n):\n    x = vf.arange(0, pl.DT_INT32)\n    m = vf.create_mask()\n"
        f"{indented(body)}\n    vf.store_align(t, y, m)"
    )
    out = np.zeros((1, 64), np.int32)
    kernel = "t = tile_at(0, 1, 64)\nfor k in pl.range(2):\n    f(t, n + 1 - k)\npl.store(out, t, [0, 0])"
    run(kernel, helpers=helpers, out=out, n=np.int64(n))
    return out[0]


@pytest.mark.parametrize("n", [0, 3])
@pytest.mark.parametrize(
    ("body", "factor"),
    [
        ("for i in pl.range(n):\n    y = vf.muls(x, i + 1, m)", lambda n: n),
        ("if n > 0:\n    y = vf.muls(x, 5, m)", lambda n: 5 * (n > 0)),
        ("for i in pl.range(n):\n    for j in pl.range(2):\n        y = vf.muls(x, i + j, m)", lambda n: n),
        ("for i in pl.range(n):\n    if i == 1:\n        y = vf.muls(x, 7, m)", lambda n: 7 * (n > 1)),
        ("for i in pl.range(n):\n    y = vf.axpy(x, 2, m)", lambda n: 2 * n),
        ("if n > 0:\n    y = x\nfor i in pl.range(2):\n    y = vf.add(y, x, m)", lambda n: 2 + (n > 0)),
        ("for i in pl.range(n):\n    p = vf.create_mask()\ny = vf.muls(x, 3, p)", lambda n: 3 * (n > 0)),
    ],
)
def test_a_register_first_assigned_in_a_loop_or_branch(body, factor, n):
    assert (lanes_of(body, n) == factor(n) * np.arange(64)).all()


def test_a_mask_from_an_earlier_loop_is_loaded_as_a_mask_in_a_later_one():
    body = """vf.store_align(t, x, m)
for i in pl.range(n):
    q = vf.create_mask(dtype=pl.DT_INT32)
for i in pl.range(n):
    q = vf.load_align(t)
    y = vf.adds(x, 1, q)"""
    # Lane 8 * k has the lowest bit of word k, which holds k.
    assert np.flatnonzero(lanes_of(body, 1)).tolist() == [8, 24, 40, 56]


def test_a_scalar_first_assigned_in_a_loop_is_still_gone():
    with pytest.raises(errors.NameNotFound):
        lanes_of("for i in pl.range(n):\n    k = i\ny = vf.muls(x, k, m)", 1)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = vf.shift_right(x, 1, m, dtype=pl.DT_INT32)", np.arange(64) >> 1),
        (
            "y = vf.adds(x, -1, m, dtype=pl.DT_UINT32)\ny = vf.shift_right(y, 31, m)",
            np.arange(64) == 0,
        ),
        ("y, z = vf.mull(x, x, m, dtype=pl.DT_UINT32)", np.arange(64) ** 2),
        (
            "p = vf.lt(x, 2, m, dtype=pl.DT_INT32)\ny = vf.adds(x, 1, p)\nvf.mem_bar(dtype=None)",
            [1, 2] + [0] * 62,
        ),
    ],
)
def test_dtype_on_any_call(body, expected):
    assert (lanes_of(body, 0) == expected).all()
