"""Adds to a tile without waiting for its load. The device runs the two on different pipes, at once."""

import sys

import numpy as np
import pypto_pro.language as pl

FIXED = "--fixed" in sys.argv


def order(first, second):
    pl.system.sync_src(set_pipe=first, wait_pipe=second, event_id=1)
    pl.system.sync_dst(set_pipe=first, wait_pipe=second, event_id=1)


@pl.jit()
def increment(x: pl.Tensor[[64], pl.DT_FP32], out: pl.Tensor[[64], pl.DT_FP32]):
    kind = pl.TileType(shape=[1, 64], dtype=pl.DT_FP32)
    source, result = pl.make_tile(kind, addr=0), pl.make_tile(kind, addr=256)
    with pl.section_vector():
        pl.load(source, x, [0])
        if FIXED:
            order(pl.PipeType.MTE2, pl.PipeType.V)
        pl.add(result, source, 1.0)
        order(pl.PipeType.V, pl.PipeType.MTE3)
        pl.store(out, result, [0])


increment(np.arange(64, dtype=np.float32), np.zeros(64, np.float32))
