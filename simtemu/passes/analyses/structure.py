"""An index of a program's tree: what contains what, and what feeds what."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property

from simtemu.ir import nodes as n
from simtemu.ir.program import Program, analysis


class Structure:
    def __init__(self, program: Program) -> None:
        self._nodes = program.nodes
        self.parent: dict[n.Node, n.Node] = {}
        self.sets: dict[n.Variable, list[n.Set]] = {}
        self._last: dict[n.Node, int] = {}
        """For a construct, the number of the last node inside it."""
        self._farthest_exit: dict[n.Node, int] = {}
        """For a construct or a jump, the number of the outermost scope that a lane may leave from there."""
        for node in reversed(program.nodes):
            if isinstance(node, n.Set):
                self.sets.setdefault(node.variable, []).append(node)
            elif isinstance(node, n.Leave):
                self._farthest_exit[node] = node.scope.number
            elif children := [child for body in node.bodies() for child in body]:
                self.parent.update(dict.fromkeys(children, node))
                self._last[node] = self.last(children[-1])
                self._farthest_exit[node] = min(
                    self._farthest_exit.get(each, node.number) for each in children
                )

    @cached_property
    def used(self) -> set[n.Node]:
        """The values that some node takes as an operand."""
        return {value for node in self._nodes for value in node.operands()}

    def last(self, node: n.Node) -> int:
        return self._last.get(node, node.number)

    def size(self, node: n.Node) -> int:
        return self.last(node) - node.number

    def inside(self, node: n.Node) -> list[n.Node]:
        return self._nodes[node.number + 1 : self.last(node) + 1]

    def contains(self, outer: n.Node, node: n.Node) -> bool:
        return outer.number < node.number <= self.last(outer)

    def ancestors(self, node: n.Node) -> Iterator[n.Node]:
        while node in self.parent:
            node = self.parent[node]
            yield node

    def launch_of(self, node: n.Node) -> n.Launch | None:
        return next((each for each in self.ancestors(node) if isinstance(each, n.Launch)), None)

    def loop_of(self, node: n.Node) -> n.Loop | None:
        return next((each for each in self.ancestors(node) if isinstance(each, n.Loop)), None)

    def lane_loop_of(self, node: n.Node) -> n.Scope | None:
        return next(
            (each for each in self.ancestors(node) if isinstance(each, n.Scope) and each.by_lane), None
        )

    def escapes(self, node: n.Node) -> bool:
        """Whether some lane may jump out of a construct."""
        return self._farthest_exit.get(node, node.number) < node.number

    def exits(self, loop: n.Loop) -> list[n.Leave]:
        """The jumps that end a loop."""
        return [
            node
            for node in self.inside(loop)
            if isinstance(node, n.Leave) and node.scope.number < loop.number
        ]

    def inputs_of(self, value: n.Value) -> Iterable[n.Value]:
        """What a value is made from, looking through variables."""
        if isinstance(value, n.Get):
            return [each.value for each in self.sets.get(value.variable, ())]
        return value.operands()

    def origins(self, value: n.Value, through_memory: bool = True) -> set[n.Value]:
        """A value, and all that it is computed from. For a loaded one that may include its address."""
        found, pending = set(), [value]
        while pending:
            if (each := pending.pop()) not in found:
                found.add(each)
                if through_memory or not isinstance(each, n.Access):
                    pending.extend(self.inputs_of(each))
        return found


@analysis
def structure(program: Program) -> Structure:
    return Structure(program)
