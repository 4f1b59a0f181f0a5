"""Tile operations as device kernels, transfers included, beside NumPy."""

import numpy as np

import simtemu.language as pl
from benchmarks.results import count, faster
from benchmarks.timing import best_times, checked_time, race
from kernels.cases import VECTOR_CORES, Case, uniform

WIDTH = 2048
ROWS = 2
STRIP_ROWS, STRIP_WIDTH = 8, 512
RECORD = 2  # The FP32 columns of a value and its index.
RUN = 32 * RECORD
Matrix = pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32]


def tile(rows, columns, address, dtype=pl.DT_FP32):
    kind = pl.TileType(shape=[rows, columns], dtype=dtype)
    return pl.make_tile_group(type=kind, addrs=address << 10, mutex_ids="auto", depth=1).current()


def row_reduction(operation, dtype=pl.DT_FP32):
    @pl.jit()
    def kernel(x: Matrix, out: pl.Tensor[[pl.STATIC, 1], dtype]):
        rows, results = tile(ROWS, WIDTH, 0), tile(8, 1, 64, dtype)
        with pl.section_vector():
            pl.set_validshape(results, [ROWS, 1])
            for first in pl.range(pl.get_block_idx() * ROWS, x.shape[0], pl.get_block_num() * ROWS):
                pl.load(rows, x, [first, 0])
                operation(results, rows, rows)
                pl.store(out, results, [first, 0])

    return kernel[VECTOR_CORES]


def column_reduction(operation, combine):
    """Each block takes a strip of columns."""

    @pl.jit()
    def kernel(x: Matrix, out: Matrix):
        rows, part, total = (
            tile(STRIP_ROWS, STRIP_WIDTH, 0),
            tile(1, STRIP_WIDTH, 64),
            tile(1, STRIP_WIDTH, 72),
        )
        with pl.section_vector():
            column = pl.get_block_idx() * STRIP_WIDTH
            pl.load(rows, x, [0, column])
            operation(total, rows, rows)
            for first in pl.range(STRIP_ROWS, x.shape[0], STRIP_ROWS):
                pl.load(rows, x, [first, column])
                operation(part, rows, rows)
                combine(total, total, part)
            pl.store(out, total, [0, column])

    return kernel[WIDTH // STRIP_WIDTH]


@pl.jit()
def subtract_column(x: Matrix, column: Matrix, out: Matrix):
    rows, scalars = tile(ROWS, WIDTH, 0), tile(8, 1, 64)
    with pl.section_vector():
        pl.set_validshape(scalars, [ROWS, 1])
        for first in pl.range(pl.get_block_idx() * ROWS, x.shape[0], pl.get_block_num() * ROWS):
            pl.load(rows, x, [first, 0])
            pl.load(scalars, column, [first, 0])
            pl.row_expand_sub(rows, rows, scalars)
            pl.store(out, rows, [first, 0])


@pl.jit()
def multiply_by_row(x: Matrix, row: Matrix, out: Matrix):
    rows, scalars = tile(ROWS, WIDTH, 0), tile(1, WIDTH, 64)
    with pl.section_vector():
        pl.load(scalars, row, [0, 0])
        for first in pl.range(pl.get_block_idx() * ROWS, x.shape[0], pl.get_block_num() * ROWS):
            pl.load(rows, x, [first, 0])
            pl.col_expand_mul(rows, rows, scalars)
            pl.store(out, rows, [first, 0])


@pl.jit()
def sort_rows(x: Matrix, out: Matrix):
    """Each row becomes records, in descending order."""
    values, indices = tile(1, WIDTH, 0), tile(1, WIDTH, 8, pl.DT_UINT32)
    runs, merged = tile(1, RECORD * WIDTH, 16), tile(1, RECORD * WIDTH, 32)
    with pl.section_vector():
        pl.fill_index(indices, 0)
        for row in pl.range(pl.get_block_idx(), x.shape[0], pl.get_block_num()):
            pl.load(values, x, [row, 0])
            pl.sort32(runs, values, indices)
            pl.mrgsort(merged, runs, block_len=RUN)
            pl.mrgsort(runs, merged, block_len=4 * RUN)
            pl.mrgsort(merged, runs, block_len=16 * RUN)
            pl.store(out, merged, [row, 0])


def data(settings):
    return uniform((max(settings.elements // WIDTH, STRIP_ROWS), WIDTH), 0, 1)


def compare(settings, measure, x, out, ours, peer, tolerance=0.0):
    """NumPy's own result is the reference."""
    peer()
    expected = out.copy()
    cases = (Case(launch, (x,), (out,), lambda: (expected,), tolerance) for launch in (ours, peer))
    return faster(f"{measure}, {count(x.size)}, against NumPy", *race(*cases, seconds=settings.seconds))


def reductions(settings):
    """Row and column reductions against NumPy"""
    x = data(settings)
    column, row = np.empty((len(x), 1), np.float32), np.empty((1, WIDTH), np.float32)
    indices = np.empty((len(x), 1), np.int32)

    def reduction(name, kernel, peer, axis, out, tolerance=0.0):
        sides = lambda: kernel(x, out), lambda: peer(x, axis=axis, out=out, keepdims=True)
        return compare(settings, f"pl.{name}", x, out, *sides, tolerance)

    yield reduction("row_sum", row_reduction(pl.row_sum), np.sum, 1, column, 1e-5)
    yield reduction("row_max", row_reduction(pl.row_max), np.max, 1, column)
    yield reduction("row_argmax", row_reduction(pl.row_argmax, pl.DT_INT32), np.argmax, 1, indices)
    yield reduction("col_sum", column_reduction(pl.col_sum, pl.add), np.sum, 0, row, 1e-5)
    yield reduction("col_max", column_reduction(pl.col_max, pl.maximum), np.max, 0, row)


def broadcasts(settings):
    """Broadcasts against NumPy"""
    x = data(settings)
    out = np.empty_like(x)

    def broadcast(name, kernel, peer, small):
        sides = lambda: kernel[VECTOR_CORES](x, small, out), lambda: peer(x, small, out=out)
        return compare(settings, f"pl.{name}", x, out, *sides)

    yield broadcast("row_expand_sub", subtract_column, np.subtract, x[:, :1].copy())
    yield broadcast("col_expand_mul", multiply_by_row, np.multiply, x[:1].copy())


def sorting(settings):
    """Sorting against NumPy"""
    x = data(settings)
    records = np.empty((len(x), RECORD * WIDTH), np.float32)
    order = np.argsort(-x, axis=1, kind="stable")
    words = [np.take_along_axis(x, order, axis=1), order.astype(np.uint32).view(np.float32)]
    expected = np.stack(words, axis=2).reshape(records.shape)
    case = Case(lambda: sort_rows[VECTOR_CORES](x, records), (x,), (records,), lambda: (expected,))
    checked_time(case)
    # The device always sorts values with their indices. `np.sort` does less, and is the harder peer.
    ours, *peers = best_times(case.launch, x.argsort, lambda: np.sort(x), seconds=settings.seconds)
    for name, peer in zip(("np.argsort", "np.sort"), peers, strict=True):
        yield faster(f"pl.sort32 and pl.mrgsort, {count(x.size)}, against {name}", ours, peer)
