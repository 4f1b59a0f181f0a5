"""Spaces are bytes in the device's order, and every route into the operands. Products show what arrived."""

import numpy as np
import pytest

from tests.oracles import cube
from tests.support.cube import (
    Typed,
    assert_corner,
    assert_faults,
    blank,
    exact,
    launcher,
    on_cube,
    run,
    run_cube,
    whole,
)

SHOW = """
def show(out, index, staged, eye):
    left, acc = tile(Left, 32, 64), tile(Acc, 32, 64, FP32)
    pl.move(left, staged)
    pl.matmul(acc, left, right_of(eye))
    pl.store(out, acc, [index, 0, 0])
"""
EYE = np.eye(64, dtype=np.float16)


def counting(*shape):
    return (np.arange(np.prod(shape)) % 2039).astype(np.float16).reshape(shape)


def test_loads_into_mat():
    x, y, out = counting(130, 140), counting(70, 3, 80), blank(9, 32, 64)
    run_cube(
        """
        nz, zn = tile(Mat, 32, 64), tile(Mat, 32, 64, layout=pl.ZN, at=0x1000)
        pl.load(nz, x, [3, n])
        show(out, 0, nz, eye)
        pl.load(zn, x, [3, n], order=[1, 0])
        show(out, 1, zn, eye)
        pl.load(nz, x, [n, 3], order=[1, 0])
        show(out, 2, nz, eye)
        pl.load_tile(nz, x, [2, 1])
        show(out, 3, nz, eye)
        pl.load_tile(zn, x, [2, 1], order=[1, 0])
        show(out, 4, zn, eye)
        pl.load(nz, y, [n, 2, 1], order=[0, 2])
        show(out, 5, nz, eye)
        pl.load(zn, y, [n, 1, 7], order=[2, 0])
        show(out, 6, zn, eye)
        pl.load(nz, pl.make_tensor(y, [6, 3, 80]), [n, 0, 1])  # Runs past an axis and the view, on purpose.
        show(out, 7, nz, eye)
        pl.set_validshape(nz, [n, 20])
        pl.load(nz, x, [0, 0])
        pl.set_validshape(nz, [n - n, 64])
        pl.load(nz, x, [1, 1])
        show(out, 8, nz, eye)
        """,
        helpers=SHOW,
        x=x,
        y=y,
        eye=EYE,
        out=out,
        n=5,
    )
    overrun = y.reshape(-1, 80)[15:47, 1:65]
    padded = overrun.copy()
    padded[:5, :32] = np.pad(x[:5, :20], [(0, 0), (0, 12)])
    expected = [x[3:, 5:], x[3:, 5:].T, x[5:, 3:].T, x[64:, 64:], x[64:, 64:].T, y[5:, 2, 1:], y[5:, 1, 7:].T]
    for index, matrix in enumerate([*expected, overrun, padded]):
        np.testing.assert_array_equal(out[index], matrix[:32, :64], str(index))


def test_loads_over_three_axes():
    x, out = counting(20, 2, 4, 80), blank(2, 32, 64)
    run_cube(
        """
        nz, zn = tile(Mat, 32, 64), tile(Mat, 32, 64, layout=pl.ZN)
        pl.load(nz, x, [n, 1, 0, 8], order=[0, 2, 3])
        show(out, 0, nz, eye)
        pl.load(zn, x, [n, 1, 0, 8], order=[3, 2, 0])
        show(out, 1, zn, eye)
        """,
        helpers=SHOW,
        x=x,
        eye=EYE,
        out=out,
        n=3,
    )
    rows = x[3:, 1, :, 8:].reshape(-1, 72)
    np.testing.assert_array_equal(out, [rows[:32, :64], rows.T[:32, :64]])


def test_set_stride_steps_between_the_rows_of_a_load_and_a_store():
    x, out = counting(100, 64), blank(64, 64)
    run_cube(
        """
        staged, acc = tile(Mat, 32, 64), tile(Acc, 32, 64, FP32)
        pl.set_stride(x, [n * 64, 1])
        pl.set_stride(out, [128, 1])
        pl.load(staged, x, [2, 0])
        left = tile(Left, 32, 64)
        pl.move(left, staged)
        pl.matmul(acc, left, right_of(eye))
        pl.store(out, acc, [1, 0])
        """,
        x=x,
        eye=EYE,
        out=out,
        n=3,
    )
    np.testing.assert_array_equal(out[1::2], x[2:98:3])
    assert set(out[0::2].flat) == {77}


