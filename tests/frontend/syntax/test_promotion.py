"""Where types come from, and how operators combine them."""

import itertools

import numpy as np
import pytest

from simtemu import errors
from tests.support import STORAGE, run_outer
from tests.support.snippets import assert_refused, assert_types, assert_values, sample

FLOATS = ["FP16", "BF16", "FP32"]


def test_the_type_check_tells_all_types_apart():
    for actual, claimed in itertools.permutations(STORAGE, 2):
        with pytest.raises(pytest.fail.Exception):
            assert_types({sample(actual): claimed})


def test_literals_and_captured_numbers():
    assert_types(
        {
            "1": "INT64",
            "-2**63": "INT64",
            "2**63 - 1": "INT64",
            "9223372036854775808": "UINT64",
            "0xFFFFFFFFFFFFFFFF": "UINT64",
            "COUNT": "INT64",
            "HUGE": "UINT64",
            "1.0": "FP32",
            "SCALE": "FP32",
            "float('inf')": "FP32",
            "float('nan')": "FP32",
            "True": "BOOL",
            "ENABLED": "BOOL",
        },
        helpers="COUNT, HUGE, SCALE, ENABLED = 3, 2**63, 0.5, False",
    )


@pytest.mark.parametrize("literal", ["18446744073709551616", "-9223372036854775809", "1e39", "-3.5e38"])
def test_a_literal_must_fit(literal):
    assert_refused(errors.OutOfRange, f"x = f32(1) + {literal}")


def test_tests_are_bool():
    tests = [
        "i32(1) < 2",
        "f16(1) != f32(1)",
        "not i32(1)",
        "i32(1) and f32(1)",
        "u8(1) or u8(2)",
        "tid in (1, 2)",
    ]
    assert_types(dict.fromkeys(tests, "BOOL"))


def test_built_in_values():
    names = ("thread_idx", "block_idx", "block_dim", "grid_dim")
    assert_types({f"pl.simt.{name}().{axis}": "UINT32" for name in names for axis in "xyz"})
    assert_types(
        {
            "pl.simt.linear_thread_idx()": "UINT32",
            "pl.simt.warp_size()": "INT32",
            "table[0, 0]": "INT32",
            "table.shape[0]": "INT64",
            "last = 0\nfor i in pl.range(u32(1), u32(3), u32(1)):\n    last = i\nlast": "INT64",
        }
    )


def common_type(left, right):
    left, right = (name.replace("BOOL", "INT64") for name in (left, right))
    if (left in FLOATS) != (right in FLOATS):
        return "FP32"
    return max(left, right, key=lambda name: STORAGE[name](0).itemsize)


@pytest.mark.parametrize("left", STORAGE)
def test_one_rule_serves_every_operator(left):
    spellings = itertools.cycle(
        ["{} + {}", "{} - {}", "{} * {}", "{} // {}", "{} % {}", "min({}, {})", "max({}, {})"]
    )
    bitwise = itertools.cycle(["{} & {}", "{} | {}", "{} ^ {}", "{} << {}", "{} >> {}"])
    expected = {}
    for right in STORAGE:
        operands, common = (sample(left), sample(right)), common_type(left, right)
        expected[next(spellings).format(*operands)] = common
        expected["{} / {}".format(*operands)] = common if common in FLOATS else "FP32"
        if common not in FLOATS:
            expected[next(bitwise).format(*operands)] = common
    assert_types(expected)


def test_literals_do_not_adapt_to_the_other_operand():
    assert_types(
        {
            "u32(1) + 1": "INT64",
            "u32(1) * 2654435761": "INT64",
            "u32(1) << 3": "INT64",
            "u64(1) + 1": "UINT64",
            "1 + u64(1)": "INT64",
            "f16(1) * 2.0": "FP32",
            "f16(1) * 2": "FP32",
            "flag(1) & True": "INT64",
        }
    )
    assert_values(
        {
            "u32(2**32 - 1) + 1": 2**32,
            "u32(0) - 1": -1,
            "u32(0) - 1 < 0": True,
            "u32(3) * 2654435761": 3 * 2654435761,
            "u32(2**31) << 3": 2**34,
            "(tid - 1 < 0) == (tid == 0)": True,
            "u64(2**63) + 1 > 0": True,
            "1 + u64(2**63) > 0": False,
            "f16(60000) * 2": 120000.0,
            "f16(2048) + 1.0": 2049.0,
        }
    )


def test_at_equal_width_the_left_operand_decides():
    assert_values(
        {
            "u32(2**32 - 1) + u32(2)": 1,
            "u32(0) + i32(-1)": 2**32 - 1,
            "i32(0) + u32(2**32 - 1)": -1,
            "i32(-1) < u32(1)": True,
            "u32(1) > i32(-1)": False,
            "i64(-1) < u64(1)": True,
            "u64(1) > i64(-1)": False,
            "u64(5) > -1": False,
            "i8(1) + u8(200)": -55,
            "u8(1) + i8(-56)": 201,
            "i16(-1) + u32(0)": 2**32 - 1,
            "u32(2**32 - 1) + i64(1)": 2**32,
            "min(i32(-1), u32(1))": -1,
            "min(u32(1), i32(-1))": 1,
        }
    )


def test_an_integer_beside_a_float_is_rounded_to_fp32():
    assert_values(
        {
            "i32(2**24 + 1) + f32(1)": 2.0**24,
            "i64(2**24 + 1) > f32(2**24)": False,
            "i64(2**24 + 1) == f32(2**24)": True,
            "i32(2**24 + 1) / i32(3)": 2.0**24 / 3,
            "i32(7) / 2": 3.5,
            "u64(2**64 - 1) * 1.0": 2.0**64,
            "u32(2**32 - 1) * 1.0": 2.0**32,
            "i64(2**60 + 2**36 + 1) * 1.0": 2.0**60 + 2.0**37,
            "i32(2049) + f16(0)": 2049.0,
            "flag(1) * 2.5": 2.5,
        }
    )


def test_16_bit_floats():
    assert_values(
        {
            "f16(2048) + f16(1)": 2048.0,
            "f16(2048) + f16(1) + f16(1)": 2048.0,
            "f16(2048) + f32(1)": 2049.0,
            "f16(60000) + f16(60000)": float("inf"),
            "bf16(256) + bf16(1)": 256.0,
            "f16(0) + bf16(2**20)": float("inf"),
            "bf16(0) + f16(257)": 256.0,
            "bf16(-256) + f16(257)": 0.0,
            "f16(257) - bf16(256)": 1.0,
            "bf16(256) == f16(257)": True,
            "f16(257) == bf16(256)": False,
        }
    )


def test_bools_count_as_int64():
    assert_values(
        {"flag(1) + flag(1)": 2, "flag(0) - flag(1)": -1, "flag(1) & flag(1)": 1, "flag(1) << 40": 2**40}
    )


@pytest.mark.parametrize("name", ["get_block_idx", "get_block_num"])
def test_the_outer_kernel_counts_blocks_in_int64(name):
    with pytest.raises(errors.InvalidShape, match="a scalar of INT64 "):
        run_outer(f"pl.{name}().x", out=np.zeros(1, np.int32))
