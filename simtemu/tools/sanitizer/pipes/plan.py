"""What the pipe checker looks at in a program. Both the emitted code and the host's work follow from it."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.enums import PipeType
from simtemu.ir.program import Program, analysis
from simtemu.passes.analyses.addresses import byte_range, parameters_behind
from simtemu.passes.analyses.structure import structure
from simtemu.passes.analyses.uniformity import uniformity
from simtemu.tools.sanitizer.pipes.layout import (
    MAP_MARGIN,
    PIPES,
    SCALAR_CACHE,
    SERIAL_PIPES,
    SIMT_CACHE,
    Footprint,
    Marks,
)

CUBE_PIPES = (PipeType.MTE1, PipeType.M, PipeType.FIX)
_MOST_COMPARISONS, _MOST_MAP_BYTES = 256, 4 << 20


class Usage(NamedTuple):
    """All that decides whether two accesses to the same bytes need ordering."""

    effect: n.Effect
    pipe: PipeType
    cache: int
    # For a thread's read of GM: whether it may come before, and after, a point at which cores meet.
    is_early: bool = False
    is_late: bool = False

    def conflicts_with(self, other: Usage) -> bool:
        is_serial = self.pipe is other.pipe and self.pipe in PIPES[:SERIAL_PIPES]
        return not is_serial and (self.effect is n.Effect.WRITE or self.effect is not other.effect)


@dataclass(frozen=True, eq=False)
class AccessSite:
    node: n.Node
    """An `Access`, or for a `tmp` its operation."""
    buffer: n.Buffer
    use: Usage
    operation: n.TileOperation | n.Call | None
    """What is queued on the pipe. None in scalar code."""

    @property
    def is_register(self) -> bool:
        return isinstance(self.operation, n.RegisterCall) and not self.buffer.shape


class Marking(NamedTuple):
    """A site's place among the `Marks` of its call, and where its map is in the scratch bytes."""

    number: int
    map: int
    map_size: int


class PipePlan:
    def __init__(self, program: Program) -> None:
        self.program = program
        barriers = [node for node in program.all_of(n.Barrier) if node.scope == "grid"]
        has_fences = any(node.scope == "grid" for node in program.all_of(n.Fence))
        self.threads_order_cores = has_fences or any(map(structure(program).launch_of, barriers))
        self.acquires = {
            *(node for node in program.all_of(n.Atomic) if has_fences and node.buffer.space is spaces.GM),
            *(node for node in program.all_of(n.GridSignal) if node.action == "wait"),
        }
        """The nodes besides barriers that may order another block's work before what follows them."""
        meetings = [node.number for node in (*self.acquires, *barriers, *program.all_of(n.CoreSignal))]

        found = list(_access_sites(program, meetings))
        in_gm = [site for site in found if site.buffer.space is spaces.GM]
        self._bytes = {site: _bytes_of(program, site) for site in found if site.buffer.space.is_on_chip}
        self.with_rivals = set(self._with_rivals_on_chip())
        """On chip, the accesses that another pipe may conflict with. In GM, that depends on the arguments."""
        self.after_stores = self._earlier_stores()
        """For a register access, the stores of its call that may have written its bytes earlier."""
        self.stores = {store for stores in self.after_stores.values() for store in stores}
        uses = {site.use for site in in_gm}
        self.parameters = {
            site: parameters_behind(program, site.buffer)
            for site in in_gm
            if self.caches_for(uses) or any(map(site.use.conflicts_with, uses))
        }
        """For an access to GM that may need a check, the parameters whose memory it may touch."""

        checked = {*self.with_rivals, *self.after_stores, *self.stores, *self.parameters}
        self.accesses = [site for site in found if site in checked]
        self.calls = [node for node in program.nodes if isinstance(node, n.Sync | n.Signal)] + barriers
        self.sites: list[AccessSite | n.Node] = [*self.accesses, *self.calls]
        self.number_of = {site: number for number, site in enumerate(self.sites)}
        self.at_node: dict[n.Node, list[AccessSite]] = {}
        for site in self.accesses:
            self.at_node.setdefault(site.node, []).append(site)
        self.marking: dict[AccessSite, Marking] = {}
        self.mark_counts: dict[n.Node, int] = {}
        self.scratch_size = Footprint.SIZE
        self._lay_out_marks()
        self.is_idle = not self.accesses and all(
            isinstance(node, n.Barrier) and not self.lacks_cube(node) for node in self.calls
        )

    def caches_for(self, uses: Collection[Usage]) -> int:
        """The caches that could go stale in memory that is used so, in a kernel that has no race."""
        writers = {use.cache for use in uses if use.effect is not n.Effect.READ}
        has_scalars = any(use.cache == SCALAR_CACHE for use in uses) and bool(writers)
        reads = [use for use in uses if use.cache == SIMT_CACHE and use.effect is n.Effect.READ]
        # Another core's threads can come between two reads only where the cores meet.
        spans_meeting = any(use.is_early for use in reads) and any(use.is_late for use in reads)
        has_threads = bool(reads and (writers if spans_meeting else writers - {SIMT_CACHE}))
        return SCALAR_CACHE * has_scalars | SIMT_CACHE * has_threads

    def lacks_cube(self, node: n.Node) -> bool:
        """Whether a call of a vector-only kernel involves a cube core."""
        if self.program.count_cores("cube"):
            return False
        if isinstance(node, n.Barrier):
            return node.among == "all"
        return any(pipe in CUBE_PIPES for pipe in pipes_of(node))

    def _with_rivals_on_chip(self) -> Iterator[AccessSite]:
        groups: dict[tuple[spaces.Space, range, Usage], list[AccessSite]] = {}
        for site, span in self._bytes.items():
            groups.setdefault((site.buffer.space, span, site.use), []).append(site)
        for (space, span, use), sites in groups.items():
            if any(s is space and _overlap(span, b) and use.conflicts_with(u) for s, b, u in groups):
                yield from sites

    def _earlier_stores(self) -> dict[AccessSite, list[AccessSite]]:
        tree, earlier = structure(self.program), dict[AccessSite, list[AccessSite]]()
        calls: dict[n.Node | None, list[AccessSite]] = {}
        for site in self._bytes:
            if site.is_register:
                calls.setdefault(site.operation, []).append(site)
        for call, sites in calls.items():
            assert call
            looped = {
                site for site in sites if (loop := tree.loop_of(site.node)) and tree.contains(call, loop)
            }
            for store in (site for site in sites if site.use.effect is n.Effect.WRITE):
                for site in sites:
                    may_follow = site.node.number > store.node.number or {site, store} <= looped
                    if may_follow and _overlap(self._bytes[site], self._bytes[store]):
                        earlier.setdefault(site, []).append(store)
        return earlier

    def _lay_out_marks(self) -> None:
        """Calls do not overlap, so they share the bytes. The largest calls keep to the exact path."""
        calls: dict[n.Call, list[AccessSite]] = {}
        for site in self.accesses:
            if isinstance(site.operation, n.Call) and site in self._bytes:
                calls.setdefault(site.operation, []).append(site)
        first_map = Footprint.SIZE + max(map(len, calls.values()), default=0) * Marks.SIZE
        for call, sites in calls.items():
            comparisons = sum(len(self.after_stores.get(site, ())) for site in sites)
            sizes = [len(self._bytes[site]) for site in sites]
            if comparisons <= _MOST_COMPARISONS and sum(sizes) <= _MOST_MAP_BYTES:
                self.mark_counts[call], end = len(sites), first_map
                for number, (site, size) in enumerate(zip(sites, sizes, strict=True)):
                    self.marking[site] = Marking(number, end, size)
                    end += size + MAP_MARGIN
                self.scratch_size = max(self.scratch_size, end)

    def is_one_instruction(self, site: AccessSite) -> bool:
        """A scatter is a loop over its lanes, and a generated loop has no `Statement` mark."""
        tree = structure(self.program)
        if not (site.is_register and (loop := tree.loop_of(site.node))):
            return isinstance(site.operation, n.TileOperation)
        return not any(isinstance(node, n.Statement) for node in tree.inside(loop))


