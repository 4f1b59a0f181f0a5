"""Whole operators, written and synchronised as they would be for a device."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pytest

import simtemu
import simtemu.language as pl
from simtemu.language import Vf as vf
from tests.oracles import cube
from tests.support.cube import exact, whole

TS = TKV = TD = 128
HALF = TS // 2
QK_READY, P_READY, PV_READY, QK_FREE, PV_FREE = (0, 1), (2, 3), (4, 5), (6, 7), (8, 9)


@dataclass
class Tiling:
    sq: int
    skv: int
    scale: float
    work: int[4]


def group(space, shape, dtype, addrs, ids, layout=None, compact=1):
    kind = pl.TileType(
        shape=shape, dtype=dtype, target_memory=space, layout=layout, valid_shape=[-1, -1], compact=compact
    )
    return pl.make_tile_group(type=kind, addrs=addrs, mutex_ids=ids)


@pl.vector_function
def softmax_into_nz(scores, packed, largest, total, decay, rows, columns, scale):
    """Each row's FP16 weights go straight into an NZ tile of pitch 65, by a store of 32-byte blocks."""
    every = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=pl.DT_FP32)
    halves = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=pl.DT_FP16)
    low_mask = vf.update_mask(columns, dtype=pl.DT_FP32)
    high_mask = vf.update_mask(pl.max(columns - 64, 0), dtype=pl.DT_FP32)
    lowest = vf.full(-1e30, every, dtype=pl.DT_FP32)
    for row in pl.range(rows):
        low = vf.load_align(scores, row * TKV)
        high = vf.load_align(scores, row * TKV + 64)
        low = vf.muls(low, scale, every)
        high = vf.muls(high, scale, every)
        low = vf.select(low, lowest, low_mask)
        high = vf.select(high, lowest, high_mask)
        old = vf.load_align(largest, row, dist=pl.LoadDist.BRC_B32)
        top = vf.max(low, high, every)
        top = vf.reduce_max(top, every)
        top = vf.full(top, every)
        top = vf.max(top, old, every)
        even, odd = vf.de_interleave(low, high)
        even = vf.exp_sub(even, top, every)
        odd = vf.exp_sub(odd, top, every)
        factor = vf.exp_sub(old, top, every)
        added = vf.add(even, odd, every)
        added = vf.reduce_sum(added, every)
        so_far = vf.load_align(total, row, dist=pl.LoadDist.BRC_B32)
        added = vf.mul_add_dst(so_far, factor, every)
        vf.store_align(largest, top, every, row, dist=pl.StoreDist.FIRST_ELEMENT)
        vf.store_align(decay, factor, every, row, dist=pl.StoreDist.FIRST_ELEMENT)
        vf.store_align(total, added, every, row, dist=pl.StoreDist.FIRST_ELEMENT)
        narrow_even = vf.astype(even, every, dtype=pl.DT_FP16, layout=pl.CastLayout.ZERO)
        narrow_odd = vf.astype(odd, every, dtype=pl.DT_FP16, layout=pl.CastLayout.ONE)
        weights = vf.or_(narrow_even, narrow_odd, halves)
        vf.store_align(
            packed,
            weights,
            halves,
            data_copy_mode=pl.DataCopyMode.DATA_BLOCK_COPY,
            block_stride=HALF + 1,
            repeat_stride=1,
            post_update=True,
        )


def scores_step(task, q, k, on_cube, scores):
    tile_k, right, acc = on_cube.k.next(), on_cube.right.next(), on_cube.acc.next()
    tile_q, left = on_cube.q.next(), on_cube.left.next()
    pl.set_validshape(tile_q, [task.rows, TD])
    pl.set_validshape(left, [task.rows, TD])
    pl.set_validshape(tile_k, [TD, task.columns])
    pl.set_validshape(right, [TD, task.columns])
    pl.set_validshape(acc, [task.rows, task.columns])
    pl.load_tile(tile_q, q, [0, task.row, task.head, 0], order=[1, 3])
    pl.load(tile_k, k, [0, task.step * TKV, task.head, 0], order=[3, 1])
    pl.move(left, tile_q)
    pl.move(right, tile_k)
    pl.matmul(acc, left, right)
    pl.system.wait_cross_core(pipe=pl.PipeType.FIX, event_id=QK_FREE[task.slot])
    pl.move(scores[task.slot], acc, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)
    pl.system.set_cross_core(pipe=pl.PipeType.FIX, event_id=QK_READY[task.slot])


