"""A register function with a loop and a mask."""

import simtemu.language as pl


@pl.vector_function
def square(tile):
    every = vf.create_mask(dtype=pl.DT_FP32)
    for row in pl.range(8):
        values = vf.load_align(tile, [row, 0])
        vf.store_align(tile, vf.mul(values, values, every), every, [row, 0])


@pl.jit()
def registers(x: pl.Tensor[[8, 64], pl.DT_FP32]):
    tile = pl.make_tile(pl.TileType(shape=[8, 64], dtype=pl.DT_FP32), addr=0)
    with pl.section_vector():
        pl.load(tile, x, [0, 0])
        square(tile)
        pl.store(x, tile, [0, 0])


LAUNCH = registers[1]
