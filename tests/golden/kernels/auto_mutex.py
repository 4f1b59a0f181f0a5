"""Double buffering, with the mutexes that `auto_mutex` inserts."""

import simtemu.language as pl


@pl.jit(auto_mutex=True)
def auto_mutex(x: pl.Tensor[[32, 64], pl.DT_FP32]):
    kind = pl.TileType(shape=[8, 64], dtype=pl.DT_FP32)
    tiles = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0, 1])
    with pl.section_vector():
        for row in pl.range(0, 32, 8):
            tile = tiles.next()
            pl.load(tile, x, [row, 0])
            pl.store(x, tile, [row, 0])


LAUNCH = auto_mutex[1]
