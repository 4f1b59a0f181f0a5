import itertools

import numpy as np
import pytest

import simtemu
from simtemu.ir.nodes import Scope
from tests.support import after_passes, simt_kernel
from tests.support.twins import Twins, lines_of, marked_lines, tensors

_WORDS = np.zeros(256, np.int32)

IN_GM = {
    "stores of a warp": Twins("out[tid * fixed] = tid  # <-", threads=32),
    "stores of two warps": Twins("out[tid % (64 if fixed else 32)] = tid  # <-"),
    "stores of two blocks": Twins("out[block * (63 + fixed) + tid] = block  # <-", blocks=3),
    "a sum without an atomic": Twins(
        """
        if fixed:
            pl.simt.atomic_add(out, [0], x[tid])
        else:
            out[0] += x[tid]  # <-
        """
    ),
    "a shift in place": Twins("out[tid + 64 * fixed] = out[tid + 1 - fixed]  # <-", threads=16),
    "a block barrier does not order blocks": Twins(
        """
        out[block * 64 + tid] = tid  # <-
        pl.simt.syncthreads()
        if fixed:
            pl.simt.this_grid().sync()
        grid[block, tid] = out[(block + 1) % 4 * 64 + tid]  # <-
        """,
        blocks=4,
    ),
    "a grid barrier is missing between iterations": Twins(
        """
        for step in pl.range(3):
            out[block * 64 + tid] = step + 1  # <-
            pl.simt.this_grid().sync()
            grid[block, tid] += out[(block + 1) % 4 * 64 + tid]  # <-
            if fixed:
                pl.simt.this_grid().sync()
        """,
        blocks=4,
    ),
    "a load among atomics": Twins(
        """
        pl.simt.atomic_add(out, [0], 1)  # <-
        if fixed:
            pl.simt.syncthreads()
        if tid == 63:
            out[1] = out[0]  # <-
        """
    ),
    "a store among atomics": Twins(
        """
        if tid == 0:
            out[0] = 0  # <-
        if fixed:
            pl.simt.syncthreads()
        pl.simt.atomic_max(out, [0], x[tid])  # <-
        """
    ),
    "the last of many readers stores": Twins(
        """
        grid[block, tid] = out[0 if fixed == 0 or block == 2 else 1]  # <-
        pl.simt.syncthreads()
        if block == 2 and tid == 63:
            out[0] = 5  # <-
        """,
        blocks=3,
    ),
    "equal values, after a different one": Twins(
        """
        if tid == 0:
            out[0] = 5 + 2 * fixed  # <-
        if tid % 32 == 0:
            out[0] = 7  # <-
        """
    ),
    "equal values, and a read of them": Twins(
        """
        if tid % 32 == 0:
            out[0] = 7  # <-
        if fixed:
            pl.simt.syncthreads()
        if tid == 32:
            out[1] = out[0]  # <-
        """
    ),
    "a two-dimensional scatter": Twins("grid[tid % 4, x[tid] // (4 if fixed else 8)] = tid  # <-"),
    "overlapping arguments": Twins(
        """
        value = ahead[tid]  # <-
        if fixed:
            pl.simt.syncthreads()
        behind[tid] = value + 1  # <-
        """,
        arguments={"behind": _WORDS[:128], "ahead": _WORDS[32:160]},
    ),
    "one byte of another argument's word": Twins(
        """
        if tid == 0:
            words[1] = -1  # <-
        if tid == 32:
            out[0] = octets[6 + fixed]  # <-
        """,
        arguments={"words": _WORDS, "octets": _WORDS.view(np.uint8)[1:]},
    ),
    "one statement, with a call between its load and its store": Twins(
        "out[tid * fixed] = doubled(out[tid * fixed], x[0])  # <-",
        threads=32,
        helpers="""
        @pl.vector_function(mode="simt")
        def doubled(value, extra):
            twice = value + value
            return twice + extra
        """,
    ),
    "in a callee": Twins(
        """
        put(out, tid, tid)
        if fixed:
            pl.simt.syncthreads()
        grid[0, tid] = out[63 - tid]  # <-
        """,
        helpers="""
        @pl.vector_function(mode="simt")
        def put(target, index, value):
            target[index] = value + 1  # <-
        """,
    ),
}

