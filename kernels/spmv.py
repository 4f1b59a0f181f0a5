"""A sparse matrix in CSR form times a vector, with one thread for each row.

The rows of the case are skewed, as in a web graph: most are short and a few are very long. Lanes
therefore idle while their warp's longest row finishes, which the profiler shows.
"""

import numpy as np
import pypto_pro.language as pl

from kernels.cases import Case, ceil_div, integers, uniform

THREADS = 256
MEAN_ROW_LENGTH = 16


@pl.jit(mode="simt", max_threads=THREADS)
def spmv(
    row_starts: pl.Tensor[[pl.STATIC], pl.DT_INT32],
    columns: pl.Tensor[[pl.STATIC], pl.DT_INT32],
    values: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    x: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    out: pl.Tensor[[pl.STATIC], pl.DT_FP32],
):
    row = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    if row < out.shape[0]:
        total = 0.0
        for entry in pl.range(row_starts[row], row_starts[row + 1]):
            total += values[entry] * x[columns[entry]]
        out[row] = total


def reference(row_starts, columns, values, x):
    rows = len(row_starts) - 1
    row_of_entry = np.repeat(np.arange(rows), np.diff(row_starts))
    return np.bincount(row_of_entry, weights=values.astype(np.float64) * x[columns], minlength=rows)


def skewed_row_starts(rows, entries):
    """Deals the entries out with log-normal row lengths. Some rows are empty."""
    lengths = np.random.default_rng(0).lognormal(sigma=1.5, size=rows)
    ends = np.cumsum(lengths)
    return np.rint(np.append(0, ends) / ends[-1] * entries).astype(np.int32)


def case(elements):
    rows = ceil_div(elements, MEAN_ROW_LENGTH)
    row_starts = skewed_row_starts(rows, elements)
    columns = integers(elements, 0, rows)
    values = uniform(elements, 0.5, 1.5, seed=1)
    x = uniform(rows, 0.5, 1.5, seed=2)
    out = np.empty(rows, np.float32)
    blocks = ceil_div(rows, THREADS)
    return Case(
        launch=lambda: spmv[blocks, THREADS](row_starts, columns, values, x, out),
        inputs=(row_starts, columns, values, x),
        outputs=(out,),
        reference=lambda: (reference(row_starts, columns, values, x),),
        tolerance=1e-4,
    )
