"""What more than one observer needs to know of a single lane."""

from __future__ import annotations

from simtemu.codegen.lanes import Lanes
from simtemu.ir import nodes as n
from simtemu.lowering.events import Place


def after_update(place: Place, node: n.Atomic, old: Lanes, lane: Lanes) -> Lanes:
    """What one lane's atomic makes of an element. The lowering keeps no such value, so this redoes it."""
    new: Lanes = node.operation.routine(old, *(place.lanes(value)[lane] for value in node.inputs))
    return new
