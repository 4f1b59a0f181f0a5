"""A guard, and a branch that becomes a select. docs/architecture.md follows this kernel."""

import simtemu.language as pl


@pl.jit(mode="simt", max_threads=64)
def leaky_relu(x: pl.Tensor[[100], pl.DT_FP32], out: pl.Tensor[[100], pl.DT_FP32]):
    i = pl.simt.block_idx().x * 64 + pl.simt.thread_idx().x
    if i < 100:
        value = x[i]
        if value < 0.0:
            value = value * 0.125
        out[i] = value


LAUNCH = leaky_relu[2, 64]
