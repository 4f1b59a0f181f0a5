"""Products equal the oracle bit for bit, in every dtype, on ragged shapes whose padding is poisoned."""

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
    operand,
    poison,
    run_cube,
    whole,
)

M, K, N = 48, 128, 128
SHAPES = [(M, K, N), (1, 1, 1), (17, 33, 65), (16, 70, 15), (47, 127, 97)]

PLAIN = """
staged_a, staged_b = tile(Mat, 48, 128, {left}), tile(Mat, 128, 128, {right}, 0x10000)
left, right = tile(Left, 48, 128, {left}, compact=1), tile(Right, 128, 128, {right}, compact=1)
acc = tile(Acc, 48, 128, {sums}, compact=1)
pl.matmul(acc, fetch(left, staged_a, bad_a), fetch(right, staged_b, bad_b))
row = fetch(tile(Bias, 1, 128, {sums}), tile(Mat, 1, 128, {sums}, 0x20000), bias)

pl.set_validshape(staged_a, [m, k])
pl.set_validshape(left, [m, k])
pl.set_validshape(staged_b, [k, n])
pl.set_validshape(right, [k, n])
pl.set_validshape(acc, [m, n])
pl.matmul(acc, fetch(left, staged_a, a), fetch(right, staged_b, b))
pl.store(out, acc, [0, 0, 0])
pl.matmul_acc(acc, acc, left, right)
pl.store(out, acc, [1, 0, 0])
pl.matmul(acc, left, right, row)
pl.store(out, acc, [2, 0, 0])
"""


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        *[(name, name) for name in ("FP16", "BF16", "FP32", "HF8", "INT8")],
        ("FP8E4M3FN", "FP8E5M2"),
        slow("FP8E5M2", "FP8E4M3FN"),
        slow("FP8E4M3FN", "FP8E4M3FN"),
        slow("FP8E5M2", "FP8E5M2"),
    ],
)
def test_plain_products(left, right):
    sums, multiply = ("INT32", cube.integer_product) if left == "INT8" else ("FP32", cube.product)
    a, b, bias = operand(left, (M, K)), operand(right, (K, N)), operand(sums, (1, N))
    out = blank(3, M, N, dtype=np.int32 if left == "INT8" else np.float32)
    launch = launcher(
        on_cube(PLAIN.format(left=left, right=right, sums=sums)),
        a=Typed(a, left),
        b=Typed(b, right),
        bad_a=Typed(poison(left, a.shape), left),
        bad_b=Typed(poison(right, b.shape), right),
        bias=Typed(bias, sums),
        out=out,
        **dict.fromkeys("mkn", 0),
    )

    def check(m, k, n):
        out[...] = 77
        launch(m=m, k=k, n=n)
        x, y = cube.values(a[:m, :k], left), cube.values(b[:k, :n], right)
        assert_corner(out[0], once := multiply(x, y))
        assert_corner(out[1], multiply(x, y, once))
        assert_corner(out[2], multiply(x, y, bias.view(out.dtype)[:, :n]))

    for shape in SHAPES:
        check(*shape)
    # Any bits at all: subnormals, infinities and NaNs, and sums that overflow.
    for codes in (a, b):
        codes.view(np.uint8)[...] = np.random.default_rng(1).integers(0, 256, codes.view(np.uint8).shape)
    check(M, 3, N)


