"""The block with the last ticket adds up every block's result, but nothing says that those have arrived."""

import sys

import numpy as np
import pypto_pro.language as pl

FIXED = "--fixed" in sys.argv
BLOCKS = 4


@pl.jit(mode="simt", max_threads=32)
def total(
    x: pl.Tensor[[BLOCKS, 32], pl.DT_FP32],
    sums: pl.Tensor[[BLOCKS + 1], pl.DT_FP32],
    tickets: pl.Tensor[[1], pl.DT_INT32],
):
    block, lane = pl.simt.block_idx().x, pl.simt.lane_id()
    row_sum = pl.simt.warp_reduce_add(x[block, lane])
    if lane == 0:
        sums[block] = row_sum
        if FIXED:
            pl.simt.threadfence()
        if pl.simt.atomic_add(tickets, [0], 1) == BLOCKS - 1:
            for row in pl.range(BLOCKS):
                sums[BLOCKS] += sums[row]


total[BLOCKS, 32](np.ones((BLOCKS, 32), np.float32), np.zeros(BLOCKS + 1, np.float32), np.zeros(1, np.int32))
