"""The kernels under test: symmetric INT8 quantization of rows, and a histogram of the codes."""

import pypto_pro.language as pl

ROWS = 4
COLUMNS = 128
WARPS = COLUMNS // 32


@pl.vector_function(mode="simt", max_threads=COLUMNS)
def quantize_row(x, codes, scales, warp_peaks):
    row = pl.simt.block_idx().x
    column = pl.simt.linear_thread_idx()
    value = x[row, column]

    peak = pl.simt.warp_reduce_max(pl.simt.abs(value))
    if column % 32 == 0:
        warp_peaks[0, column // 32] = peak
    pl.simt.syncthreads()
    for warp in pl.range(WARPS):
        peak = pl.simt.max(peak, warp_peaks[0, warp])

    scale = peak / 127.0
    if scale == 0.0:
        scale = 1.0
    if column == 0:
        scales[row] = scale
    code = pl.simt.cast(value / scale, pl.DT_INT32, mode=pl.RoundMode.CAST_RINT)
    codes[row, column] = max(-127, min(127, code))


@pl.jit()
def quantize(
    x: pl.Tensor[[ROWS, COLUMNS], pl.DT_FP32],
    codes: pl.Tensor[[ROWS, COLUMNS], pl.DT_INT8],
    scales: pl.Tensor[[ROWS], pl.DT_FP32],
):
    peaks_type = pl.TileType(shape=[1, 8], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Vec)
    warp_peaks = pl.make_tile(peaks_type, addr=0)
    with pl.section_vector():
        quantize_row[COLUMNS](x, codes, scales, warp_peaks)


@pl.jit(mode="simt", max_threads=256)
def histogram(codes: pl.Tensor[[pl.STATIC], pl.DT_INT8], counts: pl.Tensor[[256], pl.DT_UINT32]):
    i = pl.simt.block_idx().x * pl.simt.block_dim().x + pl.simt.thread_idx().x
    if i < codes.shape[0]:
        pl.simt.atomic_add(counts, [codes[i] + 128], 1)
