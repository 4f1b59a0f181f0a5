"""simtemu and the evaluator give the same bits, or the same fault, on random kernels."""

import ast
import itertools
import os
import re
from random import Random

import pytest

from tests.fuzz.case import MODES, disagreement
from tests.fuzz.evaluator.machine import OutOfBounds
from tests.fuzz.evaluator.outer import registers, tiles
from tests.fuzz.generator.kernels import SUBJECTS, draft, generate
from tests.fuzz.shrink import shrink
from tests.fuzz.sweep import sweep
from tests.support.optimizations import AVAILABLE, optimizations_used


def assert_agrees(case, expected, modes):
    if case.disagreement(expected, modes):
        smallest = shrink(case.source, modes)
        pytest.fail(f"{disagreement(smallest, modes)}\n\n{smallest}")


@pytest.mark.parametrize("seeds", [range(40), pytest.param(range(40, 200), marks=pytest.mark.long)], ids=str)
def test_random_kernels_agree_with_the_evaluator(seeds):
    faults = 0
    for seed in seeds:
        case, expected = generate(Random(seed), "threads")
        assert_agrees(case, expected, ["plain"])
        faults += isinstance(expected, OutOfBounds)
    assert 0 < faults < len(seeds) / 5, "some kernels should fault, but most should have results to compare"


@pytest.mark.long
@pytest.mark.parametrize("subject", SUBJECTS)
def test_a_kernel_agrees_in_every_mode(subject):
    assert_agrees(*generate(Random(0), subject), MODES)


# Each mode compiles the kernel again, so one mode for each of six kernels covers more in the same time.
@pytest.mark.parametrize("subject", SUBJECTS)
@pytest.mark.parametrize(("seed", "mode"), list(enumerate(MODES, start=1)))
def test_more_kernels_agree_in_one_mode_each(subject, seed, mode):
    assert_agrees(*generate(Random(seed), subject), [mode])


def test_the_generator_reaches_each_optimization():
    # These seeds last reached them all. If the generator changes, the search only takes longer.
    seeds = itertools.chain([109, 134, 142, 185, 190, 248], range(1_000, 1_500))
    with optimizations_used() as used:
        for seed in itertools.takewhile(lambda _: not used >= AVAILABLE, seeds):
            assert_agrees(*generate(Random(seed), "idioms"), ["specialized" if seed % 2 else "plain"])
    assert used == AVAILABLE


def test_the_generator_reaches_the_whole_language():
    wanted = """If IfExp For While Break Continue Return And Or In AugAssign FloorDiv Mod LShift RShift Div
        Invert syncthreads warp_ballot warp_shfl_down atomic_add make_tile launch vector_function function
        cast DT_BOOL DT_INT8 DT_UINT16 DT_UINT64 DT_FP16 DT_BF16"""
    missing = set(wanted.split())
    for seed in range(400):
        for node in ast.walk(ast.parse(draft(Random(seed), "threads"))) if missing else ():
            missing -= {type(node).__name__, getattr(node, "attr", "")}
    assert not missing


@pytest.mark.parametrize(
    ("subject", "wanted"),
    [
        (
            "groups",
            """tiled_partition binary_partition coalesced_threads this_grid sync shfl shfl_up shfl_down
            shfl_xor ballot any all thread_rank meta_group_rank meta_group_size""",
        ),
        (
            "transfers",
            """load store load_tile store_tile order DN set_validshape make_tile_group next previous AtomicAdd
            make_tensor addptr set_stride move fillpad EXPAND INPLACE getval setval sync_all sync_src
            DYNAMIC""",
        ),
        (
            "operations",
            " ".join([*tiles.OPERATIONS, *tiles.THEN_CAST, *tiles.REDUCTIONS, "cast select reinterpret"]),
        ),
        (
            "registers",
            " ".join(
                [*registers.OPERATIONS, *registers.REDUCTIONS, "astype post_update update_mask scatter"]
            ),
        ),
        (
            "products",
            """matmul matmul_acc matmul_mx matmul_mx_acc Bias Scaling ZN NormalRelu SingleModeVec1
            DualModeSplitM DualModeSplitN DT_HF8 DT_FP8E5M2 DT_INT32""",
        ),
    ],
    ids=["groups", "transfers", "operations", "registers", "products"],
)
def test_the_generator_reaches_each_call(subject, wanted):
    missing = set(wanted.split())
    for seed in range(2_000):
        missing -= set(re.findall(r"\w+", draft(Random(seed), subject))) if missing else set()
    assert not missing


@pytest.mark.long
def test_ten_thousand_kernels(tmp_path):
    assert sweep("kernels", range(10_000), tmp_path, jobs=os.cpu_count()) == {"agreed": 10_000}
