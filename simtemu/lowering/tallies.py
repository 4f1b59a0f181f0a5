"""Counters in global memory that a kernel only adds to, such as a histogram's bins.

Nothing in the kernel can see when those sums arrive. So each worker adds to a private copy, with no locked
instruction and no cache line to fight over, and adds that copy to the tensor when it has finished.

Legality. Every access to the tensor is an integer `atomic_add` or `atomic_sub` whose result is unused, so the
order of the sums cannot be seen. No other argument overlaps the tensor, which the host checks at each launch.
"""

from __future__ import annotations

from simtemu.ir import nodes as n
from simtemu.lowering.structure import Structure

_MOST_ELEMENTS = 1 << 14


def find(structure: Structure) -> tuple[dict[n.Value, n.Buffer], set[tuple[int, int]]]:
    """The tallies by their address, and the pairs of parameters that must then not overlap."""
    program = structure.program
    accesses: dict[int, list[n.Access]] = {}
    for node in program.nodes:
        if isinstance(node, n.Access) and node.buffer.space is n.Space.GM:
            for parameter in program.parameters_behind(node.buffer):
                accesses.setdefault(parameter, []).append(node)

    tallies, apart = {}, set()
    for parameter, nodes in accesses.items():
        if all(_only_adds(node, nodes[0].buffer) and node not in structure.used for node in nodes):
            tallies[nodes[0].buffer.address] = nodes[0].buffer
            apart |= {(parameter, other) for other in accesses if other != parameter}
    return tallies, apart


def _only_adds(node: n.Access, like: n.Buffer) -> bool:
    buffer = node.buffer
    if not (isinstance(node, n.Atomic) and node.operation in ("add", "sub") and buffer.dtype.is_integer):
        return False
    whole = isinstance(buffer.address, n.Argument) and buffer.dtype is like.dtype
    sizes = [size.value if isinstance(size, n.Constant) else None for size in (buffer.size, like.size)]
    return whole and sizes[0] == sizes[1] and sizes[0] is not None and sizes[0] <= _MOST_ELEMENTS
