"""Multiplication by a scalar: the least work that a kernel can do for each byte it moves."""

import numpy as np
import pypto_pro.language as pl

from kernels.cases import Case, ceil_div, uniform

THREADS = 1024
FACTOR = 1.7


@pl.jit(mode="simt", max_threads=THREADS)
def scale(x: pl.Tensor[[pl.STATIC], pl.DT_FP32], out: pl.Tensor[[pl.STATIC], pl.DT_FP32], factor: pl.DT_FP32):
    i = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    if i < x.shape[0]:
        out[i] = x[i] * factor


def reference(x, factor):
    return x * np.float32(factor)


def case(elements):
    x = uniform(elements, -1, 1)
    out = np.empty_like(x)
    blocks = ceil_div(elements, THREADS)
    return Case(
        launch=lambda: scale[blocks, THREADS](x, out, FACTOR),
        inputs=(x,),
        outputs=(out,),
        reference=lambda: (reference(x, FACTOR),),
    )
