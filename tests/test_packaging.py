"""What a user gets from `pip install`."""

import inspect
import os
import shutil
import subprocess
import sys
import venv
import zipfile
from importlib import metadata

import pytest

import simtemu
from tests.support.processes import ROOT, passes, write


def test_the_public_names():
    public = {"KernelFault", "PortabilityWarning", "install", "options"}
    public |= {"sanitize", "profile", "trace", "watch", "debug", "cast", "scalar_cast"}
    assert set(simtemu.__all__) == public
    assert set(dir(simtemu)) == public | {"asc", "errors", "language"}
    assert all(getattr(simtemu, name) for name in dir(simtemu))


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("install", ""),
        ("options", "workers vector_cores default_blocks timeout schedule_seed optimize"),
        ("sanitize", ""),
        ("profile", "blocks"),
        ("trace", "block thread kernel"),
        ("debug", "block thread kernel"),
        ("watch", "array index"),
        ("cast", "array dtype mode saturate source out"),
    ],
)
def test_the_public_parameters(name, parameters):
    assert set(inspect.signature(getattr(simtemu, name)).parameters) == set(parameters.split())


SCRIPT = """
import importlib.util, sys
import numpy as np
import pypto_pro.language as pl
import simtemu

assert importlib.util.find_spec("torch") is None and importlib.util.find_spec("kernels") is None
assert simtemu.__file__.startswith(sys.prefix)

@pl.jit(mode="simt", max_threads=64)
def floor(x: pl.Tensor[[64], pl.DT_FP32], y: pl.Tensor[[64], pl.DT_INT32], step: pl.DT_INT32):
    i = pl.simt.linear_thread_idx()
    y[i * step] = pl.simt.cast(x[i], pl.DT_INT32, mode=pl.RoundMode.CAST_FLOOR)

x, y = np.linspace(-2.5, 2.5, 64, dtype=np.float32), np.zeros(64, np.int32)
floor[1, 64](x, y, 1)
print(y[0], y[-1])
with simtemu.sanitize() as report:
    floor[1, 64](x, y, 0)
print(*[finding.kind for finding in report.findings])
"""


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The files that git would keep, committed apart: a build must not touch or lean on the checkout."""
    folder = tmp_path_factory.mktemp("repository")
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-C", folder]
    for command in (["init", "-q"], ["add", "."], ["commit", "-q", "-m", "Snapshot"]):
        subprocess.run([*git, *command], check=True)
    return folder


def environment_with(requirement, folder):
    """The Python of a new environment. pip runs from outside, so the environment holds nothing else."""
    venv.create(folder)
    executable = shutil.which("python", path=folder / ("Scripts" if sys.platform == "win32" else "bin"))
    pip_install(executable, requirement)
    return executable


def pip_install(executable, *requirements):
    passes("-m", "pip", "--python", executable, "install", "--no-compile", *requirements)


def check_a_kernel_and_the_tools(executable, folder):
    write(folder / "script.py", SCRIPT)
    command = shutil.which("simtemu", path=os.path.dirname(executable))
    output = passes("run", "--profile", "out.html", "script.py", executable=command, cwd=folder)
    assert output == "-3 2\nrace\n"
    assert "CAST_FLOOR" in (folder / "out.html").read_text(encoding="utf-8")


@pytest.mark.long
def test_a_git_url_installs_and_runs_without_torch(repository, tmp_path):
    executable = environment_with(f"git+{repository.as_uri()}", tmp_path / "environment")
    check_a_kernel_and_the_tools(executable, tmp_path)


@pytest.mark.long
def test_a_wheel_runs_without_torch_and_then_passes_the_example_suite(repository, tmp_path):
    pytest.importorskip("torch")
    passes("-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, repository)
    (wheel,) = tmp_path.glob("simtemu-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    assert {name.split("/")[0] for name in names} == {"simtemu", f"simtemu-{simtemu.__version__}.dist-info"}
    assert "simtemu/py.typed" in names

    executable = environment_with(wheel, tmp_path / "environment")
    check_a_kernel_and_the_tools(executable, tmp_path)

    pip_install(executable, "pytest", "pytest-xdist", "hypothesis", f"torch=={metadata.version('torch')}")
    suite = shutil.copytree(repository / "examples" / "device_suite", tmp_path / "suite")
    for flags in (["--simtemu"], ["--simtemu", "-n", "2"], ["--simtemu-sanitize", "-n", "2"]):
        assert "= 6 passed in " in passes("-m", "pytest", *flags, executable=executable, cwd=suite)
