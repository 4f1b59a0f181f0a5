"""An FP16 cast that overflows in a few threads. Run it with `simtemu run examples/profile_overflow.py`.

The kernel squares each value and stores it as FP16, which ends at 65504. Three outliers are enough to give
inf. The profile names their threads, a trace shows one going wrong, and BF16 has the range that FP16 lacks.
"""

import ml_dtypes
import numpy as np
import pypto_pro.language as pl

import simtemu

BLOCKS = 16
THREADS = 128
SIZE = BLOCKS * THREADS


def squares_as(dtype):
    @pl.jit(mode="simt", max_threads=THREADS)
    def squares(x: pl.Tensor[[SIZE], pl.DT_FP32], out: pl.Tensor[[SIZE], dtype]):
        i = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
        value = x[i]
        square = value * value
        out[i] = pl.simt.cast(square, dtype)

    return squares[BLOCKS, THREADS]


if __name__ == "__main__":
    x = np.random.default_rng(0).uniform(1, 40, SIZE).astype(np.float32)
    x[[421, 1000, 1789]] = 300, -512.5, 1000
    as_fp16, halves = squares_as(pl.DT_FP16), np.empty(SIZE, np.float16)

    with simtemu.profile() as before:
        as_fp16(x, halves)
    print(f"BEFORE: as FP16\n\n{before}\n")

    culprits = np.argwhere(before.launches[0].per_thread["overflows"]).tolist()
    print(f"These [block, thread] pairs overflowed: {culprits}\n")
    block, thread = culprits[0]
    with simtemu.trace(block=block, thread=thread) as trace:
        as_fp16(x, halves)
    print(trace)

    with simtemu.profile() as after:
        squares_as(pl.DT_BF16)(x, np.empty(SIZE, ml_dtypes.bfloat16))
    print(f"\n\nAFTER: as BF16\n\n{after}")
