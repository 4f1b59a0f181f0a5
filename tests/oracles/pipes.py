"""Which of a block's accesses its pipes could reorder, by reachability in a graph. It has no clocks.

Each piece of work has a start and an end, and an edge says that one moment comes no later than another. A
moment is held as the set of all the ends that lead to it, as the bits of an integer.
"""

from collections import defaultdict, deque
from typing import NamedTuple

SERIAL = {"S", "V", "M"}
PIPES = ("S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX")


class Hang(Exception):
    pass


class Touched(NamedTuple):
    memory: object
    bytes: int
    """A bit for each byte."""
    effect: str
    """"read", "write" or "atomic"."""
    label: object = None
    has_phase: bool = False


class Model:
    def __init__(self):
        self.front = defaultdict(int)
        """For a core's pipe, the work that has ended before its next work starts."""
        self.queued = defaultdict(int)
        """For a core's pipe, all the work that it has been given."""
        self.flags, self.released = defaultdict(deque), defaultdict(dict)
        self.history, self.count = defaultdict(list), 0
        self.began = {}
        """For each piece of work, its pipe and the work that had ended before it."""
        self.conflicts = set()
        """The label and effect of the earlier and of the later access, for each unordered conflict."""

    def _start(self, core, pipe):
        # The scalar pipe hands out the work, but its own accesses are not known to have ended.
        self.front[core, pipe] |= self.front[core, "S"] & ~self.queued[core, "S"]
        return self.front[core, pipe]

    def _drained(self, core, pipe):
        pipes = PIPES if pipe == "ALL" else (pipe,)
        done = 0
        for each in pipes:
            done |= self._start(core, each) | self.queued[core, each]
        return done

    def work(self, core, pipe, accesses):
        before, own = self._start(core, pipe), 1 << self.count
        self.count += 1
        for new in accesses:
            for work, old in self.history[new.memory]:
                if old.has_phase and new.has_phase and old.bytes & new.bytes and self.began[work][0] != pipe:
                    before |= work | self.began[work][1]
        self.front[core, pipe], self.began[own] = before, (pipe, before)
        for new in accesses:
            for work, old in self.history[new.memory]:
                is_conflict = old.bytes & new.bytes and (old.effect != new.effect or new.effect == "write")
                if is_conflict and not work & before and not (old.has_phase and new.has_phase):
                    self.conflicts.add((old.label, old.effect, new.label, new.effect))
        for new in accesses:
            self.history[new.memory].append((own, new))
        self.queued[core, pipe] |= own
        if pipe in SERIAL:
            self.front[core, pipe] |= own

    def set(self, core, pipe, flag):
        self.flags[flag].append(self._drained(core, pipe))

    def wait(self, core, pipe, flag):
        if not self.flags[flag]:
            raise Hang(flag)
        self.front[core, "S" if pipe == "ALL" else pipe] |= self.flags[flag].popleft()

    def lock(self, core, pipe, number):
        for releaser, done in self.released[core, number].items():
            if releaser != pipe:
                self.front[core, pipe] |= done

    def unlock(self, core, pipe, number):
        self.released[core, number][pipe] = self._drained(core, pipe)

    def barrier(self, core, pipe):
        done = self._drained(core, pipe)
        for each in PIPES if pipe == "ALL" else (pipe,):
            self.front[core, each] |= done


def rectangle(start, rows, length, pitch):
    """The bits of `rows` runs of `length` bytes."""
    bits = 0
    for row in range(rows if length > 0 else 0):
        bits |= (1 << length) - 1 << start + row * pitch
    return bits
