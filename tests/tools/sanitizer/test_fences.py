"""A store, a fence and an atomic come before whatever follows a later atomic on that element."""

import numpy as np
import pytest

import simtemu
from tests.support import simt_kernel
from tests.support.twins import Twins


def ticket(publish, last="out[0] = grid[0, 0] + grid[1, 0] + grid[2, 0] + grid[3, 0]  # <-"):
    """Thread 0 of each block takes a ticket, and the holder of the last one resets the counter."""
    return Twins(
        f"""{publish}
        if tid == 0:
            if pl.simt.atomic_add(flags, [0], 1) == 3:
                {last}
                if fixed:
                    flags[0] = 0
        """,
        blocks=4,
    )


FAULTY = {
    "no fence": ticket("""
        if tid == 0:
            grid[block, 0] = 1  # <-
            if fixed:
                pl.simt.threadfence()"""),
    "the fence comes before the store": ticket("""
        pl.simt.threadfence()
        if tid == 0:
            grid[block, 0] = 1  # <-
        if fixed:
            pl.simt.threadfence()"""),
    "the fence is only for the block": ticket("""
        if tid == 0:
            grid[block, 0] = 1  # <-
            pl.simt.threadfence_block()
            if fixed:
                pl.simt.threadfence()"""),
    "every thread fences, but the ticket does not wait for them": ticket("""
        grid[block, 63 - tid] = 1  # <-
        pl.simt.threadfence()
        if fixed:
            pl.simt.syncthreads()"""),
    "every thread fences, but one stores after that": ticket("""
        grid[block, 64 + tid] = 1
        if tid != 50 or fixed == 0:
            pl.simt.threadfence()
        if tid == 50:
            grid[block, 0] = 1  # <-
            if fixed:
                pl.simt.threadfence()
        pl.simt.syncthreads()"""),
    "one thread fences, but does not wait for the others": ticket("""
        grid[block, 63 - tid] = 1  # <-
        if fixed:
            pl.simt.syncthreads()
        if tid == 0:
            pl.simt.threadfence()"""),
    "the last block does not wait for its ticket": Twins(
        """
        if tid == 0:
            grid[block, 0] = 1  # <-
            pl.simt.threadfence()
            pl.simt.atomic_add(flags, [0], 1)
            while pl.simt.atomic_or(flags, [0], 0) < 4:
                pass
        if fixed:
            pl.simt.syncthreads()
        if tid == 40:
            out[block] = grid[(block + 1) % 4, 0]  # <-
        """,
        blocks=4,
    ),
    "one of many readers has no fence": Twins(
        """
        if tid == 0:
            grid[0, block] = out[0]  # <-
            if block % 4 != 2 or fixed == 1:
                pl.simt.threadfence()
            if pl.simt.atomic_add(flags, [0], 1) == 11:
                out[0] = 1  # <-
        """,
        blocks=12,
    ),
    "the reader waits on another element": Twins(
        """
        if tid == 0 and block == 1:
            pl.simt.atomic_add(flags, [1], 1)
            out[0] = 1  # <-
            pl.simt.threadfence()
            pl.simt.atomic_add(flags, [0], 1)
        if tid == 0 and block == 0:
            while pl.simt.atomic_or(flags, [1 - fixed], 0) == 0:
                pass
            out[1] = out[0]  # <-
        """,
        blocks=2,
    ),
    "a lock without a fence": Twins(
        """
        if tid % 32 == 0:
            while pl.simt.atomic_cas(flags, [0], 0, 1) != 0:
                pass
            out[0] += 1  # <-
            if fixed:
                pl.simt.threadfence()
            pl.simt.atomic_exch(flags, [0], 0)
        """,
        blocks=3,
    ),
    "a flag in a tile": Twins(
        """
        if tid == 32:
            tile[0, 0] = 5  # <-
            if fixed:
                pl.simt.threadfence_block()
            pl.simt.atomic_exch(tile, [1, 0], 1)
        if tid == 0:
            while pl.simt.atomic_or(tile, [1, 0], 0) == 0:
                pass
            out[block] = tile[0, 0]  # <-
        """,
        outer="pl.expands(tile, 0)\nLAUNCH",
        blocks=2,
    ),
    "a link of a chain of blocks is missing": Twins(
        """
        if tid == 0:
            if block > 0:
                while pl.simt.atomic_or(flags, [block - 1], 0) == 0:
                    pass
            out[block] = block + 1  # <-
            if block != 2 or fixed == 1:
                pl.simt.threadfence()
            pl.simt.atomic_exch(flags, [block], 1)
            if block == 7:
                for earlier in pl.range(7):
                    grid[0, 0] += out[earlier]  # <-
        """,
        blocks=8,
    ),
    "the counter is cleared by one of its users": Twins(
        """
        if tid == 0 and block == 0:
            flags[0] = 0  # <-
        if fixed:
            pl.simt.this_grid().sync()
        if tid == 0:
            pl.simt.threadfence()
            pl.simt.atomic_add(flags, [0], 1)  # <-
        """,
        blocks=3,
    ),
}


