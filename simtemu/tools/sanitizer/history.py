"""Finds races, by keeping for each granule of memory the accesses that a later one could race with.

The accesses to a granule form runs that cannot race among themselves: loads, atomics, or stores of one
value. Without a race, each run is ordered after the one before. So an access that joins the current run is
checked against the previous one, and any other is checked against the current run and starts the next.

Of the current run we keep the `latest` access, and its `rivals`: those not ordered before a later member.
Threads, blocks and the grid nest, so where only barriers order accesses, the one rival that is furthest from
the latest stands for all, as one access stands for the `previous` run. Fences and groups do not nest. With
them, those two words are chains of stamps for as long as there are links to spare.
"""

from __future__ import annotations

from typing import Any

from simtemu.ir.types import MAX_THREADS, WARP_SIZE
from simtemu.tools.sanitizer.clocks import key_of, thread_at, time_of
from simtemu.tools.sanitizer.layout import (
    BLOCK_FENCED,
    GRID_FENCED,
    KIND_BITS,
    LINK,
    READ,
    SEEN,
    WRITE,
    Problem,
)
from simtemu.tools.sanitizer.native import (
    block_at,
    bytes_at,
    link_at,
    native,
    shadow_at,
    state_at,
    words,
)
from simtemu.tools.sanitizer.notes import note_for

CROWDED = -1 << 63
"""Set in `latest` unless all else that the granule holds is one stamp, ordered before it."""
KIND = (1 << KIND_BITS) - 1
LINK_SIZE = LINK.itemsize
RACE, LOCK_STEP = int(Problem.RACE), int(Problem.LOCK_STEP)
WHOLE_CHAIN, RECENT_LINKS = 1 << 62, 64


# Order.


@native
def _thread_of(state: Any, stamp: int) -> int:
    return int(stamp >> state.thread_shift & MAX_THREADS - 1)


@native
def plainly_before(state: Any, block: Any, earlier: Any, stamp: Any) -> Any:
    """Whether program order or a barrier puts `earlier` first. It serves words and `Lanes` alike."""
    return (
        ((earlier ^ stamp) & state.identity_mask == 0)
        | ((earlier >= block.start) & (earlier < block.barrier))
        | (earlier & state.time_mask < block.grid_barrier)
    )


@native
def is_nearer(state: Any, a: Any, b: Any, stamp: Any) -> Any:
    """Whether `a`'s thread shares more of the grid's nesting with `stamp`'s than `b`'s does."""
    return (a ^ stamp) & state.identity_mask < (b ^ stamp) & state.identity_mask


@native
def _before(state: Any, block: Any, earlier: int, stamp: int) -> bool:
    if plainly_before(state, block, earlier, stamp):
        return True
    if not state.has_clocks:
        return False
    clock, owner = thread_at(block, _thread_of(state, stamp))[SEEN], earlier >> state.block_shift
    if earlier < time_of(state, clock, key_of(owner, _thread_of(state, earlier))):
        return True
    return earlier < time_of(state, clock, owner)


# Chains. One is 0, a stamp, or the negated address of a `LINK`.


@native
def _head(chain: int) -> int:
    return int(link_at(-chain).stamp) if chain < 0 else chain


@native
def _without_head(state: Any, chain: int) -> int:
    if chain >= 0:
        return 0
    link = link_at(-chain)
    rest: int = link.rest
    link.rest, state.free_link = state.free_link, -chain
    return rest


@native
def _with_head(state: Any, earlier: int, chain: int, stamp: int) -> int:
    """The chain and `earlier`. Without a link to spare, whichever of the two is further from `stamp`."""
    if chain == 0:
        return earlier
    address = state.free_link
    if address:
        state.free_link = link_at(address).rest
    elif state.next_link < state.links_end:
        address = state.next_link
        state.next_link += LINK_SIZE
    else:
        return chain if chain < 0 or is_nearer(state, earlier, chain, stamp) else earlier
    link_at(address).stamp, link_at(address).rest = earlier, chain
    return int(-address)


# Accesses.


@native
def visit_lane(access: Any, lane: int, released: int) -> bool:
    """Check and record one lane's access, and tell whether it raced.

    For an atomic, `released` is the highest level at which earlier ones have released to its element.
    """
    shadow = shadow_at(access.shadow)
    address = access.base + (access.first + words(access.offsets)[lane]) * access.size
    first = address - shadow.start >> shadow.granule_shift
    raced = False
    for granule in range(access.size >> shadow.granule_shift):
        raced |= _visit_granule(access, lane, first + granule, released)
    return raced


