"""Conflicts between the pipes of a vector core, and inside a register function."""

import re

import numpy as np
import pytest

import simtemu
from tests.support.pipes import PipeTwins, tensors

THREADS = """
@pl.vector_function(mode="simt", max_threads=64)
def spread(t, out):
    i = pl.simt.linear_thread_idx()
    out[0, i] = t[0, i * 5 % 64]  {}
"""
REGISTERS = """
@pl.vector_function
def double(source, target, count):
    mask = vf.update_mask(count, dtype=pl.DT_INT32)
    value = vf.load_align(source, 0)  {}
    vf.store_align(target, vf.add(value, value, mask), mask, 0)  {}
"""

HAZARDS = {
    "a load, then its use": PipeTwins(
        """
        a, b = tile(0), tile(256)
        pl.load(a, x, [0, 0])  # <-
        if fixed:
            flag(MTE2, V)
        pl.add(b, a, 1)  # <-
        """,
        says="V reads bytes 0:256 of `a` while MTE2 may still be writing them",
    ),
    "a result, then its store": PipeTwins(
        """
        a = tile(0)
        pl.expands(a, 3)  # <-
        flag(MTE2, MTE3)
        if fixed:
            flag(V, MTE3)
        pl.store(out, a, [0, 0])  # <-
        """,
        says="sync_dst(set_pipe=pl.PipeType.V, wait_pipe=pl.PipeType.MTE3, event_id=1)",
    ),
    "the next load, over a tile in use": PipeTwins(
        """
        a = tile(0)
        for row in pl.range(3):
            pl.load(a, x, [row, 0])  # <-
            flag(MTE2, MTE3)
            pl.store(out, a, [row, 0])  # <-
            if fixed:
                flag(MTE3, MTE2)
        """,
        says="MTE3 may still be reading",
    ),
    "a set covers nothing after it": PipeTwins(
        """
        a = tile(0)
        if not fixed:
            pl.system.sync_src(set_pipe=MTE2, wait_pipe=S, event_id=0)
        pl.load(a, x, [0, 0])  # <-
        if fixed:
            pl.system.sync_src(set_pipe=MTE2, wait_pipe=S, event_id=0)
        pl.system.sync_dst(set_pipe=MTE2, wait_pipe=S, event_id=0)
        out[0, 0] = a[0, 5]  # <-
        """,
        says="bytes 20:24",
    ),
    "a tile without ids, at the address of a slot": PipeTwins(
        """
        slot, bare = group(0, [0]).current(), tile(0)
        pl.load(slot, x, [0, 0])  # <-
        if fixed:
            pl.system.bar_all()
        pl.store(out, bare, [0, 0])  # <-
        """,
        says="`bare` has no mutex ids",
    ),
    "slots that overlap, with different ids": PipeTwins(
        """
        low, high = group(0, [0]).current(), group(224, [1]).current()
        pl.load(low, x, [0, 0])  # <-
        if fixed:
            flag(MTE2, V)
        pl.expands(high, 7)  # <-
        """,
        says="`high` and `low` overlap, but have different mutex ids (1, and 0)",
    ),
    "auto_mutex is off": PipeTwins(
        """
        a = group(0, [0]).current()
        pl.system.mutex_lock(pipe=MTE2, mutex_id=4)
        pl.load(a, x, [0, 0])  # <-
        pl.system.mutex_unlock(pipe=MTE2, mutex_id=4)
        pl.system.mutex_lock(pipe=MTE3, mutex_id=5 - fixed)
        pl.store(out, a, [0, 0])  # <-
        pl.system.mutex_unlock(pipe=MTE3, mutex_id=5 - fixed)
        """,
        options="auto_mutex=False",
        says="auto_mutex=False",
    ),
    "a dependence through GM": PipeTwins(
        """
        a, b = group(0, [0]).current(), group(256, [1]).current()
        pl.expands(a, 1)
        pl.store(out, a, [2, 0])  # <-
        if fixed:
            flag(MTE3, MTE2)
        pl.load(b, out, [2, 0])  # <-
        """,
        says="bytes 512:768 of `out`",
    ),
    "a tmp is written": PipeTwins(
        """
        a, tmp, total = tile(0, 8), tile(2048, 8), tile(4096, 8, 1)
        pl.expands(a, 1)
        pl.expands(tmp, 2)
        flag(V, MTE3)
        pl.store(out, tmp, [0, 0])  # <-
        if fixed:
            flag(MTE3, V)
        pl.sum(total, a, tmp)  # <-
        """
    ),
    "a thread reads a tile": PipeTwins(
        """
        a = tile(0)
        pl.load(a, x, [0, 0])  # <-
        if fixed:
            flag(MTE2, V)
        spread[64](a, out)
        """,
        helpers=THREADS.format("# <-"),
        says="before the call of `spread`",
    ),
    "a thread writes GM": PipeTwins(
        """
        a, b = group(0, [0]).current(), group(256, [1]).current()
        pl.load(a, x, [0, 0])
        spread[64](a, out)
        if fixed:
            flag(V, MTE2)
        pl.load(b, out, [0, 0])  # <-
        """,
        helpers=THREADS.format("# <-"),
    ),
    "a register load": PipeTwins(
        """
        a, b = tile(0), tile(256)
        pl.load(a, x, [0, 0])  # <-
        if fixed:
            flag(MTE2, V)
        double(a, b, 64)
        """,
        helpers=REGISTERS.format("# <-", ""),
    ),
    "only the active lanes of a register store": PipeTwins(
        """
        a, b = tile(0), tile(256)
        pl.expands(a, 9)
        pl.load(b[:, 40:], x, [0, 0])  # <-
        double(a, b, 41 - fixed)
        """,
        helpers=REGISTERS.format("", "# <-"),
        says="bytes 160:164",
    ),
    "a load over bytes that threads touched": PipeTwins(
        """
        a = tile(0, 8)
        pl.expands(a, 1)
        pl.system.bar_all()
        sparse[64](a, out)
        if fixed:
            pl.load(a[4:, :56], x, [0, 0])
        else:
            pl.load(a[4:, :64], x, [0, 0])  # <-
        """,
        helpers="""
        @pl.vector_function(mode="simt", max_threads=64)
        def sparse(t, out):
            i = pl.simt.linear_thread_idx()
            for row in pl.range(8):
                if i >= 56:
                    out[row, i] = t[row, i]  # <-
                out[row + 8, i] = t[row // 2, i * 5 % 64] + t[row // 2, 0]
        """,
        says="bytes 224:1024",
    ),
    "a store of bytes that a register loop wrote": PipeTwins(
        """
        a = tile(0, 8)
        pl.expands(a, 1)
        pl.system.bar_all()
        heads(a, 9 - fixed)
        pl.store(out, a[1:, 8:], [0, 0])  # <-
        """,
        helpers="""
        @pl.vector_function
        def heads(a, count):
            mask = vf.update_mask(count, dtype=pl.DT_INT32)
            for row in pl.range(8):
                vf.store_align(a, vf.load_align(a, 64 * row), mask, 64 * row)  # <-
        """,
    ),
    "no mem_bar between two passes": PipeTwins(
        "a = tile(0, 8)\npasses(a, fixed)",
        "warning",
        helpers="""
        @pl.vector_function
        def passes(a, fixed):
            mask = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=pl.DT_INT32)
            total = vf.full(1, mask, dtype=pl.DT_INT32)
            for row in pl.range(8):
                vf.store_align(a, total, mask, 64 * row)  # <-
            for i in pl.range(fixed):
                vf.mem_bar(mode=pl.MemBarMode.VV_ALL)
            for row in pl.range(3, 8):
                total = vf.add(total, vf.load_align(a, 64 * row), mask)  # <-
        """,
    ),
    "two stores to the same bytes": PipeTwins(
        """
        a = group(0, [0, 1])
        pl.load(a.next(), x, [0, 0])
        pl.load(a.next(), x, [1, 0])
        pl.store(out, a.next(), [0, 0])  # <-
        if fixed:
            pl.system.bar_mte3()
        pl.store(out, a.next(), [0, 0])  # <-
        """,
        says="call pl.system.bar_mte3()",
    ),
    "a store, then an atomic store": PipeTwins(
        """
        a = group(0, [0]).current()
        pl.expands(a, 1)
        pl.store(out, a, [0, 0])  # <-
        if fixed:
            pl.system.bar_mte3()
        pl.store(out, a, [0, 0], atomic=pl.AtomicType.AtomicAdd)  # <-
        """
    ),
    "two loads into the same bytes": PipeTwins(
        """
        a = group(0, [0]).current()
        pl.load(a, x, [0, 0])  # <-
        if fixed:
            pl.system.bar_mte2()
        pl.load(a, x, [1, 0])  # <-
        """,
        "warning",
        says="a mutex does not order two transfers on one pipe",
    ),
    "a scalar write, then other work": PipeTwins(
        """
        a = tile(0, 1, 8)
        for i in pl.range(8):
            a[0, i] = i  # <-
        flag(MTE2, S)
        if fixed:
            flag(S, MTE3)
        pl.store(out, a, [0, 0])  # <-
        """,
        "warning",
    ),
    "init_output, then a store": PipeTwins(
        """
        a = group(8192, [0]).current()
        pl.init_output(out, size=1024, value=5)  # <-
        if fixed:
            pl.system.bar_all()
        pl.expands(a, 1)
        pl.store(out, a, [0, 0])  # <-
        """,
        "warning",
    ),
    "no mem_bar before a load": PipeTwins(
        "a, b = tile(0), tile(256)\ntwice(a, b, fixed)",
        "warning",
        says="vf.mem_bar(mode=pl.MemBarMode.VST_VLD)",
        helpers="""
        @pl.vector_function
        def twice(a, b, fixed):
            mask = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=pl.DT_INT32)
            vf.store_align(a, vf.full(1, mask, dtype=pl.DT_INT32), mask, 0)  # <-
            vf.mem_bar(mode=pl.MemBarMode.VST_VST)
            for i in pl.range(fixed):
                vf.mem_bar()
            vf.store_align(b, vf.load_align(a, 0), mask, 0)  # <-
        """,
    ),
    "no mem_bar in a loop that adds to a tile": PipeTwins(
        "grow(tile(0), fixed)",
        "warning",
        says="VST_VLD",
        helpers="""
        @pl.vector_function
        def grow(a, fixed):
            mask = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=pl.DT_INT32)
            one = vf.full(1, mask, dtype=pl.DT_INT32)
            for step in pl.range(3):
                for i in pl.range(fixed):
                    vf.mem_bar()
                old = vf.load_align(a, 0)  # <-
                vf.store_align(a, vf.add(old, one, mask), mask, 0)  # <-
        """,
    ),
    "no mem_bar between stores": PipeTwins(
        "twice(tile(0), fixed)",
        "warning",
        says="VST_VST",
        helpers="""
        @pl.vector_function
        def twice(a, fixed):
            mask = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=pl.DT_INT32)
            vf.store_align(a, vf.full(1, mask, dtype=pl.DT_INT32), mask, 0)  # <-
            vf.mem_bar(mode=pl.MemBarMode.VLD_VST)
            for i in pl.range(fixed):
                vf.mem_bar(mode=pl.MemBarMode.VST_VST)
            vf.store_align(a, vf.full(2, mask, dtype=pl.DT_INT32), mask, 0)  # <-
        """,
    ),
}


