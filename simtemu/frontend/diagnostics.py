"""Collects portability warnings and captured Python values while a kernel is translated."""

from __future__ import annotations

from collections.abc import Hashable
from types import ModuleType

from simtemu.errors import Location, warn_portability
from simtemu.frontend.python.captures import Capture, LiveView, Namespace, snapshot

_ABSENT = object()


class Diagnostics:
    def __init__(self) -> None:
        self.warnings: dict[tuple[str, int, str], tuple[Location, str | None]] = {}
        self.captures: dict[tuple[int, Hashable], Capture] = {}
        self._checked: dict[int, object] = {}

    def warn(self, at: Location, message: str, hint: str | None) -> None:
        """Queue a warning. Duplicates are dropped, since one line may be inlined many times."""
        self.warnings.setdefault((at.filename, at.line, message), (at, hint))

    def withdraw(self, at: Location, message: str) -> None:
        self.warnings.pop((at.filename, at.line, message), None)

    def is_new(self, item: object) -> bool:
        """Whether this is the first call for `item`, so that the caller checks each object once."""
        known = id(item) in self._checked
        self._checked[id(item)] = item
        return not known

    def capture(self, at: Location, scope: Namespace, key: Hashable, spelled: str) -> None:
        """Note that the Python value `scope[key]`, if there is one, is being compiled in."""
        value = scope.get(key, _ABSENT)
        if value is not _ABSENT and not isinstance(value, ModuleType):
            owner = scope.owner if isinstance(scope, LiveView) else scope
            self.captures.setdefault((id(owner), key), Capture(scope, key, snapshot(value), spelled, at))

    def issue(self) -> None:
        for (_, _, message), (at, hint) in self.warnings.items():
            warn_portability(message, at, hint)
