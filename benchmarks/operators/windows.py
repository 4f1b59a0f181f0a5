"""Windows and permutations. A thread finds its coordinates with `//` and `%`, by sizes given at run time."""

import math

import numpy as np
import pypto_pro.language as pl
from numpy.lib.stride_tricks import sliding_window_view

from kernels.cases import VECTOR_CORES, Case, ceil_div, uniform

THREADS = 512
SIDE = 56
WINDOW = 3
PADDING = 1
POOL_STRIDE = 2
PERMUTED_AXES = (12, 50, 24)
PERMUTATION = (0, 3, 1, 2)
SHUFFLE_THREADS = 256
UPSCALE = 2


def windows(x: np.ndarray, fill: float) -> np.ndarray:
    """Has the axes plane, row, column, row in the window, and column in the window."""
    padded = np.pad(x, ((0, 0), (PADDING, PADDING), (PADDING, PADDING)), constant_values=fill)
    return sliding_window_view(padded, (WINDOW, WINDOW), axis=(1, 2))


@pl.jit(mode="simt", max_threads=THREADS)
def im2col(
    x: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    out: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    height: pl.DT_INT32,
    width: pl.DT_INT32,
    window: pl.DT_INT32,
    padding: pl.DT_INT32,
):
    """Unfolds [plane, row, column] into [plane, window row, window column, row, column], with stride 1."""
    i = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    if i >= out.shape[0]:
        return
    out_height = height + 2 * padding - window + 1
    out_width = width + 2 * padding - window + 1
    tap = i // (out_width * out_height)
    column = i % out_width + tap % window - padding
    row = i // out_width % out_height + tap // window % window - padding
    plane = tap // (window * window)
    value = 0.0
    if row >= 0 and row < height and column >= 0 and column < width:
        value = x[(plane * height + row) * width + column]
    out[i] = value


def im2col_case(elements: int) -> Case:
    planes = ceil_div(elements, (WINDOW * SIDE) ** 2)
    x = uniform((planes, SIDE, SIDE), -1, 1)
    out = np.empty(x.size * WINDOW**2, np.float32)
    scalars = (SIDE, SIDE, WINDOW, PADDING)
    launch = im2col[ceil_div(out.size, THREADS), THREADS]

    def reference() -> tuple[np.ndarray]:
        return (windows(x, 0).transpose(0, 3, 4, 1, 2).ravel(),)

    return Case(lambda: launch(x.ravel(), out, *scalars), (x,), (out,), reference)


@pl.vector_function(mode="simt", max_threads=THREADS)
def pool_windows(x, out, height, width, window, stride, padding):
    out_height = (height + 2 * padding - window) // stride + 1
    out_width = (width + 2 * padding - window) // stride + 1
    first = pl.simt.block_idx().x * THREADS + pl.simt.linear_thread_idx()
    for i in pl.range(first, out.shape[0], pl.simt.grid_dim().x * THREADS):
        left = i % out_width * stride - padding
        top = i // out_width % out_height * stride - padding
        plane = i // (out_width * out_height)
        largest = -math.inf
        for row in pl.range(max(top, 0), min(top + window, height)):
            for column in pl.range(max(left, 0), min(left + window, width)):
                largest = pl.simt.max(largest, x[(plane * height + row) * width + column])
        out[i] = largest


@pl.jit()
def max_pool(
    x: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    out: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    height: pl.DT_INT32,
    width: pl.DT_INT32,
    window: pl.DT_INT32,
    stride: pl.DT_INT32,
    padding: pl.DT_INT32,
):
    with pl.section_vector():
        pool_windows[THREADS](x, out, height, width, window, stride, padding)


def max_pool_case(elements: int) -> Case:
    x = uniform((ceil_div(elements, SIDE * SIDE), SIDE, SIDE), -1, 1)
    out = np.empty(x.size // POOL_STRIDE**2, np.float32)
    scalars = (SIDE, SIDE, WINDOW, POOL_STRIDE, PADDING)

    def reference() -> tuple[np.ndarray]:
        return (windows(x, -np.inf)[:, ::POOL_STRIDE, ::POOL_STRIDE].max(axis=(3, 4)).ravel(),)

    return Case(lambda: max_pool[VECTOR_CORES](x.ravel(), out, *scalars), (x,), (out,), reference)


@pl.jit(mode="simt", max_threads=THREADS)
def permute(
    x: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    sizes: pl.Tensor[[pl.STATIC], pl.DT_INT32],
    strides: pl.Tensor[[pl.STATIC], pl.DT_INT32],
    out: pl.Tensor[[pl.STATIC], pl.DT_FP32],
):
    """For each axis of the result, innermost first, the tables give its size and its stride in `x`."""
    i = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    if i < out.shape[0]:
        rest = i
        source = 0
        for axis in pl.range(sizes.shape[0]):
            source += rest % sizes[axis] * strides[axis]
            rest //= sizes[axis]
        out[i] = x[source]


def permute_case(elements: int) -> Case:
    x = uniform((ceil_div(elements, math.prod(PERMUTED_AXES)), *PERMUTED_AXES), -1, 1)
    view = x.transpose(PERMUTATION)
    sizes = np.array(view.shape[::-1], np.int32)
    strides = np.array(view.strides[::-1], np.int32) // x.itemsize
    out = np.empty(x.size, np.float32)
    launch = permute[ceil_div(out.size, THREADS), THREADS]
    inputs = (x.ravel(), sizes, strides)
    return Case(lambda: launch(*inputs, out), inputs, (out,), lambda: (view.ravel(),))


@pl.jit(mode="simt", max_threads=SHUFFLE_THREADS)
def pixel_shuffle(
    x: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    out: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    height: pl.DT_INT32,
    width: pl.DT_INT32,
    factor: pl.DT_INT32,
):
    """Turns each `factor * factor` planes of `height` by `width` into one plane, `factor` times as large."""
    i = pl.simt.block_idx().x * SHUFFLE_THREADS + pl.simt.thread_idx().x
    if i < out.shape[0]:
        out_width = width * factor
        out_height = height * factor
        column = i % out_width
        row = i // out_width % out_height
        plane = i // (out_width * out_height)
        source_plane = (plane * factor + row % factor) * factor + column % factor
        out[i] = x[(source_plane * height + row // factor) * width + column // factor]


def pixel_shuffle_case(elements: int) -> Case:
    x = uniform((ceil_div(elements, (UPSCALE * SIDE) ** 2), UPSCALE, UPSCALE, SIDE, SIDE), -1, 1)
    flat, out = x.ravel(), np.empty(x.size, np.float32)
    launch = pixel_shuffle[ceil_div(out.size, SHUFFLE_THREADS), SHUFFLE_THREADS]

    def reference() -> tuple[np.ndarray]:
        return (x.transpose(0, 3, 1, 4, 2).ravel(),)

    return Case(lambda: launch(flat, out, SIDE, SIDE, UPSCALE), (flat,), (out,), reference)
