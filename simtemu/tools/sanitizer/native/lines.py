"""Keeps the history of 32 neighbouring granules in a few words, for as long as that is possible.

A run is an access to some granules of a line: one epoch, and a bit for each granule. In outer code that epoch
holds for every granule. In SIMT code it is that of granule 0, and the thread's number rises by one with every
first, second or fourth granule, as its spread says, modulo the most threads. So a warp that stores a row, or
a transfer, takes one run for each line.

A line lists its runs in the order in which they came, and drops what a later run of the same kind follows. If
an access is no run, may race, or finds the list full, the line is expanded: each granule gets the words that
`history` works on. A line whose newest access lies before the horizon starts afresh.
"""

from __future__ import annotations

from simtemu.codegen.records import WORD
from simtemu.ir.types import MAX_THREADS
from simtemu.tools.sanitizer.layout import (
    KIND_BITS,
    LINE,
    LINE_BITS,
    OLDER_RUNS,
    OUTER,
    SEEN,
    WRITE,
    ShadowLine,
)
from simtemu.tools.sanitizer.native.clocks import thread_at
from simtemu.tools.sanitizer.native.history import (
    CONTENDED,
    KIND,
    forget,
    ordered_without_clocks,
    restore,
)
from simtemu.tools.sanitizer.native.jit import (
    Fields,
    access_at,
    block_at,
    bytes_at,
    call,
    inlined,
    line_at,
    lowest_lane,
    native,
    shadow_at,
    state_at,
    words,
)

GRANULES = (1 << LINE) - 1
_LINE_SIZE, _RUNS_SIZE = ShadowLine.SIZE, 2 * OLDER_RUNS * WORD
_MAY_RACE = -1


@native
def horizon_of(access: Fields) -> int:
    """No access to come can race with one from before this time."""
    block = block_at(access.block)
    if shadow_at(access.shadow).is_shared:
        return block.grid_barrier
    return block.barrier & state_at(access.state).time_mask


@native
def line_of(shadow: Fields, granule: int) -> Fields:
    return line_at(shadow.lines + (granule >> LINE_BITS) * _LINE_SIZE)


@native
def _slot_of(shadow: Fields, line: Fields) -> int:
    if line.contents >> LINE == 0:
        words(shadow.slots)[0] += 1
        line.contents |= words(shadow.slots)[0] << LINE
    return (line.contents >> LINE) - 1


@native
def _older_runs(shadow: Fields, line: Fields) -> list[int]:
    """Pairs of an epoch and its granules, oldest first. An epoch of 0 ends a list that is not full."""
    return words(shadow.runs + _slot_of(shadow, line) * _RUNS_SIZE)


@native
def _count_older(shadow: Fields, line: Fields) -> int:
    count = 0
    while line.epoch < 0 and count < OLDER_RUNS and _older_runs(shadow, line)[2 * count]:
        count += 1
    return count


@native
def spread_of(epoch: int) -> int:
    return epoch >> KIND_BITS & OUTER


@native
def stepped(state: Fields, epoch: int, threads: int) -> int:
    """The epoch of the thread so many further on."""
    field = MAX_THREADS - 1 << state.thread_shift
    return epoch & ~field | epoch + (threads << state.thread_shift) & field


# Runs.


@inlined
def add_run(access: Fields, line: Fields, epoch: int, granules: int, lanes: int, horizon: int) -> bool:
    """Record the run that these lanes make, unless the line is expanded or has to be."""
    if line.epoch & state_at(access.state).time_mask < horizon:
        line.epoch, line.contents = epoch, line.contents & ~GRANULES | granules
        return True
    return line.contents & GRANULES != 0 and _add_to_list(access, line, epoch, granules, lanes)


