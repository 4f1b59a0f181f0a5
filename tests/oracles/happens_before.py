"""The definition of a race, applied by brute force to a list of what each thread did."""

import itertools
from dataclasses import dataclass


@dataclass(frozen=True)
class Event:
    block: int
    thread: int
    step: int
    action: str
    """"load", "store", "atomic", "signal" (an atomic on a flag), a fence or a barrier."""
    data: tuple = ()
    """For an access, (address, value) for each byte."""
    flag: int = -1
    ticket: int = -1
    """How many signals on the flag came before this one."""


def _meet(a, b):
    """Whether two events are one barrier."""
    if (a.step, a.action) != (b.step, b.action):
        return False
    one_block = a.block == b.block
    return {
        "grid barrier": True,
        "block barrier": one_block,
        "group barrier": one_block and a.thread // 32 == b.thread // 32,
    }.get(a.action, False)


def _closed(after):
    for middle, event in itertools.product(after, after):
        if middle in after[event]:
            after[event] |= after[middle]
    return after


def _order(events):
    """For each event, those that it comes before."""
    after = {
        a: {
            b
            for b in events
            if _meet(a, b) or ((a.block, a.thread) == (b.block, b.thread) and a.step < b.step)
        }
        for a in events
    }
    fences = [event for event in events if event.action.endswith("fence")]
    signals = [event for event in events if event.action == "signal"]
    while True:
        _closed(after)
        new = [
            (fence, second)
            for fence, first, second in itertools.product(fences, signals, signals)
            if first in after[fence] and first.flag == second.flag and first.ticket < second.ticket
            if second not in after[fence] and (fence.action == "grid fence" or fence.block == second.block)
        ]
        if not new:
            return after
        for fence, second in new:
            after[fence].add(second)


def _conflict(a, b):
    shared = [(x, y) for (here, x) in a.data for (there, y) in b.data if here == there]
    if a.action != b.action:
        return bool(shared)
    return a.action == "store" and any(x != y for x, y in shared)


def races(events):
    """The pairs of events that race."""
    after = _order(events)
    pairs = itertools.combinations(events, 2)
    return [(a, b) for a, b in pairs if _conflict(a, b) and a not in after[b] and b not in after[a]]
