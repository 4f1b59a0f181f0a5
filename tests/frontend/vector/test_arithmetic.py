"""Masks, fills, arithmetic, reductions and rearrangement in vector functions."""

import operator
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from tests.support.registers.lanes import (
    EVERY_FLAG,
    SOME_FLAGS,
    canonical,
    exact,
    expected_extreme,
    expected_lanes,
    larger,
    quotient,
    samples,
    smaller,
)
from tests.support.registers.vector_functions import NAMES, check, evaluate, spread

OTHER_FLAGS = np.roll(SOME_FLAGS, 7)
MASKS = {"m": SOME_FLAGS, "n": OTHER_FLAGS, "none": ~EVERY_FLAG}
RELATIONS = ("eq", "ne", "lt", "le", "gt", "ge")


def operands(dtype):
    return {name: samples(dtype, seed) for seed, name in enumerate("abc")}


def lanewise(formulas, registers):
    return {
        text: expected_lanes(formula, SOME_FLAGS, *registers.values()) for text, formula in formulas.items()
    }


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, np.int8, np.uint16, np.int64])
def test_what_every_number_has(dtype):
    registers = operands(dtype)
    a, b, size = registers["a"], registers["b"], np.dtype(dtype).itemsize
    b[20] = a[20]
    formulas = {
        "vf.add(a, b, m, mode=pl.MergeMode.ZEROING)": lambda a, b, c: a + b,
        "vf.sub(a, b, m)": lambda a, b, c: a - b,
        "vf.max(a, b, m)": lambda a, b, c: larger(a, b),
        "vf.mins(a, 2, m)": lambda a, b, c: smaller(a, np.full_like(a, 2)),
        f"vf.full(7, m, dtype=pl.DT_{NAMES[a.dtype]})": lambda a, b, c: np.full_like(a, 7),
        "vf.full(a, m, pos=pl.DuplicatePos.HIGHEST)": lambda a, b, c: np.full_like(a, a[-1]),
    }
    cases = lanewise(formulas, registers)
    cases["vf.select(a, b, m)"] = np.where(SOME_FLAGS[::size], a, b)
    cases["vf.le(a, b, m)"] = spread((exact(a) <= exact(b)) & SOME_FLAGS[::size], size)
    cases[f"vf.arange(100, dtype=pl.DT_{NAMES[a.dtype]})"] = (100 + np.arange(len(a))).astype(dtype)
    check(cases, registers | MASKS)


