"""A mixture-of-experts router with four mistakes, which docs/tutorial.md finds. Do not copy it as it is."""

import ml_dtypes
import numpy as np
import pypto_pro.language as pl

WIDTH = 128
WARP = EXPERTS = 32  # One lane for each expert.
TOKENS = 32  # For each block, of which each vector core takes half.
HALF = TOKENS // 2
SCALE = 64.0  # Applied before rounding to FP8, so that small values keep their precision.
SCORED = 0  # A cross-core flag.


@pl.vector_function(mode="simt", max_threads=WARP * HALF)
def dispatch(scores, codes, first, counts, routes, queues):
    """A warp takes a token: it picks the expert, claims a slot in that expert's queue, and fills it."""
    lane, row = pl.simt.thread_idx().x, pl.simt.thread_idx().y
    score = scores[row, lane]
    best = pl.simt.warp_reduce_max(score)
    winners = pl.simt.cast(pl.simt.warp_ballot(score == best), pl.DT_INT32)
    expert = pl.simt.ffs(winners)

    slot = pl.simt.cast(0, pl.DT_INT32)
    if lane == 0:
        slot = counts[expert]
        counts[expert] = slot + 1
        routes[first + row, 0] = expert
        routes[first + row, 1] = slot
    slot = pl.simt.warp_shfl(slot, 0)
    for column in pl.range(lane, WIDTH, WARP):
        queues[expert, slot, column] = codes[row, column]


def tile(space, shape, dtype, address=0):
    kind = pl.TileType(shape=shape, dtype=dtype, target_memory=space)
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids="auto", depth=1).current()


@pl.jit()
def route(
    x: pl.Tensor[[pl.STATIC, WIDTH], pl.DT_FP32],
    gate: pl.Tensor[[WIDTH, EXPERTS], pl.DT_FP32],
    counts: pl.Tensor[[EXPERTS], pl.DT_INT32],
    routes: pl.Tensor[[pl.STATIC, 2], pl.DT_INT32],
    queues: pl.Tensor[[EXPERTS, pl.STATIC, WIDTH], pl.DT_UINT8],
):
    scores = tile(pl.MemorySpace.Vec, [HALF, EXPERTS], pl.DT_FP32)
    first = pl.get_block_idx() // pl.get_subblock_num() * TOKENS

    with pl.section_cube():
        staged_x = tile(pl.MemorySpace.Mat, [TOKENS, WIDTH], pl.DT_FP32)
        staged_gate = tile(pl.MemorySpace.Mat, [WIDTH, EXPERTS], pl.DT_FP32, 16 << 10)
        left = tile(pl.MemorySpace.Left, [TOKENS, WIDTH], pl.DT_FP32)
        right = tile(pl.MemorySpace.Right, [WIDTH, EXPERTS], pl.DT_FP32)
        acc = tile(pl.MemorySpace.Acc, [TOKENS, EXPERTS], pl.DT_FP32)
        pl.load(staged_x, x, [first, 0])
        pl.load(staged_gate, gate, [0, 0])
        pl.move(left, staged_x)
        pl.move(right, staged_gate)
        pl.matmul(acc, left, right)
        pl.move(scores, acc, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)
        pl.system.set_cross_core(pipe=pl.PipeType.FIX, event_id=SCORED)

    with pl.section_vector():
        reals = pl.make_tile(pl.TileType(shape=[HALF, WIDTH], dtype=pl.DT_FP32), addr=2 << 10)
        codes = tile(pl.MemorySpace.Vec, [HALF, WIDTH], pl.DT_FP8E4M3FN, 10 << 10)
        code_bytes = pl.reinterpret(codes, dtype=pl.DT_UINT8, shape=[HALF, WIDTH])
        own = first + pl.get_subblock_idx() * HALF
        pl.load(reals, x, [own, 0])
        pl.muls(reals, reals, SCALE)
        pl.cast(codes, reals, mode=pl.RoundMode.CAST_RINT)
        pl.system.wait_cross_core(pipe=pl.PipeType.V, event_id=SCORED)
        dispatch[WARP, HALF](scores, code_bytes, own, counts, routes, queues)


tokens = 64
random = np.random.RandomState(3)
x = random.randint(-200, 200, (tokens, WIDTH)).astype(np.float32) / 128
x[41, 7] = 12.0  # Real activations have outliers.
gate = random.randint(-8, 9, (WIDTH, EXPERTS)).astype(np.float32) / 32
counts, routes = np.zeros(EXPERTS, np.int32), np.zeros((tokens, 2), np.int32)
queues = np.zeros((EXPERTS, tokens, WIDTH), np.uint8)
route[tokens // TOKENS](x, gate, counts, routes, queues)

experts = (x @ gate).argmax(axis=1)
codes = (x * SCALE).astype(ml_dtypes.float8_e4m3fn).view(np.uint8)
for token, (expert, slot) in enumerate(routes):
    if expert != experts[token]:
        raise SystemExit(f"token {token} went to expert {expert}, not {experts[token]}")
    if (queues[expert, slot] != codes[token]).any():
        raise SystemExit(f"token {token} is not in its slot")
print(f"all {tokens} tokens arrived")
