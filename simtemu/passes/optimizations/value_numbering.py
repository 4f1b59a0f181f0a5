"""Folds constants, and reuses a value that has been computed or loaded already.

    %a = Load(x, %i)            %a = Load(x, %i)
    %b = Load(x, %i)      →     %c = multiply(%a, %a)
    %c = multiply(%a, %b)

Legality. The earlier node stands in the same body or an enclosing one, so it ran in every lane that is active
at the later one. An operation is pure. A load is reused only if nothing in between may write memory or let
another thread run, so the later load would have passed its check and read the same element.

Nothing is reused across a suspension, since saving a value in a frame costs more than computing it again.
"""

from __future__ import annotations

from collections.abc import Hashable

from simtemu.ir import nodes as n
from simtemu.ir.program import Program, expression_key
from simtemu.passes.analyses.structure import structure
from simtemu.passes.analyses.suspension import suspends
from simtemu.passes.analyses.uniformity import uniformity


def number_values(program: Program) -> Program:
    """What a tool must see stays: the operations that the author wrote, and every load."""
    numbering = _Numbering(program)
    numbering.walk(program.body)
    if not numbering.replacements:
        return program
    program.splice({node: [] for node in numbering.replacements})
    program.replace_uses(numbering.replacements)
    return program.revised(uniformity)


class _Numbering:
    def __init__(self, program: Program) -> None:
        self.tree, self.facts = structure(program), uniformity(program)
        self.is_observed = bool(program.all_of(n.Mark))
        self.replacements: dict[n.Value, n.Value] = {}
        self.available: dict[Hashable, n.Value] = {}
        self.suspensions = self.writes = 0
        """The suspension points and writes seen so far. Keys include the counts, so older keys miss."""

    def walk(self, body: n.Body) -> None:
        outside = len(self.available)
        for node in body:
            if isinstance(node, n.Value) and (key := self.key(node)):
                earlier = self.constant(node) or self.available.setdefault(key, node)
                if earlier is not node and not (isinstance(node, n.Apply) and node.written):
                    self.replacements[node] = earlier
            # The end of a loop's body comes before its start, and one warp's launch before the next one's.
            for each in (node, *self.tree.inside(node)) if isinstance(node, n.Loop | n.Launch) else (node,):
                self.suspensions += suspends(each)
                self.writes += _may_write(each)
            for inner in node.bodies():
                self.walk(inner)
            self.suspensions += suspends(node)
        while len(self.available) > outside:
            self.available.popitem()

    def constant(self, node: n.Value) -> n.Value | None:
        value = self.facts.of(node).constant if node.is_pure and node.width == 1 else None
        return None if value is None else n.Constant(node.dtype, value)

    def key(self, node: n.Value) -> Hashable:
        kind: Hashable
        if isinstance(node, n.Apply):
            kind = node.operation, repr(node.options)
        elif isinstance(node, n.Load) and not self.is_observed:
            kind = node.buffer.space, self.writes
        else:
            return None
        operands = [expression_key(self.replacements.get(each, each), depth=0) for each in node.operands()]
        # Equal values may have different facts, where a condition has narrowed the range of an operand.
        return kind, self.facts.of(node).offsets, self.suspensions, node.dtype, node.width, *operands


def _may_write(node: n.Node) -> bool:
    return isinstance(node, n.Fence) or (isinstance(node, n.Access) and node.effect is not n.Effect.READ)
