"""Python values that were compiled into a kernel, kept so that a launch can warn when one has changed."""

from __future__ import annotations

import inspect
import reprlib
from collections.abc import Callable, Hashable, Mapping
from types import MemberDescriptorType
from typing import Any, NamedTuple, TypeAlias  # noqa: TID251

from simtemu.errors import Location, warn_portability


class LiveView(NamedTuple):
    """Reads an object's attributes or items, with `getattr` or `operator.getitem`, as if from a dict."""

    owner: object
    read: Callable[..., object]

    def get(self, key: Hashable, default: object) -> object:
        try:
            return self.read(self.owner, key)
        except (AttributeError, LookupError):
            return default


# `Any`, because `Mapping` is invariant in the type of its keys.
Namespace: TypeAlias = Mapping[Any, object] | LiveView


def attribute_scope(owner: object, name: str) -> Namespace:
    """Where to read an attribute again. A property or a method has no scope: a launch must not run it."""
    own: Mapping[str, object] = getattr(owner, "__dict__", {})
    if name in own:
        return own
    stored = inspect.getattr_static(owner, name, None)
    is_data = isinstance(stored, MemberDescriptorType) or not (stored is None or hasattr(stored, "__get__"))
    return LiveView(owner, getattr) if is_data else {}


class Capture(NamedTuple):
    """`scope[key]` held `value` when the kernel was compiled. The scope is live: a module's globals, say."""

    scope: Namespace
    key: Hashable
    value: object
    spelled: str
    at: Location


def snapshot(value: object) -> object:
    """A copy of a value to compare with later. Lists are copied, since their items are compiled in."""
    return [snapshot(item) for item in value] if type(value) is list else value


def differs(one: object, other: object) -> bool:
    try:
        return one is not other and not (type(one) is type(other) and (one == other or one != one))
    except (RuntimeError, ValueError):  # An array has no single truth value.
        return True


def warn_of_changes(captures: list[Capture]) -> None:
    """Warn of each value that has changed, and take it off the list so that it is reported once."""
    for scope, key, value, _, _ in captures:
        if scope.get(key, value) is not value:
            break
    else:
        return
    for capture in list(captures):
        now = capture.scope.get(capture.key, capture.value)
        if differs(capture.value, now):
            captures[:] = [each for each in captures if each is not capture]
            warn_portability(
                f"`{capture.spelled}` is now {reprlib.repr(now)}, but the kernel was compiled with "
                f"{reprlib.repr(capture.value)}, and keeps that value as it would on the device",
                capture.at,
                "pass it as an argument, or run the kernel's `def` again",
            )
