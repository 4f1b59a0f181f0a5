"""Emits what flags between cores tell the race detector. A core's k-th wait follows each k-th set."""

from __future__ import annotations

from simtemu.codegen.code import Pointer
from simtemu.codegen.lanes import Lanes
from simtemu.ir import nodes as n
from simtemu.ir.types import INT64
from simtemu.lowering.records import GRID_FLAG_ROUNDS
from simtemu.tools.sanitizer.instrumentation import races
from simtemu.tools.sanitizer.instrumentation.probe import Probe
from simtemu.tools.sanitizer.layout import GRID_FLAGS, FlagCounts

_ROUNDS = 1 << 32


def signal(at: Probe, node: n.Signal) -> None:
    event, is_wait = at.place.lanes(node.event), node.action == "wait"
    if isinstance(node, n.CoreSignal) and not at.plan.has_siblings:
        return
    if not is_wait:
        races.block_barrier(at)
    if not isinstance(node, n.CoreSignal):
        _in_grid(at, event, is_wait)
        return
    with at.code.each_bit(at.place.lanes(node.peers).to(INT64)) as peer:
        index = (is_wait * n.MOST_CORES + peer) * n.CORE_FLAGS + event
        sender, receiver = (peer, at.place.core) if is_wait else (at.place.core, peer)
        channel = ((at.place.block * n.MOST_CORES + sender) * n.MOST_CORES + receiver) * n.CORE_FLAGS + event
        flag = channel * _ROUNDS + _count(at, FlagCounts.in_block + index) % _ROUNDS
        _pass_on(at, flag, is_wait, is_only_receiver=True)


def arrive_at_barrier(at: Probe, node: n.Barrier) -> None:
    """The outer thread, or one warp, arrives at a grid barrier."""
    if node not in at.plan.kind_barriers:
        races.arrive_at_grid_barrier(at)
        return
    at.block.is_at_kind_barrier = 1
    if not at.place.launch:
        leave_block_barrier(at)


def leave_block_barrier(at: Probe) -> None:
    races.block_barrier(at)
    if at.plan.kind_barriers:
        with at.code.when(at.block.is_at_kind_barrier != 0):
            _in_grid(at, GRID_FLAGS - 1, is_wait=False)


def leave_grid_barrier(at: Probe) -> None:
    with at.unless(at.block.is_at_kind_barrier != 0 if at.plan.kind_barriers else None):
        races.leave_grid_barrier(at)
    if at.plan.kind_barriers:
        with at.code.when(at.block.is_at_kind_barrier != 0):
            at.block.is_at_kind_barrier = 0
            _in_grid(at, GRID_FLAGS - 1, is_wait=True)
            races.block_barrier(at)


def _in_grid(at: Probe, event: Lanes | int, is_wait: bool) -> None:
    """A round's record is used again later, since a core that waits knows the earlier rounds already."""
    channel = (at.place.core != 0).to(INT64) * GRID_FLAGS + event
    count = _count(at, FlagCounts.in_grid + is_wait * GRID_FLAGS + event)
    _pass_on(at, ~(channel * _ROUNDS + count % GRID_FLAG_ROUNDS), is_wait, is_only_receiver=False)


def _count(at: Probe, index: Lanes | int) -> Lanes:
    """Add one to a word of `FlagCounts`, and give its old value."""
    word: Pointer = FlagCounts.of(at.scratch + at.parts.flag_counts)[index]
    count = word.load(INT64)
    word.store(count + 1)
    return count


def _pass_on(at: Probe, flag: Lanes, is_wait: bool, is_only_receiver: bool) -> None:
    if is_wait:
        at.call("ordering.receive", at.state, at.scratch, flag, int(is_only_receiver))
    else:
        at.call("ordering.send", at.state, at.scratch, flag)
