"""Tile groups, transfers, tile operations and pipes."""

import simtemu.language as pl


@pl.jit()
def kernel(x: pl.Tensor[[16, 32], pl.DT_FP32], out: pl.Tensor[[16, 32], pl.DT_FP16], rows: pl.DT_INT32):
    wide = pl.TileType(shape=[4, 32], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Vec, pad=pl.TilePad.zero)
    inputs = pl.make_tile_group(type=wide, addrs=0, mutex_ids=[0, 1])
    work = pl.make_tile(wide, addr=2048)
    spare = pl.make_tile(wide, addr=2560)
    sums = pl.make_tile(pl.TileType(shape=[4, 1], dtype=pl.DT_FP32, layout=pl.DN), addr=4096)
    narrow = pl.make_tile(pl.TileType(shape=[4, 32], dtype=pl.DT_FP16), addr=8192)
    with pl.section_vector():
        for step in pl.range(pl.get_block_idx(), 4, pl.get_block_num()):
            tile = inputs.next()
            pl.set_validshape(tile, [pl.min(rows, 4), 32])
            pl.load(tile, x, [step * 4, 0])
            pl.fillpad(work, tile, mode=pl.FillPadMode.NORMAL)
            pl.muls(work, work, 0.5)
            pl.expands(sums, 2.0)
            pl.exp(work, work)
            pl.move(spare, work)
            pl.add(work[0:2, 0:32], spare[2:4, 0:32], 1.0)
            work[0, 1] = pl.getval(sums, 0) + tile.valid_shape[0]
            pl.cast(narrow, work, mode=pl.RoundMode.CAST_RINT)
            pl.system.sync_src(set_pipe=pl.PipeType.V, wait_pipe=pl.PipeType.MTE3, event_id=0)
            pl.system.sync_dst(set_pipe=pl.PipeType.V, wait_pipe=pl.PipeType.MTE3, event_id=0)
            pl.store_tile(out, narrow, [step, 0])
            pl.system.bar_all()


LAUNCH = {"grid": (2,), "arguments": {"x": "small", "rows": 3}}
