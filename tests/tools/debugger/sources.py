"""A kernel with transfers and a register function, for `run_outer`."""

TRANSFERS = """
    kind = pl.TileType(shape=[2, 64], dtype=pl.DT_FP32)
    local = pl.make_tile_group(type=kind, addrs=0, mutex_ids="auto", depth=1).current()
    corner = [2 * pl.get_block_idx(), 8]
    pl.load(local, x, corner)  # @in
    double(local)
    pl.store(x, local, corner)  # @out
"""
DOUBLE = """
    @pl.vector_function
    def double(tile):
        lanes = pl.Vf.update_mask(3, dtype=pl.DT_FP32)
        row = pl.Vf.load_align(tile, 64)  # @register_in
        pl.Vf.store_align(tile, pl.Vf.add(row, row, lanes), lanes, 64)  # @register_out
"""
