"""Indices that come from data or from float arithmetic: tables, interpolation and search."""

import numpy as np
import pypto_pro.language as pl

from kernels.cases import Case, ceil_div, integers, matrix_shape, uniform

THREADS = 256
BLOCK_COLUMNS = 32
BLOCK_ROWS = 8
CODES = 256
BOUNDARIES = 1000
LARGEST_PLANE = 256
CANDIDATES = 500
PICKS = 200


@pl.jit(mode="simt", max_threads=THREADS)
def table_lookup(
    codes: pl.Tensor[[pl.STATIC], pl.DT_UINT8],
    table: pl.Tensor[[CODES], pl.DT_FP32],
    out: pl.Tensor[[pl.STATIC], pl.DT_FP32],
):
    """Dequantises through a codebook."""
    i = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    if i < codes.shape[0]:
        out[i] = table[codes[i]]


def table_lookup_case(elements: int) -> Case:
    codes = integers(elements, 0, CODES).astype(np.uint8)
    table = uniform(CODES, -1, 1)
    out = np.empty(elements, np.float32)
    launch = table_lookup[ceil_div(elements, THREADS), THREADS]
    return Case(lambda: launch(codes, table, out), (codes, table), (out,), lambda: (table[codes],))


@pl.jit(mode="simt", max_threads=BLOCK_COLUMNS * BLOCK_ROWS)
def resize(
    x: pl.Tensor[[pl.STATIC, pl.STATIC, pl.STATIC], pl.DT_FP32],
    out: pl.Tensor[[pl.STATIC, pl.STATIC, pl.STATIC], pl.DT_FP32],
    scale: pl.DT_FP32,
):
    """Bilinear upsampling of each plane, with pixel centres at the halves."""
    column = pl.simt.block_idx().x * BLOCK_COLUMNS + pl.simt.thread_idx().x
    row = pl.simt.block_idx().y * BLOCK_ROWS + pl.simt.thread_idx().y
    plane = pl.simt.block_idx().z
    if row < out.shape[1] and column < out.shape[2]:
        source_y = pl.simt.max((row + 0.5) * scale - 0.5, 0.0)
        source_x = pl.simt.max((column + 0.5) * scale - 0.5, 0.0)
        top = pl.simt.cast(source_y, pl.DT_INT32, mode=pl.RoundMode.CAST_FLOOR)
        left = pl.simt.cast(source_x, pl.DT_INT32, mode=pl.RoundMode.CAST_FLOOR)
        bottom = min(top + 1, x.shape[1] - 1)
        right = min(left + 1, x.shape[2] - 1)
        down = source_y - top
        across = source_x - left
        upper = x[plane, top, left] * (1.0 - across) + x[plane, top, right] * across
        lower = x[plane, bottom, left] * (1.0 - across) + x[plane, bottom, right] * across
        out[plane, row, column] = upper * (1.0 - down) + lower * down


