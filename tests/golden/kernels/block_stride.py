"""A long block-stride loop, in which warps take turns."""

import simtemu.language as pl


@pl.jit(mode="simt", max_threads=256)
def block_stride(x: pl.Tensor[[1048576], pl.DT_FP32]):
    for i in pl.range(pl.simt.thread_idx().x, 1048576, 256):
        x[i] += 1.0


LAUNCH = block_stride[1, 256]
