"""A privatised reduction."""

import simtemu.language as pl


@pl.jit(mode="simt", max_threads=64)
def histogram(x: pl.Tensor[[256], pl.DT_UINT8], bins: pl.Tensor[[256], pl.DT_INT32]):
    i = pl.simt.block_idx().x * 64 + pl.simt.thread_idx().x
    pl.simt.atomic_add(bins, [x[i]], 1)


LAUNCH = histogram[4, 64]