def fused(a, b, c):
    finite = np.isfinite(a * b + c) & (a * b + c != 0)
    sums = (
        float(Fraction(x) * Fraction(y) + Fraction(z))
        for x, y, z in zip(a[finite], b[finite], c[finite], strict=True)
    )
    result = a * b + c
    result[finite] = list(sums)
    return result


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_floats(dtype):
    formulas = {
        "vf.mul(a, b, m)": lambda a, b, c: a * b,
        "vf.div(a, b, m, precision=True)": lambda a, b, c: a / b,
        "vf.muls(a, 0.1, m)": lambda a, b, c: a * float(dtype(0.1)),
        "vf.adds(a, -3, m)": lambda a, b, c: a - 3,
        "vf.subs(a, 0.5, m)": lambda a, b, c: a - 0.5,
        "vf.min(a, b, m)": lambda a, b, c: smaller(a, b),
        "vf.maxs(a, -0.0, m)": lambda a, b, c: larger(a, np.full_like(a, -0.0)),
        "vf.abs(a, m)": lambda a, b, c: abs(a),
        "vf.neg(a, m)": lambda a, b, c: -a,
        "vf.relu(a, m)": lambda a, b, c: larger(a, np.zeros_like(a)),
        "vf.abs_sub(a, b, m)": lambda a, b, c: abs(a - b),
        "vf.leaky_relu(a, 0.25, m)": lambda a, b, c: np.where(a < 0, a / 4, a),
        "vf.prelu(a, b, m)": lambda a, b, c: np.where(a < 0, a * b, a),
        "vf.truncate(a, m)": lambda a, b, c: np.trunc(a),
        "vf.sqrt(a, m)": lambda a, b, c: np.sqrt(a),
        "r = c; r = vf.mul_add_dst(a, b, m)": lambda a, b, c: fused(a, b, c),
        "vf.mul_add_dst(a, b, m)": lambda a, b, c: fused(a, b, np.zeros_like(a)),
        "r = c; r = vf.mul_dst_add(a, b, m)": lambda a, b, c: fused(c, a, b),
        "vf.mul_dst_add_acc(a, b, c, m)": lambda a, b, c: fused(a, b, c),
        "r = c; r = vf.axpy(a, 3, m)": lambda a, b, c: fused(a, np.full_like(a, 3), c),
        "vf.axpy_acc(b, a, 3, m)": lambda a, b, c: fused(a, np.full_like(a, 3), b),
    }
    registers = operands(dtype)
    check(lanewise(formulas, registers), registers | MASKS)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_exponentials_are_within_an_ulp(dtype):
    registers = operands(dtype)
    a, b = registers["a"], registers["b"]
    formulas = {"exp": np.exp, "ln": np.log, "log": np.log, "log2": np.log2, "log10": np.log10}
    cases = {f"vf.{name}(a, m)": expected_lanes(formula, SOME_FLAGS, a) for name, formula in formulas.items()}
    for part, layout in enumerate(("ZERO", "ONE")):
        picked = slice(part, None, 2) if dtype is np.float16 else slice(None)
        with np.errstate(all="ignore"):
            difference = a[picked].astype(np.float32) - b[picked].astype(np.float32)
        cases[f"vf.exp_sub(a, b, m, layout=pl.CastLayout.{layout})"] = expected_lanes(
            np.exp, SOME_FLAGS, difference
        )
    for (text, expected), actual in zip(cases.items(), evaluate(list(cases), registers | MASKS), strict=True):
        signed = f"i{expected.itemsize}"
        assert abs(actual.view(signed).astype(int) - expected.view(signed)).max() <= 1, text


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
def test_words(dtype):
    registers = operands(dtype) | {"c": (np.arange(64) % 40).astype(dtype)}
    formulas = {
        "vf.mul(a, b, m)": lambda a, b, c: a * b,
        "vf.div(a, c, m)": lambda a, b, c: quotient(a, c),
        "vf.and_(a, b, m)": lambda a, b, c: a & b,
        "vf.or_(a, b, m)": lambda a, b, c: a | b,
        "vf.xor(a, b, m)": lambda a, b, c: a ^ b,
        "vf.not_(a, m)": lambda a, b, c: ~a,
        "vf.shift_left(a, c, m)": lambda a, b, c: a << c,
        "vf.shift_right(a, c, m)": lambda a, b, c: a >> c,
        "vf.shift_left(a, 5, m)": lambda a, b, c: a << 5,
        "vf.shift_right(a, 256, m)": lambda a, b, c: a >> 256,
        "r, _ = vf.mull(a, b, m)": lambda a, b, c: a * b,
        "_, r = vf.mull(a, b, m)": lambda a, b, c: a * b >> 32,
        "_, r = vf.addc(a, b, n, m)": lambda a, b, c: a + b + OTHER_FLAGS[::4],
        "_, r = vf.subc(a, b, n, m)": lambda a, b, c: a - b - 1 + OTHER_FLAGS[::4],
        "vf.mul_add_dst_acc(c, a, b, m)": lambda a, b, c: a * b + c,
    }
    if dtype is np.int32:
        formulas |= {"vf.abs(a, m)": lambda a, b, c: abs(a), "vf.neg(a, m)": lambda a, b, c: -a}
    a, b = (registers[name].view(np.uint32).astype(int) for name in "ab")
    cases = lanewise(formulas, registers)
    cases["r, _ = vf.addc(a, b, n, m)"] = spread((a + b + OTHER_FLAGS[::4] >= 2**32) & SOME_FLAGS[::4], 4)
    cases["r, _ = vf.subc(a, b, n, m)"] = spread((a - b - 1 + OTHER_FLAGS[::4] >= 0) & SOME_FLAGS[::4], 4)
    check(cases, registers | MASKS)


