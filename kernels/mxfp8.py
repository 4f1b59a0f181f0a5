"""MXFP8 in vector registers: each block of 32 values becomes 32 e4m3fn codes and one power-of-two scale."""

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

Reals = pl.Tensor[[pl.STATIC, WIDTH], pl.DT_FP32]
Codes = pl.Tensor[[pl.STATIC, WIDTH], pl.DT_FP8E4M3FN]
Scales = pl.Tensor[[pl.STATIC, BLOCKS], pl.DT_UINT8]


@pl.vector_function
def quantise_row(reals, codes, scales):
    lanes = vf.create_mask(pattern=pl.MaskPattern.VL32, dtype=pl.DT_FP32)
    twice_the_bias = vf.full(254, lanes, dtype=pl.DT_INT32)
    for block in pl.range(BLOCKS):
        x = vf.load_align(reals, block * BLOCK)
        magnitudes = vf.abs(x, lanes)
        largest = vf.reduce_max(magnitudes, lanes)
        largest = vf.full(largest, lanes)
        scale = vf.shift_right(vf.bit_cast(largest, dtype=pl.DT_INT32), 23, lanes)
        scale = vf.adds(scale, -HEADROOM, lanes)
        scale = vf.maxs(scale, 1, lanes)  # As FP32, an exponent field of 0 is zero, not a power of two.
        inverse = vf.sub(twice_the_bias, scale, lanes)
        inverse = vf.shift_left(inverse, 23, lanes)
        x = vf.mul(x, vf.bit_cast(inverse, dtype=pl.DT_FP32), lanes)
        narrow = vf.astype(x, lanes, dtype=pl.DT_FP8E4M3FN, saturate=pl.SaturateMode.ON)
        vf.store_align(codes, narrow, lanes, block * BLOCK, dist=pl.StoreDist.PACK4)
        scale_byte = vf.astype(scale, lanes, dtype=pl.DT_UINT8)
        vf.store_align(scales, scale_byte, lanes, block, dist=pl.StoreDist.FIRST_ELEMENT)


@pl.vector_function
def dequantise_row(codes, scales, reals):
    lanes = vf.create_mask(pattern=pl.MaskPattern.VL32, dtype=pl.DT_FP32)
    for block in pl.range(BLOCKS):
        narrow = vf.load_align(codes, block * BLOCK, dist=pl.LoadDist.UNPK4)
        x = vf.astype(narrow, lanes, dtype=pl.DT_FP32)
        scale_byte = vf.load_align(scales, block, dist=pl.LoadDist.BRC)
        scale = vf.astype(scale_byte, lanes, dtype=pl.DT_UINT32)
        scale = vf.shift_left(scale, 23, lanes)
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
    largest = np.abs(blocks).max(axis=2, keepdims=True).clip(min=2.0 ** (HEADROOM - 126))
    exponents = np.frexp(largest)[1] - 1 - HEADROOM
    codes = np.ldexp(blocks, -exponents).clip(-448, 448).astype(E4M3)
    restored = np.ldexp(codes.astype(np.float32), exponents)
    return codes.reshape(x.shape), (exponents[..., 0] + 127).astype(np.uint8), restored.reshape(x.shape)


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
