"""Emits the search for reads of UB that nothing has written. A map has a byte of ones for each written byte.

A subscript must find its whole element written. Transfers, tile operations and register loads routinely
carry padding and unused tails along. So the first two are reported only if they find no written element at
all, and register loads only if the first of a tile finds none.
"""

from __future__ import annotations

from dataclasses import replace

from simtemu.codegen.code import Pointer
from simtemu.codegen.lanes import Lanes, where
from simtemu.ir import nodes as n
from simtemu.ir.types import BOOL, INT64, UINT32, WARP_SIZE, DType, integer
from simtemu.numerics.tiles import copies, views
from simtemu.numerics.tiles.views import View
from simtemu.passes.analyses.facts import CONSECUTIVE
from simtemu.tools.sanitizer.instrumentation.probe import Probe, lane_bits
from simtemu.tools.sanitizer.layout import Problem
from simtemu.tools.sanitizer.plan import width_of

# A group of bulk reads has a word: 0 at first, then one more than a site that found nothing, or else this.
_FOUND_SOME = -1


def access(at: Probe, node: n.Access, lanes: Lanes) -> None:
    if node in at.plan.register_loads:
        _load_register(at, node, lanes)
    elif isinstance(node, n.Store):
        _mark(at, node, lanes)
    else:
        missing = lanes & ~_written_lanes(at, node, lanes)
        at.note(Problem.UNWRITTEN, node, missing, lambda: [at.place.lanes(node.offset)])
        if isinstance(node, n.Atomic):
            # The element's later readers are not to blame.
            with at.code.when(missing != 0, likely=False):
                _mark(at, node, missing)


def read_region(at: Probe, region: n.Region) -> None:
    found = views.call(_has_written_element, _map_of_region(at, region))
    at.note(Problem.ALL_UNWRITTEN, region, (found == 0).to(UINT32))


def write_region(at: Probe, region: n.Region) -> None:
    flags = _map_of_region(at, region)
    views.call(copies.fill, flags, at.code.lanes(-1, flags.dtype))


def _map_of_region(at: Probe, region: n.Region) -> View:
    start, flags = _map(at, region)
    return replace(
        at.place.view(region), start=start.element(at.place.lanes(region.offset), flags), dtype=flags
    )


def _has_written_element(flags: View) -> Lanes:
    """True too if the view is empty."""
    code = flags.code
    with code.count(flags.rows) as row, code.count(flags.columns) as column:  # noqa: SIM117
        with code.when(flags.at(row, column).load(flags.dtype) == -1):
            code.finish(code.lanes(1, INT64))
    return (flags.rows <= 0) | (flags.columns <= 0)


def end_block(at: Probe) -> None:
    with at.code.count(len(at.plan.groups)) as group:
        _judge(at, group)


def _judge(at: Probe, group: Lanes | int) -> None:
    outcome = _outcome(at, group).load(INT64)
    with at.code.when(outcome > 0, likely=False):
        at.add_note(Problem.ALL_UNWRITTEN, outcome - 1, 0, 1)
    _outcome(at, group).store(outcome.like(0))


def _outcome(at: Probe, group: Lanes | int) -> Pointer:
    return (at.scratch + at.parts.register_loads).element(group, INT64)


def _load_register(at: Probe, node: n.Access, lanes: Lanes) -> None:
    outcome, width = _outcome(at, at.plan.register_loads[node]), width_of(node)
    is_open = outcome.load(INT64) == 0
    with at.code.when(is_open & (lanes != 0)):
        if width > 1:
            start, flags = _map(at, node)
            found = start.element(at.place.lanes(node.offset), flags).load(flags, width).reduce("or") != 0
        else:
            found = _written_lanes(at, node, lanes) & lanes != 0
        outcome.store(where(found, at.code.lanes(_FOUND_SOME, INT64), at.plan.site_of[node] + 1))


def _map(at: Probe, node: n.Access) -> tuple[Pointer, DType]:
    """The map of the access's buffer, and the type of one element's flags."""
    start = at.scratch + at.parts.written[node.buffer.space] + at.place.lanes(node.buffer.address)
    return start, integer(8 * node.buffer.dtype.size)


def _run(at: Probe, node: n.Access) -> tuple[Lanes, int] | None:
    """The first element and their number, if the lanes share one or take one each in a row."""
    affine = at.place.affine(node.offset)
    if affine and (affine[1] == CONSECUTIVE or not any(affine[1])):
        return affine[0], WARP_SIZE if any(affine[1]) else 1
    return None


def _written_lanes(at: Probe, node: n.Access, lanes: Lanes) -> Lanes:
    """The bits of those lanes whose element is wholly written. Other lanes' bits mean nothing."""
    start, flags = _map(at, node)
    if run := _run(at, node):
        # With no lane in range, the offset could be anything.
        first = where(lanes != 0, run[0], 0)
        return lane_bits(start.element(first, flags).load(flags, run[1]) == -1)
    offsets = at.spill(at.parts.offsets, at.place.lanes(node.offset))
    return at.code.call_outlined(_look_up_each, (UINT32, 1), start, offsets, lanes, flags=flags)


def _look_up_each(start: Pointer, offsets: Pointer, lanes: Lanes, flags: DType) -> Lanes:
    code = start.code
    written = code.cell(lanes)
    with code.each_bit(lanes) as lane:
        missing = _flags_at(start, offsets, lane, flags).load(flags) != -1
        with code.when(missing, likely=False):
            written.set(written.get() ^ (1 << lane))
    return written.get()


def _mark(at: Probe, node: n.Access, lanes: Lanes) -> None:
    code, width = at.code, width_of(node)
    start, flags = _map(at, node)
    if isinstance(node, n.Store) and width > 1:
        enabled = at.place.lanes(node.enabled).broadcast(width) if node.enabled else None
        target = start.element(at.place.lanes(node.offset), flags)
        target.store(code.lanes(-1, flags).broadcast(width), enabled)
    elif run := _run(at, node):
        target, ones = start.element(run[0], flags), code.lanes(-1, flags)
        target.store(where(lanes.view(BOOL), ones, target.load(flags, WARP_SIZE)) if run[1] > 1 else ones)
    else:
        offsets = at.spill(at.parts.offsets, at.place.lanes(node.offset))
        code.call_outlined(_mark_each, None, start, offsets, lanes, flags=flags)


def _mark_each(start: Pointer, offsets: Pointer, lanes: Lanes, flags: DType) -> None:
    with start.code.each_bit(lanes) as lane:
        _flags_at(start, offsets, lane, flags).store(lanes.code.lanes(-1, flags))


def _flags_at(start: Pointer, offsets: Pointer, lane: Lanes, flags: DType) -> Pointer:
    return start.element(offsets.element(lane, INT64).load(INT64), flags)
