"""What flags, mutexes and barriers tell each pipe about the work of the others."""

from __future__ import annotations

from simtemu.codegen.records import WORD
from simtemu.ir.nodes import EVENTS, MUTEXES
from simtemu.tools.sanitizer.native.jit import Fields, lowest_lane, native, words
from simtemu.tools.sanitizer.pipes import layout
from simtemu.tools.sanitizer.pipes.layout import (
    CLOCK_SIZE,
    EVERY_PIPE,
    MUTEX_BITS,
    PIPE_COUNT,
    SAFE_EVENTS,
    SCALAR,
    SIGNALS,
    Trouble,
)
from simtemu.tools.sanitizer.pipes.native.heap import allocate, mutex_at, note, queue_at, sibling, token_at

FLAGS = PIPE_COUNT * PIPE_COUNT * EVENTS
QUEUES = FLAGS + 3 * SIGNALS
"""A core's own flags, and then those that each core of its block sends to it."""
QUEUE_SIZE, TOKEN_CLOCK, MUTEX_CLOCK = layout.TokenQueue.SIZE, layout.Token.SIZE, layout.MutexState.SIZE
MUTEX_SIZE = MUTEX_CLOCK + CLOCK_SIZE


@native
def clock_of(core: Fields, pipe: int) -> int:
    return core.clocks + pipe * CLOCK_SIZE


@native
def awaited(core: Fields, pipe: int, actor: int) -> int:
    """The time up to which an actor's work precedes what is queued on this pipe now.

    The scalar pipe queues all work, so what it has waited for counts too. Its own accesses do not.
    """
    time = words(clock_of(core, pipe))[actor]
    if actor == core.number * PIPE_COUNT + SCALAR:
        return time
    return max(time, words(clock_of(core, SCALAR))[actor])


@native
def _merge(state: Fields, clock: int, other: int) -> None:
    ours, theirs = words(clock), words(other)
    for actor in range(state.cores * PIPE_COUNT):
        ours[actor] = max(ours[actor], theirs[actor])


@native
def _snapshot(state: Fields, core: Fields, pipe: int, clock: int) -> None:
    """Write the clock of all the work that is on a pipe so far, or on every pipe."""
    first, end = (SCALAR, PIPE_COUNT) if pipe == EVERY_PIPE else (pipe, pipe + 1)
    for actor in range(state.cores * PIPE_COUNT):
        words(clock)[actor] = awaited(core, first, actor)
    for each in range(first + 1, end):
        _merge(state, clock, clock_of(core, each))
    for each in range(first, end):
        words(clock)[core.number * PIPE_COUNT + each] = state.now


@native
def barrier(state: Fields, core: Fields, pipe: int) -> None:
    own = core.number * PIPE_COUNT
    if pipe == EVERY_PIPE:
        _snapshot(state, core, pipe, clock_of(core, SCALAR))
        for each in range(PIPE_COUNT):
            words(clock_of(core, each))[own + SCALAR] = state.now
    else:
        words(clock_of(core, pipe))[own + pipe] = state.now


@native
def follow(state: Fields, core: Fields, pipe: int, earlier_pipe: int, time: int) -> None:
    """The hardware made a pipe wait for the operation that another pipe was given at `time`.

    That pipe's clock of the time is gone. Its present one, cut off at `time`, knows at least as much.
    """
    clock = words(clock_of(core, pipe))
    for actor in range(state.cores * PIPE_COUNT):
        is_its_own = actor == core.number * PIPE_COUNT + earlier_pipe
        clock[actor] = max(
            clock[actor], time if is_its_own else min(awaited(core, earlier_pipe, actor), time)
        )


# Flags.


@native
def _queue(state: Fields, core: Fields, index: int) -> Fields:
    if core.queues == 0:
        core.queues = allocate(state, QUEUES * QUEUE_SIZE)
    return queue_at(core.queues + index * QUEUE_SIZE)


@native
def _send(state: Fields, core: Fields, pipe: int, site: int, receiver: Fields, index: int) -> int:
    """Gives the address of the token's clock."""
    at, queue = (
        state.free_tokens or allocate(state, TOKEN_CLOCK + CLOCK_SIZE),
        _queue(state, receiver, index),
    )
    token = token_at(at)
    state.free_tokens, token.next, token.site = token.next, 0, site
    _snapshot(state, core, pipe, at + TOKEN_CLOCK)
    if queue.head:
        token_at(queue.tail).next = at
    else:
        queue.head = at
    queue.tail = at
    receiver.tokens += 1
    return at + TOKEN_CLOCK


