"""Every way out of `Acc`: ReLU, scales, conversions, atomics, and the routes to UB and `Mat`."""

import ml_dtypes
import numpy as np
import pytest

import simtemu
from tests.oracles import cube
from tests.support import bits_of
from tests.support.cube import Typed, assert_corner, blank, exact, launcher, on_cube, run, run_cube, whole

RELU = "relu_pre_mode=pl.ReluPreMode.NormalRelu"
N = 256

# A bias puts any value into Acc, in a product of zeros.
FILL = """
def filled(values, zeros, operands, sums):
    acc, n = tile(Acc, 16, values.shape[1], sums), values.shape[1]
    row = fetch(tile(Bias, 1, n, sums), tile(Mat, 1, n, sums), values)
    left = fetch(tile(Left, 16, 32, operands), tile(Mat, 16, 32, operands), zeros)
    pl.matmul(acc, left, right_of(zeros, operands), row)
    pl.set_validshape(acc, [1, n - 3])
    return acc
"""


def telling(sums):
    """Ties, the limits of each destination, and random values of many sizes."""
    random = np.random.default_rng(0)
    if sums == "INT32":
        edges = [0, 1, -1, 5, 255, 257, -257, 511, 513, 2**24 + 1, 2**31 - 1, -(2**31), 131039, 131041]
        return np.array([[*edges, *random.integers(-1000, 1000, N - len(edges))]], np.int32)
    edges = [0, 1, 3, 5, -5, 255, 257, 511, -513, 896, 928, 930, 2049, 2051, 65519, 65520, 131040, -2e5, 3e38]
    edges += [1e-7, 2.125, 2.375, np.inf, -np.inf, np.nan]
    others = random.normal(size=N - len(edges)) * 2.0 ** random.integers(-12, 12, N - len(edges))
    return np.array([[*edges, *others]], np.float32)


def assert_codes(actual, expected, name, label):
    actual, expected = actual[: N - 3], expected[0, : N - 3]
    is_nan = np.isnan(cube.values(actual, name)) & np.isnan(cube.values(expected, name))
    np.testing.assert_array_equal(np.where(is_nan, expected, actual), expected, label)


@pytest.mark.filterwarnings("ignore::simtemu.PortabilityWarning")
@pytest.mark.parametrize(
    ("sums", "name"),
    [
        *[("FP32", name) for name in ("FP32", "FP16", "INT8", "HF8", "FP8E4M3FN")],
        *[("INT32", name) for name in ("FP16", "INT8")],
        ("FP32", "UINT8"),
        ("INT32", "BF16"),
        *[pytest.param(*pair, marks=pytest.mark.long) for pair in (("FP32", "BF16"), ("INT32", "UINT8"))],
    ],
)
def test_scaled_stores(sums, name):
    random, signed = np.random.default_rng(1), name == "INT8"
    words = cube.scale_word(random.normal(size=N), random.integers(-256, 256, N), random.random(N) < 0.5)
    word, negative = cube.scale_word(0.3, 7), np.float32(-0.7).view(np.int32)
    forms = {
        "scale=0.5": cube.scale_word(0.5, signed=signed),
        "scale=3": cube.scale_word(3, signed=signed),
        "scale=real": cube.scale_word(-0.1, signed=signed),
        "scale=word": word | signed * cube.SIGNED,
        "scale=narrow_word": np.int64(negative),
        "scale=scaling": words,
        f"scale=real, {RELU}": cube.scale_word(-0.1, signed=signed),
        f"scale=scaling, {RELU}": words,
    }
    values, out = telling(sums), blank(len(forms), N, dtype=f"u{cube.BITS[name] // 8}")
    operands = "INT8" if sums == "INT32" else "FP16"
    lines = [
        f"acc = filled(values, zeros, {operands}, {sums})",
        f"scaling = fetch(tile(Scaling, 1, {N}, INT64), tile(Mat, 1, {N}, INT64), words)",
        *(f"pl.store(out, acc, [{row}, 0], {form})" for row, form in enumerate(forms)),
    ]
    run_cube(
        "\n".join(lines),
        helpers=FILL,
        values=values,
        zeros=np.zeros((32, N), np.int8 if sums == "INT32" else np.float16),
        words=words[None],
        out=Typed(out, name),
        real=-0.1,
        word=int(word),
        narrow_word=negative,
    )
    assert set(out[:, -3:].flat) == {77}
    for actual, (form, each) in zip(out, forms.items(), strict=True):
        assert_codes(actual, cube.fixpipe(values, name, each, RELU in form), name, form)


def test_unscaled_stores():
    values, names = telling("FP32"), ("FP32", "FP16", "BF16")
    outs = {f"to_{name}": Typed(blank(2, N, dtype=f"u{cube.BITS[name] // 8}"), name) for name in names}
    lines = [f"pl.store({out}, acc, [0, 0])\npl.store({out}, acc, [1, 0], {RELU})" for out in outs]
    body = "\n".join(["acc = filled(values, zeros, FP16, FP32)", *lines])
    run_cube(body, helpers=FILL, values=values, zeros=np.zeros((32, N), np.float16), **outs)
    for codes, name, *_ in outs.values():
        for relu in (0, 1):
            assert_codes(codes[relu], cube.fixpipe(values, name, relu=relu), name, f"{name} {relu}")


