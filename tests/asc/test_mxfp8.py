"""Whole MXFP8 quantisers against the oracle: one as it would be ported from C, and the reference kernels."""

import numpy as np
import pytest

import simtemu
from simtemu import asc
from tests.oracles import fp8
from tests.support.registers.lanes import LAUNCH_CTRL, assert_same_bits


def awkward_blocks():
    """Rows of 32 FP32: one for each exponent, subnormals too, and then zeros, NaN and infinities."""
    rng = np.random.default_rng(0)
    exponents = (np.arange(255)[:, None] - rng.integers(0, 20, (255, 32))).clip(min=0)
    exponents[:, 7] = np.arange(255)
    bits = (
        rng.integers(0, 2, exponents.shape) << 31
        | exponents << 23
        | rng.integers(0, 1 << 23, exponents.shape)
    )
    special = rng.standard_normal((33, 32)).astype(np.float32)
    special[0], special[1], special[2] = 0.0, -0.0, np.nan
    special[3:10, 31] = np.nan, -np.nan, np.inf, -np.inf, np.finfo(np.float32).max, 511.9, 1e-45
    return np.concatenate([bits.astype(np.uint32).view(np.float32), special])


BLOCKS = awkward_blocks()


def quantise_as_in_c(x, count, codes, scales):
    """BF16 in, with no scalar access to a register."""
    asc.asc_set_saturation_strategy(asc.asc_override_strategy.USE_API)
    halves, reals = asc.vector_bfloat16_t(), asc.vector_float()
    bits, nan_scale, bias = asc.vector_int32_t(reals), asc.vector_int32_t(), asc.vector_int32_t()
    asc.asc_duplicate_scalar(nan_scale, 255)
    asc.asc_duplicate_scalar(bias, 254)
    block = asc.asc_create_mask_b32(asc.PAT_VL32)
    source, target = 0, 0
    for index in range((count + 31) // 32):
        mask, count = asc.asc_update_mask_b32(count)[0], count - 32
        asc.asc_and(mask, mask, block, block)
        source = asc.asc_loadalign_unpack_postupdate(halves, x, source, 32)
        asc.asc_bfloat162float(reals, halves, mask, asc.ASC_POSITION_EVEN)

        exponent = asc.asc_shiftright_scalar(asc.asc_shiftleft_scalar(bits, 1, mask), 24, mask)
        asc.asc_and(exponent, exponent, nan_scale, mask)
        asc.asc_duplicate(exponent, asc.asc_reduce_max(exponent, mask), mask)
        finite = asc.asc_lt_scalar(exponent, 255, mask)
        scale = asc.asc_max_scalar(asc.asc_add_scalar(exponent, -8, mask), 0, mask)
        scale_byte = asc.vector_uint8_t(asc.asc_select(scale, nan_scale, finite))
        asc.asc_storealign_1st(scales, scale_byte, index)

        inverse = asc.asc_shiftleft_scalar(asc.asc_sub(bias, scale, mask), 23, mask)
        asc.asc_mul(reals, reals, asc.vector_float(inverse), mask)
        narrow = asc.asc_float2e4m3_rn_sat(reals, finite, asc.ASC_DISPERSE_FIRST_QUARTER)
        target = asc.asc_storealign_pack_quarter_postupdate(
            codes, asc.vector_uint32_t(narrow), target, 32, mask
        )


def test_a_quantiser_ported_from_c(world):
    halves = (BLOCKS.view(np.uint32) >> 16).astype(np.uint16).ravel()
    count = len(halves) - 5
    codes, scales = np.zeros(len(halves), np.uint8), np.zeros(len(BLOCKS), np.uint8)
    halves[count:] = 0x7FC0  # The last block is partial, and must not see these NaNs.
    asc.asc_set_ctrl(LAUNCH_CTRL)
    world(quantise_as_in_c)(halves, count, codes[:count], scales)

    halves[count:] = 0
    expected = fp8.mx_quantise((halves.astype(np.uint32) << 16).view(np.float32).reshape(-1, 32))
    assert_same_bits(codes, expected[0].ravel())
    assert_same_bits(scales, expected[1])
    assert set(scales) == {*range(247), 255}


@pytest.fixture(params=["kernel", "njit", "python"])
def reference_kernels(request, monkeypatch):
    """`quantise` and `dequantise`, on arrays of 1024 values or 32 scales to a row."""
    simtemu.install()
    from kernels import mxfp8, mxfp8_asc

    if request.param == "kernel":
        return mxfp8.quantise[2], mxfp8.dequantise[2]
    if request.param == "python":
        for name in ("power_of_two", "quantise", "dequantise"):
            monkeypatch.setattr(mxfp8_asc, name, getattr(mxfp8_asc, name).py_func)

    def on_flat_arrays(function):
        return lambda *arrays: function(*(array.ravel() for array in arrays))

    return on_flat_arrays(mxfp8_asc.quantise), on_flat_arrays(mxfp8_asc.dequantise)


def test_the_reference_quantisers_keep_nan_and_use_scale_0(reference_kernels):
    x = BLOCKS.reshape(-1, 1024)
    codes, scales = np.empty(x.shape, np.uint8), np.empty((len(x), 32), np.uint8)
    reference_kernels[0](x, codes, scales)
    for actual, expected in zip((codes, scales), fp8.mx_quantise(BLOCKS), strict=True):
        assert_same_bits(actual.ravel(), expected.ravel())


def test_the_reference_dequantisers_take_every_scale(reference_kernels):
    scales = np.arange(288).astype(np.uint8)
    codes = np.random.default_rng(0).integers(0, 256, (288, 32), np.uint8)
    codes[:, :3] = 0, 0x38, 0xFE
    out = np.empty((9, 1024), np.float32)
    reference_kernels[1](codes.reshape(out.shape), scales.reshape(9, 32), out)
    assert_same_bits(out.ravel(), fp8.mx_dequantise(codes, scales).ravel())
    assert out[0, 1] == 2.0**-127


def test_the_numpy_reference_agrees_with_the_oracle():
    simtemu.install()
    from kernels import mxfp8

    codes, scales = fp8.mx_quantise(BLOCKS)
    results = mxfp8.reference(BLOCKS.reshape(-1, 1024))
    for actual, expected in zip(results, (codes, scales, fp8.mx_dequantise(codes, scales)), strict=True):
        assert_same_bits(actual.ravel(), expected.ravel())
