"""Bank conflicts, and the padding that removes them. Run it with `simtemu run examples/profile_transpose.py`.

A transpose writes a tile by rows and reads it by columns. With 32 FP32 elements to a row, a column lies in
just two of UB's subbanks, so a warp reads it in 16 passes. Two spare elements in each row make that one.
"""

import numpy as np
import pypto_pro.language as pl

import simtemu

SIDE = 32
SIZE = 4 * SIDE


@pl.vector_function(mode="simt", max_threads=SIDE * SIDE)
def transpose_square(x, out, square):
    across = pl.simt.thread_idx().x
    down = pl.simt.thread_idx().y
    top = pl.simt.block_idx().x // (SIZE // SIDE) * SIDE
    left = pl.simt.block_idx().x % (SIZE // SIDE) * SIDE
    square[down, across] = x[top + down, left + across]
    pl.simt.syncthreads()
    out[left + down, top + across] = square[across, down]


def profile_with_rows_of(pitch):
    @pl.jit()
    def transpose(x: pl.Tensor[[SIZE, SIZE], pl.DT_FP32], out: pl.Tensor[[SIZE, SIZE], pl.DT_FP32]):
        square = pl.make_tile(pl.TileType(shape=[SIDE, pitch], dtype=pl.DT_FP32), addr=0)
        with pl.section_vector():
            transpose_square[SIDE, SIDE](x, out, square)

    x = np.arange(SIZE * SIZE, dtype=np.float32).reshape(SIZE, SIZE)
    out = np.empty_like(x)
    with simtemu.profile() as profile:
        transpose[(SIZE // SIDE) ** 2](x, out)
    assert np.array_equal(out, x.T)
    return profile


if __name__ == "__main__":
    before = profile_with_rows_of(SIDE)
    after = profile_with_rows_of(SIDE + 2)
    print(f"BEFORE: a tile of 32 x 32\n\n{before}\n\n\nAFTER: a tile of 32 x 34\n\n{after}")
