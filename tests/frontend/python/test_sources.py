"""Kernel source as people keep it."""

import linecache
import runpy

import numpy as np
import pytest

import simtemu
import simtemu.language as pl
from simtemu import errors

SOURCE = """\
import simtemu.language as pl

@pl.jit(mode="simt", max_threads=32)
def 加倍(输出: pl.Tensor[[32], pl.DT_INT64], 位移: pl.DT_INT64):
    '''每个线程写一个数。'''
    线程 = pl.simt.linear_thread_idx()  # 线程编号
    if 线程 < 99:
        输出[线程 + 位移] = (线程 *
  2)
"""
FORMS = {
    "plain": SOURCE.encode(),
    "crlf": SOURCE.replace("\n", "\r\n").encode(),
    "bom": SOURCE.encode("utf-8-sig"),
    "tabs": SOURCE.replace("    ", "\t").encode(),
    "gbk": ("# -*- coding: gbk -*-\n" + SOURCE).encode("gbk"),
    "form feed": SOURCE.replace("\n\n", "\n\f\n").encode(),
    "no last newline": SOURCE.rstrip().encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_runs_and_its_faults_point_at_the_right_text(form, tmp_path):
    path = tmp_path / "my 内核 folder" / "a kernel.py"
    path.parent.mkdir()
    path.write_bytes(FORMS[form])
    kernel, out = runpy.run_path(str(path))["加倍"], np.zeros(32, np.int64)
    kernel[1, 32](out, 0)
    assert out.tolist() == list(range(0, 64, 2))
    with pytest.raises(simtemu.KernelFault) as caught:
        kernel[1, 32](out, 1)
    assert (caught.value.filename, caught.value.line) == (str(path), 9 if form == "gbk" else 8)
    assert "    输出[线程 + 位移] = (线程 *\n    " + "^" * 17 + "\n" in str(caught.value)


class Holder:
    OFFSET = 5

    @staticmethod
    @pl.jit(mode="simt", max_threads=32)
    def in_a_class(out: pl.Tensor[[32], pl.DT_INT64]):
        out[pl.simt.linear_thread_idx()] = Holder.OFFSET


def factory(length, value):
    @pl.jit(mode="simt", max_threads=32)
    def made(out: pl.Tensor[[length], pl.DT_INT64]):
        out[pl.simt.linear_thread_idx()] = defined_later(value)

    def defined_later(x):
        return x + length

    return made


def test_kernels_in_classes_and_factories():
    out = np.zeros(32, np.int64)
    Holder.in_a_class[1, 32](out)
    assert set(out) == {5}
    for length, value in ((4, 10), (8, 10), (8, 20)):
        factory(length, value)[1, length](out[:length])
        assert set(out[:length]) == {length + value}


CELL = """
@pl.jit(mode="simt", max_threads=32)
def kernel(out: pl.Tensor[[1], pl.DT_INT64]):
    out[0] = {}
"""


def run_cell(text, name):
    """As a notebook does: the text is in `linecache` only."""
    linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
    scope = {"pl": pl}
    exec(compile(text, name, "exec"), scope)
    return scope["kernel"]


def test_a_cell_that_is_edited_and_run_again_under_the_same_name():
    kernels = [run_cell(CELL.format(value), "<cell 1>") for value in (1, 2)]
    out = np.zeros(1, np.int64)
    assert [kernel[1, 1](out) or out[0] for kernel in kernels] == [1, 2]


def test_a_file_that_is_edited_after_its_import_runs_as_it_was_imported(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text(CELL.format(1))
    kernel = runpy.run_path(str(path), {"pl": pl})["kernel"]
    path.write_text("\n\n" + CELL.format(22))
    out = np.zeros(1, np.int64)
    kernel[1, 1](out)
    assert out[0] == 1


def test_source_that_cannot_be_had_says_what_to_do():
    scope = {"pl": pl}
    exec(compile(CELL.format(1), "<nowhere>", "exec"), scope)
    with pytest.raises(errors.NotSupported, match=r"(?s)cannot read the source of `kernel`.*\.py file"):
        scope["kernel"][1, 1](np.zeros(1, np.int64))


def test_control_characters_in_source_stay_text():
    kernel = run_cell(CELL.format("missing  # \x1b[2J"), "<cell 2>")
    with pytest.raises(errors.NameNotFound) as caught:
        kernel[1, 1](np.zeros(1, np.int64))
    assert "\\x1b[2J" in str(caught.value) and "\x1b" not in str(caught.value)
