"""Register histograms, masks made of raw bits, and INT4, against NumPy and Python's integers."""

import itertools
import math

import ml_dtypes
import numpy as np
import pytest

from simtemu import errors
from tests.support import MARK, assert_points_at_mark
from tests.support.registers.vector_functions import check, run_on_tiles

RNG = np.random.default_rng(0)
BYTES = RNG.integers(0, 256, 256, np.uint8)
FLAGS = RNG.random(256) < 0.7
LAYOUTS = ("ZERO", "ONE", "TWO", "THREE")


def test_histograms():
    old = RNG.integers(0, 1 << 16, 128, np.uint16) | np.uint16(0xFF80)  # High enough to wrap.
    cases = {}
    for half, (kind, counted) in itertools.product(
        (0, 1), (("FREQUENCY", np.equal), ("ACCUMULATE", np.less_equal))
    ):
        counts = counted(BYTES[FLAGS, None], np.arange(128) + 128 * half).sum(0).astype(np.uint16)
        options = f"bin_type=pl.BinType.BIN{half}, hist_type=pl.HistType.{kind}"
        cases[f"vf.histogram_acc(old, x, m, {options})"] = old + counts
        cases[f"r = old; r = vf.histograms(x, m, {options}); r = vf.histograms(x, m, {options})"] = (
            old + 2 * counts
        )
    cases["vf.histograms(same, every)"] = np.where(np.arange(128) >= 9, 256, 0).astype(np.uint16)
    check(cases, {"x": BYTES, "m": FLAGS, "old": old, "same": np.full(256, 9, np.uint8)})


def test_a_histogram_gathers_over_a_loop():
    data, out = RNG.integers(0, 256, (3, 256), np.uint8), np.zeros((1, 128), np.uint16)
    body = """
        for i in pl.range(3):
            x = vf.load_align(data, [i, 0])
            counts = vf.histograms(x, every, hist_type=pl.HistType.FREQUENCY)
        vf.store_align(out, counts, every)
    """
    run_on_tiles(body, data=data, out=out)
    assert out[0].tolist() == np.bincount(data.ravel())[:128].tolist()


