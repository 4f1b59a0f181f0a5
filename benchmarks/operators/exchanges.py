"""Threads that exchange values through a tile, with a barrier at each step. Blocks take whole rows."""

import math

import numpy as np
import pypto_pro.language as pl

from kernels.cases import VECTOR_CORES, Case, ceil_div, integers, matrix_shape, uniform

THREADS = 256
ROW_BYTES = THREADS * 4
CHANNELS = 16
PLANE = 28 * 28


@pl.vector_function(mode="simt", max_threads=THREADS)
def sort_rows(x, out, keys):
    thread = pl.simt.linear_thread_idx()
    for row in pl.range(pl.simt.block_idx().x, x.shape[0], pl.simt.grid_dim().x):
        keys[0, thread] = x[row, thread]
        pl.simt.syncthreads()
        size = 2
        while size <= THREADS:
            distance = size // 2
            while distance > 0:
                partner = thread ^ distance
                if partner > thread:
                    mine = keys[0, thread]
                    theirs = keys[0, partner]
                    ascending = (thread & size) == 0
                    if (mine > theirs) == ascending:
                        keys[0, thread] = theirs
                        keys[0, partner] = mine
                pl.simt.syncthreads()
                distance //= 2
            size *= 2
        out[row, thread] = keys[0, thread]


@pl.jit()
def bitonic_sort(
    x: pl.Tensor[[pl.STATIC, THREADS], pl.DT_FP32], out: pl.Tensor[[pl.STATIC, THREADS], pl.DT_FP32]
):
    keys = pl.make_tile(pl.TileType(shape=[1, THREADS], dtype=pl.DT_FP32), addr=0)
    with pl.section_vector():
        sort_rows[THREADS](x, out, keys)


def bitonic_sort_case(elements: int) -> Case:
    x = uniform((ceil_div(elements, THREADS), THREADS), -1, 1)
    out = np.empty_like(x)
    return Case(lambda: bitonic_sort[VECTOR_CORES](x, out), (x,), (out,), lambda: (np.sort(x),))


@pl.vector_function(mode="simt", max_threads=THREADS)
def transform_rows(x, out, values):
    thread = pl.simt.linear_thread_idx()
    for row in pl.range(pl.simt.block_idx().x, x.shape[0], pl.simt.grid_dim().x):
        value = x[row, thread]
        distance = 1
        while distance < THREADS:
            values[0, thread] = value
            pl.simt.syncthreads()
            other = values[0, thread ^ distance]
            value = value + other if (thread & distance) == 0 else other - value
            pl.simt.syncthreads()
            distance *= 2
        out[row, thread] = value


@pl.jit()
def hadamard(
    x: pl.Tensor[[pl.STATIC, THREADS], pl.DT_FP32], out: pl.Tensor[[pl.STATIC, THREADS], pl.DT_FP32]
):
    """The fast Walsh-Hadamard transform of each row."""
    values = pl.make_tile(pl.TileType(shape=[1, THREADS], dtype=pl.DT_FP32), addr=0)
    with pl.section_vector():
        transform_rows[THREADS](x, out, values)


def butterflies(x: np.ndarray) -> np.ndarray:
    for level in range(THREADS.bit_length() - 1):
        low, high = x.reshape(-1, 2, 1 << level).swapaxes(0, 1)
        x = np.stack((low + high, low - high), axis=1)
    return x.reshape(-1, THREADS)


def hadamard_case(elements: int) -> Case:
    x = uniform((ceil_div(elements, THREADS), THREADS), -1, 1)
    out = np.empty_like(x)
    return Case(lambda: hadamard[VECTOR_CORES](x, out), (x,), (out,), lambda: (butterflies(x),))


