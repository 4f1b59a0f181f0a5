"""Records a warp's access in the cheapest way that is exact. What may be a race is left to `history`."""

from __future__ import annotations

from simtemu.codegen.code import Code, Pointer
from simtemu.codegen.lanes import Lanes, where
from simtemu.codegen.records import WORD
from simtemu.ir.types import ALL_LANES, BOOL, INT64, UINT32, WARP_SIZE
from simtemu.numerics.warp import consecutive_lanes
from simtemu.passes.analyses.facts import CONSECUTIVE
from simtemu.tools.sanitizer.layout import SEEN, WRITE, BlockClock, SanitizerState, Shadow, WarpAccess
from simtemu.tools.sanitizer.native.history import (
    CONTENDED,
    KIND,
    is_nearer,
    ordered_without_clocks,
    visit_lane,
)
from simtemu.tools.sanitizer.native.jit import (
    Fields,
    access_at,
    block_at,
    lowest_lane,
    native,
    shadow_at,
    state_at,
    vectorized,
    words,
)


def visit(address: int) -> None:
    """Check and record a `WarpAccess`."""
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
def _visit_easy_lanes(access: Fields, origin: int, horizon: int) -> int:
    """Deal with the lanes whose granule holds nothing recent, or enough of their like. Give the others."""
    state, block, shadow = state_at(access.state), block_at(access.block), shadow_at(access.shadow)
    latest, offsets = words(shadow.latest), words(access.offsets)
    lanes = access.lanes
    left = lanes
    while lanes:
        lane = lowest_lane(lanes)
        index, epoch = origin + offsets[lane], access.epoch + lane * access.thread_step
        word = latest[index]
        if word >= 0 and word & state.time_mask < horizon:
            latest[index] = epoch
            left ^= 1 << lane
        elif word < 0 and _adds_nothing(state, block, shadow, index, epoch):
            left ^= 1 << lane
        lanes &= lanes - 1
    return left


@native
def _adds_nothing(state: Fields, block: Fields, shadow: Fields, index: int, epoch: int) -> bool:
    """Whether two warps stand for this access already: what races with it will race with one of them."""
    latest = words(shadow.latest)[index] & ~CONTENDED
    if state.has_clocks or epoch & KIND == WRITE or not block.barrier <= latest < block.end:
        return False
    other = words(shadow.concurrent)[index]
    same_site = (latest ^ epoch) & (1 << state.thread_shift) - 1 == 0
    two_warps = other != 0 and (latest ^ other) & state.identity_mask >= WARP_SIZE << state.thread_shift
    previous = words(shadow.previous)[index]
    return bool(same_site and two_warps and ordered_without_clocks(state, block, previous, epoch))


@native
def _visit_each(access: Fields, lanes: int) -> None:
    """If two lanes share an element and do not race, a barrier orders them. They stand for the next ones."""
    enough = WARP_SIZE if state_at(access.state).has_clocks or access.epoch & KIND == WRITE else 2
    offsets, element, unraced = words(access.offsets), 0, 0
    while lanes:
        lane = lowest_lane(lanes)
        if offsets[lane] != element:
            element, unraced = offsets[lane], 0
        if unraced < enough:
            unraced += -WARP_SIZE if visit_lane(access, lane, SEEN) else 1
        lanes &= lanes - 1


# LLVM does not vectorise the following from loops, so they are written over `Lanes`.


def _any_active(access: WarpAccess, flags: Lanes) -> Lanes:
    return flags.view(UINT32) & access.lanes.to(UINT32) != 0


@vectorized
def _in_a_row(access: WarpAccess, lane: Lanes, offset: Lanes) -> Lanes:
    """Whether the active lanes' offsets count up, given that of one of them."""
    offsets = Pointer.at(access.offsets).load(INT64, WARP_SIZE)
    return access.lanes.to(UINT32) & ~consecutive_lanes(offsets, offset - lane) == 0


class _ShadowRow:
    """The shadow of the 32 granules that lie at `position` in each array, and the lanes' epochs."""

    def __init__(self, access: WarpAccess, position: Lanes) -> None:
        self.access, self._position = access, position
        self.state, self._block = SanitizerState.of(access.state), BlockClock.of(access.block)
        self._shadow = Shadow.of(access.shadow)
        threads = access.code.lanes(CONSECUTIVE, INT64) << self.state.thread_shift
        self.epochs = where(access.thread_step != 0, threads, 0) + access.epoch

    def _start(self, array: int) -> Pointer:
        return Pointer.at(self._shadow[array].load(INT64) + self._position)

    def load(self, array: int) -> Lanes:
        return self._start(array).load(INT64, WARP_SIZE)

    def store(self, array: int, words: Lanes, chosen: Lanes | None = None) -> None:
        """Change the words of the active lanes, or of those among them that are chosen."""
        code, lanes = Code.of(words), self.access.lanes.to(UINT32)
        lanes = lanes if chosen is None else lanes & chosen.view(UINT32)
        with code.when(lanes == ALL_LANES):
            self._start(array).store(words)
        with code.when((lanes != ALL_LANES) & (lanes != 0)):
            self._start(array).store(where(lanes.view(BOOL), words, self.load(array)))

    def follows(self, earlier: Lanes) -> Lanes:
        ordered: Lanes = ordered_without_clocks(self.state, self._block, earlier, self.epochs)
        return ordered


@vectorized
def _visit_row(access: WarpAccess, position: Lanes, horizon: Lanes) -> Lanes:
    """Record an access to neighbouring granules, unless it needs a closer look."""
    code, row = Code.of(position), _ShadowRow(access, position)
    recorded, end = code.cell(code.lanes(False, BOOL)), code.label()
    word, kind = row.load(Shadow.latest), access.epoch & KIND
    epochs = code.cell(row.epochs)
    recent = (word & row.state.time_mask >= horizon) | (word < 0)
    with code.when(_any_active(access, recent)):
        latest, joins = word & ~CONTENDED, word & KIND == kind
        # Whether a store joins a run of stores depends on its value.
        code.jump_if((kind == WRITE) & _any_active(access, joins & recent), end)
        follows = row.follows(latest)
        with code.when(_any_active(access, (word < 0) | ~follows)):
            code.jump_if(row.state.has_clocks != 0, end)
            other = where(word < 0, row.load(Shadow.concurrent), 0)
            follows_other = row.follows(other)
            may_race = ~row.follows(row.load(Shadow.previous)) | ~(joins | (follows & follows_other))
            code.jump_if(_any_active(access, may_race), end)
            keeps_other = follows | (~follows_other & is_nearer(row.state, latest, other, row.epochs))
            contended = ~(follows & follows_other)
            row.store(Shadow.concurrent, where(keeps_other, other, latest), contended)
            epochs.set(where(contended, row.epochs | CONTENDED, row.epochs))
        row.store(Shadow.previous, latest, recent & ~joins)
    row.store(Shadow.latest, epochs.get())
    recorded.set(True)
    code.place(end)
    return recorded.get()
