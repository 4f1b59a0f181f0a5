"""Asks for saturation, but a kernel starts with that flag overridden, so 1000 becomes NaN and not 448."""

import sys

import numpy as np
import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

FIXED = "--fixed" in sys.argv


@pl.vector_function
def to_fp8(wide, narrow):
    mask = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=pl.DT_FP32)
    values = vf.load_align(wide, 0)
    codes = vf.astype(values, mask, dtype=pl.DT_FP8E4M3FN, saturate=pl.SaturateMode.ON)
    vf.store_align(narrow, codes, mask, 0, dist=pl.StoreDist.PACK4)


@pl.jit()
def quantize(x: pl.Tensor[[1, 64], pl.DT_FP32], out: pl.Tensor[[1, 64], pl.DT_FP8E4M3FN]):
    wide_type = pl.TileType(shape=[1, 64], dtype=pl.DT_FP32)
    narrow_type = pl.TileType(shape=[1, 64], dtype=pl.DT_FP8E4M3FN)
    wide = pl.make_tile_group(type=wide_type, addrs=0, mutex_ids=[0]).current()
    narrow = pl.make_tile_group(type=narrow_type, addrs=256, mutex_ids=[1]).current()
    with pl.section_vector():
        if FIXED:
            pl.set_ctrl_spr(60, 60, 0)
        pl.load(wide, x, [0, 0])
        to_fp8(wide, narrow)
        pl.store(out, narrow, [0, 0])


quantize(np.full((1, 64), 1000, np.float32), np.zeros((1, 64), np.uint8))
