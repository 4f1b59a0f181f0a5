"""Pipes that are ordered by hand, with a flag and a barrier."""

import simtemu.language as pl


@pl.jit(auto_mutex=False)
def flags(x: pl.Tensor[[8, 64], pl.DT_FP32]):
    tile = pl.make_tile(pl.TileType(shape=[8, 64], dtype=pl.DT_FP32), addr=0)
    with pl.section_vector():
        pl.load(tile, x, [0, 0])
        pl.system.sync_src(set_pipe=pl.PipeType.MTE2, wait_pipe=pl.PipeType.V, event_id=0)
        pl.system.sync_dst(set_pipe=pl.PipeType.MTE2, wait_pipe=pl.PipeType.V, event_id=0)
        pl.relu(tile, tile)
        pl.system.bar_all()
        pl.store(x, tile, [0, 0])


LAUNCH = flags[1]
