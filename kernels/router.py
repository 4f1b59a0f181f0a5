"""A mixture-of-experts router: each token goes, in FP8, into the queue of the expert that scores it highest.

The cube scores a tile of tokens against every expert. Meanwhile each vector core rounds half of those tokens
to FP8. Then a warp takes each token: it picks the expert, claims a slot in its queue, and copies the token.
"""

import ml_dtypes
import numpy as np
import pypto_pro.language as pl

from kernels.cases import CUBE_CORES, Case, ceil_div, integers

WIDTH = 128
WARP = EXPERTS = 32  # One lane for each expert.
TOKENS = 32  # In a tile, of which each vector core takes half.
HALF = TOKENS // 2
SCORED, READ = 0, 1  # Cross-core flags.


@pl.vector_function(mode="simt", max_threads=WARP * HALF)
def dispatch(scores, codes, first, counts, routes, weights, queues):
    lane, row = pl.simt.thread_idx().x, pl.simt.thread_idx().y
    token = first + row
    if token >= routes.shape[0]:
        return

    score = scores[row, lane]
    best = pl.simt.warp_reduce_max(score)
    total = pl.simt.warp_reduce_add(pl.simt.exp(score - best))
    winners = pl.simt.cast(pl.simt.warp_ballot(score == best), pl.DT_INT32)
    expert = pl.simt.ffs(winners) - 1  # On a tie, the first.

    slot = pl.simt.cast(0, pl.DT_INT32)
    if lane == 0:
        slot = pl.simt.atomic_add(counts, [expert], 1)
        routes[token, 0] = expert
        routes[token, 1] = slot
        weights[token] = 1.0 / total  # The expert's share of the softmax.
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
    weights: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    queues: pl.Tensor[[EXPERTS, pl.STATIC, WIDTH], pl.DT_UINT8],
):
    """`counts` starts at zero. `routes` gets each token's expert and slot."""
    scores = tile(pl.MemorySpace.Vec, [HALF, EXPERTS], pl.DT_FP32)
    block = pl.get_block_idx() // pl.get_subblock_num()
    tokens, stride = x.shape[0], pl.get_block_num() * TOKENS

    with pl.section_cube():
        staged_x = tile(pl.MemorySpace.Mat, [TOKENS, WIDTH], pl.DT_FP32)
        staged_gate = tile(pl.MemorySpace.Mat, [WIDTH, EXPERTS], pl.DT_FP32, 16 << 10)
        left = tile(pl.MemorySpace.Left, [TOKENS, WIDTH], pl.DT_FP32)
        right = tile(pl.MemorySpace.Right, [WIDTH, EXPERTS], pl.DT_FP32)
        acc = tile(pl.MemorySpace.Acc, [TOKENS, EXPERTS], pl.DT_FP32)
        pl.load(staged_gate, gate, [0, 0])
        pl.move(right, staged_gate)
        for first in pl.range(block * TOKENS, tokens, stride):
            pl.set_validshape(staged_x, [pl.min(tokens - first, TOKENS), WIDTH])
            pl.load(staged_x, x, [first, 0])
            pl.move(left, staged_x)
            pl.matmul(acc, left, right)
            pl.move(scores, acc, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)
            pl.system.set_cross_core(pipe=pl.PipeType.FIX, event_id=SCORED)
            pl.system.wait_cross_core(pipe=pl.PipeType.FIX, event_id=READ)

    with pl.section_vector():
        reals = tile(pl.MemorySpace.Vec, [HALF, WIDTH], pl.DT_FP32, 2 << 10)
        codes = tile(pl.MemorySpace.Vec, [HALF, WIDTH], pl.DT_FP8E4M3FN, 10 << 10)
        code_bytes = pl.reinterpret(codes, dtype=pl.DT_UINT8, shape=[HALF, WIDTH])
        for first in pl.range(block * TOKENS, tokens, stride):
            own = first + pl.get_subblock_idx() * HALF
            if own < tokens:
                rows = pl.min(tokens - own, HALF)
                pl.set_validshape(reals, [rows, WIDTH])
                pl.set_validshape(codes, [rows, WIDTH])
                pl.load(reals, x, [own, 0])
                pl.cast(codes, reals, mode=pl.RoundMode.CAST_RINT)
            pl.system.wait_cross_core(pipe=pl.PipeType.V, event_id=SCORED)
            dispatch[WARP, HALF](scores, code_bytes, own, counts, routes, weights, queues)
            pl.system.set_cross_core(pipe=pl.PipeType.V, event_id=READ)


def reference(x, gate):
    """The length of each queue, and each token's expert, weight and FP8 codes."""
    scores = x.astype(np.float64) @ gate
    experts = scores.argmax(axis=1)
    weights = 1 / np.exp(scores - scores.max(axis=1, keepdims=True)).sum(axis=1)
    codes = x.astype(ml_dtypes.float8_e4m3fn).view(np.uint8)
    return np.bincount(experts, minlength=EXPERTS), experts, weights, codes


def case(elements):
    # With so few bits in the inputs, every score is exact, so no rounding decides between two experts.
    tokens = ceil_div(elements, WIDTH)
    x = integers((tokens, WIDTH), -200, 200).astype(np.float32) / 128
    gate = integers((EXPERTS, WIDTH), -8, 9).T.astype(np.float32, order="C") / 32
    counts, routes = np.empty(EXPERTS, np.int32), np.empty((tokens, 2), np.int32)
    weights, delivered = np.empty(tokens, np.float32), np.empty(x.shape, np.uint8)
    queues = np.empty((EXPERTS, tokens, WIDTH), np.uint8)
    experts = np.empty(tokens, np.int32)

    def launch():
        counts.fill(0)
        route[CUBE_CORES](x, gate, counts, routes, weights, queues)
        # The order within a queue depends on the schedule, so tokens are read back through their routes.
        experts[:], delivered[:] = routes[:, 0], queues[routes[:, 0], routes[:, 1]]

    return Case(
        launch=launch,
        inputs=(x, gate),
        outputs=(counts, experts, weights, delivered),
        reference=lambda: reference(x, gate),
        tolerance=1e-5,
    )