def test_stores_by_tile_and_along_other_axes():
    a, b, out = whole(16, 32), whole(32, 32), blank(40, 3, 70)
    run_cube(
        """
        acc = product_of(a, b)
        pl.store_tile(out, acc, [1, 2, 1], order=[0, 2], phase=pl.STPhase.Unspecified)
        pl.set_validshape(acc, [3, 30])
        pl.store(out, acc, [n, 0, 1])
        """,
        a=a,
        b=b,
        out=out,
        n=2,
    )
    expected = blank(*out.shape)
    expected[16:32, 2, 32:64], expected[2, :, 1:31] = exact(a, b), exact(a, b)[:3, :30]
    np.testing.assert_array_equal(out, expected)


def test_atomic_stores_add_the_converted_value():
    a, b, blocks = whole(16, 32), whole(32, 32), 28
    outs = [
        blank(16, 32, dtype=each) for each in (np.float32, np.float16, ml_dtypes.bfloat16, np.int8, np.int32)
    ]
    body = """
        acc, add = product_of(a, b), pl.AtomicType.AtomicAdd
        pl.store(single, acc, [0, 0], atomic=add)
        pl.store(half, acc, [0, 0], atomic=add, scale=0.3)
        pl.store(brain, acc, [0, 0], atomic=add)
        pl.store(byte, acc, [0, 0], atomic=add, scale=0.5)
        pl.store(word, product_of(bytes_a, bytes_b, INT8, INT32), [0, 0], atomic=add)
        """
    named = dict(zip(("single", "half", "brain", "byte", "word"), outs, strict=True))
    with simtemu.options(workers=2):
        run_cube(body, blocks, a=a, b=b, bytes_a=a.astype(np.int8), bytes_b=b.astype(np.int8), **named)
    sums = exact(a, b)
    addends = [
        sums,
        cube.fixpipe(sums, "FP16", cube.scale_word(0.3)),
        cube.fixpipe(sums, "BF16"),
        cube.fixpipe(sums, "INT8", cube.scale_word(0.5, signed=True)),
        sums.astype(np.int32),
    ]
    for out, addend in zip(outs, addends, strict=True):
        expected = blank(16, 32, dtype=out.dtype)
        for _ in range(blocks):
            expected += addend.view(out.dtype)
        np.testing.assert_array_equal(bits_of(out), bits_of(expected))


TO_UB = """
vec = tile(Vec, {rows}, 64, {name}, layout={layout})
raw = tile(Vec, {rows}, 64, {name})
with pl.section_vector():
    pl.load(raw, out, [pl.get_subblock_idx(), 0, 0])
    signal(0)
    wait(1)
    pl.store(out, raw, [pl.get_subblock_idx(), 0, 0])
with pl.section_cube():
    left, right, acc = tile(Left, 64, 32, compact=1), tile(Right, 32, 64, compact=1), tile(Acc, 64, 64, FP32)
    pl.set_validshape(left, [m, 32])
    pl.set_validshape(acc, [m, n])
    pl.set_validshape(vec, [3, 5])
    pl.matmul(acc, fetch(left, tile(Mat, 64, 32), a), fetch(right, tile(Mat, 32, 64), b))
    wait(0)
    {move}
    signal(1)
    shape[0] = acc.valid_shape[0]
    shape[1] = acc.valid_shape[1]
"""
A, B = whole(64, 32), whole(32, 64)
SUMS = exact(A, B)


def to_ub(move, rows=64, name="FP32", layout=None):
    """A function of the valid shape, which gives both UBs afterwards, and `Acc`'s valid shape."""
    out, shape = (
        blank(2, rows, 64, dtype={"FP32": "f4", "FP16": "f2", "INT8": "i1"}[name]),
        np.zeros(2, np.int64),
    )
    body = TO_UB.format(rows=rows, name=name, layout=layout, move=move)
    launch = launcher(body, a=A, b=B, out=out, shape=shape, m=0, n=0)

    def result(m, n):
        out[...] = 77
        launch(m=m, n=n)
        return out[0], out[1], tuple(shape)

    return result


def test_single_modes():
    first, second, _ = to_ub("pl.move(vec, acc)")(20, 48)
    assert_corner(first, SUMS[:20, :48])
    assert set(second.flat) == {77}
    move = f"pl.move(vec, acc, acc_to_vec_mode=pl.AccToVecMode.SingleModeVec1, scale=0.5, {RELU})"
    first, second, _ = to_ub(move, name="INT8")(33, 64)
    assert_corner(second, cube.fixpipe(SUMS[:33], "INT8", cube.scale_word(0.5, signed=True), relu=True))
    assert set(first.flat) == {77}


