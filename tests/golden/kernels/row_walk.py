"""Each thread walks its own row, so the loop runs lane by lane and is vectorised."""

import simtemu.language as pl


@pl.jit(mode="simt", max_threads=32)
def row_walk(x: pl.Tensor[[32, 512], pl.DT_FP32], out: pl.Tensor[[32, 512], pl.DT_FP32]):
    row = pl.simt.thread_idx().x
    for column in pl.range(512):
        out[row, column] = x[row, column] * 2.0


LAUNCH = row_walk[1, 32]
