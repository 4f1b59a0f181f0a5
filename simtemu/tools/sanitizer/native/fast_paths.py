"""Records a warp's access in the cheapest way that is exact. What may be a race is left to `history`."""

from __future__ import annotations

from simtemu.codegen.code import Code, Pointer
from simtemu.codegen.lanes import Lanes, where
from simtemu.codegen.records import WORD
from simtemu.ir.types import ALL_LANES, BOOL, INT64, UINT32, WARP_SIZE
from simtemu.numerics.warp import consecutive_lanes
from simtemu.passes.analyses.facts import CONSECUTIVE
from simtemu.tools.sanitizer.layout import (
    LINE,
    LINE_BITS,
    OUTER,
    SEEN,
    WRITE,
    BlockClock,
    LoggedRead,
    SanitizerState,
    Shadow,
    WarpAccess,
)
from simtemu.tools.sanitizer.native.history import CONTENDED, KIND, is_nearer, ordered_without_clocks
from simtemu.tools.sanitizer.native.jit import (
    Fields,
    access_at,
    block_at,
    call,
    logged_at,
    lowest_lane,
    native,
    shadow_at,
    state_at,
    vectorized,
    words,
)
from simtemu.tools.sanitizer.native.lines import (
    add_run,
    expanded,
    horizon_of,
    line_of,
    spread_of,
    stepped,
    visit_lane,
)

_LOGGED_SIZE = LoggedRead.SIZE
_SHORTEST_ROW = 8
"""Fewer neighbouring lanes than this are quicker one by one."""


def visit(address: int) -> None:
    """Check and record a `WarpAccess`, in stretches of lanes that touch a row, or one element."""
    _visit(address)


def replay(address: int, log: int) -> None:
    """Visit the block's logged reads, and empty the log. The record gives what they have in common."""
    access = access_at(address)
    block = block_at(access.block)
    for index in range(0 if state_at(access.state).gave_up else block.logged_reads):
        read = logged_at(log + index * _LOGGED_SIZE)
        access.epoch, access.lanes, access.base = read.epoch, read.lanes, read.base
        access.first, access.offsets = read.first, read.offsets
        if spread_of(read.epoch):
            _visit_row(address, read.lanes, 0)
        else:
            _visit(address)
    block.logged_reads = 0


@native
def _visit(address: int) -> None:
    access = access_at(address)
    state, shadow, lanes, offsets = (
        state_at(access.state),
        shadow_at(access.shadow),
        access.lanes,
        words(access.offsets),
    )
    if state.gave_up:
        return
    if access.size != 1 << shadow.granule_shift:
        _visit_each(access, lanes)
        return
    while lanes:
        lane = lowest_lane(lanes)
        row = _leading(lanes, _in_a_row(address, lane, offsets[lane]))
        if row == lanes or row >> lane + _SHORTEST_ROW - 1:
            _visit_row(address, row, offsets[lane] - lane)
            lanes ^= row
            continue
        alike = _leading(lanes, _at_offset(address, offsets[lane]))
        if alike >> lane + _SHORTEST_ROW - 1 == 0 or state.has_clocks or access.epoch & KIND == WRITE:
            _visit_each(access, _visit_easy_lanes(access, lanes))
            return
        # If two lanes share an element and do not race, they stand for the others.
        others = alike & alike - 1
        others &= others - 1
        if _visit_each(access, _visit_easy_lanes(access, alike ^ others)):
            _visit_each(access, others)
        lanes ^= alike


def visit_row(address: int) -> None:
    """As `visit`, where lane i is known to have the offset `i << spread`."""
    access = access_at(address)
    if state_at(access.state).gave_up:
        return
    if access.size == 1 << shadow_at(access.shadow).granule_shift:
        _visit_row(address, access.lanes, 0)
    else:
        _visit_each(access, access.lanes)


