"""PyPTO Pro's kernel language: `import simtemu.language as pl`.

This is also the module that stands in for `pypto_pro.language`. Each function is a rule of the front end,
and the stubs beside this file show their signatures to editors.
"""

import sys as _sys
import types as _types

from simtemu.frontend import hints as _hints
from simtemu.frontend.functions import namespace as _namespace
from simtemu.frontend.library import FUNCTIONS as _FUNCTIONS
from simtemu.frontend.outer import refusals as _refusals
from simtemu.frontend.outer.allocation import TileType
from simtemu.frontend.python.parameters import Ptr, Scalar, Tensor, Tile
from simtemu.ir import enums as _enums
from simtemu.ir import types as _dtypes
from simtemu.ir import vector_enums as _vector_enums
from simtemu.language import pipeline, simt
from simtemu.language.decorators import inline, jit, vector_function

DataType = _dtypes.DType
STATIC, DYNAMIC = _enums.Extent
Input, Output = _enums.Direction


def _module(name: str, doc: str) -> _types.ModuleType:
    module = _types.ModuleType(f"{__name__}.{name}", doc)
    vars(module).update(_namespace(_FUNCTIONS, f"pl.{name}"))
    return module


_members = {
    **{f"DT_{dtype}": dtype for dtype in _dtypes.PUBLIC},
    **_enums.TensorLayout.__members__,
    **{each.__name__: each for each in _enums.PUBLIC},
    **{name: getattr(_vector_enums, name) for name in _vector_enums.__all__},
    **_namespace(_FUNCTIONS, "pl"),
    **_refusals.OBJECTS,
    "Layout": _enums.TensorLayout,
    "system": _module("system", "Synchronisation of pipes and cores."),
    "mutex": _module("mutex", "Another spelling of the mutex calls of `pl.system`."),
}
globals().update(_members)
__all__ = ["DYNAMIC", "STATIC", "DataType", "Input", "Output", "Ptr", "Tensor", "Tile", "TileType"]
__all__ += ["Scalar", "inline", "jit", "pipeline", "simt", "vector_function", *_members]


def __getattr__(name: str) -> object:
    if name == "Vf":  # Most kernels use no register, so its rules load on first use.
        from simtemu.frontend.vector.library import Vf

        return Vf
    module = _sys.modules[__name__]
    hint = _hints.missing_attribute(module, "pl", name)
    raise AttributeError(f"pl.{name} does not exist, or is not supported by simtemu; {hint}", obj=module)


def __dir__() -> list[str]:
    return [*__all__, "Vf"]