def values_step(task, v, on_cube, weights, products):
    tile_v, left, right, acc = on_cube.v.next(), on_cube.left.next(), on_cube.right.next(), on_cube.acc.next()
    pl.set_validshape(tile_v, [task.columns, TD])
    pl.set_validshape(left, [task.rows, task.columns])
    pl.set_validshape(right, [task.columns, TD])
    pl.set_validshape(acc, [task.rows, TD])
    pl.load(tile_v, v, [0, task.step * TKV, task.head, 0], order=[1, 3])
    pl.system.wait_cross_core(pipe=pl.PipeType.MTE1, event_id=P_READY[task.slot])
    pl.move(left, weights[task.slot])
    pl.move(right, tile_v)
    pl.matmul(acc, left, right)
    pl.system.wait_cross_core(pipe=pl.PipeType.FIX, event_id=PV_FREE[task.slot])
    pl.move(products[task.slot], acc, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)
    pl.system.set_cross_core(pipe=pl.PipeType.FIX, event_id=PV_READY[task.slot])


@pl.jit(auto_mutex=True)
def flash_attention(
    q_ptr: pl.Ptr[pl.DT_FP16],
    k: pl.Tensor[[1, pl.DYNAMIC, pl.DYNAMIC, TD], pl.DT_FP16],
    v: pl.Tensor[[1, pl.DYNAMIC, pl.DYNAMIC, TD], pl.DT_FP16],
    out: pl.Tensor[[1, pl.DYNAMIC, pl.DYNAMIC, TD], pl.DT_FP32],
    tiling: Tiling,
):
    """The cube runs one step ahead of the vector cores, through two slots."""
    heads, steps = k.shape[2], (tiling.skv + TKV - 1) // TKV
    q = pl.make_tensor(q_ptr, [1, tiling.sq, heads, TD], [tiling.sq * heads * TD, heads * TD, TD, 1])
    scores = group(pl.MemorySpace.Vec, [HALF, TKV], pl.DT_FP32, 0, [0, 1])
    products = group(pl.MemorySpace.Vec, [HALF, TD], pl.DT_FP32, 0x10000, [2, 3])
    weights = group(pl.MemorySpace.Mat, [TS, TKV], pl.DT_FP16, 0, [4, 5], pl.NZ)

    with pl.section_cube():
        on_cube = pl.make_tuple(
            q=group(pl.MemorySpace.Mat, [TS, TD], pl.DT_FP16, 0x10000, [6, 7], pl.NZ),
            k=group(pl.MemorySpace.Mat, [TD, TKV], pl.DT_FP16, 0x20000, [8, 9], pl.ZN),
            v=group(pl.MemorySpace.Mat, [TKV, TD], pl.DT_FP16, 0x30000, [10, 11], pl.NZ),
            left=group(pl.MemorySpace.Left, [TS, TD], pl.DT_FP16, [0, 0x8000], [12, 13], pl.NZ),
            right=group(pl.MemorySpace.Right, [TD, TKV], pl.DT_FP16, [0, 0x8000], [14, 15], pl.ZN),
            acc=group(pl.MemorySpace.Acc, [TS, TKV], pl.DT_FP32, 0, [16, 17, 18, 19], pl.NZ),
        )
        tasks = pl.struct_array(2, "Task", head=0, row=0, step=0, rows=0, columns=0, slot=0)
        for work in pl.range(tiling.work[pl.get_block_idx()], tiling.work[pl.get_block_idx() + 1]):
            for step in pl.range(steps + 1):
                if step < steps:
                    task = tasks[step % 2]
                    task.head = work % heads
                    task.row = work // heads
                    task.step = step
                    task.slot = step % 2
                    task.rows = pl.min(TS, tiling.sq - task.row * TS)
                    task.columns = pl.min(TKV, tiling.skv - step * TKV)
                    scores_step(task, q, k, on_cube, scores)
                if step > 0:
                    values_step(tasks[(step - 1) % 2], v, on_cube, weights, products)

    with pl.section_vector():
        block, sub = pl.get_block_idx() // 2, pl.get_subblock_idx()
        packed = group(pl.MemorySpace.Vec, [HALF + 1, TKV], pl.DT_FP16, 0x20000, [6], pl.NZ, None).next()
        result = group(pl.MemorySpace.Vec, [HALF, TD], pl.DT_FP32, 0x28000, [7]).next()
        columns_of = group(pl.MemorySpace.Vec, [HALF, 1], pl.DT_FP32, 0x30000, [8, 9, 10], pl.DN)
        rows_of = group(pl.MemorySpace.Vec, [1, HALF], pl.DT_FP32, 0x30000, [8, 9, 10])
        for slot in pl.range(2):
            pl.system.set_cross_core(pipe=pl.PipeType.V, event_id=QK_FREE[slot])
            pl.system.set_cross_core(pipe=pl.PipeType.V, event_id=PV_FREE[slot])
        for work in pl.range(tiling.work[block], tiling.work[block + 1]):
            first = work // heads * TS
            m = pl.min(TS, tiling.sq - first)
            half = (m + 1) // 2
            rows = half if sub == 0 else m - half
            pl.set_validshape(result, [rows, TD])
            pl.set_validshape(columns_of, [rows, 1])
            pl.expands(result, 0.0)
            pl.expands(rows_of[0], -1e30)
            pl.expands(rows_of[1], 0.0)
            for step in pl.range(steps):
                slot, n = step % 2, pl.min(TKV, tiling.skv - step * TKV)
                pl.system.wait_cross_core(pipe=pl.PipeType.V, event_id=QK_READY[slot])
                softmax_into_nz(
                    scores[slot], packed, rows_of[0], rows_of[1], rows_of[2], rows, n, tiling.scale
                )
                pl.system.set_cross_core(pipe=pl.PipeType.V, event_id=QK_FREE[slot])
                pl.set_validshape(packed, [rows, n])
                pl.insert(weights[slot], packed, [sub * half, 0])
                pl.system.set_cross_core(pipe=pl.PipeType.MTE3, event_id=P_READY[slot])
                pl.system.wait_cross_core(pipe=pl.PipeType.V, event_id=PV_READY[slot])
                pl.row_expand_mul(result, result, columns_of[2])
                pl.add(result, result, products[slot])
                pl.system.set_cross_core(pipe=pl.PipeType.V, event_id=PV_FREE[slot])
            pl.row_expand_div(result, result, columns_of[1])
            pl.store(out, result, [0, first + sub * half, work % heads, 0], order=[1, 3])


