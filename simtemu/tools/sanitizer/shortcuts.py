"""Records a warp's access in the cheapest way that is exact. What may be a race is left to `history`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import intrinsic

from simtemu.codegen.code import Code, Pointer
from simtemu.codegen.lanes import Lanes, where
from simtemu.ir.types import ALL_LANES, BOOL, INT64, UINT32, WARP_SIZE
from simtemu.tools.sanitizer import layout
from simtemu.tools.sanitizer.emitting import Record
from simtemu.tools.sanitizer.history import CROWDED, KIND, is_nearer, plainly_before, visit_lane
from simtemu.tools.sanitizer.layout import SEEN, WORD, WRITE
from simtemu.tools.sanitizer.native import (
    access_at,
    block_at,
    lowest_lane,
    native,
    shadow_at,
    state_at,
    words,
)


def visit(address: int) -> None:
    """Check and record an `ACCESS`."""
    access = access_at(address)
    state, block, shadow = state_at(access.state), block_at(access.block), shadow_at(access.shadow)
    lanes, offsets = access.lanes, words(access.offsets)
    if lanes == 0 or state.gave_up:
        return
    lowest = lowest_lane(lanes)
    if access.size == 1 << shadow.granule_shift:
        origin = (access.base - shadow.start >> shadow.granule_shift) + access.first
        # No access to come can race with one from before this time.
        horizon = block.grid_barrier if shadow.is_shared else block.barrier & state.time_mask
        row = (origin + offsets[lowest] - lowest) * WORD
        if _in_a_row(address, lowest, offsets[lowest]) and _visit_row(address, row, horizon):
            return
        lanes = _visit_easy_lanes(access, origin, horizon)
    _visit_each(access, lanes)


@native
def _visit_easy_lanes(access: Any, origin: int, horizon: int) -> int:
    """Deal with the lanes whose granule holds nothing recent, or enough of their like. Give the others."""
    state, block, shadow = state_at(access.state), block_at(access.block), shadow_at(access.shadow)
    latest, offsets = words(shadow.latest), words(access.offsets)
    lanes: int = access.lanes
    left = lanes
    while lanes:
        lane = lowest_lane(lanes)
        index, stamp = origin + offsets[lane], access.stamp + lane * access.thread_step
        word = latest[index]
        if word >= 0 and word & state.time_mask < horizon:
            latest[index] = stamp
            left ^= 1 << lane
        elif word < 0 and _adds_nothing(state, block, shadow, index, stamp):
            left ^= 1 << lane
        lanes &= lanes - 1
    return left


@native
def _adds_nothing(state: Any, block: Any, shadow: Any, index: int, stamp: int) -> bool:
    """Whether two warps stand for this access already: what races with it will race with one of them."""
    latest = words(shadow.latest)[index] & ~CROWDED
    if state.has_clocks or stamp & KIND == WRITE or not block.barrier <= latest < block.end:
        return False
    rival = words(shadow.rivals)[index]
    same_site = (latest ^ stamp) & (1 << state.thread_shift) - 1 == 0
    two_warps = rival != 0 and (latest ^ rival) & state.identity_mask >= WARP_SIZE << state.thread_shift
    previous = words(shadow.previous)[index]
    return bool(same_site and two_warps and plainly_before(state, block, previous, stamp))


@native
def _visit_each(access: Any, lanes: int) -> None:
    """If two lanes share an element and do not race, a barrier orders them. They stand for the next ones."""
    enough = WARP_SIZE if state_at(access.state).has_clocks or access.stamp & KIND == WRITE else 2
    offsets, element, unraced = words(access.offsets), 0, 0
    while lanes:
        lane = lowest_lane(lanes)
        if offsets[lane] != element:
            element, unraced = offsets[lane], 0
        if unraced < enough:
            unraced += -WARP_SIZE if visit_lane(access, lane, SEEN) else 1
        lanes &= lanes - 1


# LLVM does not vectorise the following from loops, so they are written over `Lanes`.


def _vectorised(emit: Callable[..., Lanes]) -> Any:
    """A native test of an `ACCESS`, by its address, and two words."""

    @intrinsic
    def routine(typing_context: Any, access: types.Type, first: types.Type, second: types.Type) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address, *others = (Lanes(Code(builder), argument, INT64) for argument in arguments)
            return emit(Record.at(address, layout.ACCESS), *others).value

        return types.boolean(types.int64, types.int64, types.int64), generate

    return routine


def _lane_numbers(code: Code) -> Lanes:
    return code.lanes(range(WARP_SIZE), INT64)


def _any_active(access: Record, flags: Lanes) -> Lanes:
    return flags.view(UINT32) & access.lanes.to(UINT32) != 0


@_vectorised
def _in_a_row(access: Record, lane: Lanes, offset: Lanes) -> Lanes:
    """Whether the active lanes' offsets count up, given that of one of them."""
    offsets = Pointer.at(access.offsets).load(INT64, WARP_SIZE)
    return ~_any_active(access, offsets != _lane_numbers(Code.of(lane)) + (offset - lane))


