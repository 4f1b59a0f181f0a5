"""Variables across branches and loops."""

import numpy as np
import pytest

import simtemu
from simtemu import errors
from tests.support import is_marked, run
from tests.support.snippets import assert_accepted, assert_refused, assert_types, assert_values


def test_straight_line_code_may_change_a_type():
    assert_types(
        {
            "x = 1; x = f16(1); x": "FP16",
            "x: pl.DT_INT32 = 0; x": "INT64",
            "x: pl.DT_FP16 = u8(1); x": "UINT8",
        }
    )


@pytest.mark.parametrize(
    "snippet",
    [
        "if flag(1):\n    x = 1\ny = x",
        "if flag(1):\n    x = 1\nelse:\n    x = 1.0\ny = x",
        "x = f16(1)\nif flag(1):\n    x = f32(1)\ny = x",
        "x = f16(1)\nif flag(1):\n    x = bf16(1)\ny = x",
        "if flag(1):\n    x = 1\nelif flag(1):\n    x = 2\ny = x",
        "for i in pl.range(4):\n    x = 1\ny = x",
        "for i in pl.range(4):\n    pass\ny = i",
        "while flag(0):\n    x = 1\ny = x",
        "x = 1\nwhile flag(1):\n    if flag(1):\n        x = 1.0\n        break\ny = x",
        "for i in pl.range(4):\n    if i > 0:\n        y = x  # <-\n    x = i",
    ],
)
def test_a_name_that_did_not_merge_cannot_be_read(snippet):
    assert_refused(errors.NameNotFound, snippet)


@pytest.mark.parametrize(
    "snippet",
    [
        "if flag(1):\n    x = 1\nelse:\n    x = 1.0",
        "if flag(1):\n    x = i32(1)\nelse:\n    x = u32(1)\nx = 2.0\ny = x",
        "if flag(1):\n    x = 1.0\n    return\nelse:\n    x = 1\ny = x",
        "for i in pl.range(4):\n    if flag(1):\n        continue\n    else:\n        x = 1\n    y = x",
        "for i in pl.range(4):\n    if flag(1):\n        x = 1\n    else:\n        break\n    y = x",
        "x = 1\nfor i in pl.range(4):\n    x = 0.5\n    x = i\ny = x",
        "x = 1\nwhile flag(1):\n    if flag(1):\n        x = 1.0\n        break",
        "for i in pl.range(4):\n    x = 1\nfor i in pl.range(4):\n    x = 1.0",
        "j = tid\nwhile j < 100:\n    j += pl.simt.block_dim().x",
    ],
)
def test_legal_merges(snippet):
    assert_accepted(snippet)


@pytest.mark.parametrize(
    "snippet",
    [
        "x = 0\nfor i in pl.range(4):\n    x += f32(1)",
        "x = f16(0)\nfor i in pl.range(4):\n    x = x * 2.0",
        "x = 0\nwhile flag(0):\n    x = 0.5",
        "x = 0\nfor i in pl.range(4):\n    x = 0.5\n    if flag(1):\n        continue\n    x = 1",
        "x = 0\nfor i in pl.range(4):\n    if flag(1):\n        x = 0.5\n        break",
    ],
)
def test_a_loop_must_keep_the_type_it_was_given(snippet):
    with pytest.raises(errors.InvalidVal, match=r"\bx\b"):
        assert_accepted(snippet)


def test_merged_values():
    assert_values(
        {
            "total = 0.0\nfor k in pl.range(4):\n    total += f16(1024.0) + k\ntotal": 4102.0,
            "i = 9\nfor i in pl.range(i32(5)):\n    pass\ni": 4,
            "i = 9\nfor i in pl.range(i32(0)):\n    pass\ni": 9,
            "i = 9\nfor i in pl.range(8):\n    if i == i32(3):\n        break\ni": 3,
            "a, b = 0, 1\nfor _ in pl.range(i32(10)):\n    a, b = b, a + b\na": 55,
            "seen = False\nfor k in pl.range(4):\n    seen = seen or k == i32(2)\nseen": True,
            "if flag(0):\n    pair = (1, 2.0)\nelse:\n    pair = (3, 4.0)\npair[0] + pair[1]": 7.0,
            "pair = (0, 1)\nfor _ in pl.range(i32(3)):\n    pair = (pair[1], pair[0] + 2)\npair[1]": 4,
            "x = 0\nwhile True:\n    x += 1\n    if x == i32(3):\n        break\nx": 3,
        }
    )


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("j = tid\nwhile j < 100:\n    j += 32  # <-\nout[tid] = j", [128, 129]),
        ("j = tid\nif tid == 0:\n    j = j - 1  # <-\nout[tid] = j", [-1, 1]),
        ("out[tid] = tid if tid > 0 else -1  # <-", [-1, 1]),
        ("j = tid\nif tid == 0:\n    j = pl.simt.cast(-1, pl.DT_INT32)  # <-\nout[tid] = j", [-1, 1]),
        (
            "j = tid\nwhile j == 0:\n    j = 2**40  # <-\n    break\nout[tid] = j",
            [2**40, 1],
        ),
        ("j = tid\nfor _ in pl.range(1):\n    j = j - 1  # <-\nout[tid] = j", [2**32 - 1, 0]),
        ("out[tid] = tid if tid > 0 else pl.simt.cast(-1, pl.DT_INT32)  # <-", [2**32 - 1, 1]),
        ("out[tid] = pl.simt.cast(1.0, pl.DT_FP16) if tid > 0 else 2049.0  # <-", [2049, 1]),
        ("out[tid] = ((tid, 1) if tid > 0 else (-5, 2))[0]  # <-", [-5, 1]),
    ],
)
def test_types_that_differ_widen_with_a_warning_but_a_loop_keeps_its_own(body, expected):
    out = np.zeros(2, np.int64)
    with pytest.warns(simtemu.PortabilityWarning) as caught:
        run(body, block=2, out=out)
    assert [is_marked(warning.filename, warning.lineno) for warning in caught] == [True]
    assert out.tolist() == expected
