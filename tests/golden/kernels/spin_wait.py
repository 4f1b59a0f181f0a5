"""One warp polls a flag that another sets."""

import simtemu.language as pl


@pl.jit(mode="simt", max_threads=64)
def spin_wait(flag: pl.Tensor[[1], pl.DT_INT32]):
    if pl.simt.thread_idx().x == 32:
        pl.simt.atomic_exch(flag, [0], 1)
    while flag[0] == 0:
        pl.simt.threadfence()


LAUNCH = spin_wait[1, 64]
