"""Puts a group over the second slot of another. `auto_mutex` follows ids, and never looks at addresses."""

import sys

import numpy as np
import pypto_pro.language as pl

ROW_BYTES = 256
RESULTS_AT = ROW_BYTES * (2 if "--fixed" in sys.argv else 1)


@pl.jit()
def increment(x: pl.Tensor[[2, 64], pl.DT_FP32], out: pl.Tensor[[2, 64], pl.DT_FP32]):
    kind = pl.TileType(shape=[1, 64], dtype=pl.DT_FP32)
    sources = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0, 1])
    results = pl.make_tile_group(type=kind, addrs=RESULTS_AT, mutex_ids=[2, 3])
    with pl.section_vector():
        for row in pl.range(2):
            source, result = sources.next(), results.next()
            pl.load(source, x, [row, 0])
            pl.add(result, source, 1.0)
            pl.store(out, result, [row, 0])


increment(np.arange(128, dtype=np.float32).reshape(2, 64), np.zeros((2, 64), np.float32))
