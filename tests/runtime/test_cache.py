"""The compile cache never serves stale or damaged code, and never stands in the way."""

import gc
import os
import shutil
import weakref

import numpy as np
import pytest

from simtemu.lowering import statements
from simtemu.runtime.native import cache, jit
from tests import support
from tests.support.processes import ROOT
from tests.support.scripts import finish, run, start

SOURCE = """
import simtemu.language as pl
SCALE = {scale}

@pl.vector_function(mode="simt")
def callee(x):
    return x {operator} 3

@pl.jit(mode="simt", max_threads=32)
def kernel(out: pl.Tensor[[32], pl.DT_FP32]):
    tid = pl.simt.linear_thread_idx()
    out[tid] = callee(tid) * SCALE
"""


@pytest.fixture
def launch(tmp_path, monkeypatch):
    """Launches a kernel as a new process would. It gives the result, and whether it had to compile."""
    monkeypatch.setenv("SIMTEMU_CACHE_DIR", str(tmp_path / "cache"))
    lowered, lower = [], statements.lower
    monkeypatch.setattr(statements, "lower", lambda *args: lowered.append(1) or lower(*args))

    def launch(scale=2.0, operator="+"):
        monkeypatch.setattr(jit, "_loaded", {})
        path = tmp_path / "kernel.py"
        path.write_text(SOURCE.format(scale=scale, operator=operator))
        os.utime(path, (0, len(lowered) + id(scale) % 1000 + ord(operator)))
        scope = {}
        exec(compile(path.read_text(), str(path), "exec"), scope)
        out, before = np.zeros(32, np.float32), len(lowered)
        scope["kernel"][1, 32](out)
        return out[1], len(lowered) > before

    return launch


def test_a_second_load_does_not_compile(launch):
    assert [launch(), launch()] == [(8, True), (8, False)]


def test_an_edited_constant_or_callee_is_compiled_anew(launch):
    assert [launch(), launch(scale=5.0), launch(operator="*")] == [(8, True), (20, True), (6, True)]


def test_another_version_of_simtemu_compiles_anew(launch, monkeypatch):
    monkeypatch.setattr(jit, "_versions", jit._versions.__wrapped__)
    launch()
    monkeypatch.setattr("simtemu._package.VERSION", "99.0")
    assert [launch(), launch()] == [(8, True), (8, False)]


def test_simtemu_runs_from_a_zip_file_and_a_new_one_compiles_anew(tmp_path):
    archive = shutil.make_archive(tmp_path / "library", "zip", ROOT, "simtemu")
    body = "assert 'library.zip' in simtemu.__file__\ncheck()"
    entries = []
    for modified in (1, 2):
        os.utime(archive, (modified, modified))
        run(
            tmp_path,
            body,
            PYTHONPATH=archive,
            SIMTEMU_CACHE_DIR=str(tmp_path / "cache"),
            NUMBA_NUM_THREADS="1",
        )
        entries.append(len(os.listdir(tmp_path / "cache")))
    assert entries[1] == 2 * entries[0]


def test_the_sign_of_a_zero_is_part_of_the_key(launch):
    assert [np.signbit(launch(scale=scale)[0]) for scale in (0.0, -0.0)] == [False, True]


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-40], lambda data: data[:-9] + b"x" * 9]
)
def test_a_damaged_entry_costs_one_compilation(launch, tmp_path, damage):
    launch()
    for entry in (tmp_path / "cache").iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    assert [launch(), launch()] == [(8, True), (8, False)]


def test_a_cache_that_cannot_be_written_costs_compilations(launch, tmp_path):
    (tmp_path / "cache").write_text("a file where the folder should be")
    assert [launch(), launch()] == [(8, True), (8, True)]


def test_the_least_recently_used_entries_go_and_other_files_stay(tmp_path, monkeypatch):
    monkeypatch.setenv("SIMTEMU_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_BYTES", 3500)
    monkeypatch.setattr(cache, "_WRITES_PER_TRIM", 1)
    (tmp_path / "notes.txt").write_bytes(bytes(10_000))
    for age, key in enumerate("abc"):
        cache.write(key, bytes(1000))
        os.utime(tmp_path / f"{key}.simtemu", (age, age))
    cache.read("a")
    cache.write("d", bytes(1000))
    assert sorted(path.stem for path in tmp_path.iterdir()) == ["a", "c", "d", "notes"]


def test_processes_may_fill_one_cache_at_once(tmp_path):
    folder = tmp_path / "cache"
    processes = []
    for number in range(3):
        (tmp_path / str(number)).mkdir()
        processes.append(start(tmp_path / str(number), "check()", SIMTEMU_CACHE_DIR=str(folder)))
    assert [(finish(process), process.returncode) for process in processes] == [("", 0)] * 3
    assert all(entry.name.count(".") == 1 for entry in folder.iterdir()), "a draft was left behind"


def test_machine_code_is_freed_with_its_kernel():
    out = np.zeros(32, np.int64)
    kernel = support.simt_kernel("out[tid] = tid * 7717", out=out)
    before = set(jit._loaded)
    kernel[1, 32](out)
    (key,) = set(jit._loaded) - before - {jit._key(symbol) for symbol in jit._shared}
    engine = weakref.ref(jit._loaded[key].engine)
    del kernel
    gc.collect()
    assert engine() is None
