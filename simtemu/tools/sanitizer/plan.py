"""What to check in a program. Both the emitted code and the host's reading of the notes follow from it."""

from __future__ import annotations

from collections import defaultdict
from weakref import WeakKeyDictionary

from simtemu.ir import nodes as n
from simtemu.ir.types import WARP_SIZE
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
        self.threads = -(-max((each.threads for each in launches), default=1) // WARP_SIZE) * WARP_SIZE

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
        self.ticking = self._statements_with_watched_accesses(nodes)
        self.bulk_reads = self._grouped([each for each in in_ub if _is_bulk_read(each)])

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

    def _statements_with_watched_accesses(self, nodes: list[n.Node]) -> set[n.Node | None]:
        found: set[n.Node | None] = set()
        statement = None
        for node in nodes:
            if isinstance(node, n.Statement):
                statement = node
            elif node in self.watched:
                found.add(statement)
        return found

    @staticmethod
    def _grouped(reads: list[n.Access]) -> dict[n.Access, int]:
        """Numbers the reads that are judged together: a tile's register loads, or one operation's loads."""
        numbers: dict[object, int] = {}
        groups = {}
        for read in reads:
            key = read.buffer.name if width_of(read) > 1 else (read.buffer.name, read.at)
            groups[read] = numbers.setdefault(key, len(numbers))
        return groups


def _is_bulk_read(access: n.Access) -> bool:
    return isinstance(access, n.Load) and not access.indices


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