def test_tiles_that_share_bytes_and_windows_of_mat():
    x, out = counting(64, 128), blank(5, 32, 64)
    run_cube(
        """
        pl.load(tile(Mat, 64, 32), x, [0, 0])
        show(out, 0, tile(Mat, 32, 64, layout=pl.ZN), eye)

        big, big_zn = tile(Mat, 64, 128), tile(Mat, 128, 64, layout=pl.ZN)
        left, acc = tile(Left, 32, 64), tile(Acc, 32, 64, FP32)
        pl.load(big, x, [0, 0])
        pl.set_validshape(big, [1, 1])
        pl.move(left, big, offset=[n, 3 * n])
        pl.matmul(acc, left, right_of(eye))
        pl.store(out, acc, [1, 0, 0])
        pl.move(left, big_zn, [5 * n, 0])
        pl.matmul(acc, left, right_of(eye))
        pl.store(out, acc, [2, 0, 0])

        # Two narrow tiles make one wide one, in Left and then in Acc.
        pl.move(tile(Left, 32, 48), big, [0, 80])
        pl.move(tile(Left, 32, 16, at=3072), big, [32, 0])
        pl.matmul(acc, left, right_of(eye))
        pl.store(out, acc, [3, 0, 0])
        right = tile(Right, 64, 32)
        pl.move(left, tile(Mat, 64, 64, at=0x60000), [0, 0])
        pl.move(right, big, [0, 96])
        pl.matmul(tile(Acc, 32, 32, FP32), left, right)
        pl.move(right, big_zn, [n, 32])
        pl.matmul(tile(Acc, 32, 32, FP32, 4096), left, right)
        pl.store(out, acc, [4, 0, 0])
        """,
        helpers=SHOW,
        x=x,
        eye=EYE,
        out=out,
        n=16,
    )
    pairs = np.hstack([x[:32, 80:], x[32:, :16]]), np.hstack([x[:32, 96:], x.T[16:48, 32:]])
    np.testing.assert_array_equal(out, [x[:, :32].T, x[16:48, 48:112], x.T[80:112], *pairs])


def test_the_pitch_belongs_to_the_operation():
    a, b, out = whole(64, 32), whole(32, 48), blank(3, 64, 48)
    run_cube(
        """
        acc = product_of(a, b)
        pl.set_validshape(acc, [20, 41])
        pl.store(out, acc, [0, 0, 0])

        # The product has pitch 64, and a compact tile is read with pitch 32.
        compact = tile(Acc, 64, 48, FP32, compact=1)
        pl.set_validshape(compact, [20, 41])
        pl.store(out, compact, [1, 0, 0])

        # The move has pitch 64, and the product reads with pitch 32.
        left = left_of(a)
        pl.set_validshape(left, [20, 32])
        pl.matmul(compact, left, right_of(b))
        pl.store(out, compact, [2, 0, 0])
        """,
        a=a,
        b=b,
        out=out,
    )
    assert_corner(out[0], exact(a, b)[:20, :41])
    assert_corner(out[1], cube.from_nz(cube.nz(exact(a, b), 16), 20, 41, 16))
    assert_corner(out[2], exact(cube.from_nz(cube.nz(a), 20, 32), b)[:, :41])


def test_a_byte_move_between_nz_and_zn_is_always_compact():
    a, b, out = whole(32, 64, dtype=np.int8), whole(64, 64, dtype=np.int8), blank(32, 64, dtype=np.int32)
    run_cube(
        """
        right, acc = tile(Right, 64, 64, INT8), tile(Acc, 32, 64, INT32)
        pl.set_validshape(right, [64, 32])
        pl.set_validshape(acc, [32, 32])
        pl.matmul(acc, left_of(a, INT8), fetch(right, tile(Mat, 64, 64, INT8), b))
        pl.store(out, acc, [0, 0])
        """,
        a=a,
        b=b,
        out=out,
    )
    assert_corner(out, cube.integer_product(a, b[:, :32]))


@pytest.mark.parametrize(("compact", "pitch"), [(None, 32), (2, 33)])
def test_nd_to_nz_in_ub(compact, pitch):
    x, image = counting(64, 48), blank(1, 65 * 48, dtype=np.float16)
    run(
        f"""
        nd, nz = tile(Vec, 64, 48), tile(Vec, 65, 48, at=0x4000, layout=pl.NZ, compact={compact})
        raw = tile(Vec, 1, 65 * 48, at=0x4000)
        with pl.section_vector():
            pl.load(nd, x, [0, 0])
            pl.load(raw, image, [0, 0])
            pl.set_validshape(nd, [20, 48])
            pl.set_validshape(nz, [20, 32])
            pl.move(nz, nd)
            pl.store(image, raw, [0, 0])
        """,
        x=x,
        image=image,
    )
    assert_corner(image[0], cube.nz(x[:20, :32], pitch=pitch, fill=77))


