"""Runs Python in a fresh process, where nothing is installed or imported yet."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]

# Rewriting the assertions of every installed plugin would take longer than the tests.
PYTEST = ("-m", "pytest", "--strict-markers", "--assert=plain")


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return path


def python(*arguments, cwd=None, executable=sys.executable, typed=None, **variables):
    # Our own interpreter keeps PYTHONPATH, so that it imports the simtemu that is under test.
    dropped = ["OMP_WAIT_POLICY"] if executable == sys.executable else ["OMP_WAIT_POLICY", "PYTHONPATH"]
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("PYTEST_", "COVERAGE_")) and name not in dropped
    }
    return subprocess.run(
        [executable, *map(str, arguments)],
        cwd=cwd,
        input=typed,
        env={**inherited, "PYTHONIOENCODING": "utf-8", "COLUMNS": "200", **variables},
        capture_output=True,
        encoding="utf-8",
        timeout=600,
    )


def passes(*arguments, **keywords):
    """The output of a process that must succeed."""
    done = python(*arguments, **keywords)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def line_of(path, text):
    (number,) = [n for n, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1) if text in line]
    return number