def test_ctrl_makes_arithmetic_saturate():
    a, b, halves = (
        samples(np.uint8, 0),
        samples(np.uint8, 1),
        np.resize(np.float16([-6e4, np.nan, 1, 6e4]), 128),
    )
    cases = {
        "vf.add(a, b, every)": (a.astype(int) + b).clip(0, 255).astype(np.uint8),
        "vf.sub(a, b, every)": (a.astype(int) - b).clip(0, 255).astype(np.uint8),
        "vf.add(halves, halves, every)": np.resize(np.float16([-65504, 0, 2, 65504]), 128),
    }
    before = (
        "pl.set_ctrl_spr(53, 53, 1)\npl.set_saturation_flag(mode=pl.SaturationFlagMode.FLOAT, enable=True)"
    )
    check(cases, {"a": a, "b": b, "halves": halves}, before=before)


def test_masks():
    a, b, m, n = samples(np.float32, 0), samples(np.float32, 1), SOME_FLAGS, OTHER_FLAGS
    cases = {f"vf.{name}(a, b, m)": spread(getattr(operator, name)(a, b) & m[::4], 4) for name in RELATIONS}
    cases |= {
        "vf.gt(a, 1.5, every)": spread(a > 1.5, 4),
        "vf.lt(a, 0, every, cmp_dtype=pl.DT_INT32)": spread(np.signbit(a), 4),
        "vf.create_mask()": spread(True, 4),
        "vf.create_mask(pattern=pl.MaskPattern.M3, dtype=pl.DT_FP16)": spread(np.arange(128) % 3 == 0, 2),
        "vf.create_mask(pl.MaskPattern.Q, pl.DT_FP4E2M1)": np.arange(256) < 64,
        "vf.create_mask(pattern=pl.MaskPattern.VL128, dtype=pl.DT_INT64)": spread(True, 8),
        "vf.create_mask(pattern=pl.MaskPattern.ALLF)": ~EVERY_FLAG,
        "vf.update_mask(pl.min(64, 5))": spread(np.arange(64) < 5, 4),
        "vf.update_mask(200, dtype=pl.DT_INT8)": np.arange(256) < 200,
        "vf.update_mask(-1, dtype=pl.DT_BF16)": spread(True, 2),
        "vf.and_(m, n, every)": m & n,
        "vf.xor(m, every, n)": ~m & n,
        "vf.not_(m, n)": ~m & n,
        "vf.select(none, every, m)": ~m,
        "r = every; r = vf.move(m, n)": m & n,
        "vf.pack(m, part=pl.PackPart.UPPER)": np.concatenate([np.zeros(128, bool), m[::2]]),
        "vf.unpack(m)": spread(m[:128], 2),
        "r, _ = vf.interleave(m, n, dtype=pl.DT_FP16)": np.hstack(
            [m.reshape(-1, 2), n.reshape(-1, 2)]
        ).ravel()[:256],
        "_, r = vf.de_interleave(m, n, dtype=pl.DT_FP32)": np.append(m, n).reshape(-1, 4)[1::2].ravel(),
    }
    check(cases, {"a": a, "b": b} | MASKS)


