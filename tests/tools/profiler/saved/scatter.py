import numpy as np
import pypto_pro.language as pl


@pl.vector_function(mode="simt", max_threads=32)
def spread(tile, out):
    out[pl.simt.thread_idx().x * 32] = tile[0, pl.simt.thread_idx().x]


@pl.jit()
def scatter(x: pl.Tensor[[1, 32], pl.DT_INT32], out: pl.Tensor[[1024], pl.DT_INT32]):
    kind = pl.TileType(shape=[1, 32], dtype=pl.DT_INT32, target_memory=pl.MemorySpace.Vec)
    tile = pl.make_tile_group(type=kind, addrs=0, mutex_ids="auto", depth=1).current()
    with pl.section_vector():
        pl.load(tile, x, [0, 0])
        spread[32](tile, out)


scatter[1](np.ones((1, 32), np.int32), np.zeros(1024, np.int32))
