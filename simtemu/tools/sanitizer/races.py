"""Emits a kernel's part in finding races: it keeps its block's time, and tells the native routines."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from simtemu.codegen.code import Pointer
from simtemu.codegen.lanes import Lanes, where
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.types import BOOL, INT64, UINT32, WARP_SIZE
from simtemu.numerics.tiles import copies, views
from simtemu.numerics.tiles.views import View
from simtemu.passes.analyses.facts import CONSECUTIVE
from simtemu.tools.sanitizer import layout
from simtemu.tools.sanitizer.emitting import Point, Record
from simtemu.tools.sanitizer.plan import kind_of

_LEVELS = {"block": layout.BLOCK_FENCED, "grid": layout.GRID_FENCED}


def begin_block(at: Point) -> None:
    plan, parts, number = at.plan, at.parts, at.place.block
    start, moment = number << at.state.block_shift, 1 << plan.time_shift
    at.block.update(
        number=number,
        start=start,
        end=start + at.state.time_mask,
        now=start + moment,
        barrier=start,
        grid_barrier=moment,  # So an empty granule counts as ordered.
        threads=at.scratch + parts.threads,
        thread_count=plan.threads * plan.has_clocks,
    )
    _running(at).store(at.scratch.address)
    if plan.ub_size:
        shadow = Record(at.scratch + parts.shadow, layout.SHADOW)
        shadow.update(start=at.place.space(spaces.UB), granule_shift=plan.ub_granule.bit_length() - 1)
        shadow.update(**{name: at.scratch + getattr(parts, name) for name in layout.SHADOW_ARRAYS})


def end_block(at: Point) -> None:
    _running(at).store(at.code.lanes(0, INT64))


def _running(at: Point) -> Pointer:
    return Pointer.at(at.state.blocks).element(at.place.block, INT64)


def tick(at: Point) -> Lanes:
    """Advance the block's time, and give it."""
    now = at.block.now + (1 << at.plan.time_shift)
    at.block.update(now=now)
    with at.code.when(now == at.block.end, likely=False):
        at.state.update(gave_up=1)
    return now


def fence(at: Point, node: n.Fence) -> None:
    tick(at)
    _order(at, "fence", at.first_thread, at.place.mask, _LEVELS[node.scope])


def group_barrier(at: Point, members: n.Value) -> None:
    tick(at)
    groups = at.spill(at.parts.values, at.place.lanes(members).to(INT64))
    _order(at, "group_barrier", at.first_thread, at.place.mask, groups)


def block_barrier(at: Point) -> None:
    at.block.update(barrier=tick(at))
    if at.plan.has_clocks:
        _order(at, "block_barrier")


def arrive_at_grid_barrier(at: Point) -> None:
    latest = _latest_arrival(at)
    latest.store(latest.load(INT64).max(tick(at) & at.state.time_mask))


def leave_grid_barrier(at: Point) -> None:
    """Every block takes the time of the last to arrive, so that one comparison orders them all."""
    time = _latest_arrival(at).load(INT64)
    now = at.block.now.max(at.block.start + time)
    at.block.update(now=now, grid_barrier=time, grid_barriers=at.block.grid_barriers + 1)
    block_barrier(at)


def _latest_arrival(at: Point) -> Pointer:
    # A block may reach the next barrier before another has left this one, but not the one after.
    return at.state.field("even_arrival").element(at.block.grid_barriers & 1, INT64)


def _order(at: Point, routine: str, *arguments: Lanes | Pointer | int) -> None:
    at.call(f"ordering.{routine}", at.state.pointer, at.scratch, *arguments)


def access(at: Point, node: n.Access, lanes: Lanes) -> None:
    """For a store, this must come first: the old bytes tell whether it repeats a value."""

    def locate(record: Record) -> None:
        if affine := at.place.affine(node.offset):
            record.update(first=affine[0], offsets=at.code.table(np.array(affine[1], np.int64).tobytes()))
        else:
            record.update(first=0, offsets=at.spill(at.parts.offsets, at.place.lanes(node.offset)))
        if isinstance(node, n.Store):
            record.update(values=at.spill(at.parts.values, at.place.lanes(node.value)))

    with _if_watched(at, node, lanes) as visit:
        if visit:
            visit(lanes, locate)


