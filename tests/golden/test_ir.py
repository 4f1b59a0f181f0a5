"""The front end and the passes give the IR that is on file, and the architecture page quotes real dumps."""

import re

import pytest

from tests.golden.files import (
    EXCERPT,
    FOLDER,
    NAMES,
    PAGE,
    launch_and_arguments,
    page_with_current_excerpts,
    portable,
    stages,
)

STALE = "If the change is meant, run `python -m tests.golden` and read the diff."


@pytest.mark.parametrize("name", NAMES)
def test_the_ir_is_as_on_file(name):
    for path, text in stages(name).items():
        assert path.exists(), STALE
        assert text == path.read_text(encoding="utf-8"), STALE


def test_every_file_has_a_kernel():
    assert len(NAMES) >= 12
    assert {path.stem for path in FOLDER.glob("*/*.ir")} == set(NAMES), STALE


def test_the_page_quotes_the_files():
    page = PAGE.read_text(encoding="utf-8")
    quoted = [name for name, _ in EXCERPT.findall(page)]
    assert quoted == ["kernels/leaky_relu.py", "before/leaky_relu.ir", "after/leaky_relu.ir"]
    assert page == page_with_current_excerpts(), STALE


def without_names(llvm):
    """LLVM numbers its values afresh after any change to the lowering, so names are not compared."""
    lines = (re.sub(r"%[\w.]+", "%", line.partition(";")[0]).strip() for line in llvm.splitlines())
    return "\n".join(filter(None, lines))


def test_the_page_shows_what_a_launch_dumps(tmp_path, monkeypatch):
    monkeypatch.setenv("SIMTEMU_DUMP", str(tmp_path))
    launch, arguments = launch_and_arguments("leaky_relu")
    launch(**arguments)
    first, *_, last = sorted(tmp_path.glob("*.ir"))
    dumped = [portable(path.read_text(encoding="utf-8"), "leaky_relu") for path in (first, last)]
    assert dumped == list(stages("leaky_relu").values())

    path = tmp_path / "leaky_relu-1.ll"
    (excerpt,) = re.findall(r"^```llvm\n(.*?)^```$", PAGE.read_text(encoding="utf-8"), re.M | re.S)
    for run in excerpt.split("  ...\n"):
        assert without_names(run) in without_names(path.read_text(encoding="utf-8")), (
            f"copy these lines of {PAGE.name} again from {path}"
        )
