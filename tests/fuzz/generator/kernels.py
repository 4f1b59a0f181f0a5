"""Whole cases: a kernel in one of the launch spellings, with its arguments."""

import ast
import itertools
import re

from tests.fuzz.case import Case
from tests.fuzz.evaluator.scalars import Unjudgeable
from tests.fuzz.generator import products
from tests.fuzz.generator.indices import Term
from tests.fuzz.generator.loops import indented
from tests.fuzz.generator.outer import kernels as outer
from tests.fuzz.generator.plan import Choices, Plan
from tests.fuzz.generator.statements import Function

SUBJECTS = {
    "threads": 8,
    "overlaps": 2,
    "groups": 2,
    "idioms": 4,
    "transfers": 3,
    "operations": 2,
    "registers": 3,
    "products": 2,
}
"""What a kernel may be about, and each subject's share of a sweep."""


def draft(random, subject):
    """The source of a case that is probably legal."""
    if subject == "products":
        return products.draft(random)
    if subject in outer.SUBJECTS:
        return outer.draft(random, subject)
    plan = Plan(random, subject)
    function = Function(plan, budget=plan.between(4, 8) if plan.is_large else plan.between(1, 3))
    lines = function.through_tile() if plan.spelling != "direct" and plan.chance(25) else function.rest()
    # Values that nothing reads are a case of their own, so not all are stored.
    shown = [Term(*variable) for variable in function.variables.items() if plan.chance(85)]
    lines += [
        function.observe(term) for term in shown[-5 if plan.is_large else -2 :] or [function.anything(2)]
    ]
    limit = plan.pick(plan.block_size, 256, 2048)
    launch = {"grid": plan.grid}
    if plan.spelling == "direct":
        decorator = f'@pl.jit(mode="simt", max_threads={limit})'
        passed = function.finish("kernel", [decorator], [], lines, annotates=True)
        launch["threads"] = plan.threads
    else:
        decorator = (
            '@pl.vector_function(mode="simt", ' if plan.spelling == "bracket" else "@pl.simt.function("
        )
        passed = function.finish("threads", [f"{decorator}max_threads={limit})"], [], lines)
        plan.definitions.append(_outer_kernel(plan, passed))
    launch["options"] = plan.options()
    launch["arguments"] = {name: plan.arguments[name] for name in passed if name in plan.arguments}
    source = "\n\n".join(["import simtemu.language as pl", *plan.definitions, f"LAUNCH = {launch}"])
    return ast.unparse(ast.parse(source)) + "\n"


def _outer_kernel(plan, passed):
    addresses = itertools.accumulate((-(-tile.size // 4) * 32 for tile in plan.tiles), initial=0)
    lines = [
        f"{tile.name} = pl.make_tile(pl.TileType(shape={tile.shape}, dtype={tile.dtype.spelling}, "
        f"target_memory=pl.MemorySpace.Vec), addr={address})"
        for tile, address in zip(plan.tiles, addresses, strict=False)
    ]
    arguments = ", ".join(passed)
    launch = [f"threads[{', '.join(map(str, plan.threads))}]({arguments})"]
    if plan.spelling == "launch":
        launch = [f"pl.simt.launch(threads, threads={plan.threads}, args=({arguments},))"]
    for name in passed:
        if plan.parameters.get(name) == "pl.DT_INT64" and plan.chance(40):
            change = plan.pick(f"{name} + pl.get_block_idx()", f"{name} * pl.get_block_num()", plan.number())
            launch = [re.sub(rf"\b{name}\b", str(change), launch[0])]
    if plan.chance(15):
        launch = [plan.pick("for repeat in pl.range(2):", "if pl.get_block_idx() != 1:"), *indented(launch)]
    parameters = ", ".join(f"{name}: {plan.parameters[name]}" for name in passed if name in plan.parameters)
    body = [*lines, "with pl.section_vector():", *indented(launch)]
    return "\n".join(["@pl.jit()", f"def kernel({parameters}):", *indented(body)])


def generate(random, subject=None):
    """A case on which the evaluator has a verdict, and that verdict."""
    subject = subject or Choices(random).weighted(SUBJECTS)
    while True:
        try:
            case = Case(draft(random, subject))
            return case, case.evaluate()
        except Unjudgeable:
            continue
