"""Raises a flag before a loop, for its first wait, and forgets to take the last one after it."""

import sys

import numpy as np
import pypto_pro.language as pl

FIXED = "--fixed" in sys.argv
LOAD, STORE = pl.PipeType.MTE2, pl.PipeType.MTE3


@pl.jit()
def copy(x: pl.Tensor[[4, 64], pl.DT_FP32], out: pl.Tensor[[4, 64], pl.DT_FP32]):
    tile = pl.make_tile(pl.TileType(shape=[1, 64], dtype=pl.DT_FP32), addr=0)
    with pl.section_vector():
        pl.system.sync_src(set_pipe=STORE, wait_pipe=LOAD, event_id=0)
        for row in pl.range(4):
            pl.system.sync_dst(set_pipe=STORE, wait_pipe=LOAD, event_id=0)
            pl.load(tile, x, [row, 0])
            pl.system.sync_src(set_pipe=LOAD, wait_pipe=STORE, event_id=0)
            pl.system.sync_dst(set_pipe=LOAD, wait_pipe=STORE, event_id=0)
            pl.store(out, tile, [row, 0])
            pl.system.sync_src(set_pipe=STORE, wait_pipe=LOAD, event_id=0)
        if FIXED:
            pl.system.sync_dst(set_pipe=STORE, wait_pipe=LOAD, event_id=0)


copy(np.ones((4, 64), np.float32), np.zeros((4, 64), np.float32))
