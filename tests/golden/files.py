"""What the golden files, and the architecture page that quotes them, should hold today."""

import ast
import re
import runpy
from functools import cache
from pathlib import Path

import numpy as np

from simtemu.ir.printer import show
from tests.support import STORAGE, after_passes, typed_program
from tests.support.processes import ROOT

FOLDER = Path(__file__).parent
NAMES = sorted(path.stem for path in FOLDER.glob("kernels/*.py"))
PAGE = ROOT / "docs" / "architecture.md"
EXCERPT = re.compile(r"^```\w+ (\S+)\n(.*?)^```$", re.M | re.S)
"""A code block that names a file of this folder after its language."""


def launch_and_arguments(name):
    """The kernel's `LAUNCH`, and a tensor of zeros for each annotation."""
    path = FOLDER / "kernels" / f"{name}.py"
    tensors = re.findall(r"(\w+): pl.Tensor\[(\[.*?\]), pl.DT_(\w+)\]", path.read_text(encoding="utf-8"))
    arguments = {each: np.zeros(ast.literal_eval(shape), STORAGE[dtype]) for each, shape, dtype in tensors}
    return runpy.run_path(str(path))["LAUNCH"], arguments


def portable(text, name):
    """Printed IR without the path of this checkout."""
    path = str(FOLDER / "kernels" / f"{name}.py")
    return text.replace(repr(path)[1:-1], f"{name}.py").replace(path, f"{name}.py")


@cache
def stages(name):
    """{path: text} for the kernel's two golden files."""
    launch, arguments = launch_and_arguments(name)
    programs = {"before": typed_program(launch, **arguments), "after": after_passes(launch, arguments)}
    return {
        FOLDER / stage / f"{name}.ir": portable(f"{show(program)}\n", name)
        for stage, program in programs.items()
    }


def page_with_current_excerpts():
    def current(block):
        opening = block[0].partition("\n")[0]
        return f"{opening}\n{(FOLDER / block[1]).read_text(encoding='utf-8')}```"

    return EXCERPT.sub(current, PAGE.read_text(encoding="utf-8"))
