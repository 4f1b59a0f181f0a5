"""A linear layer in MXFP8. The vector cores quantise the input in registers, and the cube multiplies.

The weights were quantised beforehand, and have one row for each output, as in torch.
"""

import numpy as np
import pypto_pro.language as pl

from kernels import mxfp8
from kernels.cases import CUBE_CORES, Case, ceil_div, integers, uniform
from kernels.matmul import next_tile, tiles
from kernels.mxfp8 import BLOCK, BLOCKS, E4M3, WIDTH, Codes, Reals, quantise_row, row_tiles

ROWS = 32
COLUMNS = 32
OUTPUTS = 75
# Cross-core flags. A flag counts only to 15, so the second keeps the vector cores from running far ahead.
QUANTISED, TAKEN = 0, 1

# The cube loads scales in pairs.
Scales = pl.Tensor[[pl.STATIC, BLOCKS // 2, 2], pl.DT_FP8E8M0]


@pl.jit()
def linear(
    x: Reals,
    weights: Codes,
    weight_scales: Scales,
    codes: Codes,
    scales: Scales,
    out: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32],
):
    height, width = out.shape
    e4m3, e8m0 = pl.DT_FP8E4M3FN, pl.DT_FP8E8M0
    real_tile, code_tile, scale_tile = row_tiles()
    scale_rows = pl.make_tensor(scales, [height, BLOCKS], dtype=pl.DT_UINT8)
    staged_x = tiles(pl.MemorySpace.Mat, [ROWS, WIDTH], e4m3, depth=1)
    staged_w = tiles(pl.MemorySpace.Mat, [WIDTH, COLUMNS], e4m3, 32 << 10, layout=pl.ZN)
    staged_x_scales = tiles(pl.MemorySpace.Mat, [ROWS, BLOCKS], e8m0, 96 << 10, 1, pl.ZZ)
    staged_w_scales = tiles(pl.MemorySpace.Mat, [BLOCKS, COLUMNS], e8m0, 97 << 10, layout=pl.NN)
    lefts = tiles(pl.MemorySpace.Left, [ROWS, WIDTH], e4m3, depth=1)
    rights = tiles(pl.MemorySpace.Right, [WIDTH, COLUMNS], e4m3)
    # The cube finds an operand's scales at a sixteenth of the operand's own address.
    left_scales = tiles(pl.MemorySpace.ScaleLeft, [ROWS, BLOCKS], e8m0, depth=1)
    right_scales = tiles(pl.MemorySpace.ScaleRight, [BLOCKS, COLUMNS], e8m0, [0, WIDTH * COLUMNS >> 4])
    sums = tiles(pl.MemorySpace.Acc, [ROWS, COLUMNS], pl.DT_FP32)

    block = pl.get_block_idx() // pl.get_subblock_num()
    for row in pl.range(block * ROWS, height, pl.get_block_num() * ROWS):
        m = pl.min(height - row, ROWS)

        with pl.section_vector():
            pl.set_ctrl_spr(60, 60, 0)
            for own in pl.range(row + pl.get_subblock_idx(), row + m, 2):
                pl.load(real_tile, x, [own, 0])
                quantise_row(real_tile, code_tile, scale_tile)
                pl.store(codes, code_tile, [own, 0])
                pl.store(scale_rows, scale_tile, [own, 0])
            pl.system.set_cross_core(pipe=pl.PipeType.MTE3, event_id=QUANTISED)
            pl.system.wait_cross_core(pipe=pl.PipeType.MTE3, event_id=TAKEN)

        with pl.section_cube():
            pl.system.wait_cross_core(pipe=pl.PipeType.MTE2, event_id=QUANTISED)
            left = fetch(lefts, staged_x, m, WIDTH, codes, [row, 0], [0, 1])
            left_scale = fetch(left_scales, staged_x_scales, m, BLOCKS, scales, [row, 0, 0], [0, 1])
            pl.system.set_cross_core(pipe=pl.PipeType.MTE2, event_id=TAKEN)
            for column in pl.range(0, width, COLUMNS):
                n = pl.min(width - column, COLUMNS)
                right = fetch(rights, staged_w, WIDTH, n, weights, [column, 0], [1, 0])
                right_scale = fetch(
                    right_scales, staged_w_scales, BLOCKS, n, weight_scales, [column, 0, 0], [1, 0]
                )
                acc = next_tile(sums, m, n)
                pl.matmul_mx(acc, left, right, left_scale, right_scale)
                pl.store(out, acc, [row, column])


def fetch(operands, staging, rows, columns, tensor, offsets, order):
    """Bring a block of `tensor` through `Mat` into the next tile of `operands`."""
    staged, operand = next_tile(staging, rows, columns), next_tile(operands, rows, columns)
    pl.load(staged, tensor, offsets, order=order)
    pl.move(operand, staged)
    return operand


def case(elements):
    rows = ceil_div(elements, WIDTH)
    x = np.ldexp(uniform((rows, WIDTH), -1, 1), integers((rows, BLOCKS), -3, 3).repeat(BLOCK, axis=1))
    weights, weight_scales, rounded_weights = mxfp8.reference(uniform((OUTPUTS, WIDTH), -1, 1, seed=1))
    weight_scales = weight_scales.reshape(OUTPUTS, -1, 2)
    codes, scales = np.empty(x.shape, E4M3), np.empty((rows, BLOCKS // 2, 2), np.uint8)
    out = np.empty((rows, OUTPUTS), np.float32)
    return Case(
        launch=lambda: linear[CUBE_CORES](x, weights, weight_scales, codes, scales, out),
        inputs=(x, weights, weight_scales),
        outputs=(out,),
        reference=lambda: (mxfp8.reference(x)[2].astype(np.float64) @ rounded_weights.T,),
        tolerance=1e-5,
        absolute_tolerance=1e-4,
    )