@pytest.mark.parametrize(("compact", "pitch"), [(None, 40), (1, 16), (2, 17)])
def test_inserts_from_both_vector_cores(compact, pitch):
    x, background, out = counting(2, 13, 32), -counting(32, 64), blank(2, 32, 64)
    raw = np.stack([np.resize(cube.nz(each, pitch=pitch), 40 * 32) for each in x])
    run(
        f"""
        nz, zn = tile(Mat, 32, 64), tile(Mat, 32, 64, at=0x1000, layout=pl.ZN)
        with pl.section_vector():
            s, source = pl.get_subblock_idx(), tile(Vec, 40, 32, layout=pl.NZ, compact={compact})
            pl.load(tile(Vec, 1, 1280), raw, [s, 0])
            pl.set_validshape(source, [13, 20])
            wait(0)
            pl.insert(nz, source, [3 + 14 * s, 16 + 16 * s])
            pl.insert(zn, source, [5 + 40 * s, 0])
            signal(1)
        with pl.section_cube():
            pl.load(nz, background, [0, 0])
            pl.load(zn, transposed, [0, 0], order=[1, 0])
            signal(0)
            wait(1)
            show(out, 0, nz, eye)
            show(out, 1, zn, eye)
        """,
        helpers=SHOW,
        raw=raw,
        background=background,
        transposed=background.T.copy(),
        eye=EYE,
        out=out,
    )
    expected = np.stack([background, background])
    expected[0, 3:16, 16:48], expected[0, 17:30, 32:] = x
    expected[1, :, 5:18], expected[1, :, 45:58] = x[0].T, x[1].T
    np.testing.assert_array_equal(out, expected)


@pytest.mark.filterwarnings("ignore::simtemu.PortabilityWarning")
def test_moves_from_ub_to_mat():
    x, out = counting(64, 64), blank(8, 32, 64)
    run(
        """
        with pl.section_vector():
            if pl.get_subblock_idx() == 1:
                nd, half = tile(Vec, 32, 64), tile(Vec, 16, 64, at=0x2000, layout=pl.NZ)
                for row in pl.range(0, 32, 16):
                    pl.load(tile(Vec, 16, 64), x, [16 - row, 0])
                    pl.move(half, tile(Vec, 16, 64))
                    pl.move(tile(Mat, 32, 64), half, offset=[row, 0])
                tall = tile(Vec, 64, 32, at=0x2000, layout=pl.NZ)
                pl.move(tile(Mat, 32, 64, at=0x1000, layout=pl.ZN), fetch(tall, tile(Vec, 64, 32), x))
                pl.move(tile(Mat, 32, 64, at=0x6000, layout=pl.ZN), tall, [0, 0])
                wide = fetch(tile(Vec, 32, 64, at=0x2000, layout=pl.NZ), nd, x)
                pl.move(tile(Mat, 32, 64, at=0x2000), wide)
                pl.move(tile(Mat, 32, 64, at=0x7000, layout=pl.ZN), wide)
                pl.insert(tile(Mat, 32, 64, at=0x7000), tile(Vec, 1, 64, at=128, layout=pl.NZ), [5, 0])
                pl.move(tile(Mat, 32, 64, at=0x3000), nd)
                pl.insert(tile(Mat, 32, 64, at=0x4000), nd, [0, 0])
                large = fetch(tile(Vec, 64, 64, at=0x2000, layout=pl.NZ), tile(Vec, 64, 64), x)
                pl.move(tile(Mat, 32, 64, at=0x5000), large, [16, 0])
            signal(0)
        with pl.section_cube():
            wait(0)
            show(out, 0, tile(Mat, 32, 64), eye)
            show(out, 1, tile(Mat, 32, 64, at=0x1000, layout=pl.ZN), eye)
            show(out, 2, tile(Mat, 32, 64, at=0x2000), eye)
            show(out, 3, tile(Mat, 32, 64, at=0x3000), eye)
            show(out, 4, tile(Mat, 32, 64, at=0x4000), eye)
            show(out, 5, tile(Mat, 32, 64, at=0x5000), eye)
            show(out, 6, tile(Mat, 32, 64, at=0x6000, layout=pl.ZN), eye)
            show(out, 7, tile(Mat, 32, 64, at=0x7000), eye)
        """,
        helpers=SHOW,
        x=x,
        eye=EYE,
        out=out,
    )
    unconverted = cube.from_nz(x, 32, 64)
    expected = [np.vstack([x[16:32], x[:16]]), x[:, :32].T, x[:32], unconverted, unconverted, x[16:48]]
    expected += [x[:, :32].T, np.vstack([x[:5], x[1], x[6:32]])]
    for index, matrix in enumerate(expected):
        np.testing.assert_array_equal(out[index], matrix, str(index))


def in_nz(matrices, name):
    packed = np.stack([cube.nz(each) for each in matrices])
    return Typed(packed.reshape(matrices.shape), name, "pl.NZ")


