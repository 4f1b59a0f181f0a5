"""The benchmark's kernels are right and portable, and it reports what it measured."""

import pytest

import simtemu
from benchmarks import catalogue

# A prime, so that the last block and the last warp are partial.
SIZE = 20_011


@pytest.mark.filterwarnings("error::simtemu.PortabilityWarning")
@pytest.mark.parametrize("name", catalogue.TWINNED)
def test_kernel_is_portable_and_equals_its_reference(name):
    case = catalogue.make_case(name, SIZE)
    case.poison_outputs()
    with pytest.raises(AssertionError):
        case.check()
    case.launch()
    case.check()


@pytest.mark.long
@pytest.mark.parametrize("name", catalogue.MODULES)
def test_kernel_draws_no_finding(name):
    case = catalogue.make_case(name, 3 * SIZE)
    with simtemu.sanitize() as report:
        case.launch()
    assert report.findings == []
    case.check()
