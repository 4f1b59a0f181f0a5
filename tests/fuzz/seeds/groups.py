"""Cooperative groups, math, bit functions and debugging calls in a standalone kernel."""

import math

import simtemu.language as pl

WEIGHTS = (0.5, 0.25, 2.0)
SETTINGS = {"rounds": 2}


def bounds(value, margin=1.5):
    return value - margin, value + margin


@pl.vector_function(mode="simt")
def settle(value: pl.DT_FP32, scale) -> pl.DT_FP32:
    if pl.simt.isnan(value):
        return 0.0
    return pl.simt.fma(value, scale, pl.simt.ldexp(value, pl.simt.lane_id()))


@pl.jit(mode="simt", max_threads=64)
def kernel(
    x: pl.Tensor[[2, 64], pl.DT_FP32],
    halves: pl.Tensor[[128], pl.DT_FP16],
    counts: pl.Tensor[[4], pl.DT_UINT32],
    limit: pl.DT_INT32,
):
    block = pl.simt.this_thread_block()
    grid = pl.simt.this_grid()
    position = pl.simt.block_idx()
    rows, columns = x.shape
    low, high = bounds(x[position.x, block.thread_rank()])
    eight = pl.simt.tiled_partition(block, 8)
    total: pl.DT_FP32 = eight.shfl_down(low, 1) * math.sqrt(2.0)
    for k in pl.range(SETTINGS["rounds"]):
        total += settle(high, scale=WEIGHTS[k]) / len(WEIGHTS)
    if eight.thread_rank() in (0, 3) and limit > rows:
        active = pl.simt.coalesced_threads()
        side = pl.simt.binary_partition(active, total > 0.0)
        pl.simt.atomic_add(counts, [side.meta_group_rank()], side.ballot(True))
        active.sync()
    pl.simt.atomic_inc(counts[2], 7)
    pl.simt.nop(4)
    pl.simt.threadfence()
    grid.sync()
    word = pl.simt.byte_perm(pl.simt.bitcast(total, pl.DT_UINT32), block.size(), counts[3])
    halves[grid.thread_rank()] = pl.simt.popcount(word) + pl.simt.rint(total, dtype=pl.DT_INT64)
    x[position.x, block.thread_rank() % columns] = pl.simt.warp_shfl_xor(total, 1, width=4)


LAUNCH = {"grid": (2,), "threads": (32, 2), "arguments": {"x": "small", "limit": 5}}
