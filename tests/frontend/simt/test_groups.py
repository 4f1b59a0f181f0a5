"""Cooperative groups."""

from typing import NamedTuple

import numpy as np
import pytest

import simtemu
from simtemu import errors
from tests.support import assert_fault, assert_points_at_mark, run, run_outer, simt_kernel
from tests.support.schedules import SCHEDULES, under_each_schedule
from tests.support.snippets import assert_refused, assert_values

BLOCK = "pl.simt.this_thread_block()"


def test_the_block_and_the_grid():
    facts = ["block.thread_rank()", "block.size()", "grid.thread_rank()", "grid.size()", "grid.num_blocks()"]
    facts += ["grid.block_rank()", "grid.is_valid()"]
    dim3s = [
        "block.thread_index",
        "block.group_index",
        "block.group_dim",
        "grid.block_index",
        "grid.group_dim",
    ]
    facts += [f"{method}().{axis}" for method in dim3s for axis in "xyz"]
    lines = [f"block: pl.simt.ThreadBlock = {BLOCK}", "grid: pl.simt.GridGroup = pl.simt.this_grid()"]
    lines += [
        "b = pl.simt.block_idx()",
        *(f"out[b.z, b.y, b.x, tid, {k}] = {fact}" for k, fact in enumerate(facts)),
    ]
    out = np.zeros((4, 3, 2, 42, len(facts)), np.int64)
    run("\n".join(lines), (2, 3, 4), (7, 2, 3), out=out)
    for rank, b in enumerate(np.ndindex(4, 3, 2)):
        for tid, t in enumerate(np.ndindex(3, 2, 7)):
            counts = [tid, 42, rank * 42 + tid, 24 * 42, 24, rank, 1]
            assert out[b][tid].tolist() == [*counts, *t[::-1], *b[::-1], 7, 2, 3, *b[::-1], 2, 3, 4]


def test_dim3_values_merge():
    assert_values(
        {
            """
            if tid < 9:
                d = pl.simt.thread_idx()
            else:
                d = pl.simt.block_dim()
            d.x == tid or tid >= 9 and d.x == 32
            """: True
        }
    )


class Group(NamedTuple):
    members: list
    meta_rank: int
    meta_size: int


