"""Flags between cores. They are counters: a set adds one, and a wait blocks until it can take one."""

from __future__ import annotations

from simtemu.codegen.code import Pointer
from simtemu.codegen.lanes import Lanes
from simtemu.ir import nodes as n
from simtemu.ir.types import BOOL, INT64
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


def grid_signal(function: BlockFunction, node: n.GridSignal, kind: str) -> None:
    """A core's k-th wait ends once all cores of its kind have made their k-th set. Each k has a count."""
    code, is_wait = function.code, node.action == "wait"

    def locate() -> tuple[Pointer, Lanes, Pointer]:
        event = function.lanes(node.event)
        own = function.team[Team.grid_calls].element(
            (function.core * 2 + is_wait) * n.USER_FLAGS + event, INT64
        )
        index = (event + n.USER_FLAGS * (kind == "cube")) * GRID_FLAG_ROUNDS + own.load(
            INT64
        ) % GRID_FLAG_ROUNDS
        return own, own.load(INT64), function.record.element(function.record.grid_flags + index, INT64)

    with code.forever() as passed:
        own, calls, shared = locate()
        if not is_wait:
            shared.update_shared("add", calls.like(1))
        # In this order: a block that has ended had set the flag first, if it ever did.
        finished, faulted = (
            function.record[each].load_shared(INT64, "seq_cst")
            for each in (LaunchRecord.finished, LaunchRecord.faulted)
        )
        blocks, siblings = function.launch_word(LaunchRecord.blocks), function.program.count_cores(kind)
        is_up = shared.load_shared(INT64, "seq_cst") >= (calls / GRID_FLAG_ROUNDS + 1) * blocks * siblings
        with code.when(is_up if is_wait else code.lanes(True, BOOL)):
            own.store(calls + 1)
            code.jump(passed)
        if is_wait:
            function.wait_for_blocks(node, (finished == blocks - 1) & (siblings == 1), faulted != 0)
