"""`simtemu run`. Python itself is the oracle for how a script runs."""

import json

import pytest

from simtemu.cli import main
from tests.support.processes import line_of, passes, python, write

RUN = ("-m", "simtemu", "run")

SCRIPTS = {
    "environment": b"""if True:
        import atexit, pickle, sys, threading, time, neighbour
        class Point: pass
        def late(who):
            print(who, type(pickle.loads(pickle.dumps(Point()))).__name__)
        def soon():
            time.sleep(0.05)
            late("thread")
        print(__name__, __file__, __spec__, __package__, sys.argv, sys.path[0], neighbour.__file__)
        def f(x: int): pass
        print(f.__annotations__)
        atexit.register(late, "exit")
        threading.Thread(target=soon).start()
    """,
    "idle pool": b"from concurrent.futures import *\npool = ThreadPoolExecutor()\npool.submit(print, 1)",
    "status": b"raise SystemExit(3)",
    "message": b"raise SystemExit('no')",
    "exception": b"def f():\n    raise KeyError(1)\nf()",
    "syntax": b"x = (",
    "gbk": "# coding: gbk\r\nprint('核函数')\r\n".encode("gbk"),
    "bom": "print('核函数')".encode("utf-8-sig"),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_runs_as_python_runs_it(name, tmp_path):
    write(tmp_path / "my folder" / "neighbour.py", "")
    (tmp_path / "my folder" / "script.py").write_bytes(SCRIPTS[name])
    check_against_python("my folder/script.py", cwd=tmp_path)


@pytest.mark.parametrize(
    "module", ["package.environment", "package.exception", "package", "absent", ".status"]
)
def test_a_module_runs_as_python_runs_it(module, tmp_path):
    write(tmp_path / "neighbour.py", "")
    write(tmp_path / "package" / "__init__.py", "import sys\nprint(sys.argv)")
    write(tmp_path / "package" / "__main__.py", "from . import status")
    for name, source in SCRIPTS.items():
        (tmp_path / "package" / f"{name}.py").write_bytes(source.replace(b"__spec__", b"__spec__.name"))
    check_against_python("-m", module, cwd=tmp_path)


def check_against_python(*program, cwd):
    command = (*program, "--", "--sanitize", "-h", "-m", "a b")
    ours, expected = python(*RUN, *command, cwd=cwd), python(*command, cwd=cwd)
    assert (ours.returncode, ours.stdout, ours.stderr) == (
        expected.returncode,
        expected.stdout,
        expected.stderr,
    )
    assert expected.stdout or expected.returncode


def test_it_starts_light_and_keeps_the_users_wait_policy(tmp_path):
    script = write(
        tmp_path / "script.py",
        """
        import os, sys, pypto
        print(os.environ["OMP_WAIT_POLICY"], {"numba", "numpy", "torch", "rich"} & set(sys.modules))
        """,
    )
    assert passes(*RUN, script) == "passive set()\n"
    assert passes(*RUN, script, OMP_WAIT_POLICY="active") == "active set()\n"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "name the script"),
        (["-m"], "name the module"),
        (["absent.py"], "can't open file 'absent.py'"),
        (["--trace", "3:", "script.py"], "such as 0:37"),
        (["--trace=-1:0", "script.py"], "such as 0:37"),
        (["--profile", "script.py"], "must end in .html or .json"),
        (["--profile", "absent/out.html", "script.py"], "folder does not exist"),
        (["--profile", "folder.html", "script.py"], "it is a folder"),
    ],
)
def test_bad_arguments_are_refused_before_the_script_runs(
    arguments, complaint, tmp_path, monkeypatch, capsys
):
    write(tmp_path / "script.py", "raise AssertionError")
    (tmp_path / "folder.html").mkdir()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="2"):
        main(["run", *arguments])
    assert complaint in capsys.readouterr().err


KERNELS = """
import os, sys, threading
import numpy as np
import pypto_pro.language as pl

@pl.jit(mode="simt", max_threads=64)
def racy(x: pl.Tensor[[64], pl.DT_INT32]):
    x[0] = pl.simt.linear_thread_idx()

@pl.jit(mode="simt", max_threads=64)
def shifted(x: pl.Tensor[[64], pl.DT_INT32], by: pl.DT_INT32):
    target = pl.simt.linear_thread_idx() + by
    x[target] = 1

x = np.zeros(64, np.int32)
"""


def test_a_fault_is_short_and_the_tools_still_report(tmp_path):
    script = write(tmp_path / "script.py", KERNELS + "os.chdir('..')\nshifted[1, 64](x, 1)\n")
    done = python(*RUN, "--trace", "0:63", "--profile", "out.json", "script.py", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    frames = [line for line in done.stderr.splitlines() if line.startswith("  File")]
    assert frames == [f'  File "{script}", line {line_of(script, "(x, 1)")}, in <module>']
    assert f"KernelFault: {script}:{line_of(script, 'x[target]')}: out-of-bounds" in done.stderr
    assert "target = 64" in done.stderr
    assert json.loads((tmp_path / "out.json").read_text(encoding="utf-8"))


def test_the_sanitizer_sees_other_threads_and_sets_the_status(tmp_path):
    racy = write(tmp_path / "racy.py", KERNELS + "threading.Thread(target=racy[1, 64], args=[x]).start()\n")
    done = python(*RUN, "--sanitize", racy)
    assert done.returncode == 1
    assert f"{racy}:{line_of(racy, 'x[0]')}" in done.stderr and "race" in done.stderr

    clean = write(tmp_path / "clean.py", KERNELS + "shifted[1, 64](x, 0)\nprint(x.sum())\n")
    assert passes(*RUN, "--sanitize", clean) == "64\n"


def test_the_tools_watch_a_module(tmp_path):
    racy = write(tmp_path / "racy.py", KERNELS + "racy[1, 64](x)\n")
    done = python(*RUN, "--sanitize", "-m", "racy", cwd=tmp_path)
    assert done.returncode == 1
    assert f"{racy}:{line_of(racy, 'x[0]')}" in done.stderr and "race" in done.stderr


def test_a_flag_after_the_scripts_name_is_pointed_out(tmp_path):
    script = write(tmp_path / "script.py", "import sys\nprint(sys.argv[1:])")
    done = python(*RUN, script, "--sanitize", "--trace=0:0")
    assert (done.returncode, done.stdout) == (0, "['--sanitize', '--trace=0:0']\n")
    assert done.stderr.splitlines() == [
        f"simtemu: {flag} goes to the script; put it before the script's name to use it"
        for flag in ("--sanitize", "--trace")
    ]


def test_a_misspelt_name_is_short_and_is_no_clean_run(tmp_path):
    script = write(tmp_path / "script.py", "import pypto_pro.language as pl\npl.FP32\n")
    done = python(*RUN, "--sanitize", script)
    assert done.stderr.count("  File") == 1
    assert done.stderr.lower().count("did you mean") == 1
    assert done.stderr.endswith(" before the script failed\n")
