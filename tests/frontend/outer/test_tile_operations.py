"""Elementwise operations on tiles, and the ones that are refused by name."""

import numpy as np
import pytest

import simtemu
import simtemu.language as pl
from simtemu import errors
from tests.support import STORAGE, bits_of
from tests.support.numerics import cast_cases as cases
from tests.support.outer import assert_faults, assert_refused, counting, run


def results(calls, a, b, name):
    """The tile `out` after each call on the tiles `a` and `b`. `s` is a run-time 3."""
    out = np.zeros((len(calls), 2, 32), a.dtype)
    lines = [
        f"{tile} = tile_at({512 * k}, 2, 32, pl.DT_{name})" for k, tile in enumerate(["a", "b", "out", "tmp"])
    ]
    lines += ["pl.load(a, first, [0, 0])", "pl.load(b, second, [0, 0])"]
    for row, call in enumerate(calls):
        lines += [f"pl.{call}", f"pl.store(every, out, [{row}, 0, 0])"]
    run("\n".join(lines), first=a, second=b, every=out, s=np.int32(3))
    return dict(zip(calls, out, strict=True))


def assert_results(expected, a, b, name):
    for call, actual in results(expected, a, b, name).items():
        np.testing.assert_array_equal(bits_of(actual), bits_of(expected[call].astype(a.dtype)), call)


def operands(name):
    random = np.random.default_rng(0)
    if "INT" in name:
        limits = np.iinfo(STORAGE[name])
        return random.integers(limits.min, limits.max, (2, 2, 32), STORAGE[name], endpoint=True)
    return random.normal(0, 10, (2, 2, 32)).astype(STORAGE[name])


@pytest.mark.parametrize("name", ["FP32", "FP16", "BF16", "UINT8", "INT32"])
def test_arithmetic(name):
    a, b = operands(name)
    three, tenth = STORAGE[name](3), STORAGE[name](0.1)
    expected = {
        "add(out, a, b)": a + b,
        "sub(out, a, b)": a - b,
        "mul(out, a, b)": a * b,
        "maximum(out, a, b)": np.maximum(a, b),
        "minimum(out, a, s)": np.minimum(a, three),
        "expands(out, s)": np.full_like(a, 3),
    }
    if "INT" not in name:
        expected |= {"muls(out, a, 0.1)": a * tenth}
    if name in ("FP32", "INT32"):
        expected |= {"adds(out, a, s)": a + three, "subs(out, a, 3)": a - three, "mul(out, a, 3)": a * three}
        expected |= {"maxs(out, a, 3)": np.maximum(a, three), "mins(out, a, s)": np.minimum(a, three)}
        expected |= {"neg(out, a)": -a, "abs(out, a)": abs(a), "relu(out, a)": np.maximum(a, 0)}
    assert_results(expected, a, b, name)


@pytest.mark.parametrize("name", ["INT16", "UINT32"])
def test_integer_division_truncates_and_bits(name):
    a, b = operands(name)
    b = b % 15 + 1
    expected = {
        "div(out, a, b)": (a - np.fmod(a, b)) // b,
        "divs(out, a, s)": (a - np.fmod(a, 3)) // 3,
        "rem(out, a, b)": np.fmod(a, b),
        "and_(out, a, b)": a & b,
        "or_(out, a, b)": a | b,
        "xor(out, a, b, tmp)": a ^ b,
        "not_(out, a)": ~a,
        "shl(out, a, b)": a << b,
        "shr(out, a, b)": a >> b,
        "ands(out, a, 3)": a & 3,
        "ors(out, a, s)": a | 3,
        "xors(out, a, 3, tmp)": a ^ 3,
        "shls(out, a, 3)": a << 3,
        "shrs(out, a, s)": a >> 3,
    }
    assert_results(expected, a, b, name)


def test_negating_bf16():
    a, b = operands("BF16")
    assert_results({"neg(out, a)": -a}, a, b, "BF16")


@pytest.mark.parametrize("name", ["INT16", "INT32"])
def test_an_integer_reciprocal_truncates(name):
    a = np.r_[-32:0, 1:33].reshape(2, 32).astype(STORAGE[name])
    assert_results({"recip(out, a)": np.trunc(1 / a)}, a, a, name)


