"""Run, test and profile Ascend 950 SIMT kernels, written for PyPTO Pro, on any CPU.

    simtemu run script.py       runs a script written for the device
    pytest --simtemu            runs a test suite written for the device
    pytest --simtemu-sanitize   also fails tests whose kernels race or use undefined values
    simtemu compare A B         compares two profiles that were saved as .json
    simtemu stubs               lets editors resolve `pypto_pro` and `torch_npu`

In a notebook, call `simtemu.install()` first. The kernel language is `simtemu.language`.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from simtemu import _package
from simtemu.errors import KernelFault, PortabilityWarning

if _TYPE_CHECKING:
    from simtemu.compat import install
    from simtemu.runtime.casting import cast, scalar_cast
    from simtemu.runtime.options import options
    from simtemu.tools.debugger.stepping import debug
    from simtemu.tools.debugger.tracer import trace
    from simtemu.tools.debugger.watcher import watch
    from simtemu.tools.profiler import profile
    from simtemu.tools.sanitizer import sanitize

__version__ = _package.VERSION
__all__ = [
    "KernelFault",
    "PortabilityWarning",
    "cast",
    "debug",
    "install",
    "options",
    "profile",
    "sanitize",
    "scalar_cast",
    "trace",
    "watch",
]

# Imported on first use: pytest loads this package in every run, and Numba is slow to import.
_HOMES = {
    "cast": "runtime.casting",
    "debug": "tools.debugger.stepping",
    "install": "compat",
    "options": "runtime.options",
    "profile": "tools.profiler",
    "sanitize": "tools.sanitizer",
    "scalar_cast": "runtime.casting",
    "trace": "tools.debugger.tracer",
    "watch": "tools.debugger.watcher",
}

if not _TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in ("asc", "language"):
            return _import_module(f"simtemu.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'simtemu' has no attribute {name!r}")
        globals()[name] = getattr(_import_module(f"simtemu.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "asc", "errors", "language"]
