"""Where a warp or a block may be suspended, and which values are live across that."""

from __future__ import annotations

from bisect import bisect_right
from functools import cached_property

from simtemu.ir import nodes as n
from simtemu.ir.program import Program, analysis
from simtemu.ir.spaces import Owner
from simtemu.passes.analyses.structure import structure


def suspends(node: n.Node) -> bool:
    """Whether a warp may be suspended at a node, or for a loop at its back edge."""
    if isinstance(node, n.Loop):
        return node.polls or node.turn > 0
    return (isinstance(node, n.Barrier) and node.scope != "group") or _waits_for_cores(node)


def _waits_for_cores(node: n.Node) -> bool:
    return isinstance(node, n.GiveWay) or (isinstance(node, n.Signal) and node.action == "wait")


def _waits_for_blocks(node: n.Node) -> bool:
    if isinstance(node, n.GridSignal):
        return node.action == "wait"
    return (isinstance(node, n.Loop) and node.polls) or (isinstance(node, n.Barrier) and node.scope == "grid")


class Suspension:
    """A position is a node's number. The end of a construct lies half a step after its last node."""

    def __init__(self, program: Program) -> None:
        self._nodes, self._tree = program.nodes, structure(program)
        points = [node for node in program.nodes if suspends(node)]
        self._of_warps = sorted(map(self._end, points))
        self._of_blocks = sorted(
            self._end(node) for node in points if _waits_for_blocks(node) or _waits_for_cores(node)
        )
        self.blocks_wait = any(map(_waits_for_blocks, points))

    def within(self, node: n.Node) -> bool:
        """Whether the code that runs a construct, a warp or else the block, may be suspended inside it."""
        return self._between(node, node.number, self._end(node))

    def keeps_variables(self, node: n.Construct, is_divergent: bool) -> bool:
        """Whether a construct's variables must be kept in a frame.

        In SIMT code a `Set` stands just before a jump, and its `Get` just after. So only a back edge that
        suspends can come between them, or else the code of other lanes.
        """
        if is_divergent or not self._tree.launch_of(node):
            return self.within(node)
        return suspends(node)

    def of_warps_in(self, launch: n.Launch) -> bool:
        return _any_between(self._of_warps, launch.number, self._end(launch))

    @cached_property
    def live_across(self) -> set[n.Value]:
        """The values that are used after a suspension, and so must be kept in a frame."""
        live: set[n.Value] = set()
        for node in self._nodes if self._of_warps else ():
            for value in node.operands():
                if value.number < 0 or value in live:
                    continue
                # A use within a loop, or within a launch, comes round again after all that is in there.
                end: float = self._end(node) if isinstance(node, n.Signal) else node.number
                for outer in self._tree.ancestors(node):
                    if outer.number < value.number:
                        break
                    if isinstance(outer, n.Loop | n.Launch):
                        end = self._end(outer)
                if self._between(value, value.number, end):
                    live.add(value)
        return live

    def _end(self, node: n.Node) -> float:
        return self._tree.last(node) + 0.5

    def _between(self, owner: n.Node, start: float, end: float) -> bool:
        if not self._of_warps:
            return False
        return _any_between(self._of_warps if self._tree.launch_of(owner) else self._of_blocks, start, end)


def _any_between(positions: list[float], start: float, end: float) -> bool:
    index = bisect_right(positions, start)
    return index < len(positions) and positions[index] <= end


@analysis
def suspension(program: Program) -> Suspension:
    """This analysis reads the marks on loops, so it is valid only after the passes that set them."""
    return Suspension(program)


@analysis
def blocks_communicate(program: Program) -> bool:
    """Whether a block may act on another's store while both run: it polls, or uses an atomic's result."""
    used = structure(program).used
    return any(loop.polls for loop in program.all_of(n.Loop)) or any(
        node.buffer.space.owner is Owner.DEVICE and node in used for node in program.all_of(n.Atomic)
    )
