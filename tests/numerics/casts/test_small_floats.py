"""`simtemu.cast` and `simtemu.scalar_cast` for the small floats, against the oracle and the libraries."""

import en_dtypes
import gfloat
import gfloat.formats
import ml_dtypes
import numba
import numpy as np
import pytest

import simtemu
import simtemu.language as pl
from simtemu import asc, errors
from tests.oracles import fp8
from tests.support import dtype
from tests.support.registers.lanes import NARROWING, SMALL_FLOAT_PAIRS, assert_same_bits

pytestmark = pytest.mark.usefixtures("restore_ctrl")


PAIRS = SMALL_FLOAT_PAIRS | {("BF16", "FP8E8M0"): ("RINT",), ("FP8E8M0", "BF16"): ("RINT",)}
TRIPLES = [(*pair, mode) for pair, modes in PAIRS.items() for mode in modes]
STORAGE = {"FP32": np.float32, "FP16": np.float16, "BF16": ml_dtypes.bfloat16}
EVERY_16 = np.arange(1 << 16, dtype=np.uint16)
SWEEP = (EVERY_16.astype(np.uint32)[:, None] << 16 | np.array([0, 1, 0xFFFF], np.uint32)).ravel()
REALS = SWEEP[~np.isnan(SWEEP.view(np.float32))].view(np.float32)
BFLOATS = EVERY_16[EVERY_16 % 0x8000 <= 0x7F80].view(ml_dtypes.bfloat16)


def cast(bits, source, target, mode="RINT", **options):
    array, mode = bits.view(STORAGE.get(source, np.uint8)), pl.VFRoundMode[f"CAST_{mode}"]
    return simtemu.cast(array, dtype(target), mode=mode, source=dtype(source), **options).view(
        fp8.storage(target)
    )


@pytest.mark.parametrize(("source", "target", "mode"), TRIPLES)
def test_cast_equals_the_oracle(source, target, mode):
    bits = fp8.telling_inputs(source, target)
    bits = np.concatenate([bits, SWEEP]) if source == "FP32" else bits
    for saturate in (False, True) if target in fp8.NAN and fp8.BITS[target] == 8 else (False,):
        expected = fp8.convert(bits, source, target, mode, saturate)
        assert_same_bits(cast(bits, source, target, mode, saturate=saturate), expected, saturate)


@pytest.mark.parametrize(
    ("source", "target", "mode", "saturate"),
    [
        ("FP32", "FP8E4M3FN", "RINT", True),
        ("FP16", "HF8", "HYBRID", False),
        ("BF16", "FP4E1M2", "FLOOR", False),
        ("FP8E5M2", "FP32", "RINT", False),
    ],
)
def test_scalar_cast_from_python_and_njit(source, target, mode, saturate):
    convert = simtemu.scalar_cast(
        dtype(source), dtype(target), pl.VFRoundMode[f"CAST_{mode}"], saturate=saturate
    )

    @numba.njit
    def convert_all(values, out):
        for index in range(len(values)):
            out[index] = convert(values[index])

    bits = fp8.telling_inputs(source, target)
    values = bits.view(np.float32) if source == "FP32" else bits
    out = np.empty(len(bits), np.float32 if target == "FP32" else fp8.storage(target))
    convert_all(values, out)
    assert_same_bits(out, fp8.convert(bits, source, target, mode, saturate))
    assert convert(values[60]) == out[60]


def test_cast_defaults_keep_the_shape_and_ignore_ctrl():
    x = np.array([[1.0625, 16, 500], [-np.inf, np.nan, -0.0]], np.float32)
    asc.asc_set_ctrl(0x1000000000000008)
    assert simtemu.cast(x, pl.DT_HF8).view(np.uint8).tolist() == [[0x09, 0x40, 0x62], [0xEF, 0x80, 0]]
    out = np.empty(x.shape, ml_dtypes.float8_e4m3fn)
    assert simtemu.cast(x, pl.DT_FP8E4M3FN, out=out) is out
    assert out.view(np.uint8).tolist() == [[0x38, 0x58, 0x7F], [0xFF, 0x7F, 0x80]]
    assert simtemu.cast(out[0, :2], pl.DT_FP32).tolist() == [1, 16]


def test_cast_refuses_what_the_device_lacks():
    with pytest.raises(errors.NotSupported, match="FP16 to FP8E4M3FN"):
        simtemu.cast(np.zeros(4, np.float16), pl.DT_FP8E4M3FN)
    with pytest.raises(errors.NotSupported, match="CAST_FLOOR"):
        simtemu.cast(np.zeros(4, np.float32), pl.DT_FP8E5M2, mode=pl.RoundMode.CAST_FLOOR)


def test_hybrid_rounding_moves_exact_values_up():
    x = np.array([1.0625, 16, 18, 100.1, 32768, 40959, 2.0**-22, 2.0**-23], np.float32)
    assert cast(x, "FP32", "HF8", "ROUND").tobytes().hex(" ") == "09 40 41 4a 6e 6e 01 01"
    assert cast(x, "FP32", "HF8", "HYBRID").tobytes().hex(" ") == "09 41 41 4a 6f 6e 02 01"


