"""Operators that only move elements: by indices from data, in runs of uneven length, and by `//` and `%`."""

import numpy as np
import pypto_pro.language as pl

from benchmarks.operators.ragged import row_offsets
from kernels.cases import Case, ceil_div, integers, uniform

THREADS = 256
CANDIDATES = 500
PICKS = 200
SIDE = 56
UPSCALE = 2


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


@pl.jit(mode="simt", max_threads=THREADS)
def pixel_shuffle(
    x: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    out: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    height: pl.DT_INT32,
    width: pl.DT_INT32,
    factor: pl.DT_INT32,
):
    """Turns each `factor * factor` planes of `height` by `width` into one plane, `factor` times as large."""
    i = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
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
    launch = pixel_shuffle[ceil_div(out.size, THREADS), THREADS]

    def reference() -> tuple[np.ndarray]:
        return (x.transpose(0, 3, 1, 4, 2).ravel(),)

    return Case(lambda: launch(flat, out, SIDE, SIDE, UPSCALE), (flat,), (out,), reference)
