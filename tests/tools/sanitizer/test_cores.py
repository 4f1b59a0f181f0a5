"""Races in GM between the three cores of a block, and between the cores of a grid."""

import numpy as np
import pytest

import simtemu
from tests.support import define, indented
from tests.support.twins import SCHEDULES, lines_of, marked_lines, sanitize_without_pipes

SOURCE = """
Mode, Cores = pl.CrossCoreSyncMode, pl.SyncCoreType

def send(event, mode=Mode.INTRA_BLOCK):
    pl.system.set_cross_core(pipe=pl.PipeType.MTE3, event_id=event, sync_mode=mode)

def wait(event, mode=Mode.INTRA_BLOCK):
    pl.system.wait_cross_core(pipe=pl.PipeType.MTE2, event_id=event, sync_mode=mode)

@pl.vector_function(mode="simt", max_threads=64)
def copy_row(work, target, source):
    tid = pl.simt.linear_thread_idx()
    work[target, tid] = work[source, tid]  {simt_mark}

@pl.jit()
def kernel(work: pl.Tensor[[64, 64], pl.DT_FP16], fixed: pl.DT_INT32):
    with pl.section_cube():
        block = pl.get_block_idx()
        kind = pl.TileType(shape=[16, 64], dtype=pl.DT_FP16, target_memory=pl.MemorySpace.Mat)
        rows = pl.make_tile(kind, addr=0)
{cube}
    with pl.section_vector():
        me, half = pl.get_block_idx(), pl.get_subblock_idx()
        kind = pl.TileType(shape=[1, 64], dtype=pl.DT_FP16)
        row = pl.make_tile_group(type=kind, addrs=0, mutex_ids="auto", depth=1).current()
        pl.expands(row, 1.0)
{vector}
"""


def reports(cube, vector, blocks):
    """For each twin, the race findings in each schedule."""
    mark = "# <-" * ("copy_row" in vector)
    kernel = define(SOURCE.format(cube=indented(cube, 2), vector=indented(vector, 2), simt_mark=mark)).kernel

    def races(fixed, schedule):
        with simtemu.options(timeout=30, **schedule), sanitize_without_pipes() as report:
            kernel[blocks](np.zeros((64, 64), np.float16), fixed)
        return [each for each in report.findings if each.kind == "race"]

    return ([races(fixed, schedule) for schedule in SCHEDULES[1:4]] for fixed in (0, 1))


# The cube's code, the vector cores', the blocks, the severity, and the cores that may be named.
FAULTY = {
    "the cube waits for only one vector core": (
        """
        wait(3, Mode.UNICAST_BLOCK)
        if fixed:
            wait(16 + 3, Mode.UNICAST_BLOCK)
        pl.load(rows, work, [16 * block, 0])  # <-
        """,
        """
        pl.store(work, row, [me // 2 * 16 + half, 0])  # <-
        send(3)
        """,
        (2, "error", {"cube", "vector1"}),
    ),
    "a wait takes the oldest set, however far the sender is ahead": (
        """
        for step in pl.range(40):
            if step == 39:
                pl.load(rows, work, [0, 0])  # <-
            send(0)
        """,
        """
        for step in pl.range(39 + fixed):
            wait(0)
        if half == 1:
            pl.store(work, row, [5, 0])  # <-
        """,
        (1, "error", {"cube", "vector1"}),
    ),
    "flags chain through the cube, to a SIMT function": (
        """
        if fixed:
            wait(1)
        send(2)
        """,
        """
        if half == 0:
            pl.store(work, row, [0, 0])  # <-
        send(1)
        wait(2)
        if half == 1:
            copy_row[64](work, 1, 0)
        """,
        (1, "error", {"vector0", "vector1"}),
    ),
    "a barrier of the vector cores leaves out the cube": (
        """
        if fixed:
            wait(0)
        pl.load(rows, work, [0, 0])  # <-
        """,
        """
        pl.store(work, row, [me, 0])  # <-
        pl.system.sync_all(core_type=Cores.AIV_ONLY)
        pl.load(row, work, [(me + 3) % 6, 0])
        send(0)
        """,
        (3, "error", {"cube", "vector0", "vector1"}),
    ),
    "a barrier of all cores": (
        """
        if fixed:
            pl.system.sync_all()
        pl.load(rows, work, [0, 0])  # <-
        """,
        """
        pl.store(work, row, [me, 0])  # <-
        if fixed:
            pl.system.sync_all()
        """,
        (3, "error", {"cube", "vector0", "vector1"}),
    ),
    "a flag of the grid does not cover what follows its set": (
        "pass",
        """
        if fixed == 0:
            send(4, Mode.INTER_BLOCK)
        pl.store(work, row, [me, 0])  # <-
        if fixed:
            send(4, Mode.INTER_BLOCK)
        wait(4, Mode.INTER_BLOCK)
        pl.load(row, work, [(me + 3) % 6, 0])  # <-
        """,
        (3, "error", {"vector0", "vector1"}),
    ),
    "both vector cores update a row in place": (
        "pass",
        """
        for step in pl.range(3):
            pl.load(row, work, [me if fixed else me // 2, 0])  # <-
            pl.add(row, row, 1.0)
            pl.store(work, row, [me if fixed else me // 2, 0])  # <-
        """,
        (2, "warning", {"vector0", "vector1"}),
    ),
    "each vector core reads the other's row": (
        "pass",
        """
        pl.store(work, row, [me, 0])  # <-
        if fixed:
            send(0, Mode.INTER_SUBBLOCK)
            wait(0, Mode.INTER_SUBBLOCK)
        pl.load(row, work, [me + 1 - 2 * half, 0])  # <-
        """,
        (2, "error", {"vector0", "vector1"}),
    ),
    "the vector cores store different values to one row": (
        "pass",
        """
        if half == 1 and fixed == 0:
            pl.expands(row, 2.0)
        pl.store(work, row, [me // 2, 0])  # <-
        """,
        (2, "error", {"vector0", "vector1"}),
    ),
}


@pytest.mark.parametrize("name", FAULTY)
def test_a_race_between_cores_is_found_and_its_twin_is_clean(name):
    cube, vector, (blocks, severity, cores) = FAULTY[name]
    faulty, correct = reports(cube, vector, blocks)
    for findings in faulty:
        assert {each.severity for each in findings} == {severity}
        assert set().union(*map(lines_of, findings)) == marked_lines(findings[0].filename)
        for each in findings:
            assert {each.core, each.other.core} <= cores and each.block < blocks
            assert f"core {each.core} of block {each.block}" in each.message
    assert correct == [[]] * 3
