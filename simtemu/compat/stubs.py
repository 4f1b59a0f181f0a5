"""`simtemu stubs`: type stubs that show the stand-ins to editors, which never run `simtemu.install()`."""

from __future__ import annotations

import errno
import pkgutil
import sys
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from simtemu.compat.modules import STAND_INS

_MARK = "# Written by `simtemu stubs`.\n"
_HEADER = "# type: ignore\n# ruff: noqa\n# fmt: off\n"
# The stand-ins' stubs are `.py` files, because Pyright warns at each import of a `.pyi` that has no source.
# Python could therefore find one, and it must not pass for the real package.
_GUARD = """\
import typing as _typing
if not _typing.TYPE_CHECKING:
    raise ImportError(f"{__file__} is only for editors: take its folder off Python's path")
"""
_NEED_TORCH = {"torch_npu.npu.amp": "simtemu.compat.amp"}
"""Stand-ins that cannot be loaded without torch, each with the module that implements it."""


def write_stubs(folder: Path) -> None:
    """Write the stubs. If that would replace a user's file, raise FileExistsError and write nothing."""
    files = {folder / name: text for name, text in _stubs().items()}
    for path in files:
        if path.exists() and not path.read_text(encoding="utf-8", errors="replace").startswith(_MARK):
            raise FileExistsError(errno.EEXIST, "it exists, and simtemu did not write it", str(path))
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(_MARK + _HEADER + text, encoding="utf-8")


def _stubs() -> dict[str, str]:
    stubs = {f"{name.replace('.', '/')}/__init__.py": _GUARD + "".join(_stand_in(name)) for name in STAND_INS}
    # `vf` is a reserved name in kernels. Pyright takes extra built-in names from this file.
    stubs["__builtins__.pyi"] = "from simtemu.language import Vf as _Vf\nvf = _Vf\n"
    if find_spec("torch"):
        stubs["torch.pyi"] = "".join(_torch())
    return stubs


def _stand_in(module: str) -> Iterator[str]:
    """The stub of one stand-in. It re-exports simtemu's definitions where it can, to follow upgrades."""
    contents = None if module in _NEED_TORCH else STAND_INS[module]()
    if isinstance(contents, dict):
        for name, item in contents.items():
            home, own_name = getattr(item, "__module__", ""), getattr(item, "__name__", "")
            if getattr(sys.modules.get(home), own_name, None) is item:
                yield f"from {home} import {own_name} as _{own_name}\n{name} = _{own_name}\n"
            elif name.startswith("DT_"):
                yield f"from simtemu.language import {name} as {name}\n"
            else:
                yield f"{name}: _typing.Any\n"
    else:
        yield f"from {contents.__name__ if contents else _NEED_TORCH[module]} import *\n"
    for parent, _, child in (name.rpartition(".") for name in STAND_INS):
        if parent == module:
            yield f"from . import {child} as {child}\n"


def _torch() -> Iterator[str]:
    """All of the installed torch, and `torch.npu`. A stub cannot add to a module, but only replace it.

    The stub is a file and not a package, so `torch.__init__` and the submodules still resolve to torch's own.
    The names are listed because most of `torch.__all__` is computed, which a type checker cannot follow.
    """
    torch = import_module("torch")
    submodules = {module.name for module in pkgutil.iter_modules(torch.__path__)}
    names = sorted({name for name in {*vars(torch), *submodules} if not name.startswith("__")} - {"npu"})
    for name in [*names, "__version__"]:
        if name in submodules and isinstance(vars(torch).get(name, torch), ModuleType):
            yield f"import torch.{name} as {name}\n"
        else:
            yield f"from torch.__init__ import {name} as {name}\n"
    yield f"from torch_npu import npu\n__all__ = {[*names, 'npu']}\n"
