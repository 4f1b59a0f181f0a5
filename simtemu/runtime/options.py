"""The settings and tools that launches use. They belong to the calling thread's context."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any  # noqa: TID251

from simtemu.errors import InvalidType, InvalidVal

if TYPE_CHECKING:
    from simtemu.runtime.tooling import Tool


class LaunchStream:
    """The base class of `torch.npu.Stream`. Launches are synchronous, so they only check a stream's type."""


@dataclass(frozen=True)
class Options:
    workers: int | None = None
    vector_cores: int = 64
    default_blocks: int = 1
    timeout: float | None = None
    schedule_seed: int | None = None
    optimize: bool = True
    tools: tuple[Tool, ...] = ()


class _Unchanged:
    def __repr__(self) -> str:
        return "unchanged"


_UNCHANGED: Any = _Unchanged()  # `Any`, so that it can be the default of a parameter of any type.
_DEFAULTS = Options()
_current = ContextVar("simtemu options", default=_DEFAULTS)
current = _current.get
everywhere: list[Tool] = []
"""The tools that observe the launches of every thread and context."""
launch_listeners: list[Callable[[str, int], None]] = []
"""Called after each launch with the kernel's name and block count. Unlike tools, they compile nothing in."""


def options(
    *,
    workers: int | None = _UNCHANGED,
    vector_cores: int = _UNCHANGED,
    default_blocks: int = _UNCHANGED,
    timeout: float | None = _UNCHANGED,
    schedule_seed: int | None = _UNCHANGED,
    optimize: bool = _UNCHANGED,
) -> AbstractContextManager[None]:
    """Change settings for the launches of a `with` block. Those left out stay as they are.

    - `workers`: CPU threads that run blocks. None, the default, is every core.
    - `vector_cores`: the emulated chip's cores, and so the most blocks of an outer kernel. 64 by default.
    - `default_blocks`: the blocks of a launch with no bracket. 1 by default.
    - `timeout`: seconds that one launch may run. None, the default, is no limit.
    - `schedule_seed`: shuffles the order of blocks and warps. None, the default, runs them in order.
    - `optimize`: False skips every optional compiler pass. Kernels are slower, and give the same bits.
    """
    changes = {
        name: _checked(name, value, optional)
        for name, value, optional in (
            ("workers", workers, True),
            ("vector_cores", vector_cores, False),
            ("default_blocks", default_blocks, False),
            ("timeout", timeout, True),
            ("schedule_seed", schedule_seed, True),
            ("optimize", optimize, False),
        )
        if value is not _UNCHANGED
    }
    return _changed(changes)


def using(tool: Tool) -> AbstractContextManager[None]:
    """Add a tool to the launches of a `with` block."""
    return _changed({}, tool)


@contextmanager
def using_everywhere(*tools: Tool) -> Iterator[None]:
    """As `using`, but for every thread and context: the command line and pytest watch a whole process."""
    everywhere.extend(tools)
    try:
        yield
    finally:
        for tool in tools:
            everywhere.remove(tool)


@contextmanager
def _changed(changes: dict[str, Any], *tools: Tool) -> Iterator[None]:
    token = _current.set(replace(current(), **changes, tools=current().tools + tools))
    try:
        yield
    finally:
        _current.reset(token)


def _checked(name: str, value: object, optional: bool) -> int | float | None:
    if value is None and optional:
        return None
    if name == "optimize":
        if not isinstance(value, bool):
            raise InvalidType(f"simtemu.options(): optimize must be True or False, not {value!r}")
        return value
    kind, wanted = (Real, "a number of seconds") if name == "timeout" else (Integral, "an integer")
    if isinstance(value, bool) or not isinstance(value, kind):
        raise InvalidType(f"simtemu.options(): {name} must be {wanted}{' or None' * optional}, not {value!r}")
    number = int(value) if isinstance(value, Integral) and name != "timeout" else float(value)
    if name != "schedule_seed" and not number > 0:
        raise InvalidVal(f"simtemu.options(): {name} must be above 0, not {value!r}")
    return None if number == math.inf else number
