"""A load and a store at an offset that depends on the block."""

import simtemu.language as pl


@pl.jit()
def transfers(x: pl.Tensor[[16, 64], pl.DT_FP32], out: pl.Tensor[[16, 64], pl.DT_FP32]):
    tile = pl.make_tile(pl.TileType(shape=[8, 64], dtype=pl.DT_FP32), addr=0)
    with pl.section_vector():
        row = pl.get_block_idx() * 8
        pl.load(tile, x, [row, 0])
        pl.store(out, tile, [row, 0])


LAUNCH = transfers[2]
