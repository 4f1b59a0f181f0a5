"""Cores take turns at random accesses to a few lines. There is a finding if caches of values go wrong."""

import random

import numpy as np
import pytest

import simtemu
from tests.support.pipes import PipeTwins

CORES, STEPS, ELEMENTS = 2, 9, 64
SCALAR_LINE, SIMT_LINE = 16, 32
CODE = {
    "read": "t[0, 0] = out[0, at]",
    "write": "out[0, at] = value",
    "flush": "pl.system.dcci(out, [0, at], cache_line=pl.CacheLine.SINGLE_CACHE_LINE)",
    "flush all": "pl.system.dcci(out)",
    "load": "pl.load(t, out, [0, at // 8 * 8])",
    "store": "pl.expands(t, value); pl.store(out, t, [0, at // 8 * 8])",
    "thread reads": "peek[1](out, at, t)",
    "thread writes": "poke[1](out, at, value)",
}
THREADS = """
@pl.vector_function(mode="simt", max_threads=1)
def peek(out, at, t):
    t[0, 0] = out[0, at]

@pl.vector_function(mode="simt", max_threads=1)
def poke(out, at, value):
    out[0, at] = value
"""


class Chip:
    """`latest` is what coherent memory would hold. No two writes store the same value."""

    def __init__(self):
        self.memory, self.latest, self.went_wrong = [0] * ELEMENTS, [0] * ELEMENTS, False
        self.scalar, self.simt, self.dirty = [{} for _ in range(CORES)], [{} for _ in range(CORES)], set()

    def fetch(self, cache, at, length):
        for each in range(at - at % length, at - at % length + length):
            cache.setdefault(each, self.memory[each])
        return cache[at]

    def write_back(self, core, line):
        for at in range(line * SCALAR_LINE, (line + 1) * SCALAR_LINE):
            value = self.scalar[core].pop(at, None)
            if (core, line) in self.dirty:
                self.memory[at] = value
                self.went_wrong |= value != self.latest[at]
        self.dirty.discard((core, line))

    def run(self, core, action, at, value):
        burst = slice(at // 8 * 8, at // 8 * 8 + 8)
        if action == "read":
            self.went_wrong |= self.fetch(self.scalar[core], at, SCALAR_LINE) != self.latest[at]
        elif action == "write":
            self.fetch(self.scalar[core], at, SCALAR_LINE)
            self.scalar[core][at] = self.latest[at] = value
            self.dirty.add((core, at // SCALAR_LINE))
        elif action.startswith("flush"):
            for line in [at // SCALAR_LINE] if action == "flush" else range(ELEMENTS // SCALAR_LINE):
                self.write_back(core, line)
        elif action == "load":
            self.went_wrong |= self.memory[burst] != self.latest[burst]
        elif action == "store":
            self.memory[burst] = self.latest[burst] = [value] * 8
        elif action == "thread reads":
            self.went_wrong |= self.fetch(self.simt[core], at, SIMT_LINE) != self.latest[at]
        else:
            self.memory[at] = self.latest[at] = value
            if at in self.simt[core]:
                self.simt[core][at] = value


@pytest.mark.parametrize("seeds", [range(300), pytest.param(range(300, 30_000), marks=pytest.mark.long)])
def test_the_checker_reports_exactly_the_scripts_that_go_wrong(seeds):
    arms = "".join(
        f"        if x[step, 1] == {op}:\n            {code}\n" for op, code in enumerate(CODE.values())
    )
    body = (
        f"t = group(0, [0], 1, 8).current()\nfor step in pl.range({STEPS}):\n"
        "    at, value = x[step, 2], x[step, 3]\n"
        f"    if x[step, 0] == pl.get_block_idx():\n{arms}    pl.system.sync_all(core_type=AIV)"
    )
    kernel, wrong = PipeTwins(body, blocks=CORES, helpers=THREADS).kernel(), 0
    for seed in seeds:
        rng, chip, script = random.Random(seed), Chip(), np.zeros((16, 64), np.int32)
        for step in range(STEPS):
            core, op, at = rng.randrange(CORES), rng.randrange(len(CODE)), rng.choice([0, 1, 9, 16, 32])
            script[step, :4] = core, op, at, (step + 1) * 0x01010101  # Every byte changes.
            chip.run(core, list(CODE)[op], at, step + 1)
        for core in range(CORES):
            chip.run(core, "flush all", 0, 0)
        with simtemu.options(schedule_seed=seed % 3 or None), simtemu.sanitize() as report:
            kernel(script, np.zeros((16, 64), np.int32), 0)
        kinds = {finding.kind for finding in report.findings}
        assert kinds == ({"stale-read"} if chip.went_wrong else set()), f"{script[:STEPS, :3]}\n{report}"
        wrong += chip.went_wrong
    assert 0.2 < wrong / len(seeds) < 0.8
