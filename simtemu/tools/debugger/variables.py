"""Reads one thread's variables from the slots that `instrumentation.variables` fills."""

from __future__ import annotations

import ctypes

import numpy as np

from simtemu.ir import nodes as n
from simtemu.ir.types import WARP_SIZE
from simtemu.runtime.tooling import Run
from simtemu.tools.debugger.instrumentation.variables import InlinedCall, ScratchHeader, slot_layout
from simtemu.tools.debugger.memory import Bytes, MemoryImage
from simtemu.tools.debugger.values import BoundValues, decoded


class BlockVariables:
    """The variables of the block whose scratch was last given to `look_at`."""

    def __init__(self, run: Run) -> None:
        self.layout, self._memory = slot_layout(run.program), MemoryImage(run)
        self._spaces = len(run.program.sizes)
        self._scratch: Bytes = np.empty(0, np.uint8)

    def look_at(self, scratch: int, copy: bool = False) -> None:
        """Unless it is copied, the block's scratch can be read only while the block is stopped."""
        self._scratch = np.array((ctypes.c_uint8 * self.layout.size).from_address(scratch), copy=copy)
        self._memory.refresh(
            np.frombuffer(self._scratch, np.int64, self._spaces, ScratchHeader.SIZE).tolist()
        )

    def stamp(self, mark: n.Mark, thread: int | None) -> int:
        """When the thread last ran a mark, on the block's clock."""
        start, _, lane = self._place(mark, thread)
        return int.from_bytes(self._scratch[start + 8 * lane : start + 8 * lane + 8].data, "little")

    def assigned(
        self, call: InlinedCall, thread: int | None, since: int = 0
    ) -> tuple[dict[str, object], int]:
        """The variables that the present call of a function assigned after a time, and the latest time."""
        since = max(since, self.stamp(call.enter, thread))
        stamps = {mark: stamp for mark in call.assignments if (stamp := self.stamp(mark, thread)) > since}
        latest = {mark.name: mark for mark in sorted(stamps, key=stamps.__getitem__)}
        values = {name: self.value(mark, thread) for name, mark in latest.items()}
        return values, max(stamps.values(), default=since)

    def value(self, mark: n.Assigned | n.Bound, thread: int | None) -> object:
        start, lanes, lane = self._place(mark, thread)
        start, values = start + 8 * lanes, []
        for value in mark.operands():
            size = value.dtype.size * value.width
            values.append(decoded(self._scratch, start + size * lane, value))
            start += size * lanes
        if isinstance(mark, n.Bound):
            return BoundValues(mark, values).rebuilt(mark.term, self._memory)
        return values[0]

    def _place(self, mark: n.Mark, thread: int | None) -> tuple[int, int, int]:
        """Where the slot of the thread's warp starts, its number of lanes, and the thread's own."""
        slot = self.layout.slots[mark]
        warp, lane = divmod(thread or 0, WARP_SIZE) if slot.lanes > 1 else (0, 0)
        return slot.start + warp * slot.stride, slot.lanes, lane


def captured_by(call: InlinedCall) -> dict[str, object]:
    """What a function takes from its closure and from the launch's constants, rather than from its module."""
    code, captured = call.enter.function.__code__, call.enter.captured
    return {name: captured[name] for name in (*code.co_freevars, *code.co_names) if name in captured}
