"""Tile operations in place, with a scalar, and on tiles that overlap, which need staging."""

import simtemu.language as pl


@pl.jit()
def tile_operations(x: pl.Tensor[[8, 64], pl.DT_FP32]):
    kind = pl.TileType(shape=[8, 64], dtype=pl.DT_FP32)
    a = pl.make_tile(kind, addr=0)
    shifted = pl.make_tile(kind, addr=256)
    with pl.section_vector():
        pl.load(a, x, [0, 0])
        pl.mul(a, a, 0.5)
        pl.exp(shifted, a)
        pl.store(x, shifted, [0, 0])


LAUNCH = tile_operations[1]
