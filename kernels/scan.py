"""Inclusive prefix sums along each row: Hillis and Steele's scan, a block's width at a time, with a carry."""

import numpy as np
import pypto_pro.language as pl

from kernels.cases import VECTOR_CORES, Case, integers, matrix_shape

THREADS = 256


@pl.vector_function(mode="simt", max_threads=THREADS)
def scan_rows(x, out, sums):
    rows, width = x.shape
    thread = pl.simt.linear_thread_idx()
    zero = pl.simt.cast(0, pl.DT_INT32)
    for row in pl.range(pl.simt.block_idx().x, rows, pl.simt.grid_dim().x):
        carry = zero
        for start in pl.range(0, width, THREADS):
            column = start + thread
            value = x[row, column] if column < width else zero
            sums[0, thread] = value
            pl.simt.syncthreads()

            # Each step reads one row of the tile and writes the other, so it needs one barrier, not two.
            side = 0
            distance = 1
            while distance < THREADS:
                if thread >= distance:
                    value += sums[side, thread - distance]
                side = 1 - side
                sums[side, thread] = value
                pl.simt.syncthreads()
                distance *= 2

            if column < width:
                out[row, column] = carry + value
            carry += sums[side, THREADS - 1]
            pl.simt.syncthreads()


@pl.jit()
def prefix_sums(
    x: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_INT32], out: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_INT32]
):
    sums = pl.make_tile(pl.TileType(shape=[2, THREADS], dtype=pl.DT_INT32), addr=0)
    with pl.section_vector():
        scan_rows[THREADS](x, out, sums)


def reference(x):
    return np.cumsum(x, axis=1, dtype=np.int32)


def case(elements):
    x = integers(matrix_shape(elements, widest=1024), -1000, 1000)
    out = np.empty_like(x)
    return Case(
        launch=lambda: prefix_sums[VECTOR_CORES](x, out),
        inputs=(x,),
        outputs=(out,),
        reference=lambda: (reference(x),),
    )
