"""How casts are spelled and called, apart from their values."""

import os
import subprocess
import sys

import ml_dtypes
import numba
import numpy as np
import pytest

import simtemu
import simtemu.language as pl
from tests.oracles import casts as oracle
from tests.support import STORAGE, bits_of, dtype, from_bits, run
from tests.support.numerics import cast_cases as cases
from tests.support.numerics.cast_routes import cast_call
from tests.support.snippets import assert_types, assert_values, sample

ROUND_DOWN = """
import numpy as np
import pypto_pro.language as pl

@pl.vector_function(mode="simt", max_threads=256)
def round_down(source: pl.Tensor[[1, 256], pl.DT_FP32], result: pl.Tensor[[1, 256], pl.DT_INT32]):
    column = pl.simt.linear_thread_idx()
    value = source[0, column]
    result[0, column] = pl.simt.cast(value, pl.DT_INT32, mode=pl.RoundMode.CAST_FLOOR)

@pl.jit()
def kernel(source: pl.Tensor[[1, 256], pl.DT_FP32], result: pl.Tensor[[1, 256], pl.DT_INT32]):
    with pl.section_vector():
        round_down[256](source, result)

source = np.arange(-64, 64, 0.5, dtype=np.float32).reshape(1, 256)
result = np.zeros((1, 256), np.int32)
kernel(source, result)
print(*result[0])
"""


