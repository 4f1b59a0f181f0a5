"""A SIMT launch from outer code, with a warp reduction, a shared tile and a barrier."""

import simtemu.language as pl


@pl.vector_function(mode="simt", max_threads=64)
def add_up(x, partial, out):
    tid = pl.simt.thread_idx().x
    total = pl.simt.warp_reduce_add(x[tid])
    if tid % 32 == 0:
        partial[0, tid // 32] = total
    pl.simt.syncthreads()
    if tid == 0:
        out[0] = partial[0, 0] + partial[0, 1]


@pl.jit()
def block_sum(x: pl.Tensor[[64], pl.DT_FP32], out: pl.Tensor[[1], pl.DT_FP32]):
    partial = pl.make_tile(pl.TileType(shape=[1, 8], dtype=pl.DT_FP32), addr=0)
    with pl.section_vector():
        add_up[64](x, partial, out)


LAUNCH = block_sum[1]
