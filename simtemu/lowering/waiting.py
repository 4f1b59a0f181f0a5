"""Where a warp or a block must give way to others, and which values must outlive that."""

from __future__ import annotations

from bisect import bisect_right
from functools import cached_property

from simtemu.ir import nodes as n
from simtemu.lowering.structure import Structure


class Waiting:
    def __init__(self, structure: Structure) -> None:
        self.structure = structure
        program = structure.program
        self._written = program.written_parameters()
        polled = {node: self._polled(node) for node in program.nodes if isinstance(node, n.Loop)}
        self.polling = {loop for loop, reads in polled.items() if reads}
        """Loops that may be waiting for another thread's store."""
        self.spinning = {
            loop for loop in self.polling if any(self._stays(read, loop) for read in polled[loop])
        }
        """Those among them that read one place again and again."""
        self.turns: dict[n.Loop, int] = {}
        """Loops in which a warp gives way after so many iterations, though it could go on."""

        barriers = [node for node in program.nodes if isinstance(node, n.Barrier) and node.scope != "group"]
        ends = [structure.end(loop) for loop in self.polling]
        self._warp_stops = sorted([*(node.number for node in barriers), *ends])
        self._block_stops = sorted([*(node.number for node in barriers if node.scope == "grid"), *ends])
        self.blocks_wait = bool(self._block_stops)

    def add_turns(self, turns: dict[n.Loop, int]) -> None:
        self.turns = turns
        self._warp_stops = sorted([*self._warp_stops, *map(self.structure.end, turns)])

    def stops_within(self, node: n.Node) -> bool:
        """Whether the code that runs a construct, a warp or else the block, may be suspended inside it."""
        return self._stops(node, node.number, self.structure.end(node))

    def warps_stop_in(self, launch: n.Launch) -> bool:
        return _between(self._warp_stops, launch.number, self.structure.end(launch))

    def _stops(self, owner: n.Node, start: float, end: float) -> bool:
        if not self._warp_stops:
            return False
        return _between(
            self._warp_stops if self.structure.launch_of(owner) else self._block_stops, start, end
        )

    @cached_property
    def saved(self) -> set[n.Value]:
        """Values that are kept in a frame, because they are used after a stop."""
        if not self._warp_stops:
            return set()
        structure, saved = self.structure, set()
        for node in structure.program.nodes:
            for value in structure.uses(node) if node in structure.live else ():
                if value.number < 0 or value in saved:
                    continue
                # A use within a loop comes round again after all that the loop holds.
                end: float = node.number
                for outer in structure.ancestors(node):
                    if outer.number < value.number:
                        break
                    if isinstance(outer, n.Loop | n.Launch):
                        end = structure.end(outer)
                if self._stops(value, value.number, end):
                    saved.add(value)
        return saved

    def _polled(self, loop: n.Loop) -> list[n.Access]:
        """The reads that the loop's end depends on, of memory that someone else may write."""
        structure = self.structure
        if loop.counter and len(structure.exits(loop)) == 1:
            return []
        # A `continue` decides too, by skipping the `break` after it.
        pending: list[n.Node] = [node for node in structure.inside(loop) if isinstance(node, n.Leave)]
        deciding: set[n.Node] = set()
        while pending:
            node = pending.pop()
            if node in deciding or not structure.contains(loop, node):
                continue
            deciding.add(node)
            pending += structure.sets[node.variable] if isinstance(node, n.Get) else node.operands()
            if isinstance(node, n.Set | n.Leave):
                pending += [outer for outer in structure.ancestors(node) if isinstance(outer, n.If)]
        return [node for node in deciding if isinstance(node, n.Access) and self._may_change(node, loop)]

    def _may_change(self, read: n.Access, loop: n.Loop) -> bool:
        program = self.structure.program
        if read.buffer.space is not n.Space.GM:
            if self.structure.launch_of(loop):  # Other warps may write a tile.
                return read.buffer.space is n.Space.UB
            # Outer code has the core's memory to itself, but anything in the loop may be filling it from GM.
            return read.buffer.space in (n.Space.UB, n.Space.PRIVATE) and any(
                isinstance(node, n.Load | n.Atomic) and node.buffer.space is n.Space.GM
                for node in self.structure.inside(loop)
            )
        # Reading one place again and again makes sense only if it is written, perhaps under another name.
        return bool(program.parameters_behind(read.buffer) & self._written) or self._stays(read, loop)

    def _stays(self, read: n.Access, loop: n.Loop) -> bool:
        program = self.structure.program
        moving = (value for value in program.origins([read.offset]) if self.structure.contains(loop, value))
        return not any(
            value is loop.counter or getattr(value, "variable", None) in loop.variables for value in moving
        )


def _between(stops: list[float], start: float, end: float) -> bool:
    index = bisect_right(stops, start)
    return index < len(stops) and stops[index] <= end
