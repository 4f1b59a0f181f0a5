"""Sectors, bank passes and atomic conflicts, against the rules applied to each warp's addresses."""

from collections import Counter

import numpy as np
import pytest

import simtemu
from tests.support import long, run, run_on_tile, simt_kernel
from tests.support.profiling import labelled, launch_of
from tests.support.schedules import FEW_SCHEDULES

THREADS = 80
SIZE = 8192
INDICES = [
    "0 * tid + 5",
    "tid",
    "tid + shift",
    "2 * tid + shift",
    "33 * tid",
    "64 * tid + shift",
    "500 - 3 * tid",
    "tid // 2",
    "tid % 16 * 64 + tid // 16",
    "picks[tid]",
    "picks[tid] % 7",
]
GUARDS = ["tid >= 0", "picks[tid] % 3 == 0"]
CASES = {f"case_{g}_{i}": (guard, index) for g, guard in enumerate(GUARDS) for i, index in enumerate(INDICES)}
PICKS = np.random.default_rng(0).integers(0, SIZE, THREADS)
SHIFTS = (0, 3, 6)


# Compiling takes the time, so the quick run has each index under one guard only.
SOME = [f"case_{i % len(GUARDS)}_{i}" for i in range(len(INDICES))]


@pytest.fixture(params=[pytest.param(SOME, id="some"), pytest.param(CASES, id="all", marks=pytest.mark.long)])
def cases(request):
    return request.param


def kernel_body(cases, access):
    lines = ["for shift in pl.range(0, 9, 3):"]
    for name in cases:
        guard, index = CASES[name]
        lines += [f"    index = {index}", f"    if {guard}:", f"        {access}  # @{name}"]
    return "\n".join(lines)


def warp_accesses(guard, index):
    """The elements that the active lanes ask for, for each time that a warp makes the access."""
    for shift in SHIFTS:
        for start in range(0, THREADS, 32):
            lanes = [
                {"tid": tid, "shift": shift, "picks": PICKS} for tid in range(start, min(start + 32, THREADS))
            ]
            if elements := [int(eval(index, names)) for names in lanes if eval(guard, names)]:
                yield elements


ACCESSES = {name: list(warp_accesses(*case)) for name, case in CASES.items()}


def expected(cases, cost):
    return {name: sum(map(cost, ACCESSES[name])) for name in cases}


def counted(launch, counter):
    return {name: getattr(line, counter) for name, line in labelled(launch).items()}


@pytest.mark.parametrize("storage", [np.float32, long(np.uint8), long(np.int64)])
def test_sectors_and_bytes(storage, cases):
    # The view starts off any boundary, which must not matter.
    x = np.zeros(SIZE + 1, storage)[1:]
    launch = launch_of(run, kernel_body(cases, "value = x[index]"), 1, THREADS, x=x, picks=PICKS)
    assert counted(launch, "gm_transactions") == expected(
        cases, lambda at: len({i * x.itemsize // 128 for i in at})
    )
    assert counted(launch, "gm_bytes") == expected(cases, lambda at: len(set(at)) * x.itemsize)
    assert not any(line.bank_conflicts or line.atomic_conflicts for line in launch.lines)


@pytest.mark.parametrize(
    ("storage", "access"), [(np.float16, "value = tile[0, index]"), long(np.int32, "tile[0, index] = 1")]
)
def test_bank_conflicts(storage, access, cases):
    tile = np.zeros((1, SIZE), storage)

    def extra_passes(elements):
        words = {element * tile.itemsize // 8 for element in elements}
        return max(Counter(word % 32 for word in words).values()) - 1

    launch = launch_of(run_on_tile, kernel_body(cases, access), THREADS, tile=tile, picks=PICKS)
    assert counted(launch, "bank_conflicts") == expected(cases, extra_passes)
    assert not any(counted(launch, "gm_transactions").values())


def test_the_published_strides_take_the_published_passes():
    passes = {0: 1, 1: 1, 2: 1, 32: 16, 34: 1, 64: 32, 128: 32}
    body = "\n".join(f"value = tile[0, tid * {stride}]  # @{stride}" for stride in passes)
    launch = launch_of(run_on_tile, body, tile=np.zeros((1, 4096), np.float32))
    assert {int(stride): extra + 1 for stride, extra in counted(launch, "bank_conflicts").items()} == passes


def test_atomics_in_ub_have_no_bank_conflicts(cases):
    body = kernel_body(cases, "pl.simt.atomic_add(tile, [0, index], 1)")
    launch = launch_of(run_on_tile, body, THREADS, tile=np.zeros((1, SIZE), np.int32), picks=PICKS)
    assert counted(launch, "atomic_conflicts") == expected(cases, lambda at: len(at) - len(set(at)))
    assert not any(counted(launch, "bank_conflicts").values())
    assert not launch.per_thread["stores"].any()


def test_atomics_in_global_memory_under_any_schedule(cases):
    body, x = kernel_body(cases, "pl.simt.atomic_add(x, [index], 1)"), np.zeros(SIZE, np.int32)
    kernel = simt_kernel(body, x=x, picks=PICKS)
    for schedule in FEW_SCHEDULES:
        with simtemu.options(**schedule):
            launch = launch_of(kernel[7, THREADS], x, PICKS)
        assert counted(launch, "atomic_conflicts") == expected(cases, lambda at: 7 * (len(at) - len(set(at))))
        assert counted(launch, "gm_transactions") == expected(
            cases, lambda at: 7 * len({i // 32 for i in at})
        )


def test_an_eager_load_out_of_range_is_a_load_that_touches_nothing():
    body = "flag = tid < 20 and x[tid] > 0  # @eager"
    launch = launch_of(run, body, 1, 64, x=np.zeros(20, np.int32))
    line = labelled(launch)["eager"]
    assert (line.gm_transactions, line.gm_bytes, launch.per_thread["loads"].sum()) == (1, 80, 64)


def test_addresses_past_four_gigabytes_stay_distinct(tmp_path):
    x = np.memmap(tmp_path / "sparse", np.uint8, "w+", shape=2**32 + 1)
    launch = launch_of(run, "value = x[picks[tid]]  # @far", 1, 2, x=x, picks=np.array([0, 2**32]))
    assert labelled(launch)["far"].gm_bytes == 2 + 16
    (tmp_path / "sparse").unlink()
