"""What to check in a program. Both the emitted code and the host's reading of the notes follow from it."""

from __future__ import annotations

from collections import defaultdict
from itertools import product
from typing import NamedTuple

from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.program import Program, analysis, expression_key, walk
from simtemu.ir.types import WARP_SIZE, warps_of
from simtemu.passes.analyses.addresses import alignment, byte_range, may_overlap, parameters_behind
from simtemu.passes.analyses.uniformity import uniformity
from simtemu.tools.sanitizer.layout import ATOMIC, LINE, READ, SITE_SHIFT, THREAD_BITS, WRITE
from simtemu.tools.sanitizer.phases import phases_of
from simtemu.tools.sanitizer.retry_loops import seeds_of_retry_loops

WIDEST_GRANULE = 8
_KINDS = {n.Effect.READ: READ, n.Effect.WRITE: WRITE, n.Effect.ATOMIC: ATOMIC}


def kind_of(access: n.Access) -> int:
    return _KINDS[access.effect]


def can_race(kinds: set[int]) -> bool:
    return WRITE in kinds or len(kinds) > 1


def width_of(access: n.Access) -> int:
    """The elements that one thread touches: more than 1 for a register."""
    value = access.value if isinstance(access, n.Store) else access
    return value.width if isinstance(value, n.Value) else 1


class SpaceUse(NamedTuple):
    """What the sanitizer keeps for one on-chip space."""

    granule: int
    lines: int
    """How many lines of granules, from the start of the space, need shadow memory."""


class SanitizerPlan:
    def __init__(self, program: Program) -> None:
        self.program, nodes = program, program.nodes
        launches = [node for node in nodes if isinstance(node, n.Launch)]
        accesses = [node for node in nodes if isinstance(node, n.Access)]
        self.in_simt = {node for launch in launches for node in walk(launch.body)}
        in_gm = [access for access in accesses if access.buffer.space is spaces.GM]
        on_chip = [access for access in accesses if access.buffer.space.is_on_chip]
        operations = [node for node in nodes if isinstance(node, n.Apply) and node.written]

        self.counters = {each.body[-1]: each.counter for each in program.all_of(n.Loop) if each.counter}
        """The counter that steps after each of these nodes."""

        polling = [loop for loop in program.all_of(n.Loop) if loop.polls]
        spinning = [loop for loop in polling if loop.spins and not loop.counter]
        is_checked = spinning and len(program.cores) == 1  # A launch with a cube never exceeds the chip.
        self.waits = {loop.body[-1]: loop for loop in polling if is_checked}
        """The loop that polls again after each of these nodes, if the program may wait for other blocks."""
        self.in_waits = {node for loop in self.waits.values() for node in walk(loop.body)}

        self.sites: list[n.Node] = [*in_gm, *on_chip, *operations, *spinning, *self.counters.values()]
        """The nodes that notes can name. Accesses come first, since an epoch has room only for them."""
        self.site_of = {node: site for site, node in enumerate(self.sites)}
        self.thread_shift = SITE_SHIFT + len(in_gm + on_chip).bit_length()
        self.time_shift = self.thread_shift + THREAD_BITS
        self.threads = warps_of(max((each.threads for each in launches), default=1)) * WARP_SIZE

        self.has_fences = any(isinstance(node, n.Fence) for node in nodes)
        has_groups = any(isinstance(node, n.Barrier) and node.scope == "group" for node in nodes)
        self.cores = program.cores
        self.has_siblings = len(self.cores) > 1
        self.kind_barriers = {
            node
            for node in program.all_of(n.Barrier)
            if node.scope == "grid" and program.count_cores(node.among) < len(self.cores)
        }
        """The grid barriers that only the cube cores, or only the vector cores, take part in."""
        self.has_flags = self.has_siblings or bool(program.all_of(n.GridSignal))
        self.has_clocks = self.has_fences or has_groups or self.has_flags

        self.parameters = {access: sorted(parameters_behind(program, access.buffer)) for access in in_gm}
        """For an access to GM, the parameters whose memory it may touch."""
        self.kinds: dict[int, set[int]] = defaultdict(set)
        self.granules: dict[int, int] = defaultdict(lambda: WIDEST_GRANULE)
        for access, parameters in self.parameters.items():
            granule = min(access.buffer.dtype.size, alignment(program, access.buffer.address))
            for parameter in parameters:
                self.kinds[parameter].add(kind_of(access))
                self.granules[parameter] = min(self.granules[parameter], granule)

        # Outer code runs before or after each SIMT function of its block, so it cannot race on chip.
        racy = [access for launch in launches for access in _racy_on_chip(program, launch)]
        self.on_chip = {space: _use_of(program, space, racy) for space in program.sizes if space.is_on_chip}

        self.seeds = seeds_of_retry_loops(program)
        self.watched = {*in_gm, *racy}
        """The accesses that the race detector checks."""
        self.deferrable = set() if self.has_clocks else _deferrable(racy)
        """The reads that may wait in the log of `instrumentation/deferral.py`."""
        statements = _statements(nodes)
        self.ticking = {statements[access] for access in self.watched}
        """The statements that advance their block's time."""

        stores = [each for each in in_gm if isinstance(each, n.Region) and each.effect is n.Effect.WRITE]
        self.largest_store = max((_most_bytes(program, region) for region in stores), default=0)
        """The most bytes that one transfer writes to GM."""


