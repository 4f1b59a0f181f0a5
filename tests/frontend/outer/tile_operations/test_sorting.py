"""Sorting and merging equal Python's own sort, with ties, zeros, infinities and NaNs."""

import numpy as np
import pytest

from simtemu import errors
from tests.oracles.tiles import as_columns, merged, sorted_list
from tests.support import STORAGE
from tests.support.outer import assert_faults, assert_refused
from tests.support.tiles import Calls, Tile, blank, holding, samples

both = pytest.mark.parametrize(("name", "unit"), [("FP32", 2), ("FP16", 4)])


def values(name, count, seed):
    """Odd seeds give many ties."""
    if seed % 2 == 0:
        return samples(name, count, seed)
    choices = [0.0, -0.0, 1, -1, 2.5, np.inf, -np.inf, np.nan, -np.nan, 6e-8]
    return np.random.default_rng(seed).choice(choices, count).astype(STORAGE[name])


def a_list(name, count, seed):
    return sorted_list(values(name, count, seed), range(1000 * (9 - seed), 1000 * (9 - seed) + count))


@both
def test_sort32(name, unit):
    calls, x = Calls(), np.stack([values(name, 77, seed) for seed in range(3)])
    own = samples("UINT32", x.shape)
    for indices, tmp, columns in ((own, ", src", 77), (own[:1], ", src", 77), (own, "", 64)):
        rows = []
        for row, numbers in zip(x, np.broadcast_to(indices, x.shape), strict=True):
            runs = [sorted_list(row[k : k + 32], numbers[k : k + 32]) for k in range(0, columns, 32)]
            rows.append(as_columns([record for run in runs for record in run], x.dtype))
        tiles = {
            "dst": blank(name, (4, 77 * unit), (3, 1)),
            "src": Tile(holding(x, (3, 80)).data, (1, 77)),
            "idx": holding(indices, (len(indices), 77)),
        }
        calls.add(f"sort32(dst, src, idx{tmp})", tiles, dst=np.stack(rows))
    calls.check()


@both
def test_mrgsort_skips_what_follows_the_last_group(name, unit):
    calls = Calls()
    for length in (64, 192):
        lists = [a_list(name, length // unit, seed) for seed in range(9)]
        row = np.concatenate([as_columns(each, STORAGE[name]) for each in lists])[None]
        wanted = as_columns(merged(lists[:4]) + merged(lists[4:8]), row.dtype)
        tiles = {"dst": blank(name, (1, 12 * length)), "src": holding(row, (1, 12 * length))}
        calls.add(f"mrgsort(dst, src, block_len={length})", tiles, dst=wanted)
        calls.add(f"mrgsort(src, src, block_len={length})", tiles, src=wanted)
    calls.check()


@both
def test_mrgsort2(name, unit):
    calls = Calls()
    cases = [
        ((1, 40), 48, False),
        ((33, 16, 70), 119, False),
        ((17, 5, 64, 31), 21, False),
        ((50, 9), 64, True),
    ]
    for number, (counts, room, exhausted) in enumerate(cases):
        lists = [a_list(name, count, number + 2 * k) for k, count in enumerate(counts)]
        rows = [as_columns(each, STORAGE[name])[None] for each in lists]
        tiles = {f"s{k}": holding(row, (1, 72 * unit)) for k, row in enumerate(rows)}
        more = "".join(f", {each}" for each in list(tiles)[2:])
        tiles |= {"dst": blank(name, (1, 128 * unit), (1, room * unit)), "tmp": blank(name, (1, 16))}
        wanted = as_columns(merged(lists, exhausted)[: -(-room // 4) * 4], STORAGE[name])
        calls.add(f"mrgsort2(s0, s1, dst, tmp{more}, exhausted={exhausted})", tiles, dst=wanted)
    calls.check()


def test_lists_that_are_not_sorted_merge_by_their_heads():
    calls, lists = Calls(), [list(zip(samples("FP32", 40, k), range(k, 80, 2), strict=True)) for k in (0, 1)]
    tiles = {f"s{k}": Tile(as_columns(each, np.float32)[None]) for k, each in enumerate(lists)}
    wanted = as_columns(merged(lists), np.float32)
    calls.add("mrgsort2(s0, s1, dst, dst)", tiles | {"dst": blank("FP32", (1, 160))}, dst=wanted)
    calls.check()


ROWS = "f = tile_at(256, 1, 128, pl.DT_FP32)\ni = tile_at(1024, 1, 128, pl.DT_UINT32)\n"


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (errors.InvalidType, "sort32(t, t, i)"),
        (errors.InvalidType, "sort32(f, f, f)"),
        (errors.InvalidVal, "mrgsort(f, f, block_len=32)"),
        (errors.InvalidTile, "mrgsort(f, tile_at(2048, 2, 256, pl.DT_FP32), block_len=64)"),
        (errors.InvalidArgument, "mrgsort2(f, f, f, f, f, f, f)"),
        (errors.InvalidType, "mrgsort2(f, f, f, f, exhausted=n > 0)"),
    ],
)
def test_refusals(error, call):
    assert_refused(error, f"{ROWS}pl.{call}")


@pytest.mark.parametrize(
    ("kind", "call"),
    [("out-of-bounds", "sort32(f, f, i)"), ("invalid-operand", "mrgsort(f, f, block_len=64)")],
)
def test_faults(kind, call):
    assert_faults(kind, f"{ROWS}pl.{call}")