def test_fills_and_moves():
    a, b, on = samples(np.float32, 0), samples(np.float32, 1), SOME_FLAGS[::4]
    cases = {
        "vf.full(1.5)": np.full(64, 1.5, np.float32),
        "vf.full(100, dtype=pl.DT_FP8E4M3FN)": np.full(256, 0x6C, np.uint8),
        "vf.full(-1.5, dtype=pl.DT_FP4E2M1)": np.full(256, 0xBB, np.uint8),
        "vf.full(0xFF800000, every, dtype=pl.DT_INT32)": np.full(64, -np.inf, np.float32),
        "r = a; r = vf.full(2, m, dtype=pl.DT_FP32, mode=pl.MergeMode.MERGING)": np.where(
            on, np.float32(2), a
        ),
        "vf.full(b, every)": np.full(64, b[0]),
        "r = a; r = vf.move(b, m)": np.where(on, b, a),
        "vf.move(b)": b,
        "vf.move_merg(b, a, m)": np.where(on, a, b),
        "vf.arange(-3, pl.DT_INT16, index_order=pl.IndexOrder.DECREASE_ORDER)": np.arange(
            124, -4, -1, np.int16
        ),
        "vf.add(halves, halves, vf.create_mask(dtype=pl.DT_FP32))": np.resize(np.float16([2, 0]), 128),
    }
    check(cases, {"a": a, "b": b, "halves": np.ones(128, np.float16)} | MASKS)


def tree_sum(values, results):
    lanes = np.where(SOME_FLAGS[:: values.itemsize], values, values.dtype.type(0))
    lanes = lanes if values.dtype.kind in "iu" else lanes.astype(np.float32)
    while len(lanes) > results:
        lanes = lanes[::2] + lanes[1::2]
    return canonical(np.append(lanes, np.zeros(len(values) - results, lanes.dtype)), values.dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int16])
def test_reductions(dtype):
    a = samples(dtype, 0)
    plain = np.resize(a[12:52], len(a))
    cases = {
        "vf.reduce_sum(plain, m)": tree_sum(plain, 1),
        "vf.reduce_sum(plain, m, datablock=True, merge_mode=pl.MergeMode.ZEROING)": tree_sum(plain, 8),
        "vf.reduce_max(plain, m)": expected_extreme(plain, SOME_FLAGS, "max"),
        "vf.reduce_min(plain, m)": expected_extreme(plain, SOME_FLAGS, "min"),
        "vf.reduce_min(a, every)": expected_extreme(a, EVERY_FLAG, "min"),
        "vf.reduce_min(a, none)": expected_extreme(a, ~EVERY_FLAG, "min"),
        "vf.reduce_min(a, m, datablock=True)": expected_extreme(a, SOME_FLAGS, "min", by_block=True),
    }
    if dtype is np.float32:
        cases["vf.pair_reduce_sum(plain, m)"] = tree_sum(plain, 32)
    check(cases, {"a": a, "plain": plain} | MASKS)


def test_rearrangement():
    a, b, on = samples(np.int16, 0), samples(np.int16, 1), SOME_FLAGS[::2]
    woven, nothing = np.stack([a, b], axis=1).ravel(), np.zeros(128, np.uint8)
    cases = {
        "r, _ = vf.interleave(a, b)": woven[:128],
        "_, r = vf.interleave(a, b)": woven[128:],
        "r, _ = vf.de_interleave(a, b)": np.append(a, b)[::2],
        "_, r = vf.de_interleave(a, b)": np.append(a, b)[1::2],
        "vf.pack(a, dtype=pl.DT_UINT8)": np.append(a.astype(np.uint8), nothing),
        "vf.pack(a, part=pl.PackPart.UPPER)": np.append(nothing, a.astype(np.uint8)),
        "vf.unpack(a, dtype=pl.DT_INT32, part=pl.PackPart.UPPER)": a[64:].astype(np.int32),
        "vf.unpack(vf.bit_cast(a, dtype=pl.DT_UINT16))": a[:64].view(np.uint16).astype(np.uint32),
        "vf.squeeze(a, m, gather_mode=pl.SqueezeMode.NO_STORE_REG)": np.append(a[on], 0 * a[~on]),
        "vf.squeeze(a, every)": a,
        "vf.unsqueeze(m, dtype=pl.DT_INT16)": (on.cumsum() - on).astype(np.int16),
        "vf.gather(a, b)": a[b % 128],
    }
    check(cases, {"a": a, "b": b} | MASKS)