@pytest.mark.parametrize(
    ("values", "source", "target", "mode", "library_type"),
    [
        (REALS, "FP32", "FP8E4M3FN", "RINT", ml_dtypes.float8_e4m3fn),
        (REALS, "FP32", "FP8E5M2", "RINT", ml_dtypes.float8_e5m2),
        (SWEEP.view(np.float32), "FP32", "HF8", "ROUND", en_dtypes.hifloat8),
        (EVERY_16.view(np.float16), "FP16", "HF8", "ROUND", en_dtypes.hifloat8),
        (BFLOATS, "BF16", "FP4E2M1", "RINT", ml_dtypes.float4_e2m1fn),
        (BFLOATS, "BF16", "FP4E2M1", "RINT", en_dtypes.float4_e2m1),
        (BFLOATS, "BF16", "FP4E1M2", "RINT", en_dtypes.float4_e1m2),
        (EVERY_16[0x80:0x8000].view(ml_dtypes.bfloat16), "BF16", "FP8E8M0", "RINT", en_dtypes.float8_e8m0),
    ],
)
def test_numpy_libraries_agree(values, source, target, mode, library_type):
    with np.errstate(all="ignore"):
        theirs = values.astype(np.float32).astype(library_type)
        assert_same_bits(cast(values, source, target, mode), theirs)
        if target != "FP8E8M0":
            codes = np.arange(1 << fp8.BITS[target], dtype=np.uint8)
            widened = fp8.decode(cast(codes, target, source), source)
            assert list(map(str, widened)) == list(map(str, codes.view(library_type).astype(float)))


def test_torch_agrees():
    torch = pytest.importorskip("torch")
    for target, kind, saturate in (
        ("FP8E4M3FN", torch.float8_e4m3fn, True),
        ("FP8E5M2", torch.float8_e5m2, False),
    ):
        theirs = torch.from_numpy(REALS).to(kind).view(torch.uint8).numpy()
        assert_same_bits(cast(REALS, "FP32", target, saturate=saturate), theirs, target)


def test_gfloat_agrees():
    modes = ("TiesToEven", "TiesToAway", "TowardNegative", "TowardPositive", "TowardZero")
    cases = [
        (REALS, "FP32", "FP8E4M3FN", "RINT", "TiesToEven", "e4m3", saturate) for saturate in (False, True)
    ]
    for ours, theirs in zip(NARROWING["BF16", "FP4E2M1"], modes, strict=True):
        cases.append((BFLOATS, "BF16", "FP4E2M1", ours, theirs, "e2m1", True))
    for values, source, target, ours, theirs, name, saturate in cases:
        format = getattr(gfloat.formats, f"format_info_ocp_{name}")
        with np.errstate(all="ignore"):
            expected = gfloat.round_ndarray(format, values.astype(float), gfloat.RoundMode[theirs], saturate)
        codes = cast(values, source, target, ours, saturate=saturate and name == "e4m3")
        np.testing.assert_array_equal(fp8.decode(codes, target), expected)


@numba.njit
def by_registers(reals, out):
    src, e4m3, e5m2 = asc.vector_float(), asc.vector_fp8_e4m3fn_t(), asc.vector_fp8_e5m2_t()
    every = asc.asc_create_mask_b32(asc.PAT_ALL)
    for start in range(0, len(reals), 64):
        asc.asc_loadalign(src, reals, start)
        asc.asc_float2e4m3_rn(e4m3, src, every)
        asc.asc_float2e5m2_rn(e5m2, src, every)
        asc.asc_storealign_pack_quarter(out[0], asc.vector_uint32_t(e4m3), start, every)
        asc.asc_storealign_pack_quarter(out[1], asc.vector_uint32_t(e5m2), start, every)


@pytest.mark.long
@pytest.mark.parametrize("saturate", [False, True])
def test_every_fp32_input(saturate):
    """No boundary lies among the low 16 bits but the one after zero, so the sweep gives every result."""
    asc.asc_set_ctrl(0x1000000000000008 if saturate else 0x1001000000000008)
    targets = ("FP8E4M3FN", "FP8E5M2")
    tables = [fp8.convert(SWEEP, "FP32", target, saturate=saturate).reshape(-1, 3) for target in targets]
    assert all(np.array_equal(table[:, 1], table[:, 2]) for table in tables)
    rows = 8
    bits, out = np.arange(rows << 16, dtype=np.uint32), np.empty((2, rows << 16), np.uint8)
    for first in range(0, 1 << 16, rows):
        by_registers(bits.view(np.float32), out)
        for target, table, from_registers in zip(targets, tables, out, strict=True):
            expected = table[first : first + rows, 1].repeat(1 << 16)
            expected[:: 1 << 16] = table[first : first + rows, 0]
            assert np.array_equal(from_registers, expected), (target, hex(first))
            assert np.array_equal(cast(bits, "FP32", target, saturate=saturate), expected), (
                target,
                hex(first),
            )
        bits += rows << 16
