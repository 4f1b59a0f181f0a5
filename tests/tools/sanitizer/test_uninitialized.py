"""Each use of an undefined value that matters is found, and each that does not is not."""

import pytest

from tests.support.twins import Twins

_REGISTERS = """
@pl.vector_function
def double(source, target, count):
    for start in pl.range(0, 128, 64):
        mask = vf.update_mask(pl.max(count - start, 0), dtype=pl.DT_INT32)
        value = vf.load_align(source, start)  MARK
        value = vf.add(value, value, mask)
        vf.store_align(target, value, mask, start)
"""
_MORE = """
        more = pl.make_tile(pl.TileType(shape=[1, 128], dtype=pl.DT_INT32), addr=1024)"""

_PART = f"""{_MORE}
        part = pl.make_tile(pl.TileType(shape=[1, 128], dtype=pl.DT_INT32, valid_shape=[-1, -1]), addr=512)
        pl.expands(more, 0)
        pl.set_validshape(part, [1, 100])
        pl.load(part, x, [0])
        pl.set_validshape(part, [1, 128 - 28 * fixed])"""


def tail(use, **keywords):
    """The last thread reads an element that nothing wrote, and uses it unless the kernel is fixed."""
    body = f"""
if tid < 63:
    tile[0, tid] = 1
value = tile[0, tid]  # <-
pl.simt.syncthreads()
if tid < 64 - fixed:
    {use}"""
    return Twins(body, outer="LAUNCH", **keywords)


def in_registers(*lines):
    """`count` is the number of lanes of `source` that were loaded, or one more."""
    return Twins(
        outer=f"{_PART}\n        work(part, more, 37 - fixed)\n        pl.store(out, more, [0])  # <-",
        helpers="@pl.vector_function\ndef work(source, target, count):\n    "
        + "\n    ".join(["mask = vf.update_mask(count)", "everything = vf.create_mask()", *lines]),
    )


