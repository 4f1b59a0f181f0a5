"""Each block writes its own element from scalar code. But a core writes back whole lines of its cache."""

import sys

import numpy as np
import pypto_pro.language as pl

STRIDE = 16 if "--fixed" in sys.argv else 1


@pl.jit()
def row_ends(x: pl.Tensor[[4, 8], pl.DT_INT32], out: pl.Tensor[[4 * STRIDE], pl.DT_INT32]):
    with pl.section_vector():
        block = pl.get_block_idx()
        out[block * STRIDE] = x[block, 7]


row_ends[4](np.arange(32, dtype=np.int32).reshape(4, 8), np.zeros(4 * STRIDE, np.int32))
