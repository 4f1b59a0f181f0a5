"""Writes the stubs that show `pl.*` to editors. Run it as `python -m tests.stubs`."""

import enum
import inspect
import re
from pathlib import Path

import simtemu.language as pl
from simtemu.frontend.functions import Builtin
from simtemu.ir.types import DType

FOLDER = Path(pl.__file__).parent
HEADER = "# Written by `python -m tests.stubs`.\n# ruff: noqa\n# fmt: off\nfrom typing import Any\n\n"


def _function(name, builtin, indent=""):
    signature = inspect.signature(builtin)
    parameters = [
        each.replace(annotation="Any", default=each.empty if each.default is each.empty else "...")
        for each in signature.parameters.values()
    ]
    shown = re.sub("'", "", str(inspect.Signature(parameters)))
    doc = inspect.cleandoc(builtin.__doc__ or "").replace("\n\n", " ").replace("\n", " ")
    static = f"{indent}@staticmethod\n" if indent else ""
    return f"{static}{indent}def {name}{shown} -> Any:\n{indent}    {doc!r}\n"


def _member(name, item):
    if isinstance(item, Builtin):
        return _function(name, item)
    if isinstance(item, DType | enum.Enum):
        return f"{name}: Any\n"
    if item is pl.simt or item is pl.pipeline:
        return f"from simtemu.language import {name} as {name}\n"
    if inspect.ismodule(item):
        members = sorted((key, each) for key, each in vars(item).items() if isinstance(each, Builtin))
        return f"class {name}:\n" + "".join(_function(key, each, "    ") for key, each in members)
    if getattr(item, "__name__", None) == name:
        return f"from {item.__module__} import {name} as {name}\n"
    return f"{name}: Any\n"


def stubs():
    names = {"__init__.pyi": (pl, [*pl.__all__, "Vf"]), "simt.pyi": (pl.simt, pl.simt.__all__)}
    return {
        FOLDER / file: HEADER + "".join(_member(name, getattr(module, name)) for name in sorted(members))
        for file, (module, members) in names.items()
    }


if __name__ == "__main__":
    for path, text in stubs().items():
        path.write_text(text, encoding="utf-8")
