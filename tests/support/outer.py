"""Shorthand for outer kernels that work on tiles."""

import numpy as np
import pytest

import simtemu
from tests.support import MARK, assert_fault, assert_points_at_mark, check_only, indented, run_outer

TILES = """
def kind(rows, columns, dtype=pl.DT_INT32):
    return pl.TileType(shape=[rows, columns], dtype=dtype, target_memory=pl.MemorySpace.Vec)

def tile_at(address, rows, columns, dtype=pl.DT_INT32):
    return pl.make_tile(kind(rows, columns, dtype), addr=address)

@pl.vector_function(mode="simt", max_threads=1)
def idle(tile):
    pass
"""


def counting(*shape, dtype=np.int32):
    return np.arange(np.prod(shape)).astype(dtype).reshape(shape)


def run(body, blocks=1, helpers="", **arguments):
    run_outer(body, blocks, helpers=f"{TILES}\n{indented(helpers, 0)}", **arguments)


def _in_context(snippet):
    """Snippets see a [4, 8] INT32 tile `t`, a [6, 16] INT32 tensor `x`, and `n`, a run-time 1."""
    return f"t = tile_at(0, 4, 8)\n{indented(snippet, 0)}"


def assert_accepted(snippet):
    check_only(run, _in_context(snippet), x=counting(6, 16), n=np.int64(1))


def assert_refused(error, snippet, match=None):
    with pytest.raises(error, match=match) as caught:
        run(
            _in_context(snippet if MARK in snippet else f"{snippet}  {MARK}"),
            x=counting(6, 16),
            n=np.int64(1),
        )
    assert_points_at_mark(caught.value)


def assert_faults(kind, snippet):
    """The last line faults, and nothing around `x` is touched."""
    storage = np.full((3, 6, 16), -1, np.int32)
    with pytest.raises(simtemu.KernelFault) as caught:
        run(_in_context(f"{snippet}  {MARK}"), x=storage[1], n=np.int64(1))
    assert_fault(caught, kind, block=0, thread=None)
    assert set(storage[::2].flat) == {-1}