def keep_old_bytes(at: Point, region: n.Region) -> None:
    """Copy what a transfer is about to overwrite, to tell afterwards whether it repeated a value."""
    if region.effect is n.Effect.WRITE:
        view = _rows_of(at, region)
        views.call(copies.copy, _old_bytes(at, view), view)


def access_region(at: Point, region: n.Region) -> None:
    """Visit a transfer's elements in GM, 32 at a time. It comes after the transfer."""
    view, code = _rows_of(at, region), at.code
    steps = code.lanes(CONSECUTIVE, INT64) * view.column_stride

    def locate(record: Record) -> None:
        first = at.place.lanes(region.offset) + row * view.row_stride + column * view.column_stride
        # Only whether old and new bytes differ matters, so the old ones can stand in for the new.
        record.update(
            first=first,
            offsets=at.spill(at.parts.offsets, steps),
            values=_old_bytes(at, view).at(row, column),
        )

    with _if_watched(at, region, at.place.mask) as visit, view.each_vector(WARP_SIZE) as (row, column, count):
        if visit:
            visit(views.first_lanes(count, WARP_SIZE).view(UINT32), locate)


def _rows_of(at: Point, region: n.Region) -> View:
    view = at.place.view(region)
    return view.transposed() if view.is_column_major else view


def _old_bytes(at: Point, view: View) -> View:
    start, one = at.scratch + at.parts.old_bytes, view.rows.like(1)
    return View(start, view.dtype, view.rows, view.columns, view.columns, one)


Visit = Callable[[Lanes, Callable[[Record], None]], None]
"""Checks and records some lanes of an access. The function fills in where they are in the `ACCESS` record."""


@contextmanager
def _if_watched(at: Point, node: n.Access, threads: Lanes) -> Iterator[Visit | None]:
    """Runs its body only if the access could race or pass on a fence. Yields None if it never could."""
    trades = node.effect is n.Effect.ATOMIC and at.plan.has_fences
    if not (trades or node in at.plan.watched):
        yield None
        return
    if at.plan.has_fences:
        thread = at.scratch + at.parts.threads + at.first_thread * layout.THREAD_SIZE
        unfenced = thread.element(layout.UNFENCED, INT64)
        unfenced.store(unfenced.load(INT64) | threads.to(INT64))
    base = at.place.lanes(node.buffer.address)
    if node.buffer.space is spaces.UB:
        shadow, base = Record(at.scratch + at.parts.shadow, layout.SHADOW), base + _unified_buffer(at)
    else:
        shadow = _shadow_in_gm(at, node, base)

    def visit(lanes: Lanes, locate: Callable[[Record], None]) -> None:
        locate(record := _described(at, node, lanes, shadow, base))
        if trades:
            is_watched = shadow.latest if node.buffer.space is spaces.GM else int(node in at.plan.watched)
            at.call("ordering.atomic", record.pointer, at.first_thread, is_watched)
        else:
            at.call("shortcuts.visit", record.pointer)

    with at.code.when(at.code.lanes(True, BOOL) if trades else shadow.latest != 0):
        yield visit


def _unified_buffer(at: Point) -> Lanes:
    return at.place.space(spaces.UB).address


def _shadow_in_gm(at: Point, node: n.Access, base: Lanes) -> Record:
    shadows = at.state.pointer + layout.STATE.itemsize
    first, *others = (
        Record(shadows + parameter * layout.SHADOW.itemsize, layout.SHADOW)
        for parameter in at.plan.parameters[node]
    )
    chosen = first.pointer.address
    for other in others:
        chosen = where((other.start <= base) & (base < other.end), other.pointer.address, chosen)
    return Record.at(chosen, layout.SHADOW) if others else first


def _described(at: Point, node: n.Access, lanes: Lanes, shadow: Record, base: Lanes) -> Record:
    """The `ACCESS` record, but for its offsets and values."""
    place, plan = at.place, at.plan
    record = Record(at.scratch + at.parts.access, layout.ACCESS)
    what = plan.site_of[node] << layout.KIND_BITS | kind_of(node)
    record.update(
        state=at.state.pointer,
        block=at.scratch,
        shadow=shadow.pointer,
        stamp=at.block.now | (at.first_thread << plan.thread_shift) | what,
        thread_step=1 << plan.thread_shift if place.launch else 0,
        lanes=lanes,
        base=base,
        size=node.buffer.dtype.size,
    )
    return record
