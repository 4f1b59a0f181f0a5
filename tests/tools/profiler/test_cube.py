"""Matrix products, the fixpipe and blocks of three cores, against counts worked out from the source."""

import numpy as np
import pytest

import simtemu
import simtemu.language as pl
from tests.support import define, indented
from tests.support.kernels import signature
from tests.support.profiling import counted, kernel_of, label, labelled

HELPERS = """
def tile(space, shape, dtype, address=0, layout=None):
    kind = pl.TileType(shape=shape, dtype=dtype, target_memory=space, layout=layout)
    return pl.make_tile(kind, addr=address)

def fetched(space, tensor, address):
    staged = tile(Mat, [tensor.shape[0], tensor.shape[1]], tensor.dtype, address)
    operand = tile(space, [tensor.shape[0], tensor.shape[1]], tensor.dtype)
    pl.load(staged, tensor, [0, 0])  # @load
    pl.move(operand, staged)
    return operand

@pl.vector_function(mode="simt", max_threads=32)
def divide(turns):
    for turn in pl.range(turns):
        inverse = 1.0 / (turns - 2)  # @thread
"""


def run(body, blocks, **arguments):
    source = f"{HELPERS}\n@pl.jit()\ndef kernel({signature(arguments)}):\n{indented(body)}\n"
    with simtemu.options(timeout=30):
        define(source, **pl.MemorySpace.__members__).kernel[blocks](**arguments)


PRODUCT = """with pl.section_cube():
    left, right, acc = fetched(Left, a, 0), fetched(Right, b, 0x10000), tile(Acc, [32, 48], pl.DT_FP32)
"""


def test_products_count_their_valid_shapes_and_their_own_overflows():
    body = """
        pl.matmul(acc, left, right)  # @whole
        pl.matmul_acc(acc, acc, left, right)  # @again
        pl.set_validshape(left, [20, 9])
        pl.set_validshape(right, [9, 40])
        pl.matmul(acc, left, right)  # @part
        pl.store(out, acc, [0, 0])  # @store
    """
    a, b = np.zeros((32, 16), np.float32), np.ones((16, 48), np.float32)
    a[:, 0], b[0, :10], b[0, 10:15] = 2e19, 2e19, 1e19  # Columns 10 to 14 overflow only when doubled.
    a[3, 12], b[5, 7] = np.inf, np.nan  # The first lies past k = 9.
    kernel = kernel_of(run, PRODUCT + indented(body), 2, a=a, b=b, out=np.zeros((32, 48), np.float32))
    whole = 2 * 32 * 16 * 48
    assert counted(kernel, "multiply_adds") == {"whole": whole, "again": whole, "part": 2 * 20 * 9 * 40}
    assert counted(kernel, "transfer_bytes") == {"load": 2 * (a.nbytes + b.nbytes), "store": 2 * 32 * 48 * 4}
    assert counted(kernel, "nonfinite") == {"whole": 2 * 31 * 9, "again": 2 * 31 * 5, "part": 2 * 20 * 9}


def test_an_mx_scale_can_overflow_or_be_a_nan_itself():
    source = """
        @pl.jit()
        def kernel(
            a: pl.Tensor[[16, 64], pl.DT_FP8E4M3FN], b: pl.Tensor[[64, 32], pl.DT_FP8E4M3FN],
            down: pl.Tensor[[16, 1, 2], pl.DT_FP8E8M0], across: pl.Tensor[[1, 32, 2], pl.DT_FP8E8M0],
        ):
            with pl.section_cube():
                e8m0, acc = pl.DT_FP8E8M0, tile(Acc, [16, 32], pl.DT_FP32)
                staged = tile(Mat, [16, 2], e8m0, 0x20000, pl.ZZ), tile(Mat, [2, 32], e8m0, 0x30000, pl.NN)
                scales = tile(ScaleLeft, [16, 2], e8m0), tile(ScaleRight, [2, 32], e8m0)
                pl.load(staged[0], down, [0, 0, 0])
                pl.load(staged[1], across, [0, 0, 0])
                pl.move(scales[0], staged[0])
                pl.move(scales[1], staged[1])
                left, right = fetched(Left, a, 0), fetched(Right, b, 0x10000)
                pl.matmul_mx(acc, left, right, scales[0], scales[1])  # @product
    """
    launch = define(f"{HELPERS}\n{indented(source, 0)}", **pl.MemorySpace.__members__).kernel[1]
    a, b = np.full((16, 64), 0x38, np.uint8), np.full((64, 32), 0x38, np.uint8)
    down, across = np.full((16, 1, 2), 127, np.uint8), np.full((1, 32, 2), 127, np.uint8)
    down[:4, 0, 1], down[1, 0, 0], a[2, 40], across[0, 9, 1] = 254, 255, 0x7F, 255
    kernel = kernel_of(launch, a, b, down, across)
    assert counted(kernel, "nonfinite") == {"product": 2 * 31}
    assert counted(kernel, "multiply_adds") == {"product": 16 * 64 * 32}


