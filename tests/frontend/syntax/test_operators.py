"""What each operator computes, and the wider values that the device's C++ carries between operators."""

import itertools
import math

import numpy as np
import pytest

from simtemu import errors
from tests.support import STORAGE, run
from tests.support.snippets import assert_refused, assert_types, assert_values

INF, NAN = math.inf, math.nan


def test_float_arithmetic_is_plain_ieee():
    assert_values(
        {
            "f32(1 + 2**-12) * f32(1 + 2**-12) - f32(1 + 2**-11)": 0.0,  # A fused multiply-add gives 2^-24.
            "f32(2**24) + f32(1) + f32(1)": 2.0**24,
            "f32(2**-126) / 4.0": 2.0**-128,
            "f32(2**-149) + f32(2**-149)": 2.0**-148,
            "f32(5) / 3.0": 5 / 3,
            "f32(-1) / f32(0)": -INF,
            "f32(0) / f32(0)": NAN,
            "i32(1) / i32(0)": INF,
            "f32(inf) * 0.0": NAN,
            "f32(-0.0) + 0.0": 0.0,
            "-f32(0)": -0.0,
            "-f16(0)": -0.0,
            "f32(nan) == f32(nan)": False,
            "f32(nan) != f32(nan)": True,
            "not f32(nan) < 1.0": True,
        }
    )


@pytest.mark.parametrize("name", [name for name in STORAGE if "INT" in name])
def test_integer_operators_against_python(name):
    limits = np.iinfo(STORAGE[name])
    values = [0, 1, 2, 3, 7, limits.max - 1, limits.max] + ([-1, -2, -7, limits.min] if limits.min else [])
    pairs = list(itertools.product(values, repeat=2))
    expressions = ["a + b", "a - b", "a * b", "a & b", "a | b", "a ^ b", "a // b", "a % b", "-a", "~a"]
    expressions += [
        "a // 3",
        "a % 3",
        "a // 4",
        "a % 4",
        "a >> 1",
        "min(a, b)",
        "max(a, b)",
        "a < b",
        "a >= b",
    ]
    out = np.zeros((len(expressions), len(pairs)), STORAGE[name])
    lines = [
        "a, b = x[tid, 0], x[tid, 1]",
        *(f"out[{row}, tid] = {text}" for row, text in enumerate(expressions)),
    ]
    run("\n".join(lines), block=len(pairs), x=np.array(pairs, STORAGE[name]), out=out)

    def wanted(text, a, b):
        by_zero = {"a // b": -1, "a % b": a}
        exact = by_zero[text] if b == 0 and text in by_zero else eval(text)
        return (exact - limits.min) % 2**limits.bits + limits.min

    for text, row in zip(expressions, out, strict=True):
        assert row.tolist() == [wanted(text, a, b) for a, b in pairs], text


def test_integer_division_floors():
    assert_values(
        {
            "i32(-7) // 2": -4,
            "i32(-7) % 2": 1,
            "i32(7) // -2": -4,
            "i32(7) % i32(-2)": -1,
            "-7 // i64(2)": -4,
            "(tid - 33) // 64": -1,
            "(tid - 32) % 32 == tid": True,
            "u64(2**64 - 1) // 2": 2**63 - 1,
        }
    )


