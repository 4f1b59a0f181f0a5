"""`quant`, `dequant`, and tiles of 4-bit floats."""

import ml_dtypes
import numpy as np
import pytest

from simtemu import errors
from tests.support.outer import assert_faults, assert_refused
from tests.support.tiles import Calls, Tile, blank, holding, samples

SHAPE = 5, 43


def test_quant_rounds_to_even_after_the_offset():
    calls, x = Calls(), samples("FP32", SHAPE) * 20
    x[0, :8] = 1, 3, 5, -1, np.nan, np.inf, -np.inf, 1e9
    scale, offset = (
        np.float32([[0.5], [1.7], [-3], [0.01], [1]]),
        np.float32([[1], [128], [7.3], [0.5], [-2]]),
    )
    tiles = {"src": holding(x, (6, 48)), "scale": holding(scale, (8, 1)), "offset": holding(offset, (8, 1))}
    signed = np.nan_to_num(np.rint(x * scale).clip(-128, 127)).astype(np.int8)
    unsigned = np.nan_to_num(np.rint(x * scale + offset).clip(0, 255)).astype(np.uint8)
    tiles["out"] = blank("INT8", (6, 64))
    calls.add("quant(out, src, scale, offset=offset)", tiles, out=signed)
    calls.add("quant(out, src, scale)", tiles | {"scale": holding(scale.T, (1, 8))}, out=signed)
    tiles["out"] = blank("UINT8", (6, 64))
    calls.add("quant(out, src, scale, mode=pl.QuantMode.ASYM, offset=offset)", tiles, out=unsigned)
    calls.check()


def test_dequant():
    calls, (scale, offset) = Calls(), samples("FP32", (2, 5, 1))
    for name, width in (("INT8", 1), ("INT16", 8)):
        x = samples(name, SHAPE)
        tiles = {"out": blank("FP32", (6, 48), SHAPE), "src": holding(x, (5, 64))}
        tiles |= {"scale": holding(scale, (8, width)), "offset": holding(offset, (8, width))}
        calls.add("dequant(out, src, scale, offset)", tiles, out=(x.astype(np.float32) - offset) * scale)
    calls.check()


def packed(codes):
    return codes[:, 0::2] | codes[:, 1::2] << 4


def test_casts_of_4_bit_floats():
    calls, x = Calls(), samples("BF16", SHAPE)
    codes = x.astype(ml_dtypes.float4_e2m1fn).view(np.uint8)
    wanted = np.zeros((5, 32), np.uint8)
    wanted[:, :21] = packed(codes[:, :42])
    tiles = {"out": Tile(blank("UINT8", (6, 32)).data, SHAPE, "FP4E2M1"), "src": holding(x, (5, 48))}
    calls.add("cast(out, src, mode=pl.RoundMode.CAST_RINT)", tiles, out=wanted)
    codes = samples("UINT8", (5, 64)) & 15
    quarters = np.where(codes & 8, -1.0, 1.0) * (codes & 7) / 4
    for name, values in (("FP4E2M1", codes.view(ml_dtypes.float4_e2m1fn)), ("FP4E1M2", quarters)):
        tiles = {"out": blank("BF16", (6, 48), SHAPE), "src": Tile(packed(codes), None, name)}
        calls.add("cast(out, src)", tiles, out=values[:, :43].astype(ml_dtypes.bfloat16))
    calls.check()


def test_4_bit_floats_move_as_bytes_and_insert_as_elements():
    calls, large, small = Calls(), samples("UINT8", (4, 64)) & 15, samples("UINT8", (2, 16), seed=1) & 15
    tiles = {"out": Tile(packed(large), None, "FP4E2M1"), "src": Tile(packed(small), (2, 10), "FP4E2M1")}
    calls.add("move(out, src)", tiles, out=packed(small[:, :10]))
    calls.add("move(src, out, [1, 6])", tiles, src=packed(large[1:3, 6:16]))
    for column, count in ((3, 10), (4, 7), (57, 7)):
        wanted = large.copy()
        wanted[1:3, column : column + count] = small[:, :count]
        tiles["src"] = Tile(packed(small), (2, count), "FP4E2M1")
        calls.add(f"insert(out, src, [1, {column}])", tiles, out=packed(wanted))
    calls.check()


def test_a_cast_from_fp32_to_fp32_rounds_to_an_integer():
    calls, x = Calls(), np.float32([[0.5, -2.5, 1.25, -0.25, 1e20]])
    calls.add("cast(t, t)", {"t": holding(x, (1, 8))}, t=np.float32([[1, -3, 1, -0.0, 1e20]]))
    calls.add("cast(t, t, mode=pl.RoundMode.CAST_FLOOR)", {"t": holding(x, (1, 8))}, t=np.floor(x))
    calls.check()


TILES = "f = tile_at(256, 4, 32, pl.DT_FP32)\nq = tile_at(1024, 4, 32, pl.DT_INT8)\n"


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (errors.InvalidArgument, "quant(q, f, f, mode=pl.QuantMode.ASYM)"),
        (errors.InvalidType, "quant(q, f, f, mode=pl.QuantMode.ASYM, offset=f)"),
        (errors.InvalidType, "quant(q, f, 2.0)"),
        (errors.InvalidShape, "dequant(f, q, f, tile_at(2048, 8, 1, pl.DT_FP32))"),
        (errors.NotSupported, "cast(tile_at(2048, 4, 32, pl.DT_FP4E2M1), f)"),
    ],
)
def test_refusals(error, call):
    assert_refused(error, f"{TILES}pl.{call}")


def test_too_few_scales_fault():
    assert_faults("out-of-bounds", f"{TILES}pl.quant(q, f, tile_at(2048, 3, 1, pl.DT_FP32))")
