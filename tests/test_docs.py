"""The manual's code prints what is shown, its links lead somewhere, and the editor stubs are current."""

import re
import runpy

import pytest

import simtemu
from tests.stubs import stubs
from tests.support.processes import ROOT, passes

PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S))


def output_of(page):
    """After each block of code, the comments on its `print`s up to any ", where", and its `text` block."""
    pattern = r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?"
    for code, text in re.findall(pattern, page.read_text(encoding="utf-8"), re.M | re.S):
        yield from (f"{line}\n" for line in re.findall(r"^print\(.*\) +# (.*?)(?:, where .*)?$", code, re.M))
        yield text


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.filterwarnings("default::simtemu.PortabilityWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if code_of(page)], ids=lambda page: page.name)
def test_a_page_runs_as_one_script_and_prints_what_it_shows(page, tmp_path, monkeypatch, capsys):
    if re.search(r"^import torch$", code_of(page), re.M):
        pytest.importorskip("torch")
    script = tmp_path / "script.py"
    script.write_text(code_of(page), encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    simtemu.install()
    runpy.run_path(str(script), run_name="__main__")
    printed = capsys.readouterr().out.replace(str(script), script.name)
    assert printed == "".join(output_of(page))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"`[^`\n]*`", "", prose_of(page))
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors_of(target), f"{name}#{anchor}"


def test_the_chinese_readme_has_the_same_structure_code_links_and_figures():
    def outline(page):
        prose = re.sub(r"README(\.zh)?\.md", "README", prose_of(page))
        return {
            "blocks": re.findall(r"```.*?```", page.read_text(encoding="utf-8"), re.S),
            "structure": re.findall(r"^(?:#+ |- |\| )", prose, re.M),
            "code and links": re.findall(r"`[^`]+`|\]\([^)]+\)", prose),
            "figures": sorted(re.findall(r"\d+(?:[.,]\d+)*", prose)),
        }

    assert outline(ROOT / "README.zh.md") == outline(ROOT / "README.md")


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_stubs_are_current():
    for path, text in stubs().items():
        assert path.read_text(encoding="utf-8") == text, "run `python -m tests.stubs`"


@pytest.mark.parametrize("name", ["rounding", "fp8_quantise", "smallest"])
def test_an_example_runs(name, tmp_path):
    assert passes("-m", "simtemu", "run", ROOT / "examples" / f"{name}.py", cwd=tmp_path).strip()
