"""Layer normalisation with tile operations, double-buffered. Neither axis need fill the last tile."""

import numpy as np
import pypto_pro.language as pl

from kernels.cases import VECTOR_CORES, Case, matrix_shape, uniform

ROWS = 8
WIDTH = 1024
EPSILON = 1e-5
TILE_BYTES = 4 * ROWS * WIDTH


def tiles(rows, columns, address, depth=1):
    kind = pl.TileType(shape=[rows, columns], dtype=pl.DT_FP32)
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids="auto", depth=depth)


@pl.jit()
def layernorm(
    x: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32],
    gamma: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    beta: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    out: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32],
):
    inputs = tiles(ROWS, WIDTH, 0, depth=2)
    outputs = tiles(ROWS, WIDTH, 2 * TILE_BYTES, depth=2)
    tmp = tiles(ROWS, WIDTH, 4 * TILE_BYTES).current()
    weights = tiles(1, WIDTH, 5 * TILE_BYTES).current()
    biases = tiles(1, WIDTH, 5 * TILE_BYTES + 4 * WIDTH).current()
    # One value for each row. Elementwise operations see the same bytes as one row.
    column = tiles(ROWS, 1, 5 * TILE_BYTES + 8 * WIDTH).current()
    as_row = pl.reinterpret(column, shape=[1, ROWS], layout=pl.ND)
    height, width = x.shape[0], x.shape[1]
    with pl.section_vector():
        pl.set_validshape(weights, [1, width])
        pl.set_validshape(biases, [1, width])
        pl.load(weights, gamma, [0])
        pl.load(biases, beta, [0])
        for first in pl.range(pl.get_block_idx() * ROWS, height, pl.get_block_num() * ROWS):
            rows = pl.min(height - first, ROWS)
            tile, result = inputs.next(), outputs.next()
            pl.set_validshape(tile, [rows, width])
            pl.set_validshape(result, [rows, width])
            pl.set_validshape(column, [rows, 1])
            pl.set_validshape(as_row, [1, rows])
            pl.load(tile, x, [first, 0])

            pl.sum(column, tile, tmp)
            pl.div(as_row, as_row, width)
            pl.expand_sub(tile, tile, column)
            pl.mul(result, tile, tile)
            pl.sum(column, result, tmp)
            pl.div(as_row, as_row, width)
            pl.add(as_row, as_row, EPSILON)
            pl.rsqrt(as_row, as_row)

            pl.expand_mul(result, tile, column)
            pl.expand_mul(result, result, weights, dim=1)
            pl.expand_add(result, result, biases, dim=1)
            pl.store(out, result, [first, 0])


def reference(x, gamma, beta):
    centred = x - x.mean(axis=1, keepdims=True, dtype=np.float64)
    return (centred / np.sqrt(np.mean(centred**2, axis=1, keepdims=True) + EPSILON) * gamma + beta,)


def case(elements):
    x = uniform(matrix_shape(elements, WIDTH), -1, 3)
    gamma, beta, out = (
        uniform(x.shape[1], 0.5, 2, seed=1),
        uniform(x.shape[1], -1, 1, seed=2),
        np.empty_like(x),
    )
    return Case(
        launch=lambda: layernorm[VECTOR_CORES](x, gamma, beta, out),
        inputs=(x, gamma, beta),
        outputs=(out,),
        reference=lambda: reference(x, gamma, beta),
        tolerance=1e-5,
        absolute_tolerance=1e-5,
    )
