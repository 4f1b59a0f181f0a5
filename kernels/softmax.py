"""Softmax of each row. One warp takes a row, so its two reductions need neither a tile nor a barrier."""

import math

import numpy as np
import pypto_pro.language as pl

from kernels.cases import Case, ceil_div, matrix_shape, uniform

WARP = 32
BLOCK_ROWS = 8


@pl.jit(mode="simt", max_threads=WARP * BLOCK_ROWS)
def softmax(
    x: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32], out: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32]
):
    rows, width = x.shape
    lane = pl.simt.thread_idx().x
    row = pl.simt.block_idx().x * BLOCK_ROWS + pl.simt.thread_idx().y
    if row >= rows:
        return

    largest = -math.inf
    for column in pl.range(lane, width, WARP):
        largest = pl.simt.max(largest, x[row, column])
    largest = pl.simt.warp_reduce_max(largest)

    total = 0.0
    for column in pl.range(lane, width, WARP):
        power = pl.simt.exp(x[row, column] - largest)
        out[row, column] = power
        total += power
    inverse = 1.0 / pl.simt.warp_reduce_add(total)

    for column in pl.range(lane, width, WARP):
        out[row, column] *= inverse


def reference(x):
    powers = np.exp(x.astype(np.float64) - x.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def case(elements):
    rows, width = matrix_shape(elements, widest=1024)
    x = uniform((rows, width), -8, 8)
    out = np.empty_like(x)
    blocks = ceil_div(rows, BLOCK_ROWS)
    return Case(
        launch=lambda: softmax[blocks, (WARP, BLOCK_ROWS)](x, out),
        inputs=(x,),
        outputs=(out,),
        reference=lambda: (reference(x),),
        tolerance=1e-5,
    )
