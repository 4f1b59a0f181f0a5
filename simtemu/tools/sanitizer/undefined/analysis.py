"""Which values can be undefined. The others get no shadow, and cost nothing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeVar

from simtemu.ir import nodes as n
from simtemu.ir.program import Program, analysis
from simtemu.ir.spaces import GM, PRIVATE, Space
from simtemu.numerics import atomics
from simtemu.numerics import operations as ops
from simtemu.passes.analyses.structure import structure

Holder = n.Value | n.Variable | Space
_T = TypeVar("_T")

DROPS_BITS = (ops.BIT_AND, ops.BIT_OR, ops.SHIFT_LEFT, ops.SHIFT_RIGHT)
"""Integer operations whose result can be defined though some bits of an operand are not."""
KEEPS_BITS = (ops.BIT_XOR, ops.INVERT, ops.BITCAST, ops.SELECT, ops.SHUFFLE, ops.BALLOT, *ops.RESIZES)


class Undefinedness:
    """Reachability along data dependences, from hardware memory, shuffles and unassigned registers."""

    def __init__(self, program: Program) -> None:
        feeds: dict[Holder, list[Holder]] = defaultdict(list)
        sources: list[Holder] = [GM, *(space for space in program.sizes if space.is_on_chip)]
        for node in program.nodes:
            sources += [
                each for each in node.operands() if isinstance(each, n.Constant) and each.is_undefined
            ]
            if isinstance(node, n.Collective) and node.operation is ops.SHUFFLE:
                sources.append(node)
            for source, target in _dependences(node):
                feeds[source].append(target)
        self.possible = _closure(sources, feeds.__getitem__)
        """The values, variables and spaces that can hold something undefined."""

        def bits_from(holder: Holder) -> Iterable[Holder]:
            if isinstance(holder, n.Get):
                return [holder.variable]
            if isinstance(holder, n.Variable):
                return [each.value for each in structure(program).sets.get(holder, ())]
            keeps = isinstance(holder, n.Apply | n.Collective) and holder.operation in KEEPS_BITS
            return holder.operands() if keeps and isinstance(holder, n.Value) else ()

        masked: list[Holder] = [
            value for node in program.all_of(n.Apply) if _drops_bits(node) for value in node.inputs
        ]
        self.by_bit = {
            each
            for each in _closure(masked, bits_from)
            if not isinstance(each, Space) and each.dtype.is_integer and each.width == 1
        }
        """The integers of which an operation may keep only some bits. Their shadows tell bits apart."""
        self.spaces = [space for space in program.sizes if space.is_on_chip or space is PRIVATE]
        """The spaces that have shadow memory in a block's scratch bytes."""


def _drops_bits(node: n.Apply) -> bool:
    if node.operation in ops.RESIZES:
        return node.dtype.is_integer and node.dtype.bits < node.inputs[0].dtype.bits
    return node.operation in DROPS_BITS


def _dependences(node: n.Node) -> Iterable[tuple[Holder, Holder]]:
    match node:
        case n.Apply() | n.Collective():
            return [(each, node) for each in node.inputs]
        case n.Counter():
            return [(node.start, node), (node.step, node)]
        case n.Get():
            return [(node.variable, node)]
        case n.Set():
            return [(node.value, node.variable)]
        case n.Load():
            return [(node.buffer.space, node)]
        case n.Atomic() if only_exchanges(node):
            return [(node.buffer.space, node)]
        case n.Store():
            return [(node.value, node.buffer.space)]
        case n.TileOperation():
            spaces = [(each.buffer.space, each.effect is n.Effect.READ) for each in node.regions]
            return [(one, other) for one, reads in spaces for other, too in spaces if reads and not too]
    return ()


def only_exchanges(node: n.Atomic) -> bool:
    """Whether the new element ignores the old one, which is then read as by a load."""
    return node.operation is atomics.EXCHANGE


def _closure(seeds: Iterable[_T], successors: Callable[[_T], Iterable[_T]]) -> set[_T]:
    found, pending = set(), list(seeds)
    while pending:
        if (each := pending.pop()) not in found:
            found.add(each)
            pending += successors(each)
    return found


@analysis
def undefinedness(program: Program) -> Undefinedness:
    return Undefinedness(program)
