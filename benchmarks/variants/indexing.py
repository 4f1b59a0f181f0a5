"""Two ways to find a thread's row and column: blocks narrower than a warp, and division."""

import numpy as np
import pypto_pro.language as pl

from kernels.cases import Case, ceil_div, matrix_shape, uniform

SIDE = 16
THREADS = 256


@pl.jit(mode="simt", max_threads=SIDE * SIDE)
def stencil(
    x: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32], out: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32]
):
    """The mean of four neighbours. `x` has a border of one element all round."""
    rows, width = out.shape
    column = pl.simt.block_idx().x * SIDE + pl.simt.thread_idx().x
    row = pl.simt.block_idx().y * SIDE + pl.simt.thread_idx().y
    if row < rows and column < width:
        vertical = x[row, column + 1] + x[row + 2, column + 1]
        horizontal = x[row + 1, column] + x[row + 1, column + 2]
        out[row, column] = (vertical + horizontal) * 0.25


def stencil_case(elements):
    rows, width = matrix_shape(elements, widest=2048)
    x = uniform((rows + 2, width + 2), -1, 1)
    out = np.empty((rows, width), np.float32)
    grid = (ceil_div(width, SIDE), ceil_div(rows, SIDE))

    def reference():
        return (((x[:-2, 1:-1] + x[2:, 1:-1]) + (x[1:-1, :-2] + x[1:-1, 2:])) * 0.25,)

    return Case(lambda: stencil[grid, (SIDE, SIDE)](x, out), (x,), (out,), reference)


@pl.jit(mode="simt", max_threads=THREADS)
def bias_add(
    x: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32],
    bias: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    out: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32],
):
    rows, width = x.shape
    i = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    if i < rows * width:
        row = i // width
        column = i % width
        out[row, column] = x[row, column] + bias[column]


def bias_add_case(elements):
    rows, width = matrix_shape(elements, widest=1000)
    x = uniform((rows, width), -1, 1)
    bias = uniform(width, -1, 1, seed=1)
    out = np.empty_like(x)
    blocks = ceil_div(x.size, THREADS)
    return Case(lambda: bias_add[blocks, THREADS](x, bias, out), (x, bias), (out,), lambda: (x + bias,))
