"""Vector registers and masks."""

import simtemu.language as pl
from simtemu.language import Vf as vf


@pl.vector_function
def transform(source, codes, count):
    full = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=pl.DT_FP32)
    total = vf.full(0.0, full, dtype=pl.DT_FP32)
    for k in pl.range(2):
        mask = vf.update_mask(pl.min(64, count - k * 64), dtype=pl.DT_FP32)
        values = vf.load_align(source, k * 64)
        top = vf.reduce_max(values, mask)
        top = vf.full(top, mask)
        positive = vf.gt(values, 0.0, mask)
        values = vf.select(values, top, positive)
        total = vf.add(total, values, full)
        exponents = vf.shift_right(vf.bit_cast(values, dtype=pl.DT_INT32), 23, mask)
        lanes = vf.arange(0, pl.DT_UINT32)
        picked = vf.gather(source, lanes, mask)
        even, _odd = vf.de_interleave(picked, total)
        scaled = vf.muls(even, 0.5, mask)
        narrow = vf.astype(scaled, mask, dtype=pl.DT_FP8E4M3FN, saturate=pl.SaturateMode.ON)
        vf.store_align(codes, narrow, mask, k * 64, dist=pl.StoreDist.PACK4)
    vf.mem_bar(mode=pl.MemBarMode.VLD_VST)
    cursor = vf.unalign_reg_for_store()
    vf.store_unalign(source, total, cursor, 3, post_update=True)
    vf.store_unalign_post(source, cursor, 0, post_update=True)


@pl.jit()
def kernel(x: pl.Tensor[[1, 128], pl.DT_FP32], out: pl.Tensor[[1, 128], pl.DT_UINT8], count: pl.DT_INT64):
    source = pl.make_tile(pl.TileType(shape=[1, 128], dtype=pl.DT_FP32), addr=0)
    codes = pl.make_tile(pl.TileType(shape=[1, 128], dtype=pl.DT_FP8E4M3FN), addr=1024)
    with pl.section_vector():
        pl.set_ctrl_spr(60, 60, 0)
        pl.load(source, x, [0, 0])
        pl.system.bar_all()
        transform(source, codes, count)
        pl.system.bar_all()
        pl.store(out, pl.reinterpret(codes, dtype=pl.DT_UINT8, shape=[1, 128]), [0, 0])


LAUNCH = {"grid": (1,), "arguments": {"x": "small", "count": 100}}