MX = """
staged_a, staged_b = tile(Mat, 48, 128, {left}), tile(Mat, 128, 128, {right}, 0x10000, {layout})
staged_sa = tile(Mat, 48, 4, FP8E8M0, 0x20000, pl.ZZ)
staged_sb = tile(Mat, 4, 128, FP8E8M0, 0x21000, pl.NN)
left, right = tile(Left, 48, 128, {left}, 1024, compact=1), tile(Right, 128, 128, {right}, 512, compact=1)
scale_a = tile(ScaleLeft, 48, 4, FP8E8M0, 64, compact=1)
scale_b = tile(ScaleRight, 4, 128, FP8E8M0, 32, compact=1)
acc = tile(Acc, 48, 128, FP32, compact=1)
pl.load(staged_sa, bad_scales, [0, 0, 0])
pl.load(staged_sb, bad_scales, [0, 0, 0])
pl.move(scale_a, staged_sa)
pl.move(scale_b, staged_sb)

groups = (k + 63) // 64 * 2
pl.set_validshape(staged_a, [m, k])
pl.set_validshape(left, [m, k])
pl.set_validshape(staged_b, [k, n])
pl.set_validshape(right, [k, n])
pl.set_validshape(staged_sa, [m, groups])
pl.set_validshape(scale_a, [m, groups])
pl.set_validshape(staged_sb, [groups, n])
pl.set_validshape(scale_b, [groups, n])
pl.set_validshape(acc, [m, n])
pl.load(staged_a, a, [0, 0])
pl.load(staged_b, b, [0, 0], order={order})
pl.load(staged_sa, sa, [0, 0, 0], order={order})
pl.load(staged_sb, sb, [0, 0, 0], order={order})
pl.move(left, staged_a)
pl.move(right, staged_b)
pl.move(scale_a, staged_sa)
pl.move(scale_b, staged_sb)
pl.matmul_mx(acc, left, right, scale_a, scale_b)
pl.store(out, acc, [0, 0, 0])
pl.matmul_mx_acc(acc, acc, left, right, scale_a, scale_b)
pl.store(out, acc, [1, 0, 0])
"""


def mx_scales():
    """Ordinary codes, then some that only cancel in FP64, some that underflow or overflow, and NaN."""
    random = np.random.default_rng(0)
    sa, sb = random.integers(120, 135, (M, 4), np.uint8), random.integers(120, 135, (4, N), np.uint8)
    sa[1], sa[2], sa[3, 1] = 0, 254, 255
    sb[:, 1], sb[:, 2], sb[0, 3] = 254, 0, 255
    return sa, sb


@pytest.mark.parametrize(
    ("left", "right", "transposed"),
    [
        slow("FP8E4M3FN", "FP8E4M3FN", False),
        ("FP8E5M2", "FP8E4M3FN", True),
        ("FP4E2M1", "FP4E1M2", False),
        slow("FP4E1M2", "FP4E2M1", True),
        slow("FP8E4M3FN", "FP8E5M2", False),
        slow("FP8E5M2", "FP8E5M2", True),
        slow("FP4E2M1", "FP4E2M1", True),
        slow("FP4E1M2", "FP4E1M2", False),
    ],
)
def test_mx_products(left, right, transposed):
    def stored(array):
        return array.swapaxes(0, 1).copy() if transposed else array

    a, b, (sa, sb), out = operand(left, (M, K)), operand(right, (K, N)), mx_scales(), blank(2, M, N)
    layout, order = ("pl.ZN", [1, 0]) if transposed else ("pl.NZ", [0, 1])
    launch = launcher(
        on_cube(MX.format(left=left, right=right, layout=layout, order=order)),
        a=Typed(a, left),
        b=Typed(stored(b), right),
        sa=Typed(stored(cube.left_scales(sa)), "FP8E8M0"),
        sb=Typed(stored(cube.right_scales(sb)), "FP8E8M0"),
        bad_scales=Typed(poison("FP8E8M0", (M, N, 2)), "FP8E8M0"),
        out=out,
        **dict.fromkeys("mkn", 0),
    )
    for m, k, n in [(M, K, N), (1, 64, 2), (17, 64, 66), (33, 128, 14), (20, 96, 40), (5, 70, 18)]:
        out[...] = 77
        launch(m=m, k=k, n=n)
        operands = cube.values(a[:m, :k], left), cube.values(b[:k, :n], right), sa[:m], sb[:, :n]
        assert_corner(out[0], once := cube.mx_product(*operands))
        assert_corner(out[1], cube.mx_product(*operands, once))


OLD_FP4 = """
def slots(space, rows, columns, dtype, at, layout=None):
    kind = pl.TileType(shape=[rows, columns], dtype=dtype, target_memory=space, layout=layout)
    return pl.make_tile_group(type=kind, addrs=at, mutex_ids=[0, 1])
"""