FAULTY = {
    "a branch": tail("if value > 0:  # <-\n        out[tid] = 1"),
    "a loop bound": tail("for i in pl.range(value):  # <-\n        out[tid] = 1"),
    "the address of a load": tail("out[tid] = x[value]  # <-"),
    "the address of a store": tail("second_row[0, tid + value * 0 + (value & 64)] = 1  # <-"),
    "an atomic's operand": tail("pl.simt.atomic_add(out, [0], value)  # <-"),
    "a store by a thread": tail("out[tid] = value + 1  # <-"),
    "the bits that a mask keeps": tail("out[tid] = (value & 0xF0) >> (4 + fixed)  # <-"),
    "a vote": tail("out[tid] = pl.simt.warp_ballot(value)  # <-"),
    "a warp's sum": tail("out[tid] = pl.simt.warp_reduce_add(value)  # <-"),
    "a variable that a loop carries over barriers": Twins(
        """
        if tid < 63:
            tile[0, tid] = 1
        total = tile[0, tid]  # <-
        for turn in pl.range(3):
            if turn == 1 and tid > 63 - fixed * 5:
                total = x[0]
            pl.simt.syncthreads()
        out[tid] = total  # <-
        """,
        outer="LAUNCH",
    ),
    "another lane's value": Twins(
        """
        if tid < 63:
            tile[0, tid] = 1
        value = tile[0, tid]  # <-
        out[tid] = pl.simt.warp_shfl(value, pl.simt.cast(31 - fixed, pl.DT_INT32), 32)  # <-
        """,
        outer="LAUNCH",
    ),
    "a shuffle of an inactive lane": Twins(
        """
        value = pl.simt.warp_shfl_down(x[tid], 1, 32)  # <-
        if tid < 40 - fixed:
            out[tid] = value  # <-
        """,
        threads=40,
    ),
    "a copy on chip": Twins(
        """
        if tid < 63 + fixed:
            tile[0, tid] = 1
        second_row[0, 63 - tid] = tile[0, tid]  # <-
        pl.simt.syncthreads()
        out[tid] = second_row[0, tid]  # <-
        """,
        outer="LAUNCH",
    ),
    "a field of a struct": Twins(
        outer="""
        tile[0, 1] = 3
        pair = pl.struct("Pair", first=tile[0, 1], second=tile[0, 1])
        pair.second = tile[0, fixed]  # <-
        out[0] = pair.first
        out[1] = pair.second  # <-
        """
    ),
    "the offset of a transfer": Twins(
        outer="tile[0, 1] = 3\nstart = tile[0, fixed]  # <-\npl.load(second_row, x, [start])  # <-"
    ),
    "the indices of a gather": Twins(
        outer=f"""{_PART}
        pl.gather(part, more, part)  # <-
        """
    ),
    "a sum over a tail that was never loaded": Twins(
        outer=f"""{_PART}
        pl.row_sum(more, part, tile)  # <-
        pl.store(out, more, [0])  # <-
        """
    ),
    "a tail that is computed on before the maximum": Twins(
        outer=f"""{_PART}
        pl.adds(second_row, second_row, 1)  # <-
        pl.row_max(more, part, tile)
        pl.muls(more, more, 2)
        pl.store(out, more, [0])  # <-
        """
    ),
    "a sort of a run whose tail was never loaded": Twins(
        outer=f"""{_PART}
        keys = pl.reinterpret(part, dtype=pl.DT_FP32, shape=[1, 128])
        order = pl.make_tile(pl.TileType(shape=[1, 128], dtype=pl.DT_UINT32), addr=2048)
        records = pl.make_tile(pl.TileType(shape=[1, 256], dtype=pl.DT_FP32, valid_shape=[-1, -1]), addr=4096)
        pl.set_validshape(keys, [1, 128])
        pl.fill_index(order, 0)
        pl.sort32(records, keys, order)  # <-
        pl.set_validshape(records, [1, 194 - 2 * fixed])
        pl.store(out, records, [0])  # <-
        """
    ),
    "a register's sum over a tail": in_registers(
        "value = vf.load_align(source, 64)  # <-",
        "total = vf.reduce_sum(vf.add(value, value, everything), mask)",
        "vf.store_align(target, total, everything)",
    ),
    "a register that was never assigned": in_registers(
        "kept = vf.move(vf.load_align(source, 0), vf.update_mask(36))  # <-",
        "vf.store_align(target, vf.reduce_max(kept, mask), everything)",
    ),
    "a register that only some paths assign": in_registers(
        "if count == 36:",
        "    kept = vf.load_align(source, 0)",
        "total = vf.reduce_max(kept, everything)  # <-",
        "vf.store_align(target, vf.full(total), everything, 0)",
        "vf.store_align(target, vf.full(total), everything, 64)",
    ),
    "a tile that nothing wrote": Twins(
        "out[tid] = tile[0, tid]  # <-",
        outer="if fixed:\n    pl.load(tile, grid, [0, 0])\nLAUNCH",
    ),
    "one element past those written": Twins(
        """
        tile[0, tid] = tid
        pl.simt.syncthreads()
        out[tid] = tile[0, tid + 1 - fixed]  # <-
        """,
        outer="LAUNCH",
    ),
    "bins that were not cleared": Twins(
        """
        if tid < 15 + fixed:
            tile[0, tid] = 0
        pl.simt.syncthreads()
        pl.simt.atomic_add(tile, [0, x[tid] % 16], 1)  # <-
        pl.simt.syncthreads()
        out[tid] = tile[0, tid % 16]
        """,
        outer="LAUNCH",
    ),
    "three bytes of a word": Twins(
        """
        for byte in pl.range(3 + fixed):
            octets[0, 4 * tid + byte] = 1
        out[tid] = tile[0, tid]  # <-
        """,
        outer="LAUNCH",
    ),
    "what only another block wrote": Twins(
        """
        if block == 0 or fixed == 1:
            tile[1, tid] = 1
        grid[block, tid] = tile[1, tid]  # <-
        """,
        outer="LAUNCH",
        blocks=4,
    ),
    "past the valid shape": Twins(
        "out[tid] = tile[0, tid]  # <-",
        outer="""
        part = pl.make_tile(pl.TileType(shape=[1, 128], dtype=pl.DT_INT32, valid_shape=[-1, -1]), addr=0)
        pl.set_validshape(part, [1, 61 + 3 * fixed])
        pl.load(part, x, [0])
        LAUNCH
        """,
    ),
    "a scalar in outer code": Twins(outer="tile[1, 5] = 3\nout[0] = second_row[0, 4 + fixed]  # <-"),
    "a tile operation's operand": Twins(
        outer=f"""{_MORE}
        if fixed:
            pl.load(second_row, x, [0])
        pl.adds(more, second_row, 1)  # <-
        pl.store(out, more, [0])  # <-
        """
    ),
    "getval past those written": Twins(
        outer="""
        pl.setval(tile, 0, 1)
        for k in pl.range(2 - fixed):
            out[k] = pl.getval(tile, k)  # <-
        """
    ),
    "an accumulator that was not cleared": Twins(
        outer=f"""{_MORE}
        if fixed:
            pl.expands(more, 0)
        for row in pl.range(3):
            pl.load(second_row, grid, [row, 0])
            pl.add(more, more, second_row)  # <-
        pl.store(out, more, [0])  # <-
        """
    ),
    "the wrong tile is stored": Twins(
        "tile[fixed, tid] = 1", outer="LAUNCH\npl.store(out, second_row, [0])  # <-"
    ),
    "a register's tile": Twins(
        outer="""
        if fixed:
            pl.load(second_row, x, [0])
        for turn in pl.range(2):
            double(second_row, second_row, 128)
        pl.store(out, second_row, [0])  # <-
        """,
        helpers=_REGISTERS.replace("MARK", "# <-"),
    ),
    "a register's inactive lane": Twins(
        "out[tid] = second_row[0, tid]  # <-",
        outer=f"""{_MORE}
        pl.load(more, x, [0])
        double(more, second_row, 63 + fixed)
        LAUNCH
        """,
        helpers=_REGISTERS.replace("MARK", ""),
    ),
}

