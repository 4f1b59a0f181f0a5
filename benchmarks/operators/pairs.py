"""Each thread takes an interleaved pair, at `2 * i` and `2 * i + 1`, or a triple."""

import numpy as np
import pypto_pro.language as pl

from kernels.cases import Case, ceil_div, uniform

THREADS = 256
HEADS = 8
HEAD_PAIRS = 64


@pl.jit(mode="simt", max_threads=HEAD_PAIRS * HEADS)
def rope(
    x: pl.Tensor[[pl.STATIC, HEADS, 2 * HEAD_PAIRS], pl.DT_FP32],
    cosines: pl.Tensor[[pl.STATIC, HEAD_PAIRS], pl.DT_FP32],
    sines: pl.Tensor[[pl.STATIC, HEAD_PAIRS], pl.DT_FP32],
    out: pl.Tensor[[pl.STATIC, HEADS, 2 * HEAD_PAIRS], pl.DT_FP32],
):
    """Rotary position embedding. One block takes a token."""
    token = pl.simt.block_idx().x
    head = pl.simt.thread_idx().y
    pair = pl.simt.thread_idx().x
    cosine = cosines[token, pair]
    sine = sines[token, pair]
    even = x[token, head, 2 * pair]
    odd = x[token, head, 2 * pair + 1]
    out[token, head, 2 * pair] = even * cosine - odd * sine
    out[token, head, 2 * pair + 1] = even * sine + odd * cosine


def times_complex(x: np.ndarray, real: np.ndarray, imaginary: np.ndarray) -> np.ndarray:
    """NumPy's own complex product may fuse, and so give other bits."""
    even, odd = x[..., 0::2], x[..., 1::2]
    return np.stack((even * real - odd * imaginary, even * imaginary + odd * real), -1).reshape(x.shape)


def rope_case(elements: int) -> Case:
    tokens = ceil_div(elements, HEADS * 2 * HEAD_PAIRS)
    x = uniform((tokens, HEADS, 2 * HEAD_PAIRS), -1, 1)
    angles = np.outer(np.arange(tokens), 10_000 ** (-np.arange(HEAD_PAIRS) / HEAD_PAIRS))
    cosines, sines = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
    out = np.empty_like(x)
    launch = rope[tokens, (HEAD_PAIRS, HEADS)]

    def reference() -> tuple[np.ndarray]:
        return (times_complex(x, cosines[:, None], sines[:, None]),)

    return Case(lambda: launch(x, cosines, sines, out), (x, cosines, sines), (out,), reference)


@pl.jit(mode="simt", max_threads=THREADS)
def complex_multiply(
    a: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    b: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    out: pl.Tensor[[pl.STATIC], pl.DT_FP32],
):
    i = pl.simt.block_idx().x * pl.simt.block_dim().x + pl.simt.thread_idx().x
    if i < out.shape[0] // 2:
        a_real, a_imaginary = a[2 * i], a[2 * i + 1]
        b_real, b_imaginary = b[2 * i], b[2 * i + 1]
        out[2 * i] = a_real * b_real - a_imaginary * b_imaginary
        out[2 * i + 1] = a_real * b_imaginary + a_imaginary * b_real


def complex_multiply_case(elements: int) -> Case:
    pairs = ceil_div(elements, 2)
    a, b = uniform(2 * pairs, -1, 1), uniform(2 * pairs, -1, 1, seed=1)
    out = np.empty_like(a)
    launch = complex_multiply[ceil_div(pairs, THREADS), THREADS]
    return Case(lambda: launch(a, b, out), (a, b), (out,), lambda: (times_complex(a, b[0::2], b[1::2]),))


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