@pytest.mark.parametrize("old", [True, slow(False)])
def test_fp4_units(old):
    """Old kernels count a tensor's last axis in bytes, and give an FP4 slot a byte for each element."""
    a, b = operand("FP4E2M1", (32, 256)), operand("FP4E2M1", (256, 64))
    random = np.random.default_rng(0)
    sa, sb = random.integers(120, 135, (32, 8), np.uint8), random.integers(120, 135, (8, 64), np.uint8)
    per_byte, out = 2 if old else 1, blank(32, 64)
    run_cube(
        f"""
        {"pl.set_stride(a, [a.shape[1] * 2, 1]); pl.set_stride(b, [1, b.shape[1] * 2])" if old else "pass"}
        staged_a, staged_b = slots(Mat, 32, 128, FP4E2M1, 0), slots(Mat, 128, 64, FP4E2M1, 0x8000, pl.ZN)
        lefts, rights = slots(Left, 32, 128, FP4E2M1, 0), slots(Right, 128, 64, FP4E2M1, 0)
        scales_a = slots(ScaleLeft, 32, 4, FP8E8M0, [0, {128 * per_byte}])
        scales_b = slots(ScaleRight, 4, 64, FP8E8M0, [0, {256 * per_byte}])
        staged_sa = tile(Mat, 32, 8, FP8E8M0, 0x20000, pl.ZZ)
        staged_sb = tile(Mat, 8, 64, FP8E8M0, 0x21000, pl.NN)
        acc = tile(Acc, 32, 64, FP32)
        pl.load(staged_sa, sa, [0, 0, 0])
        pl.load(staged_sb, sb, [0, 0, 0])
        for first in pl.range(0, 256, 128):
            left, right, scale_a, scale_b = lefts.next(), rights.next(), scales_a.next(), scales_b.next()
            pl.load(staged_a.next(), a, [0, first // {per_byte}])
            pl.load(staged_b.next(), b, [0, first // {per_byte}], order=[1, 0])
            pl.move(left, staged_a.current())
            pl.move(right, staged_b.current())
            pl.move(scale_a, staged_sa, offset=[0, first // 32])
            pl.move(scale_b, staged_sb, offset=[first // 32, 0])
            if first == 0:
                pl.matmul_mx(acc, left, right, scale_a, scale_b, phase=pl.AccPhase.Partial)
            else:
                pl.matmul_mx_acc(acc, acc, left, right, scale_a, scale_b, phase=pl.AccPhase.Final)
        pl.store(out, acc, [0, 0], phase=pl.STPhase.Final)
        """,
        helpers=OLD_FP4,
        a=Typed(a, "FP4E2M1", shape=[32, 256 // per_byte]),
        b=Typed(b.T.copy(), "FP4E2M1", shape=[64, 256 // per_byte]),
        sa=Typed(cube.left_scales(sa), "FP8E8M0"),
        sb=Typed(cube.right_scales(sb), "FP8E8M0"),
        out=out,
    )
    assert_corner(out, cube.mx_product(cube.values(a, "FP4E2M1"), cube.values(b, "FP4E2M1"), sa, sb))


def test_old_fp4_batches_with_the_left_operand_transposed():
    a, b, out = operand("FP4E1M2", (2, 128, 128)), operand("FP4E2M1", (2, 128, 128), seed=1), blank(64, 64)
    body = """
        pl.set_stride(a, [1, a.shape[2] * 2])
        pl.set_stride(b, [b.shape[2] * 2, 1])
        staged_a, staged_b = tile(Mat, 64, 64, FP4E1M2, 0, pl.ZN), tile(Mat, 64, 64, FP4E2M1, 0x1000)
        staged_sa, staged_sb = tile(Mat, 64, 2, FP8E8M0, 0x2000), tile(Mat, 2, 64, FP8E8M0, 0x3000, pl.NN)
        left, right = tile(Left, 64, 64, FP4E1M2), tile(Right, 64, 64, FP4E2M1)
        scale_a, scale_b = tile(ScaleLeft, 64, 2, FP8E8M0), tile(ScaleRight, 2, 64, FP8E8M0)
        pl.load(staged_a, a, [1, 7, 32], order=[2, 1])
        pl.load(staged_b, b, [1, 64, 5])
        pl.load(staged_sa, scales, [0, 3, 1, 0], order=[1, 2])
        pl.load(staged_sb, scales, [1, 0, 2, 0])
        pl.move(left, staged_a)
        pl.move(right, staged_b)
        pl.move(scale_a, staged_sa)
        pl.move(scale_b, staged_sb)
        pl.matmul_mx(tile(Acc, 64, 64, FP32), left, right, scale_a, scale_b)
        pl.store(out, tile(Acc, 64, 64, FP32), [0, 0])
        """
    scales, shape = operand("INT8", (2, 70, 70, 2)) % 8 + 124, "[pl.DYNAMIC, pl.DYNAMIC, pl.DYNAMIC]"
    operands = {"a": Typed(a, "FP4E1M2", shape=shape), "b": Typed(b, "FP4E2M1", shape=shape)}
    run_cube(body, scales=Typed(scales, "FP8E8M0"), out=out, **operands)
    a, b = cube.values(a[1, 7:71, 64:].T, "FP4E1M2"), cube.values(b[1, 64:, 10:74], "FP4E2M1")
    assert_corner(out, cube.mx_product(a, b, scales[0, 3:67, 1], scales[1, 0, 2:66].T))


def test_a_half_precision_bias_is_widened():
    a, b, out = whole(16, 32), whole(32, 48), blank(2, 16, 48)
    half, brain = operand("FP16", (1, 48)), operand("BF16", (1, 48))
    run_cube(
        """
        acc, left, right = tile(Acc, 16, 48, FP32), left_of(a), right_of(b)
        pl.matmul_bias(acc, left, right, fetch(tile(Bias, 1, 48, FP32), tile(Mat, 1, 48, FP16), half))
        pl.store(out, acc, [0, 0, 0])
        pl.matmul(acc, left, right, fetch(tile(Bias, 1, 48, FP32, 256), tile(Mat, 1, 48, BF16), brain))
        pl.store(out, acc, [1, 0, 0])
        """,
        a=a,
        b=b,
        half=Typed(half, "FP16"),
        brain=Typed(brain, "BF16"),
        out=out,
    )
    for actual, bias in zip(out, (cube.values(half, "FP16"), cube.values(brain, "BF16")), strict=True):
        assert_corner(actual, cube.product(a.astype(float), b.astype(float), bias))


def test_gemv():
    a, b, bias, out = whole(1, 64), whole(64, 32), whole(1, 32, dtype=np.float32), blank(3, 32)
    run_cube(
        """
        left, right, acc = left_of(a), right_of(b), tile(Acc, 1, 32, FP32)
        pl.gemv(acc, left, right)
        pl.store(out, acc, [0, 0])
        pl.set_validshape(right, [40, 32])
        pl.gemv_acc(acc, acc, left, right)
        pl.store(out, acc, [1, 0])
        pl.gemv_bias(acc, left, right, fetch(tile(Bias, 1, 32, FP32), tile(Mat, 1, 32, FP32), bias))
        pl.store(out, acc, [2, 0])
        """,
        a=a,
        b=b,
        bias=bias,
        out=out,
    )
    full, part = exact(a, b), exact(a[:, :40], b[:40])
    np.testing.assert_array_equal(out, np.vstack([full, full + part, part + bias]))


@pytest.mark.filterwarnings("ignore::simtemu.PortabilityWarning")
def test_only_the_left_shape_and_the_right_columns_count_and_acc_is_never_read():
    a, b, out = whole(32, 32), whole(32, 32, seed=1), blank(32, 32)
    run_cube(
        """
        left, right, acc = left_of(a), right_of(b), product_of(a, b)
        pl.set_validshape(right, [3, 32])
        pl.set_validshape(acc, [5, 5])
        pl.matmul_acc(acc, tile(Acc, 32, 32, FP32, 0x8000), left, right)
        pl.set_validshape(acc, [32, 32])
        pl.store(out, acc, [0, 0])
        """,
        a=a,
        b=b,
        out=out,
    )
    np.testing.assert_array_equal(out, 2 * exact(a, b))


@pytest.mark.parametrize("shape", ["[n, 32]", "[32, n]"])
def test_a_product_that_leaves_its_tile_faults(shape):
    body = f"""
        left, right = tile(Left, 32, 32, at=0xF800), tile(Right, 32, 32)
        pl.set_validshape(left, {shape})
        pl.matmul(tile(Acc, 32, 32, FP32), left, right)"""
    assert_faults("out-of-bounds", on_cube(body), n=4000)


def test_a_run_time_scale_slot_must_follow_its_operand():
    body = """
        scales = slots(ScaleLeft, 16, 2, FP8E8M0, 0)
        left, right = slots(Left, 16, 64, FP8E5M2, 0)[n], tile(Right, 64, 32, FP8E5M2)
        pl.matmul_mx(tile(Acc, 16, 32, FP32), left, right, scales[n], tile(ScaleRight, 2, 32, FP8E8M0))"""
    assert_faults("invalid-operand", on_cube(body), helpers=OLD_FP4, n=1)
