"""The reference kernels equal their NumPy references, however their blocks and warps are scheduled."""

from functools import cache

import numpy as np
import pytest

import kernels
import simtemu
from kernels.cases import Case, bits

# A prime: the last block and the last warp are partial. It gives more rows than there are cores, and
# rows that are wider than a block.
AWKWARD_SIZE = 60_013

SCHEDULES = [
    {"workers": 2},
    {"workers": 1, "schedule_seed": 1},
    {"workers": 2, "schedule_seed": 2},
    {"workers": 2, "schedule_seed": 3},
]


@cache
def make_case(name, elements):
    simtemu.install()
    return kernels.make_case(name, elements)


def output_bits(case, **options):
    case.poison_outputs()
    with simtemu.options(**options):
        case.launch()
    return [bits(output).copy() for output in case.outputs]


@pytest.mark.parametrize("elements", [1, AWKWARD_SIZE])
@pytest.mark.parametrize("name", kernels.NAMES)
def test_kernel_equals_its_reference(name, elements):
    case = make_case(name, elements)
    case.poison_outputs()
    case.launch()
    case.check()


@pytest.mark.parametrize("name", kernels.NAMES)
def test_kernel_gives_the_same_bits_under_any_schedule(name):
    case = make_case(name, AWKWARD_SIZE)
    in_order = output_bits(case, workers=1)
    case.check()
    for options in SCHEDULES:
        np.testing.assert_equal(output_bits(case, **options), in_order, err_msg=str(options))


@pytest.mark.parametrize("name", kernels.NAMES)
def test_check_fails_when_nothing_was_launched(name):
    case = make_case(name, AWKWARD_SIZE)
    case.poison_outputs()
    with pytest.raises(AssertionError):
        case.check()


def test_check_without_a_tolerance_compares_bits():
    zero = np.zeros(1, np.float32)
    case = Case(launch=lambda: None, inputs=(), outputs=(zero,), reference=lambda: (-zero,))
    with pytest.raises(AssertionError):
        case.check()