def visit_region(address: int, rows: int, columns: int, down: int, across: int) -> None:
    """Check and record a transfer that has been made. `values` has its old elements, row after row.

    Only whether old and new bytes differ matters, so the old ones can stand in for the new.
    """
    access = access_at(address)
    if state_at(access.state).gave_up or rows <= 0 or columns <= 0:
        return
    if columns == 1 or (across != 1 and down == 1 and access.epoch & KIND != WRITE):
        rows, columns, down, across = columns, rows, across, down
    if across == 1:
        pieces = lowest_lane(access.size) - shadow_at(access.shadow).granule_shift
        access.piece_shift, access.size, access.first = pieces, access.size >> pieces, access.first << pieces
        columns, down = columns << pieces, down << pieces
        if down == columns:
            rows, columns = 1, rows * columns
    for lane in range(WARP_SIZE):
        words(access.offsets)[lane] = lane * across
    start, origin = access.first, _origin(access) - access.first
    for row in range(rows):
        column = 0
        while column < columns:
            access.first = start + row * down + column * across
            count = min(columns - column, LINE - (origin + access.first & LINE - 1))
            if across == 1:
                call(state_at(access.state).visit_line, (access, (1 << count) - 1, origin + access.first))
            else:
                _visit_each(access, (1 << count) - 1)
            column += count
            access.values += count * access.size
    access.piece_shift = 0


@native
def _leading(lanes: int, chosen: int) -> int:
    """The lanes below the first that is not chosen."""
    others = lanes & ~chosen
    return lanes & (others & -others) - 1


@native
def _origin(access: Fields) -> int:
    """The granule at offset 0, if an element is one granule."""
    shadow = shadow_at(access.shadow)
    return (access.base - shadow.start >> shadow.granule_shift) + access.first


@native
def _visit_row(address: int, lanes: int, offset: int) -> None:
    """Lane i has the offset `offset + (i << spread)`. Each line takes the lanes that touch it."""
    access = access_at(address)
    granule, spread = _origin(access) + offset, spread_of(access.epoch) % OUTER
    while lanes:
        end = (granule + (lowest_lane(lanes) << spread) | LINE - 1) - granule >> spread
        part = lanes & (2 << end) - 1
        call(state_at(access.state).visit_line, (access, part, granule))
        lanes ^= part


def visit_line(address: int, lanes: int, granule: int) -> bool:
    """Lane i touches granule `granule + (i << spread)`, all in one line. Tell whether they became a run."""
    access = access_at(address)
    spread, horizon = spread_of(access.epoch) % OUTER, horizon_of(access)
    first = granule + (lowest_lane(lanes) << spread) & -LINE
    line, lead = line_of(shadow_at(access.shadow), first), granule - first >> spread
    granules = lanes << lead if lead >= 0 else lanes >> -lead
    if spread:
        granules = _spaced(granules if spread == 1 else _spaced(granules)) << (granule & (1 << spread) - 1)
    epoch = stepped(state_at(access.state), access.epoch, -lead) if access.thread_step else access.epoch
    if add_run(access, line, epoch, granules, lanes, horizon):
        return True
    position, epoch = expanded(access, line) * WORD, access.epoch - lead * access.thread_step
    if spread or lanes & lanes - 1 == 0:
        _visit_each(access, _visit_easy_lanes(access, lanes))
    elif not _visit_granules(address, position, epoch, granules, horizon):
        _visit_each(access, lanes)
    return False


@native
def _spaced(bits: int) -> int:
    """Each of 16 bits, moved to twice its position."""
    for shift, mask in ((8, 0x00FF00FF), (4, 0x0F0F0F0F), (2, 0x33333333), (1, 0x55555555)):
        bits = (bits | bits << shift) & mask
    return bits


@native
def _visit_easy_lanes(access: Fields, lanes: int) -> int:
    """Deal with the lanes whose granule holds nothing recent, or enough of their like. Give the others."""
    state, block, shadow = state_at(access.state), block_at(access.block), shadow_at(access.shadow)
    latest, offsets, origin, horizon = (
        words(shadow.latest),
        words(access.offsets),
        _origin(access),
        horizon_of(access),
    )
    start, step, time_mask = access.epoch, access.thread_step, state.time_mask
    left, last_line, first = lanes, -1, 0
    while lanes:
        lane = lowest_lane(lanes)
        granule, epoch = origin + offsets[lane], start + lane * step
        if granule >> LINE_BITS != last_line:
            last_line, first = granule >> LINE_BITS, expanded(access, line_of(shadow, granule))
        index = first + (granule & LINE - 1)
        word = latest[index]
        if word >= 0 and word & time_mask < horizon:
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
def _visit_each(access: Fields, lanes: int) -> bool:
    """Tell whether any lane raced. Two that share an element and do not race stand for the next ones."""
    enough = WARP_SIZE if state_at(access.state).has_clocks or access.epoch & KIND == WRITE else 2
    offsets, element, unraced, raced = words(access.offsets), 0, 0, False
    while lanes:
        lane = lowest_lane(lanes)
        if offsets[lane] != element:
            element, unraced = offsets[lane], 0
        if unraced < enough:
            unraced += -WARP_SIZE if visit_lane(access, lane, SEEN) else 1
            raced |= unraced < 0
        lanes &= lanes - 1
    return raced


