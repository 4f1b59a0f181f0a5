"""Finds races, by keeping for each granule of memory the accesses that a later one could race with.

The accesses to a granule form groups that cannot race among themselves: loads, atomics, or stores of one
value. Without a race, each group is ordered after the one before. So an access that joins the current group
is checked against the previous one, and any other is checked against the current group and starts the next.

Of the current group we keep the `latest` access, and its `concurrent`: those not ordered before a later one.
Threads, blocks and the grid nest, so where only barriers order accesses, the one other that is furthest from
the latest stands for all, as one access stands for the `previous` group. Fences, flags and groups of lanes
do not nest. With them, those two words are chains of epochs for as long as there are links to spare.
"""

from __future__ import annotations

from typing import Any  # noqa: TID251

from simtemu.ir.types import MAX_THREADS, WARP_SIZE
from simtemu.tools.sanitizer.layout import (
    BLOCK_FENCED,
    GRID_FENCED,
    KIND_BITS,
    READ,
    SEEN,
    SITE_SHIFT,
    WRITE,
    ChainLink,
    Problem,
)
from simtemu.tools.sanitizer.native.clocks import key_of, thread_at
from simtemu.tools.sanitizer.native.jit import (
    Fields,
    access_at,
    block_at,
    bytes_at,
    call,
    link_at,
    native,
    shadow_at,
    state_at,
    words,
)
from simtemu.tools.sanitizer.native.notes import note_for

CONTENDED = -1 << 63
"""Set in `latest` unless all else that the granule holds is one epoch, ordered before it."""
KIND = (1 << KIND_BITS) - 1
LINK_SIZE = ChainLink.SIZE
RACE, LOCK_STEP, SIBLING_RACE = map(int, (Problem.RACE, Problem.LOCK_STEP, Problem.SIBLING_RACE))
WHOLE_CHAIN, RECENT_LINKS = 1 << 62, 64


# Order.


@native
def _thread_of(state: Fields, epoch: int) -> int:
    return epoch >> state.thread_shift & MAX_THREADS - 1


@native
def ordered_without_clocks(state: Any, block: Any, earlier: Any, epoch: Any) -> Any:  # noqa: ANN401
    """Whether program order or a barrier puts `earlier` first. It serves words and `Lanes` alike."""
    return (
        ((earlier ^ epoch) & state.identity_mask == 0)
        | ((earlier >= block.start) & (earlier < block.barrier))
        | (earlier & state.time_mask < block.grid_barrier)
    )


@native
def is_nearer(state: Any, a: Any, b: Any, epoch: Any) -> Any:  # noqa: ANN401
    """Whether `a`'s thread shares more of the grid's nesting with `epoch`'s than `b`'s does."""
    return (a ^ epoch) & state.identity_mask < (b ^ epoch) & state.identity_mask


@native
def _happens_before(state: Fields, block: Fields, earlier: int, epoch: int, is_exact: bool) -> bool:
    """Unless the answer must be exact, it may be False for a pair that a long chain of clocks orders."""
    if ordered_without_clocks(state, block, earlier, epoch):
        return True
    if not state.has_clocks:
        return False
    clock, owner = thread_at(block, _thread_of(state, epoch))[SEEN], earlier >> state.block_shift
    key = key_of(owner, _thread_of(state, earlier))
    return call(state.is_past, (state, clock, key, owner, earlier, is_exact)) != 0


# Chains. One is 0, an epoch, or the negated address of a `ChainLink`.


@native
def _head(chain: int) -> int:
    return link_at(-chain).epoch if chain < 0 else chain


@native
def _without_head(state: Fields, chain: int) -> int:
    if chain >= 0:
        return 0
    link = link_at(-chain)
    rest = link.rest
    link.rest, state.free_link = state.free_link, -chain
    return rest


@native
def _with_head(state: Fields, earlier: int, chain: int, epoch: int) -> int:
    """The chain and `earlier`. Without a link to spare, whichever of the two is further from `epoch`."""
    if chain == 0:
        return earlier
    address = state.free_link
    if address:
        state.free_link = link_at(address).rest
    elif state.next_link < state.links_end:
        address = state.next_link
        state.next_link += LINK_SIZE
    else:
        return chain if chain < 0 or is_nearer(state, earlier, chain, epoch) else earlier
    link_at(address).epoch, link_at(address).rest = earlier, chain
    return -address


# Accesses.


@native
def forget(state: Fields, shadow: Fields, index: int) -> None:
    """Free the chains of a granule that is contended."""
    for chain in (words(shadow.previous)[index], words(shadow.concurrent)[index]):
        while chain < 0:
            chain = _without_head(state, chain)


@native
def restore(state: Fields, shadow: Fields, index: int, epoch: int) -> None:
    """Record an access that is known not to race, and not to follow one of its own kind."""
    word = words(shadow.latest)[index]
    if word:
        others = _with_head(
            state, word & ~CONTENDED, words(shadow.concurrent)[index] if word < 0 else 0, epoch
        )
        joins = (word ^ epoch) & KIND == 0
        if not joins:
            previous = words(shadow.previous)[index]
            while previous < 0:
                previous = _without_head(state, previous)
            words(shadow.previous)[index] = others
        if joins or others < 0:
            words(shadow.concurrent)[index] = others if joins else 0
            epoch |= CONTENDED
    words(shadow.latest)[index] = epoch


