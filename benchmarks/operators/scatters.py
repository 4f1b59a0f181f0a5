"""Float atomics on GM."""

import numpy as np
import pypto_pro.language as pl

from kernels.cases import Case, ceil_div, integers, uniform

THREADS = 256
UPDATES_PER_TARGET = 16
WIDTH = 64


def addends(shape: int | tuple[int, ...]) -> np.ndarray:
    """Multiples of 1/256, whose sums are exact and so the same in any order."""
    return np.ceil(uniform(shape, -256, 256, seed=1)) / 256


def scattered(out: np.ndarray, indices: np.ndarray, values: np.ndarray) -> np.ndarray:
    sums = np.zeros_like(out)
    np.add.at(sums, indices, values)
    return sums


@pl.jit(mode="simt", max_threads=THREADS)
def scatter_add(
    values: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    indices: pl.Tensor[[pl.STATIC], pl.DT_INT32],
    out: pl.Tensor[[pl.STATIC], pl.DT_FP32],
):
    i = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    if i < values.shape[0]:
        pl.simt.atomic_add(out, [indices[i]], values[i])


def scatter_add_case(elements: int) -> Case:
    out = np.empty(ceil_div(elements, UPDATES_PER_TARGET), np.float32)
    values, indices = addends(elements), integers(elements, 0, len(out))

    def launch() -> None:
        out.fill(0)
        scatter_add[ceil_div(elements, THREADS), THREADS](values, indices, out)

    return Case(launch, (values, indices), (out,), lambda: (scattered(out, indices, values),))


@pl.jit(mode="simt", max_threads=THREADS)
def index_add(
    values: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32],
    indices: pl.Tensor[[pl.STATIC], pl.DT_INT32],
    out: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32],
):
    """Adds whole rows, as in the gradient of an embedding."""
    rows, width = values.shape
    i = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    if i < rows * width:
        row = i // width
        column = i % width
        pl.simt.atomic_add(out, [indices[row], column], values[row, column])


def index_add_case(elements: int) -> Case:
    rows = ceil_div(elements, WIDTH)
    out = np.empty((ceil_div(rows, UPDATES_PER_TARGET), WIDTH), np.float32)
    values, indices = addends((rows, WIDTH)), integers(rows, 0, len(out))

    def launch() -> None:
        out.fill(0)
        index_add[ceil_div(values.size, THREADS), THREADS](values, indices, out)

    return Case(launch, (values, indices), (out,), lambda: (scattered(out, indices, values),))
