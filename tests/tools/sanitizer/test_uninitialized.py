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

FAULTY = {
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
        pl.store(out, more, [0])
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
