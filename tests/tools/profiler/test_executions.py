"""Statements, branches and operations, against counts worked out from the source."""

import numpy as np
import pytest

import simtemu
import simtemu.language as pl
from simtemu import errors
from tests.support import run, run_outer
from tests.support.profiling import labelled, launch_of, profile_of
from tests.support.schedules import FEW_SCHEDULES

BLOCKS = 6
SHAPE = (9, 8)  # Two whole warps and 8 lanes of a third.
THREADS = 72


@pl.vector_function(mode="simt")
def clipped(value):
    """A docstring is no statement."""
    if value > 4:  # @clip_test
        return 4  # @clip_high
    return value  # @clip_low


@pl.jit(mode="simt", max_threads=THREADS)
def ragged(
    lengths: pl.Tensor[[BLOCKS, THREADS], pl.DT_INT64],
    out: pl.Tensor[[BLOCKS, THREADS], pl.DT_INT64],
    total: pl.Tensor[[1], pl.DT_INT32],
):
    block = pl.simt.block_idx().y * 3 + pl.simt.block_idx().x  # @first
    thread = pl.simt.thread_idx().y * 9 + pl.simt.thread_idx().x
    length = lengths[block, thread]
    pl.simt.syncthreads()
    if length == 0:  # @empty
        return  # @leave
    for step in pl.range(length):  # @loop
        if step == 2:  # @skip_test
            continue  # @skip
        out[block, thread] += clipped(length)  # @work
    pl.simt.atomic_add(total, [0], pl.simt.cast(length, pl.DT_INT32))  # @last


def by_warp(values):
    """[blocks, threads] as a list of warps."""
    return [row[start : start + 32] for row in values for start in range(0, len(row), 32)]


def executions(masks):
    """Thread and warp executions of a line that runs once under each of these masks."""
    warps = [warp for mask in masks for warp in by_warp(mask)]
    return sum(warp.sum() for warp in warps), sum(warp.any() for warp in warps)


def divergences(masks, tests):
    pairs = [
        pair
        for mask, test in zip(masks, tests, strict=True)
        for pair in zip(by_warp(mask), by_warp(test), strict=True)
    ]
    return sum(len(set(test[mask])) == 2 for mask, test in pairs)


@pytest.fixture(scope="module")
def lengths():
    lengths = np.random.default_rng(0).integers(0, 8, (BLOCKS, THREADS))
    lengths[1, :32], lengths[2, 32:64], lengths[3] = 0, 6, 3
    return lengths


def ragged_launch(lengths, blocks=None):
    with simtemu.profile(blocks=blocks) as profile:
        ragged[(3, 2), SHAPE](lengths, np.zeros_like(lengths), np.zeros(1, np.int32))
    return profile.launches[0]


@pytest.mark.parametrize("schedule", FEW_SCHEDULES, ids=str)
def test_per_thread_counts(lengths, schedule):
    with simtemu.options(**schedule):
        launch = ragged_launch(lengths)
    skips = (lengths > 2).astype(int)
    works, stays, zeros = lengths - skips, lengths > 0, np.zeros_like(lengths)
    expected = {
        "statements": 5 + np.where(stays, (lengths + 1) + lengths + skips + 3 * works + 1, 1),
        "loads": 1 + works,
        "stores": works,
        "atomics": stays,
        "barriers": zeros + 1,
        "casts": stays,
        **dict.fromkeys(["inexact", "overflows", "underflows", "nans"], zeros),
    }
    assert (launch.name, launch.blocks, launch.threads) == ("ragged", BLOCKS, THREADS)
    assert list(launch.per_thread) == list(expected)
    for name, counts in expected.items():
        np.testing.assert_array_equal(launch.per_thread[name], counts, err_msg=name)


@pytest.mark.parametrize("schedule", FEW_SCHEDULES, ids=str)
def test_per_line_counts(lengths, schedule):
    with simtemu.options(**schedule):
        lines = labelled(ragged_launch(lengths))
    everyone, steps = lengths >= 0, range(8)
    tests = [(lengths > 0) & (lengths >= step) for step in steps]
    works = [lengths > step for step in steps if step != 2]
    masks = {
        "first": [everyone],
        "empty": [everyone],
        "leave": [lengths == 0],
        "loop": tests,
        "skip_test": [lengths > step for step in steps],
        "skip": [lengths > 2],
        "work": works,
        "clip_test": works,
        "clip_high": [mask & (lengths > 4) for mask in works],
        "clip_low": [mask & (lengths <= 4) for mask in works],
        "last": [lengths > 0],
    }
    assert {name: (line.thread_executions, line.warp_executions) for name, line in lines.items()} == {
        name: executions(each) for name, each in masks.items()
    }
    assert {name: line.divergent_branches for name, line in lines.items() if line.divergent_branches} == {
        "empty": divergences([everyone], [lengths == 0]),
        "loop": divergences(tests, [lengths > step for step in steps]),
        "clip_test": divergences(works, [lengths > 4] * len(works)),
    }
    assert lines["first"].filename == __file__


def test_chosen_blocks_keep_their_order_and_lines_cover_all(lengths):
    whole, part = ragged_launch(lengths), ragged_launch(lengths, blocks=[4, 1, 4, 99, 10**30])
    assert (part.covered_blocks.tolist(), part.truncated) == ([4, 1], False)
    np.testing.assert_array_equal(part.per_thread["statements"], whole.per_thread["statements"][[4, 1]])
    assert part.lines == whole.lines
    assert ragged_launch(lengths, blocks=[]).per_thread["loads"].shape == (0, THREADS)
    assert ragged_launch(lengths, blocks=range(5, 10**18)).covered_blocks.tolist() == [5]


