"""Every conversion name of `asc`, against the oracle, from Python and from @njit."""

from functools import cache
from itertools import product

import numpy as np
import pytest

from simtemu import asc
from tests.oracles import casts, fp8
from tests.support import define
from tests.support.registers.lanes import (
    CTRL_VALUES,
    DIRECT_CTRL,
    EVERY_FLAG,
    LAUNCH_CTRL,
    REGISTERS,
    SMALL_FLOAT_PAIRS,
    SOME_FLAGS,
    as_rows,
    assert_same_bits,
    bytes_of,
    filled,
    mask_of,
)

SPELLINGS = dict(
    zip(REGISTERS, ["float", "half", "bfloat16", "e4m3", "e5m2", "hif8", "e2m1x2", "e1m2x2"], strict=True)
)
SUFFIXES = {"RINT": "_rn", "ROUND": "_rna", "FLOOR": "_rd", "CEIL": "_ru", "TRUNC": "_rz", "HYBRID": "_rh"}
HALF_PAIRS = [("FP32", "FP16"), ("FP32", "BF16"), ("FP16", "FP32"), ("BF16", "FP32")]
PAIRS = SMALL_FLOAT_PAIRS | dict.fromkeys(HALF_PAIRS, ("RINT",))
QUARTERS = [getattr(asc, f"ASC_DISPERSE_{nth}_QUARTER") for nth in ("FIRST", "SECOND", "THIRD", "FOURTH")]


