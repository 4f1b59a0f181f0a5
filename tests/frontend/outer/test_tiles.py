"""Tiles and tile groups over one UB."""

import numpy as np
import pytest

import simtemu.language as pl
from simtemu import errors
from tests.support.outer import assert_accepted, assert_faults, assert_refused, counting, run


@pl.vector_function(mode="simt", max_threads=64)
def add_block_number(tile):
    tile[0, pl.simt.linear_thread_idx()] += pl.simt.block_idx().x


@pl.jit()
def with_flags(x: pl.Tensor[[3, 64], pl.DT_FP32]):
    kind = pl.TileType([1, 64], pl.DT_FP32, pl.MemorySpace.Vec)
    tile = pl.make_tile(kind, addr=0x0100, size=512)
    with pl.section_vector():
        pl.load(tile, x, [pl.get_block_idx(), 0])
        pl.system.sync_src(set_pipe=pl.PipeType.MTE2, wait_pipe=pl.PipeType.V, event_id=0)
        pl.system.sync_dst(set_pipe=pl.PipeType.MTE2, wait_pipe=pl.PipeType.V, event_id=0)
        pl.simt.launch(add_block_number, threads=64, args=(tile,))
        pl.muls(tile, tile, 2.0)
        pl.system.sync_src(set_pipe=pl.PipeType.V, wait_pipe=pl.PipeType.MTE3, event_id=1)
        pl.system.sync_dst(set_pipe=pl.PipeType.V, wait_pipe=pl.PipeType.MTE3, event_id=1)
        pl.store(x, tile, [pl.get_block_idx(), 0])


@pl.jit(auto_mutex=True)
def with_a_group(x: pl.Tensor[[3, 64], pl.DT_FP32]):
    row = pl.get_block_idx() * pl.get_subblock_num() + pl.get_subblock_idx()
    with pl.section_vector():
        kind = pl.TileType(shape=[1, 64], dtype=pl.DT_FP32, layout=pl.TensorLayout.ND, fractal=512, compact=1)
        group = pl.make_tile_group(type=kind, addrs=0, mutex_ids="auto", depth=1)
        pl.load(group.current(), x, [row, 0])
        add_block_number[64](group.current())
    with pl.section_vector():
        tile = group.current()
        pl.add(tile, tile, tile)
        pl.store(x, tile, offsets=(row, 0))


@pytest.mark.parametrize("kernel", [with_flags, with_a_group], ids=["older", "newer"])
def test_load_launch_store(kernel):
    x = counting(3, 64, dtype=np.float32)
    wanted = 2 * (x + np.arange(3)[:, None])
    kernel[3](x)
    np.testing.assert_array_equal(x, wanted)


def test_tiles_are_views_of_one_array_of_bytes():
    x, out = counting(4, 8) * 0x01010101, np.zeros(7, np.int64)
    body = """
    words, octets = tile_at(64, 4, 8), tile_at(96, 1, 64, pl.DT_UINT8)
    columns = pl.make_tile(pl.TileType(shape=[8, 4], dtype=pl.DT_INT32, layout=pl.DN), addr=64)
    halves = pl.reinterpret(words, dtype=pl.DT_UINT16, shape=[2, 32])
    pl.load(words, x, [0, 0])
    out[0] = octets[0, 5]
    out[1] = columns[1, 2]
    out[2] = halves[1, 3]
    octets[0, 0] = 255
    out[3] = words[1, 0]
    pl.setval(words, 31, -5)
    out[4] = words[3, 7]
    out[5] = pl.getval(pl.reinterpret(words, shape=[2, 16]), out[0] + 1)
    pl.setval(out, 6, pl.getval(x, 10))
    """
    run(body, x=x, out=out)
    assert out.tolist() == [9, 0x11111111, 0x1111, 0x080808FF, -5, 0x0A0A0A0A, 0x0A0A0A0A]


