"""Loads 50 elements into a tile of 64, and sums all 64. That works while UB happens to hold zeros."""

import sys

import numpy as np
import pypto_pro.language as pl

FIXED = "--fixed" in sys.argv


@pl.jit()
def total(x: pl.Tensor[[1, 50], pl.DT_FP32], out: pl.Tensor[[1, 8], pl.DT_FP32]):
    kind = pl.TileType(shape=[1, 64], dtype=pl.DT_FP32, valid_shape=[-1, -1])
    row = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0]).current()
    sums = pl.make_tile_group(type=kind, addrs=256, mutex_ids=[1]).current()
    tmp = pl.make_tile_group(type=kind, addrs=512, mutex_ids=[2]).current()
    with pl.section_vector():
        pl.set_validshape(row, [1, 50])
        pl.load(row, x, [0, 0])
        pl.set_validshape(row, [1, 50 if FIXED else 64])
        pl.row_sum(sums, row, tmp)
        pl.set_validshape(sums, [1, 1])
        pl.store(out, sums, [0, 0])


total(np.ones((1, 50), np.float32), np.zeros((1, 8), np.float32))
