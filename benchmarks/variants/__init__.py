"""More kernels of the same kinds as `kernels/`, so that the compiler is not tuned for those alone.

They are written as people often write them, which is not always how the device likes them.
"""

HOMES = {
    "row_copy": "rows",
    "row_sum": "rows",
    "stencil": "indexing",
    "bias_add": "indexing",
    "saxpy": "streaming",
    "half_multiply_add": "streaming",
    "collatz": "irregular",
    "gm_histogram": "irregular",
}
NAMES = tuple(HOMES)
