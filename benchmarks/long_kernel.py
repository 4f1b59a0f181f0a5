"""Generates a kernel of any length, to show how compile time grows."""

import runpy
from pathlib import Path

import numpy as np

from kernels.cases import Case, uniform

THREADS = 256

HEADER = """
import simtemu.language as pl

@pl.jit(mode="simt", max_threads={threads})
def long_kernel(x: pl.Tensor[[pl.STATIC], pl.DT_FP32], out: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32]):
    i = pl.simt.thread_idx().x
    value = 0.0
"""

# A load, arithmetic, a divergent branch and a store. No step is dead, or the same as another.
STEP = """
    value = value * 0.75 + x[i + {step}]
    if value > 1.0:
        value -= 1.5
    out[{step}, i] = value
"""
STATEMENTS_PER_STEP = 4


def reference(x, steps):
    rows = [np.zeros(THREADS, np.float32)]
    for step in range(steps):
        value = rows[-1] * 0.75 + x[step : step + THREADS]
        rows.append(np.where(value > 1, value - 1.5, value))
    return np.stack(rows[1:])


def long_kernel_case(statements: int, folder: Path) -> Case:
    """The source is written into the folder, which must last until the first launch has read it."""
    steps = statements // STATEMENTS_PER_STEP
    path = folder / f"kernel_of_{statements}.py"
    source = HEADER.format(threads=THREADS) + "".join(STEP.format(step=step) for step in range(steps))
    path.write_text(source, encoding="utf-8")
    kernel = runpy.run_path(str(path))["long_kernel"]
    x = uniform(THREADS + steps, 0, 1)
    out = np.empty((steps, THREADS), np.float32)
    return Case(lambda: kernel[1, THREADS](x, out), (x,), (out,), lambda: (reference(x, steps),))
