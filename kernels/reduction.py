"""The sum of each row, by a tree in UB: at every level, half of the threads add in the other half's sums."""

import numpy as np
import pypto_pro.language as pl

from kernels.cases import VECTOR_CORES, Case, matrix_shape, uniform

THREADS = 256


@pl.vector_function(mode="simt", max_threads=THREADS)
def reduce_rows(x, sums, partial):
    rows, width = x.shape
    thread = pl.simt.linear_thread_idx()
    for row in pl.range(pl.simt.block_idx().x, rows, pl.simt.grid_dim().x):
        total = 0.0
        for column in pl.range(thread, width, THREADS):
            total += x[row, column]
        partial[0, thread] = total
        pl.simt.syncthreads()

        half = THREADS // 2
        while half > 0:
            if thread < half:
                partial[0, thread] += partial[0, thread + half]
            pl.simt.syncthreads()
            half //= 2

        # Only thread 0 touches this element, so the next row needs no barrier before it starts.
        if thread == 0:
            sums[row] = partial[0, 0]


@pl.jit()
def row_sums(x: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32], sums: pl.Tensor[[pl.STATIC], pl.DT_FP32]):
    partial = pl.make_tile(pl.TileType(shape=[1, THREADS], dtype=pl.DT_FP32), addr=0)
    with pl.section_vector():
        reduce_rows[THREADS](x, sums, partial)


def reference(x):
    return x.sum(axis=1, dtype=np.float64)


def case(elements):
    rows, width = matrix_shape(elements, widest=2 * THREADS)
    x = uniform((rows, width), 0, 1)
    sums = np.empty(rows, np.float32)
    return Case(
        launch=lambda: row_sums[VECTOR_CORES](x, sums),
        inputs=(x,),
        outputs=(sums,),
        reference=lambda: (reference(x),),
        tolerance=1e-5,
    )
