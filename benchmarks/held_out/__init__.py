"""Kernels that the compiler was never tuned on. They are reported apart, and count in no other mean.

A row of `HOMES` names the module of this package that has the kernel's `NAME_case(elements)`. The kernel also
needs `NAME.cl` under `benchmarks/opencl/programs`, and a row of `PLANS` in `benchmarks/opencl/plans.py`.
"""

HOMES = {
    "take_along_axis": "indexing",
    "repeat_interleave": "indexing",
    "pixel_shuffle": "indexing",
    "batch_norm_moments": "computing",
    "rgb_to_yuv": "computing",
    "gaussian_mixture": "computing",
}
NAMES = tuple(HOMES)
