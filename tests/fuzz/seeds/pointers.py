"""Views, named tuples, printing and scalar code in an outer kernel."""

import simtemu.language as pl


@pl.vector_function(mode="simt", max_threads=32)
def add(view, tile, amount):
    view[0, pl.simt.thread_idx().x] += tile[0, 0] + amount


@pl.jit()
def kernel(x: pl.Tensor[[4, 32], pl.DT_INT32], count: pl.DT_INT64):
    pointer = pl.addptr(pl.make_ptr(x), 32 * pl.get_block_idx())
    row = pl.make_tensor(pointer, [1, 32])
    total = 0
    tile = pl.make_tile(pl.TileType(shape=[1, 32], dtype=pl.DT_INT32), addr=0)
    named = pl.make_tuple(source=row, scratch=tile)
    with pl.section_vector():
        pl.load(named.scratch, named.source, [0, 0])
        pl.system.bar_all()
        for k in pl.range(pl.ceildiv(count, 2)):
            total += pl.astype(tile[0, k], pl.DT_INT64) & 3
        pl.pto_assert(total >= 0, "total %d", total)
        if count > 100:
            pl.printf("%d %f", count, 2.5)
            pl.dump_data(tile, [0, 0], [1, 8])
        pl.setval(tile, 0, pl.const(3, pl.DT_INT32))
        pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)
        add[32](row, tile, total)


LAUNCH = {"grid": (2,), "arguments": {"x": "small", "count": 5}}
