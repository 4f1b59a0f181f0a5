"""`vf.astype` under each CTRL, and the vendor's worked values for registers and packed pairs."""

import numpy as np
import pytest

import simtemu
from simtemu import asc
from tests.oracles import fp8, vendor_casts
from tests.support import STORAGE
from tests.support.registers.lanes import (
    CTRL_VALUES,
    EVERY_FLAG,
    LAUNCH_CTRL,
    SMALL_FLOAT_PAIRS,
    SOME_FLAGS,
    assert_same_bits,
    samples,
)
from tests.support.registers.vector_functions import check, evaluate, in_turn, run_on_tiles, tiled_kernel

pytestmark = pytest.mark.usefixtures("restore_ctrl")


LAYOUTS = ("ZERO", "ONE", "TWO", "THREE")
PAIRS = SMALL_FLOAT_PAIRS | dict.fromkeys(
    [
        ("BF16", "FP8E8M0"),
        ("FP8E8M0", "BF16"),
        ("FP32", "FP16"),
        ("BF16", "FP32"),
        ("FP16", "BF16"),
        ("BF16", "FP16"),
    ],
    ("RINT",),
)
FLAGGED = {("FP32", "FP8E4M3FN"), ("FP32", "FP8E5M2"), ("FP32", "HF8"), ("FP16", "HF8"), ("FP32", "FP16")}
PACKING_FUNCTIONS = {
    "RINT": "__asc_cvt_float2_to_fp8x2",
    "ROUND": "__float22hif82_rna",
    "HYBRID": "__float22hif82_rh_sat",
    "NONE": "__hif822half2",
}


def astype(source, target, mask="m", layout=0, mode=None, saturate=None):
    options = f", layout=pl.CastLayout.{LAYOUTS[layout]}" * (layout > 0)
    options += f", round_mode=pl.VFRoundMode.CAST_{mode}" * (mode is not None)
    options += f", saturate=pl.SaturateMode.{'ON' if saturate else 'OFF'}" * (saturate is not None)
    return f"vf.astype({source}, {mask}, dtype=pl.DT_{target}{options})"