# LLVM does not vectorise the following from loops, so they are written over `Lanes`.


@vectorized
def _in_a_row(access: WarpAccess, lane: Lanes, offset: Lanes) -> Lanes:
    """The lanes whose offsets count up from this lane's."""
    return consecutive_lanes(Pointer.at(access.offsets).load(INT64, WARP_SIZE), offset - lane)


@vectorized
def _at_offset(access: WarpAccess, offset: Lanes) -> Lanes:
    return (Pointer.at(access.offsets).load(INT64, WARP_SIZE) == offset).view(UINT32)


class _ExpandedLine:
    """The words that lie at `position` in each array, and the epochs of an access to some granules."""

    def __init__(self, access: WarpAccess, position: Lanes, epoch: Lanes, granules: Lanes) -> None:
        self._position, self._granules = position, granules.to(UINT32)
        self.state, self._block = SanitizerState.of(access.state), BlockClock.of(access.block)
        self._shadow = Shadow.of(access.shadow)
        threads = access.code.lanes(CONSECUTIVE, INT64) << self.state.thread_shift
        self.epochs = where(access.thread_step != 0, threads, 0) + epoch

    def any(self, flags: Lanes) -> Lanes:
        return flags.view(UINT32) & self._granules != 0

    def _start(self, array: int) -> Pointer:
        return Pointer.at(self._shadow[array].load(INT64) + self._position)

    def load(self, array: int) -> Lanes:
        return self._start(array).load(INT64, WARP_SIZE)

    def store(self, array: int, words: Lanes, chosen: Lanes | None = None) -> None:
        """Change the words of the access's granules, or of those among them that are chosen."""
        code, lanes = Code.of(words), self._granules
        lanes = lanes if chosen is None else lanes & chosen.view(UINT32)
        with code.when(lanes == ALL_LANES):
            self._start(array).store(words)
        with code.when((lanes != ALL_LANES) & (lanes != 0)):
            self._start(array).store(where(lanes.view(BOOL), words, self.load(array)))

    def follows(self, earlier: Lanes) -> Lanes:
        ordered: Lanes = ordered_without_clocks(self.state, self._block, earlier, self.epochs)
        return ordered


@vectorized
def _visit_granules(
    access: WarpAccess, position: Lanes, epoch: Lanes, granules: Lanes, horizon: Lanes
) -> Lanes:
    """Record an access to neighbouring granules, unless it needs a closer look."""
    code, row = Code.of(position), _ExpandedLine(access, position, epoch, granules)
    recorded, end = code.cell(code.lanes(False, BOOL)), code.label()
    word, kind = row.load(Shadow.latest), access.epoch & KIND
    epochs = code.cell(row.epochs)
    recent = (word & row.state.time_mask >= horizon) | (word < 0)
    with code.when(row.any(recent)):
        latest, joins = word & ~CONTENDED, word & KIND == kind
        # Whether a store joins a group of stores depends on its value.
        code.jump_if((kind == WRITE) & row.any(joins & recent), end)
        follows = row.follows(latest)
        with code.when(row.any((word < 0) | ~follows)):
            code.jump_if(row.state.has_clocks != 0, end)
            other = where(word < 0, row.load(Shadow.concurrent), 0)
            follows_other = row.follows(other)
            may_race = ~row.follows(row.load(Shadow.previous)) | ~(joins | (follows & follows_other))
            code.jump_if(row.any(may_race), end)
            keeps_other = follows | (~follows_other & is_nearer(row.state, latest, other, row.epochs))
            contended = ~(follows & follows_other)
            row.store(Shadow.concurrent, where(keeps_other, other, latest), contended)
            epochs.set(where(contended, row.epochs | CONTENDED, row.epochs))
        row.store(Shadow.previous, latest, recent & ~joins)
    row.store(Shadow.latest, epochs.get())
    recorded.set(True)
    code.place(end)
    return recorded.get()
