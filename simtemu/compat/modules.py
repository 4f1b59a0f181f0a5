"""What each stand-in module holds. Nothing is imported until a program asks for it."""

from __future__ import annotations

import dataclasses
from importlib import import_module
from typing import TYPE_CHECKING, TypeVar

from simtemu import errors
from simtemu.compat.importing import Contents

if TYPE_CHECKING:
    from simtemu.ir.enums import NpuArch

_Function = TypeVar("_Function")

_OLDER_ERROR_NAMES = (
    "ParserError",
    "ParserSyntaxError",
    "ParserTypeError",
    "UndefinedVariableError",
    "UnsupportedFeatureError",
    "InvalidOperationError",
)


class CompilerOptions:
    """`pypto.options`: settings of the device's compiler, none of which changes a result."""

    def __init__(self, *names: object, **settings: object) -> None:
        pass

    def __call__(self, function: _Function) -> _Function:
        return function

    def __enter__(self) -> CompilerOptions:
        return self

    def __exit__(self, *error: object) -> None:
        pass


@dataclasses.dataclass(frozen=True)
class PlatformInfo:
    soc_version: str
    arch: NpuArch
    core_num: int
    cube_core_num: int
    vector_core_num: int


def get_platform_info() -> PlatformInfo:
    from simtemu.compat.npu import get_device_limit
    from simtemu.ir.enums import NpuArch

    cores = get_device_limit()
    # A "core" is taken to be a cube core with its two vector cores (a guess).
    return PlatformInfo("DAV_3510", NpuArch.DAV_3510, core_num=cores["cube_core_num"], **cores)


def _pypto_pro() -> dict[str, object]:
    language = import_module("simtemu.language")
    return {name: getattr(language, name) for name in dir(language) if name.startswith("DT_")}


def _errors() -> dict[str, object]:
    classes = {name: getattr(errors, name) for name in errors.__all__}
    return {name: error for name, error in classes.items() if issubclass(error, errors.PyptoError)}


def _older_errors() -> dict[str, object]:
    return dict.fromkeys(_OLDER_ERROR_NAMES, errors.PyptoProError)


def _platform() -> dict[str, object]:
    from simtemu.ir.enums import NpuArch

    return {"NpuArch": NpuArch, "PlatformInfo": PlatformInfo, "get_platform_info": get_platform_info}


def _tiling_key() -> dict[str, object]:
    from simtemu.runtime.arguments.selectors import TilingKeyField

    return {"TilingKeyField": TilingKeyField}


def _torch_version() -> str:
    """The version that torch_npu reports, which is that of the torch release it is built for."""
    from importlib import metadata

    try:
        return metadata.version("torch").partition("+")[0]
    except metadata.PackageNotFoundError:
        return "0.0.0"


def _torch_npu() -> dict[str, object]:
    from simtemu.compat.cube import Format, get_npu_format, npu_format_cast, npu_trans_quant_param
    from simtemu.compat.dtype_cast import hifloat8, npu_dtype_cast

    return {
        "__version__": _torch_version(),
        "Format": Format,
        "get_npu_format": get_npu_format,
        "hifloat8": hifloat8,
        "npu_dtype_cast": npu_dtype_cast,
        "npu_format_cast": npu_format_cast,
        "npu_trans_quant_param": npu_trans_quant_param,
        # Where the real torch_npu is installed, `import torch` calls this entry point.
        "_autoload": lambda: None,
    }


STAND_INS: dict[str, Contents] = {
    "pypto": lambda: {"options": CompilerOptions},
    "pypto.error": lambda: {"PyptoError": errors.PyptoError},
    "pypto_pro": _pypto_pro,
    "pypto_pro._errors": _errors,
    "pypto_pro.language": lambda: import_module("simtemu.language"),
    "pypto_pro.language.parser": dict,
    "pypto_pro.language.parser.diagnostics": _older_errors,
    "pypto_pro.language.parser.diagnostics._exceptions": _older_errors,
    "pypto_pro.language.simt": lambda: import_module("simtemu.language.simt"),
    "pypto_pro.runtime": dict,
    "pypto_pro.runtime.list_tensor": lambda: import_module("simtemu.compat.list_tensor"),
    "pypto_pro.runtime.platform": _platform,
    "pypto_pro.runtime.tilingkey": _tiling_key,
    "torch_npu": _torch_npu,
    "torch_npu.npu": lambda: import_module("simtemu.compat.npu"),
    "torch_npu.npu.amp": lambda: import_module("simtemu.compat.npu").amp,
    "torch_npu.profiler": lambda: import_module("simtemu.compat.profiler"),
}