def pipes_of(node: n.Node) -> tuple[PipeType, ...]:
    if isinstance(node, n.Flag):
        return node.source, node.target
    return (node.pipe,) if isinstance(node, n.Mutex | n.PipeBarrier | n.Signal) else ()


def _access_sites(program: Program, meetings: list[int]) -> Iterator[AccessSite]:
    tree = structure(program)
    for node in program.nodes:
        if isinstance(node, n.TileOperation):
            yield from (
                AccessSite(node, tmp, Usage(n.Effect.WRITE, node.pipe, 0), node) for tmp in node.scratch
            )
        elif isinstance(node, n.Access) and node.buffer.space.is_hardware:
            around = (each for each in tree.ancestors(node) if isinstance(each, n.TileOperation | n.Call))
            if operation := next(around, None):
                pipe, cache = operation.pipe, SIMT_CACHE * isinstance(operation, n.Launch)
            elif node.buffer.shape:
                pipe, cache = PipeType.S, SCALAR_CACHE
            else:  # `dump_data`, which drains every pipe.
                continue
            use = Usage(node.effect, pipe, cache * (node.buffer.space is spaces.GM))
            if meetings and use.cache == SIMT_CACHE and use.effect is n.Effect.READ:
                whole = [node, *(each for each in tree.ancestors(node) if isinstance(each, n.Loop))][-1]
                use = use._replace(
                    is_early=whole.number < max(meetings), is_late=tree.last(whole) >= min(meetings)
                )
            yield AccessSite(node, node.buffer, use, operation)


def _bytes_of(program: Program, site: AccessSite) -> range:
    span = byte_range(program, site.buffer)
    if isinstance(site.node, n.Load) and site.node.tile_bytes:
        facts = uniformity(program)
        end = facts.of(site.buffer.address).lane_range.high + facts.of(site.node.tile_bytes).lane_range.high
        return range(span.start, min(span.stop, end))
    return span


def _overlap(one: range, other: range) -> bool:
    return one.start < other.stop and other.start < one.stop


@analysis
def pipe_plan(program: Program) -> PipePlan:
    return PipePlan(program)
