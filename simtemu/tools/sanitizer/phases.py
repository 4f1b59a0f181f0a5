"""Which accesses of a SIMT function can come between the same two block barriers.

All threads of a block wait at the same barrier, or the block faults. So a phase begins at one barrier, or at
the function's start, and holds only what that point reaches without passing another barrier. A tile that is
only read in a phase cannot race there. That frees the inner loop of a tiled product from all checks.
"""

from __future__ import annotations

from collections import defaultdict

from simtemu.ir import nodes as n


def phases_of(launch: n.Launch) -> dict[n.Access, int]:
    """For each access, a bit for each phase that it may be in."""
    phases: dict[n.Node, int] = defaultdict(int)
    bits: dict[n.Node, int] = {}

    def after(body: n.Body, current: int) -> int:
        for node in body:
            if isinstance(node, n.Access):
                phases[node] |= current
            elif isinstance(node, n.Barrier) and node.scope != "group":
                current = bits.setdefault(node, 2 << len(bits))
            elif isinstance(node, n.Leave):
                phases[node.scope] |= current
                current = 0
            elif isinstance(node, n.If):
                current = after(node.body, current) | after(node.otherwise, current)
            elif isinstance(node, n.Loop):
                while current & ~phases[node]:
                    phases[node] |= current
                    current = after(node.body, phases[node])
                current = 0
            elif isinstance(node, n.Construct):
                current = after(node.body, current) | phases[node]
        return current

    after(launch.body, 1)
    return {node: found for node, found in phases.items() if isinstance(node, n.Access)}
