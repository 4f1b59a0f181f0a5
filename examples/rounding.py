"""How the device rounds, and how fast it is emulated. Run it with `simtemu run examples/rounding.py`."""

import math
import time

import numpy as np
import pypto_pro.language as pl

VALUES = [2.5, 3.5, -2.5, 0.49999997, -0.1, 1e20, -math.inf, math.nan]
MODES = ["RINT", "ROUND", "FLOOR", "CEIL", "TRUNC"]
THREADS = 1024
BLOCKS = 16384


@pl.jit(mode="simt", max_threads=THREADS)
def round_each_way(
    x: pl.Tensor[[len(VALUES)], pl.DT_FP32], out: pl.Tensor[[len(VALUES), len(MODES)], pl.DT_INT32]
):
    i = pl.simt.thread_idx().x
    out[i, 0] = pl.simt.cast(x[i], pl.DT_INT32, mode=pl.RoundMode.CAST_RINT)
    out[i, 1] = pl.simt.cast(x[i], pl.DT_INT32, mode=pl.RoundMode.CAST_ROUND)
    out[i, 2] = pl.simt.cast(x[i], pl.DT_INT32, mode=pl.RoundMode.CAST_FLOOR)
    out[i, 3] = pl.simt.cast(x[i], pl.DT_INT32, mode=pl.RoundMode.CAST_CEIL)
    out[i, 4] = pl.simt.cast(x[i], pl.DT_INT32, mode=pl.RoundMode.CAST_TRUNC)


@pl.jit(mode="simt", max_threads=THREADS)
def floor_all(x: pl.Tensor[[pl.STATIC], pl.DT_FP32], out: pl.Tensor[[pl.STATIC], pl.DT_INT32]):
    i = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    if i < x.shape[0]:
        out[i] = pl.simt.cast(x[i], pl.DT_INT32, mode=pl.RoundMode.CAST_FLOOR)


def show_rounding_modes():
    out = np.empty((len(VALUES), len(MODES)), np.int32)
    round_each_way[1, len(VALUES)](np.array(VALUES, np.float32), out)

    print("FP32 to INT32 in each mode. Values out of range saturate, and NaN gives 0.\n")
    for row in [["value", *MODES], *([value, *wholes] for value, wholes in zip(VALUES, out, strict=True))]:
        print("".join(f"{cell:>13}" for cell in row))


def show_speed():
    x = np.linspace(-1e6, 1e6, BLOCKS * THREADS, dtype=np.float32)
    out = np.empty(x.size, np.int32)
    floor_all[BLOCKS, THREADS](x, out)  # The first launch compiles the kernel.

    start = time.perf_counter()
    floor_all[BLOCKS, THREADS](x, out)
    seconds = time.perf_counter() - start

    assert np.array_equal(out, np.floor(x))
    print(f"\n{BLOCKS:,} blocks of {THREADS:,} threads took {seconds * 1e3:.1f} ms:", end=" ")
    print(f"{x.size / seconds / 1e6:,.0f} million threads a second, all equal to np.floor.")


if __name__ == "__main__":
    show_rounding_modes()
    show_speed()
