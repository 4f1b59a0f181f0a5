"""A large launch is compiled for its own grid and integers, and no other launch ever runs that code."""

import numpy as np
import pytest

import simtemu
from simtemu.passes import pipeline
from simtemu.runtime.guesses import LARGE_BYTES
from tests import support
from tests.support.optimizations import expecting, fault_of

BODY = """
    i = pl.simt.block_idx().x * 32 + tid
    out[i] = x[i // divisor + shift] + pl.simt.grid_dim().x  # <-
    """
X = np.arange(LARGE_BYTES // 8) * 3


@pytest.fixture
def compilations(monkeypatch):
    """For each compilation of a kernel, how many words were compiled in."""
    counts, passes_for = [], pipeline.passes_for

    def counting(options):
        counts.append(len(options.known_words))
        return passes_for(options)

    monkeypatch.setattr(pipeline, "passes_for", counting)
    return counts


def make_kernel(x=X):
    return support.simt_kernel(BODY, x=x, out=np.zeros(128, np.int64), divisor=np.int32(1), shift=np.int64(0))


def check(kernel, blocks, divisor, shift, x=X):
    out = np.zeros(128, np.int64)
    kernel[blocks, 32](x, out, divisor, shift)
    assert (out[: 32 * blocks] == x[np.arange(32 * blocks) // divisor + shift] + blocks).all()
    assert not out[32 * blocks :].any()


@pytest.mark.parametrize(
    "launches",
    [
        [(2, 3, 200), (2, 3, 200), (2, -7, 200), (2, 3, 200), (4, 3, 200), (1, 5, 9), (2, 3, 200)],
        [(1, -1, 99), (4, -1, 199), (3, -1, 150), (3, 2, 150), (1, -1, 99)],
    ],
)
def test_arguments_that_change_cost_two_more_compilations_at_most(launches, compilations):
    kernel = make_kernel()
    for launch in launches:
        check(kernel, *launch)
    first, second, third = compilations
    assert first > second > third == 0


def test_only_a_large_optimized_launch_is_specialized():
    """The output's 1,024 bytes count too."""
    for elements, optimize, is_used in [(-129, True, False), (-128, True, True), (None, False, False)]:
        with expecting("specialization", is_used), simtemu.options(optimize=optimize):
            check(make_kernel(X[:elements]), 2, 3, 5, X[:elements])


def test_a_fault_reads_the_same_and_tools_see_the_same():
    kernel, out = make_kernel(), np.zeros(128, np.int64)
    with expecting("specialization"):
        fault = fault_of(kernel[3, 32], X, out, 2, len(X) - 20)
    assert (fault.block, fault.thread) == (1, 8)
    with expecting("specialization"), simtemu.sanitize() as report:
        make_kernel()[1, 32](X, out, 0, 1)
    assert [finding.kind for finding in report.findings] == ["undefined-arithmetic"]
    assert (out[:32] == X[0] + 1).all()


@pytest.mark.parametrize(
    "value", [np.int8(-3), np.uint32(2**32 - 1), np.int64(-(2**63)), np.uint64(2**64 - 2)]
)
def test_an_argument_keeps_its_value_and_its_sign(value):
    out = np.zeros(2, value.dtype)
    with expecting("specialization"):
        support.run("out[0] = k\nout[1] = k >> 1", x=X, out=out, k=value)
    assert out.tolist() == [int(value), int(value) >> 1]


def test_dynamic_axes_and_overlapping_arguments_change_between_launches():
    kernel = support.define(f"""
        @pl.vector_function(mode="simt", max_threads=32)
        def pairs(x, out, size):
            for i in pl.range(pl.simt.linear_thread_idx(), size // 2, 32):
                out[2 * i] = size
                out[2 * i + 1] = x[2 * i]

        Whole = pl.Tensor[[{len(X)}], pl.DT_INT64]

        @pl.jit()
        def kernel(x: Whole, out: Whole, like: pl.Tensor[[pl.DYNAMIC], pl.DT_INT64]):
            with pl.section_vector():
                pairs[32](x, out, like.shape[0])
        """).kernel
    with expecting("specialization"), expecting("merged stores"):
        for size, in_place in [(200, False), (200, True), (64, False), (130, True), (200, False)]:
            x = X.copy()
            out = x if in_place else X.copy()
            kernel[1](x, out, X[:size])
            assert (out[:size:2] == size).all() and (
                out[1:size:2] == (size if in_place else X[:size:2])
            ).all()
            assert (out[size:] == X[size:]).all()
