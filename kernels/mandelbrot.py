"""Escape times of the Mandelbrot set: a loop that each thread leaves at a time of its own."""

import numpy as np
import pypto_pro.language as pl

from kernels.cases import Case, ceil_div, matrix_shape

BLOCK_COLUMNS = 32
BLOCK_ROWS = 8
MAX_STEPS = 64


@pl.jit(mode="simt", max_threads=BLOCK_COLUMNS * BLOCK_ROWS)
def mandelbrot(
    reals: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    imaginaries: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    out: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_INT32],
):
    rows, width = out.shape
    column = pl.simt.block_idx().x * BLOCK_COLUMNS + pl.simt.thread_idx().x
    row = pl.simt.block_idx().y * BLOCK_ROWS + pl.simt.thread_idx().y
    if row < rows and column < width:
        real = reals[column]
        imaginary = imaginaries[row]
        x = 0.0
        y = 0.0
        steps = 0
        while steps < MAX_STEPS and x * x + y * y <= 4.0:
            x, y = x * x - y * y + real, 2.0 * x * y + imaginary
            steps += 1
        out[row, column] = steps


def reference(reals, imaginaries):
    """Works in FP32, in the kernel's order: near the set's edge, one rounding changes the count."""
    real, imaginary = (axis.ravel() for axis in np.meshgrid(reals, imaginaries))
    x, y = np.zeros_like(real), np.zeros_like(real)
    steps = np.zeros(real.size, np.int32)
    inside = np.arange(real.size)
    for _ in range(MAX_STEPS):
        steps[inside] += 1
        x, y = x * x - y * y + real[inside], 2 * x * y + imaginary[inside]
        stays = x * x + y * y <= 4
        inside, x, y = inside[stays], x[stays], y[stays]
    return steps.reshape(len(imaginaries), len(reals))


def case(elements):
    rows, width = matrix_shape(elements, widest=2048)
    reals = np.linspace(-2, 0.6, width, dtype=np.float32)
    imaginaries = np.linspace(-1.3, 1.3, rows, dtype=np.float32)
    out = np.empty((rows, width), np.int32)
    grid = (ceil_div(width, BLOCK_COLUMNS), ceil_div(rows, BLOCK_ROWS))
    return Case(
        launch=lambda: mandelbrot[grid, (BLOCK_COLUMNS, BLOCK_ROWS)](reals, imaginaries, out),
        inputs=(reals, imaginaries),
        outputs=(out,),
        reference=lambda: (reference(reals, imaginaries),),
    )
