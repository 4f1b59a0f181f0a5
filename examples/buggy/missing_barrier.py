"""Reverses a row through a tile, but reads the tile before the other warp has filled its half."""

import sys

import numpy as np
import pypto_pro.language as pl

FIXED = "--fixed" in sys.argv


@pl.vector_function(mode="simt", max_threads=64)
def reverse_row(x, tile):
    i = pl.simt.linear_thread_idx()
    tile[0, i] = x[i]
    if FIXED:
        pl.simt.syncthreads()
    x[i] = tile[0, 63 - i]


@pl.jit()
def reverse(x: pl.Tensor[[64], pl.DT_FP32]):
    tile = pl.make_tile(pl.TileType(shape=[1, 64], dtype=pl.DT_FP32), addr=0)
    with pl.section_vector():
        reverse_row[64](x, tile)


reverse(np.arange(64, dtype=np.float32))