@pytest.mark.parametrize(("sq", "skv"), [(256, 256), (129, 333), (77, 5)])
def test_flash_attention(sq, skv):
    random = np.random.default_rng(0)
    q, k, v = (random.normal(size=(1, length, 2, TD)).astype(np.float16) for length in (sq, skv, skv))
    out, work = np.full(q.shape, np.nan, np.float32), 2 * -(-sq // TS)
    flash_attention[None, 3](q, k, v, out, Tiling(sq, skv, 0.125, [0, 1, work - 1, work]))
    powers = np.exp(np.einsum("qhd,khd->hqk", q[0].astype(float), k[0]) * 0.125)
    expected = np.einsum("hqk,khd->qhd", powers / powers.sum(axis=2, keepdims=True), v[0])
    np.testing.assert_allclose(out[0], expected, atol=2e-3)
    assert len(flash_attention._compiled_by_signature) == 1


def assert_clean(launch):
    with simtemu.sanitize() as report:
        launch()
    assert report.findings == []


@pytest.mark.long
def test_the_sanitizer_finds_nothing_in_these_operators():
    assert_clean(lambda: test_flash_attention(129, 333))
    assert_clean(test_a_quantised_matmul_with_flags_by_hand)
    assert_clean(lambda: test_a_product_split_along_k_over_the_whole_chip(1))


def handshake(first, second, event=0):
    pl.system.sync_src(set_pipe=first, wait_pipe=second, event_id=event)
    pl.system.sync_dst(set_pipe=first, wait_pipe=second, event_id=event)


def at(address, space, shape, dtype, **options):
    return pl.make_tile(pl.TileType(shape=shape, dtype=dtype, target_memory=space, **options), addr=address)


@pl.jit(auto_mutex=False)
def quantised_matmul(
    a: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_INT8],
    b: pl.Tensor[[pl.DYNAMIC, 64], pl.DT_INT8],
    bias: pl.Tensor[[1, 64], pl.DT_INT32],
    words: pl.Tensor[[1, 64], pl.DT_INT64],
    out: pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP16],
):
    """Flags by hand, and tuples of tiles for double buffering."""
    staged = pl.TileType(shape=[64, 64], dtype=pl.DT_INT8, target_memory=pl.MemorySpace.Mat, layout=pl.NZ)
    staged_a = (pl.make_tile(staged, addr=0, size=4096), pl.make_tile(staged, addr=4096, size=4096))
    staged_b = (pl.make_tile(staged, addr=8192, size=4096), pl.make_tile(staged, addr=12288, size=4096))
    staged_bias = at(0x4000, pl.MemorySpace.Mat, [1, 64], pl.DT_INT32, layout=pl.ND)
    staged_words = at(0x5000, pl.MemorySpace.Mat, [1, 64], pl.DT_INT64, layout=pl.ND)
    left = at(0, pl.MemorySpace.Left, [64, 64], pl.DT_INT8, layout=pl.NZ)
    right = at(0, pl.MemorySpace.Right, [64, 64], pl.DT_INT8, layout=pl.ZN)
    acc = at(0, pl.MemorySpace.Acc, [64, 64], pl.DT_INT32, layout=pl.NZ, fractal=1024)
    table = at(0, pl.MemorySpace.Bias, [1, 64], pl.DT_INT32)
    scaling = at(0, pl.MemorySpace.Scaling, [1, 64], pl.DT_INT64)
    with pl.section_cube():
        pl.load(staged_bias, bias, [0, 0])
        pl.load(staged_words, words, [0, 0])
        handshake(pl.PipeType.MTE2, pl.PipeType.MTE1)
        pl.move(table, staged_bias)
        handshake(pl.PipeType.MTE2, pl.PipeType.FIX)
        pl.move(scaling, staged_words)
        pl.system.bar_fix()
        for slot in pl.range(2):
            pl.system.sync_src(set_pipe=pl.PipeType.MTE1, wait_pipe=pl.PipeType.MTE2, event_id=slot)
        slot = 0
        for row in pl.range(pl.get_block_idx(), a.shape[0] // 64, pl.get_block_num()):
            for step in pl.range(a.shape[1] // 64):
                pl.system.sync_dst(set_pipe=pl.PipeType.MTE1, wait_pipe=pl.PipeType.MTE2, event_id=slot)
                pl.load_tile(staged_a[slot], a, [row, step])
                pl.load_tile(staged_b[slot], b, [step, 0])
                handshake(pl.PipeType.MTE2, pl.PipeType.MTE1, slot)
                pl.move(left, staged_a[slot])
                pl.move(right, staged_b[slot])
                pl.system.sync_src(set_pipe=pl.PipeType.MTE1, wait_pipe=pl.PipeType.MTE2, event_id=slot)
                handshake(pl.PipeType.MTE1, pl.PipeType.M)
                if step == 0:
                    pl.matmul(acc, left, right, table)
                else:
                    pl.matmul_acc(acc, acc, left, right)
                handshake(pl.PipeType.M, pl.PipeType.MTE1)
                slot = 1 - slot
            handshake(pl.PipeType.M, pl.PipeType.FIX)
            pl.store_tile(out, acc, [row, 0], scale=scaling)
            handshake(pl.PipeType.FIX, pl.PipeType.M)
        for slot in pl.range(2):
            pl.system.sync_dst(set_pipe=pl.PipeType.MTE1, wait_pipe=pl.PipeType.MTE2, event_id=slot)
        pl.system.bar_all()


def test_a_quantised_matmul_with_flags_by_hand():
    a, b, bias = whole(320, 192, dtype=np.int8), whole(192, 64, dtype=np.int8), whole(1, 64, dtype=np.int32)
    words, out = cube.scale_word(np.linspace(-2, 2, 64), signed=True)[None], np.zeros((320, 64), np.float16)
    quantised_matmul[2](a, b, bias, words, out)
    expected = cube.fixpipe(cube.integer_product(a, b, bias), "FP16", words)
    np.testing.assert_array_equal(out.view(np.uint16), expected)


@pl.jit()
def split_k(
    a: pl.Tensor[[64, pl.STATIC], pl.DT_FP32],
    b: pl.Tensor[[pl.STATIC, 64], pl.DT_FP32],
    sums: pl.Tensor[[64, 64], pl.DT_FP32],
    out: pl.Tensor[[64, 64], pl.DT_FP32],
):
    """Vector cores clear the sums, every cube adds its share, and vector cores then apply ReLU."""
    row = group(pl.MemorySpace.Vec, [1, 64], pl.DT_FP32, 0, [0]).next()
    with pl.section_vector():
        pl.expands(row, 0.0)
        pl.store(sums, row, [pl.get_block_idx(), 0])
    pl.system.sync_all()
    with pl.section_cube():
        staged_a = group(pl.MemorySpace.Mat, [64, 8], pl.DT_FP32, 0, [1]).next()
        staged_b = group(pl.MemorySpace.Mat, [8, 64], pl.DT_FP32, 0x4000, [2], pl.ZN).next()
        left = group(pl.MemorySpace.Left, [64, 8], pl.DT_FP32, 0, [3]).next()
        right = group(pl.MemorySpace.Right, [8, 64], pl.DT_FP32, 0, [4]).next()
        acc = group(pl.MemorySpace.Acc, [64, 64], pl.DT_FP32, 0, [5]).next()
        pl.load_tile(staged_a, a, [0, pl.get_block_idx()])
        pl.load(staged_b, pl.make_tensor(b, [64, 256]), [0, 8 * pl.get_block_idx()], order=[1, 0])
        pl.move(left, staged_a)
        pl.move(right, staged_b)
        pl.matmul(acc, left, right, phase=pl.AccPhase.Final)
        pl.store(sums, acc, [0, 0], atomic=pl.AtomicType.AtomicAdd, phase=pl.STPhase.Final)
    pl.system.sync_all()
    with pl.section_vector():
        pl.load(row, sums, [pl.get_block_idx(), 0])
        pl.relu(row, row)
        pl.store(out, row, [pl.get_block_idx(), 0])


@pytest.mark.parametrize("workers", [1, 2])
def test_a_product_split_along_k_over_the_whole_chip(workers):
    a, b = whole(64, 256, dtype=np.float32), whole(256, 64, dtype=np.float32)
    sums, out = np.full((2, 64, 64), np.nan, np.float32)
    with simtemu.options(workers=workers, timeout=60):
        split_k[32](a, b, sums, out)
    np.testing.assert_array_equal(out, np.maximum(exact(a, b.reshape(64, 256).T), 0))
