"""Kernels that the compiler was never tuned on. They are reported apart, and count in no other mean.

A row of `HOMES` names the module of this package that has the kernel's `NAME_case(elements)`. The kernel also
needs `NAME.cl` under `benchmarks/opencl/programs`, and a row of `PLANS` in `benchmarks/opencl/plans.py`.
"""

HOMES = {
    "moe_combine": "indexing",
    "discounted_returns": "indexing",
    "window_partition": "indexing",
    "fft": "computing",
    "dequantize_int4": "computing",
    "lstm_cell": "computing",
}
NAMES = tuple(HOMES)
