"""If-conversion: a small divergent `If` becomes straight-line code, in which every lane computes both arms.

    If(%c, variables=[x])              %a = add(%v, 1)
      %a = add(%v, 1)            →     %x = select(%c, %a, %v)
      Set(x, %a)
    else
      Set(x, %v)
    %x = Get(x)

Legality. The arms only apply operations, and those are total, so a lane that would not have run an arm can
neither fault in it nor be seen there.
"""

from __future__ import annotations

from simtemu.ir import nodes as n
from simtemu.ir.operations import EXPENSIVE, Undefined
from simtemu.ir.program import Program
from simtemu.numerics import operations as ops
from simtemu.passes.analyses.structure import structure
from simtemu.passes.analyses.uniformity import uniformity


def convert_ifs(program: Program) -> Program:
    tree, chosen = structure(program), dict[n.If, None]()
    for node in program.all_of(n.If):
        if node in uniformity(program).divergent and node not in chosen and tree.size(node) <= 8 * EXPENSIVE:
            inside = tree.inside(node)
            nested = [node, *(each for each in inside if isinstance(each, n.If))]
            merged = {variable for each in nested for variable in each.variables}
            is_pure = all(
                isinstance(each, n.Apply | n.Get | n.If)
                or (isinstance(each, n.Set) and each.variable in merged)
                for each in inside
            )
            if is_pure and sum(_cost(each) for each in inside if isinstance(each, n.Apply)) <= EXPENSIVE:
                chosen |= dict.fromkeys(nested)
    if not chosen:
        return program

    spliced: dict[n.Node, n.Body] = {}
    selects: dict[n.Variable, n.Value] = {}
    for node in chosen:
        spliced[node] = [each for arm in node.bodies() for each in arm if not isinstance(each, n.Set)]
        arms = [
            {each.variable: each.value for each in arm if isinstance(each, n.Set)} for arm in node.bodies()
        ]
        for variable in node.variables:
            inputs = node.condition, arms[0][variable], arms[1][variable]
            selects[variable] = n.Apply(variable.dtype, ops.SELECT, inputs, width=variable.width, at=node.at)
            spliced[node].append(selects[variable])
    gets = [node for node in program.all_of(n.Get) if node.variable in selects]
    program.splice(spliced | {get: [] for get in gets})
    program.replace_uses({get: selects[get.variable] for get in gets})
    return program.revised()


def _cost(node: n.Apply) -> int:
    divisor = node.inputs[-1]
    is_power_of_two = (
        isinstance(divisor, n.Constant) and node.dtype.is_integer and int(divisor.value).bit_count() == 1
    )
    return (
        1 if node.operation.undefined is Undefined.ON_BAD_DIVISOR and is_power_of_two else node.operation.cost
    )
