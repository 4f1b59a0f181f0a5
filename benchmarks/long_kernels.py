"""Generates kernels of any length, to show how compile time grows."""

import runpy
from collections.abc import Callable
from pathlib import Path

import numpy as np

from kernels.cases import Case, integers, uniform

THREADS = 256
TABLE_SIZE = 1000

BRANCHES_HEADER = f"""
@pl.jit(mode="simt", max_threads={THREADS})
def kernel(x: pl.Tensor[[pl.STATIC], pl.DT_FP32], out: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32]):
    i = pl.simt.thread_idx().x
    value = 0.0
"""
# A load, arithmetic, a divergent branch and a store. No step is dead, or the same as another.
BRANCHES_STEP = """
    value = value * 0.75 + x[i + {step}]
    if value > 1.0:
        value -= 1.5
    out[{step}, i] = value
"""
STATEMENTS_PER_STEP = 4

GATHERS_HEADER = f"""
@pl.jit(mode="simt", max_threads={THREADS})
def kernel(
    table: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    indices: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_INT32],
    out: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32],
):
    i = pl.simt.thread_idx().x
"""
GATHERS_STEP = """
    out[{step}, i] = table[indices[{step}, i]]
"""

TILES_HEADER = f"""
@pl.jit()
def kernel(
    x: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32], out: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32]
):
    kind = pl.TileType(shape=[1, {THREADS}], dtype=pl.DT_FP32)
    row = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0], depth=1).current()
    result = pl.make_tile_group(type=kind, addrs={4 * THREADS}, mutex_ids=[1], depth=1).current()
    with pl.section_vector():
"""
TILES_STEP = """
        pl.load(row, x, [{step}, 0])
        pl.muls(result, row, {step}.5)
        pl.add(result, result, row)
        pl.relu(result, result)
        pl.store(out, result, [{step}, 0])
"""
OPERATIONS_PER_STEP = 5


def generated(header: str, body: str, steps: int, folder: Path) -> Callable:
    """The source is written into the folder, which must last until the first launch has read it."""
    path = folder / f"kernel_{len(list(folder.glob('*.py')))}.py"
    lines = ["import simtemu.language as pl\n", header, *(body.format(step=step) for step in range(steps))]
    path.write_text("".join(lines), encoding="utf-8")
    return runpy.run_path(str(path))["kernel"]


def branches_case(statements: int, folder: Path) -> Case:
    steps = statements // STATEMENTS_PER_STEP
    kernel = generated(BRANCHES_HEADER, BRANCHES_STEP, steps, folder)
    x = uniform(THREADS + steps, 0, 1)
    out = np.empty((steps, THREADS), np.float32)

    def reference() -> tuple[np.ndarray]:
        rows = [np.zeros(THREADS, np.float32)]
        for step in range(steps):
            value = rows[-1] * 0.75 + x[step : step + THREADS]
            rows.append(np.where(value > 1, value - 1.5, value))
        return (np.stack(rows[1:]),)

    return Case(lambda: kernel[1, THREADS](x, out), (x,), (out,), reference)


def gathers_case(statements: int, folder: Path) -> Case:
    kernel = generated(GATHERS_HEADER, GATHERS_STEP, statements, folder)
    table, indices = uniform(TABLE_SIZE, -1, 1), integers((statements, THREADS), 0, TABLE_SIZE)
    out = np.empty(indices.shape, np.float32)
    inputs = (table, indices)
    return Case(lambda: kernel[1, THREADS](*inputs, out), inputs, (out,), lambda: (table[indices],))


def tiles_case(operations: int, folder: Path) -> Case:
    steps = operations // OPERATIONS_PER_STEP
    kernel = generated(TILES_HEADER, TILES_STEP, steps, folder)
    x = uniform((steps, THREADS), -1, 1)
    out = np.empty_like(x)
    factors = np.arange(steps, dtype=np.float32)[:, None] + 0.5
    return Case(lambda: kernel[1](x, out), (x,), (out,), lambda: (np.maximum(x * factors + x, 0),))


CASES = {"branches": branches_case, "gathers": gathers_case, "tiles": tiles_case}
