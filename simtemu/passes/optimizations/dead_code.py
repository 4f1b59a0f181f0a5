"""Three passes that only delete. None changes a value that remains, so all keep the uniformity analysis."""

from __future__ import annotations

from simtemu.ir import nodes as n
from simtemu.ir.program import Program
from simtemu.passes.analyses.structure import structure
from simtemu.passes.analyses.uniformity import uniformity


def drop_marks(program: Program) -> Program:
    """Remove what only tools read. That is legal when no tool is on."""
    for node in program.nodes:
        if isinstance(node, n.Access):
            node.indices = ()
            if isinstance(node, n.Region):
                node.ends = ()
        elif isinstance(node, n.Apply | n.If):
            node.written = False
    program.splice({node: [] for node in program.all_of(n.Mark)})
    return program.revised(uniformity)


def remove_proven_checks(program: Program) -> Program:
    """Replace an `If` by one arm, where range analysis proves that every lane takes that arm.

    An `If` that merges variables stays, since it declares them, and so does one that a tool must see.
    """
    facts, arms = uniformity(program), dict[n.Node, n.Body]()
    for node in program.all_of(n.If):
        if (
            not (node.variables or node.written)
            and (outcome := facts.of(node.condition).constant) is not None
        ):
            arms[node] = node.body if outcome else node.otherwise
    if not arms:
        return program
    program.splice(arms)
    return program.revised(uniformity)


def eliminate_dead_code(program: Program) -> Program:
    """Remove pure values that nothing uses, and the `Set`s of variables that nothing reads."""
    sets = structure(program).sets
    pending = [
        node
        for node in program.nodes
        if not (node.is_pure or isinstance(node, n.Set)) or (isinstance(node, n.Apply) and node.written)
    ]
    live: set[n.Node | n.Variable] = set()
    while pending:
        if (node := pending.pop()) not in live:
            live.add(node)
            pending += node.operands()
            if isinstance(node, n.Get) and node.variable not in live:
                live.add(node.variable)
                pending += sets.get(node.variable, ())
    for construct in program.all_of(n.Construct):
        construct.variables = [each for each in construct.variables if each in live]
    program.splice({node: [] for node in program.nodes if node not in live})
    return program.revised(uniformity)
