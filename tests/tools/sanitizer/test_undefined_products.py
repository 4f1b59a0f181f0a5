"""Undefined rows and columns pass through the cube harmlessly, unless they reach a result."""

import linecache

import numpy as np
import pytest

import simtemu
from tests.support import define

SOURCE = """
def tile(space, mutex, dtype=pl.DT_FP16, address=0):
    kind = pl.TileType(shape=[32, 32], dtype=dtype, target_memory=space, valid_shape=[-1, -1])
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids=[mutex]).current()

@pl.jit()
def kernel(
    x: pl.Tensor[[32, 32], pl.DT_FP16], out: pl.Tensor[[32, 32], pl.DT_FP32], s: pl.Tensor[[12], pl.DT_INT32]
):
    a, b = tile(pl.MemorySpace.Mat, 0), tile(pl.MemorySpace.Mat, 1, address=2048)
    left, right = tile(pl.MemorySpace.Left, 2), tile(pl.MemorySpace.Right, 3)
    acc, vec = tile(pl.MemorySpace.Acc, 4, pl.DT_FP32), tile(pl.MemorySpace.Vec, 5, pl.DT_FP32)
    with pl.section_cube():
        pl.set_validshape(a, [s[0], s[1]])
        pl.set_validshape(b, [s[2], s[3]])
        pl.load(a, x, [0, 0])
        pl.load(b, x, [0, 0])
        pl.move(left, a)
        pl.move(right, b)
        pl.set_validshape(left, [s[4], s[5]])
        pl.set_validshape(right, [s[5], s[6]])
        if s[9] == 0:
            pl.matmul(acc, left, right)
        pl.matmul_acc(acc, acc, left, right)
        if s[10] == 0:
            pl.set_validshape(acc, [s[7], s[8]])
            pl.store(out, acc, [0, 0])
        else:
            pl.move(vec, acc, acc_to_vec_mode=pl.AccToVecMode.SingleModeVec1)
        pl.system.set_cross_core(pipe=pl.PipeType.FIX, event_id=0)
    with pl.section_vector():
        pl.system.wait_cross_core(pipe=pl.PipeType.MTE3, event_id=0)
        if s[10] == 1 and pl.get_subblock_idx() == s[11]:
            pl.set_validshape(vec, [s[7], s[8]])
            pl.store(out, vec, [0, 0])
"""
FULL = {"a": (32, 32), "b": (32, 32), "product": (32, 32, 32), "stored": (32, 32), "skips_first": (0,)}

# What differs from FULL in the faulty twin, what the correct twin changes besides, and the line that reads.
TWINS = {
    "rows of a": ({"a": (20, 32), "stored": (21, 32)}, {"stored": (20, 32)}, "pl.move(left, a)"),
    "columns of b": ({"b": (32, 16), "stored": (32, 17)}, {"stored": (32, 16)}, "pl.move(right, b)"),
    "the depth of a": (
        {"a": (32, 16), "product": (32, 17, 32)},
        {"product": (32, 16, 32)},
        "pl.move(left, a)",
    ),
    "the depth of b": (
        {"b": (20, 32), "product": (32, 21, 32)},
        {"product": (32, 20, 32)},
        "pl.move(right, b)",
    ),
    "an accumulator that was never set": ({"skips_first": (1,)}, {"skips_first": (0,)}, "pl.matmul_acc"),
}


@pytest.fixture(scope="module")
def findings():
    kernel = define(SOURCE).kernel

    def launch(changes, through_ub=0, subblock=1):
        sizes = [size for part in (FULL | changes).values() for size in part]
        arguments = np.ones((32, 32), np.float16), np.zeros((32, 32), np.float32)
        with simtemu.sanitize() as report:
            kernel[1](*arguments, np.array([*sizes, through_ub, subblock], np.int32))
        return report.findings

    return launch


@pytest.mark.parametrize("through_ub", [0, 1])
@pytest.mark.parametrize("name", TWINS)
def test_only_what_is_stored_is_reported(findings, name, through_ub):
    faulty, repair, line = TWINS[name]
    (finding,) = findings(faulty, through_ub)
    assert (finding.kind, finding.core) == ("uninitialized-read", "cube")
    assert line in linecache.getline(finding.filename, finding.line)
    assert finding.other.core == ("vector1" if through_ub else "cube")
    assert findings(faulty | repair, through_ub) == []


def test_each_vector_core_has_its_own_shadow(findings):
    (finding,) = findings({}, through_ub=1, subblock=0)
    assert (finding.kind, finding.core) == ("uninitialized-read", "vector0")
