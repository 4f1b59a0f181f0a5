"""Stand-in modules that let a program written for the device run unedited.

`modules` says what each stand-in holds, and `importing` serves them to Python's import system. `npu` is
`torch.npu`, `amp` is its autocast, and `pytorch/` gives torch the "npu" device. `running/` supports `simtemu
run` and the pytest plugin.
"""

from __future__ import annotations

import sys
import threading
import warnings
from types import ModuleType

from simtemu.compat.importing import StandInFinder, when_imported
from simtemu.compat.modules import STAND_INS
from simtemu.errors import InvalidOperation

__all__ = ["install"]

_finder = StandInFinder(STAND_INS)
_installing = threading.RLock()


def install() -> None:
    """From here on, `import pypto_pro.language as pl`, `torch_npu` and the device "npu:0" work.

    It holds for every thread, and for the processes that `multiprocessing` starts. torch may be imported
    before, after or never. A second call does nothing.
    """
    with _installing:
        if _finder in sys.meta_path:
            return
        for name in _finder.packages:
            if sys.modules.get(name) is not None:
                raise InvalidOperation(
                    f"another {name} is already imported, so simtemu cannot stand in for it",
                    hint=f"call simtemu.install() before importing torch or {name}",
                )
        sys.meta_path.insert(0, _finder)
        when_imported("torch", _add_device)
        when_imported("multiprocessing.spawn", _install_in_children)


def _add_device(torch: ModuleType) -> None:
    if not hasattr(torch._C, "_acc"):
        warnings.warn(
            f"simtemu cannot add the npu device to torch {torch.__version__}, which is too old. "
            "Host tensors still work; for the device, install torch 2.13.",
            stacklevel=1,
        )
        return
    from simtemu.compat.pytorch.backend import add_device

    add_device()


class _InstallWhenUnpickled:
    def __reduce__(self) -> tuple[object, ...]:
        return install, ()


def _install_in_children(spawn: ModuleType) -> None:
    """A spawned child unpickles its preparation data before it imports the main script again."""
    get_preparation_data = spawn.get_preparation_data
    vars(spawn)["get_preparation_data"] = lambda name: {
        **get_preparation_data(name),
        "simtemu": _InstallWhenUnpickled(),
    }
