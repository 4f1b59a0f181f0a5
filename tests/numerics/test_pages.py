"""The pages about `pl.simt` functions keep up with the table of operations."""

import re
import runpy

from simtemu.frontend.simt.catalogue import GROUPS
from tests.oracles.functions import ELEMENTARY, SPECIAL
from tests.support.processes import ROOT

DOCS = ROOT / "docs"
INEXACT_GROUPS = [
    "Powers and logarithms",
    "Norms",
    "Trigonometric and hyperbolic functions",
    "Special functions",
]


def test_the_reference_is_current():
    generator = runpy.run_path(str(DOCS / "generate.py"))
    page = (DOCS / "functions.md").read_text(encoding="utf-8")
    assert page == generator["render"](), "docs/functions.md is out of date: run `python docs/generate.py`"
    assert set(generator["NOTES"]) <= set(GROUPS)


def test_every_inexact_function_has_an_oracle_and_a_measured_error():
    inexact = {operation.name for title in INEXACT_GROUPS for operation in GROUPS[title]}
    measured = re.findall(r"`(\w+)` \| 0\.\d+ \|", (DOCS / "accuracy.md").read_text(encoding="utf-8"))
    assert inexact == set(ELEMENTARY | SPECIAL) == set(measured)