CLEAN = {
    "a value that is dropped": Twins("value = tile[0, tid] + 1\nsecond_row[0, tid] = value", outer="LAUNCH"),
    "a value that is not selected": Twins(
        "value = tile[0, tid]\nout[tid] = value if tid > 99 else x[tid]", outer="LAUNCH"
    ),
    "bytes that are masked off": Twins(
        """
        octets[0, 4 * tid + 1] = 1
        word = tile[0, tid]
        out[tid] = (word >> 8 & 0xFF) + (word | -1) + word * (1 - fixed)
        """,
        outer="LAUNCH",
    ),
    "another group's votes": Twins(
        """
        if tid % 32 < 16:
            tile[0, tid] = 1
        group = pl.simt.tiled_partition(pl.simt.this_thread_block(), 16)
        votes = group.ballot(tile[0, tid])
        if tid % 32 < 16:
            out[tid] = votes
        """,
        outer="LAUNCH",
    ),
    "an exchange whose result is dropped": Twins(
        "pl.simt.atomic_exch(tile, [0, tid], x[tid])\nout[tid] = tile[0, tid]", outer="LAUNCH"
    ),
    "a sum whose result is dropped": Twins(outer=f"{_PART}\n        pl.row_sum(more, second_row, tile)"),
    "the sum of a row of padding, beside that of data": Twins(
        outer="""
        sums = pl.make_tile(pl.TileType(shape=[2, 8], dtype=pl.DT_INT32), addr=1024)
        pl.load(second_row, x, [0])
        pl.row_sum(sums, tile, octets)
        pl.store(grid, sums, [0, 0])
        """
    ),
    "a partly written tile is stored": Twins(
        "tile[1, 60 + tid] = 1", outer="LAUNCH\npl.store(grid, tile, [0, 0])"
    ),
    "registers run past the data": Twins(
        "second_row[0, tid] = 1",
        outer=f"""{_MORE}
        LAUNCH
        double(second_row, more, 40)
        """,
        helpers=_REGISTERS.replace("MARK", ""),
        threads=40,
    ),
    "a read that Python would skip": Twins(
        """
        if tid < 40:
            tile[0, tid] = 1
        if tid < 40 and tile[0, tid] > 0:
            out[tid] = 1
        """,
        outer="LAUNCH",
    ),
}


@pytest.mark.parametrize("name", FAULTY)
def test_a_read_of_unwritten_bytes_is_found_and_its_twin_is_clean(name):
    FAULTY[name].check("uninitialized-read")


@pytest.mark.parametrize("name", CLEAN)
def test_no_false_alarm(name):
    CLEAN[name].check_clean()


def test_a_use_is_found_after_the_origins_run_out():
    reads = "".join(f"tile[1, {k}] = tile[0, {k}]\n" for k in range(128))
    finding = Twins(outer=f"{reads}out[0] = tile[1, 126]").finding()
    assert "may have come from another" in finding.message
    assert finding.other.line > finding.line
