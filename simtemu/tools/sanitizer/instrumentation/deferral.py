"""Emits a log of reads of UB, which are checked only if a write comes near them before the next barrier.

A read of lines that hold nothing since the last barrier cannot race with an earlier access. It is logged, and
its lines are marked. A write to a marked line first replays the log, and a barrier empties it. So the reads
of one half of a double buffer cost a few stores each, though the other half is written in the same phase.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from simtemu.codegen.code import Pointer, lowest_bit
from simtemu.codegen.lanes import Lanes
from simtemu.ir import nodes as n
from simtemu.ir.spaces import UB
from simtemu.ir.types import BOOL, INT64, UINT64, WARP_SIZE
from simtemu.passes.analyses.facts import CONSECUTIVE
from simtemu.tools.sanitizer.instrumentation.probe import Probe
from simtemu.tools.sanitizer.layout import LINE, LINE_BITS, LOG_LENGTH, LoggedRead, ShadowLine, WarpAccess

_MOST_LINES = 8


@contextmanager
def if_logged(at: Probe, node: n.Access, lanes: Lanes) -> Iterator[LoggedRead | None]:
    """Runs its body, which fills in the entry, if the read can wait. Yields None if it never can."""
    lines = _lines_of(at, node, lanes) if node in at.plan.deferrable else None
    if lines is None:
        yield None
        return
    count, mask = at.block.logged_reads, at.state.time_mask
    horizon, can_wait = at.block.barrier & mask, count < LOG_LENGTH
    for line in lines:
        can_wait &= (
            ShadowLine.of(at.scratch + at.parts.lines[UB] + line * ShadowLine.SIZE).epoch & mask < horizon
        )
    with at.code.when(can_wait):
        for line in lines:
            _mark_of(at, line).store(at.block.barrier)
        at.block.logged_reads = count + 1
        yield LoggedRead.of(at.scratch + at.parts.read_log + count * LoggedRead.SIZE)


def replay_before(at: Probe, node: n.Access, lanes: Lanes, describe: Callable[[], WarpAccess]) -> None:
    """Check the logged reads now, if this write or atomic may touch what they did."""
    lines = _lines_of(at, node, lanes)
    is_near = at.code.lanes(lines is None, BOOL)
    for line in lines or ():
        is_near |= _mark_of(at, line).load(INT64) == at.block.barrier
    with at.code.when(is_near & (at.block.logged_reads != 0)):
        record = describe()
        record.size = at.plan.on_chip[UB].granule
        at.call("fast_paths.replay", record, at.scratch + at.parts.read_log)


def _mark_of(at: Probe, line: Lanes) -> Pointer:
    return (at.scratch + at.parts.read_marks).element(line, INT64)


def _lines_of(at: Probe, node: n.Access, lanes: Lanes) -> list[Lanes] | None:
    """A few lines among which are all that the active lanes touch, if that is cheap to tell."""
    affine, use = at.place.affine(node.offset), at.plan.on_chip[UB]
    if affine is None or node.buffer.dtype.size != use.granule:
        return None
    ends: list[Lanes | int] = [*_ends_of_clusters(affine[1])]
    if affine[1] == CONSECUTIVE:
        highest = WARP_SIZE - 1 - lanes.intrinsic("ctlz", flags=[True])
        ends = [lowest_bit(lanes).to(INT64), highest.to(INT64)]
    if len(ends) > _MOST_LINES:
        return None
    first = (at.place.lanes(node.buffer.address) >> use.granule.bit_length() - 1) + affine[0].to(INT64)
    # An inactive lane may lie outside the space.
    return [(first + end >> LINE_BITS).view(UINT64).min(use.lines - 1).view(INT64) for end in ends]


def _ends_of_clusters(offsets: tuple[int, ...]) -> list[int]:
    """The lowest and the highest of each group of offsets that is no longer than a line."""
    clusters: list[list[int]] = []
    for offset in sorted(offsets):
        if not clusters or offset - clusters[-1][0] > LINE:
            clusters.append([offset, offset])
        clusters[-1][1] = offset
    return sorted({end for cluster in clusters for end in cluster})
