"""Tiled attention on three cores. The cube makes both products, and each vector core takes half of the rows.

The softmax is online: each tile of keys updates a row's running maximum and sum, and rescales its result so
far. The three flags take turns, so each also tells its receiver that the previous tile has been read.
"""

import math

import numpy as np
import pypto_pro.language as pl

from kernels.cases import CUBE_CORES, Case, ceil_div, uniform
from kernels.matmul import next_tile, tiles

TILE = 128  # Queries, and keys.
HALF = TILE // 2
HEAD = 64
KEYS = 300
SCALE = 1 / math.sqrt(HEAD)
SCORES, WEIGHTS, PRODUCT = 0, 1, 2  # Cross-core flags.

Rows = pl.Tensor[[pl.DYNAMIC, HEAD], pl.DT_FP16]


def tile(space, shape, dtype, kibibytes=0, layout=None):
    return tiles(space, shape, dtype, kibibytes << 10, 1, layout).current()


def in_ub(columns, dtype, kibibytes, layout=None):
    return tile(pl.MemorySpace.Vec, [HALF, columns], dtype, kibibytes, layout)


def as_row(column):
    return pl.reinterpret(column, shape=[1, HALF], layout=pl.ND)


@pl.jit()
def attention(q: Rows, k: Rows, v: Rows, out: pl.Tensor[[pl.DYNAMIC, HEAD], pl.DT_FP32]):
    scores, product = in_ub(TILE, pl.DT_FP32, 0), in_ub(HEAD, pl.DT_FP32, 32)
    weights = tile(pl.MemorySpace.Mat, [TILE, TILE], pl.DT_FP16)
    queries, keys = q.shape[0], k.shape[0]
    block, stride = pl.get_block_idx() // pl.get_subblock_num(), pl.get_block_num() * TILE

    with pl.section_cube():
        staged_q = tile(pl.MemorySpace.Mat, [TILE, HEAD], pl.DT_FP16, 32)
        staged_k = tiles(pl.MemorySpace.Mat, [HEAD, TILE], pl.DT_FP16, 48 << 10, layout=pl.ZN)
        staged_v = tiles(pl.MemorySpace.Mat, [TILE, HEAD], pl.DT_FP16, 80 << 10)
        left_q = tile(pl.MemorySpace.Left, [TILE, HEAD], pl.DT_FP16)
        left_weights = tile(pl.MemorySpace.Left, [TILE, TILE], pl.DT_FP16, 16)
        right_k = tile(pl.MemorySpace.Right, [HEAD, TILE], pl.DT_FP16)
        right_v = tile(pl.MemorySpace.Right, [TILE, HEAD], pl.DT_FP16, 16)
        acc_scores = tile(pl.MemorySpace.Acc, [TILE, TILE], pl.DT_FP32)
        acc_product = tile(pl.MemorySpace.Acc, [TILE, HEAD], pl.DT_FP32, 64)
        for row in pl.range(block * TILE, queries, stride):
            # Rows past the last query go through both products undefined, and are never stored.
            pl.set_validshape(staged_q, [pl.min(queries - row, TILE), HEAD])
            pl.load(staged_q, q, [row, 0])
            pl.move(left_q, staged_q)
            for first in pl.range(0, keys, TILE):
                n = pl.min(keys - first, TILE)
                tile_k, tile_v = next_tile(staged_k, HEAD, n), next_tile(staged_v, n, HEAD)
                pl.set_validshape(right_k, [HEAD, n])
                pl.set_validshape(acc_scores, [TILE, n])
                pl.set_validshape(left_weights, [TILE, n])
                pl.set_validshape(right_v, [n, HEAD])
                pl.load(tile_k, k, [first, 0], order=[1, 0])
                pl.load(tile_v, v, [first, 0])
                pl.move(right_k, tile_k)
                pl.move(right_v, tile_v)

                pl.matmul(acc_scores, left_q, right_k)
                pl.move(scores, acc_scores, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)
                pl.system.set_cross_core(pipe=pl.PipeType.FIX, event_id=SCORES)

                pl.system.wait_cross_core(pipe=pl.PipeType.MTE1, event_id=WEIGHTS)
                pl.move(left_weights, weights)
                pl.matmul(acc_product, left_weights, right_v)
                pl.move(product, acc_product, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)
                pl.system.set_cross_core(pipe=pl.PipeType.FIX, event_id=PRODUCT)

    with pl.section_vector():
        result, tmp = in_ub(HEAD, pl.DT_FP32, 48), in_ub(TILE, pl.DT_FP32, 64)
        halves, packed = in_ub(TILE, pl.DT_FP16, 96), in_ub(TILE, pl.DT_FP16, 112, pl.NZ)
        largest, total = in_ub(1, pl.DT_FP32, 128), in_ub(1, pl.DT_FP32, 129)
        fresh, decay = in_ub(1, pl.DT_FP32, 130), in_ub(1, pl.DT_FP32, 131)
        corner = pl.get_subblock_idx() * HALF
        for row in pl.range(block * TILE, queries, stride):
            pl.set_validshape(result, [pl.max(pl.min(queries - row - corner, HALF), 0), HEAD])
            pl.expands(result, 0.0)
            pl.expands(as_row(largest), -math.inf)
            pl.expands(as_row(total), 0.0)
            for first in pl.range(0, keys, TILE):
                n = pl.min(keys - first, TILE)
                pl.set_validshape(scores, [HALF, n])
                pl.set_validshape(halves, [HALF, n])

                pl.system.wait_cross_core(pipe=pl.PipeType.V, event_id=SCORES)
                pl.mul(scores, scores, SCALE)
                pl.maximum(fresh, scores, tmp, dim=0)
                pl.maximum(as_row(fresh), as_row(fresh), as_row(largest))
                pl.sub(as_row(decay), as_row(largest), as_row(fresh))
                pl.exp(as_row(decay), as_row(decay))
                pl.move(as_row(largest), as_row(fresh))
                pl.expand_expdif(scores, scores, largest)
                pl.sum(fresh, scores, tmp)
                pl.fused_mul_add(as_row(total), as_row(decay), as_row(fresh))
                pl.cast(halves, scores, mode=pl.RoundMode.CAST_RINT)
                pl.move(packed, halves)
                pl.insert(weights, packed, [corner, 0])
                pl.system.set_cross_core(pipe=pl.PipeType.MTE3, event_id=WEIGHTS)

                pl.system.wait_cross_core(pipe=pl.PipeType.V, event_id=PRODUCT)
                pl.expand_mul(result, result, decay)
                pl.add(result, result, product)
            pl.expand_div(result, result, total)
            if row + corner < queries:
                pl.store(out, result, [row + corner, 0])


def reference(q, k, v):
    scores = q.astype(np.float64) @ k.T * SCALE
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    return (powers @ v / powers.sum(axis=1, keepdims=True),)


def case(elements):
    q = uniform((ceil_div(elements, HEAD), HEAD), -3, 3).astype(np.float16)
    k, v = (uniform((KEYS, HEAD), -2, 2, seed).astype(np.float16) for seed in (1, 2))
    out = np.empty(q.shape, np.float32)
    return Case(
        launch=lambda: attention[CUBE_CORES](q, k, v, out),
        inputs=(q, k, v),
        outputs=(out,),
        reference=lambda: reference(q, k, v),
        tolerance=1e-3,  # The weights are rounded to FP16.
        absolute_tolerance=1e-3,
    )
