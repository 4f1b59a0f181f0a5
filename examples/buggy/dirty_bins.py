"""Counts into a tile that was never cleared. That works for as long as UB happens to hold zeros."""

import sys

import numpy as np
import pypto_pro.language as pl

FIXED = "--fixed" in sys.argv


@pl.vector_function(mode="simt", max_threads=64)
def count(values, bins, counts):
    i = pl.simt.linear_thread_idx()
    pl.simt.atomic_add(bins, [0, values[i]], 1)
    pl.simt.syncthreads()
    if i < 8:
        counts[i] = bins[0, i]


@pl.jit()
def histogram(values: pl.Tensor[[64], pl.DT_INT32], counts: pl.Tensor[[8], pl.DT_INT32]):
    bins = pl.make_tile(pl.TileType(shape=[1, 8], dtype=pl.DT_INT32), addr=0)
    with pl.section_vector():
        if FIXED:
            pl.expands(bins, 0)
        count[64](values, bins, counts)


histogram(np.arange(64, dtype=np.int32) % 8, np.zeros(8, np.int32))
