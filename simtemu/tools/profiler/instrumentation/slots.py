"""A site's slots, as the emitted code sees them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from simtemu.codegen.code import Pointer
from simtemu.codegen.lanes import Lanes
from simtemu.ir.types import INT64
from simtemu.tools.profiler.instrumentation.threads import increase, keep_highest
from simtemu.tools.profiler.plan import LATEST

Layout = Mapping[str, int]


@dataclass(frozen=True)
class Slots:
    """Positions count from the site's first slot, so that like sites can share one routine."""

    start: Pointer
    layout: Layout

    def __getitem__(self, name: str) -> Pointer:
        return self.start.element(self.layout[name], INT64)

    def note(self, counter: str, amount: Lanes, thread: Lanes) -> None:
        """Count damaged values, and remember the lowest thread of the grid that had any."""
        with self.start.code.when(amount != 0):
            increase(self[counter], amount)
            keep_highest(self[f"first of {counter}"], LATEST - thread)
