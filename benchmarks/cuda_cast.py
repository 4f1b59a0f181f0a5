"""The cast kernel for Numba's CUDA simulator, which finds `cuda` only among a module's globals."""

import numpy as np
from numba import cuda


@cuda.jit
def floor_to_int(x, out):
    i = cuda.grid(1)
    if i < x.shape[0]:
        out[i] = np.floor(x[i])
