"""The scalar cache, the SIMT cache and `dcci`."""

import pytest

from tests.support.pipes import PipeTwins
from tests.support.twins import Twins

ONE_LINE = "cache_line=pl.CacheLine.SINGLE_CACHE_LINE"
THREADS = """
@pl.vector_function(mode="simt", max_threads=1)
def peek(out, column, t):
    t[0, 0] = out[0, column]  {}

@pl.vector_function(mode="simt", max_threads=1)
def poke(out, column):
    out[0, column] = 77  {}
"""

STALE = {
    "an unflushed write, then a load": PipeTwins(
        f"""
        out[0, 17] = 5  # <-
        pl.system.dcci(out, [0, 15 + fixed], {ONE_LINE})
        flag(S, MTE2)
        pl.load(tile(0), out, [0, 0])  # <-
        """,
        says="pl.system.dcci(out)",
    ),
    "an unflushed write, then a thread": PipeTwins(
        """
        t = tile(0)
        out[0, 0] = 5  # <-
        pl.system.dcci(t)
        if fixed:
            pl.system.dcci(x)
        flag(S, V)
        peek[1](out, 0, t)
        """,
        helpers=THREADS.format("# <-", ""),
    ),
    "sync_all flushes nothing": PipeTwins(
        """
        me = pl.get_block_idx()
        out[me, 0] = me + 1  # <-
        if fixed:
            pl.system.dcci(out)
        pl.system.sync_all(core_type=AIV)
        x[me, 0] = out[1 - me, 0]  # <-
        """,
        blocks=2,
    ),
    "a dcci after the barrier is too late": PipeTwins(
        """
        me = pl.get_block_idx()
        if me == 0:
            out[0, 0] = 1  # <-
        if fixed:
            pl.system.dcci(out)
        pl.system.sync_all(core_type=AIV)
        pl.system.dcci(out)
        if me == 1:
            pl.load(tile(0), out, [0, 0])  # <-
        """,
        blocks=2,
    ),
    "an old copy, after a store": PipeTwins(
        """
        a = tile(0, 1, 8)
        pl.expands(a, out[0, 15] + 1)
        pl.system.bar_all()
        pl.store(out, a, [0, 0])  # <-
        pl.system.bar_all()
        if fixed:
            pl.system.dcci(out)
        x[0, 0] = out[0, 1]  # <-
        """,
        says="reads bytes 4:8 of `out` from its cache",
    ),
    "an old copy, after another core's store": PipeTwins(
        """
        me, a = pl.get_block_idx(), group(0, [0], 1, 8).current()
        if me == 0:
            pl.expands(a, 3)
            pl.store(out, a, [0, 0])  # <-
        else:
            x[0, 0] = out[0, 8]
        pl.system.sync_all(core_type=AIV)
        if fixed:
            pl.system.dcci(out)
        if me == 1:
            x[0, 0] = out[0, 0]  # <-
        """,
        blocks=2,
    ),
    "cores write neighbouring elements": PipeTwins(
        "out[0, pl.get_block_idx() * (1 + 15 * fixed)] = 1  # <-", blocks=4, says="64-byte lines of its own"
    ),
    "a dcci does not save neighbouring writes": PipeTwins(
        """
        me = pl.get_block_idx()
        for turn in pl.range(2):
            if turn == me:
                out[0, me] = 1  # <-
                pl.system.dcci(out)
            if fixed:
                pl.system.sync_all(core_type=AIV)
        """,
        blocks=2,
    ),
    "a store beside a dirty element": PipeTwins(
        """
        a = group(0, [0], 1, 8).current()
        out[0, 8] = 1  # <-
        if fixed:
            pl.system.dcci(out)
        pl.expands(a, 2)
        pl.store(out, a, [0, 0])  # <-
        """
    ),
    "a line that becomes dirty later": PipeTwins(
        """
        value = out[0, 8]
        poke[1](out, 0)
        pl.system.bar_all()
        if fixed:
            pl.system.dcci(out)
        out[0, 8] = value + 1  # <-
        """,
        helpers=THREADS.format("", "# <-"),
    ),
    "an old SIMT copy, from an earlier launch": PipeTwins(
        """
        a = group(0, [0], 1, 8).current()
        peek[1](out, 31 + fixed, a)
        pl.expands(a, 2)
        pl.store(out, a, [0, 0])  # <-
        pl.system.bar_all()
        pl.system.dcci(out)
        peek[1](out, 0, a)
        """,
        "warning",
        helpers=THREADS.format("# <-", ""),
        says="SIMT cache",
    ),
}


@pytest.mark.parametrize("name", STALE)
def test_a_stale_read_and_its_twin(name):
    STALE[name].check("stale-read")


def test_an_old_simt_copy_across_a_grid_barrier():
    body = """
    mine, theirs = block * (16 + 16 * fixed), (1 - block) * (16 + 16 * fixed)
    out[mine] = out[mine] + 1  # <-
    pl.simt.this_grid().sync()
    flags[block] = out[theirs]  # <-
    """
    Twins(body, blocks=2, threads=1, severity="warning", checks_pipes=True).check("stale-read")


CLEAN = {
    "lines of its own, with no dcci": PipeTwins(
        """
        me = pl.get_block_idx()
        for i in pl.range(20):
            out[me, i + 1] = out[me, i] + x[0, i]
        """,
        blocks=3,
    ),
    "cores store the same values": PipeTwins("out[0, 0] = 5\nout[0, 1] = 6", blocks=3),
    "each reads back the value that all stored": PipeTwins(
        "out[0, 0] = 5\npl.system.sync_all(core_type=AIV)\nx[pl.get_block_idx(), 0] = out[0, 0]", blocks=2
    ),
    "a first read after an ordered write": PipeTwins(
        """
        a = group(0, [0]).current()
        pl.expands(a, 2)
        pl.store(out, a, [1, 0])
        poke[1](out, 0)
        pl.system.bar_all()
        x[0, 0] = out[1, 0] + out[0, 0]
        x[0, 1] = out[1, 1] + out[0, 1]
        peek[1](out, 0, a)
        """,
        helpers=THREADS.format("", ""),
    ),
    "a write that changes nothing": PipeTwins(
        """
        a = group(0, [0]).current()
        pl.expands(a, out[0, 0])
        pl.system.bar_all()
        pl.store(out, a, [0, 0])
        pl.system.bar_all()
        out[0, 1] = out[0, 0] + 1
        """
    ),
    "threads see their own block's writes": PipeTwins(
        """
        a = tile(0)
        peek[1](out, 0, a)
        poke[1](out, 1)
        pl.system.sync_all(core_type=AIV)
        peek[1](out, 1, a)
        """,
        helpers=THREADS.format("", ""),
    ),
}


@pytest.mark.parametrize("name", CLEAN)
def test_what_must_draw_nothing(name):
    CLEAN[name].check_clean()


def test_the_last_ticket_may_read_only_lines_that_its_block_has_not_read():
    body = """
    mine = out[block + 32 * fixed]
    out[block] = block + 1 + mine  # <-
    pl.simt.threadfence()
    if pl.simt.atomic_add(flags, [0], 1) == 3:
        flags[32] = out[0] + out[1] + out[2] + out[3]  # <-
    """
    Twins(body, blocks=4, threads=1, severity="warning", checks_pipes=True).check("stale-read")


def test_a_race_gets_nothing_more():
    twins = PipeTwins("out[0, 16 * fixed * pl.get_block_idx()] = pl.get_block_idx() + 1  # <-", blocks=2)
    twins.check("race")
