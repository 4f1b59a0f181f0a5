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

_CUBE, _VECTOR_0, _VECTOR_1 = 0b001, 0b010, 0b100
_VECTORS = _VECTOR_0 | _VECTOR_1
_ONLY_CORE = 0b001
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


def _peers(b: Builder, mode: Mode, event: n.Value) -> n.Value:
    """The bit mask of the cores that a set signals, or that a wait waits for."""
    if mode is Mode.INTER_SUBBLOCK:
        return b.index(_VECTORS if b.core.has_sibling else _ONLY_CORE)
    if mode is Mode.UNICAST_BLOCK and b.core.kind == "cube":
        is_second = b.compute(ops.GREATER_EQUAL, event, n.USER_FLAGS)
        return b.select(is_second, b.index(_VECTOR_1), b.index(_VECTOR_0))
    # In a block of one core, these peers do not exist, so a wait for them is a deadlock.
    return b.index(_CUBE if b.core.has_sibling else _VECTORS)


def _define(action: Literal["set", "wait"], doc: str) -> None:
    def rule(b: Builder, *, pipe: Term, event_id: Term, sync_mode: Term = Mode.INTRA_BLOCK) -> None:
        mode, own_pipe = as_instance(sync_mode, Mode, "`sync_mode`"), as_instance(pipe, PipeType, "`pipe`")
        event = _event(b, event_id, n.USER_FLAGS * (2 if mode is Mode.UNICAST_BLOCK else 1))
        if mode is Mode.INTER_BLOCK:
            b.emit(n.GridSignal(action, own_pipe, event))
        else:
            flag = b.compute(ops.MODULO, event, n.USER_FLAGS)
            b.emit(n.CoreSignal(action, own_pipe, flag, b.convert(_peers(b, mode, event), UINT32)))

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
