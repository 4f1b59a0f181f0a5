"""Row gather, as in an embedding look-up. Threads run along a row, so that a warp's accesses coalesce."""

import numpy as np
import pypto_pro.language as pl

from kernels.cases import Case, ceil_div, integers, matrix_shape, uniform

BLOCK_COLUMNS = 64
BLOCK_ROWS = 16


@pl.jit(mode="simt", max_threads=BLOCK_COLUMNS * BLOCK_ROWS)
def gather_rows(
    table: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32],
    indices: pl.Tensor[[pl.STATIC], pl.DT_INT32],
    out: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32],
):
    rows, width = out.shape
    column = pl.simt.block_idx().x * BLOCK_COLUMNS + pl.simt.thread_idx().x
    row = pl.simt.block_idx().y * BLOCK_ROWS + pl.simt.thread_idx().y
    if row < rows and column < width:
        out[row, column] = table[indices[row], column]


def reference(table, indices):
    return table[indices]


def case(elements):
    rows, width = matrix_shape(elements, widest=512)
    table = uniform((rows, width), -1, 1)
    indices = integers(rows, 0, rows)
    out = np.empty_like(table)
    grid = (ceil_div(width, BLOCK_COLUMNS), ceil_div(rows, BLOCK_ROWS))
    return Case(
        launch=lambda: gather_rows[grid, (BLOCK_COLUMNS, BLOCK_ROWS)](table, indices, out),
        inputs=(table, indices),
        outputs=(out,),
        reference=lambda: (reference(table, indices),),
    )
