"""The reference kernels are clean, and the gallery's page shows what the sanitizer says of each bug."""

import runpy
import sys

import pytest

import kernels
import simtemu
from tests.support.processes import ROOT

GALLERY = ROOT / "examples" / "buggy"


@pytest.mark.parametrize("name", kernels.NAMES)
def test_a_reference_kernel_is_clean_and_keeps_its_result(name):
    simtemu.install()
    case = kernels.make_case(name, 60_013)
    for options in ({"workers": 1}, {"workers": 2}, {"schedule_seed": 1}):
        case.poison_outputs()
        with simtemu.options(**options), simtemu.sanitize() as report:
            case.launch()
        assert report.findings == [], str(report)
        case.check()


def report_on(script, monkeypatch, *arguments):
    simtemu.install()
    monkeypatch.setattr(sys, "argv", [str(script), *arguments])
    with simtemu.sanitize() as report:
        runpy.run_path(str(script))
    return report


@pytest.mark.parametrize("script", sorted(GALLERY.glob("*.py")), ids=lambda path: path.stem)
def test_the_gallery_shows_each_report(script, monkeypatch):
    report = report_on(script, monkeypatch)
    assert report.findings
    shown = f"```text\n{report}\n```".replace(str(script), script.name)
    assert shown in (GALLERY / "README.md").read_text(encoding="utf-8")
    assert report_on(script, monkeypatch, "--fixed").findings == []
