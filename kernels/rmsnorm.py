"""RMSNorm of each row. One block takes a row at a time, and keeps the weights in UB for all its rows."""

import numpy as np
import pypto_pro.language as pl

from kernels.cases import VECTOR_CORES, Case, matrix_shape, uniform

WARP = 32
WARPS = 4
THREADS = WARP * WARPS
MAX_WIDTH = 4096
EPSILON = 1e-6


@pl.vector_function(mode="simt")
def block_sum(value, warp_sums):
    """Gives every thread the sum of `value` over the block. All of them must call it."""
    warp_sum = pl.simt.warp_reduce_add(value)
    if pl.simt.lane_id() == 0:
        warp_sums[0, pl.simt.linear_thread_idx() // WARP] = warp_sum
    pl.simt.syncthreads()
    total = 0.0
    for warp in pl.range(WARPS):
        total += warp_sums[0, warp]
    pl.simt.syncthreads()  # The next call overwrites the tile.
    return total


@pl.vector_function(mode="simt", max_threads=THREADS)
def normalize_rows(x, weights, out, warp_sums):
    rows, width = x.shape
    thread = pl.simt.linear_thread_idx()
    for row in pl.range(pl.simt.block_idx().x, rows, pl.simt.grid_dim().x):
        squares = 0.0
        for column in pl.range(thread, width, THREADS):
            value = x[row, column]
            squares += value * value
        factor = pl.simt.rsqrt(block_sum(squares, warp_sums) / width + EPSILON)
        for column in pl.range(thread, width, THREADS):
            out[row, column] = x[row, column] * factor * weights[0, column]


@pl.jit()
def rmsnorm(
    x: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32],
    weights: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    out: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32],
):
    row_type = pl.TileType(shape=[1, MAX_WIDTH], dtype=pl.DT_FP32, valid_shape=[-1, -1])
    weight_tile = pl.make_tile(row_type, addr=0)
    warp_sums = pl.make_tile(pl.TileType(shape=[1, WARPS], dtype=pl.DT_FP32), addr=MAX_WIDTH * 4)
    with pl.section_vector():
        pl.set_validshape(weight_tile, [1, weights.shape[0]])
        pl.load(weight_tile, weights, [0])
        pl.system.sync_src(set_pipe=pl.PipeType.MTE2, wait_pipe=pl.PipeType.V, event_id=0)
        pl.system.sync_dst(set_pipe=pl.PipeType.MTE2, wait_pipe=pl.PipeType.V, event_id=0)
        normalize_rows[THREADS](x, weight_tile, out, warp_sums)


def reference(x, weights):
    mean_square = np.square(x, dtype=np.float64).mean(axis=1, keepdims=True)
    return x / np.sqrt(mean_square + EPSILON) * weights


def case(elements):
    rows, width = matrix_shape(elements, widest=1024)
    x = uniform((rows, width), -2, 2)
    weights = uniform(width, 0.5, 1.5, seed=1)
    out = np.empty_like(x)
    return Case(
        launch=lambda: rmsnorm[VECTOR_CORES](x, weights, out),
        inputs=(x, weights),
        outputs=(out,),
        reference=lambda: (reference(x, weights),),
        tolerance=1e-5,
    )
