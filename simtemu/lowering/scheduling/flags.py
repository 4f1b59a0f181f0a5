"""Flags between cores. They are counters: a set adds one, and a wait blocks until it can take one."""

from __future__ import annotations

from simtemu.codegen.code import Pointer
from simtemu.codegen.lanes import Lanes
from simtemu.ir import nodes as n
from simtemu.ir.types import BOOL, INT64, UINT64
from simtemu.lowering.function import BlockFunction
from simtemu.lowering.records import GRID_FLAG_ROUNDS, BlockContext, LaunchRecord, Outcome, Team


def core_signal(function: BlockFunction, node: n.CoreSignal) -> None:
    code, event, peers = function.code, function.lanes(node.event), function.lanes(node.peers)
    if node.action == "set":
        code.call_shared(_raise, None, function.team, function.core, peers, event)
        return
    with code.forever() as passed:
        event, peers = function.lanes(node.event), function.lanes(node.peers)
        code.jump_if(
            code.call_shared(_take, (INT64, 1), function.team, function.core, peers, event) != 0, passed
        )
        function.context.fault_node = node.number
        function.context[BlockContext.fault_details].store(event)
        function.frames.suspend_block(Outcome.BLOCKED)


def _counter(team: Pointer, receiver: Lanes, sender: Lanes, event: Lanes) -> Pointer:
    return Team.of(team)[Team.counters].element(
        (receiver.to(INT64) * n.MOST_CORES + sender.to(INT64)) * n.CORE_FLAGS + event, INT64
    )


def _raise(team: Pointer, sender: Lanes, receivers: Lanes, event: Lanes) -> None:
    Team.of(team).signals_set += 1
    with team.code.each_bit(receivers) as receiver:
        counter = _counter(team, receiver, sender, event)
        counter.store(counter.load(INT64) + 1)


def _take(team: Pointer, receiver: Lanes, senders: Lanes, event: Lanes) -> Lanes:
    """Take one from the counter of every sender, and give 1. If one is at zero, take nothing."""
    code = team.code
    with (
        code.each_bit(senders) as sender,
        code.when(_counter(team, receiver, sender, event).load(INT64) == 0),
    ):
        code.finish(event.like(0))
    with code.each_bit(senders) as sender:
        counter = _counter(team, receiver, sender, event)
        counter.store(counter.load(INT64) - 1)
    return event.like(1)


def _grid_calls(team: Pointer, core: Lanes | int, event: Lanes, is_wait: bool) -> Pointer:
    return Team.of(team)[Team.grid_calls].element(event + (core * 2 + is_wait) * n.USER_FLAGS, INT64)


def _grid_word(record: LaunchRecord, kind: str, event: Lanes, index: Lanes | int) -> Pointer:
    first = (event + n.USER_FLAGS * (kind == "cube")) * (GRID_FLAG_ROUNDS + 1)
    return record.element(record.grid_flags + first + index, INT64)


def grid_signal(function: BlockFunction, node: n.GridSignal, kind: str) -> None:
    """A core's k-th wait ends once all cores of its kind have made their k-th set. Each k has a count."""
    code, is_wait = function.code, node.action == "wait"
    with code.forever() as passed:
        event, record = function.lanes(node.event), function.record
        own = _grid_calls(function.team, function.core, event, is_wait)
        calls = own.load(INT64)
        count = _grid_word(record, kind, event, calls % GRID_FLAG_ROUNDS)
        if not is_wait:
            count.update_shared("add", calls.like(1))
        faulted = record[LaunchRecord.faulted].load_shared(INT64, "seq_cst")
        cores = function.launch_word(LaunchRecord.blocks) * function.program.count_cores(kind)
        is_up = count.load_shared(INT64, "seq_cst") >= (calls / GRID_FLAG_ROUNDS + 1) * cores
        with code.when(is_up if is_wait else code.lanes(True, BOOL)):
            own.store(calls + 1)
            code.jump(passed)
        if is_wait:
            fewest = ~_grid_word(record, kind, event, GRID_FLAG_ROUNDS).load_shared(UINT64)
            own_sets = _grid_calls(function.team, function.core, event, False).load(UINT64)
            function.wait_for_blocks(node, fewest.min(own_sets) <= calls.to(UINT64), faulted != 0)


def note_end(record: LaunchRecord, team: Pointer, core: int, kind: str) -> None:
    """For each flag, keep the complement of the fewest sets that an ended core made. Later waits are lost."""
    with team.code.count(team.code.lanes(n.USER_FLAGS, INT64)) as event:
        sets = _grid_calls(team, core, event, False).load(INT64)
        _grid_word(record, kind, event, GRID_FLAG_ROUNDS).update_shared("umax", ~sets)