@pytest.mark.parametrize("name", ["FP32", "FP16", "BF16"])
def test_float_floor_division_and_remainder(name):
    values = [0.0, -0.0, 0.1, 1.0, -1.0, 2.5, -7.0, 1e-4, 6e4, -333.0, INF, -INF, NAN]
    x = np.array(list(itertools.product(values, repeat=2)), STORAGE[name])
    out = np.zeros_like(x)
    run("a, b = x[tid, 0], x[tid, 1]\nout[tid, 0] = a // b\nout[tid, 1] = a % b", block=len(x), x=x, out=out)
    a, b = x.astype(np.float32).T
    with np.errstate(all="ignore"):
        wanted = np.where(b == 0, np.float32(NAN), [a // b, a % b]).T.astype(x.dtype)
    assert list(map(repr, out.astype(float).flat)) == list(map(repr, wanted.astype(float).flat))


def test_undefined_arithmetic_has_fixed_results():
    assert_values(
        {
            "i32(2**31 - 1) + i32(1)": -(2**31),
            "i32(2**31 - 1) + i32(1) > i32(2**31 - 1)": False,
            "i32(-2**31) // i32(-1)": -(2**31),
            "i64(-2**63) // i64(-1)": -(2**63),
            "i64(-2**63) // -1": -(2**63),
            "i64(-2**63) % i64(-1)": 0,
            "i32(5) // i32(0)": -1,
            "u32(5) // u32(0)": 2**32 - 1,
            "i64(-5) % i64(0)": -5,
            "i32(1) << i32(32)": 0,
            "i32(1) << i32(-1)": 0,
            "i64(1) << i64(64)": 0,
            "i64(1) << i64(2**32)": 0,
            "i32(-8) >> i32(32)": -1,
            "i32(-8) >> i32(-1)": -1,
            "u32(2**31) >> u32(32)": 0,
        }
    )


def test_shifts_and_unary_operators():
    assert_types({"-u8(1)": "UINT8", "~i16(1)": "INT16", "+bf16(1)": "BF16", "-f16(1)": "FP16"})
    assert_types({"-flag(1)": "INT64", "~flag(1)": "INT64", "abs(i8(1))": "INT8", "abs(f16(1))": "FP16"})
    assert_values(
        {
            "i32(-8) >> i32(1)": -4,
            "u32(2**31) >> u32(1)": 2**30,
            "u32(2**31) >> i32(31)": 1,
            "u64(2**63) >> 63": 1,
            "u32(2**31) << u32(1)": 0,
            "-u32(1)": 2**32 - 1,
            "~u32(0)": 2**32 - 1,
            "+i32(-3)": -3,
            "-flag(1)": -1,
            "~flag(1)": -2,
            "~True": -2,
        }
    )


@pytest.mark.parametrize(
    "expression", ["f32(1) & 1", "1 | f16(1)", "f32(1) ^ f32(1)", "i32(1) << 1.0", "~f32(1)"]
)
def test_bitwise_operators_refuse_floats(expression):
    assert_refused(errors.PyptoProError, f"x = {expression}")


@pytest.mark.parametrize("expression", ["f32(2) ** 2", "2 ** tid", "0 <= tid < 8", "1 < 2 < 3"])
def test_powers_and_chained_comparisons_are_refused(expression):
    assert_refused(errors.NotSupported, f"x = {expression}")


def test_logic_gives_bool_and_any_scalar_has_a_truth_value():
    assert_values(
        {
            "i32(5) and i32(7)": 1,
            "i32(0) or f32(2.5)": 1,
            "i32(0) or f32(0) or u8(0)": 0,
            "True and i32(7)": 1,
            "i32(7) and 2": 1,
            "not f32(nan)": False,
            "not f16(nan)": False,
            "not f32(-0.0)": True,
            "not bf16(-0.0)": True,
            "not f32(2**-149)": False,
            "not i64(2**32)": False,
            "1 if f16(0.25) else 2": 1,
            "False and missing": False,
            "True or missing": True,
            "i32(1) and False and missing": False,
        }
    )


COUNTED = """
@pl.vector_function(mode="simt")
def note(log, digit):
    tid = pl.simt.linear_thread_idx()
    log[tid] = log[tid] * 10 + digit
    return digit
"""


@pytest.mark.parametrize(
    ("statement", "calls"),
    [
        ("x = note(log, 1) > 5 and note(log, 2) > 0 or note(log, 3) > 0 or note(log, 4) > 0", [1234, 1234]),
        ("x = note(log, 1) if tid == 0 else note(log, 2)", [1, 2]),
        ("out[note(log, 1), tid] += note(log, 2)", [12, 12]),
        ("x = note(log, 1) - note(log, 2) * note(log, 3) in (4, 5, 6)", [123, 123]),
    ],
    ids=["no short circuit", "one arm", "subscript once", "left to right"],
)
def test_what_is_evaluated(statement, calls):
    log = np.zeros(2, np.int64)
    run(statement, block=2, helpers=COUNTED, log=log, out=np.zeros((2, 2), np.int64))
    assert log.tolist() == calls


def test_a_load_is_not_moved_past_a_later_store():
    log, out = np.array([7, 8]), np.zeros(2, np.int64)
    run("out[tid] = log[tid] + note(log, 1)", block=2, helpers=COUNTED, log=log, out=out)
    assert out.tolist() == [8, 9]


def test_membership():
    assert_values(
        {
            "i32(2) in (1, 2)": True,
            "i32(3) in [1, 2]": False,
            "i32(3) not in PRIMES": False,
            "f32(0.5) in (i32(1), 0.5)": True,
            "3 in PRIMES": True,
            "pl.DT_FP16 in (pl.DT_BF16, pl.DT_FP16)": True,
            "tid in pl.range(32)": True,
            "i32(4) in pl.range(4)": False,
            "i32(-1) in pl.range(4)": False,
            "i32(7) in pl.range(1, 10, 3)": True,
            "i32(6) in pl.range(1, 10, i32(3))": False,
            "i32(-2) not in pl.range(1, 10, 3)": True,
        },
        helpers="PRIMES = [2, 3, 5]",
    )


def test_conditional_expressions():
    assert_values(
        {"f32(1) if flag(0) else 2.0": 2.0, "i32(1) if True else missing": 1, "missing if 0 else 0.5": 0.5}
    )
    assert_refused(errors.PyptoProError, "x = f32(1) if flag(1) else 0")


def test_augmented_assignment_may_change_the_type():
    assert_types(
        {
            "x = u32(1); x += 1; x": "INT64",
            "x = i32(1); x /= i32(2); x": "FP32",
            "x = f16(1); x *= 2; x": "FP32",
        }
    )
    steps = (
        "x = i64(7); x += 5; x -= 1; x *= 6; x //= 4; x %= 9; x <<= 4; x >>= 1; x |= 3; x &= 30; x ^= 1; x"
    )
    assert_values({steps: 27})


def test_min_max_and_abs():
    assert_values(
        {
            "min(i32(3), 2.5)": 2.5,
            "max(u32(0) - 1, 0)": 0,
            "max(3, 4)": 4,
            "min(f32(nan), f32(1))": 1.0,
            "max(f32(1), f32(nan))": 1.0,
            "max(f16(nan), f16(-1))": -1.0,
            "abs(i32(-3))": 3,
            "abs(f32(-0.0))": 0.0,
            "abs(bf16(-2))": 2.0,
        }
    )
    assert_refused(errors.PyptoProError, "x = min(i32(1), i32(2), i32(3))")


def test_narrow_integers_are_carried_in_32_bits():
    total = "a = i8(100); s = a + a; "
    assert_types({total + "s": "INT8"})
    assert_values(
        {
            total + "s": 200,
            total + "s > a": True,
            total + "s + 1": 201,
            total + "s * s": 40000,
            total + "s * 1.0": 200.0,
            total + "s + i16(0)": 200,
            total + "u8(0) + s": 200,
            "u8(1) - u8(2)": -1,
            "u8(1) - u8(2) < u8(0)": True,
            "~u8(0)": -1,
            "-i8(-128)": 128,
            "u8(255) << u8(8)": 0xFF00,
            "u16(65535) * u16(65535)": -131071,
            "not u8(128) + u8(128)": False,
        }
    )


def test_where_a_carried_value_is_cut_back():
    total = "a = i8(100); s = a + a; "
    assert_values(
        {
            total + "if flag(0):\n    s = a\ns": -56,
            total + "s if flag(1) else a": -56,
            total + "for _ in pl.range(i32(1)):\n    s = s + i8(0)\ns": -56,
            total + "widen(s)": -56,
            total + "double(a)": -56,
            total + "(s, a)[i32(0)]": -56,
            total + "max(s, a)": 100,
            total + "s // i8(2)": -28,
            total + "s % i8(3)": 1,
            total + "pl.simt.cast(s, pl.DT_INT32)": -56,
            total + "(s, a)[0]": 200,
            total + "inlined(s)": 201,
            total + "if flag(1):\n    a = i8(0)\ns": 200,
            "(u8(200) + u8(200)) // u8(2)": 200,
        },
        helpers="""
        @pl.vector_function(mode="simt")
        def widen(value):
            return value + 0

        @pl.vector_function(mode="simt")
        def double(value):
            return value + value

        def inlined(value):
            return value + 1
        """,
    )


def test_a_small_literal_is_shifted_in_32_bits():
    assert_types({"1 << i64(3)": "INT64"})
    assert_values(
        {
            "1 << i64(31)": -(2**31),
            "1 << u32(31)": -(2**31),
            "1 << i64(32)": 0,
            "(1 << i64(31)) - 1": 2**31 - 1,
            "(1 << i64(30)) * 4": 0,
            "(1 << i64(30)) * i64(4)": 2**32,
            "one = 1; one << i64(40)": 0,
            "2147483648 << i64(1)": 2**32,
            "1 << 40": 2**40,
            "pl.simt.cast(1, pl.DT_INT64) << i64(40)": 2**40,
        }
    )
