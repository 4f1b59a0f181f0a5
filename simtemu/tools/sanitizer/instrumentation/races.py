"""Emits a kernel's part in finding races: it keeps its block's time, and tells the native routines."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from simtemu.codegen.code import Pointer
from simtemu.codegen.lanes import Lanes, where
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.types import BOOL, INT64
from simtemu.numerics.tiles import copies, views
from simtemu.numerics.tiles.views import View
from simtemu.passes.analyses.facts import CONSECUTIVE
from simtemu.tools.sanitizer import layout
from simtemu.tools.sanitizer.instrumentation import deferral
from simtemu.tools.sanitizer.instrumentation.probe import Probe
from simtemu.tools.sanitizer.layout import SanitizerState, Shadow, ShadowLine, WarpAccess
from simtemu.tools.sanitizer.plan import kind_of

_LEVELS = {"block": layout.BLOCK_FENCED, "grid": layout.GRID_FENCED}
_SPREADS = {tuple(lane << spread for lane in CONSECUTIVE): spread for spread in range(layout.OUTER)}
_GOLDEN_RATIO = 0x9E3779B97F4A7C15


def begin_block(at: Probe) -> None:
    plan, parts, block, number = at.plan, at.parts, at.block, at.core_number
    start, one_tick = number << at.state.block_shift, 1 << plan.time_shift
    block.number, block.start, block.end = number, start, start + at.state.time_mask
    block.now, block.barrier = start + one_tick, start
    block.grid_barrier = one_tick  # The epoch 0 of an untouched granule then happens before every access.
    block.threads, block.thread_count = at.scratch + parts.threads, plan.threads * plan.has_clocks
    _running(at).store(at.scratch.address)
    for space, use in plan.on_chip.items():
        shadow = _shadow_on_chip(at, space)
        shadow.start, shadow.granule_shift = at.place.space(space), use.granule.bit_length() - 1
        shadow.lines, shadow.slots = at.scratch + parts.lines[space], shadow[Shadow.slot_count]
        for array in layout.SLOT_BYTES:
            shadow[array].store((at.scratch + parts.slots[space, array]).address)


def end_block(at: Probe) -> None:
    _running(at).store(at.code.lanes(0, INT64))


def _running(at: Probe) -> Pointer:
    return Pointer.at(at.state.blocks).element(at.core_number, INT64)


def tick(at: Probe) -> Lanes:
    """Advance the block's time, and give it."""
    now = at.block.now + (1 << at.plan.time_shift)
    at.block.now = now
    with at.code.when(now >= at.block.end, likely=False):
        at.state.gave_up = 1
    return now


def fence(at: Probe, node: n.Fence) -> None:
    tick(at)
    _order(at, "fence", at.first_thread, at.place.mask, _LEVELS[node.scope])


def group_barrier(at: Probe, members: n.Value) -> None:
    tick(at)
    groups = at.spill(at.parts.values, at.place.lanes(members).to(INT64))
    _order(at, "group_barrier", at.first_thread, at.place.mask, groups)


def block_barrier(at: Probe) -> None:
    at.block.barrier = tick(at)
    if at.plan.deferrable:
        at.block.logged_reads = 0
    if at.plan.has_clocks:
        _order(at, "block_barrier")


def arrive_at_grid_barrier(at: Probe) -> None:
    latest = _latest_arrival(at)
    latest.store(latest.load(INT64).max(tick(at) & at.state.time_mask))


def leave_grid_barrier(at: Probe) -> None:
    """Every block takes the time of the last to arrive, so that one comparison orders them all."""
    time = _latest_arrival(at).load(INT64)
    at.block.now = at.block.now.max(at.block.start + time)
    at.block.grid_barrier = time
    at.block.grid_barriers += 1
    block_barrier(at)


def _latest_arrival(at: Probe) -> Pointer:
    # A block may reach the next barrier before another has left this one, but not the one after.
    return at.state[SanitizerState.latest_arrivals + (at.block.grid_barriers & 1)]


def _order(at: Probe, routine: str, *arguments: Lanes | Pointer | int) -> None:
    at.call(f"ordering.{routine}", at.state, at.scratch, *arguments)


def access(at: Probe, node: n.Access, lanes: Lanes) -> None:
    """For a store, this must come first: the old bytes tell whether it repeats a value."""
    synchronizes = node.effect is n.Effect.ATOMIC and at.plan.has_fences
    if not (synchronizes or node in at.plan.watched):
        return
    shadow, base = _locate(at, node, lanes)
    affine, end = at.place.affine(node.offset), at.code.label()
    is_row = affine is not None and affine[1] in _SPREADS
    if not synchronizes:
        at.code.jump_if((shadow.lines == 0) | (lanes == 0), end)
        if at.plan.deferrable and node.buffer.space is spaces.UB and node.effect is not n.Effect.READ:
            deferral.replay_before(at, node, lanes, lambda: _described(at, node, lanes, shadow, base))
        with deferral.if_logged(at, node, lanes) as entry:
            if entry and affine:
                entry.epoch, entry.lanes, entry.base = _epoch(at, node), lanes, base
                entry.first, entry.offsets = affine[0], _table(at, affine[1])
                at.code.jump(end)
        if affine and affine[1] == CONSECUTIVE:
            with _if_whole_line_is_stale(at, node, shadow, base + affine[0] * node.buffer.dtype.size) as line:
                line.epoch = _epoch(at, node)
                line[ShadowLine.contents].store(lanes)
                at.code.jump(end)
    record = _described(at, node, lanes, shadow, base)
    if affine:
        record.first, record.offsets = affine[0], _table(at, affine[1])
    else:
        record.first, record.offsets = 0, at.spill(at.parts.offsets, at.place.lanes(node.offset))
    if isinstance(node, n.Store):
        record.values = at.spill(at.parts.values, at.place.lanes(node.value))
    if synchronizes:
        is_watched = shadow.lines if node.buffer.space is spaces.GM else int(node in at.plan.watched)
        at.call("ordering.atomic", record, at.first_thread, is_watched)
    else:
        at.call("fast_paths.visit_row" if is_row else "fast_paths.visit", record)
    at.code.place(end)


