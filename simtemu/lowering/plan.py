"""All that is decided about a program before any code is emitted."""

from __future__ import annotations

from functools import cached_property
from itertools import takewhile

from simtemu.ir import nodes as n
from simtemu.lowering import stride_loops, tallies
from simtemu.lowering.analysis import Analysis
from simtemu.lowering.lane_loops import LaneLoops
from simtemu.lowering.structure import Structure
from simtemu.lowering.waiting import Waiting

_MOST_SPECULATED = 24
_DEAR = ("floor_divide", "modulo", "divide", "remainder")
_SHORT_LOOP = 1 << 16


class Plan:
    def __init__(
        self, program: n.Program, observed: bool, arguments_overlap: bool, optimize: bool = True
    ) -> None:
        self.optimize = optimize and not observed
        self.program = program
        self.structure = Structure(program, observed)
        self.waiting = Waiting(self.structure)
        self.analysis = Analysis(self.structure, {})
        self.waiting.add_turns(stride_loops.find(self.analysis, self.waiting))
        self.apart: set[tuple[int, int]] = set()
        """Pairs of parameters whose memory is taken not to overlap. The host checks it at each launch."""
        self.tallies: dict[n.Value, n.Buffer] = {}
        if not self.optimize:
            return
        if not arguments_overlap:
            self.tallies, self.apart = tallies.find(self.structure)
        loops = LaneLoops(self.analysis, self.waiting, arguments_overlap)
        if loops.chosen:
            self.analysis = Analysis(self.structure, loops.chosen)
            self.apart |= loops.apart

    def is_select(self, node: n.If) -> bool:
        """Whether computing both arms in every lane is cheaper than finding out which are needed.

        That is legal if the arms touch no memory and no other lane, since every operation is total.
        """
        if not self.optimize or self.structure.last[node] - node.number > 8 * _MOST_SPECULATED:
            return False
        inside = self.structure.inside(node)
        if not all(isinstance(each, n.Apply | n.Get | n.Set | n.If) for each in inside):
            return False
        return sum(_cost(each) for each in inside if isinstance(each, n.Apply)) <= _MOST_SPECULATED

    @cached_property
    def from_data(self) -> set[n.Value]:
        """Values that depend on what lanes load from different places, as far as one walk can tell."""
        found: set[n.Value] = set()
        for node in self.program.nodes:
            if (
                not isinstance(node, n.Value)
                or node not in self.structure.live
                or self.analysis.values[node].offsets
            ):
                continue
            if isinstance(node, n.Access) or not found.isdisjoint(self.program.inputs_of(node)):
                found.add(node)
        return found

    def may_run_long(self, loop: n.Loop) -> bool:
        """Whether a loop must look out for a timeout or a signal."""
        if loop.counter is None or any(isinstance(node, n.Loop) for node in self.structure.inside(loop)):
            return True
        launch = self.structure.launch_of(loop)
        start, stop, step = (self.analysis.of(each, launch).each for each in loop.counter.operands())
        if step.low < 1 or (stop.high - start.low) // step.low <= _SHORT_LOOP:
            return step.low < 1
        # A loop that moves through a buffer at every step ends with that buffer, if not before.
        for node in takewhile(lambda each: not isinstance(each, n.Scope), loop.body):
            if isinstance(node, n.Access) and not getattr(node, "needed", None):
                pace = self.analysis.pace(node.offset, loop.counter)
                if pace and abs(pace) * step.high < 1 << 31:
                    return False
        return True


def _cost(node: n.Apply) -> int:
    module, name = node.routine.split(".")
    if module not in ("arithmetic", "casts"):
        return _MOST_SPECULATED
    divisor = node.inputs[-1]
    is_shift = (
        isinstance(divisor, n.Constant) and node.dtype.is_integer and int(divisor.value).bit_count() == 1
    )
    return 8 if name in _DEAR and not is_shift else 1