@pl.vector_function(mode="simt", max_threads=THREADS)
def find_maxima(x, out, values, columns):
    rows, width = x.shape
    thread = pl.simt.linear_thread_idx()
    for row in pl.range(pl.simt.block_idx().x, rows, pl.simt.grid_dim().x):
        best = -math.inf
        best_column = 0
        for column in pl.range(thread, width, THREADS):
            if x[row, column] > best:
                best = x[row, column]
                best_column = column
        values[0, thread] = best
        columns[0, thread] = best_column
        pl.simt.syncthreads()

        half = THREADS // 2
        while half > 0:
            if thread < half:
                mine = values[0, thread]
                theirs = values[0, thread + half]
                their_column = columns[0, thread + half]
                if theirs > mine or (theirs == mine and their_column < columns[0, thread]):
                    values[0, thread] = theirs
                    columns[0, thread] = their_column
            pl.simt.syncthreads()
            half //= 2
        if thread == 0:
            out[row] = columns[0, 0]


@pl.jit()
def argmax(x: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32], out: pl.Tensor[[pl.STATIC], pl.DT_INT32]):
    """The first column that holds each row's maximum, by a tree."""
    values = pl.make_tile(pl.TileType(shape=[1, THREADS], dtype=pl.DT_FP32), addr=0)
    columns = pl.make_tile(pl.TileType(shape=[1, THREADS], dtype=pl.DT_INT32), addr=ROW_BYTES)
    with pl.section_vector():
        find_maxima[THREADS](x, out, values, columns)


def argmax_case(elements: int) -> Case:
    x = uniform(matrix_shape(elements, widest=1000), -8, 8).round(2)  # Rounded, so that some maxima tie.
    out = np.empty(len(x), np.int32)
    return Case(lambda: argmax[VECTOR_CORES](x, out), (x,), (out,), lambda: (x.argmax(1).astype(np.int32),))


@pl.vector_function(mode="simt", max_threads=THREADS)
def add_moments(x, moments, sums, squares):
    planes, pixels = x.shape
    thread = pl.simt.linear_thread_idx()
    for plane in pl.range(pl.simt.block_idx().x, planes, pl.simt.grid_dim().x):
        total = 0.0
        square = 0.0
        for pixel in pl.range(thread, pixels, THREADS):
            value = x[plane, pixel]
            total += value
            square += value * value
        sums[0, thread] = total
        squares[0, thread] = square
        pl.simt.syncthreads()
        reach = THREADS // 2
        while reach > 0:
            if thread < reach:
                sums[0, thread] += sums[0, thread + reach]
                squares[0, thread] += squares[0, thread + reach]
            pl.simt.syncthreads()
            reach //= 2
        if thread == 0:
            pl.simt.atomic_add(moments, [plane % CHANNELS, 0], sums[0, 0])
            pl.simt.atomic_add(moments, [plane % CHANNELS, 1], squares[0, 0])


@pl.jit()
def batch_norm_moments(
    x: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32], moments: pl.Tensor[[CHANNELS, 2], pl.DT_FP32]
):
    """Each channel's sum and sum of squares. A row of `x` is one channel of one image."""
    sums = pl.make_tile(pl.TileType(shape=[1, THREADS], dtype=pl.DT_FP32), addr=0)
    squares = pl.make_tile(pl.TileType(shape=[1, THREADS], dtype=pl.DT_FP32), addr=ROW_BYTES)
    with pl.section_vector():
        add_moments[THREADS](x, moments, sums, squares)


def batch_norm_moments_case(elements: int) -> Case:
    # Small whole numbers, whose sums are exact and so the same in any order.
    images = integers((ceil_div(elements, CHANNELS * PLANE), CHANNELS, PLANE), -3, 4)
    x, moments = images.reshape(-1, PLANE).astype(np.float32), np.empty((CHANNELS, 2), np.float32)

    def launch() -> None:
        moments.fill(0)
        batch_norm_moments[VECTOR_CORES](x, moments)

    def reference() -> tuple[np.ndarray]:
        return (np.stack([(images**power).sum((0, 2)) for power in (1, 2)], 1).astype(np.float32),)

    return Case(launch, (x,), (moments,), reference)
