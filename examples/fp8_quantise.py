"""FP8 in registers, and the trap in CTRL. Run it with `simtemu run examples/fp8_quantise.py`."""

import ml_dtypes
import numba
import numpy as np
import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

from simtemu import asc

LANES = 64
VALUES = [1.1, -0.001, 448, 464, 465, -1e6, np.inf, np.nan]
E4M3 = ml_dtypes.float8_e4m3fn


@numba.njit
def quantise_with_intrinsics(x, out):
    reals, codes = asc.vector_float(), asc.vector_fp8_e4m3fn_t()
    left = len(x)
    for start in range(0, len(x), LANES):
        mask, left = asc.asc_update_mask_b32(left)
        asc.asc_loadalign(reals, x, start)
        asc.asc_float2e4m3_rn_sat(codes, reals, mask)
        asc.asc_storealign_pack_quarter(out, asc.vector_uint32_t(codes), start, mask)


@pl.vector_function
def quantise_in_place(tile):
    every = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=pl.DT_FP32)
    reals = vf.load_align(tile)
    codes = vf.astype(reals, every, dtype=pl.DT_FP8E4M3FN, saturate=pl.SaturateMode.ON)
    reals = vf.astype(codes, every, dtype=pl.DT_FP32)
    vf.store_align(tile, reals, every)


@pl.jit()
def round_trip(x: pl.Tensor[[LANES], pl.DT_FP32], clear_bit_60: pl.DT_BOOL):
    kind = pl.TileType(shape=[1, LANES], dtype=pl.DT_FP32)
    tile = pl.make_tile_group(type=kind, addrs=0, mutex_ids="auto", depth=1).current()
    with pl.section_vector():
        if clear_bit_60:
            pl.set_ctrl_spr(60, 60, 0)
        pl.load(tile, x, [0])
        quantise_in_place(tile)
        pl.store(x, tile, [0])


def show(label, values):
    print(f"{label:<26}" + "".join(f"{float(value):>12.4g}" for value in values[: len(VALUES)]))


def main():
    x = np.resize(np.array(VALUES, np.float32), LANES)
    print("FP32 to e4m3fn, asking for saturation\n")
    show("value", x)

    codes = np.empty(LANES, np.uint8)
    quantise_with_intrinsics(x, codes)
    show("asc_float2e4m3_rn_sat", codes.view(E4M3))

    for label, clear_bit_60 in (("kernel, CTRL[60] cleared", True), ("kernel, CTRL as it starts", False)):
        result = x.copy()
        round_trip[1](result, clear_bit_60)
        show(label, result)
    print("\nSaturation turns NaN into 0. A kernel gets none until it clears bit 60 of CTRL.")


if __name__ == "__main__":
    main()