@pytest.mark.parametrize("name", HAZARDS)
def test_a_hazard_and_its_twin(name):
    HAZARDS[name].check("pipe-hazard")


CLEAN = {
    "flags by hand": """
        a, b, c = tile(0), tile(256), tile(512)
        for row in pl.range(4):
            pl.load(a, x, [row, 0])
            pl.load(b, x, [row + 4, 0])
            flag(MTE2, V)
            pl.add(c, a, b)
            pl.add(c, c, c)
            flag(V, MTE3)
            pl.store(out, c, [row, 0])
            flag(MTE3, MTE2)
        pl.load(a, x, [0, 0])
        flag(MTE2, V)
        flag(V, MTE3)
        flag(S, V, 7)
        pl.store(out, a, [0, 0])
        """,
    "double buffering by hand": """
        slots = pl.make_tile_group(type=kind(), addrs=0, depth=2)
        for side in pl.range(2):
            pl.system.sync_src(set_pipe=MTE3, wait_pipe=MTE2, event_id=side)
        for row in pl.range(7):
            a = slots.next()
            pl.system.sync_dst(set_pipe=MTE3, wait_pipe=MTE2, event_id=row % 2)
            pl.load(a, x, [row, 0])
            flag(MTE2, V, row % 2)
            pl.add(a, a, 1)
            flag(V, MTE3, row % 2)
            pl.store(out, a, [row, 0])
            pl.system.sync_src(set_pipe=MTE3, wait_pipe=MTE2, event_id=row % 2)
        for side in pl.range(2):
            pl.system.sync_dst(set_pipe=MTE3, wait_pipe=MTE2, event_id=side)
        """,
    "barriers, and waits on S": """
        a = tile(0)
        pl.load(a, x, [0, 0])
        flag(MTE2, S)
        pl.add(a, a, 1)
        pl.system.bar_all()
        a[0, 0] = a[0, 1]
        pl.system.sync_all(core_type=AIV)
        pl.store(out, a, [0, 0])
        pl.dump_data(a, [0, 0], [1, 1])
        pl.load(a, out, [0, 0])
        """,
    "groups with ids": """
        inputs, results = group(0, [28, 29, 30]), group(1024, [31, 31])
        for row in pl.range(8):
            a, b = inputs.next(), results.next()
            pl.load(a, x, [row, 0])
            a[0, 3] = a[0, 4]
            pl.add(a[:, :32], a[:, 32:], 1)
            double(a, b, 64)
            double(b, b, 64)
            spread[64](b, out)
            pl.store(x, b, [row, 0])
        """,
    "one tile's id chains GM": """
        a = group(0, [0]).current()
        for step in pl.range(3):
            pl.load(a, x, [0, 0])
            pl.add(a, a, 1)
            pl.store(x, a, [0, 0])
        """,
    "a tmp's id is locked too": """
        a, tmp, total = tile(0, 8), group(2048, [0], 8).current(), tile(4096, 8, 1)
        pl.expands(a, 1)
        pl.load(tmp, x, [0, 0])
        pl.sum(total, a, tmp)
        """,
    "one pipe to a tile, reads, and disjoint bytes": """
        a, b, scalars, halves = tile(0), tile(256), tile(512), tile(1024, 4)
        pl.load(a, x, [0, 0])
        pl.system.bar_all()
        pl.store(out, a, [0, 0])
        scalars[0, 0] = a[0, 0]
        scalars[0, 1] = scalars[0, 0] + x[1, 1]
        double(a, b, 64)
        double(b, b, 64)
        pl.add(b, b, a)
        pl.load(halves[:, :24], x, [0, 0])
        pl.expands(halves[:, 24:], 1)
        """,
    "atomic stores, and stores of the same bytes": """
        a, b = group(0, [0]).current(), group(256, [1]).current()
        for step in pl.range(2):
            pl.load(b, x, [0, 0])
        pl.expands(a, 1)
        for step in pl.range(2):
            pl.store(out, a, [0, 0], atomic=pl.AtomicType.AtomicAdd)
            pl.store(out, a, [1, 0])
        """,
    "a register load past the end of its tile": """
        short, after, b = tile(0, 1, 8), tile(32), tile(512)
        pl.expands(short, 1)
        pl.load(after, x, [0, 0])
        double(short, b, 8)
        """,
    "a scatter that repeats an index": "collide(tile(0))",
}
COLLIDE = """
@pl.vector_function
def collide(a):
    mask = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=pl.DT_INT32)
    vf.scatter(a, vf.arange(1, dtype=pl.DT_INT32), vf.full(0, mask, dtype=pl.DT_UINT32), mask)
"""


