"""An index of a program's tree: what contains what, and what is needed at all."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from simtemu.ir import nodes as n


class Structure:
    def __init__(self, program: n.Program, observed: bool) -> None:
        self.program = program
        self.observed = observed
        self.parent: dict[n.Node, n.Node] = {}
        self.last: dict[n.Node, int] = {}
        self.sets: dict[n.Variable, list[n.Set]] = {}
        self.farthest_exit: dict[n.Node, int] = {}
        for node in reversed(program.nodes):
            children = [child for body in node.bodies() for child in body]
            self.parent.update(dict.fromkeys(children, node))
            self.last[node] = self.last[children[-1]] if children else node.number
            exits = [self.farthest_exit[child] for child in children]
            self.farthest_exit[node] = min(
                [node.scope.number if isinstance(node, n.Leave) else node.number, *exits]
            )
            if isinstance(node, n.Set):
                self.sets.setdefault(node.variable, []).append(node)
        self.needed = self._needed()
        self.live = set(program.nodes) if observed else self.needed
        """What is emitted. A tool sees the source as it is written, dead code too."""
        self.used: set[n.Node] = {value for node in self.live for value in node.operands()}

    def inside(self, node: n.Node) -> list[n.Node]:
        """The statements that are needed within a construct."""
        return [
            each for each in self.program.nodes[node.number + 1 : self.last[node] + 1] if each in self.live
        ]

    def end(self, node: n.Node) -> float:
        """A position after a construct's last statement, and before whatever follows."""
        return self.last[node] + 0.5

    def contains(self, outer: n.Node, node: n.Node) -> bool:
        return outer.number < node.number <= self.last[outer]

    def ancestors(self, node: n.Node) -> Iterator[n.Node]:
        while node in self.parent:
            node = self.parent[node]
            yield node

    def launch_of(self, node: n.Node) -> n.Launch | None:
        return next((each for each in self.ancestors(node) if isinstance(each, n.Launch)), None)

    def loop_of(self, node: n.Node) -> n.Loop | None:
        return next((each for each in self.ancestors(node) if isinstance(each, n.Loop)), None)

    def escapes(self, node: n.Node) -> bool:
        """Whether some lane may jump out of a construct."""
        return self.farthest_exit[node] < node.number

    def exits(self, loop: n.Loop) -> list[n.Leave]:
        """The jumps that end a loop."""
        return [
            node
            for node in self.inside(loop)
            if isinstance(node, n.Leave) and node.scope.number < loop.number
        ]

    def uses(self, node: n.Node) -> Iterable[n.Value]:
        if self.observed and isinstance(node, n.Access):
            return (*node.operands(), *node.indices, *node.buffer.shape)
        return node.operands()

    def _needed(self) -> set[n.Node]:
        pure = n.Apply | n.Collective | n.Get | n.Set | n.Mark
        live: set[n.Node] = set()
        pending = [node for node in self.program.nodes if not isinstance(node, pure)]
        while pending:
            if (node := pending.pop()) not in live:
                live.add(node)
                pending += self.sets[node.variable] if isinstance(node, n.Get) else node.operands()
        return live