IN_UB = {
    "read after write": Twins(
        """
        tile[0, tid] = x[tid]  # <-
        if fixed:
            pl.simt.syncthreads()
        out[block * 64 + tid] = tile[0, 63 - tid]  # <-
        """,
        outer="LAUNCH",
        blocks=3,
    ),
    "write after read": Twins(
        """
        for step in pl.range(3):
            tile[0, tid] = x[tid] + step  # <-
            pl.simt.syncthreads()
            out[tid] += tile[0, (tid + 1) % 64]  # <-
            if fixed:
                pl.simt.syncthreads()
        """,
        outer="LAUNCH",
    ),
    "a fence is no barrier": Twins(
        """
        tile[0, tid] = x[tid]  # <-
        pl.simt.threadfence_block()
        if fixed:
            pl.simt.this_thread_block().sync()
        out[tid] = tile[0, 63 - tid]  # <-
        """,
        outer="LAUNCH",
    ),
    "a barrier that some iterations skip": Twins(
        """
        for step in pl.range(3):
            tile[0, tid] = x[tid] + step  # <-
            pl.simt.syncthreads()
            out[tid] += tile[0, 63 - tid]  # <-
            if step == 1 and fixed == 0:
                continue
            pl.simt.syncthreads()
        """,
        outer="LAUNCH",
    ),
    "a break passes the barrier": Twins(
        """
        for step in pl.range(3):
            pl.simt.syncthreads()
            tile[0, tid] = x[tid] + step  # <-
            if step == 2 - fixed * 5:
                break
            pl.simt.syncthreads()
        out[tid] = tile[0, 63 - tid]  # <-
        """,
        outer="LAUNCH",
    ),
    "a row that every warp reads": Twins(
        """
        for step in pl.range(2):
            if tid // 32 == 2:
                tile[0, tid % 32] = x[tid] + step  # <-
            pl.simt.syncthreads()
            out[tid] += tile[0, tid % 32]  # <-
            if fixed:
                pl.simt.syncthreads()
        """,
        outer="LAUNCH",
        threads=96,
    ),
    "tiles of two dtypes": Twins(
        """
        tile[0, tid] = x[tid]  # <-
        out[tid] = octets[0, 4 * (tid if fixed else tid ^ pl.simt.cast(32, pl.DT_UINT32)) + 3]  # <-
        """,
        outer="LAUNCH",
    ),
    "tiles at two addresses": Twins(
        """
        second_row[0, tid] = x[tid]  # <-
        tile[1 - fixed, 63 - tid] = -1  # <-
        """,
        outer="LAUNCH",
    ),
}