def test_a_split_of_the_rows_follows_the_valid_shape():
    result = to_ub(f"pl.move(vec, acc, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM, {RELU})", rows=32)
    for m in (64, 40, 21, 1):
        first, second, shape = result(m, 48)
        half, sums = (m + 1) // 2, np.maximum(SUMS[:m, :48], 0)
        second[m - half : half, :48] = 77  # The row that rounding up adds is undefined.
        assert_corner(first, sums[:half])
        assert_corner(second, sums[half:])
        assert shape == (2 * half, 48)


def test_a_split_of_the_columns_follows_the_valid_shape():
    result = to_ub("pl.move(vec, acc, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitN)")
    for n, half in ((64, 32), (40, 32), (32, 16), (17, 16)):
        first, second, shape = result(30, n)
        second[:30, n - half : half] = 77
        assert_corner(first, SUMS[:30, :half])
        assert_corner(second, SUMS[:30, half:n])
        assert shape == (30, 2 * half)


def test_moves_to_other_layouts_of_ub():
    first, _, _ = to_ub("pl.move(vec, acc)", layout="pl.DN")(24, 48)
    assert_corner(first, SUMS[:24, :48].T.copy())
    first, _, _ = to_ub("pl.move(vec, acc)", name="FP16", layout="pl.NZ")(64, 64)
    np.testing.assert_array_equal(cube.from_nz(first, 64, 64), SUMS)


def test_moves_from_a_corner_of_acc():
    first, _, _ = to_ub("pl.set_validshape(vec, [16, 32]); pl.move(vec, acc, [16, n - 48])", rows=32)(64, 64)
    assert_corner(first, SUMS[16:32, 16:48])
    mode = "acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM"
    first, second, _ = to_ub(f"pl.set_validshape(acc, [32, 32]); pl.move(vec, acc, [32, 16], {mode})", 32)(
        64, 64
    )
    assert_corner(first, SUMS[32:48, 16:48])
    assert_corner(second, SUMS[48:, 16:48])


def test_a_constant_valid_shape_keeps_the_declared_pitch():
    out = blank(64, 64)
    run(
        """
        vec = tile(Vec, 64, 64, FP32)
        with pl.section_cube():
            product_of(a, b)
            kind = pl.TileType(shape=[64, 64], dtype=FP32, target_memory=Acc, valid_shape=[20, 48])
            pl.move(vec, pl.make_tile(kind, addr=0))
            signal(0)
        with pl.section_vector():
            wait(0)
            pl.set_validshape(vec, [20, 48])
            if pl.get_subblock_idx() == 0:
                pl.store(out, vec, [0, 0])
        """,
        a=A,
        b=B,
        out=out,
    )
    assert_corner(out, SUMS[:20, :48])


def test_acc_to_mat_feeds_the_next_product():
    a, b, c, out = whole(32, 16), whole(16, 32), whole(32, 32), blank(4, 32, 32)
    run_cube(
        f"""
        staged, large, small = tile(Mat, 32, 32), tile(Mat, 64, 64, at=0x1000), tile(Mat, 16, 16, at=0x4000)
        acc, left, second = product_of(a, b), tile(Left, 32, 32), tile(Acc, 32, 32, FP32, 0x8000)
        pl.move(staged, acc, {RELU})
        pl.move(left, staged)
        pl.matmul(second, left, right_of(c))
        pl.store(out, second, [0, 0, 0])
        pl.insert(large, acc, [16, 32])
        pl.move(left, large, [16, 32])
        pl.matmul(second, left, right_of(c))
        pl.store(out, second, [1, 0, 0])
        pl.move(tile(Mat, 32, 32, INT8), acc, scale=0.25)
        bytes_left, integers = tile(Left, 32, 32, INT8), tile(Acc, 32, 32, INT32, 0x8000)
        pl.move(bytes_left, tile(Mat, 32, 32, INT8))
        pl.matmul(integers, bytes_left, right_of(bytes_c, INT8))
        pl.store(exactly, integers, [0, 0])
        pl.move(small, acc, [16, 16])
        narrow, right = tile(Left, 16, 16), right_of(b)
        pl.move(narrow, small)
        pl.matmul(tile(Acc, 16, 32, FP32), narrow, right)
        pl.store(out, tile(Acc, 16, 32, FP32), [3, 0, 0])
        """,
        a=a,
        b=b,
        c=c,
        bytes_c=c.astype(np.int8),
        exactly=out[2].view(np.int32),
        out=out,
    )
    sums = exact(a, b)
    np.testing.assert_array_equal(out[:2], [exact(np.maximum(sums, 0), c), exact(sums, c)])
    assert_corner(out[3], exact(sums[16:, 16:], b))
    np.testing.assert_array_equal(out[2].view(np.int32), exact(np.rint(sums / 4).clip(-128, 127), c))


def test_dumping_acc_overwrites_the_workspace(capfd):
    a, workspace = whole(16, 16), blank(16, 16)
    body = "pl.dump_data(product_of(a, a), [2, 3], [1, 4], workspace=workspace)"
    run(on_cube(body), a=a, workspace=workspace)
    np.testing.assert_array_equal(workspace, exact(a, a))
    assert [float(each) for each in capfd.readouterr().out.split()[-4:]] == list(exact(a, a)[2, 3:7])