@inlined
def _add_to_list(access: Fields, line: Fields, epoch: int, granules: int, lanes: int) -> bool:
    shadow, newest = shadow_at(access.shadow), line.epoch & ~CONTENDED
    count, kept = _count_older(shadow, line), 0
    # Between two stores, the history depends on which values differ. Only transfers do without that.
    if (
        epoch & KIND == WRITE
        and not _is_transfer(access, lanes)
        and _overwrites(shadow, line, count, granules)
    ):
        return False
    left = _left_of(access, newest, line.contents & GRANULES, epoch, granules, lanes)
    if left == _MAY_RACE:
        return False
    if count:
        kept = _prune_older(access, line, count, epoch, granules, lanes)
        if kept == _MAY_RACE:
            return False
    if left and kept < OLDER_RUNS:
        runs = _older_runs(shadow, line)
        runs[2 * kept], runs[2 * kept + 1] = newest, left
        kept += 1
        if kept < OLDER_RUNS:
            runs[2 * kept] = 0
    elif left and not (left & ~granules == 0 and _has_stand_in(access, line, left, epoch, lanes)):
        return False
    line.epoch, line.contents = epoch | CONTENDED if kept else epoch, line.contents & ~GRANULES | granules
    return True


@native
def _prune_older(access: Fields, line: Fields, count: int, epoch: int, granules: int, lanes: int) -> int:
    """Drop what the new run stands for, and give the number of runs that remain, or `_MAY_RACE`."""
    runs, kept = _older_runs(shadow_at(access.shadow), line), 0
    for index in range(count):
        left = _left_of(access, runs[2 * index], runs[2 * index + 1], epoch, granules, lanes)
        if left == _MAY_RACE:
            return _MAY_RACE
        runs[2 * index + 1] = left
    for index in range(count):
        if runs[2 * index + 1]:
            runs[2 * kept], runs[2 * kept + 1] = runs[2 * index], runs[2 * index + 1]
            kept += 1
    if kept < OLDER_RUNS:
        runs[2 * kept] = 0
    return kept


@native
def _is_transfer(access: Fields, lanes: int) -> bool:
    return access.thread_step == 0 and lanes & lanes - 1 != 0


@inlined
def _overwrites(shadow: Fields, line: Fields, count: int, granules: int) -> bool:
    """Whether a store was the last access to any of these granules."""
    if line.epoch & KIND == WRITE and line.contents & granules:
        return True
    granules &= ~line.contents
    for index in range(count - 1, -1, -1):
        runs = _older_runs(shadow, line)
        if runs[2 * index] & KIND == WRITE and runs[2 * index + 1] & granules:
            return True
        granules &= ~runs[2 * index + 1]
    return False


@inlined
def _left_of(access: Fields, earlier: int, held: int, epoch: int, granules: int, lanes: int) -> int:
    """The granules for which an earlier run is still needed, or `_MAY_RACE`."""
    if held & granules == 0:
        return held
    state, block = state_at(access.state), block_at(access.block)
    is_alike = (earlier ^ epoch) & KIND == 0
    is_harmless = is_alike and epoch & KIND != WRITE
    # Runs of different spreads may give a granule different threads, though they begin with the same.
    own = epoch if spread_of(earlier) == spread_of(epoch) else stepped(state, earlier, 1)
    if ordered_without_clocks(state, block, earlier, own) or (
        state.has_clocks and _block_knows(access, earlier, not is_harmless)
    ):
        return held & ~granules if is_alike else held
    return held if is_harmless or (is_alike and _repeats_bytes(access, lanes)) else _MAY_RACE


@native
def _block_knows(access: Fields, earlier: int, is_exact: bool) -> bool:
    """Whether every thread of the access is known to follow all of a run, since their clocks are one."""
    state, block = state_at(access.state), block_at(access.block)
    if access.thread_step and block.clocks_differ:
        return False
    clock, owner = thread_at(block, 0)[SEEN], earlier >> state.block_shift
    return call(state.is_past, (state, clock, owner, owner, earlier, is_exact)) != 0


