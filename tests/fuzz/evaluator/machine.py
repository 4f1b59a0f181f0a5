"""Memory, threads, and the order in which they run.

A thread is a generator. It stops wherever another thread could matter, and yields its *place*: a tuple of
the call sites, loops, iteration counts and arms that lead there. Places sort in program order, so running the
earliest one first is lock-step, and the lanes that stand at one place are the active ones. There is no mask.
"""

import itertools
import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.fuzz.evaluator.functions import ATOMICS, WARP
from tests.fuzz.evaluator.scalars import I64, DType, Unjudgeable, convert, require, wrap

MAX_ITERATIONS = 40_000
READ = "read"
BARRIER, GRID_BARRIER, GROUP_BARRIER = "barrier", "grid barrier", "group barrier"


class Fault(Exception):
    def __init__(self, kind, block):
        super().__init__(f"{kind} in block {block}")
        self.kind, self.block = kind, block


class OutOfBounds(Fault):
    def __init__(self, block):
        super().__init__("out-of-bounds", block)


@dataclass(eq=False)
class Storage:
    """The elements behind one or more arguments. None is an element that nothing has written."""

    dtype: DType
    values: list
    is_written: bool = False
    accesses: dict = field(default_factory=lambda: defaultdict(lambda: defaultdict(dict)))
    """By element, kind of access and thread: the place of the latest such access, and the block's clock."""
    relies_on_lock_step: bool = False

    def note(self, index, kind, thread, place):
        """Refuses a race. Accesses of one kind commute: reads, stores of one value, one sort of atomic."""
        block = thread.block
        for other_kind, parties in self.accesses[index].items():
            for other, (other_place, clock) in parties.items() if other_kind != kind else ():
                if other is thread or clock.grid_phase < block.clock.grid_phase:
                    continue
                require(other.block is block, "a race between blocks")
                if clock.phase < block.clock.phase or clock.syncs < thread.last_sync_with.get(other, 0):
                    continue
                require(other.index // WARP == thread.index // WARP, "a race between warps")
                # The lanes of one atomic go in ascending order. Those of one store have no order.
                is_atomic = not isinstance(kind, str)
                require(_in_sequence(other_place, place) or (is_atomic and other_place == place), "a race")
                self.relies_on_lock_step = True
        self.accesses[index][kind][thread] = place, block.clock


def _in_sequence(first, second):
    """Whether lock-step orders two places. It does not say which arm of an `if`, a bool here, runs first."""
    fork = next((step for step, other in zip(first, second, strict=False) if step != other), False)
    return not isinstance(fork, bool)


class Clock(NamedTuple):
    """How many barriers of each scope a block has passed."""

    grid_phase: int = 0
    phase: int = 0
    syncs: int = 0


@dataclass(eq=False)
class View:
    storage: Storage
    shape: list
    start: int = 0
    is_tile: bool = False

    def locate(self, indices):
        offset = 0
        for index, extent in zip(indices, self.shape, strict=True):
            offset = offset * extent + index
        offset = wrap(offset, I64)
        return self.start + offset if 0 <= offset < math.prod(self.shape) else None


def _coordinates(index, shape):
    return index % shape[0], index // shape[0] % shape[1], index // (shape[0] * shape[1])


def _three_axes(shape):
    return (*shape, 1, 1)[:3]


class Block:
    def __init__(self, index, grid):
        self.index = index
        self.grid_dim = _three_axes(grid)
        self.block_idx = _coordinates(index, self.grid_dim)
        self.clock = Clock()
        self.iterations = 0

    def _tick(self, scope):
        self.clock = self.clock._replace(**{scope: getattr(self.clock, scope) + 1})

    def launch(self, function, shape, arguments):
        """A generator, which stops at each grid barrier."""
        self._tick("phase")
        threads = [Thread(self, index, shape) for index in range(math.prod(shape))]
        yield from self._run(threads, function, arguments)
        self._tick("phase")

    def run_outer(self, function, arguments):
        return self._run([Thread(self, 0, (1,))], function, arguments)

    def _run(self, threads, function, arguments):
        steps = {thread: function(thread, (), *arguments) for thread in threads}
        waiting = defaultdict(dict)
        results = dict.fromkeys(threads)
        while True:
            for thread, result in results.items():
                try:
                    place, meeting, operands = steps[thread].send(result)
                except StopIteration:
                    continue
                waiting[place, meeting][thread] = operands
            if not waiting:
                return
            place, meeting = min(waiting, key=lambda stop: stop[0])
            arrivals = waiting.pop((place, meeting))
            results = dict.fromkeys(sorted(arrivals, key=lambda thread: thread.index))
            if meeting in (BARRIER, GRID_BARRIER):
                require(len(arrivals) == len(threads), "a barrier that some threads miss")
                if meeting == GRID_BARRIER:
                    yield place
                self._tick("phase" if meeting == BARRIER else "grid_phase")
            elif meeting == GROUP_BARRIER:
                self._sync_groups(threads, arrivals)
            elif meeting:
                results = _meet(*meeting, arrivals)

    def _sync_groups(self, threads, arrivals):
        self._tick("syncs")
        for thread, group in arrivals.items():
            for member in (threads[thread.index - thread.lane + lane] for lane in group.lanes):
                if member not in arrivals:
                    raise Fault("barrier-divergence", self.index)
                thread.last_sync_with[member] = self.clock.syncs


def run_blocks(blocks):
    """Runs generators that stop at barriers over all blocks, and yields when all have reached one."""
    for phase in itertools.count():
        stops = []
        try:
            for block in blocks:
                stops.append(next(block, None))
        except Fault:
            if phase or any(stops):
                raise Unjudgeable("a fault while other blocks wait, or may fault too") from None
            raise
        require(len(set(stops)) == 1, "a barrier that some blocks miss")
        if stops[0] is None:
            return
        yield


def _meet(function, name, dtype, arrivals):
    """The result of a warp function in each thread."""
    warps = defaultdict(dict)
    for thread, operands in arrivals.items():
        warps[thread.index // WARP][thread.lane] = operands
    results = {warp: function(name, dtype, lanes) for warp, lanes in warps.items()}
    return {thread: results[thread.index // WARP][thread.lane] for thread in arrivals}


class Thread:
    def __init__(self, block, index, shape):
        self.block = block
        self.index = index
        self.lane = index % WARP
        self.block_dim = _three_axes(shape)
        self.thread_idx = _coordinates(index, self.block_dim)
        self.block_idx, self.grid_dim = block.block_idx, block.grid_dim
        self.count = math.prod(shape)
        self.left_operands = []
        self.last_sync_with = {}

    def iterate(self, start=0, stop=I64.high, step=1):
        while start < stop:
            self.block.iterations += 1
            require(self.block.iterations < MAX_ITERATIONS, "a loop that runs too long")
            yield start
            start += step
            require(I64.holds(start), "a loop counter that overflows")

    def begin_logic(self, left, deciding):
        self.left_operands.append(bool(left) == deciding)
        return deciding

    def end_logic(self, deciding, right):
        """`and` and `or` run their right operand even when the left one has decided."""
        return deciding if self.left_operands.pop() else bool(right)

    def load(self, view, indices, place):
        index = view.locate(indices)
        if index is None and any(self.left_operands):
            return convert(0, view.storage.dtype)
        if index is None or view.storage.is_written:
            yield from self._access(view, index, READ, place)
        require(view.storage.values[index] is not None, "an uninitialized read")
        return view.storage.values[index]

    def store(self, value, view, indices, place):
        index = view.locate(indices)
        yield from self._access(view, index, repr(value), place)
        view.storage.values[index] = value

    def update(self, name, commutes, view, indices, operands, place):
        index = view.locate(indices)
        yield from self._access(view, index, (name,) if commutes else object(), place)
        old = view.storage.values[index]
        require(old is not None, "an uninitialized read")
        view.storage.values[index] = ATOMICS[name].compute(view.storage.dtype, old, *operands)
        return old

    def _access(self, view, index, kind, place):
        yield place, None, None  # First, since a thread that is behind this one may fault in another way.
        if index is None:
            raise OutOfBounds(self.block.index)
        view.storage.note(index, kind, self, place)


def clear_tile(view):
    view.storage.values = [None] * math.prod(view.shape)
    view.storage.accesses.clear()


def pick(items, index):
    require(0 <= index < len(items), "a tuple index out of range")
    return items[index]
