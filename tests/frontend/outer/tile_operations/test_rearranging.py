"""Gathers, scatters, transposes, searches and histograms, on ragged shapes with poisoned padding."""

import numpy as np
import pytest

import simtemu
from simtemu import errors
from tests.support import STORAGE
from tests.support.outer import assert_faults, assert_refused, run
from tests.support.tiles import Calls, Tile, blank, holding, samples

SHAPE = 5, 43


def test_fill_index_wraps():
    calls = Calls()
    wrapped = (32_750 + np.arange(43)).astype(np.int16)
    calls.add("fill_index(out, 32750)", {"out": blank("INT16", (1, 48), (1, 43))}, out=wrapped)
    calls.add(
        "fill_index(out, -three)", {"out": blank("INT32", (1, 72))}, out=np.arange(-3, 69, dtype=np.int32)
    )
    calls.check()


@pytest.mark.parametrize("name", ["INT8", "FP16", "FP32"])
def test_transpose_and_insert(name):
    calls, x = Calls(), samples(name, (19, 43))
    tiles = {"out": blank(name, (44, 64), (1, 1)), "src": holding(x, (20, 64))}
    calls.add("transpose(out, src)", tiles, out=x.T)
    calls.add("transpose(t, t)", {"t": holding(x, (64, 64))}, t=x.T)
    wanted = tiles["out"].data.copy()
    wanted[3:22, 5:48] = x
    calls.add("insert(out, src, [three, 5])", tiles, out=wanted)
    calls.add("move(out, src, offset=[3, three + 2])", tiles, out=wanted)
    calls.check()


@pytest.mark.parametrize(
    ("name", "index"), [("UINT8", "INT16"), ("FP16", "UINT16"), ("FP32", "INT32"), ("INT64", "UINT32")]
)
def test_gather_and_scatter(name, index):
    calls, table, x = Calls(), samples(name, (4, 64)), samples(name, SHAPE, seed=1)
    indices = np.random.default_rng(0).integers(0, table.size, SHAPE).astype(STORAGE[index])
    tiles = {"out": blank(name, (6, 64), SHAPE), "src": Tile(table, (1, 1)), "i": holding(indices, (5, 48))}
    calls.add("gather(out, src, i)", tiles, out=table.flat[indices])
    calls.add("gather(out, src, idx=i, tmp=src, offset=7)", tiles, out=table.flat[indices])
    if name == "FP16":
        wide = tiles | {"i": holding(indices.astype(np.int32), (5, 48))}
        calls.add("gather(out, src, indices_or_k_value=i, tmp_or_cdst=i)", wide, out=table.flat[indices])
    scattered = np.zeros_like(table)
    for place, value in zip(indices.flat, x.flat, strict=True):
        scattered.flat[place] = value
    tiles |= {"out": blank(name, (4, 64), (1, 1)), "src": Tile(holding(x, (5, 64)).data)}
    calls.add("scatter(out, src, i)", tiles, out=scattered)
    calls.check()