@native
def _repeats_bytes(access: Fields, lanes: int) -> bool:
    """Whether a transfer has left its elements as they were. Its lanes are the lowest ones."""
    if not _is_transfer(access, lanes):
        return False
    old, new, differences = bytes_at(access.values), bytes_at(access.base + access.first * access.size), 0
    for byte in range(lowest_lane(~lanes) * access.size):
        differences |= old[byte] ^ new[byte]
    return differences == 0


@native
def _has_stand_in(access: Fields, line: Fields, held: int, epoch: int, lanes: int) -> bool:
    """Whether what races with the newest run must race with an older one of its kind, or with the new one.

    That is exact where only barriers order accesses. Transfers accept it with clocks too.
    """
    state, runs = state_at(access.state), _older_runs(shadow_at(access.shadow), line)
    if (line.epoch ^ epoch) & KIND or (state.has_clocks and not _is_transfer(access, lanes)):
        return False
    block = epoch >> state.block_shift
    is_near = (line.epoch & ~CONTENDED) >> state.block_shift == block
    for index in range(OLDER_RUNS):
        is_alike = (runs[2 * index] ^ epoch) & KIND == 0 and spread_of(runs[2 * index]) == spread_of(epoch)
        covers = is_alike and held & ~runs[2 * index + 1] == 0
        if covers and (is_near or runs[2 * index] >> state.block_shift != block):
            return True
    return False


# Expanded lines.


@inlined
def expanded(access: Fields, line: Fields) -> int:
    """Note an access to a line that is then expanded. Give the index of its first granule's words."""
    if line.contents & GRANULES or line.contents == 0:
        call(state_at(access.state).expand, (access, line))
    line.epoch = access.epoch
    return (line.contents >> LINE) - 1 << LINE_BITS


def expand(access_address: int, line_address: int) -> int:
    """Turn the runs of a line into words for each granule, and give the index of the first."""
    access, line = access_at(access_address), line_at(line_address)
    state, shadow = state_at(access.state), shadow_at(access.shadow)
    first = _slot_of(shadow, line) << LINE_BITS
    _clear(state, shadow, first)
    if line.epoch & state.time_mask >= horizon_of(access):
        for index in range(_count_older(shadow, line)):
            runs = _older_runs(shadow, line)
            _restore_run(state, shadow, first, runs[2 * index], runs[2 * index + 1])
        _restore_run(state, shadow, first, line.epoch & ~CONTENDED, line.contents & GRANULES)
    line.contents &= ~GRANULES
    return first


@native
def _clear(state: Fields, shadow: Fields, first: int) -> None:
    """The slot may hold what an earlier expansion left, or an earlier block."""
    latest, previous, used = words(shadow.latest + first * WORD), words(shadow.previous + first * WORD), 0
    for index in range(LINE):
        used |= latest[index]
    if used < 0 and state.has_clocks:
        for index in range(LINE):
            if latest[index] < 0:
                forget(state, shadow, first + index)
    if used:
        for index in range(LINE):
            latest[index] = 0
        for index in range(LINE):
            previous[index] = 0


@native
def _restore_run(state: Fields, shadow: Fields, first: int, epoch: int, granules: int) -> None:
    spread = spread_of(epoch)
    while granules:
        granule = lowest_lane(granules)
        restore(
            state, shadow, first + granule, stepped(state, epoch, 0 if spread == OUTER else granule >> spread)
        )
        granules &= granules - 1


@native
def visit_lane(access: Fields, lane: int, released: int) -> bool:
    """Check and record one lane's access, and tell whether it raced. `released` is for `visit_granule`."""
    shadow = shadow_at(access.shadow)
    address = access.base + (access.first + words(access.offsets)[lane]) * access.size
    first, raced = address - shadow.start >> shadow.granule_shift, False
    for granule in range(first, first + (access.size >> shadow.granule_shift)):
        index = expanded(access, line_of(shadow, granule)) + (granule & LINE - 1)
        raced |= call(state_at(access.state).visit_granule, (access, lane, granule, index, released)) != 0
    return raced
