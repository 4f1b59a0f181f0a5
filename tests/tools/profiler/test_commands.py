"""`simtemu compare`, `simtemu run --blocks` and `pytest --simtemu-profile`."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import simtemu
from simtemu.cli import main
from tests.support import run
from tests.support.processes import PYTEST, passes, python, write
from tests.support.profiling import profile_of

SCRIPT = Path(__file__).with_name("saved") / "scatter.py"
RELEASED = SCRIPT.with_name("scatter-60d7de5.json")
"""The profile of that script, as release 60d7de5 saved it."""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """One warp stores with a stride of 10 or 11 elements, and so touches 10 or 11 sectors."""
    folder = tmp_path_factory.mktemp("profiles")
    for stride in (10, 11):
        arguments = {"x": np.zeros(512, np.int32), "stride": np.int64(stride)}
        profile_of(run, "x[tid * stride] = 1", **arguments).save(folder / f"{stride}.json")
    simtemu.install()
    profile_of(runpy.run_path, str(SCRIPT)).save(folder / "scatter.json")
    return folder


def compare(capsys, *arguments):
    status = main(["compare", *map(str, arguments)])
    out, err = capsys.readouterr()
    return status, [" ".join(row.split()) for row in (out + err).splitlines()]


def test_totals_are_printed_and_only_a_gate_fails(saved, capsys):
    status, rows = compare(capsys, saved / "10.json", saved / "11.json")
    assert status == 0
    assert rows.count("gm_transactions 10 11 +10.0%") == rows.count("warp_executions 2 2") == 1


@pytest.mark.parametrize(
    ("before", "after", "limit", "expected"),
    [(10, 11, "9.9", 1), (10, 11, "10", 0), (10, 11, "0%", 1), (11, 10, "0", 0), (10, 10, "0", 0)],
)
def test_the_gate_needs_a_rise_above_the_limit(before, after, limit, expected, saved, capsys):
    status, rows = compare(capsys, saved / f"{before}.json", saved / f"{after}.json", "--fail-above", limit)
    assert status == expected
    assert rows[-1].endswith("kernel: gm_transactions, 10 to 11 (+10.0%)" if expected else "%.")


@pytest.mark.parametrize(
    ("counter", "expected"), [("bank_conflicts", 1), ("atomic_conflicts", 1), ("gm_bytes", 0), ("nans", 0)]
)
def test_only_costs_are_guarded_even_from_zero(counter, expected, tmp_path, capsys):
    document = json.loads(RELEASED.read_bytes())
    document["launches"][0]["lines"][0][counter] += 500
    worse = write(tmp_path / "worse.json", json.dumps(document))
    assert compare(capsys, RELEASED, worse, "--fail-above", "50")[0] == expected


def test_a_file_of_the_first_release_compares_either_way(saved, capsys):
    for pair in ((RELEASED, saved / "scatter.json"), (saved / "scatter.json", RELEASED)):
        status, rows = compare(capsys, *pair, "--fail-above", "0")
        assert status == 0
        assert rows[0] == "SIMT function spread: 1 launch before, 1 launch after"
        assert "gm_transactions 32 32" in rows


def test_launches_that_only_one_file_has_are_listed(saved, capsys):
    status, rows = compare(capsys, RELEASED, saved / "10.json", "--fail-above", "0")
    assert status == 0
    assert f"SIMT function spread: only in {RELEASED}" in rows
    assert f"SIMT function kernel: only in {saved / '10.json'}" in rows
    assert "No name is in both files, so no cost was compared." in rows


def test_a_name_stays_text(tmp_path, capsys):
    path = write(tmp_path / "odd.json", RELEASED.read_text().replace("spread", r"[red]\u001b[2J\n\ud800"))
    assert compare(capsys, path, path)[1][0].startswith(r"SIMT function '[red]\x1b[2J\n\ud800': ")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("]]}}]}", "", "bad JSON"),
        ("{", "[" * 100_000, "bad JSON"),
        ('"version":1', '"version":2', "version 2"),
        ('"version":1', '"version":0', "no version 0"),
        ('"version":1', '"version":true', "`version` must be"),
        ('"version":1', '"release":1', "`version` is missing"),
        ('"launches":[', '"launches":[7,', "`lines` is missing"),
        ('"lines":[', '"lines":[{},', "`thread_executions` is missing"),
        ('"name":"spread"', '"name":[]', "`name` must be"),
        ('"gm_bytes":128', '"gm_bytes":"128"', "`gm_bytes` must be"),
        ('"gm_bytes":128', '"gm_bytes":-1', "`gm_bytes` is out of range"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_file_is_named(old, new, cause, tmp_path, capsys):
    bad = write(tmp_path / "bad.json", RELEASED.read_text().replace(old, new, 1))
    for pair in ((bad, RELEASED), (RELEASED, bad)):
        status, (row,) = compare(capsys, *pair)
        assert status == 2
        assert str(bad) in row and cause in row


def test_a_missing_file_and_a_folder_are_named(tmp_path, capsys):
    for path in (tmp_path / "absent.json", tmp_path):
        status, (row,) = compare(capsys, RELEASED, path)
        assert status == 2
        assert row.startswith(f"simtemu: cannot read {path}: ")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("compare a b --fail-above nan", "a percentage of 0 or more"),
        ("compare a b --fail-above=-1", "a percentage of 0 or more"),
        ("run --blocks 3:2 -m script", "a first and a last block"),
        ("run --blocks 3 -m script", "a first and a last block"),
        ("run --blocks 2:3 -m script", "needs --profile"),
    ],
)
def test_bad_arguments_are_refused(arguments, complaint, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments.split())
    assert complaint in capsys.readouterr().err


KERNEL = """
import numpy as np, pytest
import pypto_pro.language as pl