@pytest.mark.parametrize("name", ["INT8", "FP32"])
def test_gatherb(name):
    calls, table = Calls(), samples(name, (4, 64))
    blocks = table.reshape(-1, 32 // table.itemsize)
    chosen = np.random.default_rng(0).integers(0, len(blocks), (5, -(-43 // blocks.shape[1])), np.uint32)
    tiles = {"out": blank(name, (6, 64), SHAPE), "src": Tile(table), "offsets": holding(32 * chosen, (5, 8))}
    calls.add("gatherb(out, src, offsets)", tiles, out=blocks[chosen].reshape(5, -1)[:, :43])
    calls.check()


@pytest.mark.parametrize("name", ["UINT8", "FP32", "INT64"])
def test_gathermask_ignores_the_pitch(name):
    calls, x = Calls(), samples(name, (3, 75))
    for mode, (first, step) in enumerate([(0, 2), (1, 2), (0, 4), (1, 4), (2, 4), (3, 4), (0, 1)], 1):
        tiles = {"out": blank(name, (3, 96), (1, 1)), "src": holding(x, (4, 96))}
        calls.add(f"gathermask(out, src, pattern_mode={mode})", tiles, out=x[:, first::step].ravel())
    calls.check()


@pytest.mark.parametrize("name", ["INT32", "UINT32", "FP32", "INT16", "UINT16", "FP16", "INT8", "UINT8"])
def test_search(name):
    halves = np.random.default_rng(0).integers(-4, 12, (3, 70)) / 2
    x = (halves if "FP" in name else halves.astype(np.int64)).astype(STORAGE[name])
    keys, calls = np.uint16([[2], [0], [65535 if name == "FP16" else 4]]), Calls()
    if name == "FP16":
        values, wanted = x, keys.view(np.int16)
    else:
        values, wanted = (np.rint(x).astype(np.int32) if name == "FP32" else x).view(f"u{x.itemsize}"), keys
    for mode in (0, 4):
        matches = values > wanted if mode == 4 and name != "UINT16" else values == wanted
        tiles = {"out": blank("INT32", (3, 72)), "src": holding(x, (4, 96)), "count": blank("INT32", (1, 8))}
        listed = tiles["out"].data.copy()
        for row, flags in enumerate(matches):
            listed[row, : flags.sum()] = 1000 + row * 128 + np.flatnonzero(flags)
        calls.add(
            f"gather(out, src, k, count, k, cmp_mode={mode}, offset=1000)",
            tiles | {"k": Tile(keys)},
            out=listed,
            count=4 * matches.sum(axis=1, dtype=np.int32),
        )
    calls.check()


def test_histograms_are_cumulative():
    def counts(rows):
        return np.uint32([np.bincount(row, minlength=256).cumsum() for row in rows]).ravel()

    calls, random = Calls(), np.random.default_rng(0)
    low, high = random.integers(0, 256, (3, 150)), random.integers(0, 3, (3, 150))
    shorts, words = np.uint16((high + 253) << 8 | low), np.uint32(0x7F_05_01_00 + high * 0x01_00_01_00 + low)
    out = blank("UINT32", (3, 264))
    tiles = {"dst": out, "src": holding(shorts, (4, 160)), "idx": Tile(np.uint8([[255], [253], [7]]))}
    calls.add("histogram(dst, src, idx, is_msb=True)", tiles, dst=counts(high + 253))
    chosen = [low[0, high[0] == 2], low[1, high[1] == 0], low[2, :0]]
    calls.add("histogram(dst, src, idx, is_msb=False)", tiles, dst=counts(chosen))
    tiles = {
        "dst": out,
        "src": holding(words, (4, 160)),
        "idx": holding(np.uint8([[0x80], [5], [2]]), (3, 160)),
    }
    calls.add("histogram(dst, src, idx, is_msb=True)", tiles, dst=counts(high + 0x7F))
    chosen = [row[marks == 1] for row, marks in zip(low, high, strict=True)]
    calls.add("histogram(dst, src, idx, is_msb=False)", tiles, dst=counts(chosen))
    calls.check()


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (errors.InvalidTile, "fill_index(t, 0)"),
        (errors.InvalidType, "fill_index(tile_at(256, 1, 8), 0.5)"),
        (errors.InvalidTile, "transpose(tile_at(256, 8, 4), t)"),
        (errors.InvalidShape, "insert(t, tile_at(256, 2, 16), [0, 0])"),
        (errors.InvalidType, "gather(t, t, tile_at(256, 4, 16, pl.DT_INT16))"),
        (errors.InvalidArgument, "gather(t, t, t, cmp_mode=0)"),
        (errors.InvalidArgument, "gather(t, t, t, t, t)"),
        (errors.InvalidArgument, "gather(t, t, idx=t, indices_or_k_value=t)"),
        (errors.InvalidVal, "gathermask(t, t, pattern_mode=0)"),
        (errors.InvalidType, "histogram(t, t, t, is_msb=True)"),
    ],
)
def test_refusals(error, call):
    assert_refused(error, f"pl.{call}")


@pytest.mark.parametrize(
    ("kind", "fill", "call"),
    [
        ("out-of-bounds", 32, "gather(t, t, t)"),
        ("out-of-bounds", -1, "scatter(t, t, t)"),
        ("out-of-bounds", 128, "gatherb(t, t, t)"),
        ("invalid-operand", 4, "gatherb(t, t, t)"),
        ("out-of-bounds", 0, "insert(t, t, [n, 0])"),
        ("out-of-bounds", 0, "transpose(t, t)"),
        ("out-of-bounds", 0, "gathermask(tile_at(256, 1, 8), t, pattern_mode=1)"),
        ("out-of-bounds", 5, "gather(t[:, :7], t, tile_at(0, 4, 8, pl.DT_UINT32), t, t, cmp_mode=0)"),
    ],
)
def test_faults(kind, fill, call):
    assert_faults(kind, f"pl.expands(t, {fill})\npl.{call}")


def test_a_fault_names_the_index():
    with pytest.raises(simtemu.KernelFault, match="reads `t` at index 99 from `i`, but it has 32 elements"):
        run(
            "t, i = tile_at(0, 4, 8), tile_at(256, 4, 8)\npl.expands(i, 31)\ni[2, 3] = 99\npl.gather(t, t, i)"
        )
