"""The type of a hook wrapper of the old style, `hookwrapper=True`, which every pluggy accepts."""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from pluggy import Result

_Outcome = TypeVar("_Outcome")
Wrapper = Generator[None, "Result[_Outcome]", None]