@pl.jit(mode="simt", max_threads=32)
def idle(x: pl.Tensor[[1], pl.DT_INT32]):
    pass

def launch(blocks):
    idle[blocks, 32](np.zeros(1, np.int32))
"""


def test_blocks_includes_the_last_one(tmp_path):
    write(tmp_path / "script.py", KERNEL + "launch(8)")
    passes("-m", "simtemu", "run", "--profile", "out.json", "--blocks", "2:4", "script.py", cwd=tmp_path)
    assert json.loads((tmp_path / "out.json").read_bytes())["launches"][0]["covered_blocks"] == [2, 3, 4]


def test_pytest_saves_a_profile_of_each_test_that_launches(tmp_path):
    tests = """
@pytest.mark.parametrize("blocks", [1, 2], ids=["../a", "..:a"])
def test_launches(blocks, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    launch(blocks)
    assert blocks == 1

def test_launches_nothing():
    pass
"""
    write(tmp_path / "test_it.py", KERNEL + tests)
    done = python(*PYTEST, "--simtemu-profile", "new/out", cwd=tmp_path)
    assert "1 failed, 2 passed" in done.stdout and f"are in {tmp_path / 'new' / 'out'}" in done.stdout
    files = sorted((tmp_path / "new" / "out").iterdir())
    assert [path.suffix for path in files] == [".html", ".json"] * 2
    assert all(path.name.startswith("test_it-py-test_launches-a-") for path in files)
    assert {json.loads(path.read_bytes())["launches"][0]["blocks"] for path in files[1::2]} == {1, 2}

    done = python(*PYTEST, "--simtemu-profile=test_it.py/out", cwd=tmp_path)
    assert done.returncode == pytest.ExitCode.USAGE_ERROR and "cannot make" in done.stderr


@pytest.mark.parametrize(("separator", "misleads"), [(" ", True), ("=", False)])
def test_a_folder_that_pytest_takes_for_a_test_path_is_pointed_out(tmp_path, separator, misleads):
    write(tmp_path / "suite" / "pytest.ini", "[pytest]")
    (tmp_path / "out").mkdir()
    output = python(*PYTEST, *f"--simtemu-profile{separator}../out".split(), cwd=tmp_path / "suite").stdout
    assert ("configfile: pytest.ini" not in output) == misleads
    assert ("write --simtemu-profile=FOLDER" in output) == misleads
