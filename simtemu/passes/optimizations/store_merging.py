"""Groups stores that fill memory between them, such as `out[2 * i]` and `out[2 * i + 1]`.

Alone, each is 32 scalar stores. The lowering writes a whole group with vector stores where its last member
stands, if all lanes are active and the whole run is in range. Otherwise each store stays as it is.

Legality. The members touch different elements, so their order cannot be seen. Between the first and the last
stand only operations and loads of other memory, so nothing can notice that the earlier ones are late.
"""

from __future__ import annotations

from collections.abc import Hashable

from simtemu.ir import nodes as n
from simtemu.ir.program import Program, expression_key
from simtemu.ir.types import WARP_SIZE
from simtemu.passes.analyses.addresses import disjoint_if, linear_form
from simtemu.passes.analyses.structure import structure
from simtemu.passes.analyses.uniformity import uniformity

_MOST_WAYS = 4


def merge_stores(program: Program, arguments_alias: bool = False) -> Program:
    tree = structure(program)
    for first in program.all_of(n.Store):
        ways = _lane_stride(program, first)
        if first.merged or not ways or tree.lane_loop_of(first):
            continue
        members, no_alias = _members(program, first, ways)
        lowest = min(members)
        if sorted(members) == list(range(lowest, lowest + ways)) and not (no_alias and arguments_alias):
            program.no_alias |= no_alias
            for constant, store in members.items():
                store.merged = n.MergedStore(constant - lowest, ways)
    return program


def _lane_stride(program: Program, store: n.Store) -> int | None:
    offsets = uniformity(program).of(store.offset).offsets
    strides = range(2, _MOST_WAYS + 1)
    return next((each for each in strides if offsets == tuple(range(0, each * WARP_SIZE, each))), None)


def _members(program: Program, first: n.Store, ways: int) -> tuple[dict[int, n.Store], set[tuple[int, int]]]:
    """The stores that may join the first, by the constant in their offset, and what must not overlap."""
    tree, no_alias = structure(program), set[tuple[int, int]]()
    family, constant = _split(program, first)
    members, node = {constant: first}, program.nodes[first.number]
    while len(members) < ways and node.number < tree.last(tree.parent[first]):
        node = program.nodes[node.number + 1]
        if tree.parent[node] is not tree.parent[first] or not _same_arm(tree.parent[first], first, node):
            break
        if isinstance(node, n.Store):
            other, constant = _split(program, node)
            if other != family or members.setdefault(constant, node) is not node:
                break
        elif isinstance(node, n.Load) and (pairs := disjoint_if(program, first, node)) is not None:
            no_alias |= pairs
        elif not node.is_pure:
            break
    return members, no_alias


def _same_arm(parent: n.Node, one: n.Node, other: n.Node) -> bool:
    arm = parent.otherwise if isinstance(parent, n.If) else []
    return not arm or (one.number < arm[0].number) == (other.number < arm[0].number)


def _split(program: Program, store: n.Store) -> tuple[Hashable, int]:
    terms, constant = linear_form(program, store.offset)
    buffer = store.buffer
    where = buffer.space, buffer.dtype, expression_key(buffer.address), expression_key(buffer.size)
    return (where, frozenset(terms.items()), _lane_stride(program, store)), constant
