"""Moving data between tensors and tiles."""

import numpy as np
import pytest

import simtemu
from simtemu import errors
from tests.support import STORAGE, bits_of
from tests.support.outer import assert_faults, assert_refused, counting, run


def test_transfers_cover_the_valid_shape():
    x, window, whole = counting(6, 19), np.full((5, 11), -1, np.int32), np.zeros((4, 16), np.int32)
    body = """
    t = tile_at(0, 4, 16)
    pl.expands(t, -7)
    pl.set_validshape(t, [rows, 5])
    pl.load(t, x, [rows, 14])
    pl.store(window, t, [1, 6])
    pl.set_validshape(t, [4, 16])
    pl.store(whole, t, [0, 0])
    """
    run(body, rows=np.uint8(3), x=x, window=window, whole=whole)
    np.testing.assert_array_equal(window, np.pad(x[3:, 14:], ((1, 1), (6, 0)), constant_values=-1))
    np.testing.assert_array_equal(whole[:3, :5], x[3:, 14:])
    assert {*whole[3], *whole[:, 8:].flat} == {-7}  # A row's last 32 bytes are undefined past its end.


@pytest.mark.parametrize("name", ["BOOL", "UINT8", "BF16", "FP32", "INT64"])
def test_transfers_copy_bits(name):
    x = (
        np.random.default_rng(0)
        .integers(0, 2 if name == "BOOL" else 256, (2, 256), np.uint8)
        .view(STORAGE[name])
    )
    out = np.zeros_like(x)
    run(
        f"t = tile_at(32, 2, {x.shape[1]}, pl.DT_{name})\npl.load(t, x, [0, 0])\npl.store(out, t, [0, 0])",
        x=x,
        out=out,
    )
    np.testing.assert_array_equal(bits_of(out), bits_of(x))


def test_axes():
    x, flat = counting(3, 4, 5, 16), counting(20)
    out, spread, line = np.zeros((5, 2, 8), np.int32), np.zeros((2, 3, 8), np.int32), np.zeros(10, np.int32)
    body = """
    t, row = tile_at(0, 2, 8), tile_at(64, 1, 8)
    pl.load(t, x, [2, 1, 3, 5])
    pl.store(out, t, [0, 0, 0])
    pl.load(t, x, [1, 2, 4, 8], order=[1, 3])
    pl.store(out, t, [1, 0, 0])
    pl.store(spread, t, [0, 2, 0], order=[0, 2])
    pl.load_tile(t, x, [2, 3, 1, 1])
    pl.store_tile(out, t, tile_offsets=[2, 0, 0])
    pl.load_tile(t, x, [1, 1, 4, 1], order=[1, 3])
    pl.store(out, t, [3, 0, 0])
    transposed = pl.make_tile(pl.TileType(shape=[8, 2], dtype=pl.DT_INT32, layout=pl.DN), addr=0)
    pl.load(transposed, x, [0, 0, 1, 2], order=[3, 2])
    pl.store(out, t, [4, 0, 0])
    pl.load(row, flat, [11])
    pl.store(line, row, [1])
    """
    run(body, x=x, flat=flat, out=out, spread=spread, line=line)
    wanted = [x[2, 1, 3:, 5:13], x[1, 2:, 4, 8:], x[2, 3, 2:4, 8:], x[1, 2:, 4, 8:], x[0, 0, 1:3, 2:10]]
    np.testing.assert_array_equal(out, wanted)
    np.testing.assert_array_equal(spread, np.pad(wanted[1][:, None], ((0, 0), (2, 0), (0, 0))))
    assert line.tolist() == [0, *range(11, 19), 0]


@pytest.mark.parametrize("name", ["INT32", "FP32", "FP16"])
def test_atomic_stores_add_across_blocks(name):
    total = np.ones((1, 16), STORAGE[name])
    body = f"""
    t = tile_at(0, 1, 16, pl.DT_{name})
    pl.expands(t, 1)
    for _ in pl.range(30):
        pl.store(total, t, [0, 0], atomic=pl.AtomicType.AtomicAdd)
    """
    with simtemu.options(workers=2):
        run(body, blocks=64, total=total)
    assert set(total.flat) == {64 * 30 + 1}