@pytest.mark.parametrize("name", FAULTY)
def test_a_broken_chain_is_a_race_and_its_twin_is_clean(name):
    FAULTY[name].check("race")


@pytest.fixture(scope="module")
def everyone_takes_a_ticket():
    """Launches a kernel in which all threads but one fence, and gives its findings."""
    threads = 64 * 256
    out, flags = np.zeros(threads + 1, np.int32), np.zeros(1, np.int32)
    body = f"""
    me = pl.simt.block_idx().x * 256 + tid
    out[me] = 1
    if me != careless:
        pl.simt.threadfence()
    if pl.simt.atomic_add(flags, [0], 1) == {threads - 1}:
        for other in pl.range({threads}):
            out[{threads}] += out[other]
    """
    kernel = simt_kernel(body, out=out, flags=flags, careless=np.int32(0))

    def launch(careless):
        out[:], flags[:] = 0, 0
        with simtemu.sanitize() as report:
            kernel[64, 256](out, flags, careless)
        assert out[-1] == threads
        return report.findings

    return launch


def test_one_careless_thread_is_found_among_thousands(everyone_takes_a_ticket):
    assert everyone_takes_a_ticket(-1) == []
    (finding,) = everyone_takes_a_ticket(5 * 256 + 77)
    assert (finding.other.block, finding.other.thread, finding.count) == (5, 77, 1)


@pytest.mark.parametrize(("limit", "value"), [("workspace.CLOCK_SPACE", 1 << 16), ("layout.EPOCH_BITS", 25)])
def test_running_out_of_room_is_told_and_raises_no_false_alarm(
    everyone_takes_a_ticket, monkeypatch, limit, value
):
    monkeypatch.setattr(f"simtemu.tools.sanitizer.{limit}", value)
    with pytest.warns(RuntimeWarning, match="stopped looking for races"):
        assert everyone_takes_a_ticket(-1) == []


def test_order_is_followed_through_a_chain_of_a_quarter_of_a_million_flags():
    """The last thread reads every element, so it needs the whole chain. One thread may break it."""
    blocks, threads = 1024, 256
    flags, out = np.zeros((2, blocks * threads), np.int32)
    body = f"""
    me = pl.simt.block_idx().x * {threads} + tid
    if me >= {threads}:
        while pl.simt.atomic_or(flags, [me - {threads}], 0) == 0:
            pass
    out[me] = 1
    if me != careless:
        pl.simt.threadfence()
    pl.simt.atomic_exch(flags, [me], 1)
    if pl.simt.block_idx().x == {blocks - 1}:
        for other in pl.range(tid, me, {threads}):
            out[me] += out[other]
    """
    kernel = simt_kernel(body, flags=flags, out=out, careless=np.int32(0))
    for careless, culprits in ((-1, []), (300 * threads + 9, [(300, 9, 1)])):
        flags[:] = 0
        with simtemu.sanitize() as report:
            kernel[blocks, threads](flags, out, careless)
        assert [(each.other.block, each.other.thread, each.count) for each in report.findings] == culprits


def test_locks_on_buckets_order_only_their_own_holders():
    Twins(
        """
        for turn in pl.range(8):
            bucket = (block * 7 + tid * 3 + turn) % 61
            is_waiting = True
            while is_waiting:
                if pl.simt.atomic_cas(flags, [bucket], 0, 1) == 0:
                    out[bucket] += 1  # <-
                    if block != 11 or tid != 5 or turn != 7 or fixed == 1:
                        pl.simt.threadfence()
                    pl.simt.atomic_exch(flags, [bucket], 0)
                    is_waiting = False
            pl.simt.syncthreads()
        """,
        blocks=24,
    ).check("race")
