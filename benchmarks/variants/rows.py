"""Each thread walks a row of its own, so the lanes of a warp are a row apart."""

import numpy as np
import pypto_pro.language as pl

from kernels.cases import Case, ceil_div, matrix_shape, uniform

THREADS = 256
WIDTH = 256


@pl.jit(mode="simt", max_threads=THREADS)
def row_copy(
    x: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32], out: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32]
):
    rows, width = x.shape
    row = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    if row < rows:
        for column in pl.range(width):
            out[row, column] = x[row, column]


def row_copy_case(elements):
    x = uniform(matrix_shape(elements, WIDTH), -1, 1)
    out = np.empty_like(x)
    blocks = ceil_div(len(x), THREADS)
    return Case(lambda: row_copy[blocks, THREADS](x, out), (x,), (out,), lambda: (x,))


@pl.jit(mode="simt", max_threads=THREADS)
def row_sum(x: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32], out: pl.Tensor[[pl.STATIC], pl.DT_FP32]):
    rows, width = x.shape
    row = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    if row < rows:
        total = 0.0
        for column in pl.range(width):
            total += x[row, column]
        out[row] = total


def row_sum_case(elements):
    x = uniform(matrix_shape(elements, WIDTH), -1, 1)
    out = np.empty(len(x), np.float32)
    blocks = ceil_div(len(x), THREADS)
    # `cumsum` adds from left to right, as the kernel does; `sum` does not.
    return Case(lambda: row_sum[blocks, THREADS](x, out), (x,), (out,), lambda: (x.cumsum(axis=1)[:, -1],))
