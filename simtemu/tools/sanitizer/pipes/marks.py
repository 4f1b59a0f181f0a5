"""Emits the fast path of a tile's accesses within a register or SIMT call.

A call is one piece of work, so the order of its accesses does not matter to other pipes. Once a site's first
access has found that no unfinished work touches its tile, the later ones only mark their bytes in a map,
which is recorded when the call ends. Each site also keeps the range of its bytes, and an access that comes
within a store's range takes the exact path, to look for a missing `mem_bar`.
"""

from __future__ import annotations

from simtemu.codegen.code import Pointer
from simtemu.codegen.lanes import Lanes, where
from simtemu.ir import nodes as n
from simtemu.ir.types import BOOL, INT64, UINT64, WARP_SIZE, DType, integer
from simtemu.lowering.events import Place
from simtemu.passes.analyses.facts import CONSECUTIVE
from simtemu.tools.sanitizer.pipes.layout import Footprint, Marks
from simtemu.tools.sanitizer.pipes.plan import AccessSite, PipePlan


class Marker:
    """One access, at one event."""

    def __init__(
        self, place: Place, scratch: Pointer, plan: PipePlan, site: AccessSite, lanes: Lanes
    ) -> None:
        node = site.node
        assert isinstance(node, n.Load | n.Store | n.Atomic)
        self.place, self.scratch, self.plan, self.site, self.lanes = place, scratch, plan, site, lanes
        self.marks, self.size = self._marks_of(site), node.buffer.dtype.size
        self.base, self.offset = place.lanes(node.buffer.address), node.offset
        self.enabled: Lanes | None = None
        self.first: Lanes | None = None
        """The first element of a run of `width`. None if the lanes are scattered."""
        affine = place.affine(node.offset)
        if not place.launch:
            self.first = place.lanes(node.offset)
            self.width = node.value.width if isinstance(node, n.Store) else node.width
            if isinstance(node, n.Store) and node.enabled:
                self.enabled = place.lanes(node.enabled).broadcast(self.width)
        elif affine and affine[1] == CONSECUTIVE:
            self.first, self.width, self.enabled = affine[0].to(INT64), WARP_SIZE, lanes.view(BOOL)
        elif affine and not any(affine[1]):
            self.first, self.width = affine[0].to(INT64), 1

        self.start, self.end = self.base, self.base + self.marks.limit
        if self.first is not None:
            self.start = self.base + self.first * self.size
            is_exact = self.enabled is not None and site in plan.stores
            self.end = self.start + (self._reach() if is_exact else self.width) * self.size

    def _marks_of(self, site: AccessSite) -> Marks:
        return Marks.of(self.scratch + Footprint.SIZE + self.plan.marking[site].number * Marks.SIZE)

    def _reach(self) -> Lanes:
        """One more than the highest enabled lane."""
        assert self.enabled is not None
        word = integer(min(self.width, 64))
        words, reach = self.enabled.view(word), self.base.like(0)
        for index in range(words.width):
            bits = words[index] if words.width > 1 else words
            top = (index + 1) * word.bits - bits.intrinsic("ctlz", flags=[False]).to(INT64)
            reach = where(bits != 0, top, reach)
        return reach

    def meets_a_store(self) -> Lanes:
        met = self.place.code.lanes(False, BOOL)
        for store in map(self._marks_of, self.plan.after_stores.get(self.site, ())):
            met |= (self.start < store.high) & (self.end > store.low)
        return met

    def extend_range(self) -> None:
        marks = self.marks
        marks.low = where(marks.high == 0, self.start, marks.low.min(self.start))
        marks.high = marks.high.max(self.end)

    def is_armed(self) -> Lanes:
        # A checker that has given up leaves the limit of another call's site here.
        limit = self.marks.limit.min(self.plan.marking[self.site].map_size)
        fits = (self.start - self.base).to(UINT64) < limit.to(UINT64)
        return fits & (self.marks.base == self.base) & (self.lanes != 0)

    def mark(self) -> None:
        code, element = self.place.code, integer(8 * self.size)
        tile_map, ones = self.scratch + self.plan.marking[self.site].map, code.lanes(-1, element)
        if self.first is None:
            offsets = Footprint.of(self.scratch)[Footprint.offsets]
            offsets.store(self.place.lanes(self.offset).broadcast(WARP_SIZE))
            code.call_outlined(_mark_each, None, tile_map, offsets, self.lanes, element=element)
            return
        run = tile_map.element(self.first, element)
        if self.enabled is None:
            run.store(ones.broadcast(self.width))
        else:
            run.store(where(self.enabled, ones, run.load(element, self.width)))


def _mark_each(tile_map: Pointer, offsets: Pointer, lanes: Lanes, element: DType) -> None:
    with tile_map.code.each_bit(lanes) as lane:
        tile_map.element(offsets.element(lane, INT64).load(INT64), element).store(
            lanes.code.lanes(-1, element)
        )
