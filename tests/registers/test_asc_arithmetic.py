"""The arithmetic of `asc`, against exact arithmetic that is rounded once."""

import operator

import ml_dtypes
import numpy as np
import pytest
import torch

import simtemu
from simtemu import asc
from tests.registers.common import (
    DIRECT_CTRL,
    EVERY_FLAG,
    SOME_FLAGS,
    assert_same_bits,
    bytes_of,
    expected_extreme,
    expected_lanes,
    filled,
    larger,
    mask_of,
    quotient,
    samples,
    smaller,
)

KINDS = {
    asc.vector_float: np.float32,
    asc.vector_half: np.float16,
    asc.vector_int16_t: np.int16,
    asc.vector_uint32_t: np.uint32,
}
FORMULAS = [
    operator.mul,
    quotient,
    larger,
    smaller,
    lambda a, b: a * 3,
    lambda a, b: larger(a, np.full_like(a, 2)),
    lambda a, b: smaller(a, np.full_like(a, 2)),
    lambda a, b: np.full_like(a, 5),
    lambda a, b: np.full_like(a, b[0]),
]


@pytest.mark.parametrize("kind", KINDS)
def test_arithmetic_and_reductions(world, kind):
    @world
    def compute(r, a, b, mask):
        asc.asc_mul(r[0], a, b, mask)
        asc.asc_div(r[1], a, b, mask)
        asc.asc_max(r[2], a, b, mask)
        asc.asc_min(r[3], a, b, mask)
        asc.asc_mul_scalar(r[4], a, 3, mask)
        asc.asc_max_scalar(r[5], a, 2, mask)
        asc.asc_min_scalar(r[6], a, 2.0, mask)
        asc.asc_duplicate_scalar(r[7], 5, mask)
        asc.asc_duplicate(r[8], b, mask)
        asc.asc_reduce_max(r[9], a, mask)
        asc.asc_reduce_max_datablock(r[10], a, mask)

    a, b = samples(KINDS[kind], 0), samples(KINDS[kind], 1)
    a[40] = a[20] = max(a[10:])
    for flags in (EVERY_FLAG, SOME_FLAGS, np.arange(256) >= 40, ~EVERY_FLAG):
        results = tuple(filled(kind, 1) for _ in range(11))
        compute(results, filled(kind, a), filled(kind, b), mask_of(flags))
        expected = [expected_lanes(formula, flags, a, b) for formula in FORMULAS]
        expected += [expected_extreme(a, flags, "max", by_block) for by_block in (False, True)]
        for index, result in enumerate(results):
            assert_same_bits(np.asarray(result), expected[index], f"r[{index}]")


def test_bfloat16_abs_and_bits(world):
    @world
    def compute(a, b, halves, flags, mask):
        both = asc.vector_bool()
        asc.asc_mul(a, a, b, mask)
        asc.asc_abs(halves, halves, mask)
        asc.asc_and(both, flags, flags, mask)
        asc.asc_or(flags, flags, mask, asc.asc_create_mask_b8(asc.PAT_H))
        return both

    a, b, halves = samples(ml_dtypes.bfloat16, 0), samples(ml_dtypes.bfloat16, 1), samples(np.float16, 2)
    others = np.roll(SOME_FLAGS, 9)
    registers = (
        filled(asc.vector_bfloat16_t, a),
        filled(asc.vector_bfloat16_t, b),
        filled(asc.vector_half, halves),
    )
    flags = mask_of(others)
    both = compute(*registers, flags, mask_of(SOME_FLAGS))
    assert_same_bits(np.asarray(registers[0]), expected_lanes(operator.mul, SOME_FLAGS, a, b))
    assert_same_bits(np.asarray(registers[2]), expected_lanes(abs, SOME_FLAGS, halves))
    assert_same_bits(np.asarray(both), others & SOME_FLAGS)
    assert_same_bits(np.asarray(flags), (others | SOME_FLAGS) & (np.arange(256) < 128))


def test_four_parts_are_merged_by_or():
    merged, part, every = asc.vector_uint8_t(), asc.vector_fp8_e4m3fn_t(), mask_of(EVERY_FLAG)
    for value, suffix in zip((1, 2, 4, 8), ("", "_v2", "_v3", "_v4"), strict=True):
        getattr(asc, f"asc_float2e4m3_rn{suffix}")(part, filled(asc.vector_float, value), every)
        asc.asc_or(merged, merged, asc.vector_uint8_t(part), every)
    assert bytes_of(merged).tolist() == [0x38, 0x40, 0x48, 0x50] * 64


def test_an_unsigned_scalar_of_a_small_float_s_size_is_its_bits(world):
    fill = world(lambda register, value: asc.asc_duplicate_scalar(register, value))
    halves, codes = asc.vector_half(), asc.vector_fp8_e4m3fn_t()
    for register, value, expected in ((halves, np.uint16(0x3C00), 1), (halves, 100, 100), (codes, 100.0, 96)):
        fill(register, value)
        assert set(np.asarray(register).astype(float)) == {expected}


def test_ctrl_makes_arithmetic_saturate(world):
    square = world(lambda register, mask: asc.asc_mul(register, register, register, mask))
    for ctrl, kind, values, expected in (
        (DIRECT_CTRL, asc.vector_half, [300, np.nan], [0x7C00, 0x7FFF]),
        (8, asc.vector_half, [300, np.nan], [0x7BFF, 0]),
        (8, asc.vector_bfloat16_t, [1e30, np.nan], [0x7F80, 0x7FFF]),
        (DIRECT_CTRL, asc.vector_int16_t, [300, 5], [90000 % 65536, 25]),
        (DIRECT_CTRL | 1 << 53, asc.vector_int16_t, [300, 5], [32767, 25]),
    ):
        register = filled(kind, values * 64)
        asc.asc_set_ctrl(ctrl)
        square(register, mask_of(EVERY_FLAG))
        assert bytes_of(register).view(np.uint16).tolist() == expected * 64


def test_subnormals_survive_a_thread_that_flushes_them(world):
    double = world(lambda register, mask: asc.asc_mul_scalar(register, register, 2, mask))
    words = filled(asc.vector_uint32_t, 3)
    torch.set_flush_denormal(True)
    try:
        double(asc.vector_float(words), mask_of(EVERY_FLAG))
    finally:
        torch.set_flush_denormal(False)
    assert set(np.asarray(words)) == {6}


def test_mxfp8_under_njit_equals_its_reference():
    simtemu.install()
    from kernels import mxfp8_asc

    case = mxfp8_asc.case(5000)
    case.poison_outputs()
    case.launch()
    case.check()
