"""`pytest --simtemu`, on the example suite and on a suite that goes wrong in every way."""

import re
import shutil
from xml.etree import ElementTree

import pytest

from tests.support.processes import PYTEST, ROOT, line_of, passes, python, write


@pytest.mark.parametrize(
    "flags",
    [
        pytest.param("--simtemu", marks=pytest.mark.long),
        "--simtemu-sanitize",
        pytest.param("--simtemu -n 2", marks=pytest.mark.long),
    ],
)
def test_the_example_suite_passes(flags, tmp_path):
    pytest.importorskip("torch")
    shutil.copytree(ROOT / "examples" / "device_suite", tmp_path / "suite")
    output = passes(*PYTEST, *flags.split(), cwd=tmp_path / "suite")
    assert re.search(r"= 6 passed in ", output)
    assert "sanitizer warnings" not in output


def test_without_its_flags_it_does_nothing(tmp_path):
    write(
        tmp_path / "test_plain.py",
        """
        import importlib.util, os, sys

        def test_plain(pytestconfig):
            assert "simtemu.pytest_plugin" in sys.modules
            assert not {"numba", "torch", "simtemu.compat"} & set(sys.modules)
            assert importlib.util.find_spec("pypto_pro") is None
            assert "OMP_WAIT_POLICY" not in os.environ
            assert not any(mark.startswith("soc") for mark in pytestconfig.getini("markers"))
        """,
    )
    assert "1 passed" in passes(*PYTEST, cwd=tmp_path)


def test_a_kernel_named_like_a_test_draws_no_warning(tmp_path):
    write(
        tmp_path / "test_names.py",
        """
        import simtemu.language as pl

        @pl.vector_function
        def test_function(tile):
            pass

        class TestKernels:
            @pl.jit()
            def test_kernel(out: pl.Tensor[[1], pl.DT_INT64]):
                out[0] = 1

            def test_real(self):
                pass
        """,
    )
    assert "= 1 passed in " in passes(*PYTEST, "-W", "error", cwd=tmp_path)


def test_it_asks_nothing_of_pluggy_that_old_releases_lack(tmp_path):
    # The marker of pluggy 0.13, which has neither `wrapper` nor `specname`.
    script = """
        import pytest
        marker = pytest.hookimpl
        pytest.hookimpl = lambda hookwrapper=False, tryfirst=False, trylast=False: marker(
            hookwrapper=hookwrapper, tryfirst=tryfirst, trylast=trylast
        )
        import simtemu.pytest_plugin
    """
    passes(write(tmp_path / "script.py", script))


@pytest.mark.parametrize("flags", [[], ["--simtemu-sanitize"]])
def test_it_works_without_the_terminal_plugin(flags, tmp_path):
    test = """
        import simtemu.errors
        def test_passes(): pass
        def test_fails(): raise simtemu.errors.InvalidVal("refused")
    """
    write(tmp_path / "test_it.py", test)
    done = python(*PYTEST, "-p", "no:terminal", "--junitxml=out.xml", *flags, cwd=tmp_path)
    assert done.returncode == 1, done.stdout + done.stderr
    cases = ElementTree.parse(tmp_path / "out.xml").iter("testcase")
    assert [[outcome.tag for outcome in case] for case in cases] == [[], ["failure"]]


def test_its_flag_keeps_idle_workers_from_spinning(tmp_path):
    test = "import os\ndef test_policy():\n    assert os.environ['OMP_WAIT_POLICY'] == 'passive'\n"
    write(tmp_path / "test_policy.py", test)
    assert "1 passed" in passes(*PYTEST, "--simtemu", cwd=tmp_path)


@pytest.mark.parametrize(
    ("file", "module", "suggested"),
    [("test_it.py", "pypto_pro", True), ("conftest.py", "torch_npu", True), ("test_it.py", "absent", False)],
)
def test_a_missing_stand_in_suggests_the_flag(file, module, suggested, tmp_path):
    write(tmp_path / file, f"import {module}")
    done = python(*PYTEST, cwd=tmp_path)
    assert done.returncode != 0
    assert ("simtemu: add --simtemu" in done.stdout + done.stderr) == suggested


CONFTEST = """
import atexit
import pytest, simtemu, torch_npu

@pytest.fixture(scope="session", autouse=True)
def smaller_chip(pytestconfig):
    assert pytestconfig.getoption("simtemu")
    with simtemu.options(vector_cores=56):
        yield

def at_exit():
    from pypto_pro.runtime import platform
    print("at exit:", platform.get_platform_info().soc_version)

atexit.register(at_exit)
"""

