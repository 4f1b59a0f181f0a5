"""Slices of NZ and ZN tiles are views with their parent's pitch."""

import numpy as np
import pytest

import simtemu
from tests.support.cube import assert_corner, assert_faults, blank, exact, on_cube, run, run_cube, whole


def test_slices_feed_a_product_and_take_its_result():
    a, b, out = whole(48, 96), whole(96, 64), blank(48, 64)
    body = """
    nz, zn = tile(Mat, 48, 96), tile(Mat, 96, 64, at=0x4000, layout=pl.ZN)
    left, right, acc = tile(Left, 32, 96), tile(Right, 96, 64), tile(Acc, 48, 64, FP32)
    pl.load(nz[:21, :], a, [0, 0])
    pl.load(nz[21:, :][:, :32], a, [21, 0])
    pl.load(nz[21:, :][:, 32:], a, [21, 32])
    pl.load(zn, transposed, [0, 0], order=[1, 0])
    for k in pl.range(0, 96, 32):
        pl.move(left[:, k : k + 32], nz[16:, k : k + 32])
    pl.move(right[:, :16], zn[:, 48:])
    pl.move(right[:, 16:], zn[:, :48])
    pl.matmul(acc[16:, :], left[:, :split], right[:split, :])
    pl.matmul_acc(acc[16:, :], acc[16:, :], left[:, split:], right[split:, :])
    pl.store(out, acc[32:45, 16:50], [0, 0])
    """
    with pytest.warns(simtemu.PortabilityWarning, match="takes no pitch"):
        run_cube(body, a=a, transposed=b.T.copy(), out=out, split=32)
    assert_corner(out, exact(a, b)[32:45, :34])


def test_a_slice_in_ub_has_the_compact_pitch_and_an_address():
    x, out, first = whole(20, 64), blank(16, 32), blank(1, 128, dtype=np.float16)
    helpers = """
    @pl.vector_function
    def copy_register(target, source):
        vf.store_align(target, vf.load_align(source, 0), vf.create_mask(dtype=FP16))
    """
    body = """
    staged = tile(Mat, 32, 64)
    with pl.section_vector():
        nd, nz = tile(Vec, 48, 64), tile(Vec, 49, 64, at=0x2000, layout=pl.NZ, compact=2)
        pl.set_validshape(nd, [rows, 64])
        pl.set_validshape(nz, [rows, 64])
        part = fetch(nz, nd, x)[3:19, 32:]
        pl.insert(staged[16:, 16:], part, [0, 0])
        copy_register(tile(Vec, 1, 128), part)
        pl.store(first, tile(Vec, 1, 128), [0, 0])
        signal(0)
    with pl.section_cube():
        left, acc = tile(Left, 16, 32), tile(Acc, 16, 32, FP32)
        wait(0)
        pl.move(left, staged[16:, 16:48])
        pl.matmul(acc, left, right_of(eye))
        pl.store(out, acc, [0, 0])
    """
    run(body, helpers=helpers, x=x, eye=np.eye(32, dtype=np.float16), out=out, first=first, rows=20)
    np.testing.assert_array_equal(out, x[3:19, 32:])
    np.testing.assert_array_equal(first.reshape(8, 16), x[3:11, 32:48])


@pytest.mark.parametrize(("kind", "k"), [("invalid-operand", 8), ("out-of-bounds", 48)])
def test_a_run_time_slice_is_checked(kind, k):
    assert_faults(kind, on_cube("pl.move(tile(Left, 16, 32), tile(Mat, 16, 64)[:, k : k + 32])"), k=k)