def test_move_copies_a_tile_or_a_window():
    x, out = counting(4, 16), np.zeros((4, 8), np.int32)
    body = """
    big, small, copy = tile_at(0, 4, 16), tile_at(256, 2, 8), tile_at(512, 2, 8)
    pl.load(big, x, [0, 0])
    pl.move(small, big, offset=[n, 8])
    pl.move(copy, small)
    pl.move(small, big, [2, 0])
    pl.store(out, copy, [0, 0])
    pl.store(out, small, [2, 0])
    """
    run(body, x=x, out=out, n=np.int64(1))
    np.testing.assert_array_equal(out, np.vstack([x[1:3, 8:], x[2:, :8]]))


@pytest.mark.parametrize(
    ("name", "pad", "value", "mode", "shape", "address"),
    [
        ("FP32", "pl.TilePad.min", -np.inf, "NORMAL", [4, 16], 512),
        ("FP16", "pl.TilePad.max", np.inf, "INPLACE", [4, 16], 0),
        ("INT16", "2", 32767, "EXPAND", [5, 32], 512),
        ("INT32", "pl.TilePad.zero", 0, "NORMAL", [4, 16], 512),
    ],
)
def test_fillpad(name, pad, value, mode, shape, address):
    x, out = counting(2, 3, dtype=STORAGE[name]) + 1, np.ones(shape, STORAGE[name])
    body = f"""
    source = tile_at(0, 4, 16, pl.DT_{name})
    padded = pl.make_tile(pl.TileType(shape={shape}, dtype=pl.DT_{name}, pad={pad}), addr={address})
    pl.expands(padded, 9)
    pl.set_validshape(source, [2, 3])
    pl.load(source, x, [0, 0])
    pl.fillpad(padded, source, mode=pl.FillPadMode.{mode})
    pl.store(out, padded, [0, 0])
    """
    run(body, x=x, out=out)
    np.testing.assert_array_equal(
        out, np.pad(x, ((0, shape[0] - 2), (0, shape[1] - 3)), constant_values=value)
    )


def test_init_output_fills_a_flat_range():
    out = np.ones((2, 4), np.float16)
    run(
        "pl.init_output(out, size=2)\npl.init_output(out, offset=n, size=n + 1, value=2.5)",
        out=out,
        n=np.int64(3),
    )
    assert out.tolist() == [[0, 0, 1, 2.5], [2.5, 2.5, 2.5, 1]]


@pytest.mark.parametrize(
    "snippet",
    [
        "pl.load(t, x, [3 * n, 0])",
        "pl.load(t, x, [0, 9 * n])",
        "pl.store(x, t, [3 * n, 0])",
        "pl.store(x, t, [-n, 0])",
        "pl.store(x, t, [2**62 * n, 0])",
        "pl.store_tile(x, t, [n, 0])",
        "pl.move(tile_at(256, 2, 8), t, [3 * n, 0])",
        "pl.init_output(x, offset=90, size=7 * n)",
    ],
)
def test_tails_are_not_clipped(snippet):
    assert_faults("out-of-bounds", snippet)


@pytest.mark.parametrize(
    "snippet",
    [
        "pl.load(t, x, [0])",
        "pl.load(t, x, [0, -1])",
        "pl.load(t, x, [0, 0.0])",
        "pl.load(x, t, [0, 0])",
        "pl.store(t, x, [0, 0])",
        "pl.load(t, x, [0, 0], order=[0, 2])",
        "pl.load(t, x, [0, 0], order=[1, 1])",
        "pl.store(x, t, [0, 0], order=[1, 0])",
        "pl.load(tile_at(0, 2, 7), x, [0, 0])",
        "pl.load(tile_at(0, 2, 16, pl.DT_INT16), x, [0, 0])",
        "pl.move(t, tile_at(256, 4, 16, pl.DT_INT16))",
    ],
)
def test_bad_transfers(snippet):
    assert_refused(errors.PyptoProError, snippet)
