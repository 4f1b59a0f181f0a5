"""What is worked out while compiling."""

import math

import numpy as np
import pytest

from simtemu import errors
from tests.support.snippets import assert_accepted, assert_refused, assert_types, assert_values

F32 = np.float32
CAPTURED = """
import math
import types

TABLE = [3, 1, 4, 1, 5]
CONFIG = {"n": 6, "inner": {"scale": 0.5}, "kind": pl.DT_FP16}
settings = types.SimpleNamespace(n=7, sizes=(8, 9))
"""


def test_folding_uses_python_arithmetic():
    assert_types(
        {"7 / 2": "FP32", "7 // 2": "INT64", "2 ** 63": "UINT64", "True + True": "INT64", "1 < 2": "BOOL"}
    )
    assert_values(
        {
            "f32(3) * (0.1 + 0.2)": float(F32(3) * F32(0.1 + 0.2)),
            "f32(9) * 0.1 * 3.0": float(F32(9) * F32(0.1) * F32(3)),
            "f32(0) + (16777216.0 + 1.0 + 1.0)": 16777218.0,
            "0.1 + 0.2 == 0.3": False,
            "16777217 > 16777216.0": True,
            "f32(0.1) == 0.1": True,
            "f32(1) * 1e-7": 1e-7,
            "f32(1) * 1e-45": 1e-45,
            "-7 // 2": -4,
            "-7 % 2": 1,
            "-7.5 // 2": -4.0,
            "100000 * 100000": 10**10,
            "2 ** 63 // u64(2)": 2**62,
            "2 ** -1": 0.5,
            "-0.0": -0.0,
        }
    )


@pytest.mark.parametrize("expression", ["1 << 63", "2 ** 64", "4611686018427387904 * 2", "1e30 * 1e30"])
def test_a_folded_result_must_fit(expression):
    assert_refused(errors.OutOfRange, f"x = f32(1) * ({expression})")


@pytest.mark.parametrize(
    "expression", ["f32(1) / 0.0", "i32(1) // 0", "tid % 0", "1 / 0", "f32(1) % (2 - 2)", "tid / -0.0"]
)
def test_a_constant_zero_divisor_is_refused(expression):
    assert_refused(errors.InvalidVal, f"x = {expression}")


@pytest.mark.parametrize(
    "snippet",
    [
        "n = 2\nm = n + 1",
        "m = 3\nfor i in pl.range(4):\n    k = m",
        "if flag(1):\n    m = 3\nelse:\n    m = 3",
        "m = 3\nif flag(1):\n    m = 4\n    return",
        "rows, m = table.shape",
    ],
)
def test_constants_flow_through_names(snippet):
    assert_accepted(f"{snippet}\nx = 2 ** m")


@pytest.mark.parametrize(
    "snippet",
    [
        "m = 3\nfor i in pl.range(4):\n    m = m + 1\nx = 2 ** m",
        "m = 3\nwhile flag(0):\n    x = 2 ** m  # <-\n    m = 4",
        "m = 3\nif flag(1):\n    m = 4\nx = 2 ** m",
        "for m in pl.range(1):\n    x = 2 ** m",
        "x = 2 ** pl.simt.warp_size()",
    ],
)
def test_loops_and_branches_end_constants(snippet):
    assert_refused(errors.NotSupported, snippet)


def test_equal_looking_constants_do_not_merge_into_one():
    assert_values({"x = 0.0\nif flag(1):\n    x = -0.0\nx": -0.0})


def test_python_evaluates_what_uses_no_run_time_value():
    assert_values(
        {
            "2 ** 10": 1024,
            "math.pi": math.pi,
            "math.sqrt(2.0)": math.sqrt(2),
            "-math.inf": -math.inf,
            "float('-inf')": -math.inf,
            "n = 16; int(math.log2(n))": 4,
            "len(TABLE)": 5,
            "len(table.shape)": 2,
            "len((tid, tid))": 2,
            "CONFIG['n']": 6,
            "CONFIG['inner']['scale']": 0.5,
            "CONFIG.get('absent', 2)": 2,
            "CONFIG['kind'] == pl.DT_FP16": True,
            "settings.n + settings.sizes[1]": 16,
            "sum(TABLE) + min(TABLE) + max(1, 2, 3) + abs(-2)": 20,
            "round(2.5) + int(-2.7) + bool(3)": 1,
            "float(3)": 3.0,
            "tuple(range(4))[i32(3)]": 3,
            "list(TABLE)[2]": 4,
            "[k * k for k in range(4)][i32(3)]": 9,
            "n = 3; sum(k * n for k in TABLE)": 42,
            "(lambda k: k + 1)(2)": 3,
            "isinstance(settings.n, int)": True,
            "(1024).bit_length()": 11,
        },
        helpers=CAPTURED,
    )


@pytest.mark.parametrize("expression", ["int(f32(1))", "float(tid)", "bool(tid)"])
def test_python_conversions_take_constants_only(expression):
    assert_refused(errors.NotSupported, f"x = {expression}")


@pytest.mark.parametrize(
    "expression",
    [
        "math.sqrt(f32(2))",
        "math.sqrt(-1.0)",
        "CONFIG['absent']",
        "CONFIG[tid]",
        "settings.absent",
        "f32(1) + 'text'",
        "f32(1) + None",
        "f32(1) * 1j",
        "f32(1) + CONFIG",
        "len(tid)",
        "table + 1",
        "[tid + k for k in range(4)]",
        "(lambda: tid)()",
        "(y := tid)",
    ],
)
def test_other_python_is_refused_at_its_line(expression):
    assert_refused(errors.PyptoProError, f"x = {expression}", CAPTURED)
