"""Hooks into Python's import system: modules that exist in no folder, and code that waits for an import."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, cast

from simtemu.errors import NotSupported

if TYPE_CHECKING:
    from importlib.abc import Loader  # Slow to import, so the loaders here do not inherit from it.

Contents = Callable[[], ModuleType | dict[str, object]]
"""Returns the contents of a stand-in: one of our own modules, or the attributes of a new one."""


class UnsupportedModule(NotSupported, ModuleNotFoundError):
    """A module that has no stand-in. `except ImportError` catches it too."""


class UnsupportedName(NotSupported, AttributeError):
    """A name that a stand-in lacks. It is an AttributeError so that `hasattr` returns False."""


def unsupported_name(module: str, name: str) -> AttributeError:
    if name.startswith("__"):
        return AttributeError(f"module {module!r} has no attribute {name!r}")
    return UnsupportedName(f"simtemu has no stand-in for {module}.{name}")


class StandInFinder:
    """The finder and loader of the stand-ins. It claims their whole packages, so no real submodule loads."""

    def __init__(self, stand_ins: Mapping[str, Contents]) -> None:
        self._stand_ins = stand_ins
        self.packages = [name for name in stand_ins if "." not in name]

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name in self._stand_ins:
            return ModuleSpec(name, cast("Loader", self), origin="simtemu", is_package=True)
        if name.partition(".")[0] in self.packages:
            raise UnsupportedModule(f"simtemu has no stand-in for {name}")
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        contents = self._stand_ins[module.__name__]()
        if isinstance(contents, ModuleType):
            # `import` returns the entry in `sys.modules`, and does not rename the module that it finds there.
            sys.modules[module.__name__] = contents
        else:
            vars(module).update(contents, __getattr__=lambda name: self._submodule(module.__name__, name))

    def _submodule(self, package: str, name: str) -> ModuleType:
        if f"{package}.{name}" not in self._stand_ins:
            raise unsupported_name(package, name)
        return importlib.import_module(f"{package}.{name}")


def when_imported(name: str, action: Callable[[ModuleType], None]) -> None:
    """Calls `action` with the module: now if it is imported, or else as the last step of its import."""
    if sys.modules.get(name) is not None:
        # import_module waits if another thread is still in the middle of that import.
        action(importlib.import_module(name))
    else:
        sys.meta_path.insert(0, _ImportWatcher(name, action))


class _ImportWatcher:
    """Lets the other finders find one module, and adds a step to the loader that they choose."""

    def __init__(self, name: str, action: Callable[[ModuleType], None]) -> None:
        self._name = name
        self._action = action
        self._searching = False

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._name or self._searching:
            return None
        # Another watcher may ask every finder too. The import lock is held here, so one flag is enough.
        self._searching = True
        try:
            specs = (finder.find_spec(name, path, target) for finder in sys.meta_path)
            spec = next(filter(None, specs), None)
        finally:
            self._searching = False
        if spec and spec.loader:
            spec.loader = cast("Loader", _LoaderWithLastStep(spec.loader, self._action))
        return spec


class _LoaderWithLastStep:
    def __init__(self, loader: Loader, last_step: Callable[[ModuleType], None]) -> None:
        self._loader = loader
        self._last_step = last_step

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._last_step(module)
