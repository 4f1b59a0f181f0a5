"""MXFP8 in vector registers: each block of 32 values becomes 32 e4m3fn codes and one power-of-two scale.

A scale is an E8M0 code: c stands for 2**(c - 127), from 0 to 254, and 255 is NaN. A block that holds a NaN or
an infinity gets the NaN scale and codes of zero, so all of it comes back as NaN.
"""

import ml_dtypes
import numpy as np
import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

from kernels.cases import VECTOR_CORES, Case, ceil_div, integers, uniform

BLOCK = 32
BLOCKS = 32
WIDTH = BLOCK * BLOCKS
E4M3 = ml_dtypes.float8_e4m3fn
HEADROOM = 8  # The exponent of e4m3fn's largest values. A block's largest is scaled into [256, 512).
NAN_SCALE = 255
SMALLEST_SCALE_BITS = 0x00400000  # Scale code 0 is 2**-127, which is subnormal in FP32.
NAN_BITS = 0x7FFFFFFF

Reals = pl.Tensor[[pl.STATIC, WIDTH], pl.DT_FP32]
Codes = pl.Tensor[[pl.STATIC, WIDTH], pl.DT_FP8E4M3FN]
Scales = pl.Tensor[[pl.STATIC, BLOCKS], pl.DT_UINT8]


@pl.vector_function
def quantise_row(reals, codes, scales):
    lanes = vf.create_mask(pattern=pl.MaskPattern.VL32, dtype=pl.DT_FP32)
    twice_the_bias = vf.full(254, lanes, dtype=pl.DT_INT32)
    nan_scale = vf.full(NAN_SCALE, lanes, dtype=pl.DT_INT32)
    for block in pl.range(BLOCKS):
        x = vf.load_align(reals, block * BLOCK)
        magnitudes = vf.abs(x, lanes)
        largest = vf.reduce_max(magnitudes, lanes)
        largest = vf.full(largest, lanes)
        exponent = vf.shift_right(vf.bit_cast(largest, dtype=pl.DT_INT32), 23, lanes)
        finite = vf.ne(exponent, 255, lanes)
        scale = vf.adds(exponent, -HEADROOM, lanes)
        scale = vf.maxs(scale, 0, lanes)
        inverse = vf.sub(twice_the_bias, scale, lanes)
        inverse = vf.shift_left(inverse, 23, lanes)
        x = vf.mul(x, vf.bit_cast(inverse, dtype=pl.DT_FP32), lanes)
        narrow = vf.astype(x, finite, dtype=pl.DT_FP8E4M3FN, saturate=pl.SaturateMode.ON)
        vf.store_align(codes, narrow, lanes, block * BLOCK, dist=pl.StoreDist.PACK4)
        # Saturation turns NaN into 0, so only the scale can record it.
        scale = vf.select(scale, nan_scale, finite)
        scale_byte = vf.astype(scale, lanes, dtype=pl.DT_UINT8)
        vf.store_align(scales, scale_byte, lanes, block, dist=pl.StoreDist.FIRST_ELEMENT)


@pl.vector_function
def dequantise_row(codes, scales, reals):
    lanes = vf.create_mask(pattern=pl.MaskPattern.VL32, dtype=pl.DT_FP32)
    nan = vf.full(NAN_BITS, lanes, dtype=pl.DT_UINT32)
    for block in pl.range(BLOCKS):
        narrow = vf.load_align(codes, block * BLOCK, dist=pl.LoadDist.UNPK4)
        x = vf.astype(narrow, lanes, dtype=pl.DT_FP32)
        scale_byte = vf.load_align(scales, block, dist=pl.LoadDist.BRC)
        scale = vf.astype(scale_byte, lanes, dtype=pl.DT_UINT32)
        # A scale is an FP32 exponent field, except that fields of 0 and 255 would mean zero and inf.
        finite = vf.ne(scale, NAN_SCALE, lanes)
        scale = vf.shift_left(scale, 23, lanes)
        scale = vf.maxs(scale, SMALLEST_SCALE_BITS, lanes)
        scale = vf.select(scale, nan, finite)
        x = vf.mul(x, vf.bit_cast(scale, dtype=pl.DT_FP32), lanes)
        vf.store_align(reals, x, lanes, block * BLOCK)


def row_tile(width, dtype, address):
    kind = pl.TileType(shape=[1, width], dtype=dtype)
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids="auto", depth=1).current()


def row_tiles():
    return (
        row_tile(WIDTH, pl.DT_FP32, 0),
        row_tile(WIDTH, pl.DT_FP8E4M3FN, 4 * WIDTH),
        row_tile(BLOCKS, pl.DT_UINT8, 5 * WIDTH),
    )


@pl.jit()
def quantise(x: Reals, codes: Codes, scales: Scales):
    real_tile, code_tile, scale_tile = row_tiles()
    with pl.section_vector():
        # Without this, `saturate=` is ignored, and values scaled past 464 become NaN.
        pl.set_ctrl_spr(60, 60, 0)
        for row in pl.range(pl.get_block_idx(), x.shape[0], pl.get_block_num()):
            pl.load(real_tile, x, [row, 0])
            quantise_row(real_tile, code_tile, scale_tile)
            pl.store(codes, code_tile, [row, 0])
            pl.store(scales, scale_tile, [row, 0])


@pl.jit()
def dequantise(codes: Codes, scales: Scales, out: Reals):
    real_tile, code_tile, scale_tile = row_tiles()
    with pl.section_vector():
        for row in pl.range(pl.get_block_idx(), out.shape[0], pl.get_block_num()):
            pl.load(code_tile, codes, [row, 0])
            pl.load(scale_tile, scales, [row, 0])
            dequantise_row(code_tile, scale_tile, real_tile)
            pl.store(out, real_tile, [row, 0])


def reference(x):
    """The codes, the scales, and the values that they stand for."""
    blocks = x.reshape(len(x), BLOCKS, BLOCK)
    finite = np.isfinite(blocks).all(axis=2, keepdims=True)
    blocks = np.where(finite, blocks, 0)
    largest = np.abs(blocks).max(axis=2, keepdims=True).clip(min=2.0 ** (HEADROOM - 127))
    exponents = np.frexp(largest)[1] - 1 - HEADROOM
    codes = np.ldexp(blocks, -exponents).clip(-448, 448).astype(E4M3)
    scales = np.where(finite, exponents + 127, NAN_SCALE).astype(np.uint8)
    restored = np.where(
        finite, np.ldexp(codes.astype(np.float32), exponents), np.uint32(NAN_BITS).view(np.float32)
    )
    return codes.reshape(x.shape), scales[..., 0], restored.reshape(x.shape)


def case(elements, round_trip=None):
    """`round_trip(x, codes, scales, restored)` stands in for the two kernels, if it is given."""
    rows = ceil_div(elements, WIDTH)
    x = np.ldexp(uniform((rows, WIDTH), -1, 1), integers((rows, BLOCKS), -30, 30).repeat(BLOCK, axis=1))
    x[0, :BLOCK] = 0
    outputs = np.empty(x.shape, E4M3), np.empty((rows, BLOCKS), np.uint8), np.empty_like(x)
    launch = round_trip or launch_both
    return Case(
        launch=lambda: launch(x, *outputs), inputs=(x,), outputs=outputs, reference=lambda: reference(x)
    )


def launch_both(x, codes, scales, restored):
    quantise[VECTOR_CORES](x, codes, scales)
    dequantise[VECTOR_CORES](codes, scales, restored)
