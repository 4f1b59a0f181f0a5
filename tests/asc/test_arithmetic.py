"""The arithmetic of `asc`, against exact arithmetic that is rounded once."""

import operator

import ml_dtypes
import numpy as np
import pytest

import simtemu
from simtemu import asc
from tests.support.registers.lanes import (
    DIRECT_CTRL,
    EVERY_FLAG,
    SOME_FLAGS,
    assert_same_bits,
    bytes_of,
    canonical,
    exact,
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


NUMBERS = KINDS | {asc.vector_bfloat16_t: ml_dtypes.bfloat16, asc.vector_int8_t: np.int8}
RELATIONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]


def flags_of(lanes):
    """The 256 flags of a mask with these lanes."""
    return np.pad(lanes[:, None], ((0, 0), (0, 256 // len(lanes) - 1))).ravel()


@pytest.mark.parametrize("kind", NUMBERS)
def test_sums_comparisons_and_select(world, kind):
    @world
    def compute(a, b, m):
        numbers = (
            asc.asc_add(a, b, m),
            asc.asc_sub(a, b, m),
            asc.asc_add_scalar(a, 3, m),
            asc.asc_min_scalar(a, 2, m),
        )
        last = asc.vector_bool()
        asc.asc_ge(last, a, b, m)
        masks = (
            asc.asc_eq(a, b, m),
            asc.asc_ne(a, b, m),
            asc.asc_lt(a, b, m),
            asc.asc_le(a, b, m),
            asc.asc_gt(a, b, m),
        )
        return numbers, (*masks, last), asc.asc_select(a, b, m)

    a, b = samples(NUMBERS[kind], 0), samples(NUMBERS[kind], 1)
    b[20:30] = a[20:30]
    formulas = [operator.add, operator.sub, lambda a, b: a + 3, lambda a, b: smaller(a, np.full_like(a, 2))]
    for flags in (EVERY_FLAG, SOME_FLAGS):
        numbers, masks, selected = compute(filled(kind, a), filled(kind, b), mask_of(flags))
        active = flags[:: a.itemsize]
        for result, formula in zip(numbers, formulas, strict=True):
            assert_same_bits(np.asarray(result), expected_lanes(formula, flags, a, b))
        for result, relation in zip(masks, RELATIONS, strict=True):
            assert_same_bits(np.asarray(result), flags_of(relation(exact(a), exact(b)) & active), relation)
        assert_same_bits(np.asarray(selected), np.where(active, a, b))


@pytest.mark.parametrize("relation", RELATIONS)
def test_comparisons_with_a_scalar(relation):
    a = samples(np.float16, 0)
    result = getattr(asc, f"asc_{relation.__name__}_scalar")(
        filled(asc.vector_half, a), 3, mask_of(SOME_FLAGS)
    )
    assert_same_bits(np.asarray(result), flags_of(relation(a, 3) & SOME_FLAGS[::2]))


@pytest.mark.parametrize("kind", [asc.vector_float, asc.vector_half])
def test_functions_of_floats(world, kind):
    @world
    def compute(a, ln, log, m):
        asc.asc_ln(ln, a, m)
        asc.asc_log(log, a, m)
        return asc.asc_neg(a, m), asc.asc_sqrt(a, m), asc.asc_exp(a, m)

    a, ln, log = samples(KINDS[kind], 0), kind(), kind()
    for flags in (EVERY_FLAG, SOME_FLAGS):
        negated, root, power = compute(filled(kind, a), ln, log, mask_of(flags))
        assert_same_bits(np.asarray(negated), expected_lanes(operator.neg, flags, a))
        assert_same_bits(np.asarray(root), expected_lanes(np.sqrt, flags, a))
        for result, formula in ((power, np.exp), (ln, np.log), (log, np.log)):
            bits = f"i{a.itemsize}"
            steps = np.asarray(result).view(bits).astype(int) - expected_lanes(formula, flags, a).view(bits)
            assert np.abs(steps).max() <= 1, formula


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint32"])
def test_shifts_and_bits(world, dtype):
    @world
    def compute(a, b, counts, count, m):
        return (
            asc.asc_shiftleft(a, counts, m),
            asc.asc_shiftright(a, counts, m),
            asc.asc_shiftleft_scalar(a, count, m),
            asc.asc_shiftright_scalar(a, count, m),
            asc.asc_xor(a, b, m),
            asc.asc_not(a, m),
        )

    a, b = samples(dtype, 0), samples(dtype, 1)
    kind, signed = (getattr(asc, f"vector_{name}_t") for name in (dtype, dtype.removeprefix("u")))
    counts = np.arange(len(a)) % (8 * a.itemsize + 3)
    for count in (0, 5, 8 * a.itemsize, 257):
        results = compute(
            filled(kind, a), filled(kind, b), filled(signed, counts), count, mask_of(SOME_FLAGS)
        )
        expected = [
            expected_lanes(shift, SOME_FLAGS, a, amounts)
            for amounts in (counts, np.full(len(a), count))
            for shift in (operator.lshift, operator.rshift)
        ]
        expected += [
            expected_lanes(operator.xor, SOME_FLAGS, a, b),
            expected_lanes(operator.inv, SOME_FLAGS, a),
        ]
        for index, result in enumerate(results):
            assert_same_bits(np.asarray(result), expected[index], (count, index))


def test_logic_on_masks(world):
    compute = world(lambda a, b, m: (asc.asc_not(a, m), asc.asc_xor(a, b, m), asc.asc_select(a, b, m)))
    a, b = np.roll(SOME_FLAGS, 5), np.roll(SOME_FLAGS, 9)
    expected = ~a & SOME_FLAGS, (a ^ b) & SOME_FLAGS, np.where(SOME_FLAGS, a, b)
    for result, flags in zip(compute(mask_of(a), mask_of(b), mask_of(SOME_FLAGS)), expected, strict=True):
        assert_same_bits(np.asarray(result), flags)


def expected_sums(values, flags, results):
    """Runs of lanes added as a tree: floats in FP32, and integers in 32 bits."""
    total = values.dtype if values.dtype.kind == "f" else np.dtype(f"{values.dtype.kind}4")
    terms = np.where(flags[:: values.itemsize], values, 0).astype(f"{values.dtype.kind}4")
    with np.errstate(all="ignore"):
        while len(terms) > results:
            terms = terms[0::2] + terms[1::2]
    return np.pad(canonical(terms, total), (0, 256 // total.itemsize - results))


@pytest.mark.parametrize(("kind", "dtype"), [*KINDS.items(), (asc.vector_uint16_t, np.uint16)])
def test_sums_and_minima(world, kind, dtype):
    @world
    def reduce(a, m):
        sums = asc.asc_reduce_sum(a, m), asc.asc_reduce_sum_datablock(a, m)
        return sums, (asc.asc_reduce_min(a, m), asc.asc_reduce_min_datablock(a, m))

    a = samples(dtype, 0)
    for flags in (EVERY_FLAG, SOME_FLAGS & (np.arange(256) >= 40), ~EVERY_FLAG):
        sums, minima = reduce(filled(kind, a), mask_of(flags))
        if a.dtype.kind == "f":
            sums += (asc.asc_pair_reduce_sum(filled(kind, a), mask_of(flags)),)
        for result, count in zip(sums, (1, 8, len(a) // 2), strict=False):
            expected = expected_sums(a, flags, count)
            assert np.asarray(result).dtype == expected.dtype
            assert_same_bits(np.asarray(result), expected, count)
        for result, by_block in zip(minima, (False, True), strict=True):
            assert_same_bits(np.asarray(result), expected_extreme(a, flags, "min", by_block))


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
    torch = pytest.importorskip("torch")
    compute = world(
        lambda a, m: (asc.asc_mul_scalar(a, 2, m), asc.asc_reduce_sum(a, m), asc.asc_gt_scalar(a, 0, m))
    )
    tiny, every = asc.vector_float(filled(asc.vector_uint32_t, 3)), mask_of(EVERY_FLAG)
    torch.set_flush_denormal(True)
    try:
        doubled, total, positive = compute(tiny, every)
    finally:
        torch.set_flush_denormal(False)
    assert set(bytes_of(doubled).view(np.uint32)) == {6}
    assert bytes_of(total).view(np.uint32)[0] == 3 * 64
    assert np.asarray(positive)[::4].all()


def test_mxfp8_under_njit_equals_its_reference():
    simtemu.install()
    from kernels import mxfp8_asc

    case = mxfp8_asc.case(5000)
    case.poison_outputs()
    case.launch()
    case.check()
