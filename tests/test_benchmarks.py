"""The benchmark's kernels and their twins are right, and it reports what it measured."""

import mmap
import subprocess
import sys

import numpy as np
import pytest

import simtemu
from benchmarks import catalogue, held_out, long_kernels, operators
from benchmarks.opencl.peers import installed_peers
from benchmarks.opencl.plans import PLANS, plans_for
from benchmarks.opencl.twins import PROGRAMS, aligned_copy, opencl_twin, page_aligned
from benchmarks.processes import ROOT
from benchmarks.results import Settings
from benchmarks.sections import against_opencl
from benchmarks.sections.against_opencl import Timing
from benchmarks.timing import race
from kernels.cases import Case

# A prime, so that the last block and the last warp are partial.
SIZE = 20_011


def assert_launch_gives_the_reference(case):
    case.poison_outputs()
    with pytest.raises(AssertionError):
        case.check()
    case.launch()
    case.check()


@pytest.mark.filterwarnings("error::simtemu.PortabilityWarning")
@pytest.mark.parametrize("name", [*operators.NAMES, *held_out.NAMES])
def test_operator_is_portable_and_equals_its_reference(name):
    assert_launch_gives_the_reference(catalogue.make_case(name, SIZE))


@pytest.mark.parametrize("kind", long_kernels.CASES)
def test_generated_kernel_equals_its_reference(kind, tmp_path):
    assert_launch_gives_the_reference(long_kernels.CASES[kind](20, tmp_path))


@pytest.mark.long
@pytest.mark.parametrize("name", catalogue.MODULES)
def test_kernel_draws_no_finding(name):
    case = catalogue.make_case(name, 3 * SIZE)
    with simtemu.sanitize() as report:
        case.launch()
    assert report.findings == []
    case.check()


def test_each_compared_kernel_has_one_program_and_a_plan():
    programs = [path.stem for path in PROGRAMS.rglob("*.cl")]
    assert sorted(programs) == sorted(PLANS) == sorted(catalogue.TWINNED)


@pytest.mark.long
@pytest.mark.parametrize("name", catalogue.TWINNED)
def test_twin_equals_the_reference_with_every_plan_and_peer(name):
    peers = installed_peers()
    if not peers:
        pytest.skip("needs pyopencl and an OpenCL CPU runtime")
    data = aligned_copy(catalogue.make_case(name, SIZE))
    for peer in peers:
        plans = plans_for(name, data, peer)
        assert plans, peer.title
        for plan in plans:
            assert_launch_gives_the_reference(opencl_twin(name, data, peer, plan))


def test_peer_buffers_start_on_a_page():
    array = np.arange(15, dtype=np.int16).reshape(3, 5)
    copy = page_aligned(array)
    assert copy.ctypes.data % mmap.PAGESIZE == 0
    np.testing.assert_array_equal(copy, array, strict=True)


def test_a_wrong_result_is_never_timed():
    out = np.ones(4, np.float32)
    idle = Case(launch=lambda: None, inputs=(), outputs=(out,), reference=lambda: (np.ones_like(out),))
    with pytest.raises(AssertionError):
        race(idle, seconds=0)


def test_kernel_is_compared_with_the_quickest_twin(monkeypatch):
    monkeypatch.setattr(against_opencl, "finalists", lambda *_: dict.fromkeys(["A", "B", "C"]))
    monkeypatch.setattr(against_opencl, "race", lambda *_, seconds: [1.0, 5.0, 3.0, 4.0])
    assert against_opencl.time_kernel("scale", ["a peer"], Settings(quick=True)) == Timing(1.0, 3.0, "B")


def test_means_cover_every_kernel_and_keep_the_held_out_apart(monkeypatch):
    speeds = {"a": 8.0, "b": 2.0, "c": 0.5, "x": 0.25, "y": 16.0}
    groups = {"first": ("a", "b"), "second": ("c",), "held-out": ("x", "y")}
    monkeypatch.setattr(against_opencl, "GROUPS", groups)
    monkeypatch.setattr(against_opencl, "TUNED", ("a", "b", "c"))
    monkeypatch.setattr(against_opencl, "time_kernel", lambda name, *_: Timing(1.0, speeds[name], "P"))
    rows = against_opencl.kernels(Settings(alone=True))
    assert {row.measure: float(row.ratio[:4]) for row in rows} == {
        "a, against P": 8,
        "b, against P": 2,
        "c, against P": 0.5,
        "Group first, geometric mean of 2": 4,
        "Group second, geometric mean of 1": 0.5,
        "All kernels, geometric mean of 3": 2,
        "All kernels, worst case: c, against P": 0.5,
        "x (held out), against P": 0.25,
        "y (held out), against P": 16,
        "Held-out kernels, geometric mean of 2": 2,
        "Held-out kernels, worst case: x, against P": 0.25,
    }


@pytest.mark.parametrize(
    ("names", "message"),
    [(["gleu"], "'gleu' is not a section"), (["streaming", "gelu"], "streaming measured none of: gelu")],
)
def test_command_refuses_names_that_select_nothing(names, message):
    command = [sys.executable, "-m", "benchmarks", "--quick", *names]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300, check=False)
    assert result.returncode == 2
    assert message in result.stderr