def _most_bytes(program: Program, region: n.Region) -> int:
    rows, columns = (max(uniformity(program).of(each).lane_range.high, 0) for each in region.extent)
    return min(rows * columns, max(space.size for space in spaces.TILE_SPACES.values())) * region.dtype.size


def _racy_on_chip(program: Program, launch: n.Launch) -> list[n.Access]:
    """The accesses on chip that may share a phase with a conflicting one, to a buffer that may overlap."""
    phases = {access: bits for access, bits in phases_of(launch).items() if access.buffer.space.is_on_chip}
    uses: dict[tuple[n.Buffer, int], int] = defaultdict(int)
    for access, bits in phases.items():
        uses[access.buffer, kind_of(access)] |= bits
    conflicts = dict.fromkeys(uses, 0)
    for (buffer, kind), (other, other_kind) in product(uses, repeat=2):
        if can_race({kind, other_kind}) and may_overlap(program, buffer, other):
            conflicts[buffer, kind] |= uses[other, other_kind]
    return [access for access, bits in phases.items() if bits & conflicts[access.buffer, kind_of(access)]]


def _deferrable(racy: list[n.Access]) -> set[n.Access]:
    """A read of an element that its own statement goes on to write would only be replayed at once."""
    written = {
        (each.at.line, each.buffer.name, expression_key(each.offset))
        for each in racy
        if kind_of(each) != READ
    }
    reads = [each for each in racy if kind_of(each) == READ and each.buffer.space is spaces.UB]
    return {
        each for each in reads if (each.at.line, each.buffer.name, expression_key(each.offset)) not in written
    }


def _use_of(program: Program, space: spaces.Space, racy: list[n.Access]) -> SpaceUse:
    buffers = {access.buffer for access in racy if access.buffer.space is space}
    granule = min((buffer.dtype.size for buffer in buffers), default=WIDEST_GRANULE)
    end = max((byte_range(program, buffer).stop for buffer in buffers), default=0)
    return SpaceUse(granule, -(-end // (granule * LINE)))


def _statements(nodes: list[n.Node]) -> dict[n.Access, n.Node | None]:
    """The statement that each access is written in, though a callee's statements may come between."""
    latest: dict[tuple[str, int], n.Node] = {}
    statements = {}
    for node in nodes:
        if isinstance(node, n.Statement):
            latest[node.at.filename, node.at.line] = node
        elif isinstance(node, n.Access):
            places = ((node.at.filename, line) for line in range(node.at.line, 0, -1))
            statements[node] = next((latest[place] for place in places if place in latest), None)
    return statements


@analysis
def plan_of(program: Program) -> SanitizerPlan:
    return SanitizerPlan(program)
