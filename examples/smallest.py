"""The smallest useful kernel. Run it with `simtemu run examples/smallest.py`."""

import numpy as np
import pypto_pro.language as pl


@pl.jit(mode="simt", max_threads=8)
def double(x: pl.Tensor[[8], pl.DT_FP32]):
    x[pl.simt.thread_idx().x] *= 2.0


x = np.arange(8, dtype=np.float32)
double[1, 8](x)
print(x)
