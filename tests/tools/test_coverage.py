"""Kernel coverage. The oracle is coverage.py itself, on the same lines run by Python a thread at a time."""

import json

import pytest

from tests.support.processes import PYTEST, passes, python, write

KERNELS = """
from language import pl, start

NEVER = False


def clamp(value, check):
    if check:
        value = min(value, 50)
    return value


@pl.vector_function(mode="simt")
def sign(value):
    '''A docstring is not a statement.'''
    if value > 0:
        return 1
    elif value < 0:
        return -1
    return 0


@pl.vector_function(mode="simt", max_threads=40)
def thread(x):
    i = pl.simt.linear_thread_idx()
    total = 0
    if i == 39: return
    if i < 100:
        total = (
            sign(x[i])
            + 1
        )
    if i == 33:
        for k in pl.range(3):
            total += k
    if i > 100:
        total = 7
    else:
        pass
    for k in pl.range(4):
        if k == 0:
            continue
        if (k == 2
                if i < 100 else i == 0):
            break
    while total > 100:
        total -= 1
    while True:
        total += 1
        if total > 3:
            break
    if NEVER:
        total = 0
    x[i] = clamp(total, True) + clamp(total, False)
    if i < 64:
        x[i] += 1


@pl.jit()
def kernel(x: pl.Tensor[[40], pl.DT_INT64]):
    blocks = 1
    with pl.section_vector():
        if pl.get_block_idx() < blocks:
            start(thread, x)


@pl.jit()
def mixed(x: pl.Tensor[[40], pl.DT_INT64]):
    with pl.section_cube():
        staged = pl.make_tile(pl.TileType([1, 32], pl.DT_INT64, pl.MemorySpace.Mat), addr=0)
        if x[0] < 0:
            pl.load(staged, x, [8])
        pl.load(staged, x, [0])
    with pl.section_vector():
        row = pl.make_tile(pl.TileType([1, 32], pl.DT_INT64), addr=0)
        if x[0] >= 0:
            pl.load(row, x, [0])
        pl.sum(row, row, row)


@pl.jit()
def unused(x: pl.Tensor[[40], pl.DT_INT64]):
    x[0] = 1
"""

EMULATED = """
import pypto_pro.language as pl

def start(thread, x):
    thread[40](x)
"""

IN_PYTHON = """
from contextlib import nullcontext
from unittest.mock import MagicMock

pl = MagicMock(range=range, section_vector=nullcontext, get_block_idx=lambda: 0)
pl.section_cube = nullcontext
pl.jit = pl.vector_function = lambda **keywords: lambda function: function

def start(thread, x):
    for i in range(40):
        pl.simt.linear_thread_idx = lambda: i
        thread(x)
"""

TEST = """
import numpy as np
import measured

def test_kernel():
    measured.kernel(np.arange(40, dtype=np.int64))
    measured.mixed(np.arange(40, dtype=np.int64))

if __name__ == "__main__":
    test_kernel()
"""


def suite(folder, language, settings):
    for name, text in [("measured", KERNELS), ("language", language), ("test_kernel", TEST)]:
        write(folder / f"{name}.py", text)
    write(folder / ".coveragerc", f"[run]\nomit = language.py\n{settings}\n")
    return folder


def results(folder):
    files = json.loads((folder / "coverage.json").read_text(encoding="utf-8"))["files"]
    assert "language.py" not in files
    return {key: value for key, value in files["measured.py"].items() if key.endswith(("lines", "branches"))}


def by_script(folder, *runner):
    passes("-m", "coverage", "run", "--source=.", *runner, "test_kernel.py", cwd=folder)
    passes("-m", "coverage", "json", cwd=folder)
    return results(folder)


def by_pytest(folder, *flags):
    passes(*PYTEST, "--simtemu", "--cov=.", "--cov-report=json", *flags, cwd=folder)
    return results(folder)


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    report = by_script(suite(tmp_path_factory.mktemp("python"), IN_PYTHON, "branch = true"))
    assert len(report["missing_lines"]) == 6 and len(report["missing_branches"]) > 5
    return report


def test_branches_under_xdist(expected, tmp_path):
    assert by_pytest(suite(tmp_path, EMULATED, "relative_files = true"), "--cov-branch", "-n1") == expected


def test_lines_under_simtemu_run(expected, tmp_path):
    lines = {key: value for key, value in expected.items() if key.endswith("lines")}
    assert by_script(suite(tmp_path, EMULATED, ""), "-m", "simtemu", "run") == lines


def test_lines_after_a_fault_are_missed_also_beside_the_sanitizer(tmp_path):
    suite(tmp_path, EMULATED, "branch = true")
    faulty = """
        import pypto_pro.language as pl

        @pl.jit(mode="simt", max_threads=1)
        def faulty(x: pl.Tensor[[40], pl.DT_INT64]):
            x[x[39] + 1] = 0
            x[0] = 1

        kernel = faulty[1, 1]
    """
    write(tmp_path / "measured.py", faulty)
    done = python(*PYTEST, "--simtemu-sanitize", "--cov=.", "--cov-report=json", cwd=tmp_path)
    assert "out-of-bounds" in done.stdout
    assert results(tmp_path)["missing_lines"] == [6]
