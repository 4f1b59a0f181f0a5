"""Loops that wait or retry: the read that seeds a swap, and barriers that do not fit on the chip."""

import numpy as np
import pytest

import simtemu
from tests.support import is_marked, simt_kernel
from tests.support.twins import Twins

SEEDED = {
    "before the loop": """
        old = pl.simt.atomic_or(out, [0], 0) if fixed else out[0]  # <-
        while True:
            assumed = old
            old = pl.simt.atomic_cas(out, [0], assumed, assumed + x[tid])  # <-
            if old == assumed:
                break
        grid[block, tid] = old
        """,
    "in each iteration": """
        is_done = False
        while not is_done:
            old = pl.simt.atomic_or(out, [0], 0) if fixed else out[0]  # <-
            is_done = pl.simt.atomic_cas(out, [0], old, old + x[0]) == old  # <-
        """,
}
NOT_SEEDS = {
    "the value is stored too": """
        first = out[0]
        old = first
        while pl.simt.atomic_cas(out, [0], old, old + x[0]) != old:
            old = pl.simt.atomic_or(out, [0], 0)
        grid[block, tid] = first
        """,
    "nothing retries": """
        for turn in pl.range(2):
            old = out[0]
            pl.simt.atomic_cas(out, [0], old, old + x[0])
        """,
    "the other party is a plain store": """
        if tid == 63:
            out[0] = 1
        old = out[0]
        while tid == 0 and block == 5:
            if pl.simt.atomic_cas(out, [0], old, old + x[0]) == old:
                break
        """,
}


@pytest.mark.parametrize("name", SEEDED)
def test_a_read_that_seeds_a_retry_loop_is_a_warning(name):
    faulty, correct = Twins(SEEDED[name], blocks=2).reports(0, 1)
    for report in faulty:
        assert {(each.kind, each.severity) for each in report.findings} == {("race", "warning")}, report
        assert "only seeds" in str(report)
    assert [report.findings for report in correct] == [[]] * len(correct)


@pytest.mark.parametrize("name", NOT_SEEDS)
def test_other_reads_beside_a_swap_are_errors(name):
    ((report,),) = Twins(NOT_SEEDS[name]).reports(0, schedules=[{}])
    assert report.findings[0].severity == "error" and "only seeds" not in str(report)


def launcher(body):
    arrays = {"flags": np.zeros(256, np.int32), "out": np.zeros(256, np.int32), "count": np.int32(0)}
    kernel = simt_kernel(f"\n    block = pl.simt.block_idx().x{body}", **arrays)

    def launch(blocks, count=0, **options):
        with simtemu.options(timeout=30, **options), simtemu.sanitize() as report:
            kernel[blocks, 64](np.zeros(256, np.int32), np.zeros(256, np.int32), count or blocks)
        return report.findings

    return launch


def test_a_hand_made_barrier_must_fit_on_the_chip():
    launch = launcher("""
    if tid == 0:
        pl.simt.atomic_add(flags, [block // count], 1)
        while pl.simt.atomic_or(flags, [block // count], 0) < count:  # <-
            pass
    pl.simt.syncthreads()
    """)
    for blocks, options in ((65, {}), (200, {}), (9, {"vector_cores": 8})):
        (finding,) = launch(blocks, **options)
        assert (finding.kind, finding.severity, finding.thread) == ("sync-misuse", "warning", 0)
        assert is_marked(finding.filename, finding.line)
    assert launch(64) == launch(192, count=64) == launch(100, vector_cores=100) == []
    assert launch(192, count=64, schedule_seed=1) == []


FINISH_ON_ANY_CHIP = {
    "each waits for the block before": """
    if tid == 0:
        while block > 0 and pl.simt.atomic_or(flags, [max(block, 1) - 1], 0) == 0:
            pass
        pl.simt.atomic_exch(flags, [block], 1)
    """,
    "a long queue of work": """
    while tid == 0:
        item = pl.simt.atomic_add(flags, [0], 1)
        if item > 100_000:
            break
    """,
    "all wait for the last that fits, which works for long": """
    while tid == 0 and block == 3:
        if pl.simt.atomic_add(flags, [0], 1) > 10_000:
            pl.simt.atomic_exch(flags, [1], 1)
            break
    while pl.simt.atomic_or(flags, [1], 0) == 0:
        pass
    """,
}


@pytest.mark.parametrize("name", FINISH_ON_ANY_CHIP)
def test_blocks_that_only_overlap_draw_nothing(name):
    assert launcher(FINISH_ON_ANY_CHIP[name])(200, vector_cores=4) == []