def visit_granule(address: int, lane: int, granule: int, index: int, released: int) -> bool:
    """Check and record a lane's access to a granule, whose words are at `index`. Tell whether it raced.

    For an atomic, `released` is the highest level at which earlier ones have released to its element.
    """
    access = access_at(address)
    state, block, shadow = state_at(access.state), block_at(access.block), shadow_at(access.shadow)
    epoch = access.epoch + lane * access.thread_step
    word = words(shadow.latest)[index]
    words(shadow.latest)[index] = epoch
    if word == 0:
        return False
    latest, concurrent = word & ~CONTENDED, words(shadow.concurrent)[index] if word < 0 else 0
    previous, kind = words(shadow.previous)[index], epoch & KIND
    changes = kind == WRITE and _changes_value(access, lane, granule, latest)
    joins = kind == latest & KIND and not changes
    follows = _happens_before(state, block, latest, epoch, False)
    in_doubt = word < 0 or not follows

    # Of two stores, we know that their values differ only if memory still holds one of them.
    meets_previous = joins or kind != _head(previous) & KIND or (changes and latest & KIND == READ)
    raced = in_doubt and meets_previous and _check(access, lane, previous, RECENT_LINKS)
    if joins:
        while concurrent and _happens_before(state, block, _head(concurrent), epoch, False):
            concurrent = _without_head(state, concurrent)
        # An atomic that released comes before later ones, so the last ticket's holder may reset the counter.
        in_scope = released == GRID_FENCED or (released == BLOCK_FENCED and block.start <= latest < block.end)
        if not (follows or in_scope):
            concurrent = _with_head(state, latest, concurrent, epoch)
    else:
        if in_doubt:
            raced = _check(access, lane, latest, 1) | _check(access, lane, concurrent, WHOLE_CHAIN)
        while previous < 0:
            previous = _without_head(state, previous)
        previous, concurrent = _with_head(state, latest, concurrent, epoch), 0
        words(shadow.previous)[index] = previous
    if raced or concurrent or previous < 0:
        words(shadow.latest)[index] = epoch | CONTENDED
        if concurrent or words(shadow.concurrent)[index]:  # A page that is only read costs no memory.
            words(shadow.concurrent)[index] = concurrent
    return raced


@native
def _changes_value(access: Fields, lane: int, granule: int, latest: int) -> bool:
    """Whether a store gives this granule other bytes than the last store did."""
    shadow = shadow_at(access.shadow)
    within = (granule << shadow.granule_shift) + shadow.start - access.base & access.size - 1
    old = shadow.start + (granule << shadow.granule_shift)
    distance = latest - access.epoch
    if 0 <= distance < lane * access.thread_step and distance % access.thread_step == 0:
        # A lower lane of this very store, whose value has not reached memory yet.
        old = access.values + distance // access.thread_step * access.size + within
    new = access.values + lane * access.size + within
    differences = 0
    for byte in range(1 << shadow.granule_shift):
        differences |= bytes_at(old)[byte] ^ bytes_at(new)[byte]
    return differences != 0


@native
def _check(access: Fields, lane: int, chain: int, limit: int) -> bool:
    """Note each of the chain's first accesses that is not ordered before this one."""
    state, block = state_at(access.state), block_at(access.block)
    epoch, raced = access.epoch + lane * access.thread_step, False
    while chain and limit:
        if not _happens_before(state, block, _head(chain), epoch, True) and not state.gave_up:
            offset = access.first + words(access.offsets)[lane]
            _note_race(state, epoch, _head(chain), offset >> access.piece_shift)
            raced = True
        chain, limit = link_at(-chain).rest if chain < 0 else 0, limit - 1
    return raced


@native
def _note_race(state: Fields, epoch: int, earlier: int, offset: int) -> None:
    thread, other_thread = _thread_of(state, epoch), _thread_of(state, earlier)
    block, other_block = epoch >> state.block_shift, earlier >> state.block_shift
    one_warp = block == other_block and thread // WARP_SIZE == other_thread // WARP_SIZE
    problem = LOCK_STEP if one_warp and (epoch ^ earlier) & state.time_mask else RACE
    sites = (1 << state.thread_shift) - 1
    are_siblings = block // state.cores == other_block // state.cores and block != other_block
    # Cores that do the same work keep the same time, and would store the same values at it.
    in_step = (epoch ^ earlier) & (state.time_mask | sites) == 0
    if are_siblings and block % state.cores and other_block % state.cores and not in_step:
        problem = SIBLING_RACE
    note = note_for(state, problem, (epoch & sites) >> SITE_SHIFT, (earlier & sites) >> SITE_SHIFT)
    if note.count == 0:
        note.block, note.thread = block, thread
        note.first, note.second, note.third = offset, other_block, other_thread
    note.count += note.last_epoch != epoch
    note.last_epoch = epoch
