"""The MXFP8 of `kernels.mxfp8`, written with the C API's intrinsics and compiled by `@numba.njit`.

It launches no kernel, so it is not in `kernels.NAMES`.
"""

import numba
import numpy as np

from kernels import mxfp8
from kernels.mxfp8 import BLOCK, HEADROOM, NAN_BITS, NAN_SCALE, SMALLEST_SCALE_BITS
from simtemu import asc


@numba.njit
def power_of_two(exponent_field):
    """The value of an E8M0 code, as FP32."""
    bits = max(np.int64(exponent_field) << 23, SMALLEST_SCALE_BITS)
    return np.uint32(NAN_BITS if exponent_field == NAN_SCALE else bits).view(np.float32)


@numba.njit
def quantise(x, codes, scales):
    reals, largest, narrow = asc.vector_float(), asc.vector_float(), asc.vector_fp8_e4m3fn_t()
    lanes, no_lanes = asc.asc_create_mask_b32(asc.PAT_VL32), asc.asc_create_mask_b32(asc.PAT_ALLF)
    words = codes.view(np.uint32)
    for block in range(len(scales)):
        asc.asc_loadalign(reals, x, block * BLOCK)
        asc.asc_abs(largest, reals, lanes)
        asc.asc_reduce_max(largest, largest, lanes)
        exponent = asc.vector_int32_t(largest)[0] >> 23
        finite = exponent != 255
        scale = max(exponent - HEADROOM, 0)
        asc.asc_mul_scalar(reals, reals, power_of_two(254 - scale), lanes)
        # On a device, clear bit 60 of CTRL first. Otherwise `_sat` is ignored, and values past 464 give NaN.
        asc.asc_float2e4m3_rn_sat(narrow, reals, lanes if finite else no_lanes)
        asc.asc_storealign_pack_quarter(words, asc.vector_uint32_t(narrow), block * BLOCK // 4, lanes)
        # Saturation turns NaN into 0, so only the scale can record it.
        scales[block] = scale if finite else NAN_SCALE


@numba.njit
def dequantise(codes, scales, out):
    reals, narrow = asc.vector_float(), asc.vector_fp8_e4m3fn_t()
    lanes = asc.asc_create_mask_b32(asc.PAT_VL32)
    for block in range(len(scales)):
        asc.asc_loadalign_unpack4(narrow, codes, block * BLOCK)
        asc.asc_e4m32float(reals, narrow, lanes)
        asc.asc_mul_scalar(reals, reals, power_of_two(scales[block]), lanes)
        asc.asc_storealign(out, reals, block * BLOCK, lanes)


def round_trip(x, codes, scales, restored):
    code_bytes = codes.view(np.uint8).ravel()  # Numba has no FP8 arrays.
    quantise(x.ravel(), code_bytes, scales.ravel())
    dequantise(code_bytes, scales.ravel(), restored.ravel())


def case(elements):
    return mxfp8.case(elements, round_trip)
