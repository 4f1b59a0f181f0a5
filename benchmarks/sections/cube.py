"""Matrix products as device kernels, transfers included, beside NumPy; and the attention kernel's start."""

from tempfile import TemporaryDirectory

import ml_dtypes
import numpy as np

import simtemu
import simtemu.language as pl
from benchmarks.catalogue import SMALL, warm_up
from benchmarks.processes import cache_variables, in_new_process
from benchmarks.results import Row, duration, faster, slower
from benchmarks.timing import checked_time, race
from kernels.cases import CUBE_CORES, Case, integers, uniform

simtemu.install()
from kernels import attention  # noqa: E402
from kernels.matmul import TILE, matmul, next_tile, tiles  # noqa: E402
from kernels.mx_linear import fetch  # noqa: E402

GROUPS = TILE // 32
Codes = pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP8E4M3FN]
Scales = pl.Tensor[[pl.STATIC, pl.STATIC, 2], pl.DT_FP8E8M0]


@pl.jit()
def mx_matmul(a: Codes, b: Codes, sa: Scales, sb: Scales, out: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32]):
    """Of square matrices that are whole tiles."""
    e4m3, e8m0, slots = pl.DT_FP8E4M3FN, pl.DT_FP8E8M0, [0, TILE * TILE >> 4]
    staged = tiles(pl.MemorySpace.Mat, [TILE, TILE], e4m3, depth=4)
    staged_sa = tiles(pl.MemorySpace.Mat, [TILE, GROUPS], e8m0, 64 << 10, layout=pl.ZZ)
    staged_sb = tiles(pl.MemorySpace.Mat, [GROUPS, TILE], e8m0, 65 << 10, layout=pl.NN)
    lefts, rights = (
        tiles(pl.MemorySpace.Left, [TILE, TILE], e4m3),
        tiles(pl.MemorySpace.Right, [TILE, TILE], e4m3),
    )
    left_scales = tiles(pl.MemorySpace.ScaleLeft, [TILE, GROUPS], e8m0, slots)
    right_scales = tiles(pl.MemorySpace.ScaleRight, [GROUPS, TILE], e8m0, slots)
    sums, across = tiles(pl.MemorySpace.Acc, [TILE, TILE], pl.DT_FP32), out.shape[1] // TILE
    with pl.section_cube():
        for index in pl.range(pl.get_block_idx(), across * across, pl.get_block_num()):
            row, column, acc = index // across * TILE, index % across * TILE, next_tile(sums, TILE, TILE)
            for first in pl.range(0, a.shape[1], TILE):
                left = fetch(lefts, staged, TILE, TILE, a, [row, first], [0, 1])
                right = fetch(rights, staged, TILE, TILE, b, [first, column], [0, 1])
                scale_a = fetch(left_scales, staged_sa, TILE, GROUPS, sa, [row, first // 64, 0], [0, 1])
                scale_b = fetch(right_scales, staged_sb, GROUPS, TILE, sb, [first // 64, column, 0], [0, 1])
                if first == 0:
                    pl.matmul_mx(acc, left, right, scale_a, scale_b)
                else:
                    pl.matmul_mx_acc(acc, acc, left, right, scale_a, scale_b)
            pl.store(out, acc, [row, column])


def product_cases(size):
    """NumPy's FP32 product, then ours in FP16, FP8 and MX. Every format holds the same values exactly."""
    codes = uniform((2, size, size), -1, 1).astype(ml_dtypes.float8_e4m3fn)
    singles, halves, out = (
        codes.astype(np.float32),
        codes.astype(np.float16),
        np.empty((size, size), np.float32),
    )
    sa, sb = integers((2, size, size // 32), 126, 129).astype(np.uint8)
    paired = sa.reshape(size, -1, 2), sb.reshape(size, -1, 2).swapaxes(0, 1).copy()
    scaled_a, scaled_b = (np.exp2(np.float32(each) - 127).repeat(32, axis=1) for each in (sa, sb))
    plain, mx = singles[0] @ singles[1], (singles[0] * scaled_a) @ (singles[1] * scaled_b.T)

    def case(launch, expected=plain):
        return Case(launch, (), (out,), lambda: (expected,), tolerance=1e-4, absolute_tolerance=1e-3)

    def typed(dtype):
        return matmul[None, CUBE_CORES, {"a": dtype, "b": dtype}]

    return [
        case(lambda: np.matmul(*singles, out=out)),
        case(lambda: typed(pl.DT_FP16)(*halves, out)),
        case(lambda: typed(pl.DT_FP8E4M3FN)(*codes, out)),
        case(lambda: mx_matmul[CUBE_CORES](*codes, *paired, out), mx),
    ]


def products(settings):
    """Matrix products against NumPy"""
    size = 256 if settings.quick else 2048
    peer, half, fp8, mx = race(*product_cases(size), seconds=settings.seconds)
    yield faster(f"FP16 product, {size}³, against NumPy's FP32 matmul", half, peer)
    yield slower("The same in FP8, against FP16", fp8, half)
    yield slower("The same in MXFP8, against FP16", mx, half)


def first_attention(scale):
    """Each `scale` makes another kernel, with the same routines."""
    warm_up()
    attention.SCALE = scale
    return checked_time(attention.case(SMALL))


def attention_start(settings):
    """The first launch of the attention kernel"""
    with TemporaryDirectory() as folder:
        for caches, scale in (("empty caches", 0.125), ("its routines cached", 0.1)):
            seconds = in_new_process(first_attention, scale, **cache_variables(folder))
            yield Row(f"Attention, first launch with {caches}", duration(seconds))
