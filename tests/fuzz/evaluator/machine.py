"""Memory, threads, and the order in which they run.

A thread is a generator. It stops wherever another thread could matter, and yields its *place*: a tuple of
the call sites, loops and iteration counts that lead there. Places sort in program order, so running the
earliest one first is lock-step, and the lanes that stand at one place are the active ones. There is no mask.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field

from tests.fuzz.evaluator.functions import ATOMICS, WARP
from tests.fuzz.evaluator.scalars import I64, DType, convert, require, wrap

MAX_ITERATIONS = 40_000
READ = "read"
BARRIER = "barrier"


class OutOfBounds(Exception):
    def __init__(self, block):
        super().__init__(f"an access out of bounds in block {block}")
        self.block = block


@dataclass(eq=False)
class Storage:
    """The elements behind one or more arguments. None is an element that nothing has written."""

    dtype: DType
    values: list
    is_written: bool = False
    accesses: dict = field(default_factory=lambda: defaultdict(lambda: defaultdict(set)))

    last_places: dict = field(default_factory=dict)

    def note(self, index, kind, thread, place):
        """Refuses a race. Accesses of one kind commute: reads, stores of one value, one sort of atomic."""
        block, phase = thread.block.index, thread.block.phase
        # Lock-step orders the stores of a warp too, if they update what they have read, one at a time.
        updates = (block, phase, thread.index) in self.accesses[index][READ]
        is_ordered = kind == READ or (updates and self.last_places.get(index) != place)
        self.last_places[index] = place
        for other_kind, parties in self.accesses[index].items():
            if other_kind == kind:
                continue
            for other_block, other_phase, other in parties:
                require(other_block == block, "a race between blocks")
                if other_phase == phase and other != thread.index:
                    in_step = other // WARP == thread.index // WARP and (is_ordered or other_kind == READ)
                    require(in_step, "a race within a block")
        self.accesses[index][kind].add((block, phase, thread.index))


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
        self.phase = 0
        self.iterations = 0

    def launch(self, function, shape, arguments):
        self.phase += 1
        self._run([Thread(self, index, shape) for index in range(math.prod(shape))], function, arguments)
        self.phase += 1

    def run_outer(self, function, arguments):
        self._run([Thread(self, 0, (1,))], function, arguments)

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
            if meeting == BARRIER:
                require(len(arrivals) == len(threads), "a barrier that some threads miss")
                self.phase += 1
            results = dict.fromkeys(arrivals) if meeting in (None, BARRIER) else _meet(*meeting, arrivals)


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
        self.left_operands = []

    def count(self, start=0, stop=I64.high, step=1):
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
        yield from self._access(view, index, name if commutes else object(), place)
        old = view.storage.values[index]
        require(old is not None, "an uninitialized read")
        view.storage.values[index] = ATOMICS[name].compute(view.storage.dtype, old, *operands)
        return old

    def _access(self, view, index, kind, place):
        if index is None:
            raise OutOfBounds(self.block.index)
        yield place, None, None
        view.storage.note(index, kind, self, place)


def clear_tile(view):
    view.storage.values = [None] * math.prod(view.shape)
    view.storage.accesses.clear()


def pick(items, index):
    require(0 <= index < len(items), "a tuple index out of range")
    return items[index]
