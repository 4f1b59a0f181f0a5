"""Unusual but legal ways in which kernels reach the Python around them."""

from tests.support.snippets import assert_values

SURROUNDINGS = """
import collections
import enum

import numpy as np
from simtemu.language import DT_INT32, RoundMode, simt

class Operation(enum.IntEnum):
    ADD = 1
    SUB = 2

class Sizes:
    ROWS = 4

OPERATION, NAME, ABSENT = Operation.SUB, "add", None
PAIR = collections.namedtuple("Pair", "whole real")(1, 2.5)
FUNCTIONS = {"abs": pl.simt.abs}
THREE, HALF = np.int64(3), np.float32(0.5)

def apply(function, value):
    return function(value)

def scaled(value, *, by=2):
    return value * by

@pl.vector_function(mode="simt")
def python_annotations(whole: int, real: float, choice: bool) -> float:
    return real

@pl.vector_function(mode="simt")
def quoted(tensor: pl.Tensor, column: "pl.DT_INT32") -> "pl.DT_INT32":
    return tensor[0, column]
"""


def test_compile_time_choices():
    tests = ["OPERATION == Operation.SUB", "NAME in ('add', 'sub')", "ABSENT is None", "table is not None"]
    tests += ["table.dtype == DT_INT32", "table.shape == (4, 8)"]
    assert_values({f"1 if {test} else missing": 1 for test in tests}, SURROUNDINGS)


def test_captured_values_and_functions():
    assert_values(
        {
            "simt.cast(f32(2.5), DT_INT32, mode=RoundMode.CAST_CEIL)": 3,
            "i32(1) + OPERATION + Sizes.ROWS + THREE": 10,
            "PAIR.whole + PAIR[1] + HALF": 4.0,
            "np.iinfo(np.int16).max": 32767,
            "FUNCTIONS['abs'](i32(-2))": 2,
            "apply(pl.simt.abs, i32(-2))": 2,
            "scaled(i32(5), by=3)": 15,
            "python_annotations(1, 2.0, True)": 2.0,
            "quoted(table, 3)": 3,
            "((1, 2) + (3,))[i32(2)] + [1, 2, 3][1:][0] + [1, 2, 3][-1]": 8,
        },
        SURROUNDINGS,
    )
