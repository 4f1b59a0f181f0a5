"""Cooperative groups inside a warp: `ThreadBlockTile` and `CoalescedGroup`."""

from typing import NamedTuple

from tests.fuzz.evaluator.scalars import require


class Members(NamedTuple):
    """The run-time value of a handle. A member's rank is its position in `lanes`."""

    lanes: tuple
    meta_rank: int = 0
    meta_size: int = 1


def tiled_partition(thread, parent, size):
    """`parent` is None for the whole block."""
    rank, count = (thread.index, thread.count) if parent is None else (thread.lane, len(parent.lanes))
    require(size in (1, 2, 4, 8, 16, 32) and count % size == 0, "a bad partition size")
    first = thread.lane - thread.lane % size
    return Members(tuple(range(first, first + size)), rank % count // size, count // size)


def _binary_partition(rank, group, own, everyone):
    require(None not in everyone, "a partition that members miss")
    side = [lane for lane, other in zip(group.lanes, everyone, strict=True) if bool(other[0]) == bool(own[0])]
    return Members(tuple(side)) if len(side) == len(everyone) else Members(tuple(side), int(bool(own[0])), 2)


def _shuffle(source_rank):
    def compute(rank, group, own, everyone):
        require(None not in everyone, "a shuffle that members miss")
        source = source_rank(rank, own[1], len(everyone))
        return everyone[source][0] if 0 <= source < len(everyone) else own[0]

    return compute


def _butterfly(rank, mask, size):
    require(mask < size, "a lane mask that leaves the group")
    return rank ^ mask


def _votes(everyone):
    return [other is not None and bool(other[0]) for other in everyone]


# Each takes the caller's rank, its group, its operands, and those of every member. Absent ones are None.
METHODS = {
    "binary_partition": _binary_partition,
    "shfl": _shuffle(lambda rank, source, size: source % size),
    "shfl_up": _shuffle(lambda rank, delta, size: rank - delta),
    "shfl_down": _shuffle(lambda rank, delta, size: rank + delta),
    "shfl_xor": _shuffle(_butterfly),
    "ballot": lambda rank, group, own, everyone: sum(vote << k for k, vote in enumerate(_votes(everyone))),
    "any": lambda rank, group, own, everyone: int(any(_votes(everyone))),
    "all": lambda rank, group, own, everyone: int(all(_votes(everyone))),
}


def group_call(name, dtype, operands):
    """`operands` has, for each active lane, its group and then the method's arguments."""
    if name == "coalesced_threads":
        return dict.fromkeys(operands, Members(tuple(sorted(operands))))
    results = {}
    for lane, (group, *own) in operands.items():
        everyone = [operands[member][1:] if member in operands else None for member in group.lanes]
        results[lane] = METHODS[name](group.lanes.index(lane), group, own, everyone)
    return results