def tile_of(thread, size, parent_size):
    start = thread - thread % size
    return Group(list(range(start, start + size)), thread % parent_size // size, parent_size // size)


def coalesced(thread, active):
    return Group([other for other in range(64) if other // 32 == thread // 32 and active[other]], 0, 1)


def side_of(group, thread, choice):
    members = [other for other in group.members if bool(choice[other]) == bool(choice[thread])]
    return Group(members, int(bool(choice[thread])), 2) if members != group.members else Group(members, 0, 1)


METHODS = [
    "thread_rank()",
    "size()",
    "meta_group_rank()",
    "meta_group_size()",
    "shfl(x, step)",
    "shfl(x, 37)",
]
METHODS += ["shfl_up(x, step)", "shfl_down(x, step)", "shfl_down(x, 1)", "shfl_up(x, 2**32 - 1)"]
METHODS += ["ballot(vote)", "any(vote)", "all(vote)"]


def answers(group, thread, step, votes):
    members, rank = group.members, group.members.index(thread)

    def neighbour(offset):
        return members[rank + offset] if 0 <= rank + offset < len(members) else thread

    sources = [
        members[step % len(members)],
        members[37 % len(members)],
        *map(neighbour, (-step, step, 1)),
        thread,
    ]
    cast = [bool(votes[member]) for member in members]
    ballot = sum(vote << place for place, vote in enumerate(cast))
    return [
        rank,
        len(members),
        *group[1:],
        *(100 + source for source in sources),
        ballot,
        any(cast),
        all(cast),
    ]


# How to make the group, whether only the `active` threads do, and its model.
GROUPS = {
    "tile of 32": (
        f"pl.simt.tiled_partition({BLOCK}, 32)",
        False,
        lambda t, active, choice: tile_of(t, 32, 64),
    ),
    "tile of 1": (f"pl.simt.tiled_partition({BLOCK}, 1)", False, lambda t, active, choice: tile_of(t, 1, 64)),
    "tile of a tile": (
        f"pl.simt.tiled_partition(pl.simt.tiled_partition({BLOCK}, 16), 4)",
        False,
        lambda t, active, choice: tile_of(t, 4, 16),
    ),
    "run-time tile": (
        f"pl.simt.tiled_partition({BLOCK}, eight)",
        False,
        lambda t, active, choice: tile_of(t, 8, 64),
    ),
    "coalesced": ("pl.simt.coalesced_threads()", True, lambda t, active, choice: coalesced(t, active)),
    "split tile": (
        f"pl.simt.binary_partition(pl.simt.tiled_partition({BLOCK}, 4), choice[tid])",
        False,
        lambda t, active, choice: side_of(tile_of(t, 4, 64), t, choice),
    ),
    "split coalesced": (
        "pl.simt.binary_partition(pl.simt.coalesced_threads(), choice[tid] != 0)",
        True,
        lambda t, active, choice: side_of(coalesced(t, active), t, choice),
    ),
}


@pytest.mark.parametrize("kind", GROUPS)
def test_the_methods_of_groups_within_a_warp(kind):
    factory, divergent, model = GROUPS[kind]
    lines = [f"group = {factory}", "x, step, vote = tid + 100, steps[tid], votes[tid]", "group.sync()"]
    lines += [f"out[tid, {k}] = group.{method}" for k, method in enumerate(METHODS)]
    random, kernel = np.random.default_rng(0), None
    for density in (0.1, 0.5, 0.9, 1.0):
        active, choice, votes = random.random((3, 64)) < density
        active |= not divergent
        steps, out = random.choice(np.uint8([0, 1, 2, 3, 7, 33]), 64), np.zeros((64, len(METHODS)), np.int64)
        arguments = {"active": active, "choice": choice * 2**40, "votes": votes * -(2**32), "steps": steps}
        arguments |= {"eight": np.int16(8), "out": out}
        kernel = kernel or simt_kernel(f"if active[tid]:\n    {'; '.join(lines)}", **arguments)
        kernel[1, (8, 8)](**arguments)
        for thread in np.flatnonzero(active).tolist():
            assert out[thread].tolist() == answers(
                model(thread, active, choice), thread, int(steps[thread]), votes
            )


def test_membership_is_fixed_when_a_group_is_made():
    tile = f"tile = pl.simt.tiled_partition({BLOCK}, 8)\n"
    assert_values(
        {
            "all_32 = pl.simt.coalesced_threads()\nn = u32(32)\nif tid < 3:\n    n = all_32.size()\nn": 32,
            tile + "n = u32(0x55)\nif tid % 2 == 0:\n    n = tile.ballot(True)\nn": 0x55,
            tile + "n = i32(0)\nif tid % 2 == 0:\n    n = tile.all(True)\nn": 0,
            f"n = u32(8)\nif tid == 3:\n    n = pl.simt.tiled_partition({BLOCK}, 8).size()\nn": 8,
            tile + "pl.simt.tiled_partition(tile, 8).meta_group_size()": 1,
            tile + "tile.shfl_xor(tid, 5) == tid ^ 5": True,
            tile + "tile.shfl_xor(tid, u64(8)) == tid & ~8": True,
            tile + "tile.shfl(f16(1.5), 3)": 1.5,
            tile + "rank_in(tile) == tid % 8": True,
            tile
            + "half = pl.simt.binary_partition(tile, tid % 8 < 6)\n"
            + "pl.simt.binary_partition(half, tid % 2).size() == (3 if tid % 8 < 6 else 1)": True,
        },
        helpers="def rank_in(group: pl.simt.ThreadBlockTile):\n    return group.thread_rank()",
    )


def test_members_see_each_others_stores_after_sync():
    body = f"""
    tile = pl.simt.tiled_partition({BLOCK}, 8)
    if tile.meta_group_rank() % 2 == 1:
        x[tid] = tid
        tile.sync()
        out[tid] = x[tid ^ 7]
    else:
        rest = pl.simt.coalesced_threads()
        x[tid] = rest.thread_rank()
        rest.sync()
        out[tid] = x[tid ^ 16]
    """
    out = np.zeros(64, np.int64)
    run(body, block=64, x=np.zeros(64, np.int64), out=out)
    assert out.tolist() == [t ^ 7 if t & 8 else t % 8 + (0 if t & 16 else 8) for t in range(64)]


@pytest.mark.parametrize("grid", [1, (2, 3), 64])
def test_a_grid_barrier_in_a_callee_in_a_loop(grid):
    helpers = """
    @pl.vector_function(mode="simt")
    def total_of_all(sums, round, value):
        pl.simt.atomic_add(sums, [round], value)
        pl.simt.this_grid().sync()
        return pl.simt.atomic_add(sums, [round], 0)
    """
    body = """
    value = 1
    for round in pl.range(3):
        value = total_of_all(sums, round, value)
        pl.simt.syncthreads()
    out[pl.simt.this_grid().thread_rank()] = value
    """
    threads = int(np.prod(grid)) * 40
    arrays = {"sums": np.zeros(3, np.int64), "out": np.zeros(64 * 40, np.int64)}
    for after in under_each_schedule(simt_kernel(body, helpers=helpers, **arrays)[grid, 40], **arrays):
        assert set(after["out"][:threads]) == {threads**3}


def test_a_grid_barrier_needs_a_core_for_every_block():
    kernel = simt_kernel("pl.simt.this_grid().sync()")
    with pytest.raises(errors.RuntimeFailure):
        kernel[65, 32]()
    with simtemu.options(vector_cores=65):
        kernel[65, 32]()


@pytest.mark.parametrize("test", ["pl.simt.block_idx().x != 2", "pl.simt.block_idx().x != 2 or tid < 40"])
def test_a_grid_barrier_that_some_miss_is_a_fault(test):
    kernel = simt_kernel(f"if {test}:\n    pl.simt.this_grid().sync()  # <-")
    for schedule in SCHEDULES:
        with simtemu.options(timeout=30, **schedule), pytest.raises(simtemu.KernelFault) as caught:
            kernel[4, 64]()
        assert_fault(caught, "barrier-divergence", block=2, thread=40 if "tid" in test else 0)


def test_a_fault_ends_blocks_that_wait_for_the_faulting_one():
    x = np.zeros(3, np.int32)
    for wait in ("pl.simt.this_grid().sync()", "while pl.simt.atomic_add(x, [0], 0) < 128:\n    pass"):
        kernel = simt_kernel(f"pl.simt.atomic_add(x, [pl.simt.block_idx().x // 3 * 9], 1)  # <-\n{wait}", x=x)
        for schedule in SCHEDULES:
            with simtemu.options(timeout=30, **schedule), pytest.raises(simtemu.KernelFault) as caught:
                kernel[4, 32](x.copy())
            assert_fault(caught, "out-of-bounds", block=3, thread=0)


def test_an_outer_kernel_has_no_grid_group():
    helpers = (
        '@pl.vector_function(mode="simt", max_threads=32)\ndef entry():\n    grid = pl.simt.this_grid()  # <-'
    )
    with pytest.raises(errors.InvalidOperation) as caught:
        run_outer("entry[32]()", helpers=helpers)
    assert_points_at_mark(caught.value)


@pytest.mark.parametrize(
    ("parent", "sizes"),
    [
        (BLOCK, [3] * 48),
        (BLOCK, [0] * 48),
        (BLOCK, [32] * 48),
        (BLOCK, [4, 8] * 24),
        (f"pl.simt.tiled_partition({BLOCK}, 4)", [8] * 48),
    ],
    ids=["not a power of two", "zero", "does not divide", "not uniform", "larger than the parent"],
)
def test_a_bad_run_time_tile_size_is_a_fault(parent, sizes):
    with pytest.raises(simtemu.KernelFault) as caught:
        run(
            f"out[tid] = pl.simt.tiled_partition({parent}, sizes[tid]).size()",
            block=48,
            sizes=np.int32(sizes),
            out=np.zeros(48, np.uint32),
        )
    assert caught.value.kind == "invalid-operand"


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("pl.simt.tiled_partition(block, 3)", errors.InvalidVal),
        ("pl.simt.tiled_partition(block, 64)", errors.InvalidVal),
        ("pl.simt.tiled_partition(active, 4)", errors.InvalidType),
        ("pl.simt.tiled_partition(pl.simt.this_grid(), 4)", errors.InvalidType),
        ("pl.simt.tiled_partition(tid, 4)", errors.InvalidType),
        ("pl.simt.binary_partition(block, True)", errors.InvalidType),
        ("pl.simt.tiled_partition(block, size=4)", errors.InvalidArgument),
        ("active.shfl(tid, src_rank=0)", errors.InvalidArgument),
        ("active.shfl_xor(tid, 1)", errors.NotSupported),
        ("block.shfl(tid, 0)", errors.NotSupported),
        ("block.meta_group_rank()", errors.NotSupported),
        ("active.shfl(i8(1), 0)", errors.PyptoProError),
        ("active.ballot(f32(1))", errors.PyptoProError),
        ("active.sync()", errors.PyptoProError),
        ("takes(block)", errors.InvalidVal),
    ],
)
def test_bad_uses(statement, error):
    snippet = f"block, active = {BLOCK}, pl.simt.coalesced_threads()\nx = {statement}"
    assert_refused(error, snippet, '@pl.vector_function(mode="simt")\ndef takes(group):\n    return 1')


def test_a_group_cannot_be_returned():
    helpers = f'@pl.vector_function(mode="simt")\ndef gives():\n    return {BLOCK}  # <-'
    assert_refused(errors.InvalidVal, "x = gives()", helpers)
