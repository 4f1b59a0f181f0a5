"""What to check in a program. Both the emitted code and the host's reading of the notes follow from it."""

from __future__ import annotations

from collections import defaultdict
from weakref import WeakKeyDictionary

from simtemu.ir import nodes as n
from simtemu.ir.types import WARP_SIZE, warps_of
from simtemu.tools.sanitizer.layout import ATOMIC, KIND_BITS, READ, THREAD_BITS, WRITE

WIDEST_GRANULE = 8
_plans: WeakKeyDictionary[n.Program, Plan] = WeakKeyDictionary()


def plan_of(program: n.Program) -> Plan:
    if program not in _plans:
        _plans[program] = Plan(program)
    return _plans[program]


def kind_of(access: n.Access) -> int:
    return READ if isinstance(access, n.Load) else WRITE if isinstance(access, n.Store) else ATOMIC


def can_race(kinds: set[int]) -> bool:
    return WRITE in kinds or len(kinds) > 1


def width_of(access: n.Access) -> int:
    """The elements that one thread touches: more than 1 for a register."""
    value = access.value if isinstance(access, n.Store) else access
    return value.width if isinstance(value, n.Value) else 1


def is_for_register(access: n.Access) -> bool:
    """A vector function sees a tile as an address, with no shape."""
    return not access.buffer.shape


class Plan:
    def __init__(self, program: n.Program) -> None:
        nodes = program.nodes
        launches = [node for node in nodes if isinstance(node, n.Launch)]
        accesses = [node for node in nodes if isinstance(node, n.Access)]
        in_gm = [access for access in accesses if access.buffer.space is n.Space.GM]
        in_ub = [access for access in accesses if access.buffer.space is n.Space.UB]
        operations = [node for node in nodes if isinstance(node, n.Apply) and node.written]

        self.sites: list[n.Node] = [*in_gm, *in_ub, *operations]
        """The nodes that notes can name. Accesses come first, since a stamp has room only for them."""
        self.site_of = {node: site for site, node in enumerate(self.sites)}
        self.thread_shift = KIND_BITS + len(in_gm + in_ub).bit_length()
        self.time_shift = self.thread_shift + THREAD_BITS
        self.in_simt = {node for launch in launches for node in n.walk(launch.body)}
        self.threads = warps_of(max((each.threads for each in launches), default=1)) * WARP_SIZE

        self.has_fences = any(isinstance(node, n.Fence) for node in nodes)
        has_groups = any(isinstance(node, n.Barrier) and node.scope == "group" for node in nodes)
        self.has_clocks = self.has_fences or has_groups

        self.parameters = {access: sorted(program.parameters_behind(access.buffer)) for access in in_gm}
        """For an access to GM, the parameters whose memory it may touch."""
        self.kinds: dict[int, set[int]] = defaultdict(set)
        self.granules: dict[int, int] = defaultdict(lambda: WIDEST_GRANULE)
        for access, parameters in self.parameters.items():
            granule = min(access.buffer.dtype.size, _alignment(access.buffer.address))
            for parameter in parameters:
                self.kinds[parameter].add(kind_of(access))
                self.granules[parameter] = min(self.granules[parameter], granule)

        self.ub_size = program.sizes.get(n.Space.UB, 0)
        # Outer code runs before or after each SIMT function of its block, so it cannot race in UB.
        self.contested = [access for launch in launches for access in self._contested_in(launch)]
        """The accesses to UB that could be part of a race."""
        self.ub_granule = min((each.buffer.dtype.size for each in self.contested), default=WIDEST_GRANULE)
        self.ub_watched = max((self._span(access.buffer).stop for access in self.contested), default=0)
        """The bytes of UB, from its start, that need a shadow."""

        self.watched = {*in_gm, *self.contested}
        statements = _statements(nodes)
        self.ticking = {statements[access] for access in self.watched}

        self.bulk_reads: dict[n.Access, int] = {}
        """Loads of UB that are judged as a group, with its number."""
        self.groups: dict[tuple[n.Node | None, str], int] = {}
        """A group is what one statement reads of a tile, or with no statement, what registers read of it."""
        in_bulk = _in_transfers_and_tile_operations(nodes)
        for access in in_ub:
            if isinstance(access, n.Load) and (is_for_register(access) or access in in_bulk):
                group = None if is_for_register(access) else statements[access], access.buffer.name
                self.bulk_reads[access] = self.groups.setdefault(group, len(self.groups))

    def _span(self, buffer: n.Buffer) -> range:
        """The bytes of UB that a buffer may cover."""
        if isinstance(buffer.address, n.Constant) and isinstance(buffer.size, n.Constant):
            start = int(buffer.address.value)
            return range(start, start + int(buffer.size.value) * buffer.dtype.size)
        return range(self.ub_size)

    def _contested_in(self, launch: n.Launch) -> list[n.Access]:
        spans = {
            node: self._span(node.buffer)
            for node in n.walk(launch.body)
            if isinstance(node, n.Access) and node.buffer.space is n.Space.UB
        }
        uses = {(span, kind_of(access)) for access, span in spans.items()}
        return [
            access
            for access, span in spans.items()
            if can_race({kind for other, kind in uses if other.start < span.stop and span.start < other.stop})
        ]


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


def _in_transfers_and_tile_operations(nodes: list[n.Node]) -> set[n.Node]:
    """Theirs are the loops that hold no statement of the author's."""
    loops = (node for node in nodes if isinstance(node, n.Loop))
    unwritten = (
        loop for loop in loops if not any(isinstance(each, n.Statement) for each in n.walk(loop.body))
    )
    return {node for loop in unwritten for node in n.walk(loop.body)}


def _alignment(address: n.Value) -> int:
    """A power of two that divides a number, or an address's distance from the start of its argument."""
    if isinstance(address, n.Argument) and address.parameter is not None:
        return WIDEST_GRANULE
    if isinstance(address, n.Constant):
        bits = int(address.value) | WIDEST_GRANULE
        return bits & -bits
    if isinstance(address, n.Apply) and address.routine == "arithmetic.add":
        return min(map(_alignment, address.inputs))
    if isinstance(address, n.Apply) and address.routine == "arithmetic.multiply":
        return max(map(_alignment, address.inputs))
    return 1
