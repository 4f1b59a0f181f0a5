"""The memory that one sanitized launch works in."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from simtemu.codegen.records import WORD
from simtemu.runtime import options
from simtemu.runtime.tooling import Memory, Run
from simtemu.tools.sanitizer import layout
from simtemu.tools.sanitizer.layout import ChainLink, Note, SanitizerState, Shadow, ShadowLine
from simtemu.tools.sanitizer.memory import HUGE_PAGE, overlapping, prefer_huge_pages, reserve
from simtemu.tools.sanitizer.native import clocks, jit
from simtemu.tools.sanitizer.plan import WIDEST_GRANULE, SanitizerPlan, can_race

# These are reserved, but cost memory only as far as they are used.
MAX_NOTES = 1 << 16
MAX_LINKS = 1 << 20
CLOCK_SPACE = 1 << 29
_CLOCK_BYTES_PER_FLAG_BYTE, _LARGEST_CLOCK_SPACE = 256, 1 << 32
_LARGEST_DENSE_TABLE = 8 << 20
"""A larger table of lines has small pages, so that a few accesses to a large tensor cost little memory."""


class Workspace:
    def __init__(self, plan: SanitizerPlan, run: Run, origins: int) -> None:
        self._program = run.program
        self._arrays: list[NDArray[np.uint8]] = []
        parameters = 1 + max([*plan.kinds, *(memory.parameter for memory in run.memories)], default=0)
        header = np.zeros(SanitizerState.SIZE + parameters * Shadow.SIZE, np.uint8)
        self.address: int = header.ctypes.data
        self._state = header[: SanitizerState.SIZE].view(SanitizerState.numpy_dtype())
        self._shadows = header[SanitizerState.SIZE :].view(Shadow.numpy_dtype())

        cores = run.blocks * len(plan.cores)
        block_shift = layout.EPOCH_BITS - (cores - 1).bit_length()
        time_mask = (1 << block_shift) - (1 << plan.time_shift)
        self._set(
            origins=origins,
            thread_shift=plan.thread_shift,
            block_shift=block_shift,
            time_mask=time_mask,
            identity_mask=(1 << layout.EPOCH_BITS) - (1 << plan.thread_shift) - time_mask,
            blocks=self._reserve(cores * WORD),
            block_count=cores,
            cores=len(plan.cores),
            note_heads=self._reserve(len(plan.sites) * WORD),
        )
        settings, self._residency = options.current(), np.zeros(layout.Residency.WORDS, np.int64)
        # In a shuffled order, even a block that waits only for earlier ones may have to wait for later ones.
        self._residency[layout.Residency.cores] = (
            settings.vector_cores if settings.schedule_seed is None else cores
        )
        self._set(residency=self._residency.ctypes.data)
        self.work = np.zeros(len(plan.sites), np.int64)
        self._set(work=self.work.ctypes.data)
        notes = self._reserve((MAX_NOTES + 1) * Note.SIZE)
        self._notes = self._arrays[-1].view(Note.numpy_dtype())
        self._set(next_note=notes, notes_end=notes + MAX_NOTES * Note.SIZE)
        if plan.watched:
            self._set(
                visit_line=jit.address("fast_paths.visit_line"),
                expand=jit.address("lines.expand"),
                visit_granule=jit.address("history.visit_granule"),
            )
        if plan.has_clocks:
            flags = [each for each in run.memories if layout.ATOMIC in plan.kinds.get(each.parameter, ())]
            extra = _CLOCK_BYTES_PER_FLAG_BYTE * sum(each.size for each in flags) * plan.has_fences
            self._prepare_clocks(cores, min(CLOCK_SPACE + extra, _LARGEST_CLOCK_SPACE))
        for group in overlapping(run.memories):
            self._shadow(plan, group)

    @property
    def notes(self) -> NDArray[np.void]:
        """The `Note` records, in the order in which their problems first arose."""
        used = (int(self._state["next_note"][0]) - self._notes.ctypes.data) // Note.SIZE
        return self._notes[:used]

    @property
    def gave_up(self) -> bool:
        return bool(self._state["gave_up"][0])

    @property
    def has_faulted(self) -> bool:
        return bool(self._state["has_faulted"][0])

    def _set(self, **fields: int) -> None:
        for name, value in fields.items():
            self._state[name] = value

    def _reserve(self, size: int, dense: bool = False) -> int:
        """The address of zeroed bytes."""
        is_huge = dense and size >= HUGE_PAGE // 8
        pages = reserve(
            size + 2 * HUGE_PAGE * is_huge, self._program, sum(array.size for array in self._arrays)
        )
        if is_huge:
            prefer_huge_pages(pages)
        self._arrays.append(np.frombuffer(pages, np.uint8))
        address = int(self._arrays[-1].ctypes.data)
        return address + -address % HUGE_PAGE * is_huge

    def _prepare_clocks(self, blocks: int, space: int) -> None:
        links = self._reserve(MAX_LINKS * ChainLink.SIZE)
        self._set(
            has_clocks=1,
            is_past=jit.address("clocks.is_past"),
            next_link=links,
            links_end=links + MAX_LINKS * ChainLink.SIZE,
            clock_height=clocks.height(blocks),
            space=self._reserve(space, dense=True),
            other_space=self._reserve(space, dense=True),
            space_size=space,
        )

    def _shadow(self, plan: SanitizerPlan, group: list[Memory]) -> None:
        """Arguments that overlap share a shadow. It has no arrays if all accesses load, or all are atomic."""
        start, end = group[0].address, max(memory.address + memory.size for memory in group)
        used = [memory for memory in group if memory.parameter in plan.kinds]
        granule = math.gcd(
            WIDEST_GRANULE,
            *(plan.granules[memory.parameter] for memory in used),
            *(memory.address - start for memory in used),
        )
        record = np.zeros(Shadow.WORDS, np.int64)
        record[[Shadow.start, Shadow.end, Shadow.is_shared]] = start, end, True
        record[Shadow.granule_shift] = granule.bit_length() - 1
        if can_race({kind for memory in used for kind in plan.kinds[memory.parameter]}):
            lines = (end - start) // (granule * layout.LINE) + 1
            table = lines * ShadowLine.SIZE
            record[Shadow.lines] = self._reserve(table, dense=table <= _LARGEST_DENSE_TABLE)
            for array, size in layout.SLOT_BYTES.items():
                record[array] = self._reserve(lines * size, dense=True)
        record[Shadow.slots] = self._shadows[group[0].parameter :].ctypes.data + Shadow.slot_count * WORD
        for memory in group:
            self._shadows[memory.parameter] = tuple(record)
