"""The largest values of each row, and their columns, by sorting runs of 32 and merging them."""

import numpy as np
import pypto_pro.language as pl

from kernels.cases import VECTOR_CORES, Case, matrix_shape, uniform

K = 16
WIDTH = 2048
RECORD = 2  # The FP32 columns of a value and its index.
RUN = 32 * RECORD


def row_tile(width, dtype, address):
    kind = pl.TileType(shape=[1, width], dtype=dtype, pad=pl.TilePad.min)
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids="auto", depth=1).current()


@pl.jit()
def topk(
    x: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32],
    values: pl.Tensor[[pl.STATIC, K], pl.DT_FP32],
    columns: pl.Tensor[[pl.STATIC, K], pl.DT_UINT32],
):
    ragged = row_tile(WIDTH, pl.DT_FP32, 0)
    padded = row_tile(WIDTH, pl.DT_FP32, 4 * WIDTH)
    indices = row_tile(WIDTH, pl.DT_UINT32, 8 * WIDTH)
    runs = row_tile(RECORD * WIDTH, pl.DT_FP32, 12 * WIDTH)
    merged = row_tile(RECORD * WIDTH, pl.DT_FP32, 20 * WIDTH)
    best = row_tile(RECORD * K, pl.DT_FP32, 28 * WIDTH)
    value_tile = row_tile(K, pl.DT_FP32, 29 * WIDTH)
    column_tile = row_tile(K, pl.DT_UINT32, 30 * WIDTH)
    with pl.section_vector():
        pl.set_validshape(ragged, [1, x.shape[1]])
        pl.fill_index(indices, 0)
        for row in pl.range(pl.get_block_idx(), x.shape[0], pl.get_block_num()):
            pl.load(ragged, x, [row, 0])
            pl.fillpad(padded, ragged)
            pl.sort32(runs, padded, indices)
            pl.mrgsort(merged, runs, block_len=RUN)
            pl.mrgsort(runs, merged, block_len=4 * RUN)
            # Four sorted lists are left, and only the first K records of each can be among the best.
            step, head = 16 * RUN, RECORD * K
            pl.mrgsort2(
                runs[:, :head],
                runs[:, step : step + head],
                best,
                merged,
                runs[:, 2 * step : 2 * step + head],
                runs[:, 3 * step : 3 * step + head],
            )
            pl.gathermask(value_tile, best, pattern_mode=1)
            words = pl.reinterpret(best, dtype=pl.DT_UINT32, shape=[1, RECORD * K])
            pl.gathermask(column_tile, words, pattern_mode=2)
            pl.store(values, value_tile, [row, 0])
            pl.store(columns, column_tile, [row, 0])


def reference(x):
    columns = np.argsort(-x, axis=1, kind="stable")[:, :K]
    return np.take_along_axis(x, columns, axis=1), columns.astype(np.uint32)


def case(elements):
    x = uniform(matrix_shape(max(elements, K * K), WIDTH), -1, 1).round(3)  # Rounding makes ties.
    values, columns = np.empty((len(x), K), np.float32), np.empty((len(x), K), np.uint32)
    return Case(
        launch=lambda: topk[VECTOR_CORES](x, values, columns),
        inputs=(x,),
        outputs=(values, columns),
        reference=lambda: reference(x),
    )
