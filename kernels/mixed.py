"""An FP8 embedding lookup. Threads sum scattered rows into a tile, and registers then quantise the tile."""

import ml_dtypes
import numpy as np
import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

from kernels.cases import VECTOR_CORES, Case, ceil_div, integers, uniform
from kernels.mxfp8 import row_tile

WIDTH = 256
LANES = 64
BAG = 4
VOCABULARY = 1000
LARGEST_E4M3 = 448.0


@pl.vector_function(mode="simt", max_threads=WIDTH)
def sum_bag(table, bags, bag, sums):
    column = pl.simt.linear_thread_idx()
    total = 0.0
    for item in pl.range(BAG):
        total += table[bags[bag, item], column]
    sums[0, column] = total


@pl.vector_function
def quantise_row(sums, codes, scale_tile):
    every = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=pl.DT_FP32)
    largest = vf.full(1e-30, every, dtype=pl.DT_FP32)
    for start in pl.range(0, WIDTH, LANES):
        x = vf.load_align(sums, start)
        x = vf.abs(x, every)
        largest = vf.max(largest, x, every)
    largest = vf.reduce_max(largest, every)
    largest = vf.full(largest, every)
    top = vf.full(LARGEST_E4M3, every, dtype=pl.DT_FP32)
    scale = vf.div(largest, top, every, precision=True)
    vf.store_align(scale_tile, scale, every, dist=pl.StoreDist.FIRST_ELEMENT)
    for start in pl.range(0, WIDTH, LANES):
        x = vf.load_align(sums, start)
        x = vf.div(x, scale, every, precision=True)
        narrow = vf.astype(x, every, dtype=pl.DT_FP8E4M3FN)
        vf.store_align(codes, narrow, every, start, dist=pl.StoreDist.PACK4)


@pl.jit()
def embed(
    table: pl.Tensor[[VOCABULARY, WIDTH], pl.DT_FP32],
    bags: pl.Tensor[[pl.STATIC, BAG], pl.DT_INT32],
    codes: pl.Tensor[[pl.STATIC, WIDTH], pl.DT_FP8E4M3FN],
    scales: pl.Tensor[[pl.STATIC], pl.DT_FP32],
):
    sums = row_tile(WIDTH, pl.DT_FP32, 0)
    code_tile = row_tile(WIDTH, pl.DT_FP8E4M3FN, 4 * WIDTH)
    scale_tile = row_tile(8, pl.DT_FP32, 5 * WIDTH)
    with pl.section_vector():
        pl.set_validshape(scale_tile, [1, 1])
        for bag in pl.range(pl.get_block_idx(), bags.shape[0], pl.get_block_num()):
            sum_bag[WIDTH](table, bags, bag, sums)
            quantise_row(sums, code_tile, scale_tile)
            pl.store(codes, code_tile, [bag, 0])
            pl.store(scales, scale_tile, [bag])


def reference(table, bags):
    sums = sum(table[column] for column in bags.T)
    scales = np.abs(sums).max(axis=1) / np.float32(LARGEST_E4M3)
    return (sums / scales[:, None]).astype(ml_dtypes.float8_e4m3fn), scales


def case(elements):
    table = uniform((VOCABULARY, WIDTH), -1, 1)
    bags = integers((ceil_div(elements, WIDTH), BAG), 0, VOCABULARY)
    codes, scales = np.empty((len(bags), WIDTH), ml_dtypes.float8_e4m3fn), np.empty(len(bags), np.float32)
    return Case(
        launch=lambda: embed[VECTOR_CORES](table, bags, codes, scales),
        inputs=(table, bags),
        outputs=(codes, scales),
        reference=lambda: reference(table, bags),
    )
