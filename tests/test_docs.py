"""The manual's code runs, its links lead somewhere, and the editor stubs are current."""

import re
import runpy

import pytest

import simtemu
from tests.stubs import stubs
from tests.support.processes import ROOT, passes

PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S))


@pytest.mark.filterwarnings("default::simtemu.PortabilityWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if code_of(page)], ids=lambda page: page.name)
def test_a_page_runs_as_one_script(page, tmp_path, monkeypatch):
    if re.search(r"^import torch$", code_of(page), re.M):
        pytest.importorskip("torch")
    script = tmp_path / "page.py"
    script.write_text(code_of(page), encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    simtemu.install()
    assert runpy.run_path(str(script), run_name="__main__")["__name__"] == "__main__"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_stubs_are_current():
    for path, text in stubs().items():
        assert path.read_text(encoding="utf-8") == text, "run `python -m tests.stubs`"


@pytest.mark.parametrize("name", ["rounding", "fp8_quantise", "smallest"])
def test_an_example_runs(name, tmp_path):
    assert passes("-m", "simtemu", "run", ROOT / "examples" / f"{name}.py", cwd=tmp_path).strip()