@native
def _visit_granule(access: Any, lane: int, index: int, released: int) -> bool:
    state, block, shadow = state_at(access.state), block_at(access.block), shadow_at(access.shadow)
    stamp = access.stamp + lane * access.thread_step
    word = words(shadow.latest)[index]
    words(shadow.latest)[index] = stamp
    if word == 0:
        return False
    latest, rivals = word & ~CROWDED, words(shadow.rivals)[index] if word < 0 else 0
    previous, kind = words(shadow.previous)[index], stamp & KIND
    changes = kind == WRITE and _changes_value(access, lane, index, latest)
    joins = kind == latest & KIND and not changes
    follows = _before(state, block, latest, stamp)
    in_doubt = word < 0 or not follows

    # Of two stores, we know that their values differ only if memory still holds one of them.
    meets_previous = joins or kind != _head(previous) & KIND or (changes and latest & KIND == READ)
    raced = in_doubt and meets_previous and _check(access, lane, previous, RECENT_LINKS)
    if joins:
        while rivals and _before(state, block, _head(rivals), stamp):
            rivals = _without_head(state, rivals)
        # An atomic that released comes before later ones, so the last ticket's holder may reset the counter.
        in_scope = released == GRID_FENCED or (released == BLOCK_FENCED and block.start <= latest < block.end)
        if not (follows or in_scope):
            rivals = _with_head(state, latest, rivals, stamp)
    else:
        if in_doubt:
            raced = _check(access, lane, latest, 1) | _check(access, lane, rivals, WHOLE_CHAIN)
        while previous < 0:
            previous = _without_head(state, previous)
        previous, rivals = _with_head(state, latest, rivals, stamp), 0
        words(shadow.previous)[index] = previous
    if raced or rivals or previous < 0:
        words(shadow.latest)[index] = stamp | CROWDED
        if rivals or words(shadow.rivals)[index]:  # A page that is only read costs no memory.
            words(shadow.rivals)[index] = rivals
    return bool(raced)


@native
def _changes_value(access: Any, lane: int, index: int, latest: int) -> bool:
    """Whether a store gives this granule other bytes than the last store did."""
    shadow = shadow_at(access.shadow)
    within = (index << shadow.granule_shift) + shadow.start - access.base & access.size - 1
    old = shadow.start + (index << shadow.granule_shift)
    distance = latest - access.stamp
    if 0 <= distance < lane * access.thread_step and distance % access.thread_step == 0:
        # A lower lane of this very store, whose value has not reached memory yet.
        old = access.values + distance // access.thread_step * access.size + within
    new = access.values + lane * access.size + within
    differences = 0
    for byte in range(1 << shadow.granule_shift):
        differences |= bytes_at(old)[byte] ^ bytes_at(new)[byte]
    return differences != 0


@native
def _check(access: Any, lane: int, chain: int, limit: int) -> bool:
    """Note each of the chain's first accesses that is not ordered before this one."""
    state, block = state_at(access.state), block_at(access.block)
    stamp, raced = access.stamp + lane * access.thread_step, False
    while chain and limit:
        if not _before(state, block, _head(chain), stamp):
            _note_race(state, stamp, _head(chain), access.first + words(access.offsets)[lane])
            raced = True
        chain, limit = link_at(-chain).rest if chain < 0 else 0, limit - 1
    return raced


@native
def _note_race(state: Any, stamp: int, earlier: int, offset: int) -> None:
    thread, other_thread = _thread_of(state, stamp), _thread_of(state, earlier)
    block, other_block = stamp >> state.block_shift, earlier >> state.block_shift
    one_warp = block == other_block and thread // WARP_SIZE == other_thread // WARP_SIZE
    problem = LOCK_STEP if one_warp and (stamp ^ earlier) & state.time_mask else RACE
    sites = (1 << state.thread_shift) - 1
    note = note_for(state, problem, (stamp & sites) >> KIND_BITS, (earlier & sites) >> KIND_BITS)
    if note.count == 0:
        note.block, note.thread = block, thread
        note.first, note.second, note.third = offset, other_block, other_thread
    note.count += note.last_stamp != stamp
    note.last_stamp = stamp