def flags_of(number, lanes):
    return np.repeat([bool(number >> lane & 1) for lane in range(lanes)], 256 // lanes)


def test_a_mask_from_the_bits_of_a_register():
    number, cases = int.from_bytes(BYTES.tobytes(), "little"), {}
    for name, lanes, offset in (("words", 64, 5), ("words", 64, 31), ("halves", 128, 1), ("halves", 128, 15)):
        cases[f"vf.mask_gen_with_reg_tensor({name}, offset={offset})"] = flags_of(
            number >> offset * lanes, lanes
        )
    cases["vf.mask_gen_with_reg_tensor(words)"] = flags_of(number, 64)
    check(cases, {"words": BYTES.view(np.uint32), "halves": BYTES.view(np.float16)})


@pytest.mark.parametrize(
    ("before", "number"),
    [
        ("", -1),
        ("pl.set_vec_mask(0x8123456789ABCDEF, pl.get_block_idx() - 6)", (0x8123456789ABCDF0 << 64) - 6),
        ("pl.set_mask_count()\npl.set_vec_mask(0, 40)\npl.set_mask_norm()", 40),
        ("pl.set_vec_mask(mask_high=1, mask_low=2)\npl.reset_mask()", -1),
    ],
)
def test_the_mask_register(before, number):
    cases = {
        "vf.get_mask_spr()": flags_of(number, 64),
        "vf.get_mask_spr(width=pl.MaskWidth.B16)": flags_of(number, 128),
        "vf.adds(x, 1, every)": BYTES + np.uint8(1),
    }
    check(cases, {"x": BYTES}, before=before)


def test_int4_widens_exactly():
    cases = {}
    for name, storage in (("FP16", np.float16), ("BF16", ml_dtypes.bfloat16), ("INT16", np.int16)):
        for part, layout in enumerate(LAYOUTS):
            pairs = np.where(FLAGS, BYTES, 0)[part::4].tolist()
            values = [(code ^ 8) - 8 for pair in pairs for code in (pair % 16, pair // 16)]
            call = f"vf.astype(x, m, dtype=pl.DT_{name}, layout=pl.CastLayout.{layout})"
            cases[call] = np.array(values).astype(storage)
    cases["vf.full(0x2F, dtype=pl.DT_INT4)"] = np.full(256, 0x2F, np.uint8)
    cases["vf.full(3, m, dtype=pl.DT_UINT4)"] = FLAGS * np.uint8(3)
    check(cases, {"x": ("INT4", BYTES), "m": FLAGS})


ROUNDINGS = {
    "RINT": round,
    "ROUND": lambda x: int(math.copysign(math.floor(abs(x) + 0.5), x)),
    "FLOOR": math.floor,
    "CEIL": math.ceil,
    "TRUNC": math.trunc,
}


def int4_code(value, mode, clamps):
    if not math.isfinite(value):
        return 0 if math.isnan(value) else 7 if value > 0 else 8
    whole = ROUNDINGS[mode](value)
    return (min(max(whole, -8), 7) if clamps else whole) % 16


@pytest.mark.parametrize(
    ("before", "clamps"),
    [
        ("", {"ON", "OFF"}),
        ("pl.set_ctrl_spr(60, 60, 0)", {"ON"}),
        ("pl.set_saturation_flag(mode=pl.SaturationFlagMode.CAST, enable=False)", set()),
    ],
)
def test_narrowing_to_int4(before, clamps):
    specials = [np.inf, -np.inf, np.nan, -0.0, 65504, -1001, 127.5, -128.5, 300.25]
    halves = np.array(specials + list(np.arange(-60, 59) / 4), np.float16)
    registers = {"halves": halves, "shorts": np.r_[-32768, 32767, 259, -60:65].astype(np.int16)}
    flags, cases = FLAGS | (np.arange(256) < 20), {}
    calls = [("halves", mode) for mode in ROUNDINGS] + [("shorts", "RINT")]
    for number, ((name, mode), flag) in enumerate(itertools.product(calls, ("ON", "OFF"))):
        codes = np.array([int4_code(float(each), mode, flag in clamps) for each in registers[name]])
        expected = np.zeros(256, np.uint8)
        expected[number % 4 :: 4] = (codes[::2] + 16 * codes[1::2]) * flags[::4]
        options = f"layout=pl.CastLayout.{LAYOUTS[number % 4]}, round_mode=pl.VFRoundMode.CAST_{mode}"
        cases[f"vf.astype({name}, m, dtype=pl.DT_INT4, {options}, saturate=pl.SaturateMode.{flag})"] = (
            expected
        )
    check(cases, {**registers, "m": flags}, before=before)


@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        ("r = vf.histograms(halves, every)", errors.InvalidType, "does not support FP16"),
        ("r = vf.histogram_acc(halves, x, every)", errors.InvalidType, "UINT16"),
        ("r = vf.histograms(x, every, bin_type=1)", errors.InvalidType, "bin_type"),
        ("r = vf.get_mask_spr(width=16)", errors.InvalidType, "width"),
        ("r = vf.mask_gen_with_reg_tensor(x)", errors.InvalidType, "does not support UINT8"),
        ("r = vf.mask_gen_with_reg_tensor(halves, offset=16)", errors.OutOfRange, "0..15"),
        ("r = vf.mask_gen_with_reg_tensor(halves, offset=tile[0, 0])", errors.InvalidType, "compile time"),
        ("r = vf.astype(x, every, dtype=pl.DT_INT4)", errors.NotSupported, "from FP16 and INT16"),
        ("r = vf.astype(halves, every, dtype=pl.DT_UINT4)", errors.NotSupported, "no conversions"),
        ("r = vf.astype(halves, every, dtype=pl.DT_INT4, round_mode=ODD)", errors.NotSupported, "CAST_ODD"),
    ],
)
def test_refusals(line, error, message):
    body = f"x, halves = vf.load_align(tile), vf.full(1.0, dtype=pl.DT_FP16)\n{line}  {MARK}"
    with pytest.raises(error, match=message) as caught:
        run_on_tiles(body, helpers="ODD = pl.VFRoundMode.CAST_ODD", tile=BYTES[None].copy())
    assert_points_at_mark(caught.value)