@pytest.mark.parametrize("name", ["FP32", "BF16"])
def test_maximum_and_minimum_pass_nan_on(name):
    a, b = operands(name)
    a[0, :5], b[0, 3:9] = np.nan, np.nan
    actual = results(["maximum(out, a, b)", "minimum(out, a, b)", "neg(out, a)"], a, b, name)
    a, b = np.float32([a, b])
    np.testing.assert_array_equal(np.float32(list(actual.values())), [np.maximum(a, b), np.minimum(a, b), -a])


def test_fused_operations():
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 2, 32)).astype(np.float32)
    expected = {  # Each call finds the last one's result in `out`.
        "add_relu(out, a, b)": (out := np.maximum(a + b, 0)),
        "axpy(out, a, s)": (out := 3 * a + out),
        "mul_add_dst(out, a, b)": (out := a * b + out),
        "fused_mul_add(out, a, b)": (out := a * out + b),
        "fused_mul_add_relu(out, a, b)": (out := np.maximum(a * out + b, 0)),
        "addc(out, a, b, out)": a + b + out,
        "sub_relu(out, a, b)": np.maximum(a - b, 0),
    }
    assert_results(expected, a, b, "FP32")


def test_an_operation_followed_by_a_cast():
    x, out = np.float32([[1.25, -1.25] * 4, [2, 0.5] * 4]), np.zeros((3, 8), np.int32)
    body = """
    a, b, wholes = tile_at(0, 1, 8, pl.DT_FP32), tile_at(32, 1, 8, pl.DT_FP32), tile_at(64, 3, 8)
    pl.load(tile_at(0, 2, 8, pl.DT_FP32), x, [0, 0])
    pl.add_relu_cast(wholes[0:1, :], a, b, target_type=pl.DT_INT32, mode=pl.RoundMode.CAST_CEIL)
    pl.sub_relu_cast(wholes[1:2, :], b, a, target_type=pl.DT_INT32, mode=pl.RoundMode.CAST_FLOOR)
    pl.mul_cast(wholes[2:3, :], a, b, target_type=pl.DT_INT32, mode=pl.RoundMode.CAST_ROUND)
    pl.store(out, wholes, [0, 0])
    """
    run(body, x=x, out=out)
    assert out.tolist() == [[4, 0] * 4, [0, 1] * 4, [3, -1] * 4]


def test_comparisons_make_masks_for_select():
    a, b = np.random.default_rng(0).integers(0, 3, (2, 3, 72)).astype(np.float32)
    tests = {"eq(mask, a, b)": a == b, "ne(mask, a, 1.0)": a != 1, "lt(mask, a, b)": a < b}
    tests |= {"le(mask, a, b)": a <= b, "gt(mask, a, 1)": a > 1, "ge(mask, a, b)": a >= b}
    lines = [
        f"{tile} = tile_at({1024 * k}, 3, 72, pl.DT_FP32)" for k, tile in enumerate(["a", "b", "c", "tmp"])
    ]
    lines += [
        "mask = tile_at(4096, 3, 32, pl.DT_UINT8)",
        "pl.load(a, first, [0, 0])",
        "pl.load(b, second, [0, 0])",
    ]
    for row, test in enumerate(tests):
        lines += [f"pl.{test}", "pl.select(c, mask, a, -1.0, tmp)", f"pl.store(out, c, [{row}, 0, 0])"]
    out = np.zeros((6, 3, 72), np.float32)
    run("\n".join(lines), first=a, second=b, out=out)
    np.testing.assert_array_equal(out, np.where(list(tests.values()), a, -1))


@pytest.mark.parametrize(("name", "ulps"), [("FP32", 1), ("FP16", 0)])
def test_float_functions(name, ulps):
    a, b = operands(name)
    a = abs(a) / 4
    x = a.astype(np.float64)
    expected = {
        "div(out, a, b)": x / b,
        "rem(out, b, a)": np.fmod(b, x),
        "exp(out, a)": np.exp(x),
        "log(out, a)": np.log(x),
        "sqrt(out, a)": np.sqrt(x),
        "rsqrt(out, a)": x**-0.5,
        "recip(out, a)": 1 / x,
    }
    for call, actual in results(expected, a, b, name).items():
        np.testing.assert_array_max_ulp(actual, expected[call].astype(a.dtype), ulps)


