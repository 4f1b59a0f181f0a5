"""The fuzzer can fail: it finds each bug that is planted in the lowering, and shrinks the kernel."""

from random import Random

import pytest

import simtemu.language as pl
from simtemu.lowering import masks
from simtemu.lowering.memory import accesses
from simtemu.passes.analyses import facts
from simtemu.passes.optimizations import lane_loops
from simtemu.runtime.native import jit
from tests.fuzz.case import disagreement
from tests.fuzz.generator.kernels import generate
from tests.fuzz.shrink import shrink


def indices_never_wrap_within_a_warp(patch):
    patch.setattr(facts.Facts, "never_wraps", property(lambda self: self.offsets is not None))


def every_long_is_held_in_32_bits(patch):
    def held_as(self):
        return pl.DT_INT32 if self.offsets is None and self.dtype is pl.DT_INT64 else self.dtype

    patch.setattr(facts.Facts, "held_as", property(held_as))


def lanes_that_leave_early_are_forgotten(patch):
    leave = masks.Mask.leave

    def forgetful(self, scope):
        if waiting := self._waiting.get(scope):
            waiting.set(0)
        leave(self, scope)

    patch.setattr(masks.Mask, "leave", forgetful)


def contiguous_stores_ignore_the_mask(patch):
    patch.setattr(accesses, "_store_some", lambda access, first, value, enabled: first.store(value))
    patch.setattr(accesses, "_store_active", lambda access, first, value: first.store(value))


def bounds_checks_miss_the_last_lane(patch):
    in_range = accesses.AccessEmitter.in_range
    patch.setattr(
        accesses.AccessEmitter, "in_range", lambda self, low, high: in_range(self, low, max(low, high - 1))
    )


def arguments_never_alias(patch):
    independence = lane_loops._independence

    def trusting(*arguments):
        return None if independence(*arguments) is None else set()

    patch.setattr(lane_loops, "_independence", trusting)


def plant(bug, patch):
    bug(patch)
    # Keep the faulty code apart from the sound code in both caches.
    patch.setattr(jit, "_versions", lambda: bug.__name__)


def first_failure(first_seed=0):
    for seed in range(first_seed, 3_000):
        case, expected = generate(Random(seed), "threads")
        if case.disagreement(expected, ["plain"]):
            print(f"caught by kernel {seed}")
            return case.source
    pytest.fail("no kernel showed the bug")


# Each search starts at the seed that last caught the bug. If the generator changes, it only takes longer.
@pytest.mark.parametrize(
    ("bug", "first_seed"),
    [
        (indices_never_wrap_within_a_warp, 31),
        (every_long_is_held_in_32_bits, 1),
        (bounds_checks_miss_the_last_lane, 15),
        (contiguous_stores_ignore_the_mask, 1),
        pytest.param(lanes_that_leave_early_are_forgotten, 0, marks=pytest.mark.long),
        pytest.param(arguments_never_alias, 0, marks=pytest.mark.long),
    ],
)
def test_planted_bug_is_caught(bug, first_seed):
    with pytest.MonkeyPatch.context() as patch:
        plant(bug, patch)
        source = first_failure(first_seed)
    assert disagreement(source, ["plain"]) is None


@pytest.mark.long
def test_failing_kernel_shrinks_to_a_few_lines(monkeypatch):
    plant(indices_never_wrap_within_a_warp, monkeypatch)
    source = first_failure()
    smallest = shrink(source)
    assert disagreement(smallest)
    assert len(smallest) < len(source) and len(smallest.splitlines()) < 20
