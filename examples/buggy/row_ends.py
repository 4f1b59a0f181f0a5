"""Two guards that fail at the end of a row: one is missing, and one is an `and`, which guards nothing."""

import sys

import numpy as np
import pypto_pro.language as pl

FIXED = "--fixed" in sys.argv
WIDTH = 30


@pl.jit(mode="simt", max_threads=32)
def count_rises(x: pl.Tensor[[2, WIDTH], pl.DT_FP32], rises: pl.Tensor[[2], pl.DT_INT32]):
    i = pl.simt.thread_idx().x
    if i >= (WIDTH - 1 if FIXED else WIDTH):
        return
    if x[0, i + 1] > x[0, i]:
        pl.simt.atomic_add(rises, [0], 1)
    if i + 1 < WIDTH and x[1, i + 1] > x[1, i]:
        pl.simt.atomic_add(rises, [1], 1)


count_rises[1, 32](np.ones((2, WIDTH), np.float32), np.zeros(2, np.int32))