@pytest.mark.parametrize(
    ("blocks", "error"),
    [
        (3, errors.InvalidType),
        ("01", errors.InvalidType),
        ([True], errors.InvalidType),
        ([-1], errors.InvalidVal),
    ],
)
def test_bad_blocks_are_refused(blocks, error):
    with pytest.raises(error, match=r"simtemu\.profile"):
        simtemu.profile(blocks=blocks)


def test_an_unknown_counter_names_the_known_ones(lengths):
    with pytest.raises(KeyError, match="statements, loads"):
        ragged_launch(lengths).per_thread["gm_bytes"]


def test_per_thread_counts_are_cut_and_say_so():
    profile = profile_of(run, "if tid == 5:  # @test\n    pass", 2050, 2048, x=np.zeros(1, np.int32))
    (launch,) = profile.launches
    assert launch.truncated
    assert launch.per_thread["statements"].shape == (2048, 2048)
    assert launch.per_thread["statements"][2047, 4:7].tolist() == [2, 3, 2]
    assert labelled(launch)["test"].thread_executions == 2050 * 2048
    assert "cut to 2,048 of 2,050 blocks" in str(profile)


def test_counts_are_of_the_source_as_written():
    body = """
        unused = x[tid]  # @dead
        seven = pl.simt.cast(7, pl.DT_INT32)
        for step in pl.range(3):
            again = x[0] + x[0]  # @invariant
        first = 1; second = 2  # @two
        x[tid] = (  # @long
            x[tid]
            if tid < 4
            else seven
        )
        looked_up = TABLE[tid % 2]
        if False:
            never = 1  # @never
    """
    launch = launch_of(run, body, helpers="TABLE = [3, 4]", x=np.zeros(32, np.int32))
    lines = labelled(launch)
    assert launch.per_thread["loads"].tolist() == [[8] * 4 + [7] * 28]
    assert launch.per_thread["casts"].tolist() == [[1] * 32]
    assert (lines["dead"].gm_transactions, lines["invariant"].gm_transactions) == (1, 6)
    assert lines["two"].warp_executions == 2
    assert (lines["long"].gm_bytes, lines["long"].divergent_branches) == (16 + 128, 1)
    assert "never" not in lines
    assert all(line.warp_executions for line in launch.lines)


def test_barriers_of_every_scope_count():
    body = """
        for step in pl.range(3):
            pl.simt.this_grid().sync()
            pl.simt.syncthreads()
            if tid < 16:
                pl.simt.coalesced_threads().sync()
    """
    with simtemu.options(workers=2):
        launch = launch_of(run, body, 5, 40, x=np.zeros(1, np.int32))
    assert launch.per_thread["barriers"].tolist() == [[9] * 16 + [6] * 24] * 5


FUNCTIONS = """
@pl.vector_function(mode="simt", max_threads=64)
def reads(x):
    value = x[0]  # @read

@pl.vector_function(mode="simt", max_threads=64)
def idles(x):
    pass

@pl.vector_function(mode="simt", max_threads=64)
def unused(x):
    pass
"""


@pytest.mark.parametrize("schedule", FEW_SCHEDULES[::2], ids=str)
def test_functions_are_listed_by_first_use_and_repeats_add_up(schedule):
    body = """
        if x[0] == 1:
            unused[32](x)
        for turn in pl.range(3):
            if turn > 0:
                reads[32](x)
            if pl.get_block_idx() != 2:
                idles[8](x)
        reads[40](x)
    """
    with simtemu.options(**schedule):
        idles, reads = profile_of(run_outer, body, 3, helpers=FUNCTIONS, x=np.zeros(1, np.int32)).launches
    assert (idles.name, reads.name) == ("idles", "reads")
    assert idles.per_thread["statements"].tolist() == [[3] * 8, [3] * 8, [0] * 8]
    assert reads.per_thread["loads"].tolist() == [[3] * 32 + [1] * 8] * 3
    assert labelled(reads)["read"].warp_executions == 3 * (2 + 2)


def test_profiles_nest_and_see_only_their_own_launches(lengths):
    with simtemu.profile() as outer:
        first = ragged_launch(lengths)
        second = ragged_launch(lengths + 1)
    ragged_launch(lengths)
    assert [launch.lines for launch in outer.launches] == [first.lines, second.lines]
    assert first.lines != second.lines


def test_compressing_the_counts_of_later_launches_changes_none(lengths, monkeypatch):
    monkeypatch.setattr("simtemu.tools.profiler.results.UNCOMPRESSED_BYTES", 0)
    with simtemu.profile() as profile:
        ragged_launch(lengths)
        ragged_launch(lengths)
    first, second = (
        {name: counts.tolist() for name, counts in each.per_thread.items()} for each in profile.launches
    )
    assert first == second


def test_counts_before_a_fault_are_kept():
    body = """
        value = x[0]  # @before
        x[tid + 1] = value  # @faults
        value = x[1]  # @after
    """
    with simtemu.profile() as profile, pytest.raises(simtemu.KernelFault):
        run(body, x=np.zeros(32, np.int32))
    (launch,) = profile.launches
    assert list(labelled(launch)) == ["before", "faults"]
    assert [launch.per_thread[name][0, 0] for name in ("statements", "loads", "stores")] == [3, 1, 0]