def test_an_operation_covers_the_valid_shape_of_its_result():
    x = counting(4, 8)
    wanted = x.copy()
    wanted[:2, :3] *= 2
    body = """
    t, same = tile_at(0, 4, 8), tile_at(0, 4, 8)
    pl.load(t, x, [0, 0])
    pl.set_validshape(same, [n, 3])
    pl.add(same, t, t)
    pl.store(x, t, [0, 0])
    """
    run(body, x=x, n=np.int64(2))
    np.testing.assert_array_equal(x, wanted)


@pytest.mark.parametrize(
    ("source", "target", "mode"),
    [
        ("FP32", "INT32", None),
        ("FP32", "FP16", None),
        ("FP32", "BF16", "RINT"),
        ("FP16", "FP32", None),
        ("INT32", "FP32", "FLOOR"),
        ("FP16", "INT8", "TRUNC"),
    ],
)
def test_cast_defaults_to_ties_away_and_may_overlap(source, target, mode):
    x = np.resize([2.5, -2.5, 0.5, 2049, -2051, 100.25, 2**24 + 3 if source == "INT32" else 7], (2, 128))
    x, out = (x % 120 if target == "INT8" else x).astype(STORAGE[source]), np.zeros((2, 128), STORAGE[target])
    body = f"""
    a, b = tile_at(0, 2, 128, pl.DT_{source}), tile_at(0, 2, 128, pl.DT_{target})
    pl.load(a, x, [0, 0])
    pl.cast(b, a{f", mode=pl.RoundMode.CAST_{mode}" if mode else ""})
    pl.store(out, b, [0, 0])
    """
    run(body, x=x, out=out)
    np.testing.assert_array_equal(
        bits_of(out).ravel(), cases.exact(source, target, mode or "ROUND", bits_of(x).ravel())
    )


@pytest.mark.parametrize(
    "snippet",
    [
        "pl.add(t, t, tile_at(256, 4, 8, pl.DT_FP32))",
        "pl.add(t, t, x)",
        "pl.add(t, t)",
        "pl.exp(t, t)",
        "f = tile_at(256, 4, 8, pl.DT_FP32)\npl.and_(f, f, f)",
        "y = t * 2",
    ],
)
def test_bad_operands(snippet):
    assert_refused(errors.PyptoProError, snippet)


@pytest.mark.parametrize("call", ["add(t, t, tile_at(256, 1, 8))", "cast(t, tile_at(256, 2, 8, pl.DT_FP32))"])
def test_a_smaller_operand_is_not_broadcast(call):
    with pytest.warns(simtemu.PortabilityWarning, match="share a shape"):
        assert_faults("out-of-bounds", f"pl.{call}")


def test_a_larger_operand_draws_a_warning():
    with pytest.warns(simtemu.PortabilityWarning, match=r"`wide` is \[8, 8\] and `t` is \[4, 8\]"):
        run("t, wide = tile_at(0, 4, 8), tile_at(256, 8, 8)\npl.add(t, t, wide)")


NOT_EMULATED = "img2col Img2ColConfig"


def test_what_is_not_emulated_is_refused_by_name():
    for name in NOT_EMULATED.split():
        with pytest.raises(errors.NotSupported) as caught:
            run(f"t = tile_at(0, 4, 8)\npl.{name}(t, t, t)")
        assert name.split(".")[0] in caught.value.message


@pytest.mark.parametrize(
    ("snippet", "name"),
    [
        (
            "pl.make_tile(pl.TileType(shape=[4, 8], dtype=pl.DT_FP32, layout=pl.FRACTAL_Z), addr=0)",
            "FRACTAL_Z",
        ),
        ("pl.store(x, t, [0, 0], scale=2.0)", "scale"),
        ("pl.move(t, t, acc_to_vec_mode=1)", "acc_to_vec_mode"),
    ],
)
def test_so_are_convolution_layouts_and_the_fixpipes_keywords_off_their_routes(snippet, name):
    assert_refused(errors.NotSupported, snippet, match=f"^[^\\n]*{name}")


def test_the_cubes_enumerations_still_import():
    assert {"AccPhase", "STPhase", "AccToVecMode", "ReluPreMode", "CrossCoreSyncMode"} <= set(dir(pl))
