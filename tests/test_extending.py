"""The new tile operation of the architecture page takes one row, one routine, and no edit elsewhere."""

import linecache
import re
import runpy

import numpy as np
import pytest
from coverage import Coverage

import simtemu
import simtemu.language as pl
from simtemu import errors
from simtemu.frontend.outer.tile_operations import table as tile_table
from simtemu.frontend.outer.tile_operations.calls import builtins_of
from simtemu.ir import nodes as n
from simtemu.ir.enums import PipeType
from simtemu.numerics.tiles import elementwise
from simtemu.tools.coverage import feeding
from tests.support import after_passes, bits_of
from tests.support.outer import assert_refused
from tests.support.processes import ROOT, line_of, write

KERNEL = """
import simtemu.language as pl

@pl.jit(auto_mutex=True)
def kernel(x: pl.Tensor[[12, 72], pl.DT_FP32], out: pl.Tensor[[4, 72], pl.DT_FP32], loads_b: pl.DT_INT32):
    kind = pl.TileType(shape=[4, 72], dtype=pl.DT_FP32)
    a = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0]).current()
    b = pl.make_tile_group(type=kind, addrs=2048, mutex_ids=[1]).current()
    result = pl.make_tile_group(type=kind, addrs=4096, mutex_ids=[2]).current()
    with pl.section_vector():
        pl.load(a, x, [0, 0])
        if loads_b == 1:
            pl.load(b, x, [4, 0])
        pl.squared_difference(result, a, b)
        pl.store(out, result, [0, 0])
"""
X = np.random.default_rng(0).standard_normal((12, 72), np.float32)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write(tmp_path_factory.mktemp("extending") / "new.py", KERNEL)


@pytest.fixture(scope="module")
def kernel(path):
    """Runs the page's two snippets, each in the module where the page puts it."""
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    section = page.partition("## Add a tile operation")[2].partition("\n## ")[0]
    routine, row = re.findall(r"^```py\n(.*?)^```$", section, re.M | re.S)
    scope = dict(vars(elementwise))
    exec(routine, scope)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(elementwise, "squared_difference", scope["squared_difference"], raising=False)
        (function,) = builtins_of(*eval(row, vars(tile_table)))
        patch.setattr(pl, "squared_difference", function, raising=False)
        yield runpy.run_path(str(path))["kernel"]


def launch(kernel):
    out = np.zeros((4, 72), np.float32)
    kernel[1](X, out, 1)
    np.testing.assert_array_equal(bits_of(out), bits_of((X[:4] - X[4:8]) * (X[:4] - X[4:8])))


def test_it_computes(kernel):
    launch(kernel)


def test_calls_are_checked(kernel):
    assert_refused(errors.NotSupported, "pl.squared_difference(t, t, t)", "does not support .*INT32")
    assert_refused(errors.InvalidArgument, "pl.squared_difference(t, t)")


def test_auto_mutex_locks_its_tiles(kernel, path):
    program = after_passes(kernel[1], {"x": X, "out": X[:4].copy(), "loads_b": 1}, optimize=False)
    nodes = [node for node in program.nodes if node.at.line == line_of(path, "squared_difference")]
    assert {(node.action, node.pipe) for node in nodes if isinstance(node, n.Mutex)} == {
        ("lock", PipeType.V),
        ("unlock", PipeType.V),
    }


def test_the_sanitizer_sees_what_it_reads_and_writes(kernel):
    with simtemu.sanitize() as report:
        launch(kernel)
    assert report.findings == []  # So the store found `result` written.
    with simtemu.sanitize() as report:
        kernel[1](X, np.zeros((4, 72), np.float32), 0)
    (finding,) = report.findings
    assert finding.kind == "uninitialized-read"
    assert "squared_difference" in linecache.getline(finding.filename, finding.line)


def test_coverage_sees_its_line(kernel, path):
    coverage = Coverage(data_file=None, config_file=False)
    coverage.get_data().add_lines({str(path): [1]})  # Only files that Python ran are measured.
    with feeding(coverage):
        launch(kernel)
    assert line_of(path, "squared_difference") in coverage.get_data().lines(str(path))


def test_the_profiler_counts_its_line_and_its_overflows(kernel, path):
    x = X.copy()
    x[0, :5] = 1e30
    with simtemu.profile() as profile:
        kernel[1](x, np.zeros((4, 72), np.float32), 1)
    (line,) = [each for each in profile.kernels[0].lines if each.line == line_of(path, "squared_difference")]
    assert (line.thread_executions, line.nonfinite) == (1, 5)


def test_tools_change_no_result(kernel):
    with simtemu.profile(), simtemu.trace():
        launch(kernel)
