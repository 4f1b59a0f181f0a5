"""Flags and barriers between cores. In a block of three, core 0 is the cube, and 1 and 2 the vector cores."""

from __future__ import annotations

from typing import Literal

from simtemu.frontend.builder import Builder
from simtemu.frontend.functions import FunctionTable
from simtemu.frontend.terms import Const, Term, as_constant, as_instance, as_integer
from simtemu.ir import nodes as n
from simtemu.ir.enums import CrossCoreSyncMode as Mode
from simtemu.ir.enums import PipeType, SyncCoreType
from simtemu.ir.types import UINT32, UINT64
from simtemu.numerics import operations as ops

FUNCTIONS = FunctionTable()

_CUBE, _VECTORS = 0b001, 0b110
_BARRIERS: dict[SyncCoreType, tuple[n.Among, int]] = {
    SyncCoreType.AIV_ONLY: ("vector", _VECTORS),
    SyncCoreType.AIC_ONLY: ("cube", _CUBE),
    SyncCoreType.MIX: ("all", _CUBE | _VECTORS),
}


def _event(b: Builder, term: Term, count: int) -> n.Value:
    number = as_integer(term, "`event_id`")
    if isinstance(number, Const):
        return b.index(as_constant(number, "`event_id`", 0, count - 1))
    event = b.index(number)
    outside = b.compute(ops.GREATER_EQUAL, b.convert(event, UINT64), count)
    b.fault_if(
        outside, "invalid-operand", "uses the cross-core flag ", event, f", which is not in 0..{count - 1}"
    )
    return event


def _define(action: Literal["set", "wait"], doc: str) -> None:
    def rule(b: Builder, *, pipe: Term, event_id: Term, sync_mode: Term = Mode.INTRA_BLOCK) -> None:
        mode, lane = as_instance(sync_mode, Mode, "`sync_mode`"), as_instance(pipe, PipeType, "`pipe`")
        picks_one = mode is Mode.UNICAST_BLOCK and b.core.kind == "cube"
        event = _event(b, event_id, n.USER_FLAGS * (2 if mode is Mode.UNICAST_BLOCK else 1))
        if mode is Mode.INTER_BLOCK:
            b.emit(n.GridSignal(action, lane, event))
            return
        if picks_one:
            peers = b.multiply(b.add(b.compute(ops.FLOOR_DIVIDE, event, n.USER_FLAGS), 1), 2)
        elif mode is Mode.INTER_SUBBLOCK:
            peers = b.index(_VECTORS if b.core.is_mixed and b.core.kind == "vector" else 1)
        else:  # A core that is alone has the number 0, and signals to cores that do not exist.
            peers = b.index(_CUBE if b.core.is_mixed and b.core.kind == "vector" else _VECTORS)
        b.emit(
            n.CoreSignal(action, lane, b.compute(ops.MODULO, event, n.USER_FLAGS), b.convert(peers, UINT32))
        )

    FUNCTIONS.define(f"system.{action}_cross_core", rule, doc)


_define("set", "Signal other cores, once the earlier work of `pipe` is done. It never blocks.")
_define("wait", "Wait for a signal from each of the other cores that `sync_mode` names.")


@FUNCTIONS.add("system.sync_all")
def _sync_all(
    b: Builder, workspaces: Term = None, *, core_type: Term = SyncCoreType.MIX, mode: Term = None
) -> None:
    """Wait for every vector core of the launch, every cube core, or both."""
    chosen = as_instance(core_type, SyncCoreType, "`core_type`")
    among, peers = _BARRIERS[chosen]
    b.emit(n.PipeBarrier(PipeType.ALL))
    if among in ("all", b.core.kind):
        # The block's own cores meet first, so that one which never comes shows as a deadlock of the block.
        b.core.meet(peers, n.USER_FLAGS + 1 + chosen.value)
        b.emit(n.Barrier("grid", among=among))
