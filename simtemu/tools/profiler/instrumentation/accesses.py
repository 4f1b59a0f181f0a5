"""What one access of a warp costs: sectors of global memory, passes over UB's banks, contended atomics.

Most accesses have a constant distance between lanes. A full warp's cost then depends only on how lane 0 is
aligned, and comes from a table. All other accesses are measured lane by lane.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache

from simtemu.codegen.code import Code
from simtemu.codegen.lanes import Lanes, where
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.types import ALL_LANES, INT32, INT64, UINT8, UINT32, WARP_SIZE
from simtemu.lowering.events import Place
from simtemu.numerics.warp import count_bits

SECTOR_BYTES = 128
WORD_BYTES = 8
SUBBANKS = 32
"""Consecutive words of UB go to consecutive subbanks. In one pass, each subbank serves one word."""

_Rule = Callable[[set[int]], int]


def costs(place: Place, node: n.Access, done: Lanes) -> Iterator[tuple[str, Lanes]]:
    """Emits the measuring. Gives each counter that the access can add to, and the amount."""
    access = _AccessCosts(place, node, done)
    size = node.buffer.dtype.size
    if node.buffer.space is spaces.GM or isinstance(node, n.Atomic):
        sectors = access.sectors() if node.buffer.space is spaces.GM else None
        elements = access.elements(sectors)
        if sectors is not None:
            yield "gm_transactions", sectors
            yield "gm_bytes", elements * size
        if isinstance(node, n.Atomic):
            yield "atomic_conflicts", count_bits(done) - elements
    elif access.may_conflict():
        yield "bank_conflicts", access.passes().max(1) - 1


class _AccessCosts:
    """Addresses count from the start of UB, or of a tensor, which is taken to begin a sector."""

    def __init__(self, place: Place, node: n.Access, done: Lanes) -> None:
        self.code, self.done, self.size = place.code, done, node.buffer.dtype.size
        # Lanes that took part are in range, so 32 bits hold the addresses of all but a huge tensor.
        small = INT32.holds(place.bounds(node.buffer.size)[1] * self.size) or node.buffer.space.is_on_chip
        dtype = INT32 if small else INT64
        affine = place.affine(node.offset)
        offset = affine[0].to(dtype) if affine else place.lanes(node.offset, dtype)
        self.start = offset * self.size
        if node.buffer.space.is_on_chip:
            self.start += place.lanes(node.buffer.address, dtype)
        steps = affine[1] if affine else (0,) * WARP_SIZE
        self.distances = tuple(step * self.size for step in steps) if self.start.width == 1 else None
        self._addresses = self.start + self.code.lanes([step * self.size for step in steps], dtype)

    def elements(self, sectors: Lanes | None) -> Lanes:
        if self.distances and len(set(self.distances)) == WARP_SIZE:
            return count_bits(self.done)
        if sectors is None or self.distances:
            return self._measure(self.size, len, _count_distinct)
        elements = self.code.cell(sectors)
        with self.code.when(sectors != count_bits(self.done)):  # Otherwise no two lanes even share a sector.
            elements.set(self._measure(self.size, len, _count_distinct))
        return elements.get()

    def sectors(self) -> Lanes:
        return self._measure(SECTOR_BYTES, len, _count_distinct)

    def passes(self) -> Lanes:
        return self._measure(WORD_BYTES, _passes, _count_passes)

    def may_conflict(self) -> bool:
        return not self.distances or max(_table(self.distances, WORD_BYTES, _passes)) > 1

    def _measure(self, unit: int, rule: _Rule, routine: Callable[[Lanes, Lanes], Lanes]) -> Lanes:
        """The cost of the `unit`-byte pieces that the lanes touch. `routine` is `rule` for run time."""
        if self.distances and not any(self.distances):
            return self.done.min(1)
        if self.distances:
            table = self.code.table(_table(self.distances, unit, rule))
            known = (table + (self.start & (unit - 1))).load(UINT8).to(UINT32)
            applies = self.done == ALL_LANES
        else:
            # One lane is common: it is the last of a ragged loop.
            known, applies = self.done.min(1), self.done & (self.done - 1) == 0
        cost = self.code.cell(known)
        with self.code.when(~applies):
            pieces = self._addresses >> (unit.bit_length() - 1)
            cost.set(self.code.call_outlined(routine, (UINT32, 1), pieces, self.done))
        return cost.get()


@lru_cache(maxsize=256)
def _table(distances: tuple[int, ...], unit: int, rule: _Rule) -> bytes:
    """A full warp's cost for each position of lane 0 within its piece."""
    return bytes(rule({(start + distance) // unit for distance in distances}) for start in range(unit))


def _passes(words: set[int]) -> int:
    return max(Counter(word % SUBBANKS for word in words).values())


def _count_distinct(pieces: Lanes, active: Lanes) -> Lanes:
    return count_bits(_one_lane_for_each(pieces, active))


def _count_passes(words: Lanes, active: Lanes) -> Lanes:
    code = Code.of(words)
    wanted = code.spill((words & (SUBBANKS - 1)).to(UINT8))
    subbanks = code.lanes(range(SUBBANKS), UINT8)
    queues = code.cell(subbanks.like(0).broadcast(SUBBANKS))
    with code.each_bit(_one_lane_for_each(words, active)) as lane:
        queues.set(queues.get() + (subbanks == (wanted + lane).load(UINT8)).to(UINT8))
    return queues.get().reduce("max").to(UINT32)


def _one_lane_for_each(keys: Lanes, active: Lanes) -> Lanes:
    """The bits of the active lanes whose key no later active lane has."""
    code = Code.of(keys)
    copy = code.spill(keys)
    last_alike = code.cell(keys.like(-1).broadcast(WARP_SIZE))
    with code.each_bit(active) as lane:
        key = copy.element(lane, keys.dtype).load(keys.dtype)
        last_alike.set(where(keys == key, lane.to(keys.dtype), last_alike.get()))
    return (last_alike.get() == code.lanes(range(WARP_SIZE), keys.dtype)).view(UINT32)
