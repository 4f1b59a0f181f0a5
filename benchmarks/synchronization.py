"""The hardest kernels for the sanitizer: threads share much memory, synchronise often, or store sparsely."""

import numpy as np

import simtemu.language as pl
from kernels.cases import Case, ceil_div, integers

THREADS = 256
SIDE = 16
BUCKETS = 1024
Words = pl.Tensor[[pl.STATIC], pl.DT_INT32]
Matrix = pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32]


def tiled_matmul(buffers):
    """With two buffers for each operand, a step needs only one barrier."""

    @pl.vector_function(mode="simt", max_threads=SIDE * SIDE)
    def multiply_squares(a, b, out, left, right):
        across, down = pl.simt.thread_idx().x, pl.simt.thread_idx().y
        squares = out.shape[0] // SIDE
        for square in pl.range(pl.simt.block_idx().x, squares * squares, pl.simt.grid_dim().x):
            row, column = square // squares * SIDE + down, square % squares * SIDE + across
            total = 0.0
            for start in pl.range(0, a.shape[1], SIDE):
                half = start // SIDE % buffers * SIDE
                left[half + down, across] = a[row, start + across]
                right[half + down, across] = b[start + down, column]
                pl.simt.syncthreads()
                for k in pl.range(SIDE):
                    total += left[half + down, k] * right[half + k, across]
                if buffers == 1:
                    pl.simt.syncthreads()
            out[row, column] = total

    @pl.jit()
    def multiply(a: Matrix, b: Matrix, out: Matrix):
        kind = pl.TileType(shape=[buffers * SIDE, SIDE], dtype=pl.DT_FP32)
        left, right = pl.make_tile(kind, addr=0), pl.make_tile(kind, addr=4 * buffers * SIDE * SIDE)
        with pl.section_vector():
            multiply_squares[SIDE, SIDE](a, b, out, left, right)

    return multiply


def tiled_matmul_case(elements, buffers=1):
    """The product takes about four multiplications for each of `elements`. Small integers keep it exact."""
    side = 2 * SIDE * ceil_div(round((4 * elements) ** (1 / 3)), 2 * SIDE)
    a, b = integers((2, side, side), -8, 8).astype(np.float32)
    out, kernel = np.empty_like(a), tiled_matmul(buffers)[32]
    return Case(lambda: kernel(a, b, out), (a, b), (out,), lambda: (a @ b + np.float32(0),))


@pl.jit(mode="simt", max_threads=THREADS)
def sum_by_last_ticket(values: Words, copies: Words, ticket: Words, out: Words):
    i = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    if i < values.shape[0]:
        copies[i] = values[i]
        pl.simt.threadfence()
        if pl.simt.atomic_add(ticket, [0], 1) == values.shape[0] - 1:
            total = pl.simt.cast(0, pl.DT_INT32)
            for other in pl.range(values.shape[0]):
                total += copies[other]
            out[0] = total
            ticket[0] = 0


def tickets_case(threads):
    values, ticket, out = integers(threads, 0, 100), np.zeros(1, np.int32), np.empty(1, np.int32)
    copies, kernel = np.empty_like(values), sum_by_last_ticket[ceil_div(threads, THREADS), THREADS]
    total = values.sum(dtype=np.int32, keepdims=True)
    return Case(lambda: kernel(values, copies, ticket, out), (values,), (out,), lambda: (total,))


@pl.jit(mode="simt", max_threads=THREADS)
def count_under_locks(keys: Words, locks: Words, counts: Words):
    i = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    is_waiting = i < keys.shape[0]
    while is_waiting:
        if pl.simt.atomic_cas(locks, [keys[i]], 0, 1) == 0:
            counts[keys[i]] += 1
            pl.simt.threadfence()
            pl.simt.atomic_exch(locks, [keys[i]], 0)
            is_waiting = False


def locks_case(threads):
    keys, (locks, counts) = integers(threads, 0, BUCKETS), np.zeros((2, BUCKETS), np.int32)

    def launch():
        counts.fill(0)
        count_under_locks[ceil_div(threads, THREADS), THREADS](keys, locks, counts)

    return Case(launch, (keys,), (counts,), lambda: (np.bincount(keys, minlength=BUCKETS).astype(np.int32),))


@pl.jit(mode="simt", max_threads=THREADS)
def sum_down_by_flags(values: Words, flags: Words, sums: Words):
    """Each thread waits for the flag of its like in the block before, and then raises its own."""
    i = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    total = values[i]
    if i >= THREADS:
        while pl.simt.atomic_or(flags, [i - THREADS], 0) == 0:
            pass
        total += sums[i - THREADS]
    sums[i] = total
    pl.simt.threadfence()
    pl.simt.atomic_exch(flags, [i], 1)


def flags_case(threads):
    values = integers(ceil_div(threads, THREADS) * THREADS, 0, 100)
    flags, sums = np.empty_like(values), np.empty_like(values)

    def launch():
        flags.fill(0)
        sum_down_by_flags[len(values) // THREADS, THREADS](values, flags, sums)

    return Case(
        launch, (values,), (sums,), lambda: (values.reshape(-1, THREADS).cumsum(0, np.int32).ravel(),)
    )


@pl.jit(mode="simt", max_threads=THREADS)
def store_far_apart(out: Words):
    thread = pl.simt.thread_idx().x
    out[thread * (out.shape[0] // THREADS)] = thread


def sparse_case(elements):
    out = np.zeros(elements, np.int32)
    stored, expected = out[:: elements // THREADS], np.arange(THREADS, dtype=np.int32)
    return Case(lambda: store_far_apart[1, THREADS](out), (), (stored,), lambda: (expected,))
