"""`pl.gemm` and `pl.gemm_mx` give the bits of the moves and products that they stand for."""

import pytest

from simtemu import errors
from tests.oracles import cube
from tests.support.cube import (
    Typed,
    assert_corner,
    assert_refused,
    blank,
    launcher,
    on_cube,
    operand,
    run_cube,
)

SLOTS = """
def slots(space, rows, columns, dtype=FP16, at=0):
    kind = pl.TileType(shape=[rows, columns], dtype=dtype, target_memory=space, compact=1)
    return pl.make_tile_group(type=kind, addrs=at, depth=2)

def loaded(staged, tensor):
    pl.load(staged, tensor, [0, 0])
    return staged
"""


def test_gemm():
    a, b, bias = operand("FP16", (32, 96)), operand("FP16", (96, 80)), operand("FP32", (1, 80))
    out = blank(6, 32, 80)
    body = """
        l1a, l1b = loaded(tile(Mat, 32, 96), a), loaded(tile(Mat, 96, 80, at=0x4000), b)
        l1at, l1bt = loaded(tile(Mat, 96, 32, at=0x8000), at), loaded(tile(Mat, 80, 96, at=0xC000), bt)
        row = fetch(tile(Bias, 1, 80, FP32), tile(Mat, 1, 80, FP32, 0x10000), bias)
        l0a, l0b, acc = slots(Left, 32, 96), slots(Right, 96, 80), tile(Acc, 32, 80, FP32, compact=1)
        pl.gemm(acc, l1a, l1b, l0a=l0a, l0b=l0b.next())
        pl.store(out, acc, [0, 0, 0])
        pl.gemm(acc, l1at, l1bt, l0a=l0a, l0b=l0b, trans_a=True, trans_b=True, init=False)
        pl.store(out, acc, [1, 0, 0])
        pl.gemm(acc, l1a, l1b, l0a=l0a, l0b=l0b, m=m, n=n, k=k, bias=row)
        pl.store(out, acc, [2, 0, 0])
        pl.gemm(acc, l1a, l1bt, l0a=slots(Left, 32, 32), l0b=slots(Right, 32, 80), m=m, n=n, k=k, splitk=32,
                trans_b=True, init=m < 0)
        pl.store(out, acc, [3, 0, 0])
        pl.gemm(acc, l1a, l1b, l0a=l0a, l0b=slots(Right, 96, 32), m=m, n=n, k=k, splitn=32, bias=row)
        pl.store(out, acc, [4, 0, 0])
        pl.gemm(acc, l1a, l1b, l0a=slots(Left, 32, 64), l0b=slots(Right, 64, 80), splitk=64, bias=row)
        pl.store(out, acc, [5, 0, 0])
        """
    matrices = {"a": a, "b": b, "at": a.T.copy(), "bt": b.T.copy()}
    arguments = {name: Typed(codes, "FP16") for name, codes in matrices.items()}
    launch = launcher(on_cube(body), SLOTS, bias=Typed(bias, "FP32"), out=out, m=0, n=0, k=0, **arguments)
    a, b, bias = cube.values(a, "FP16"), cube.values(b, "FP16"), cube.values(bias, "FP32")
    for m, k, n in [(32, 96, 80), (13, 70, 41)]:
        out[...] = 77
        launch(m=m, k=k, n=n)
        part = cube.product(a[:m, :k], b[:k, :n], bias[:, :n])
        twice = cube.product(a[:m, :k], b[:k, :n], part)
        full = cube.product(a, b)
        expected = full, cube.product(a, b, full), part, twice, part, cube.product(a, b, bias)
        for actual, matrix in zip(out, expected, strict=True):
            assert_corner(actual, matrix)


def test_gemm_mx():
    a, b, out = operand("FP8E4M3FN", (32, 128)), operand("FP8E5M2", (128, 64)), blank(2, 32, 64)
    sa, sb = operand("INT8", (32, 4)) % 16 + 120, operand("INT8", (4, 64)) % 16 + 120
    run_cube(
        """
        l1a, l1b = loaded(tile(Mat, 32, 128, FP8E4M3FN), a), loaded(tile(Mat, 128, 64, FP8E5M2, 0x4000), b)
        l1bt = loaded(tile(Mat, 64, 128, FP8E5M2, 0xC000), bt)
        l1sa, l1sb = tile(Mat, 32, 4, FP8E8M0, 0x8000, pl.ZZ), tile(Mat, 4, 64, FP8E8M0, 0x9000, pl.NN)
        pl.load(l1sa, sa, [0, 0, 0])
        pl.load(l1sb, sb, [0, 0, 0])
        l0a, l0b = slots(Left, 32, 128, FP8E4M3FN), slots(Right, 128, 64, FP8E5M2)
        scale_a = slots(ScaleLeft, 32, 4, FP8E8M0, [0, 256])
        scale_b = slots(ScaleRight, 4, 64, FP8E8M0, [0, 512])
        acc = tile(Acc, 32, 64, FP32, compact=1)
        pl.gemm_mx(acc, l1a, l1b, l1sa, l1sb, l0a=l0a, l0b=l0b, scale_a=scale_a, scale_b=scale_b, m=20)
        pl.store(out, acc, [0, 0, 0])
        pl.gemm_mx(acc, l1a, l1bt, l1sa, l1sb, l0a=l0a, l0b=l0b, scale_a=scale_a, scale_b=scale_b, m=20, k=k,
                   init=False, trans_b=True)
        pl.store(out, acc, [1, 0, 0])
        """,
        helpers=SLOTS,
        a=Typed(a, "FP8E4M3FN"),
        b=Typed(b, "FP8E5M2"),
        bt=Typed(b.T.copy(), "FP8E5M2"),
        sa=Typed(cube.left_scales(sa), "FP8E8M0"),
        sb=Typed(cube.right_scales(sb), "FP8E8M0"),
        out=out,
        k=64,
    )
    a, b = cube.values(a[:20], "FP8E4M3FN"), cube.values(b, "FP8E5M2")
    assert_corner(out[0], once := cube.mx_product(a, b, sa[:20], sb))
    assert_corner(out[1], cube.mx_product(a[:, :64], b[:64], sa[:20], sb, once))


@pytest.mark.parametrize(
    ("error", "keywords"),
    [
        (errors.InvalidArgument, "splitk=16, splitn=16"),
        (errors.InvalidShape, "splitk=24"),
        (errors.InvalidTile, "bias=tile(Mat, 1, 32, FP32)"),
    ],
)
def test_refused(error, keywords):
    operands = "tile(Acc, 32, 32, FP32), tile(Mat, 32, 32), tile(Mat, 32, 32)"
    call = f"pl.gemm({operands}, l0a=tile(Left, 32, 32), l0b=tile(Right, 32, 32), {keywords})"
    assert_refused(error, on_cube(call), n=0)
