"""SIMTEMU_DUMP. tests/golden checks what the files hold."""

import numpy as np
import pytest

import simtemu
import simtemu.language as pl
from simtemu import errors
from simtemu.codegen import target
from simtemu.passes.pipeline import CompileOptions, passes_for
from tests.support import define

SOURCE = """
def squares(out: pl.Tensor[[32], pl.DT_INT32]):
    i = pl.simt.thread_idx().x
    out[i] = i * i
"""


jit = pl.jit(mode="simt", max_threads=32)


def launch(kernel):
    out = np.zeros(32, np.int32)
    kernel[1, 32](out)
    assert out.tolist() == [i * i for i in range(32)]


def files_for(stem, **options):
    passes = passes_for(CompileOptions(has_gather=target.has_mask_registers(), **options))
    stages = ["source", *(each.__name__ for each in passes)]
    return {f"{stem}.ll", f"{stem}.s", *(f"{stem}.{i:02}.{name}.ir" for i, name in enumerate(stages))}


def names_in(folder):
    return {path.name for path in folder.iterdir()}


def test_each_compilation_writes_every_stage_once(tmp_path, monkeypatch):
    folder = tmp_path / "not" / "there yet"
    monkeypatch.setenv("SIMTEMU_DUMP", str(folder))
    kernel = jit(define(SOURCE).squares)
    launch(kernel)
    launch(kernel)
    assert names_in(folder) == files_for("squares-1")
    first = {path: path.read_bytes() for path in folder.iterdir()}
    with simtemu.options(optimize=False):
        launch(kernel)
    assert names_in(folder) == files_for("squares-1") | files_for("squares-2", optimize=False)
    assert all(content and path.read_bytes() == content for path, content in first.items())


def test_a_cached_kernel_is_dumped_too(tmp_path, monkeypatch):
    function = define(SOURCE).squares
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SIMTEMU_DUMP", "")
    launch(jit(function))
    assert names_in(tmp_path) == set()
    monkeypatch.setenv("SIMTEMU_DUMP", ".")
    launch(jit(function))
    assert names_in(tmp_path) == files_for("squares-1")


def test_a_kernel_s_name_cannot_lead_out_of_the_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SIMTEMU_DUMP", str(tmp_path / "dump"))
    function = define(SOURCE).squares
    function.__name__ = "../up"
    launch(jit(function))
    assert names_in(tmp_path) == {"dump"}
    assert names_in(tmp_path / "dump") == files_for("___up-1")


def test_a_file_in_place_of_the_folder(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SIMTEMU_DUMP", str(tmp_path / "file"))
    kernel = jit(define(SOURCE).squares)
    with pytest.raises(errors.BadFd, match="cannot write to SIMTEMU_DUMP"):
        launch(kernel)
    monkeypatch.delenv("SIMTEMU_DUMP")
    launch(kernel)
