"""One kernel acts out random scripts, and the sanitizer must agree with the definition about each."""

import linecache
import random

import numpy as np
import pytest

import simtemu
from tests.oracles.happens_before import Event, races
from tests.support import simt_kernel
from tests.support.twins import sanitize_without_pipes

BLOCKS, THREADS, STEPS = 3, 64, 24
WORDS = 3

STATEMENTS = {
    "load": "results[block, step, tid] = words[index]",
    "store": "words[index] = value",
    "atomic": "pl.simt.atomic_add(words, [index], 1)",
    "load byte": "results[block, step, tid] = octets[index]",
    "store byte": "octets[index] = value",
    "block barrier": "pl.simt.syncthreads()",
    "grid barrier": "pl.simt.this_grid().sync()",
    "group barrier": "pl.simt.coalesced_threads().sync()",
    "block fence": "pl.simt.threadfence_block()",
    "grid fence": "pl.simt.threadfence()",
    "signal": "results[block, step, tid] = pl.simt.atomic_add(flags, [index], 1)",
}
CODES = {action: code for code, action in enumerate(STATEMENTS, 1)}

# How often each action is drawn.
_BARRIERS = {"block barrier": 7, "grid barrier": 7}
MIXES = {
    "barriers": {"load": 3, "store": 2, "atomic": 2, **_BARRIERS},
    "bytes": {"load": 1, "store": 1, "atomic": 1, "load byte": 2, "store byte": 2, **_BARRIERS},
    "fences": {"load": 2, "store": 2, "block barrier": 1, "grid barrier": 0.2}
    | {"group barrier": 2, "block fence": 2, "grid fence": 4, "signal": 7},
}


def arrays():
    words = np.zeros(WORDS, np.int32)
    return {
        "script": np.zeros((BLOCKS, STEPS, 3, THREADS), np.int32),
        "results": np.zeros((BLOCKS, STEPS, THREADS), np.int32),
        "flags": np.zeros(2, np.int32),
        "words": words,
        "octets": words.view(np.uint8),
    }


def actor(actions):
    arms = "".join(f"\n        if code == {CODES[each]}:\n            {STATEMENTS[each]}" for each in actions)
    body = f"""
    block = pl.simt.block_idx().x
    for step in pl.range({STEPS}):
        code, index, value = script[block, step, 0, tid], script[block, step, 1, tid], script[block, step, 2, tid]{arms}
    """  # noqa: E501
    return simt_kernel(body, **arrays())[BLOCKS, THREADS]


def write_script(script, mix, rng):
    """A few threads take part, and a few of their steps touch memory, so that many scripts have no race."""
    candidates = [(block, thread) for block in range(rng.randint(1, BLOCKS)) for thread in (0, 1, 2, 32, 33)]
    cast, words = rng.sample(candidates, rng.randint(2, 5)), rng.randint(1, WORDS)
    for step, action in enumerate(rng.choices(list(mix), list(mix.values()), k=rng.randint(4, STEPS))):
        everyone = "fence" in action or action in ("signal", "group barrier")
        players = rng.sample(cast, rng.randint(1, len(cast)) if everyone or rng.random() < 0.3 else 1)
        if action in _BARRIERS:
            blocks = [block for block, _ in players] if action == "block barrier" else slice(None)
            script[blocks, step, 0] = CODES[action]
            continue
        for block, thread in players:
            index = rng.randrange(2 if action == "signal" else 4 * words if "byte" in action else words)
            script[block, step, :, thread] = CODES[action], index, rng.choice((1, 1, 1, 0, 257))
    return cast


def events_of(script, results, cast):
    """Each event, with the statement that made it."""
    events = {}
    for block, thread in cast:
        for step, (code, index, value) in enumerate(script[block, :, :, thread].tolist()):
            if code:
                action = list(CODES)[code - 1]
                size = 1 if "byte" in action else 4 * (action in ("load", "store", "atomic"))
                data = tuple((index * size + byte, value >> 8 * byte & 255) for byte in range(size))
                ticket = int(results[block, step, thread])
                event = Event(block, thread, step, action.removesuffix(" byte"), data, index, ticket)
                events[event] = STATEMENTS[action]
    return events


def signature(party):
    return party.block, party.thread, linecache.getline(party.filename, party.line).strip()


def play(mix, seeds):
    kernel, racy = actor(MIXES[mix]), 0
    for seed in seeds:
        data = arrays()
        cast = write_script(data["script"], MIXES[mix], random.Random(seed))
        with simtemu.options(schedule_seed=seed or None, timeout=30), sanitize_without_pipes() as report:
            kernel(**data)
        events = events_of(data["script"], data["results"], cast)
        true_pairs = {
            frozenset((each.block, each.thread, events[each]) for each in pair)
            for pair in races(list(events))
        }
        reported = {frozenset(map(signature, (each, each.other))) for each in report.findings}
        assert reported <= true_pairs, f"seed {seed}: a false alarm in\n{report}"
        assert bool(reported) == bool(true_pairs), f"seed {seed}: missed {true_pairs}"
        racy += bool(true_pairs)
    assert 0.2 < racy / len(seeds) < 0.8


@pytest.mark.parametrize("mix", MIXES)
def test_exactly_the_racy_scripts_draw_findings_and_each_is_a_race(mix):
    play(mix, range(125))


@pytest.mark.long
@pytest.mark.parametrize("mix", MIXES)
def test_many_more_scripts(mix):
    play(mix, range(125, 20_000))
