"""A tiled matrix product on the cube, double-buffered. No axis need fill its last tile."""

import numpy as np
import pypto_pro.language as pl

from kernels.cases import CUBE_CORES, Case, matrix_shape, uniform

TILE = 128
DEPTH = 300

Operand = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16]


def tiles(space, shape, dtype, address: int | list[int] = 0, depth=2, layout=None):
    """`compact=1` packs a tile's valid shape as the product expects to find it."""
    kind = pl.TileType(shape=shape, dtype=dtype, target_memory=space, layout=layout, compact=1)
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids="auto", depth=depth)


def next_tile(group, rows, columns):
    tile = group.next()
    pl.set_validshape(tile, [rows, columns])
    return tile


@pl.jit(datatype={"a": "operand", "b": "operand"})
def matmul(a: Operand, b: Operand, out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32]):
    dtype = operand  # pyright: ignore[reportUndefinedVariable]  (`datatype=` binds it at compile time)
    staged_a = tiles(pl.MemorySpace.Mat, [TILE, TILE], dtype)
    staged_b = tiles(pl.MemorySpace.Mat, [TILE, TILE], dtype, 64 << 10)
    lefts = tiles(pl.MemorySpace.Left, [TILE, TILE], dtype)
    rights = tiles(pl.MemorySpace.Right, [TILE, TILE], dtype)
    sums = tiles(pl.MemorySpace.Acc, [TILE, TILE], pl.DT_FP32)
    height, depth, width = a.shape[0], a.shape[1], b.shape[1]
    across = pl.ceildiv(width, TILE)
    with pl.section_cube():
        for index in pl.range(pl.get_block_idx(), pl.ceildiv(height, TILE) * across, pl.get_block_num()):
            row, column = index // across * TILE, index % across * TILE
            m, n = pl.min(height - row, TILE), pl.min(width - column, TILE)
            acc = next_tile(sums, m, n)
            for first in pl.range(0, depth, TILE):
                k = pl.min(depth - first, TILE)
                tile_a, tile_b = next_tile(staged_a, m, k), next_tile(staged_b, k, n)
                left, right = next_tile(lefts, m, k), next_tile(rights, k, n)
                pl.load(tile_a, a, [row, first])
                pl.load(tile_b, b, [first, column])
                pl.move(left, tile_a)
                pl.move(right, tile_b)
                if first == 0:
                    pl.matmul(acc, left, right)
                else:
                    pl.matmul_acc(acc, acc, left, right)
            pl.store(out, acc, [row, column])


def case(elements):
    height, width = matrix_shape(elements, widest=2048)
    a = uniform((height, DEPTH), -1, 1).astype(np.float16)
    b = uniform((DEPTH, width), -1, 1, seed=1).astype(np.float16)
    out = np.empty((height, width), np.float32)
    return Case(
        launch=lambda: matmul[None, CUBE_CORES, {"a": pl.DT_FP16, "b": pl.DT_FP16}](a, b, out),
        inputs=(a, b),
        outputs=(out,),
        reference=lambda: (a.astype(np.float64) @ b,),
        tolerance=1e-5,
        absolute_tolerance=1e-4,
    )
