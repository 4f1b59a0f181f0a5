"""Loops of a few iterations, the same for every thread, of a constant or a run-time length."""

import numpy as np
import pypto_pro.language as pl

from kernels.cases import Case, ceil_div, matrix_shape, uniform

THREADS = 256
TAPS = 7
DEGREE = 8
CENTRES = 8


@pl.jit(mode="simt", max_threads=THREADS)
def conv1d(
    x: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32],
    weights: pl.Tensor[[pl.STATIC, TAPS], pl.DT_FP32],
    out: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32],
):
    """A causal depthwise convolution: each channel has its own taps, and zeros come before its start."""
    channel = pl.simt.block_idx().y
    time = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    if time < x.shape[1]:
        total = 0.0
        for tap in pl.range(TAPS):
            source = time + tap - (TAPS - 1)
            if source >= 0:
                total += weights[channel, tap] * x[channel, source]
        out[channel, time] = total


def conv1d_case(elements: int) -> Case:
    channels, length = shape = matrix_shape(elements, widest=4096)
    x, weights = uniform(shape, -1, 1), uniform((channels, TAPS), -1, 1, seed=1)
    out = np.empty_like(x)
    launch = conv1d[(ceil_div(length, THREADS), channels), THREADS]

    def reference() -> tuple[np.ndarray]:
        padded = np.pad(x, ((0, 0), (TAPS - 1, 0)))
        return (sum(weights[:, [tap]] * padded[:, tap : tap + length] for tap in range(TAPS)),)

    return Case(lambda: launch(x, weights, out), (x, weights), (out,), reference)


@pl.jit(mode="simt", max_threads=THREADS)
def horner(
    x: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    coefficients: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    out: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    terms: pl.DT_INT32,
):
    """A polynomial, with the highest power's coefficient first."""
    i = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    if i < x.shape[0]:
        value = x[i]
        total = 0.0
        for term in pl.range(terms):
            total = total * value + coefficients[term]
        out[i] = total


def horner_case(elements: int) -> Case:
    x, coefficients = uniform(elements, -1, 1), uniform(DEGREE + 1, -1, 1, seed=1)
    out = np.empty_like(x)
    launch = horner[ceil_div(elements, THREADS), THREADS]
    inputs = (x, coefficients)
    return Case(
        lambda: launch(*inputs, out, DEGREE + 1), inputs, (out,), lambda: (np.polyval(coefficients, x),)
    )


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