def names(source, target):
    """{name: (part, mode, saturate)} for one pair of types."""
    narrow, wide = sorted((fp8.BITS[source], fp8.BITS[target]))
    narrows = fp8.BITS[target] == narrow
    stem = f"asc_{SPELLINGS[source]}2{SPELLINGS[target]}"
    return {
        stem + SUFFIXES[mode] * narrows + "_sat" * saturate + ("", "_v2", "_v3", "_v4")[part]: (
            part,
            mode,
            saturate,
        )
        for part, mode, saturate in product(range(wide // narrow), PAIRS[source, target], (False, True))
        if not saturate or (narrows and narrow > 4)
    }


@cache
def every_name(world, source, target):
    """A function that converts one register by each name, into a register for each."""
    calls = [
        f"    asc.{name}(results[{index}], src, mask)" for index, name in enumerate(names(source, target))
    ]
    return world(define("\n".join(["def convert(results, src, mask):", *calls]), asc=asc).convert)


def check(world, source, target, rows, flags, ctrl):
    variants, src, mask = names(source, target), getattr(asc, REGISTERS[source])(), mask_of(flags)
    results = tuple(getattr(asc, REGISTERS[target])(filled(asc.vector_uint8_t, 0xA5)) for _ in variants)
    views, out = [bytes_of(result) for result in results], np.empty((len(variants), *rows.shape), np.uint8)
    asc.asc_set_ctrl(ctrl)
    for index, row in enumerate(rows):
        bytes_of(src)[:] = row
        every_name(world, source, target)(results, src, mask)
        out[:, index] = views
    for actual, (name, variant) in zip(out, variants.items(), strict=True):
        expected = fp8.convert_registers(rows, flags, source, target, *variant, ctrl)
        assert_same_bits(actual, expected, f"{name} under {ctrl:#x}")


def input_rows(source, target):
    if fp8.BITS[source] <= 8:
        return np.stack([np.roll(np.arange(256, dtype=np.uint8), shift) for shift in range(4)])
    return as_rows(fp8.telling_inputs(source, target))


def test_there_are_102_names_for_the_small_floats():
    expected = {name for pair in SMALL_FLOAT_PAIRS for name in names(*pair)}
    small = ("e4m3", "e5m2", "hif8", "e2m1", "e1m2")
    assert len(expected) == 102
    assert {name for name in dir(asc) if name.startswith("asc_") and any(map(name.count, small))} == expected


@pytest.mark.parametrize(("source", "target"), PAIRS)
def test_values_and_parts(world, source, target):
    check(world, source, target, input_rows(source, target), EVERY_FLAG, DIRECT_CTRL)


@pytest.mark.parametrize(("source", "target"), PAIRS)
def test_masks_under_each_ctrl(world, source, target):
    rows = input_rows(source, target)
    if fp8.BITS[source] > 8:
        special = np.array([np.inf, -np.inf, np.nan, -np.nan, 3.4e38, -65504, -0.0, 470] * 16)
        rows = np.concatenate([rows[::100], as_rows(fp8.encode(special, source))])
    for ctrl in CTRL_VALUES:
        check(world, source, target, rows, SOME_FLAGS, ctrl)


FIVE = ("RINT", "ROUND", "FLOOR", "CEIL", "TRUNC")
# The stem of each pair of wider types, its roundings, and whether it has `_sat`.
WIDE_PAIRS = {
    ("FP32", "FP16"): ("float2half", (*FIVE, "ODD"), True),
    ("FP32", "BF16"): ("float2bfloat16", FIVE, True),
    ("BF16", "FP16"): ("bfloat162half", FIVE, True),
    ("FP16", "BF16"): ("half2bfloat16", FIVE, False),
    ("FP32", "INT32"): ("float2int32", FIVE, True),
    ("INT32", "FP32"): ("int322float", FIVE, False),
    ("FP16", "INT32"): ("half2int32", FIVE, False),
    ("BF16", "INT32"): ("bfloat162int32", FIVE, True),
}


def wide_inputs(source):
    if source == "INT32":
        return np.resize(
            [0, -1, 2**31 - 1, -(2**31), 2**24 + 1, 2**24 + 3, -(2**25) - 2, 2**26 + 5, 77], 64
        ).astype("i4")
    marks = [
        np.nan,
        np.inf,
        0,
        2.5,
        3.5,
        0.3,
        1 + 2**-8,
        1 + 2**-11,
        1e-7,
        65519,
        65536,
        2**31,
        3e9,
        2**33 + 2**26,
        3.4e38,
    ]
    values = np.resize([*marks, *np.negative(marks), 1.1], 256 * 8 // casts.width(source))
    return fp8.encode(values, source)


def converted(source, target, mode, bits, requested, ctrl):
    if target != "INT32":
        saturates = target != "FP32" and fp8.saturates(source, target, ctrl, requested)
        return casts.convert(source, target, mode, bits, saturates)
    value, clamps = casts.decode(source, bits), not ctrl >> 59 & 1 if ctrl >> 60 & 1 else requested
    if clamps or isinstance(value, float):
        return casts.convert(source, target, mode, bits)
    return casts.round_to_whole(value, mode) % 2**32


@pytest.mark.parametrize(("source", "target"), WIDE_PAIRS)
def test_conversions_among_the_wider_types(source, target):
    stem, modes, has_sat = WIDE_PAIRS[source, target]
    kinds = [getattr(asc, REGISTERS.get(name, "vector_int32_t")) for name in (source, target)]
    size, new_size = casts.width(source) // 8, casts.width(target) // 8
    bits, flags = wide_inputs(source).view(f"u{size}"), SOME_FLAGS | (np.arange(256) < 128)
    src, mask = kinds[0](filled(asc.vector_uint8_t, bits.view(np.uint8))), mask_of(flags)
    spelled = set()
    for mode, requested, ctrl in product(
        modes, (False, True)[: 1 + has_sat], (DIRECT_CTRL, LAUNCH_CTRL, 1 << 60 | 1 << 59)
    ):
        name = f"asc_{stem}{SUFFIXES.get(mode, '_ro')}{'_sat' * requested}"
        lanes = (
            np.array([converted(source, target, mode, int(x), requested, ctrl) for x in bits]) * flags[::size]
        )
        asc.asc_set_ctrl(ctrl)
        for part in range(1 if size == new_size else 2):
            expected = np.zeros(256 // new_size, f"u{new_size}")
            if size > new_size:
                expected[part::2] = lanes
            else:
                expected[:] = lanes[part :: new_size // size]
            dst, position = kinds[1](), [asc.asc_position_mode(part)] * (size != new_size)
            getattr(asc, name + "_v2" * part)(dst, src, mask)
            for result in (dst, getattr(asc, name)(src, mask, *position)):
                assert_same_bits(bytes_of(result), expected, f"{name}, part {part}, under {ctrl:#x}")
            spelled.add(name + "_v2" * part)
    assert {name for name in dir(asc) if name.startswith(f"asc_{stem}_")} == spelled


def test_a_chain_through_the_wider_types(world):
    @world
    def chain(x, mask):
        halves = asc.asc_float2half_ro(asc.asc_int322float_rz(x, mask), mask, asc.ASC_POSITION_EVEN)
        return asc.asc_bfloat162int32_rd_sat(
            asc.asc_half2bfloat16_ru(halves, mask), mask, asc.ASC_POSITION_EVEN
        )

    x = filled(asc.vector_int32_t, [2049, -2049, 7, 10**6] * 16)
    assert np.asarray(chain(x, mask_of(EVERY_FLAG))).tolist() == [2064, -2048, 7, 2**31 - 1] * 16


def test_parts_are_interleaved():
    src, dst = filled(asc.vector_float, np.arange(1, 65)), asc.vector_fp8_e4m3fn_t()
    asc.asc_float2e4m3_rn_v2(dst, src, asc.asc_create_mask_b32(asc.PAT_ALL))
    assert bytes_of(dst)[:8].tobytes().hex() == "0038000000400000"

    asc.asc_e4m32float_v2(src, dst, asc.asc_create_mask_b32(asc.PAT_ALL))
    assert not bytes_of(src).any()
    asc.asc_e4m32float_v2(src, dst, asc.asc_create_mask_b8(asc.PAT_ALL))
    assert np.asarray(src)[:3].tolist() == [1, 2, 3]


def test_the_newer_spellings_agree_with_the_old(world):
    @world
    def convert(src, halves, mask, quarter, position):
        dst, odd = asc.vector_fp8_e4m3fn_t(), asc.vector_hifloat8_t()
        asc.asc_float2e4m3_rn_sat(dst, src, mask, quarter)
        asc.asc_half2hif8_rna(odd, halves, mask, position)
        return dst, odd, asc.asc_e4m32float(dst, mask, quarter)

    src, halves = filled(asc.vector_float, np.arange(64) * 9.3), filled(asc.vector_half, np.arange(128) * 0.7)
    mask, old = mask_of(SOME_FLAGS), (asc.vector_fp8_e4m3fn_t(), asc.vector_hifloat8_t(), asc.vector_float())
    for part, suffix in enumerate(("", "_v2", "_v3", "_v4")):
        getattr(asc, f"asc_float2e4m3_rn_sat{suffix}")(old[0], src, mask)
        (asc.asc_half2hif8_rna_v2 if part % 2 else asc.asc_half2hif8_rna)(old[1], halves, mask)
        getattr(asc, f"asc_e4m32float{suffix}")(old[2], old[0], mask)
        new = convert(src, halves, mask, QUARTERS[part], asc.asc_position_mode(part % 2))
        for actual, expected in zip(new, old, strict=True):
            assert type(actual) is type(expected)
            assert_same_bits(bytes_of(actual), bytes_of(expected))


def test_source_and_destination_may_be_one_register(world):
    @world
    def round_trip(reals):
        codes, mask = asc.vector_fp8_e5m2_t(reals), asc.asc_create_mask_b8(asc.PAT_ALL)
        asc.asc_float2e5m2_rn_v4(codes, reals, mask)
        asc.asc_e5m22float_v4(reals, codes, mask)

    reals = filled(asc.vector_float, np.resize([1.1, -2.6, 100], 64))
    round_trip(reals)
    assert np.asarray(reals).tolist() == np.resize([1, -2.5, 96], 64).tolist()


def test_ctrl_is_one_register_for_python_and_njit(world):
    @world
    def exchange(value):
        before = asc.asc_get_ctrl()
        asc.asc_init()
        asc.asc_set_ctrl(value)
        return before

    assert exchange(0x1234_5678_9ABC_DEF0) == DIRECT_CTRL
    assert asc.asc_get_ctrl() == 0x1234_5678_9ABC_DEF0
    asc.asc_set_ctrl(1 << 63)
    assert exchange(0) == -(1 << 63)


def test_named_saturation_flags(world):
    @world
    def change(mode, enable, strategy):
        asc.asc_set_saturation_flag(mode, enable)
        asc.asc_set_saturation_strategy(strategy)
        return asc.asc_get_saturation_flag(mode), asc.asc_get_saturation_strategy()

    bits = {"FLOAT": 48, "FLOAT8": 50, "INT": 53, "CAST": 59}
    for name, enable, strategy, before in product(
        bits, (False, True), asc.asc_override_strategy, (0, 2**63 - 1)
    ):
        asc.asc_set_ctrl(before)
        flag, found = change(asc.asc_saturation_mode[name], enable, strategy)
        assert flag is enable and found is strategy
        others = before & ~(1 << bits[name] | 1 << 60)
        is_set = enable if name == "INT" else not enable
        assert asc.asc_get_ctrl() == others | is_set << bits[name] | (strategy.name == "USE_GLOBAL") << 60


def test_packed_pairs(world):
    @world
    def narrow(reals, halves):
        return (
            asc.__asc_cvt_float2_to_fp8x2(reals, asc.__ASC_NOSAT, asc.__ASC_E4M3),
            asc.__asc_cvt_float2_to_fp8x2(reals, asc.__ASC_SATFINITE, asc.__ASC_E4M3),
            asc.__asc_cvt_float2_to_fp8x2(reals, 0, 1),
            asc.__asc_cvt_float2_to_fp8x2(reals, 1, asc.__ASC_E5M2),
            asc.__float22hif82_rna(reals),
            asc.__float22hif82_rna_sat(reals),
            asc.__float22hif82_rh(reals),
            asc.__float22hif82_rh_sat(reals),
            asc.__half22hif82_rna(halves),
            asc.__half22hif82_rna_sat(halves),
            asc.__half22hif82_rh(halves),
            asc.__half22hif82_rh_sat(halves),
        )

    conversions = [(*pair, mode) for pair, modes in list(PAIRS.items())[:4] for mode in modes]
    for ctrl, pair in product(CTRL_VALUES, [(16, -1.0625), (np.nan, -np.inf), (50000, -0.0), (470, 1e-7)]):
        asc.asc_set_ctrl(ctrl)
        bits = {source: fp8.encode(np.array(pair, float), source) for source in ("FP32", "FP16")}
        expected = [
            fp8.convert(bits[a], a, b, mode, fp8.saturates(a, b, ctrl, flag), ctrl >> 50 & 1).view("<u2")[0]
            for (a, b, mode), flag in product(conversions, (False, True))
        ]
        assert list(narrow(tuple(map(float, pair)), tuple(bits["FP16"]))) == expected, (hex(ctrl), pair)


def test_packed_pairs_widen(world):
    @world
    def widen(x):
        return asc.__e4m3x22float2(x), asc.__e5m2x22float2(x), asc.__hif822float2(x), asc.__hif822half2(x)

    pairs = [("FP8E4M3FN", "FP32"), ("FP8E5M2", "FP32"), ("HF8", "FP32"), ("HF8", "FP16")]
    codes = np.stack([np.arange(128), np.arange(128, 256)], axis=1)
    for ctrl in (DIRECT_CTRL, 8):
        asc.asc_set_ctrl(ctrl)
        results = [widen(low + 256 * high) for low, high in codes]
        for index, (source, target) in enumerate(pairs):
            actual = np.array([result[index] for result in results], np.float32 if index < 3 else np.uint16)
            assert_same_bits(actual, fp8.convert(codes, source, target, saturate=ctrl == 8), source)
