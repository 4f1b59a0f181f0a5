"""The device's arithmetic, written once as plain Python over `Lanes`, which emits code at any width."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any


@cache
def routine(name: str) -> Callable[..., Any]:
    """The function called "module.function" in this package. A module is imported when first needed."""
    module, function = name.split(".")
    found: Callable[..., Any] = getattr(import_module(f"{__name__}.{module}"), function)
    return found