@pytest.mark.parametrize("name", CLEAN)
def test_what_must_draw_nothing(name):
    PipeTwins(CLEAN[name], helpers=THREADS.format("") + REGISTERS.format("", "") + COLLIDE).check_clean()


def test_typing_each_hint_mends_the_kernel():
    body = ["a = tile(0)", "for row in pl.range(3):"]
    body += ["    pl.load(a, x, [row, 0])", "    pl.add(a, a, 1)", "    pl.store(out, a, [row, 0])"]
    for repairs in range(5):
        (report,) = (twins := PipeTwins("\n".join(body))).reports(twins.kernel(), 0)
        if not report.findings:
            break
        # Mend the read-after-write hazards first, as a user would.
        finding = min(
            report.findings, key=lambda each: (each.other.line >= each.line, each.line - each.other.line)
        )
        calls = re.findall(r"pl\.system\.\w+\(.*\)", str(finding).partition("hint:")[2])
        position = next(
            i for i, line in enumerate(body) if line.strip() == str(finding).splitlines()[1].strip()
        )
        body[position:position] = [f"    {call}" for call in calls]
    assert (repairs, report.findings) == (3, [])


def test_arguments_that_overlap_are_one_memory():
    body = """
    a, b = group(0, [0]).current(), group(256, [1]).current()
    pl.expands(a, 1)
    pl.store(out, a, [0, 0])
    pl.load(b, x, [1, 0])
    """
    kernel, whole = PipeTwins(body).kernel(), np.zeros((18, 64), np.int32)
    for arguments, kinds in (
        (tensors(), []),
        ({"x": whole[:16], "out": whole[2:]}, []),
        ({"x": whole[:16], "out": whole[1:17]}, ["pipe-hazard"]),
    ):
        with simtemu.sanitize() as report:
            kernel(**arguments, fixed=0)
        assert [finding.kind for finding in report.findings] == kinds
