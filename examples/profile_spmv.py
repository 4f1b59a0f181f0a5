"""Idle lanes in a sparse product. Run it with `simtemu run examples/profile_spmv.py`.

With a thread for each row, a warp loops for as long as its longest row, and its lanes read far apart. With a
warp for each row, the lanes share the row's entries and read them side by side.

Add `--profile spmv.html` after `run` to see both launches on one page.
"""

import numpy as np
import pypto_pro.language as pl

import simtemu

ROWS = 8192
THREADS = 256
WARP = 32
Indices = pl.Tensor[[pl.STATIC], pl.DT_INT32]
Numbers = pl.Tensor[[pl.STATIC], pl.DT_FP32]


@pl.jit(mode="simt", max_threads=THREADS)
def thread_per_row(starts: Indices, columns: Indices, values: Numbers, x: Numbers, out: Numbers):
    row = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    total = 0.0
    for entry in pl.range(starts[row], starts[row + 1]):
        total += values[entry] * x[columns[entry]]
    out[row] = total


@pl.jit(mode="simt", max_threads=THREADS)
def warp_per_row(starts: Indices, columns: Indices, values: Numbers, x: Numbers, out: Numbers):
    lane = pl.simt.thread_idx().x
    row = pl.simt.block_idx().x * (THREADS // WARP) + pl.simt.thread_idx().y
    total = 0.0
    for entry in pl.range(starts[row] + lane, starts[row + 1], WARP):
        total += values[entry] * x[columns[entry]]
    total = pl.simt.warp_reduce_add(total)
    if lane == 0:
        out[row] = total


def banded_matrix(random):
    """In CSR form. Each row is a band from the diagonal on: most are short, and a few are very long."""
    lengths = random.lognormal(mean=4.5, sigma=0.9, size=ROWS).astype(np.int32) + 1
    starts = np.append(0, np.cumsum(lengths)).astype(np.int32)
    columns = np.concatenate([np.arange(row, row + length) % ROWS for row, length in enumerate(lengths)])
    return starts, columns.astype(np.int32), random.random(len(columns), np.float32)


def profile_of(launch):
    random = np.random.default_rng(0)
    starts, columns, values = banded_matrix(random)
    x, out = random.random(ROWS, np.float32), np.empty(ROWS, np.float32)
    with simtemu.profile() as profile:
        launch(starts, columns, values, x, out)
    assert np.allclose(out, np.add.reduceat(values * x[columns], starts[:-1]), rtol=1e-4)
    return profile


if __name__ == "__main__":
    before = profile_of(thread_per_row[ROWS // THREADS, THREADS])
    after = profile_of(warp_per_row[ROWS * WARP // THREADS, (WARP, THREADS // WARP)])
    print(f"BEFORE: a thread for each row\n\n{before}\n\n\nAFTER: a warp for each row\n\n{after}")
