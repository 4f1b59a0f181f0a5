"""Operators with butterflies in a tile, with interleaved pairs, and with `exp` and `tanh`."""

import numpy as np
import pypto_pro.language as pl
from scipy.special import expit

from kernels.cases import VECTOR_CORES, Case, ceil_div, integers, uniform

THREADS = 256
# The number of stages is odd, so a row is loaded into the buffer that the last row did not end in.
POINTS = 2 * THREADS
FEATURES = 4096
WEIGHTS_PER_SCALE = 128
HIDDEN = 512


@pl.vector_function(mode="simt", max_threads=THREADS)
def transform_signals(x, twiddles, out, reals, imaginaries):
    thread = pl.simt.linear_thread_idx()
    for row in pl.range(pl.simt.block_idx().x, x.shape[0], pl.simt.grid_dim().x):
        for point in pl.range(thread, POINTS, THREADS):
            reals[0, point] = x[row, point, 0]
            imaginaries[0, point] = x[row, point, 1]
        pl.simt.syncthreads()

        source = 0
        span = 1
        while span < POINTS:
            phase = thread & (span - 1)
            turn = phase * (THREADS // span)
            cosine, sine = twiddles[turn, 0], twiddles[turn, 1]
            even_real, even_imaginary = reals[source, thread], imaginaries[source, thread]
            real, imaginary = reals[source, thread + THREADS], imaginaries[source, thread + THREADS]
            odd_real = real * cosine - imaginary * sine
            odd_imaginary = real * sine + imaginary * cosine
            target = 1 - source
            low = 2 * thread - phase
            reals[target, low] = even_real + odd_real
            imaginaries[target, low] = even_imaginary + odd_imaginary
            reals[target, low + span] = even_real - odd_real
            imaginaries[target, low + span] = even_imaginary - odd_imaginary
            pl.simt.syncthreads()
            source = target
            span *= 2

        for point in pl.range(thread, POINTS, THREADS):
            out[row, point, 0] = reals[source, point]
            out[row, point, 1] = imaginaries[source, point]


@pl.jit()
def fft(
    x: pl.Tensor[[pl.STATIC, POINTS, 2], pl.DT_FP32],
    twiddles: pl.Tensor[[THREADS, 2], pl.DT_FP32],
    out: pl.Tensor[[pl.STATIC, POINTS, 2], pl.DT_FP32],
):
    """Stockham's radix-2 transform of each row of complex numbers, with two buffers in turn."""
    reals = pl.make_tile(pl.TileType(shape=[2, POINTS], dtype=pl.DT_FP32), addr=0)
    imaginaries = pl.make_tile(pl.TileType(shape=[2, POINTS], dtype=pl.DT_FP32), addr=2 * POINTS * 4)
    with pl.section_vector():
        transform_signals[THREADS](x, twiddles, out, reals, imaginaries)


def as_pairs(numbers: np.ndarray) -> np.ndarray:
    return np.stack((numbers.real, numbers.imag), -1).astype(np.float32)


def fft_case(elements: int) -> Case:
    x = uniform((ceil_div(elements, 2 * POINTS), POINTS, 2), -1, 1)
    twiddles = as_pairs(np.exp(-2j * np.pi * np.arange(THREADS) / POINTS))
    out = np.empty_like(x)
    inputs = (x, twiddles)

    def launch() -> None:
        fft[VECTOR_CORES](*inputs, out)

    def reference() -> tuple[np.ndarray]:
        return (as_pairs(np.fft.fft(x.astype(np.float64).view(np.complex128)[..., 0])),)

    return Case(launch, inputs, (out,), reference, tolerance=1e-5, absolute_tolerance=2e-5)


@pl.jit(mode="simt", max_threads=THREADS)
def dequantize_int4(
    packed: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_UINT8],
    scales: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32],
    zeros: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_UINT8],
    out: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32],
):
    """A byte holds two weights, low half first. Each run of weights has its own scale and zero point."""
    row = pl.simt.block_idx().y
    pair = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    if pair < packed.shape[1]:
        run = pair // (packed.shape[1] // scales.shape[1])
        scale, zero = scales[row, run], zeros[row, run]
        byte = packed[row, pair]
        out[row, 2 * pair] = ((byte & 15) - zero) * scale
        out[row, 2 * pair + 1] = ((byte >> 4) - zero) * scale


def dequantize_int4_case(elements: int) -> Case:
    rows = ceil_div(elements, FEATURES)
    packed = integers((rows, FEATURES // 2), 0, 256).astype(np.uint8)
    scales = uniform((rows, FEATURES // WEIGHTS_PER_SCALE), 0.01, 0.1, seed=1)
    zeros = uniform(scales.shape, 6, 10, seed=2).astype(np.uint8)
    out = np.empty((rows, FEATURES), np.float32)
    launch = dequantize_int4[(ceil_div(FEATURES // 2, THREADS), rows), THREADS]
    inputs = (packed, scales, zeros)

    def reference() -> tuple[np.ndarray]:
        codes = np.stack((packed & 15, packed >> 4), -1).reshape(*scales.shape, -1).astype(np.float32)
        return (((codes - zeros[..., None]) * scales[..., None]).reshape(out.shape),)

    return Case(lambda: launch(*inputs, out), inputs, (out,), reference)


def sigmoid(value):
    return 1.0 / (1.0 + pl.simt.exp(-value))


@pl.jit(mode="simt", max_threads=THREADS)
def lstm_cell(
    gates: pl.Tensor[[pl.STATIC, 4, pl.STATIC], pl.DT_FP32],
    cell: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32],
    new_hidden: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32],
    new_cell: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32],
):
    """What follows the matrix products in a step of an LSTM. The gates are in PyTorch's order."""
    sample = pl.simt.block_idx().y
    unit = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    if unit < cell.shape[1]:
        input_gate = sigmoid(gates[sample, 0, unit])
        forget_gate = sigmoid(gates[sample, 1, unit])
        candidate = pl.simt.tanh(gates[sample, 2, unit])
        output_gate = sigmoid(gates[sample, 3, unit])
        state = forget_gate * cell[sample, unit] + input_gate * candidate
        new_cell[sample, unit] = state
        new_hidden[sample, unit] = output_gate * pl.simt.tanh(state)


def lstm_cell_case(elements: int) -> Case:
    batch = ceil_div(elements, 4 * HIDDEN)
    gates, cell = uniform((batch, 4, HIDDEN), -4, 4), uniform((batch, HIDDEN), -2, 2, seed=1)
    inputs, outputs = (gates, cell), (np.empty_like(cell), np.empty_like(cell))
    launch = lstm_cell[(ceil_div(HIDDEN, THREADS), batch), THREADS]

    def reference() -> tuple[np.ndarray, np.ndarray]:
        input_gate, forget_gate, candidate, output_gate = gates.astype(np.float64).swapaxes(0, 1)
        state = expit(forget_gate) * cell + expit(input_gate) * np.tanh(candidate)
        return expit(output_gate) * np.tanh(state), state

    return Case(
        lambda: launch(*inputs, *outputs), inputs, outputs, reference, tolerance=1e-5, absolute_tolerance=2e-6
    )
