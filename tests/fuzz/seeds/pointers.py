"""Views, records, printing and scalar code in an outer kernel."""

import simtemu.language as pl


@pl.vector_function(mode="simt", max_threads=32)
def add(view, tile, amount):
    view[0, pl.simt.thread_idx().x] += tile[0, 0] + amount


@pl.jit()
def kernel(x: pl.Tensor[[4, 32], pl.DT_INT32], count: pl.DT_INT64):
    pointer = pl.addptr(pl.make_ptr(x), 32 * pl.get_block_idx())
    row = pl.make_tensor(pointer, [1, 32])
    state = pl.struct("State", total=0, history=[0, 0, 0])
    states = pl.struct_array(2, "Pair", first=1, second=2.5)
    tile = pl.make_tile(pl.TileType(shape=[1, 32], dtype=pl.DT_INT32), addr=0)
    named = pl.make_tuple(source=row, scratch=tile)
    with pl.section_vector():
        pl.load(named.scratch, named.source, [0, 0])
        pl.system.bar_all()
        for k in pl.range(pl.ceildiv(count, 2)):
            state.history[k % 3] = pl.astype(tile[0, k], pl.DT_INT64)
            state.total += states[k % 2].first
        pl.pto_assert(state.total >= 0, "total %d", state.total)
        if count > 100:
            pl.printf("%d %f", count, states[0].second)
            pl.dump_data(tile, [0, 0], [1, 8])
        pl.setval(tile, 0, pl.const(3, pl.DT_INT32))
        pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)
        add[32](row, tile, state.total)


LAUNCH = {"grid": (2,), "arguments": {"x": "small", "count": 5}}