IN_OUTER_CODE = {
    "scalar stores": Twins(outer="out[pl.get_block_idx() * fixed] = pl.get_block_idx() + 1  # <-", blocks=2),
    "stored tiles overlap": Twins(
        "second_row[0, tid] = block + 1",
        outer="""
        LAUNCH
        pl.store(out, second_row, [pl.get_block_idx() * (127 + fixed)])  # <-
        """,
        blocks=3,
        threads=128,
    ),
    "a load of what another block's threads store": Twins(
        "grid[block, tid] = 1  # <-",
        outer="""
        LAUNCH
        if fixed:
            pl.system.sync_all()
        pl.load(tile, grid, [0, 0])  # <-
        """,
        blocks=2,
    ),
    "the last of many blocks that load a tile stores it": Twins(
        outer="""
        slot = pl.make_tile_group(type=pl.TileType(shape=[2, 64], dtype=pl.DT_INT32), addrs=0, mutex_ids=[0])
        pl.load(slot.current(), grid, [1, 0])  # <-
        pl.add(slot.current(), slot.current(), 1)
        if pl.get_block_idx() == 19:
            pl.store(grid, slot.current(), [2, 63 + fixed])  # <-
        """,
        blocks=20,
    ),
    "a tensor chosen at run time": Twins(
        outer="""
        block = pl.get_block_idx()
        target = (x, out, x)[block]
        target[block * fixed] = -block  # <-
        """,
        blocks=3,
    ),
    "views of a pointer, two bytes apart": Twins(
        outer="""
        block = pl.get_block_idx()
        start = pl.addptr(pl.make_ptr(out, pl.DT_UINT8), block * (2 + 2 * fixed))
        view = pl.make_tensor(start, [4], dtype=pl.DT_INT32)
        view[0] = -block  # <-
        """,
        blocks=2,
    ),
    "an atomic transfer and a plain one": Twins(
        outer="""
        pl.expands(second_row, 1)
        if pl.get_block_idx() == 0:
            pl.store(out, second_row, [0])  # <-
        if fixed:
            pl.system.sync_all()
        pl.store(out, second_row, [0], atomic=pl.AtomicType.AtomicAdd)  # <-
        """,
        blocks=3,
    ),
}

IN_LOCK_STEP = {
    "neighbours swap": Twins(
        """
        out[tid] = x[tid]  # <-
        if fixed:
            pl.simt.tiled_partition(pl.simt.this_thread_block(), 2).sync()
        grid[0, tid] = out[tid ^ 1]  # <-
        """,
        severity="warning",
    ),
    "a warp's tree": Twins(
        """
        for level in pl.range(5):
            if tid < 16 >> level:
                x[tid] += x[tid + (16 >> level)]  # <-
            if fixed:
                pl.simt.coalesced_threads().sync()
        """,
        threads=32,
        severity="warning",
    ),
    "the group is too small": Twins(
        """
        tile[0, tid] = x[tid]  # <-
        pl.simt.tiled_partition(pl.simt.this_thread_block(), 8 << fixed).sync()
        out[tid] = tile[0, tid ^ 8]  # <-
        """,
        outer="LAUNCH",
        severity="warning",
    ),
    "one reader is outside the group": Twins(
        """
        if tid < 32:
            grid[0, tid] = out[0]  # <-
            if tid != 13 or fixed == 1:
                pl.simt.coalesced_threads().sync()
            if tid == 0:
                out[0] = 1  # <-
        """,
        severity="warning",
    ),
}

CLEAN = {
    "equal values": Twins("out[0] = 7; out[1 + tid % 3] = tid % 3", blocks=3),
    "neighbouring bytes": Twins(
        "octets[tid * 3 + block] = tid + block",
        blocks=3,
        arguments={"octets": np.zeros(192, np.uint8)},
    ),
    "neighbouring bytes of a tile": Twins(
        """
        octets[0, tid % 32 * 2 + tid // 32] = tid
        pl.simt.syncthreads()
        out[tid] = tile[0, tid // 4]
        """,
        outer="LAUNCH",
    ),
    "shuffles": Twins(
        "out[block * 64 + tid] = pl.simt.warp_shfl_xor(out[block * 64 + tid] + x[tid], 1)", blocks=2
    ),
    "successive SIMT functions": Twins(
        """
        out[block * 64 + (tid + flags[block] * 32) % 64] += tile[0, (tid + flags[block] * 32) % 64]
        tile[0, (tid + flags[block] * 32) % 64] = tid
        """,
        outer="""
        pl.expands(tile, 0)
        for turn in pl.range(3):
            flags[pl.get_block_idx()] = turn
            LAUNCH
        """,
        blocks=2,
    ),
    "slots of a tile group": Twins(
        "second_row[0, tid] = tile[0, 63 - tid] + 1",
        outer="""
        kind = pl.TileType(shape=[1, 64], dtype=pl.DT_INT32)
        slots = pl.make_tile_group(type=kind, addrs=0, mutex_ids="auto", depth=2)
        pl.load(slots.next(), x, [0])
        tile, second_row = slots.previous(), slots.current()
        for turn in pl.range(3):
            tile = slots.current()
            second_row = slots.next()
            LAUNCH
        pl.store(grid, slots.current(), [pl.get_block_idx(), 0])
        """,
        blocks=2,
    ),
    "groups in a chain": Twins(
        """
        if tid == 0:
            out[0] = 1
        if tid < 2:
            pl.simt.coalesced_threads().sync()
        if tid == 1 or tid == 20:
            pl.simt.coalesced_threads().sync()
        if tid == 20:
            out[1] = out[0]
        """
    ),
}