def bilinear(image: np.ndarray, ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
    """Samples the last two axes, in FP32 and in the kernels' order."""
    top, left = ys.astype(np.int32), xs.astype(np.int32)
    bottom, right = np.minimum(top + 1, image.shape[-2] - 1), np.minimum(left + 1, image.shape[-1] - 1)
    down, across = ys - np.floor(ys), xs - np.floor(xs)
    upper = image[..., top, left] * (1 - across) + image[..., top, right] * across
    lower = image[..., bottom, left] * (1 - across) + image[..., bottom, right] * across
    return upper * (1 - down) + lower * down


def resize_case(elements: int) -> Case:
    _, side = matrix_shape(ceil_div(elements, 16), LARGEST_PLANE)
    planes, source_side = ceil_div(elements, side * side), ceil_div(side * 5, 8)
    x = uniform((planes, source_side, source_side), -1, 1)
    out = np.empty((planes, side, side), np.float32)
    scale = source_side / side
    grid = (ceil_div(side, BLOCK_COLUMNS), ceil_div(side, BLOCK_ROWS), planes)
    launch = resize[grid, (BLOCK_COLUMNS, BLOCK_ROWS)]

    def reference() -> tuple[np.ndarray]:
        source = np.maximum((np.arange(side, dtype=np.float32) + 0.5) * np.float32(scale) - 0.5, 0)
        return (bilinear(x, source[:, None], source),)

    return Case(lambda: launch(x, out, scale), (x,), (out,), reference)


@pl.jit(mode="simt", max_threads=THREADS)
def grid_sample(
    image: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32],
    ys: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    xs: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    out: pl.Tensor[[pl.STATIC], pl.DT_FP32],
):
    """Bilinear samples at given pixel coordinates, which are clamped to the border."""
    height, width = image.shape
    i = pl.simt.block_idx().x * pl.simt.block_dim().x + pl.simt.thread_idx().x
    if i >= out.shape[0]:
        return
    y = pl.simt.min(pl.simt.max(ys[i], 0.0), height - 1.0)
    x = pl.simt.min(pl.simt.max(xs[i], 0.0), width - 1.0)
    top = pl.simt.cast(y, pl.DT_INT32, mode=pl.RoundMode.CAST_FLOOR)
    left = pl.simt.cast(x, pl.DT_INT32, mode=pl.RoundMode.CAST_FLOOR)
    bottom = min(top + 1, height - 1)
    right = min(left + 1, width - 1)
    down = y - top
    across = x - left
    upper = image[top, left] * (1.0 - across) + image[top, right] * across
    lower = image[bottom, left] * (1.0 - across) + image[bottom, right] * across
    out[i] = upper * (1.0 - down) + lower * down


def grid_sample_case(elements: int) -> Case:
    """Each pixel moves by a few pixels, as in warping by optical flow."""
    height, width = shape = matrix_shape(elements, widest=2048)
    image = uniform(shape, -1, 1)
    rows, columns = np.indices(shape, np.float32).reshape(2, -1)
    ys, xs = rows + uniform(image.size, -3, 3, seed=1), columns + uniform(image.size, -3, 3, seed=2)
    out = np.empty(image.size, np.float32)
    launch = grid_sample[ceil_div(out.size, THREADS), THREADS]

    def reference() -> tuple[np.ndarray]:
        return (bilinear(image, ys.clip(0, height - 1), xs.clip(0, width - 1)),)

    return Case(lambda: launch(image, ys, xs, out), (image, ys, xs), (out,), reference)


@pl.jit(mode="simt", max_threads=THREADS)
def bucketize(
    x: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    boundaries: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    out: pl.Tensor[[pl.STATIC], pl.DT_INT32],
):
    """Counts the sorted boundaries that are below each value, by binary search."""
    i = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    if i < x.shape[0]:
        value = x[i]
        low = 0
        high = boundaries.shape[0]
        while low < high:
            middle = (low + high) // 2
            if boundaries[middle] < value:
                low = middle + 1
            else:
                high = middle
        out[i] = low


def bucketize_case(elements: int) -> Case:
    x = uniform(elements, -1.1, 1.1)
    boundaries = np.sort(uniform(BOUNDARIES, -1, 1, seed=1))
    out = np.empty(elements, np.int32)
    launch = bucketize[ceil_div(elements, THREADS), THREADS]

    def reference() -> tuple[np.ndarray]:
        return (np.searchsorted(boundaries, x).astype(np.int32),)

    return Case(lambda: launch(x, boundaries, out), (x, boundaries), (out,), reference)


@pl.jit(mode="simt", max_threads=THREADS)
def take_along_axis(
    x: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32],
    indices: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_INT64],
    out: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32],
):
    """`torch.gather` along the last axis. A negative index counts from the end."""
    rows, picks = out.shape
    i = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    if i < rows * picks:
        row = i // picks
        pick = i % picks
        column = indices[row, pick]
        if column < 0:
            column += x.shape[1]
        out[row, pick] = x[row, column]


def take_along_axis_case(elements: int) -> Case:
    rows = ceil_div(elements, PICKS)
    x = uniform((rows, CANDIDATES), -1, 1)
    indices = integers((rows, PICKS), -CANDIDATES, CANDIDATES).astype(np.int64)
    out = np.empty(indices.shape, np.float32)
    launch = take_along_axis[ceil_div(out.size, THREADS), THREADS]
    inputs = (x, indices)
    return Case(lambda: launch(*inputs, out), inputs, (out,), lambda: (np.take_along_axis(x, indices, 1),))
