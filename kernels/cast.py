"""FP32 to INT32, rounding down: one thread for each element, and a guard for the last block."""

import numpy as np
import pypto_pro.language as pl

from kernels.cases import Case, ceil_div, uniform

THREADS = 1024


@pl.jit(mode="simt", max_threads=THREADS)
def floor_to_int(x: pl.Tensor[[pl.STATIC], pl.DT_FP32], out: pl.Tensor[[pl.STATIC], pl.DT_INT32]):
    i = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    if i < x.shape[0]:
        out[i] = pl.simt.cast(x[i], pl.DT_INT32, mode=pl.RoundMode.CAST_FLOOR)


def reference(x):
    return np.floor(x).astype(np.int32)


def case(elements):
    x = uniform(elements, -1000, 1000)
    out = np.empty(elements, np.int32)
    blocks = ceil_div(elements, THREADS)
    return Case(
        launch=lambda: floor_to_int[blocks, THREADS](x, out),
        inputs=(x,),
        outputs=(out,),
        reference=lambda: (reference(x),),
    )
