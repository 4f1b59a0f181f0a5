"""Histogram. Each core counts its share in a tile, then adds the tile to the result in one transfer."""

import numpy as np
import pypto_pro.language as pl

from kernels.cases import VECTOR_CORES, Case, integers

THREADS = 1024
BINS = 256


@pl.vector_function(mode="simt", max_threads=THREADS)
def count_share(values, bins):
    cores = pl.simt.grid_dim().x
    share = (values.shape[0] + cores - 1) // cores
    start = pl.simt.block_idx().x * share
    stop = min(start + share, values.shape[0])
    for i in pl.range(start + pl.simt.linear_thread_idx(), stop, THREADS):
        pl.simt.atomic_add(bins, [0, values[i]], 1)


@pl.jit()
def histogram(values: pl.Tensor[[pl.STATIC], pl.DT_INT32], counts: pl.Tensor[[BINS], pl.DT_INT32]):
    """Adds to `counts`, which the caller clears. Every value must be in [0, BINS)."""
    bins = pl.make_tile(pl.TileType(shape=[1, BINS], dtype=pl.DT_INT32), addr=0)
    with pl.section_vector():
        pl.expands(bins, 0)
        count_share[THREADS](values, bins)
        pl.system.sync_src(set_pipe=pl.PipeType.V, wait_pipe=pl.PipeType.MTE3, event_id=0)
        pl.system.sync_dst(set_pipe=pl.PipeType.V, wait_pipe=pl.PipeType.MTE3, event_id=0)
        pl.store(counts, bins, [0], atomic=pl.AtomicType.AtomicAdd)


def reference(values):
    return np.bincount(values, minlength=BINS).astype(np.int32)


def case(elements):
    values = integers(elements, 0, BINS)
    counts = np.empty(BINS, np.int32)

    def launch():
        counts.fill(0)
        histogram[VECTOR_CORES](values, counts)

    return Case(launch=launch, inputs=(values,), outputs=(counts,), reference=lambda: (reference(values),))
