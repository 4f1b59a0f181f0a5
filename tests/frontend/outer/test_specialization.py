"""Pointers, views, tiling data, tiling keys and dtype parameters."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pytest

import simtemu.language as pl
from simtemu import errors
from simtemu.runtime.arguments.selectors import TilingKeyField  # Users get it from the pypto_pro stand-in.
from tests.support import define
from tests.support.outer import assert_faults, assert_refused, counting, run


def test_views():
    x, out = counting(6, 16), np.zeros((4, 2, 8), np.int32)
    body = """
    t, start = tile_at(0, 2, 8), pl.make_ptr(x)
    pl.load(t, pl.make_tensor(pl.addptr(start, 5 * n), [n + 2, 10]), [1, 2])
    pl.store(out, t, [0, 0, 0])
    pl.load(t, pl.make_tensor(x, [3, 8], [32 * n, 1]), [1, 0])
    pl.store(out, t, [1, 0, 0])
    rows = pl.make_tensor(start, [2, 8])
    pl.set_stride(rows, [48, 1])
    pl.load(t, rows, [0, 0])
    pl.store(out, t, [2, 0, 0])
    out[3, 0, 0] = pl.make_tensor(pl.addptr(pl.make_ptr(start, dtype=pl.DT_UINT8), 12), [8])[4]
    out[3, 0, 1] = pl.make_tensor(x, [192], dtype=pl.DT_INT16)[190]
    out[3, 0, 2] = pl.make_tensor(x, [16, 6], stride=[1, 16])[2, 3]
    """
    with pytest.warns(errors.PortabilityWarning, match="ignores the strides"):
        run(body, x=x, out=out, n=np.int64(1))
    np.testing.assert_array_equal(out[:3], [x.ravel()[5:35].reshape(3, 10)[1:, 2:], x[2::2, :8], x[::3, :8]])
    assert out[3, 0, :3].tolist() == [4, 95, 15]


def test_each_block_gives_simt_code_its_own_view():
    helpers = """
    @pl.vector_function(mode="simt", max_threads=8)
    def mark(view):
        view[pl.simt.thread_idx().y, pl.simt.thread_idx().x] = pl.simt.block_idx().x + 1
    """
    x = np.zeros((3, 8), np.int32)
    body = "mark[4, 2](pl.make_tensor(pl.addptr(pl.make_ptr(x), pl.get_block_idx() * 8), [2, 4], [4, 1]))"
    run(body, blocks=3, helpers=helpers, x=x)
    assert x.tolist() == [[1] * 8, [2] * 8, [3] * 8]


@pytest.mark.parametrize(
    "view",
    [
        "pl.make_tensor(x, [4, 96 * n])",
        "pl.make_tensor(pl.addptr(pl.make_ptr(x), -n), [4, 8])",
        "pl.make_tensor(pl.addptr(pl.make_ptr(x), 64 + n), [4, 8])",
        "pl.make_tensor(x, [4, 8], [32 * n, 1])",
        "pl.make_tensor(x, [4, 8], [-8 * n, 1])",
        "pl.make_tensor(x, [5, 8], [2**62 * n, 1])",
    ],
)
def test_a_view_cannot_reach_outside_the_hosts_tensor(view):
    assert_faults("out-of-bounds", f"pl.store({view}, t, [0, 0])")


@pytest.mark.parametrize(
    "snippet",
    [
        "pl.make_tensor(t, [4, 8])",
        "pl.make_tensor(x, [4, 8], [1])",
        "pl.addptr(pl.make_ptr(x), 1.0)",
        "pl.addptr(pl.make_ptr(x, dtype=pl.DT_FP4E2M1), 2)",
        "idle[1](pl.make_tensor(x, [n, 8]))",
    ],
)
def test_bad_views(snippet):
    assert_refused(errors.PyptoProError, snippet)


@dataclass
class Tiling:
    count: int
    scale: float
    enabled: bool
    shape: int[3]


@pl.jit()
def read_tiling(out: pl.Tensor[[5], pl.DT_FP32], tiling: Tiling):
    out[0] = tiling.count // 2**32
    out[1] = tiling.scale if tiling.enabled else -1.0
    for k in pl.range(3):
        out[2 + k] = tiling.shape[k] + tiling.shape[0]


def test_tiling_data_is_read_at_each_launch():
    out = np.zeros(5, np.float32)
    read_tiling(out, Tiling(2**40, 0.1, True, [1, 2, 3]))
    assert out.tolist() == [256, np.float32(0.1), 2, 3, 4]
    read_tiling(out, Tiling(-1, 0.1, False, [0, 5, -6]))
    assert out.tolist() == [-1, -1, 0, 5, -6]


@pytest.mark.parametrize(
    "tiling", [Tiling(1, 0.5, True, [1, 2]), Tiling(1.5, 0.5, True, [1, 2, 3]), (1, 0.5), None], ids=str
)
def test_bad_tiling_data(tiling):
    with pytest.raises(errors.PyptoProError, match="tiling"):
        read_tiling(np.zeros(5, np.float32), tiling)


def test_named_tuples_hold_anything():
    out = np.zeros(1, np.int32)
    body = """
    group = pl.make_tile_group(type=kind(1, 8), addrs=0, mutex_ids=[0, 1])
    context = pl.make_tuple(tiles=group, inner=pl.make_tuple(target=out, value=out[0] + 4))
    pl.expands(context.tiles.next(), context.inner.value)
    context.inner.target[0] = group[0][0, 7]
    """
    run(body, out=out)
    assert out[0] == 4


KEYED = """
class Key:
    Threads = TilingKeyField(bits=2, values=[2, 4, 8])
    Negate = TilingKeyField(bits=1, values=[0, 1])

    def is_valid(self, key):
        return key != (8, 1)

