"""`pytest --tx` with execnet's servers on loopback. Each worker has its own copy of the suite, and cache."""

import contextlib
import json
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from coverage import CoverageData

from tests.support.processes import PYTEST, line_of, python, write

KERNELS = """
import pypto_pro.language as pl

@pl.jit(mode="simt", max_threads=64)
def scatter(x: pl.Tensor[[32], pl.DT_INT32], step: pl.DT_INT32, arm: pl.DT_INT32):
    i = pl.simt.linear_thread_idx()
    if i < 32 and x[i] >= 0:
        if arm == 1:
            x[i] = 101
        elif arm == 2:
            x[i] = 102
        elif arm == 3:
            x[i] = 103
    pl.simt.syncthreads()
    assert i < 64
    if i < 32:
        x[i * step] = i
"""

# The scheduler starts each worker on two consecutive tests, so the first two share one.
TESTS = """
import os
import numpy as np
from library.kernels import scatter

def launch(step, arm):
    scatter[1, 64](np.zeros(32, np.int32), step, arm)

def test_before():
    launch(1, 1)

def test_dies():
    if os.environ["DIES"] == "yes":
        os._exit(1)

def test_after():
    launch(1, 0)

def test_clean():
    launch(1, 2)

def test_race():
    launch(0, 0)

def test_fault():
    launch(2, 0)
"""


@contextlib.contextmanager
def server(folder):
    """The address of a server that is listening."""
    command = [sys.executable, "-u", "-m", "execnet.script.socketserver", "127.0.0.1:0"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield "127.0.0.1:" + re.search(r"(\d+)\)$", process.stdout.readline())[1]
        finally:
            process.kill()


@pytest.fixture(scope="module", params=["via", pytest.param("socket", marks=pytest.mark.long)])
def run(request, tmp_path_factory):
    """A worker dies in the run through proxies. With `socket=`, its server would die with it."""
    base, dies = tmp_path_factory.mktemp("remote"), request.param == "via"
    home = base / 'the "contrôleur" <b>'
    write(home / "pytest.ini", "[pytest]\ntestpaths = test_it.py")
    write(home / "library" / "__init__.py", "")
    kernels = write(home / "library" / "kernels.py", KERNELS)
    write(home / "test_it.py", TESTS)
    flags = ["-d", "--junitxml=out.xml", "--cov=library", "--cov-branch", "--simtemu-sanitize"]
    flags += [
        "--max-worker-restart=1",
        "--simtemu-profile",
        "profiles",
        "--simtemu-trace",
        "0:3",
        "--simtemu-watch",
        "x[5]",
    ]
    workers = [shutil.copytree(home, base / f"worker{number}") for number in range(2)]
    with contextlib.ExitStack() as servers:
        for folder in workers:
            address = servers.enter_context(server(base))
            settings = f"chdir={folder}//env:SIMTEMU_CACHE_DIR=cache//env:DIES={'yes' if dies else 'no'}"
            if dies:
                flags += [f"--px=id={folder.name}//socket={address}"]
                flags += [f"--tx=popen//via={folder.name}//{settings}"]
            else:
                flags += [f"--tx=socket={address}//{settings}"]
        done = python(*PYTEST, *flags, cwd=home, SIMTEMU_CACHE_DIR=str(home / "cache"))
    assert done.returncode == 1, done.stdout + done.stderr
    cases = ElementTree.parse(home / "out.xml").iter("testcase")
    outcomes = {case.get("name"): case.find("*") for case in cases}
    return SimpleNamespace(
        home=home, workers=workers, kernels=kernels, output=done.stdout, outcomes=outcomes, dies=dies
    )


def test_only_the_test_that_killed_its_worker_is_lost(run):
    passed = {name for name, outcome in run.outcomes.items() if outcome is None}
    assert passed == {"test_before", "test_after", "test_clean"} | (set() if run.dies else {"test_dies"})
    assert ("crashed while running" in run.output) == run.dies


def test_each_worker_compiled_into_its_own_cache(run):
    assert all(list((folder / "cache").iterdir()) for folder in run.workers)
    assert not (run.home / "cache").exists()


def test_findings_faults_and_warnings_name_the_controllers_files(run):
    for test in ("test_race", "test_fault"):
        assert f"{run.kernels}:{line_of(run.kernels, 'i * step')}" in run.outcomes[test].text
    warnings = run.output.partition("simtemu sanitizer warnings")[2]
    assert warnings.count(f"{run.kernels}:{line_of(run.kernels, 'i < 32 and')}: warning") == 1
    assert f"{run.kernels}:{line_of(run.kernels, 'assert')}: PortabilityWarning" in run.output
    assert [folder for folder in run.workers if f"{folder}/" in run.output] == []


def test_profiles_land_in_the_controllers_folder_under_its_paths(run):
    for suffix in ("html", "json"):
        saved = sorted((run.home / "profiles").glob(f"*.{suffix}"))
        names = [re.search(r"py-test_([a-z]+)", path.name)[1] for path in saved]
        assert names == ["after", "before", "clean", "fault", "race"]
        for text in (path.read_text(encoding="utf-8") for path in saved):
            assert "worker0" not in text and "worker1" not in text
            if suffix == "json":
                assert {line["filename"] for line in json.loads(text)["kernels"][0]["lines"]} == {
                    str(run.kernels)
                }
            else:
                assert run.home.name not in text and "scatter" in text
    assert not any((folder / "profiles").exists() for folder in run.workers)


def test_traces_and_watches_reach_the_summary(run):
    for test, value in (("test_before", 101), ("test_clean", 102)):
        section = re.search(rf"- simtemu: test_it.py::{test} -+\n(.*?)\n(-+|=+) ", run.output, re.S)[1]
        assert str(run.kernels) in section
        assert re.search(rf"x\[3\].*{value}", section) and re.search(rf"x\[5\].*{value}", section, re.S)


def test_kernel_coverage_is_merged_under_the_controllers_paths(run):
    data = CoverageData(str(run.home / ".coverage"))
    data.read()
    assert data.measured_files() == {str(run.kernels), str(run.kernels.with_name("__init__.py"))}
    ran = set(data.lines(str(run.kernels)))
    # Only `test_before` reaches the first arm, on the worker that then dies.
    assert [line_of(run.kernels, f"= {value}") in ran for value in (101, 102, 103)] == [True, True, False]
    assert line_of(run.kernels, "import") in ran


def test_a_server_that_has_old_modules_refuses_a_second_run(tmp_path):
    write(tmp_path / "library.py", "VALUE = 1")
    write(tmp_path / "test_it.py", "from library import VALUE\ndef test_it():\n    assert VALUE == 1")
    with server(tmp_path) as address:
        command = [*PYTEST, "--simtemu", "-d", f"--tx=socket={address}//chdir={tmp_path}"]
        first = python(*command, cwd=tmp_path)
        write(tmp_path / "library.py", "VALUE = 22")
        second = python(*command, cwd=tmp_path)
    assert first.returncode == 0, first.stdout + first.stderr
    assert second.returncode != 0 and "restart its server" in second.stdout


def test_debugging_is_refused_since_workers_have_no_terminal(tmp_path):
    done = python(*PYTEST, "--simtemu-debug=0:0", "-d", "--tx=popen", cwd=tmp_path)
    assert done.returncode == 4 and "needs the terminal" in done.stderr
