"""Divergence: an early return, and a loop that lanes leave at different times."""

import simtemu.language as pl


@pl.jit(mode="simt", max_threads=32)
def collatz(x: pl.Tensor[[32], pl.DT_INT64], steps: pl.Tensor[[32], pl.DT_INT32]):
    tid = pl.simt.thread_idx().x
    n = x[tid]
    if n < 1:
        return
    while n != 1:
        steps[tid] += 1
        if n % 2 == 0:
            n = n // 2
            continue
        n = 3 * n + 1


LAUNCH = collatz[1, 32]
