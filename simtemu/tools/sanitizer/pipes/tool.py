"""The host's side of the pipe checker: the memory that a launch works in, and the reading of its notes."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from simtemu.codegen.records import WORD
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.enums import PipeType
from simtemu.ir.program import Program, analysis
from simtemu.lowering.events import Observer
from simtemu.runtime.tooling import Memory, Run, Tool
from simtemu.tools.sanitizer.memory import HUGE_PAGE, overlapping, prefer_huge_pages, reserve
from simtemu.tools.sanitizer.messages import NoteFields, fields_of
from simtemu.tools.sanitizer.pipes import layout, messages
from simtemu.tools.sanitizer.pipes.layout import PIPES, Area, CheckerState, PipeNote, SiteFacts
from simtemu.tools.sanitizer.pipes.observer import PipeObserver
from simtemu.tools.sanitizer.pipes.plan import AccessSite, PipePlan, pipe_plan, pipes_of
from simtemu.tools.sanitizer.report import Report

# These are reserved, but cost memory only as far as they are used.
SMALLEST_HEAP, LARGEST_HEAP = 256 << 20, 4 << 30
MOST_OVERWRITES = 1 << 18
_ROW_ALLOWANCE = 16 << 20
_EFFECTS = {n.Effect.READ: layout.READS, n.Effect.WRITE: layout.WRITES, n.Effect.ATOMIC: layout.UPDATES}


class PipeChecker(Tool):
    key = PipeObserver.key
    allows_reading_lane_loops = True

    def __init__(self, report: Report) -> None:
        self._report = report

    def observer(self, program: Program) -> Observer:
        return Observer() if pipe_plan(program).is_idle else PipeObserver(pipe_plan(program))

    def needs_one_worker(self, program: Program) -> bool:
        return True

    @contextlib.contextmanager
    def watch(self, run: Run) -> Iterator[int]:
        plan, at = pipe_plan(run.program), run.program.at
        if plan.is_idle:
            yield 0
            return
        memory = _CheckerMemory(plan, run)
        yield memory.header.ctypes.data
        self._report._add(messages.findings(plan, list(memory.notes())))
        if memory.state["gave_up"][0]:
            message = f"`{run.program.name}` outgrew the sanitizer, which stopped checking its pipes partway"
            warnings.warn_explicit(message, RuntimeWarning, at.filename, at.line)


class _CheckerMemory:
    def __init__(self, plan: PipePlan, run: Run) -> None:
        self.header = np.concatenate(
            [np.zeros(CheckerState.SIZE, np.uint8), _facts(plan.program).view(np.uint8)]
        )
        self.state = self.header[: CheckerState.SIZE].view(CheckerState.numpy_dtype())
        self._facts = self.header[CheckerState.SIZE :].view(SiteFacts.numpy_dtype())
        groups = list(overlapping([memory for memory in run.memories if memory.size]))
        self._areas = np.zeros(len(groups), Area.numpy_dtype())
        sizes = [self._add_area(plan, run, groups[index], index) for index in reversed(range(len(groups)))]

        # The tables of an area take a fraction of its size, and one access may need them all.
        allowance = _ROW_ALLOWANCE + max(sizes, default=0) // 4
        heap_size, spare = min(SMALLEST_HEAP + 8 * sum(sizes), LARGEST_HEAP), run.blocks * WORD + allowance
        pages = reserve(heap_size + spare, run.program)
        prefer_huge_pages(pages, HUGE_PAGE)  # Most launches never get this far into their heap.
        self._heap = np.frombuffer(pages, np.uint8)
        self._overwrites = np.frombuffer(
            reserve(MOST_OVERWRITES * layout.OVERWRITE_SIZE, run.program), np.uint8
        )
        start = self._heap.ctypes.data
        fields = {
            "now": 1,
            "sites": self._facts.ctypes.data,
            "cores": len(run.program.cores),
            "blocks": start,
            "heap": start + run.blocks * WORD,
            "heap_limit": start + run.blocks * WORD + heap_size,
            "overwrites": self._overwrites.ctypes.data,
            "most_overwrites": MOST_OVERWRITES,
        }
        for name, value in fields.items():
            self.state[name] = value

    def _add_area(self, plan: PipePlan, run: Run, group: list[Memory], index: int) -> int:
        """Put overlapping arguments first among the areas, if they need checks. Gives the bytes that do."""
        parameters = {memory.parameter for memory in group}
        sites = [site for site, behind in plan.parameters.items() if behind & parameters]
        uses = {site.use for site in sites}
        caches, with_rivals = (
            plan.caches_for(uses),
            {use for use in uses if any(map(use.conflicts_with, uses))},
        )
        # One scalar cache cannot go stale by itself.
        is_private = run.blocks * len(run.program.cores) == 1 and all(use.pipe is PipeType.S for use in uses)
        if is_private or not (caches or with_rivals):
            return 0
        area, address = self._areas[index], self._areas.ctypes.data + index * Area.SIZE
        area["start"], area["end"] = group[0].address, max(memory.address + memory.size for memory in group)
        area["next"], area["caches"] = self.state["areas"][0], caches
        self.state["areas"] = address
        self._facts["area"][[plan.number_of[site] for site in sites if caches or site.use in with_rivals]] = (
            address
        )
        self._facts["has_rivals"][[plan.number_of[site] for site in sites if site.use in with_rivals]] = True
        return int(area["end"] - area["start"])

    def notes(self) -> Iterator[NoteFields]:
        address = int(self.state["notes"][0])
        while address:
            offset = address - self._heap.ctypes.data
            note = self._heap[offset : offset + PipeNote.SIZE].view(PipeNote.numpy_dtype())
            fields = fields_of(note[0])
            yield fields
            address = fields["next"]


@analysis
def _facts(program: Program) -> NDArray[np.void]:
    """The `SiteFacts` that are the same in every launch."""
    plan = pipe_plan(program)
    table = np.zeros(len(plan.sites), SiteFacts.numpy_dtype())
    for facts, site in zip(table, plan.sites, strict=True):
        if isinstance(site, AccessSite):
            fields = _access_facts(plan, site)
        else:
            numbers = [PIPES.index(pipe) for pipe in pipes_of(site) if pipe is not PipeType.ALL]
            fields = dict(zip(("pipe", "other_pipe"), numbers, strict=False))
        for name, value in fields.items():
            facts[name] = value
    return table


def _access_facts(plan: PipePlan, site: AccessSite) -> dict[str, int]:
    space, operation = site.buffer.space, site.operation
    owner = 0 if space.owner is spaces.Owner.BLOCK else site.buffer.core
    number, tile_map, map_size = plan.marking.get(site, (0, 0, 0))
    return {
        "marks": layout.Footprint.SIZE + number * layout.Marks.SIZE,
        "map": tile_map,
        "map_size": map_size,
        "pipe": PIPES.index(site.use.pipe),
        "effect": _EFFECTS[site.use.effect],
        "size": site.buffer.dtype.size,
        "space": [spaces.GM, *spaces.TILE_SPACES.values()].index(space),
        "space_size": plan.program.sizes.get(space, 0),
        "owner": -1 if owner is None else owner,
        "has_rivals": site in plan.with_rivals,
        "cache": site.use.cache,
        "is_operation": isinstance(operation, n.TileOperation),
        "has_phase": isinstance(operation, n.TileOperation) and operation.has_phase and space is spaces.ACC,
        "is_opaque": site.node is operation,
        "may_follow_store": site in plan.after_stores,
        "is_recorded": site in plan.stores,
        "is_one_instruction": plan.is_one_instruction(site),
        "has_pitch": space in (spaces.LEFT, spaces.RIGHT, spaces.ACC),
    }