FAULTY = {**IN_GM, **IN_UB, **IN_OUTER_CODE, **IN_LOCK_STEP}


@pytest.mark.parametrize("name", FAULTY)
def test_a_race_is_found_and_its_twin_is_clean(name):
    FAULTY[name].check("race")


@pytest.mark.parametrize("name", CLEAN)
def test_no_false_alarm(name):
    CLEAN[name].check_clean()


def test_arguments_race_only_in_the_launches_where_they_overlap():
    x, out = tensors()["x"], tensors()["out"]
    reverse = simt_kernel("out[tid] = x[63 - tid]  # <-", x=x, out=out)[1, 64]
    with simtemu.sanitize() as report:
        reverse(x, out)
        reverse(out, x)
        assert report.findings == []
        reverse(x, x)
    (finding,) = report.findings
    assert lines_of(finding) == marked_lines(finding.filename)
    assert "through `" in finding.message


def test_each_pair_of_lines_stands_once():
    body = """
    out[tid + 1] = tid + 1
    left = out[tid]
    right = out[tid + 2]
    grid[0, tid] = left + right
    """
    for report in Twins(body, threads=128).reports(0)[0]:
        first, second = report.findings
        assert (first.severity, second.severity) == ("error", "error")
        assert (first.line - first.other.line, second.line - second.other.line) == (1, 2)


def test_a_loop_that_runs_lane_by_lane_names_the_right_thread():
    arrays = {
        "x": np.ones(512, np.int32),
        "ends": np.arange(65, dtype=np.int32) ** 2 // 8,
        "out": _WORDS.copy(),
    }
    body = """
    total = pl.simt.cast(0, pl.DT_INT32)
    for entry in pl.range(ends[tid], ends[tid + 1]):
        total += x[entry]  # <-
    out[tid] = total
    """
    launch = simt_kernel(body, **arrays)[1, 64]
    program = after_passes(launch, arrays, tools=("sanitizer",), tools_allow_reading_lane_loops=True)
    assert any(scope.by_lane for scope in program.all_of(Scope))
    arrays["x"][arrays["ends"][45]] = 2**31 - 1
    with simtemu.sanitize() as report:
        launch(**arrays)
    assert [(each.kind, each.thread, each.count) for each in report.findings] == [
        ("undefined-arithmetic", 45, 1)
    ]
    assert arrays["out"][:64].tolist() == [
        int(arrays["x"][start:stop].sum(dtype=np.int32)) for start, stop in itertools.pairwise(arrays["ends"])
    ]


def test_a_transfer_names_its_own_element_where_narrower_ones_alias_it():
    finding = Twins(
        outer="""
        if pl.get_block_idx() == 0:
            pl.make_tensor(pl.make_ptr(grid, pl.DT_UINT8), [2048], dtype=pl.DT_UINT8)[4 * 200 + 3] = 1
        else:
            pl.load(tile, grid, [0, 0])
        """,
        blocks=2,
    ).finding()
    assert finding.kind == "race" and "on grid[1, 72]," in finding.message