def source_bytes(source):
    if fp8.BITS[source] <= 8:
        return np.concatenate([np.arange(0x60, 0x80), np.arange(224)]).astype(np.uint8)[::-1].copy()
    values = np.random.default_rng(0).standard_normal(2048 // fp8.BITS[source]) * 4
    values[:24] = [np.inf, -np.inf, np.nan, 3e38, -65504, 470, 16, -0.0] * 3
    return fp8.encode(values, source).view(np.uint8)


def test_small_floats_under_each_ctrl():
    """Each pair has its defaults, and then its last mode and last layout with the flag turned over."""
    variants = []
    for (source, target), modes in PAIRS.items():
        default = source == "FP32" and fp8.BITS[target] == 8
        narrow, wide = sorted((fp8.BITS[source], fp8.BITS[target]))
        flag = not default if (source, target) in FLAGGED else None
        variants.append((source, target, astype("x", target), (0, modes[0], default)))
        text = astype("x", target, "m", wide // narrow - 1, modes[-1], flag)
        variants.append((source, target, text, (wide // narrow - 1, modes[-1], bool(flag))))
    steps = [
        f"x = vf.load_align(data, [{row}, 0], dtype=pl.DT_{source}); r = {text}; "
        f"vf.store_align(data, r, every, [{row}, 0], dist=pl.StoreDist.NORM_B8)"
        for row, (source, _, text, _) in enumerate(variants)
    ]
    body = f"m = vf.create_mask()\nm = vf.load_align(flags)\n{in_turn(steps)}"
    before = "\n".join(f"pl.set_ctrl_spr({bit}, {bit}, gm_bits[0, {bit}])" for bit in (48, 50, 60))
    inputs = np.stack([source_bytes(source) for source, *_ in variants])
    flags = np.packbits(SOME_FLAGS, bitorder="little")[None]
    kernel = tiled_kernel(body, before=before, data=inputs, flags=flags, bits=np.zeros((1, 64), np.int64))
    for ctrl in CTRL_VALUES:
        data = inputs.copy()
        kernel[1](data, flags, (ctrl >> np.arange(64) & 1)[None])
        for row, (source, target, text, variant) in enumerate(variants):
            expected = fp8.convert_registers(inputs[row][None], SOME_FLAGS, source, target, *variant, ctrl)
            assert_same_bits(data[row], expected[0], f"{source}: {text} under {ctrl:#x}")


def test_a_kernel_starts_with_saturation_overridden_whatever_asc_holds():
    x = np.resize(np.float32([500, np.nan, -1e9, 1]), 64)
    asc.asc_set_ctrl(8)
    expected = fp8.convert_registers(
        x.view(np.uint8)[None], EVERY_FLAG, "FP32", "FP8E4M3FN", 0, "RINT", 1, LAUNCH_CTRL
    )
    assert expected[0, :16:4].tolist() == [0x7F, 0x7F, 0xFF, 0x38]
    check({astype("x", "FP8E4M3FN", "every", saturate=True): expected[0]}, {"x": x})
    assert asc.asc_get_ctrl() == 8


@pytest.mark.parametrize("clears_bit_60", [False, True])
def test_the_sanitizer_sees_a_flag_that_ctrl_overrides(clears_bit_60):
    body = f"x = vf.load_align(reals)\nr = {astype('x', 'FP8E4M3FN', 'every', saturate=True)}"
    body += "\nvf.store_align(reals, r, every)"
    with simtemu.sanitize() as report:
        run_on_tiles(
            body, before="pl.set_ctrl_spr(60, 60, 0)" * clears_bit_60, reals=np.full((1, 64), 500, "f4")
        )
    assert [finding.kind for finding in report.findings] == ([] if clears_bit_60 else ["ignored-saturation"])


def placed(values, dtype, parts, part):
    lanes = np.zeros((len(values), parts), dtype)
    lanes[:, part] = values
    return lanes.ravel()


@pytest.mark.parametrize(
    ("before", "flag", "wraps"),
    [
        ("", False, False),
        ("pl.set_saturation_flag(mode=pl.SaturationFlagMode.CAST, enable=False)", True, True),
        ("pl.set_ctrl_spr(60, 60, 0)", False, True),
        ("pl.set_ctrl_spr(59, 60, 1)", True, False),
    ],
)
def test_conversions_to_integers_clamp_or_wrap(before, flag, wraps):
    def narrowed(values, dtype):
        limits = np.iinfo(dtype)
        return (values if wraps else values.clip(limits.min, limits.max)).astype(np.int64).astype(dtype)

    words, reals = (
        samples(np.int32, 0) >> 20,
        np.resize(np.float32([2.5, -2.5, 3e9, -5e9, 2**31, 7e4, 0.4]), 64),
    )
    exact = reals.astype(float)
    cases = {
        astype("words", "UINT8", "every", 2, None, flag): placed(narrowed(words, np.uint8), np.uint8, 4, 2),
        astype("reals", "INT32", "every", 0, "FLOOR", flag): narrowed(np.floor(exact), np.int32),
        astype("reals", "INT16", "every", 1, None, flag): placed(
            narrowed(np.rint(exact), np.int16), np.int16, 2, 1
        ),
    }
    check(cases, {"words": words, "reals": reals}, before=before)


def test_widening_and_muls_cast():
    octets, reals = samples(np.int8, 0), np.resize(np.float32([1024.5, -1025.5, 1e5, 0.1]), 64)
    cases = {
        astype("octets", "INT32", "m", 3): (octets * SOME_FLAGS)[3::4].astype(np.int32),
        astype("octets", "FP16", "every", 1): octets[1::2].astype(np.float16),
        astype("reals", "INT64", "every", 1, "CEIL"): np.ceil(reals[1::2]).astype(np.int64),
        astype("reals", "FP16", "every", 0, "ODD"): placed(
            [1025, -1025, np.inf, 0.10004] * 16, np.float16, 2, 0
        ),
        "vf.muls_cast(reals, 2, every, dtype=pl.DT_FP16, layout=pl.CastLayout.ONE)": placed(
            [2050, -2052, np.inf, 0.2] * 16, np.float16, 2, 1
        ),
    }
    check(cases, {"octets": octets, "reals": reals, "m": SOME_FLAGS})


def unsigned(name):
    return fp8.storage(name) if name in fp8.BITS else np.dtype(f"u{np.dtype(STORAGE[name]).itemsize}")


def encoded(texts, name):
    """The bits of values that the type holds exactly."""
    if name not in fp8.BITS:
        return np.array([int(text) for text in texts], STORAGE[name]).view(unsigned(name))
    if fp8.BITS[name] > 8:
        return np.array([float(text) for text in texts], STORAGE[name]).view(unsigned(name))
    values = fp8.decode(np.arange(1 << fp8.BITS[name]), name)
    codes = {str(value): code for code, value in enumerate(values)} | {"nan": fp8.NAN.get(name)}
    return np.array([codes[str(float(text))] for text in texts], unsigned(name))


def vendor_conversions(route):
    """Each conversion, its inputs as bits, and its results as text."""
    assert vendor_casts.values(route)
    for conversion, pairs in vendor_casts.values(route).items():
        given, results = zip(*pairs, strict=True)
        yield conversion, encoded(given, conversion.source), results


def assert_vendor_results(conversion, results, wanted):
    """The vendor states no NaN's payload, so any NaN will do."""
    target = conversion.target
    for actual, text, bits in zip(results, wanted, encoded(wanted, target), strict=True):
        matches = np.isnan(fp8.decode(actual, target)) if text == "nan" else actual == bits
        assert matches, (conversion, text, hex(actual))


def test_the_vendor_s_register_values():
    """Each input goes to the first part of a wide lane of its own."""
    snippets, registers, readers = [], {}, []
    for number, (conversion, bits, wanted) in enumerate(vendor_conversions("register")):
        source, target, mode, saturates = conversion
        is_fp4 = "FP4" in source + target
        wide = 4 if is_fp4 else max(bits.itemsize, unsigned(target).itemsize)
        lanes = np.zeros(256 // wide, f"u{wide}")
        lanes[: len(bits)] = bits
        mode = None if mode == "NONE" else mode
        registers[f"x{number}"] = source, lanes
        snippets.append(astype(f"x{number}", target, "every", 0, mode, None if is_fp4 else saturates))
        readers.append((conversion, wanted, wide))
    results = evaluate(snippets, registers, before="pl.set_ctrl_spr(60, 60, 0)")
    for row, (conversion, wanted, wide) in zip(results, readers, strict=True):
        lanes = row.view(f"u{wide}")[: len(wanted)]
        assert_vendor_results(conversion, lanes.astype(unsigned(conversion.target)), wanted)


def test_the_vendor_s_packed_values():
    for conversion, bits, wanted in vendor_conversions("packed"):
        source, target, mode, saturates = conversion
        asc.asc_set_ctrl(0x1000000000000008 if saturates else LAUNCH_CTRL)
        function = getattr(asc, PACKING_FUNCTIONS[mode])
        if source == "HF8":
            results = [function(code)[0] for code in bits]
        else:
            options = (asc.__ASC_NOSAT, int(target == "FP8E5M2")) * (target != "HF8")
            results = [function((0, value), *options) >> 8 for value in bits.view(np.float32)]
        assert_vendor_results(conversion, results, wanted)
