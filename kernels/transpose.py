"""Transpose through a tile, so that both the loads and the stores of a warp run along a row."""

import numpy as np
import pypto_pro.language as pl

from kernels.cases import VECTOR_CORES, Case, matrix_shape, uniform

SIDE = 32
# Two spare elements move each row on by one 8-byte subbank, so that reading a column has no conflict.
PITCH = SIDE + 2


@pl.vector_function(mode="simt", max_threads=SIDE * SIDE)
def transpose_squares(x, out, square):
    rows, width = x.shape
    squares_across = (width + SIDE - 1) // SIDE
    squares_down = (rows + SIDE - 1) // SIDE
    across = pl.simt.thread_idx().x
    down = pl.simt.thread_idx().y
    for index in pl.range(pl.simt.block_idx().x, squares_down * squares_across, pl.simt.grid_dim().x):
        top = index // squares_across * SIDE
        left = index % squares_across * SIDE
        if top + down < rows and left + across < width:
            square[down, across] = x[top + down, left + across]
        pl.simt.syncthreads()
        if left + down < width and top + across < rows:
            out[left + down, top + across] = square[across, down]
        pl.simt.syncthreads()


@pl.jit()
def transpose(
    x: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32], out: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32]
):
    square = pl.make_tile(pl.TileType(shape=[SIDE, PITCH], dtype=pl.DT_FP32), addr=0)
    with pl.section_vector():
        transpose_squares[SIDE, SIDE](x, out, square)


def reference(x):
    return np.ascontiguousarray(x.T)


def case(elements):
    rows, width = matrix_shape(elements, widest=2048)
    x = uniform((rows, width), -1, 1)
    out = np.empty((width, rows), np.float32)
    return Case(
        launch=lambda: transpose[VECTOR_CORES](x, out),
        inputs=(x,),
        outputs=(out,),
        reference=lambda: (reference(x),),
    )