def test_the_fixpipe_loses_what_its_scaled_values_do():
    body = """
        pl.matmul(acc, left, right)
        pl.set_validshape(acc, [3, 21])
        pl.store(halves, acc, [0, 0])  # @plain
        pl.store(halves, acc, [0, 0], relu_pre_mode=pl.ReluPreMode.NormalRelu)  # @relu
        pl.store(halves, acc, [0, 0], scale=0.5)  # @halved
        pl.store(codes, acc, [0, 0], scale=word)  # @offset
        pl.store(out, acc, [0, 0], scale=2.0**120)  # @huge
    """
    values = [1, 0.25, 2049, 1e5, -2e5, 2.0**-25, np.nan]
    a, b = np.eye(32, 16, dtype=np.float32), np.zeros((16, 48), np.float32)
    a[:, 0], a[1, 1], a[2, 2], b[0] = 1, 0, 0, np.resize(values, 48)
    outs = {
        name: np.zeros((32, 48), kind) for name, kind in [("halves", "f2"), ("codes", "i1"), ("out", "f4")]
    }
    word = np.int64(0x3F800000 | 127 << 37)  # A multiplier of 1, and an offset that leaves no room above 0.
    kernel = kernel_of(run, PRODUCT + indented(body), 2, a=a, b=b, word=word, **outs)
    lines, each = labelled(kernel), 2 * 3 * 3
    expected = {"plain": (4, 2, 1, 1), "relu": (3, 1, 1, 1), "halved": (4, 1, 1, 1), "offset": (6, 4, 2, 1)}
    for name, counts in expected.items():
        line = lines[name]
        assert (line.inexact, line.overflows, line.underflows, line.nans) == tuple(
            each * n for n in counts
        ), name
    assert counted(kernel, "nonfinite") == {"huge": each * 3}
    assert any(f"of {2 * 3 * 21} casts from FP32 to INT8" in finding.message for finding in kernel.findings)


def test_an_atomic_store_overflows_once():
    body = """
        pl.matmul(acc, left, right)
        for turn in pl.range(3):
            pl.store(out, acc, [0, 0], atomic=pl.AtomicType.AtomicAdd)  # @store
    """
    a, b = np.eye(32, 16, dtype=np.float32), np.zeros((16, 48), np.float32)
    b[0, :3] = 40000, 30000, 1e5
    kernel = kernel_of(run, PRODUCT + indented(body), 1, a=a, b=b, out=np.zeros((32, 48), np.float16))
    assert (counted(kernel, "nonfinite"), counted(kernel, "overflows")) == ({"store": 2}, {"store": 3})


@pytest.mark.parametrize(("blocks", "workers"), [(None, 1), ([], 1), ([1], 2)])
def test_three_cores_count_together(blocks, workers):
    body = """
        shared = pl.get_block_num()  # @shared
        with pl.section_vector():
            pl.system.wait_cross_core(pipe=pl.PipeType.V, event_id=0)  # @vector
            divide[32](x[pl.get_block_idx()])
        with pl.section_cube():
            pl.system.set_cross_core(pipe=pl.PipeType.FIX, event_id=0)  # @cube
    """
    with simtemu.options(workers=workers), simtemu.profile(blocks=blocks) as profile:
        run(body, 4, x=np.array([1, 1, 1, 1, 5, 2, 1, 1]))
    runs = counted(profile.kernels[0], "warp_executions")
    assert [runs[name] for name in ("shared", "vector", "cube", "thread")] == [12, 8, 4, 13]
    (finding,) = profile.findings
    assert (label(finding), finding.core) == ("thread", "vector1")
    assert finding.message.endswith("64 times, first in thread 0 of core vector1 of block 2")
    assert "least 6, mean 8.5, most 16 (thread 0 of block 2)" in str(profile)
