"""Elementwise work in a grid-stride loop, and in FP16."""

import numpy as np
import pypto_pro.language as pl

from kernels.cases import Case, ceil_div, uniform

THREADS = 512
ELEMENTS_PER_THREAD = 16
# A power of two: the product is exact, so a peer that fuses it with the sum gives the same bits.
FACTOR = 2.0


@pl.jit(mode="simt", max_threads=THREADS)
def saxpy(
    x: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    y: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    out: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    factor: pl.DT_FP32,
):
    first = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    for i in pl.range(first, x.shape[0], pl.simt.grid_dim().x * THREADS):
        out[i] = factor * x[i] + y[i]


def saxpy_blocks(elements):
    return ceil_div(elements, THREADS * ELEMENTS_PER_THREAD)


def launch_saxpy(x, y, out):
    saxpy[saxpy_blocks(x.size), THREADS](x, y, out, FACTOR)


def saxpy_case(elements):
    x, y = uniform(elements, -1, 1), uniform(elements, -1, 1, seed=1)
    out = np.empty_like(x)
    return Case(lambda: launch_saxpy(x, y, out), (x, y), (out,), lambda: (FACTOR * x + y,))


@pl.jit(mode="simt", max_threads=THREADS)
def half_multiply_add(
    x: pl.Tensor[[pl.STATIC], pl.DT_FP16],
    y: pl.Tensor[[pl.STATIC], pl.DT_FP16],
    out: pl.Tensor[[pl.STATIC], pl.DT_FP16],
):
    """Computes in FP32 and rounds once, which is all that OpenCL can do without `cl_khr_fp16`."""
    i = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    if i < x.shape[0]:
        wide = pl.simt.cast(x[i], pl.DT_FP32)
        out[i] = pl.simt.cast(wide * y[i] + wide, pl.DT_FP16)


def half_multiply_add_case(elements):
    x, y = (uniform(elements, -4, 4, seed).astype(np.float16) for seed in range(2))
    out = np.empty_like(x)
    blocks = ceil_div(elements, THREADS)

    def reference():
        return ((x.astype(np.float32) * y + x).astype(np.float16),)

    return Case(lambda: half_multiply_add[blocks, THREADS](x, y, out), (x, y), (out,), reference)