@pytest.mark.parametrize(
    "layout",
    [
        "addrs=64, mutex_ids=[0, 1, 2]",
        "addrs=[64, 96, 128], mutex_ids=[[0, 3], [1, 3], [2, 3]]",
        "addrs=64, mutex_ids=None, depth=3",
    ],
)
def test_a_groups_cursor_starts_on_the_last_slot(layout):
    out = np.zeros((6, 4), np.int32)
    body = f"""
    whole = tile_at(64, 3, 8)
    group = pl.make_tile_group(type=kind(1, 8), {layout})
    twin = pl.reinterpret(group, dtype=pl.DT_UINT32, shape=[1, 8])
    for slot in pl.range(3):
        whole[slot, 0] = slot
    for step in pl.range(6):
        out[step, 0] = group.current()[0, 0]
        out[step, 1] = group.previous()[0, 0]
        out[step, 2] = group[step % 3][0, 0] + group[1][0, 0]
        if step != 2:
            tile = group.next()
        else:
            tile = group[0]
        out[step, 3] = twin.current()[0, 0] * 10 + tile[0, 0]
    """
    run(body, out=out)
    assert out.T.tolist() == [
        [2, 0, 1, 1, 2, 0],
        [1, 2, 0, 0, 1, 2],
        [1, 2, 3, 1, 2, 3],
        [0, 11, 10, 22, 0, 11],
    ]


def test_a_slot_keeps_its_place_when_the_cursor_moves_on():
    x, out = counting(5, 8), np.zeros((5, 8), np.int32)
    body = """
    group = pl.make_tile_group(type=kind(1, 8), addrs=[256, 0], mutex_ids=[0, 1], fwd_ids=[2], bwd_ids=[3])
    ready = group.next()
    pl.load(ready, x, [0, 0])
    for row in pl.range(5):
        following = group.next()
        if row < 4:
            pl.load(following, x, [row + 1, 0])
        pl.store(out, ready, [row, 0])
        ready = following
    """
    run(body, x=x, out=out)
    np.testing.assert_array_equal(out, x)


def test_a_valid_shape_stays_with_its_slot():
    out = np.zeros((7, 2), np.int64)
    helpers = """
    def note(out, row, tile):
        out[row, 0] = tile.valid_shape[0]
        out[row, 1] = tile.valid_shape[1]
    """
    body = """
    group = pl.make_tile_group(type=kind(4, 8), addrs=0, mutex_ids=[0, 1])
    note(out, 0, group[0])
    pl.set_validshape(group, [n, n + 1])
    pl.set_validshape(group.next(), [1, 5])
    note(out, 1, group.next())
    note(out, 2, group.next())
    note(out, 3, pl.reinterpret(group[0], shape=[2, 16]))
    note(out, 4, group[1][1:4, 2:8])
    note(out, 5, pl.make_tile(pl.TileType(shape=[4, 8], dtype=pl.DT_INT32, valid_shape=[2, 3]), addr=512))
    note(out, 6, pl.make_tile(pl.TileType(shape=[4, 8], dtype=pl.DT_INT32, valid_shape=[2, -1]), addr=1024))
    """
    run(body, helpers=helpers, n=np.int32(3), out=out)
    assert out.tolist() == [[4, 8], [3, 4], [1, 5], [2, 16], [2, 2], [2, 3], [2, 8]]


def test_a_slice_has_its_parents_pitch():
    x, out = counting(4, 16), np.zeros((4, 16), np.int32)
    body = """
    t = tile_at(0, 4, 16)
    pl.load(t, x, [0, 0])
    pl.expands(t[n : n + 2, 8:], -1)
    pl.load(t[3:, :8], x, [0, 8])
    corner = t[2:4, 0:8][1:2, 0:8]
    corner[0, 1] = 99
    pl.store(out, t, [0, 0])
    """
    run(body, x=x, out=out, n=np.int64(1))
    x[1:3, 8:], x[3, :8], x[3, 1] = -1, x[0, 8:], 99
    np.testing.assert_array_equal(out, x)


