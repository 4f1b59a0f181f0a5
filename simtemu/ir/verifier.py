"""Checks the rules of the IR that passes and the lowering rely on. A failure is a bug in simtemu."""

from __future__ import annotations

from simtemu.ir import nodes as n
from simtemu.ir.program import Program, walk
from simtemu.ir.spaces import Owner
from simtemu.ir.types import BOOL, INT64


class MalformedIR(AssertionError):
    pass


def verify(program: Program) -> None:
    nodes = list(walk(program.body))
    if nodes != program.nodes or [node.number for node in nodes] != list(range(len(nodes))):
        raise MalformedIR("the nodes are not numbered in order, or one stands in two places")
    _Verifier(program).body(program.body, [])


class _Verifier:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.visible: set[object] = set()
        """The values that dominate this point, and the variables that are declared here."""

    def body(self, body: n.Body, around: list[n.Node]) -> set[object]:
        """Check a list of statements, and return what they added to `visible`."""
        added: set[object] = set()
        for node in body:
            if problem := self.problem(node, body, around):
                raise MalformedIR(f"node {node.number}, a {type(node).__name__} at {node.at}: {problem}")
            # The variables of a construct are set before and within it, and read after it.
            inner = node.body[-1:] if isinstance(node, n.Scope) else []
            declared = [each for each in (node, *inner) if isinstance(each, n.Construct)]
            new = set[object](variable for each in declared for variable in each.variables) - self.visible
            self.visible |= new
            for each in node.bodies():
                within = self.body(each, [*around, node])
                if isinstance(node, n.RegisterCall):
                    new |= within
                else:
                    self.visible -= within
            self.visible.add(node)
            added |= new | {node}
        return added

    def problem(self, node: n.Node, body: n.Body, around: list[n.Node]) -> str | None:
        parent = around[-1] if around else None
        in_simt = any(isinstance(outer, n.Launch) for outer in around)
        for value in node.operands():
            if not (value in self.visible or isinstance(value, n.Constant | n.Argument | n.Position)):
                return f"its operand %{value.number} does not dominate it"
        if isinstance(node, n.Core) != (parent is None):
            return "the program's own statements are its cores, and nothing else"
        if isinstance(node, n.Region) != isinstance(parent, n.TileOperation):
            return "a tile operation's statements are its regions, and nothing else"
        if in_simt and isinstance(node, n.Set) and not _precedes_jump(node, body, parent):
            return "it does not stand just before a jump"
        match node:
            case n.Get() | n.Set() if node.variable not in self.visible:
                return f"the variable {node.variable.name} is not declared here"
            case n.Get() | n.Set():
                value = node if isinstance(node, n.Get) else node.value
                if (value.dtype, value.width) != (node.variable.dtype, node.variable.width):
                    return f"the variable {node.variable.name} has another type"
            case n.If() if node.condition.dtype is not BOOL:
                return "its condition is no BOOL"
            case n.Leave() if node.scope not in around:
                return "it is outside the scope that it leaves"
            case n.Loop() if not (
                isinstance(parent, n.Scope) and parent.exit == "break" and body[-1] is node
            ):
                return "it is not last in a `break` scope"
            case n.Counter() if not (isinstance(parent, n.Loop) and body[0] is node):
                return "it is not first in a loop"
            case n.Counter() if in_simt and node.is_vectorized and not getattr(around[-2], "by_lane", False):
                return "it is vectorised, but its loop does not run lane by lane"
            case n.Collective() | n.Atomic() | n.Fence() if not in_simt:
                return "it is outside SIMT code"
            case n.TileOperation() | n.Call() | n.Sync() if in_simt:
                return "it is inside SIMT code"
            case n.TileOperation() if sorted(node.order) != ["r"] * len(node.body) + ["s"] * len(
                node.scalars
            ):
                return "its order does not list its regions and scalars"
            case n.Access():
                if any(
                    each.dtype is not INT64 for each in (node.buffer.address, node.buffer.size, node.offset)
                ):
                    return "its address is not computed in INT64"
                if (
                    node.buffer.space.owner in (Owner.CORE, Owner.BLOCK)
                    and node.buffer.space not in self.program.sizes
                ):
                    return f"the program has no {node.buffer.space}"
        return None


def _precedes_jump(node: n.Set, body: n.Body, parent: n.Node | None) -> bool:
    """Other `Set`s may come between, and so may the conversions of their values."""
    following = next(
        (each for each in body[body.index(node) :] if not isinstance(each, n.Set | n.Apply)), None
    )
    if following is None:
        return isinstance(parent, n.Construct) and node.variable in parent.variables
    return isinstance(following, n.Leave | n.Loop)
