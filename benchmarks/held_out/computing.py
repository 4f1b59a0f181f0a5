"""Operators with a tree and float atomics, with interleaved channels, and with `exp` in a short loop."""

import numpy as np
import pypto_pro.language as pl

from kernels.cases import VECTOR_CORES, Case, ceil_div, integers, uniform

THREADS = 256
CHANNELS = 16
PLANE = 28 * 28
CENTRES = 8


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
    squares = pl.make_tile(pl.TileType(shape=[1, THREADS], dtype=pl.DT_FP32), addr=THREADS * 4)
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


@pl.jit(mode="simt", max_threads=THREADS)
def rgb_to_yuv(rgb: pl.Tensor[[pl.STATIC, 3], pl.DT_FP32], yuv: pl.Tensor[[pl.STATIC, 3], pl.DT_FP32]):
    """BT.601, with the channels of a pixel side by side."""
    pixel = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    if pixel < rgb.shape[0]:
        red, green, blue = rgb[pixel, 0], rgb[pixel, 1], rgb[pixel, 2]
        luma = 0.299 * red + 0.587 * green + 0.114 * blue
        yuv[pixel, 0] = luma
        yuv[pixel, 1] = 0.492 * (blue - luma)
        yuv[pixel, 2] = 0.877 * (red - luma)


def rgb_to_yuv_case(elements: int) -> Case:
    rgb = uniform((ceil_div(elements, 3), 3), 0, 1)
    yuv = np.empty_like(rgb)
    launch = rgb_to_yuv[ceil_div(len(rgb), THREADS), THREADS]

    def reference() -> tuple[np.ndarray]:
        red, green, blue = rgb.T
        luma = 0.299 * red + 0.587 * green + 0.114 * blue
        return (np.stack((luma, 0.492 * (blue - luma), 0.877 * (red - luma)), 1),)

    return Case(lambda: launch(rgb, yuv), (rgb,), (yuv,), reference)


@pl.jit(mode="simt", max_threads=THREADS)
def gaussian_mixture(
    x: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    components: pl.Tensor[[pl.STATIC, 3], pl.DT_FP32],
    out: pl.Tensor[[pl.STATIC], pl.DT_FP32],
):
    """The density at each sample. A component is its weight, its mean and its reciprocal width."""
    i = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    if i < x.shape[0]:
        sample = x[i]
        density = 0.0
        for k in pl.range(components.shape[0]):
            distance = (sample - components[k, 1]) * components[k, 2]
            density += components[k, 0] * pl.simt.exp(-0.5 * distance * distance)
        out[i] = density


def gaussian_mixture_case(elements: int) -> Case:
    x = uniform(elements, -3, 3)
    weights, means, scales = (
        uniform(CENTRES, 0, 1, 1),
        uniform(CENTRES, -3, 3, 2),
        uniform(CENTRES, 0.5, 2, 3),
    )
    components, out = np.stack((weights, means, scales), 1), np.empty_like(x)
    launch = gaussian_mixture[ceil_div(elements, THREADS), THREADS]

    def reference() -> tuple[np.ndarray]:
        wide = x.astype(np.float64)
        return (
            sum(weight * np.exp(-0.5 * ((wide - mean) * scale) ** 2) for weight, mean, scale in components),
        )

    return Case(lambda: launch(x, components, out), (x, components), (out,), reference, tolerance=1e-5)
