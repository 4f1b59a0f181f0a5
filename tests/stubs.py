"""Writes the stubs that show `pl.*` to editors. Run it as `python -m tests.stubs`.

It reads only what `simtemu.language` exports: names, signatures and docstrings. A kernel's values have the
device's types, which Python's cannot express, so all of them are `Any`.
"""

import enum
import inspect
from pathlib import Path

import simtemu.language as pl

FOLDER = Path(pl.__file__).parent
HEADER = """\
# Written by `python -m tests.stubs`.
# ruff: noqa
# fmt: off
from typing import Any, TypeAlias, overload

_any: Any
"""
# With `__class_getitem__`, Pyright lets the brackets of an annotation hold values, such as a list of lengths.
SUBSCRIPTS = """\
    def __class_getitem__(cls, item: Any) -> Any: ...
    def __getitem__(self, index: Any) -> Any: ...
    def __setitem__(self, index: Any, value: Any) -> None: ...
"""
SELF = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
OPTIONS = inspect.Parameter("options", inspect.Parameter.VAR_KEYWORD)


def _parameters(item):
    return list(inspect.signature(item).parameters.values())


def _doc(item):
    return repr(" ".join((item.__doc__ or "").split()))


def _signature(parameters):
    typed = [
        each.replace(annotation="Any", default=each.empty if each.default is each.empty else "...")
        for each in parameters
    ]
    return str(inspect.Signature(typed)).replace("'", "")


def _function(name, item, parameters, indent=""):
    return f"{indent}def {name}{_signature(parameters)} -> Any:\n{indent}    {_doc(item)}\n"


def _is_rule(item):
    return callable(item) and not (inspect.isclass(item) or inspect.isfunction(item))


def _namespace(name, module):
    text = f"class {name}:\n"
    for key, item in sorted(vars(module).items()):
        if _is_rule(item):
            parameters = _parameters(item)
            # Register functions take `dtype=`, `mode=` and the like, whatever their own parameters.
            if name == "Vf" and all(each.kind is not each.VAR_KEYWORD for each in parameters):
                parameters.append(OPTIONS)
            text += "    @staticmethod\n" + _function(key, item, parameters, "    ")
    return text


def _class(name, item):
    text = f"class {name}(Any):\n    {_doc(item)}\n"
    if "__class_getitem__" in vars(item):
        text += SUBSCRIPTS
    if item is pl.TileType:  # The only class that authors call.
        text += f"    def __init__{_signature([SELF, *_parameters(item)])} -> None: ...\n"
    return text


def _member(name, item):
    if name.startswith("DT_"):  # The one spelling that Pyright accepts both as an annotation and as a value.
        return f"{name}: TypeAlias = _any\n"
    if item is pl.simt or item is pl.pipeline:
        return f"from simtemu.language import {name} as {name}\n"
    if inspect.ismodule(item):
        return _namespace(name, item)
    if isinstance(item, enum.EnumMeta) or inspect.isfunction(item):
        return (
            f"from {item.__module__} import {name} as {name}\n" if item.__name__ == name else f"{name}: Any\n"
        )
    if inspect.isclass(item):
        return _class(name, item)
    if not _is_rule(item):
        return f"{name}: Any\n"
    parameters = _parameters(item)
    if name.startswith("atomic_"):  # The older spelling takes an element, `x[i]`, and no offset.
        forms = parameters, [each for each in parameters if each.name != "offset"]
        return "".join("@overload\n" + _function(name, item, form) for form in forms)
    return _function(name, item, parameters)


def stubs():
    names = {"__init__.pyi": (pl, [*pl.__all__, "Vf"]), "simt.pyi": (pl.simt, pl.simt.__all__)}
    return {
        FOLDER / file: HEADER + "".join(_member(name, getattr(module, name)) for name in sorted(members))
        for file, (module, members) in names.items()
    }


if __name__ == "__main__":
    for path, text in stubs().items():
        path.write_text(text, encoding="utf-8")
