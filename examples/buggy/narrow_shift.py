"""`1 << i` has the type INT64, but the device computes it in 32 bits."""

import sys

import numpy as np
import pypto_pro.language as pl

FIXED = "--fixed" in sys.argv


@pl.jit(mode="simt", max_threads=48)
def single_bits(out: pl.Tensor[[48], pl.DT_INT64]):
    i = pl.simt.thread_idx().x
    one = pl.simt.cast(1, pl.DT_INT64) if FIXED else 1
    out[i] = one << i


single_bits[1, 48](np.zeros(48, np.int64))
