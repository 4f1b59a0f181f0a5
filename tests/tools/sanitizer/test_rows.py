"""Random accesses to rows, which the detector records a line at a time, against the definition of a race."""

import itertools
import random
from functools import partial

import numpy as np
import pytest

import simtemu
from tests.support import outer_kernel

BLOCKS, THREADS, STEPS, WORDS = 3, 64, 16, 352
ACCESSES = LOAD, STORE, ATOMIC, SHARED_LOAD, PAIRS, QUADS, LOAD_TILE, STORE_TILE = range(1, 9)
GRID_BARRIER, BLOCK_BARRIER = 9, 10

THREAD_CODE = f"""
@pl.vector_function(mode="simt", max_threads={THREADS})
def act(script, words, sink, first_step, last_step):
    tid, block = pl.simt.linear_thread_idx(), pl.simt.block_idx().x
    for step in pl.range(first_step, last_step):
        code, start, value = script[block, step, 0], script[block, step, 1], script[block, step, 2]
        low, high = script[block, step, 3], script[block, step, 4]
        if code == {BLOCK_BARRIER}:
            pl.simt.syncthreads()
        if low <= tid and tid < high:
            if code == {LOAD}:
                sink[block, tid] += words[start + tid]
            if code == {STORE}:
                words[start + tid] = value
            if code == {ATOMIC}:
                pl.simt.atomic_add(words, [start + tid], 1)
            if code == {SHARED_LOAD}:
                sink[block, tid] += words[start + tid // 16]
            if code == {PAIRS}:
                words[start + tid * 2] = value
            if code == {QUADS}:
                sink[block, tid] += words[start + tid * 4]
"""
# A step of the outer code ends the SIMT function, and so is a block barrier too.
OUTER_CODE = f"""
block, first = pl.get_block_idx(), 0
kind = pl.TileType(shape=[1, {THREADS}], dtype=pl.DT_INT32, valid_shape=[-1, -1])
row = pl.make_tile(kind, addr=0)
for step in pl.range({STEPS}):
    code, low, high = script[block, step, 0], script[block, step, 3], script[block, step, 4]
    if {LOAD_TILE} <= code and code <= {GRID_BARRIER}:
        act[{THREADS}](script, words, sink, first, step)
        first = step + 1
        if code == {GRID_BARRIER}:
            pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)
        else:
            pl.set_validshape(row, [1, high - low])
            pl.expands(row, script[block, step, 2])
            if code == {LOAD_TILE}:
                pl.load(row, words, [script[block, step, 1] + low])
            else:
                pl.store(words, row, [script[block, step, 1] + low])
act[{THREADS}](script, words, sink, first, {STEPS})
"""


def arrays():
    script, sink = np.zeros((BLOCKS, STEPS, 5), np.int32), np.zeros((BLOCKS, THREADS), np.int32)
    return {"script": script, "words": np.zeros(WORDS, np.int32), "sink": sink}


# One block acts on a tile, whose reads may wait in a log.
ON_CHIP = f"""
tile = pl.make_tile(pl.TileType(shape=[1, {WORDS}], dtype=pl.DT_INT32), addr=0)
pl.expands(tile, 0)
act[{THREADS}](script, tile, sink, 0, {STEPS})
"""


@pytest.fixture(scope="module", params=["GM", "UB"])
def player(request):
    if request.param == "GM":
        return partial(play, outer_kernel(OUTER_CODE, helpers=THREAD_CODE, **arrays())[BLOCKS], False)
    helpers = THREAD_CODE.replace("words[", "words[0, ").replace("(words, [", "(words, [0, ")
    return partial(play, outer_kernel(ON_CHIP, helpers=helpers, **arrays())[1], True)


def accesses_of(script):
    """For each word: the block, the thread, the grid's and the block's barriers so far, and the kind."""
    found = [[] for _ in range(WORDS)]
    for block in range(BLOCKS):
        grid_phase = phase = 0
        for code, start, value, low, high in script[block].tolist():
            grid_phase, phase = grid_phase + (code == GRID_BARRIER), phase + (code >= LOAD_TILE)
            kind = {STORE: value, PAIRS: value, STORE_TILE: value, ATOMIC: "atomic"}.get(code, "load")
            for thread in range(low, high) if code in ACCESSES else ():
                word = start + {SHARED_LOAD: thread // 16, PAIRS: thread * 2, QUADS: thread * 4}.get(
                    code, thread
                )
                found[word].append((block, None if code >= LOAD_TILE else thread, grid_phase, phase, kind))
            phase += code >= LOAD_TILE
    return found


def racing_threads(script):
    return {
        frozenset((a[:2], b[:2]))
        for accesses in accesses_of(script)
        for a, b in itertools.combinations(set(accesses), 2)
        if a[4] != b[4] and a[2] == b[2] and (a[0] != b[0] or (a[3] == b[3] and a[1] != b[1]))
    }


def write_script(script, rng, on_chip):
    """Steps that would race are mostly left out, so that lines have long histories when one is let in."""
    starts, racy_step = (
        [rng.choice((0, 32, rng.randrange(96))) for _ in range(3)],
        rng.randrange(6, 2 * STEPS),
    )
    weights = [rng.choice((0, 1, 4)) * (code < LOAD_TILE or not on_chip) for code in ACCESSES]
    for step in range(STEPS):
        if rng.random() < 0.07 and not on_chip:
            script[:, step, 0] = GRID_BARRIER
            continue
        for block in [0] if on_chip else rng.sample(range(BLOCKS), rng.randint(1, BLOCKS)):
            low, high = rng.choice(((0, 64), (0, 32), (32, 64), sorted(rng.sample(range(65), 2))))
            (code,) = rng.choices((*ACCESSES, BLOCK_BARRIER), (*weights, 2))
            # Stores of one value are only by threads: the detector may forget a transfer that is overwritten.
            value = 7 if code == STORE and rng.random() < 0.3 else 10 + step * BLOCKS + block
            script[block, step] = code, rng.choice(starts), value, low, high
            if racing_threads(script):
                if step >= racy_step:
                    return
                script[block, step] = 0


def play(kernel, on_chip, seeds):
    racy = 0
    for seed in seeds:
        data = arrays()
        write_script(data["script"], random.Random(seed), on_chip)
        with simtemu.options(schedule_seed=seed or None, timeout=30), simtemu.sanitize() as report:
            kernel(**data)
        races, expected = (
            [each for each in report.findings if each.kind == "race"],
            racing_threads(data["script"]),
        )
        reported = {frozenset((party.block, party.thread) for party in (each, each.other)) for each in races}
        assert reported <= expected, f"seed {seed}: a false alarm in\n{report}"
        assert bool(reported) == bool(expected), f"seed {seed}: missed {expected}"
        racy += bool(expected)
    assert 0.1 < racy / len(seeds) < 0.8


def test_exactly_the_racy_scripts_draw_findings(player):
    player(range(60))


@pytest.mark.long
def test_many_more_scripts(player):
    player(range(60, 1500))
