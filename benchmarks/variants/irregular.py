"""Work that depends on the data: a long divergent loop, and atomics that all blocks contend for."""

import numpy as np
import pypto_pro.language as pl

from kernels.cases import Case, ceil_div, integers

THREADS = 256
BINS = 4096
LARGEST_START = 100_000
# A start takes about a hundred steps, so fewer of them keep the time in line with the other kernels.
ELEMENTS_PER_START = 16


@pl.jit(mode="simt", max_threads=THREADS)
def collatz(starts: pl.Tensor[[pl.STATIC], pl.DT_INT32], out: pl.Tensor[[pl.STATIC], pl.DT_INT32]):
    i = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    if i < starts.shape[0]:
        value = pl.simt.cast(starts[i], pl.DT_INT64)
        steps = 0
        while value != 1:
            if value % 2 == 0:
                value //= 2
            else:
                value = 3 * value + 1
            steps += 1
        out[i] = steps


def collatz_steps(starts):
    values = starts.astype(np.int64)
    steps = np.zeros_like(starts)
    running = np.flatnonzero(values != 1)
    while running.size:
        current = values[running]
        values[running] = np.where(current % 2 == 0, current // 2, 3 * current + 1)
        steps[running] += 1
        running = running[values[running] != 1]
    return steps


def collatz_case(elements):
    starts = integers(ceil_div(elements, ELEMENTS_PER_START), 1, LARGEST_START)
    out = np.empty_like(starts)
    blocks = ceil_div(starts.size, THREADS)
    return Case(
        lambda: collatz[blocks, THREADS](starts, out), (starts,), (out,), lambda: (collatz_steps(starts),)
    )


@pl.jit(mode="simt", max_threads=THREADS)
def gm_histogram(values: pl.Tensor[[pl.STATIC], pl.DT_INT32], counts: pl.Tensor[[BINS], pl.DT_INT32]):
    i = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    if i < values.shape[0]:
        pl.simt.atomic_add(counts, [values[i]], 1)


def gm_histogram_case(elements):
    values = integers(elements, 0, BINS)
    counts = np.empty(BINS, np.int32)
    blocks = ceil_div(elements, THREADS)

    def launch():
        counts.fill(0)
        gm_histogram[blocks, THREADS](values, counts)

    return Case(launch, (values,), (counts,), lambda: (np.bincount(values, minlength=BINS).astype(np.int32),))