def test_a_simt_launch_takes_32_kib_from_the_tiles():
    for limit, launch in ((248 * 1024, "pass"), (216 * 1024, "idle[1](last)")):
        out = np.zeros(1, np.int32)
        body = f"last = tile_at({{}}, 1, 8)\n{launch}\nlast[0, 7] = 5\nout[0] = last[0, 7]"
        run(body.format(limit - 32), out=out)
        assert out[0] == 5
        with pytest.raises(errors.PyptoProError, match=f"{limit}|{limit // 1024} KiB"):
            run(body.format(limit), out=out)


def test_automatic_mutexes_allow_nesting_but_not_partial_overlap():
    groups = "\n".join(
        "pl.make_tile_group(type=kind({}, 8), addrs={}, mutex_ids='auto', depth=1)" for _ in "ab"
    )
    assert_accepted(groups.format(4, 0, 4, 0))
    assert_accepted(groups.format(4, 0, 1, 32))
    assert_refused(errors.PyptoProError, groups.format(4, 0, 4, 32), match="overlap")


@pytest.mark.parametrize(
    "snippet",
    [
        "pl.TileType(shape=[0, 8], dtype=pl.DT_INT32)",
        "pl.TileType(shape=[n, 8], dtype=pl.DT_INT32)",
        "pl.TileType(shape=[8], dtype=pl.DT_INT32)",
        "pl.TileType(shape=[4, 8], dtype=pl.DT_INT32, valid_shape=[5, 8])",
        "pl.make_tile(kind(1, 8), addr=16)",
        "pl.make_tile(kind(1, 8), addr=-32)",
        "pl.make_tile(kind(1, 8), addr=n * 32)",
        "pl.make_tile(t, addr=0)",
        "pl.make_tile_group(type=kind(1, 8), addrs=0)",
        "pl.make_tile_group(type=kind(1, 8), addrs=0, mutex_ids='auto')",
        "pl.make_tile_group(type=kind(1, 8), addrs=0, mutex_ids=[32])",
        "pl.make_tile_group(type=kind(1, 8), addrs=0, mutex_ids=[[0, 0]])",
        "pl.make_tile_group(type=kind(1, 8), addrs=0, mutex_ids=[[0, 1], [2]])",
        "pl.make_tile_group(type=kind(1, 8), addrs=[0], mutex_ids=[0, 1])",
        "y = pl.make_tile_group(type=kind(1, 8), addrs=0, mutex_ids=[0, 1])[2]",
        "pl.set_validshape(t, [5, 8])",
        "pl.set_validshape(t, [0, 8])",
        "y = t[0:4:2, 0:8]",
        "y = t[-1:, 0:8]",
        "pl.reinterpret(t, shape=[8, 8])",
        "pl.reinterpret(t, dtype=pl.DT_INT16)",
        "idle[1](t[0:1, 0:8])",
        "idle[1](pl.reinterpret(t, shape=[8, 4], layout=pl.DN))",
        "y = tile_at(0, 1, 32, pl.DT_FP8E5M2)[0, 0]",
    ],
)
def test_bad_tiles(snippet):
    assert_refused(errors.PyptoProError, snippet)


@pytest.mark.parametrize(
    "snippet",
    [
        "x[0, 0] = t[4 * n, 0]",
        "pl.setval(t, -n, 1)",
        "x[0, 0] = pl.getval(x, 96 * n)",
        "pl.set_validshape(t, [n, 9 * n])\npl.expands(t, 0)",
        "pl.expands(pl.make_tile_group(type=kind(1, 8), addrs=0, mutex_ids=[0, 1])[2 * n], 0)",
    ],
)
def test_run_time_values_outside_a_tile_fault(snippet):
    assert_faults("out-of-bounds", snippet)
