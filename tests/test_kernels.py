"""The reference kernels equal their NumPy references, however their blocks and warps are scheduled.

So do the benchmark's own kernels, and the benchmark command runs.
"""

import subprocess
import sys
from functools import cache
from itertools import product

import numpy as np
import pytest

import kernels
import simtemu
from benchmarks import catalogue, variants
from kernels.cases import Case, bits
from tests.support.processes import ROOT

# A prime: the last block and the last warp are partial. It gives more rows than there are cores, and
# rows that are wider than a block.
AWKWARD_SIZE = 60_013

SCHEDULES = [
    {"workers": 2},
    {"workers": 1, "schedule_seed": 1},
    {"workers": 2, "schedule_seed": 2},
    {"workers": 2, "schedule_seed": 3},
]


make_case = cache(catalogue.make_case)


def output_bits(case, **options):
    case.poison_outputs()
    with simtemu.options(**options):
        case.launch()
    return [bits(output).copy() for output in case.outputs]


@pytest.mark.parametrize(
    ("name", "elements"),
    [*product(kernels.NAMES, [1, AWKWARD_SIZE]), *product(variants.NAMES, [AWKWARD_SIZE])],
)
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


def benchmark_table(tmp_path, *names):
    """The cells of the Markdown table from a quick run, which also checks the peers' results."""
    page = tmp_path / "table.md"
    command = [sys.executable, "-m", "benchmarks", "--quick", "--markdown", page, *names]
    subprocess.run(command, cwd=ROOT, check=True, timeout=900)
    lines = page.read_text(encoding="utf-8").splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line.startswith("|")]


def test_benchmark_runs_only_what_is_named(tmp_path):
    _headings, _rule, *rows = benchmark_table(tmp_path, "streaming", "scale")
    assert [row[0] for row in rows] == ["scale, against np.copyto"]


@pytest.mark.long
def test_whole_benchmark_runs(tmp_path):
    headings, _rule, *rows = benchmark_table(tmp_path)
    assert len(rows) > len(catalogue.TEN)
    assert all(len(row) == len(headings) for row in rows)