def test_nz_tensors():
    x, b = whole(2, 48, 96), whole(64, 32)
    sums, halves, copied = (
        blank(1, 32, 32),
        blank(2, 48, 64, dtype=np.float16),
        blank(2, 48, 96, dtype=np.float16),
    )
    run(
        """
        with pl.section_cube():
            staged, left, acc = tile(Mat, 32, 64), tile(Left, 32, 64), tile(Acc, 32, 32, FP32)
            pl.load(staged, x, [1, 16, 32])
            pl.move(left, staged)
            pl.matmul(acc, left, right_of(b))
            pl.store(sums, acc, [0, 0, 0])
            pl.store(halves, acc, [1, 16, 16])
        with pl.section_vector():
            nz = tile(Vec, 32, 32, layout=pl.NZ)
            pl.load(nz, x, [0, 0, 16])
            pl.store(copied, nz, [1, 16, 64])
        """,
        x=in_nz(x, "FP16"),
        b=b,
        sums=Typed(sums, "FP32", "pl.NZ"),
        halves=Typed(halves, "FP16", "pl.NZ"),
        copied=Typed(copied, "FP16", "pl.NZ"),
    )
    product = exact(x[1, 16:, 32:], b)
    np.testing.assert_array_equal(cube.from_nz(sums, 32, 32), product)
    for actual, corner, values in ((halves, 16, product), (copied, 64, x[0, :32, 16:48])):
        expected = blank(*actual.shape, dtype=np.float16)
        expected[1, 16:, corner : corner + 32] = values
        np.testing.assert_array_equal(actual, in_nz(expected, "FP16").codes)


def test_a_ragged_nz_tensor_from_torch_npu():
    torch = pytest.importorskip("torch")
    import simtemu

    simtemu.install()
    import torch_npu

    from tests.support import define

    a, b = whole(20, 40), whole(40, 24)
    kernel = define("""
        def tile(space, shape, dtype, at=0):
            return pl.make_tile(pl.TileType(shape=shape, dtype=dtype, target_memory=space), addr=at)

        Operand = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16, pl.NZ]

        @pl.jit()
        def kernel(a: Operand, b: Operand, out: pl.Tensor[[20, 24], pl.DT_FP16, pl.NZ]):
            staged_a = tile(pl.MemorySpace.Mat, [32, 48], pl.DT_FP16)
            staged_b = tile(pl.MemorySpace.Mat, [48, 32], pl.DT_FP16, 4096)
            left = tile(pl.MemorySpace.Left, [32, 48], pl.DT_FP16)
            right = tile(pl.MemorySpace.Right, [48, 32], pl.DT_FP16)
            acc = tile(pl.MemorySpace.Acc, [32, 32], pl.DT_FP32)
            with pl.section_cube():
                pl.load(staged_a, a, [0, 0])
                pl.load(staged_b, b, [0, 0])
                pl.move(left, staged_a)
                pl.move(right, staged_b)
                pl.matmul(acc, left, right)
                pl.store(out, acc, [0, 0])
        """).kernel
    arrays = a, b, blank(20, 24, dtype=np.float16)
    *operands, out = (torch_npu.npu_format_cast(torch.from_numpy(each).npu(), 29) for each in arrays)
    kernel(*operands, out)
    np.testing.assert_array_equal(out.cpu().numpy(), exact(a, b))


@pytest.mark.parametrize(
    "line",
    [
        "pl.load(tile(Mat, 32, 32), x, [n, 0])",
        "pl.load(tile(Mat, 32, 32, layout=pl.ZN), x, [-n, 0], order=[1, 0])",
        "t = tile(Mat, 16, 16); pl.set_validshape(t, [n + 1, 16]); pl.load(t, x, [0, 0])",
        "pl.move(tile(Left, 32, 32), tile(Mat, 32, 64, at=0x7F000), [0, 64 * n])",
        "pl.store(x, tile(Acc, 32, 32, FP32), [n, 0])",
    ],
)
def test_a_transfer_that_leaves_its_tensor_or_tile_faults(line):
    storage = blank(3, 32, 32, dtype=np.float16)
    assert_faults("out-of-bounds", on_cube(line), x=storage[1], n=16)
    assert set(storage[::2].flat) == {77}


def test_a_valid_shape_beyond_the_tile_is_harmless_until_it_is_used():
    a, out = whole(16, 16), blank(16, 16)
    body = """
        pl.set_validshape(tile(Mat, 16, 16), [n, n])
        acc = product_of(a, a)
        pl.set_validshape(acc, [rows, 16])
        pl.store(out, acc, [0, 0])
        """
    launch = launcher(on_cube(body), a=a, out=out, n=100, rows=0)
    launch()
    assert set(out.flat) == {77}
    launch(rows=16)
    np.testing.assert_array_equal(out, exact(a, a))
