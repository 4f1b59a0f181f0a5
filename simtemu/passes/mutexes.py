"""`auto_mutex`: each operation of outer code locks its tiles' mutex ids on its pipe, and then unlocks them.

As on the device, that is all. Addresses and dependences play no part, and no flag or barrier is added.

    TileOperation(add, V)    →    Mutex(lock, V, ids)
                                  TileOperation(add, V)
                                  Mutex(unlock, V, ids)
"""

from __future__ import annotations

from collections.abc import Iterator

from simtemu.ir import nodes as n
from simtemu.ir.enums import PipeType
from simtemu.ir.program import Program
from simtemu.ir.types import UINT64
from simtemu.numerics import operations as ops


def insert_mutexes(program: Program) -> Program:
    sections = {
        node: _section(node, pipe, masks)
        for node, pipe, buffers in (_queued(program.body) if program.auto_mutex else ())
        if (masks := [each.mutexes for each in buffers if each.mutexes and _may_be_set(each.mutexes)])
    }
    if not sections:
        return program
    program.splice(sections)
    return program.revised()


def _queued(body: n.Body) -> Iterator[tuple[n.Node, PipeType, list[n.Buffer]]]:
    """The operations of outer code. A call counts as one, and nothing inside it does."""
    for node in body:
        if isinstance(node, n.TileOperation):
            yield node, node.pipe, [*(region.buffer for region in node.regions), *node.scratch]
        elif isinstance(node, n.Call):
            yield node, node.pipe, list(node.tiles)
        elif isinstance(node, n.Access):
            yield node, PipeType.S, [node.buffer]
        else:
            for inner in node.bodies():
                yield from _queued(inner)


def _may_be_set(mask: n.Value) -> bool:
    return not isinstance(mask, n.Constant) or mask.value != 0


def _section(node: n.Node, pipe: PipeType, masks: list[n.Value]) -> n.Body:
    known = 0
    for mask in masks:
        known |= int(mask.value) if isinstance(mask, n.Constant) else 0
    ids: n.Value = n.Constant(UINT64, known)
    unions: n.Body = []
    for mask in dict.fromkeys(each for each in masks if not isinstance(each, n.Constant)):
        ids = n.Apply(UINT64, ops.BIT_OR, (ids, mask), at=node.at)
        unions.append(ids)
    lock, unlock = (
        n.Mutex("lock", pipe, ids, True, at=node.at),
        n.Mutex("unlock", pipe, ids, True, at=node.at),
    )
    return [*unions, lock, node, unlock]