TROUBLED_SUITE = """
import unittest
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import pypto_pro.language as pl
import pytest, torch_npu

pytestmark = [pytest.mark.soc("950"), pytest.mark.world_size(1)]
pool = ThreadPoolExecutor(1)

@pl.jit(mode="simt", max_threads=64)
def scatter(x: pl.Tensor[[64], pl.DT_INT32], step: pl.DT_INT32):
    i = pl.simt.linear_thread_idx()
    x[i * step] = i

@pl.jit(mode="simt", max_threads=128)
def eager(x: pl.Tensor[[64], pl.DT_INT32]):
    i = pl.simt.linear_thread_idx()
    if i < 64 and x[i] > 0:
        pass

@pl.jit(mode="simt", max_threads=64)
def refused(x: pl.Tensor[[64], pl.DT_INT32]):
    x[0] = missing

def launch(step):
    scatter[1, 64](np.zeros(64, np.int32), step)

@pytest.fixture
def racy_fixture():
    launch(0)

@pytest.fixture
def skipping_fixture(racy_fixture):
    pytest.skip()

def test_clean():
    assert torch_npu.npu.get_device_limit()["vector_core_num"] == 56
    pool.submit(launch, 1).result()

def test_race():
    launch(0)

def test_race_in_an_older_thread():
    pool.submit(launch, 0).result()

def test_race_in_a_fixture(racy_fixture):
    pass

def test_race_then_failure():
    launch(0)
    assert 1 + 1 == 3

def test_race_then_skip():
    launch(0)
    pytest.skip()

def test_race_then_xfail():
    launch(0)
    pytest.xfail()

def test_race_in_a_fixture_that_skips(skipping_fixture):
    pass

class TestOldStyle(unittest.TestCase):
    def test_race_then_skip_test(self):
        launch(0)
        self.skipTest("")

def test_clean_skip():
    launch(1)
    pytest.skip()

@pytest.mark.xfail(strict=True)
def test_expected_race():
    launch(0)

def test_fault():
    unrelated = "a long report would show this line"
    launch(2)

def test_refusal():
    refused[1, 1](np.zeros(64, np.int32))

@pytest.mark.parametrize("again", [False, True])
def test_warning(again):
    eager[1, 128](np.zeros(64, np.int32))
"""


@pytest.fixture(
    scope="module", params=["-n0", *(pytest.param(n, marks=pytest.mark.long) for n in ("-n1", "-n2"))]
)
def troubled(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("troubled")
    write(folder / "conftest.py", CONFTEST)
    path = write(folder / "test_troubled.py", TROUBLED_SUITE)
    done = python(*PYTEST, "--simtemu-sanitize", request.param, "--junitxml=out.xml", cwd=folder)
    assert done.returncode == 1, done.stdout + done.stderr
    cases = ElementTree.parse(folder / "out.xml").iter("testcase")
    return path, done.stdout, {case.get("name"): case.find("*") for case in cases}


def test_an_error_finding_fails_the_test_that_caused_it(troubled):
    path, output, outcomes = troubled
    assert {name: outcome.tag for name, outcome in outcomes.items() if outcome is not None} == {
        "test_race": "failure",
        "test_race_in_an_older_thread": "failure",
        "test_race_in_a_fixture": "error",
        "test_race_then_failure": "failure",
        "test_race_then_skip": "failure",
        "test_race_then_xfail": "failure",
        "test_race_in_a_fixture_that_skips": "error",
        "test_race_then_skip_test": "failure",
        "test_clean_skip": "skipped",
        "test_expected_race": "skipped",
        "test_fault": "failure",
        "test_refusal": "failure",
    }
    for test in ("test_race", "test_race_then_skip"):
        assert f"{path}:{line_of(path, 'x[i * step]')}" in outcomes[test].text
    assert "1 + 1" in outcomes["test_race_then_failure"].text
    assert "Captured simtemu sanitizer call" in output


@pytest.mark.parametrize(("test", "culprit"), [("test_fault", "x[i * step]"), ("test_refusal", "missing")])
def test_a_kernel_error_is_short_and_at_the_kernels_line(troubled, test, culprit):
    path, _, outcomes = troubled
    text = outcomes[test].text
    assert f"{path}:{line_of(path, culprit)}" in text
    assert set(re.findall(r"^(\S+):\d+: in ", text, re.MULTILINE)) == {path.name}
    assert "a long report" not in text


def test_a_warning_reaches_the_summary_once(troubled):
    path, output, _ = troubled
    summary = output.partition("simtemu sanitizer warnings")[2]
    assert re.search(r"test_warning\[\w+\] and 1 more", summary)
    assert summary.count(f"{path}:{line_of(path, 'i < 64 and')}") == 1


def test_the_stand_ins_last_until_exit(troubled):
    assert "at exit: DAV_3510" in troubled[1]
