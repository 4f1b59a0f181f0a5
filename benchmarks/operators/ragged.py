"""Short rows of uneven length, stored end to end. Row `r` is `offsets[r]` up to `offsets[r + 1]`."""

import math

import numpy as np
import pypto_pro.language as pl

from kernels.cases import Case, ceil_div, integers, uniform

THREADS = 256
WARP = 32
BLOCK_ROWS = 8
EMBEDDINGS = 10_000
EMBEDDING_WIDTH = 16


def row_offsets(entries: int, shortest: int, longest: int) -> np.ndarray:
    """Rows of random lengths, with about `entries` entries in all."""
    lengths = integers(ceil_div(2 * entries, shortest + longest), shortest, longest + 1)
    return np.append(0, lengths.cumsum()).astype(np.int32)


def row_sums(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Adds from left to right, as the kernels do."""
    lengths = np.diff(offsets)
    sums = np.zeros((len(lengths), *values.shape[1:]), np.float32)
    for position in range(lengths.max()):
        rows = np.flatnonzero(lengths > position)
        sums[rows] += values[offsets[rows] + position]
    return sums


@pl.jit(mode="simt", max_threads=THREADS)
def segment_sum(
    values: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    offsets: pl.Tensor[[pl.STATIC], pl.DT_INT32],
    out: pl.Tensor[[pl.STATIC], pl.DT_FP32],
):
    row = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    if row < out.shape[0]:
        total = 0.0
        for entry in pl.range(offsets[row], offsets[row + 1]):
            total += values[entry]
        out[row] = total


def segment_sum_case(elements: int) -> Case:
    offsets = row_offsets(elements, 0, 12)
    values = uniform(offsets[-1], -1, 1)
    out = np.empty(len(offsets) - 1, np.float32)
    launch = segment_sum[ceil_div(out.size, THREADS), THREADS]
    inputs = (values, offsets)
    return Case(lambda: launch(*inputs, out), inputs, (out,), lambda: (row_sums(values, offsets),))


@pl.jit(mode="simt", max_threads=THREADS)
def embedding_bag(
    table: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32],
    indices: pl.Tensor[[pl.STATIC], pl.DT_INT32],
    offsets: pl.Tensor[[pl.STATIC], pl.DT_INT32],
    out: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32],
):
    """The sum of each bag's embeddings, with one thread for each element of the result."""
    bags, width = out.shape
    i = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    if i < bags * width:
        bag = i // width
        column = i % width
        total = 0.0
        for entry in pl.range(offsets[bag], offsets[bag + 1]):
            total += table[indices[entry], column]
        out[bag, column] = total


def embedding_bag_case(elements: int) -> Case:
    offsets = row_offsets(ceil_div(elements, EMBEDDING_WIDTH), 1, 8)
    indices = integers(offsets[-1], 0, EMBEDDINGS)
    table = uniform((EMBEDDINGS, EMBEDDING_WIDTH), -1, 1)
    out = np.empty((len(offsets) - 1, EMBEDDING_WIDTH), np.float32)
    launch = embedding_bag[ceil_div(out.size, THREADS), THREADS]
    inputs = (table, indices, offsets)
    return Case(lambda: launch(*inputs, out), inputs, (out,), lambda: (row_sums(table[indices], offsets),))


@pl.jit(mode="simt", max_threads=WARP * BLOCK_ROWS)
def segment_softmax(
    scores: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    offsets: pl.Tensor[[pl.STATIC], pl.DT_INT32],
    out: pl.Tensor[[pl.STATIC], pl.DT_FP32],
):
    """Softmax over the edges of each node, as in graph attention. One warp takes a node."""
    lane = pl.simt.thread_idx().x
    row = pl.simt.block_idx().x * BLOCK_ROWS + pl.simt.thread_idx().y
    if row >= offsets.shape[0] - 1:
        return
    first = offsets[row] + lane
    stop = offsets[row + 1]

    largest = -math.inf
    for entry in pl.range(first, stop, WARP):
        largest = pl.simt.max(largest, scores[entry])
    largest = pl.simt.warp_reduce_max(largest)

    total = 0.0
    for entry in pl.range(first, stop, WARP):
        power = pl.simt.exp(scores[entry] - largest)
        out[entry] = power
        total += power
    total = pl.simt.warp_reduce_add(total)

    for entry in pl.range(first, stop, WARP):
        out[entry] /= total


def segment_softmax_case(elements: int) -> Case:
    offsets = row_offsets(elements, 1, 64)
    scores = uniform(offsets[-1], -4, 4)
    out = np.empty_like(scores)
    launch = segment_softmax[ceil_div(len(offsets) - 1, BLOCK_ROWS), (WARP, BLOCK_ROWS)]

    def reference() -> tuple[np.ndarray]:
        powers = np.exp(scores, dtype=np.float64)
        return (powers / np.add.reduceat(powers, offsets[:-1]).repeat(np.diff(offsets)),)

    return Case(lambda: launch(scores, offsets, out), (scores, offsets), (out,), reference, tolerance=1e-5)


@pl.jit(mode="simt", max_threads=THREADS)
def repeat_interleave(
    values: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    offsets: pl.Tensor[[pl.STATIC], pl.DT_INT32],
    out: pl.Tensor[[pl.STATIC], pl.DT_FP32],
):
    """Repeats each value a number of times of its own. `offsets` is the running sum of those numbers."""
    i = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    if i < values.shape[0]:
        value = values[i]
        for position in pl.range(offsets[i], offsets[i + 1]):
            out[position] = value


def repeat_interleave_case(elements: int) -> Case:
    offsets = row_offsets(elements, 1, 10)
    values = uniform(len(offsets) - 1, -1, 1)
    out = np.empty(offsets[-1], np.float32)
    launch = repeat_interleave[ceil_div(values.size, THREADS), THREADS]
    inputs = (values, offsets)
    return Case(lambda: launch(*inputs, out), inputs, (out,), lambda: (values.repeat(np.diff(offsets)),))