class _Row:
    """The shadow of the 32 granules that lie at `position` in each array, and the lanes' stamps."""

    def __init__(self, access: Record, position: Lanes) -> None:
        self.access, self._position = access, position
        self.state, self._block = Record.at(access.state, layout.STATE), Record.at(access.block, layout.BLOCK)
        self._shadow = Record.at(access.shadow, layout.SHADOW)
        threads = _lane_numbers(Code.of(position)) << self.state.thread_shift
        self.stamps = where(access.thread_step != 0, threads, 0) + access.stamp

    def _start(self, array: str) -> Pointer:
        return Pointer.at(getattr(self._shadow, array) + self._position)

    def load(self, array: str) -> Lanes:
        return self._start(array).load(INT64, WARP_SIZE)

    def store(self, array: str, words: Lanes, chosen: Lanes | None = None) -> None:
        """Change the words of the active lanes, or of those among them that are chosen."""
        code, lanes = Code.of(words), self.access.lanes.to(UINT32)
        lanes = lanes if chosen is None else lanes & chosen.view(UINT32)
        with code.when(lanes == ALL_LANES):
            self._start(array).store(words)
        with code.when((lanes != ALL_LANES) & (lanes != 0)):
            self._start(array).store(where(lanes.view(BOOL), words, self.load(array)))

    def follows(self, earlier: Lanes) -> Lanes:
        ordered: Lanes = plainly_before(self.state, self._block, earlier, self.stamps)
        return ordered


@_vectorised
def _visit_row(access: Record, position: Lanes, horizon: Lanes) -> Lanes:
    """Record an access to neighbouring granules, unless it needs a closer look."""
    code, row = Code.of(position), _Row(access, position)
    recorded, end = code.cell(code.lanes(False, BOOL)), code.label()
    word, kind = row.load("latest"), access.stamp & KIND
    stamps = code.cell(row.stamps)
    recent = (word & row.state.time_mask >= horizon) | (word < 0)
    with code.when(_any_active(access, recent)):
        latest, joins = word & ~CROWDED, word & KIND == kind
        # Whether a store joins a run of stores depends on its value.
        code.jump_if((kind == WRITE) & _any_active(access, joins & recent), end)
        follows = row.follows(latest)
        with code.when(_any_active(access, (word < 0) | ~follows)):
            code.jump_if(row.state.has_clocks != 0, end)
            rival = where(word < 0, row.load("rivals"), 0)
            follows_rival = row.follows(rival)
            may_race = ~row.follows(row.load("previous")) | ~(joins | (follows & follows_rival))
            code.jump_if(_any_active(access, may_race), end)
            keeps_rival = follows | (~follows_rival & is_nearer(row.state, latest, rival, row.stamps))
            crowded = ~(follows & follows_rival)
            row.store("rivals", where(keeps_rival, rival, latest), crowded)
            stamps.set(where(crowded, row.stamps | CROWDED, row.stamps))
        row.store("previous", latest, recent & ~joins)
    row.store("latest", stamps.get())
    recorded.set(True)
    code.place(end)
    return recorded.get()
