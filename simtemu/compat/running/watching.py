"""Tools for a whole script or test, rather than for one thread's `with` block."""

from __future__ import annotations

import contextlib
import contextvars
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeVar

from simtemu.runtime import options

if TYPE_CHECKING:
    from simtemu.tools.coverage import CoverageTool

_Result = TypeVar("_Result")


@contextlib.contextmanager
def in_every_thread(tool: contextlib.AbstractContextManager[_Result]) -> Iterator[_Result]:
    """`with in_every_thread(simtemu.sanitize()) as report:` also sees the launches of other threads."""
    # The tool gets its own `Context`, because a fixture's `with simtemu.options()` may begin inside this
    # block and end after it.
    apart = contextvars.Context()
    result = apart.run(tool.__enter__)
    try:
        with options.using_everywhere(*apart.run(options.current).tools):
            yield result
    finally:
        apart.run(tool.__exit__, None, None, None)


def kernel_coverage() -> contextlib.AbstractContextManager[CoverageTool | None]:
    """Gives kernels' lines to coverage.py, if it is measuring this process."""
    coverage_class = getattr(sys.modules.get("coverage"), "Coverage", None)
    measurement = coverage_class.current() if coverage_class else None
    if measurement is None:
        return contextlib.nullcontext()
    from simtemu.tools.coverage import feeding

    return feeding(measurement)