def test_a_pypto_pro_script_runs_unchanged(tmp_path):
    script = tmp_path / "round_down.py"
    script.write_text(ROUND_DOWN)
    command = [sys.executable, "-m", "simtemu", "run", str(script)]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (finished.returncode, finished.stderr) == (0, "")
    assert finished.stdout.split() == [str(halves // 2) for halves in range(-128, 128)]


def test_the_modes_are_numbered_in_order():
    assert [(mode.value, mode.name) for mode in pl.RoundMode] == list(
        enumerate(f"CAST_{m}" for m in oracle.MODES)
    )


@pytest.mark.parametrize("source", oracle.TYPES)
def test_the_result_has_the_target_type(source):
    assert_types({cast_call(sample(source), to, mode): to for to, mode in cases.conversions_from(source)})


def test_spellings():
    assert_values(
        {
            "pl.simt.cast(f32(-2.5), pl.DT_INT32)": -2,
            "pl.simt.cast(value=f32(-2.5), dtype=pl.DT_INT32, mode=FLOOR)": -3,
            "pl.simt.cast(mode=MODES[1], dtype=TYPES['wide'], value=f32(2.5))": 3,
            "mode = pl.RoundMode.CAST_CEIL; kind = pl.DT_UINT32; pl.simt.cast(f32(2.5), kind, mode=mode)": 3,
            "pl.simt.cast(f32(2.5), pl.DT_INT32, mode=FLOOR if DOWN else MODES[1])": 2,
            "convert(f32(-2.5), pl.DT_INT64, FLOOR)": -3,
            "simt.cast(f32(7.9), pl.DT_INT32)": 7,
        },
        helpers="""
        simt = pl.simt
        DOWN = True
        FLOOR = pl.RoundMode.CAST_FLOOR
        MODES = (pl.RoundMode.CAST_RINT, pl.RoundMode.CAST_ROUND)
        TYPES = {"wide": pl.DT_INT64}

        def convert(value, kind, mode):
            return pl.simt.cast(value, kind, mode=mode)
        """,
    )


def test_constants_are_cast_like_other_values():
    assert_types(
        {"pl.simt.cast(7, pl.DT_UINT32)": "UINT32", "pl.simt.cast(7, pl.DT_UINT32) + u32(1)": "UINT32"}
    )
    assert_values(
        {
            "pl.simt.cast(-1, pl.DT_UINT32)": 2**32 - 1,
            "pl.simt.cast(511, pl.DT_INT8)": -1,
            "pl.simt.cast(-1, pl.DT_UINT32) + pl.simt.cast(2, pl.DT_UINT32)": 1,
            "pl.simt.cast(2**64 - 1, pl.DT_BF16, mode=pl.RoundMode.CAST_FLOOR)": 2.0**64,
            "pl.simt.cast(2**31 + 2**23 + 1, pl.DT_BF16, mode=pl.RoundMode.CAST_RINT)": 2.0**31,
            "pl.simt.cast(-2.5, pl.DT_INT32, mode=pl.RoundMode.CAST_ROUND)": -3,
            "pl.simt.cast(0.99999999, pl.DT_INT32)": 1,  # The literal is rounded to FP32 first.
            "pl.simt.cast(1e30, pl.DT_INT32)": 2**31 - 1,
            "pl.simt.cast(float('nan'), pl.DT_INT64)": 0,
            "pl.simt.cast(0.1, pl.DT_FP16)": float(np.float16(0.1)),
            "pl.simt.cast(1e6, pl.DT_FP16, mode=pl.RoundMode.CAST_TRUNC)": np.inf,
            "pl.simt.bitcast(1.0, pl.DT_UINT32)": 0x3F800000,
        }
    )


def test_worked_values_that_a_whole_warp_shares():
    for source in {case.triple[0] for case in cases.WORKED}:
        own = [case for case in cases.WORKED if case.triple[0] == source]
        outputs = {target: np.zeros(len(own), STORAGE[target]) for target in oracle.TYPES}
        lines = [
            f"{case.triple[1]}[{i}] = {cast_call(f'x[{i}]', *case.triple[1:])}" for i, case in enumerate(own)
        ]
        run("\n".join(lines), x=from_bits([case.bits for case in own], source), **outputs)
        assert [
            case for i, case in enumerate(own) if bits_of(outputs[case.triple[1]])[i] != case.result
        ] == []


@pytest.mark.parametrize("shape", [(), (0,), (1,), (33,), (2, 0, 3), (3, 5, 7), (300_001,)])
def test_array_casts_keep_the_shape(shape):
    values = np.random.default_rng(0).normal(0, 100, shape).astype(np.float32)
    result = simtemu.cast(values, pl.DT_INT32, mode=pl.RoundMode.CAST_FLOOR)
    np.testing.assert_array_equal(result, np.floor(values).astype(np.int32), strict=True)


def test_array_casts_read_any_layout_and_leave_it_alone():
    values = np.arange(24, dtype=np.float32).reshape(4, 6) + 0.5
    frozen = values.copy()
    frozen.flags.writeable = False
    for view in (values.T, values[::-1, ::2], frozen, np.broadcast_to(values[0], (3, 6))):
        np.testing.assert_array_equal(simtemu.cast(view, pl.DT_INT32), view.astype(np.int32), strict=True)
    np.testing.assert_array_equal(values, frozen)


def test_array_casts_fill_out():
    values, out = np.float32([1.5, -2.5, 3e9]), np.full(5, 9, np.int32)
    window = out[1:4]
    assert simtemu.cast(values, pl.DT_INT32, out=window) is window
    assert out.tolist() == [9, 1, -2, 2**31 - 1, 9]


@pytest.mark.parametrize(
    "out", [np.zeros(2, np.int32), np.zeros(3, np.int16), np.broadcast_to(np.int32(0), 3)]
)
def test_an_unsuitable_out_is_refused(out):
    with pytest.raises((TypeError, ValueError), match="out"):
        simtemu.cast(np.ones(3, np.float32), pl.DT_INT32, out=out)
    assert not out.any()


def test_array_casts_take_raw_bits_with_a_source():
    result = simtemu.cast(np.uint16([0x3FC0, 0xFF80]), pl.DT_FP32, source=pl.DT_BF16)
    assert result.tolist() == [1.5, -np.inf]


def test_array_casts_can_saturate():
    values = np.float32([1e6, -np.inf, np.nan, 1.5])
    assert simtemu.cast(values, pl.DT_FP16, saturate=True).tolist() == [65504, -65504, 0, 1.5]
    assert simtemu.cast(values, pl.DT_BF16).dtype == ml_dtypes.bfloat16


@pytest.mark.parametrize("source", oracle.INTEGERS)
def test_saturate_clamps_between_integer_types(source):
    low, high = oracle.limits(source)
    edges = {limit + step for name in oracle.INTEGERS for limit in oracle.limits(name) for step in (-1, 0, 1)}
    values = sorted(value for value in edges if low <= value <= high)
    for target in oracle.INTEGERS:
        lowest, highest = oracle.limits(target)
        expected = [min(max(value, lowest), highest) for value in values]
        assert (
            simtemu.cast(np.array(values, STORAGE[source]), dtype(target), saturate=True).tolist() == expected
        )
        if target in ("INT8", "UINT32"):
            routine = simtemu.scalar_cast(dtype(source), dtype(target), saturate=True)
            assert [routine(STORAGE[source](value)) for value in values] == expected


def test_saturate_keeps_an_integer_finite_in_fp16():
    rint = pl.RoundMode.CAST_RINT
    assert simtemu.cast(np.int64([70000, -(2**62)]), pl.DT_FP16, rint, saturate=True).tolist() == [
        65504,
        -65504,
    ]
    assert simtemu.scalar_cast(pl.DT_UINT16, pl.DT_FP16, rint, saturate=True)(65535) == 0x7BFF


def test_doubles_are_not_narrowed_silently():
    with pytest.raises((TypeError, ValueError, NotImplementedError), match="float64"):
        simtemu.cast(np.ones(3), pl.DT_FP16)


def test_scalar_routines_take_python_numbers():
    assert simtemu.scalar_cast(pl.DT_FP32, pl.DT_INT32, pl.RoundMode.CAST_FLOOR)(-2.5) == -3
    assert simtemu.scalar_cast(pl.DT_FP32, pl.DT_FP16, pl.RoundMode.CAST_ODD)(1.0001) == 0x3C01
    assert simtemu.scalar_cast(pl.DT_FP16, pl.DT_FP32, pl.RoundMode.CAST_NONE)(0xC100) == -2.5
    assert simtemu.scalar_cast(pl.DT_UINT64, pl.DT_INT8, pl.RoundMode.CAST_NONE)(2**64 - 1) == -1


def test_scalar_routines_work_in_a_users_parallel_loop():
    floor = simtemu.scalar_cast(pl.DT_FP32, pl.DT_INT32, pl.RoundMode.CAST_FLOOR)

    @numba.njit(parallel=True)
    def total(values):
        result = 0
        for i in numba.prange(len(values)):
            result += floor(values[i] * 0.5)  # Numba makes this product a double.
        return result

    assert total(np.arange(-101, 100, dtype=np.float32)) == sum(n // 2 for n in range(-101, 100))


WITHOUT_JIT = """
import numba
import numpy as np
import simtemu
import simtemu.language as pl
from simtemu import asc

floor = simtemu.scalar_cast(pl.DT_FP32, pl.DT_INT32, pl.RoundMode.CAST_FLOOR)

@numba.njit
def first_codes(x):
    reals, codes = asc.vector_float(), asc.vector_fp8_e4m3fn_t()
    asc.asc_loadalign(reals, x)
    reals[1] = floor(reals[0])
    asc.asc_float2e4m3_rn(codes, reals, asc.asc_create_mask_b32(asc.PAT_ALL))
    return codes[0], codes[4]

@pl.jit(mode="simt", max_threads=32)
def double(x: pl.Tensor[[64], pl.DT_FP32]):
    i = pl.simt.block_idx().x * 32 + pl.simt.linear_thread_idx()
    x[i] = x[i] * 2.0

assert not hasattr(first_codes, "py_func")
x = np.full(64, -1.25, np.float32)
with simtemu.options(workers=2):
    double[2, 32](x)
assert x.tolist() == [-2.5] * 64
assert floor(-2.5) == -3
assert first_codes(x) == (0xC2, 0xC4)
assert (simtemu.cast(np.resize(x, 300_000), pl.DT_INT32) == -2).all()
"""


def test_every_route_works_with_numbas_jit_disabled(tmp_path):
    script = tmp_path / "without_jit.py"
    script.write_text(WITHOUT_JIT)
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    finished = subprocess.run(
        [sys.executable, str(script)], capture_output=True, text=True, timeout=120, env=environment
    )
    assert (finished.returncode, finished.stderr) == (0, "")
