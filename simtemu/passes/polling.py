"""Marks the loops that may be waiting for another thread's store, so that they yield to that thread.

Marking too many loops only costs time. Marking too few would hang a kernel that works on the device.
"""

from __future__ import annotations

from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.program import Program
from simtemu.passes.analyses.addresses import parameters_behind, written_parameters
from simtemu.passes.analyses.structure import structure


def mark_polling_loops(program: Program) -> Program:
    for loop in program.all_of(n.Loop):
        polled = [read for read in _deciding_reads(program, loop) if _may_change(program, read, loop)]
        loop.polls = bool(polled)
        loop.spins = any(_is_stationary(program, read, loop) for read in polled)
    return program


def _deciding_reads(program: Program, loop: n.Loop) -> list[n.Access]:
    """The reads within a loop on which its end depends, through data or through control."""
    tree = structure(program)
    if loop.counter and len(tree.exits(loop)) == 1:
        return []
    # A `continue` decides too, by skipping the `break` after it.
    pending: list[n.Node] = [node for node in tree.inside(loop) if isinstance(node, n.Leave)]
    deciding: set[n.Node] = set()
    while pending:
        node = pending.pop()
        if node not in deciding and tree.contains(loop, node):
            deciding.add(node)
            pending += tree.sets[node.variable] if isinstance(node, n.Get) else node.operands()
            if isinstance(node, n.Set | n.Leave):
                pending += [outer for outer in tree.ancestors(node) if isinstance(outer, n.If)]
    return [node for node in deciding if isinstance(node, n.Access)]


def _may_change(program: Program, read: n.Access, loop: n.Loop) -> bool:
    tree, space = structure(program), read.buffer.space
    if space is spaces.GM:
        # Reading one address again and again makes sense only if it is written, perhaps under another name.
        is_written = not written_parameters(program).isdisjoint(parameters_behind(program, read.buffer))
        return is_written or _is_stationary(program, read, loop)
    if tree.launch_of(loop):  # Other warps may write a tile.
        return space.is_on_chip
    if space.owner is spaces.Owner.BLOCK:
        return True
    # Outer code has the core's memory to itself, but anything in the loop may be filling it from GM.
    return space.owner is spaces.Owner.CORE and any(
        isinstance(node, n.Access) and node.buffer.space is spaces.GM and node.effect is not n.Effect.WRITE
        for node in tree.inside(loop)
    )


def _is_stationary(program: Program, read: n.Access, loop: n.Loop) -> bool:
    """Whether the read's offset depends neither on the loop's counter nor on a variable that it carries."""
    tree = structure(program)
    return not any(
        value is loop.counter or (isinstance(value, n.Get) and value.variable in loop.variables)
        for value in tree.origins(read.offset)
        if tree.contains(loop, value)
    )