def signed(value):
    return -value if Negate else value

@pl.vector_function(mode="simt", max_threads=8)
def copy(source, target):
    tid = pl.simt.linear_thread_idx()
    target[tid] = signed(source[tid]) * 2**Threads

@pl.jit(tiling_key=Key, datatype={"source": "T", "target": "T"})
def kernel(source: pl.Ptr[pl.DT_UINT8], target: pl.Ptr[pl.DT_UINT8]):
    with pl.section_vector():
        copy[Threads](pl.make_tensor(source, [Threads], dtype=T), pl.make_tensor(target, [Threads], dtype=T))
"""


@pytest.fixture(scope="module")
def keyed():
    return define(KEYED, TilingKeyField=TilingKeyField).kernel


def both(kind):
    return {"source": kind, "target": kind}


def test_keys_and_dtypes_are_constants_throughout_the_call_tree(keyed):
    for threads, negate, kind, storage in [
        (2, 1, pl.DT_FP16, np.float16),
        (4, 0, pl.DT_FP16, np.float16),
        (2, 1, pl.DT_INT32, np.int32),
    ]:
        out = np.zeros(8, storage)
        keyed[None, 1, {"Negate": negate, "Threads": threads}, both(kind)](np.ones(8, storage), out)
        assert out.tolist() == [(-1) ** negate * 2**threads] * threads + [0] * (8 - threads)


@pytest.mark.parametrize(
    "items",
    [
        [],
        [{"Threads": 2, "Negate": 0}],
        [{"Threads": 2}, both(pl.DT_INT32)],
        [{"Threads": 2, "Negate": 0, "Other": 0}, both(pl.DT_INT32)],
        [{"Threads": 3, "Negate": 0}, both(pl.DT_INT32)],
        [{"Threads": 8, "Negate": 1}, both(pl.DT_INT32)],
        [{"Threads": 2, "Negate": 0}, {"source": pl.DT_INT32, "target": pl.DT_FP32}],
        [{"Threads": 2, "Negate": 0}, both("int32")],
    ],
)
def test_bad_keys_and_dtypes(keyed, items):
    with pytest.raises(errors.PyptoProError):
        keyed[(None, 1, *items)](np.ones(8, np.int32), np.ones(8, np.int32))


@pytest.mark.parametrize(
    "fields", [[(1, [0, 1, 2])], [(2, [1, 1])], [(2, [0.5])], [(40, [0]), (25, [0])]], ids=str
)
def test_bad_key_classes(fields):
    with pytest.raises(errors.PyptoProError):
        members = {
            f"Field{k}": TilingKeyField(bits=bits, values=values) for k, (bits, values) in enumerate(fields)
        }
        define("@pl.jit(tiling_key=Key)\ndef kernel():\n    pass", Key=type("Key", (), members))
