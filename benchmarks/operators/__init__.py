"""Kernels shaped like real operators, written for the device and with no thought for our compiler."""

HOMES = {
    "table_lookup": "lookups",
    "resize": "lookups",
    "grid_sample": "lookups",
    "bucketize": "lookups",
    "segment_sum": "ragged",
    "embedding_bag": "ragged",
    "segment_softmax": "ragged",
    "im2col": "windows",
    "max_pool": "windows",
    "permute": "windows",
    "bitonic_sort": "exchanges",
    "hadamard": "exchanges",
    "argmax": "exchanges",
    "rope": "pairs",
    "complex_multiply": "pairs",
    "conv1d": "short_loops",
    "horner": "short_loops",
    "gelu": "activations",
    "gelu_tanh": "activations",
    "swiglu": "activations",
    "scatter_add": "scatters",
    "index_add": "scatters",
}
NAMES = tuple(HOMES)