@native
def _receive(state: Fields, core: Fields, pipe: int, index: int) -> None:
    queue = _queue(state, core, index)
    at = queue.head
    if at:
        _merge(state, clock_of(core, pipe), at + TOKEN_CLOCK)
        queue.head, token_at(at).next, state.free_tokens = token_at(at).next, state.free_tokens, at
        core.tokens -= 1


@native
def flag(state: Fields, core: Fields, site: int, facts: Fields, event: int, is_set: bool) -> None:
    origin, index = core.origin | site, (facts.pipe * PIPE_COUNT + facts.other_pipe) * EVENTS + event
    if not 0 <= event < EVENTS:
        note(state, Trouble.EVENT_RANGE.value, origin, origin, 0, event, event)
    elif is_set:
        if event >= SAFE_EVENTS:
            note(state, Trouble.HIGH_EVENT.value, origin, origin, 0, event, event)
        queue = _queue(state, core, index)
        if queue.head:
            note(state, Trouble.SET_TWICE.value, origin, core.origin | token_at(queue.tail).site, 0, event, 0)
        _send(state, core, facts.pipe, site, core, index)
    else:
        _receive(state, core, facts.other_pipe, index)


@native
def signal(state: Fields, core: Fields, pipe: int, event: int, peers: int, is_set: bool) -> None:
    for peer in range(state.cores):
        if peers >> peer & 1 and is_set:
            index = FLAGS + core.number * SIGNALS + event
            clock = _send(state, core, pipe, 0, sibling(state, core, peer), index)
            # The scalar pipe has made its earlier accesses long before another core can act on the signal.
            words(clock)[core.number * PIPE_COUNT + SCALAR] = state.now
        elif peers >> peer & 1:
            _receive(state, core, SCALAR if pipe == EVERY_PIPE else pipe, FLAGS + peer * SIGNALS + event)


@native
def lower_flags(state: Fields, core: Fields, reports: bool) -> None:
    index = 0
    while core.tokens:
        head = _queue(state, core, index).head
        if head == 0:
            index += 1
            continue
        if reports and index < FLAGS:
            origin = core.origin | token_at(head).site
            note(state, Trouble.LEFT_UP.value, origin, origin, 0, index % EVENTS, 0)
        _receive(state, core, SCALAR, index)


# Mutexes. The sections of an id follow one another, so the last unlock knows all that earlier ones did.


@native
def mutex(state: Fields, core: Fields, site: int, pipe: int, ids: int, is_mask: int, is_lock: bool) -> None:
    origin = core.origin | site
    if not is_mask:
        if not 0 <= ids < MUTEXES:
            note(state, Trouble.MUTEX_RANGE.value, origin, origin, 0, ids, ids)
            return
        ids = 1 << ids
    if core.mutexes == 0:
        core.mutexes = allocate(state, MUTEX_BITS * MUTEX_SIZE)
    while ids:
        number = lowest_lane(ids)
        ids &= ids - 1
        at = core.mutexes + number * MUTEX_SIZE
        lock = mutex_at(at)
        if is_lock:
            if lock.holders:
                note(state, Trouble.NESTED.value, origin, core.origin | lock.site, 0, number, 0)
            else:
                lock.site = site
            lock.holders |= 1 << pipe
            if lock.releaser != pipe:
                _merge(state, clock_of(core, pipe), at + MUTEX_CLOCK)
        elif lock.holders >> pipe & 1:
            lock.holders, lock.releaser = lock.holders ^ 1 << pipe, pipe
            _snapshot(state, core, pipe, at + MUTEX_CLOCK)
        else:
            note(state, Trouble.NOT_HELD.value, origin, origin, 0, number, 0)


@native
def release_mutexes(state: Fields, core: Fields, reports: bool) -> None:
    for number in range(MUTEX_BITS if core.mutexes else 0):
        lock = mutex_at(core.mutexes + number * MUTEX_SIZE)
        if lock.holders and reports:
            note(state, Trouble.LEFT_HELD.value, core.origin | lock.site, lock.site, 0, number, 0)
        lock.holders = 0


@native
def reset(state: Fields, core: Fields) -> None:
    """All that earlier blocks left in the shadow memory then counts as finished."""
    if core.clocks == 0:
        core.clocks = allocate(state, PIPE_COUNT * CLOCK_SIZE)
    for entry in range(PIPE_COUNT * CLOCK_SIZE // WORD):
        words(core.clocks)[entry] = state.now
