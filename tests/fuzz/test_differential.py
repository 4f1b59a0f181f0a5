"""simtemu and the evaluator give the same bits, or the same fault, on random kernels."""

import ast
from collections import Counter
from random import Random

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.fuzz.case import disagreement
from tests.fuzz.evaluator.machine import OutOfBounds
from tests.fuzz.generator.kernels import draft, generate
from tests.fuzz.shrink import shrink
from tests.fuzz.sweep import sweep


# Hypothesis would shrink the seed. Edits to the kernel itself get further with fewer compilations.
@settings(max_examples=120, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
@given(st.randoms(use_true_random=True))
def test_random_kernels_agree_with_the_evaluator(random):
    case, expected = generate(random)
    if case.disagreement(expected):
        smallest = shrink(case.source)
        pytest.fail(f"{disagreement(smallest)}\n\n{smallest}")


def test_the_generator_reaches_the_whole_language():
    seen = Counter()
    for seed in range(400):
        nodes = list(ast.walk(ast.parse(draft(Random(seed)))))
        seen.update({type(node).__name__ for node in nodes} | {getattr(node, "attr", "") for node in nodes})
    wanted = """If IfExp For While Break Continue Return And Or In AugAssign FloorDiv Mod LShift RShift Div
        Invert syncthreads warp_ballot warp_shfl_down atomic_add make_tile launch vector_function function
        cast DT_BOOL DT_INT8 DT_UINT16 DT_UINT64 DT_FP16 DT_BF16"""
    assert [name for name in wanted.split() if not seen[name]] == []


def test_some_kernels_fault_but_most_have_results_to_compare():
    faults = sum(isinstance(generate(Random(seed))[1], OutOfBounds) for seed in range(80))
    assert 0 < faults < 16


@pytest.mark.long
def test_ten_thousand_kernels(tmp_path):
    assert sweep("kernels", range(10_000), tmp_path) == {"agreed": 10_000}