def _table(at: Probe, offsets: tuple[int, ...]) -> Pointer:
    return at.code.table(np.array(offsets, np.int64).tobytes())


@contextmanager
def _if_whole_line_is_stale(
    at: Probe, node: n.Access, shadow: Shadow, address: Lanes
) -> Iterator[ShadowLine]:
    """The commonest case, which needs no call: a row fills a line that holds nothing recent."""
    distance, shift = address - shadow.start, node.buffer.dtype.size.bit_length() - 1
    fills_line = (distance & (layout.LINE << shift) - 1 == 0) & (shadow.granule_shift == shift)
    with at.code.when(fills_line):
        line = ShadowLine.of(shadow.lines + (distance >> shift + layout.LINE_BITS) * ShadowLine.SIZE)
        mask = at.state.time_mask
        horizon = at.block.barrier & mask if node.buffer.space.is_on_chip else at.block.grid_barrier
        with at.code.when(line.epoch & mask < horizon):
            yield line


def keep_old_bytes(at: Probe, region: n.Region) -> None:
    """Copy what a transfer is about to overwrite, to tell afterwards whether it repeated a value."""
    if region.effect is n.Effect.WRITE:
        view = _rows_of(at, region)
        views.call(copies.copy, _old_bytes(at, view), view)


def access_region(at: Probe, region: n.Region) -> None:
    """Visit a transfer's elements in GM. It comes after the transfer."""
    view, (shadow, base) = _rows_of(at, region), _locate(at, region, at.place.mask)
    with at.code.when(shadow.lines != 0):
        record = _described(at, region, at.place.mask, shadow, base)
        record.first, record.offsets = at.place.lanes(region.offset), at.scratch + at.parts.offsets
        record.values = _old_bytes(at, view).start
        at.call(
            "fast_paths.visit_region", record, view.rows, view.columns, view.row_stride, view.column_stride
        )


def _rows_of(at: Probe, region: n.Region) -> View:
    view = at.place.view(region)
    return view.transposed() if view.is_column_major else view


def _old_bytes(at: Probe, view: View) -> View:
    start, one = at.scratch + at.parts.old_bytes, view.rows.like(1)
    return View(start, view.dtype, view.rows, view.columns, view.columns, one)


def _locate(at: Probe, node: n.Access, threads: Lanes) -> tuple[Shadow, Lanes]:
    """Note that these threads make an access. Give its shadow, and the host address of its buffer."""
    if at.plan.has_fences:
        thread = at.scratch + at.parts.threads + at.first_thread * layout.THREAD_SIZE
        unfenced = thread.element(layout.UNFENCED, INT64)
        unfenced.store(unfenced.load(INT64) | threads.to(INT64))
    base = at.place.lanes(node.buffer.address)
    if (space := node.buffer.space).is_on_chip:
        return _shadow_on_chip(at, space), base + at.place.space(space).address
    if at.plan.has_siblings:
        _add_to_work(at, node, threads, base)
    return _shadow_in_gm(at, node, base), base


def _add_to_work(at: Probe, node: n.Access, threads: Lanes, base: Lanes) -> None:
    """Hash where this access lies into `SanitizerState.work`."""
    offsets = where(threads.view(BOOL), at.place.lanes(node.offset), 0).reduce("add")
    mixed = (base + offsets * node.buffer.dtype.size + (at.place.block << 48)) * _GOLDEN_RATIO
    hashed = (mixed ^ mixed >> 32) * _GOLDEN_RATIO
    total = Pointer.at(at.state.work).element(at.plan.site_of[node], INT64)
    total.store(total.load(INT64) + where(at.place.core == 1, hashed, -hashed))


def _shadow_on_chip(at: Probe, space: spaces.Space) -> Shadow:
    return Shadow.of(at.scratch + at.parts.shadows[space])


def _shadow_in_gm(at: Probe, node: n.Access, base: Lanes) -> Shadow:
    """The shadow of the argument that `base` lies in, among those that the access may touch."""
    shadows = at.state + SanitizerState.SIZE
    first, *others = (Shadow.of(shadows + parameter * Shadow.SIZE) for parameter in at.plan.parameters[node])
    chosen = first.address
    for other in others:
        chosen = where((other.start <= base) & (base < other.end), other.address, chosen)
    return Shadow.of(chosen) if others else first


def _epoch(at: Probe, node: n.Access) -> Lanes:
    spread = layout.OUTER
    if at.place.launch:
        affine = at.place.affine(node.offset)
        spread = _SPREADS.get(affine[1], 0) if affine else 0
    fixed = at.plan.site_of[node] << layout.SITE_SHIFT | spread << layout.KIND_BITS | kind_of(node)
    return at.block.now | (at.first_thread << at.plan.thread_shift) | fixed


def _described(at: Probe, node: n.Access, lanes: Lanes, shadow: Shadow, base: Lanes) -> WarpAccess:
    """Fill in the block's `WarpAccess` record, except for `first`, `offsets` and `values`."""
    plan, record = at.plan, WarpAccess.of(at.scratch + at.parts.access)
    record.state, record.block, record.shadow = at.state, at.block, shadow
    record.epoch = _epoch(at, node)
    record.thread_step = 1 << plan.thread_shift if at.place.launch else 0
    record.lanes, record.base, record.size = lanes, base, node.buffer.dtype.size
    return record
