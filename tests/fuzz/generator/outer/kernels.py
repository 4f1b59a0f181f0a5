"""Whole outer kernels.

A kernel first fills its part of UB from a tensor, and at last stores all of it. So every byte that a
statement changes is compared, and every byte that it must leave alone.
"""

import ast
from functools import partial

from tests.fuzz.evaluator.outer.registers import BYTES
from tests.fuzz.generator.loops import indented
from tests.fuzz.generator.outer import operations, transfers
from tests.fuzz.generator.outer.plan import Kind, OuterPlan
from tests.fuzz.generator.outer.registers import register_call

PIPES = ["MTE2", "MTE3", "V", "S"]


def _sync(plan):
    first, second = (f"pl.PipeType.{pipe}" for pipe in plan.random.sample(PIPES, 2))
    flag = f"set_pipe={first}, wait_pipe={second}, event_id={plan.integer(0, 7)}"
    mutex = f"pipe={first}, mutex_id={plan.between(16, 31)}"
    calls = plan.pick(
        [f"sync_src({flag})", f"sync_dst({flag})"],
        [f"mutex_lock({mutex})", f"mutex_unlock({mutex})"],
        [plan.pick("bar_all()", "bar_mte2()", "bar_mte3()")],
    )
    return [f"pl.system.{call}" for call in calls]


def _set_ctrl(plan):
    bit = plan.pick(59, 60)
    return [f"pl.set_ctrl_spr({bit}, {bit}, {int((bit == 59) == plan.chance(80))})"]


def _simt_copy(plan):
    """Threads mirror the valid part of one tile into another."""
    kind, name = Kind(plan.dtype(), plan.shape), plan.name("threads")
    rows, columns = kind.shape
    lines = [
        "column = pl.simt.linear_thread_idx()",
        "if column < source.valid_shape[1]:",
        "    for row in pl.range(source.valid_shape[0]):",
        f"        target[{rows - 1} - row, {columns - 1} - column] = source[row, column]",
    ]
    header = [f'@pl.vector_function(mode="simt", max_threads={columns})', f"def {name}(target, source):"]
    plan.definitions.append("\n".join([*header, *indented(lines)]))
    source, target = plan.tile(kind), plan.new_tile(kind, plan.allocate(kind.span, may_overlap=False))
    return [f"{name}[{columns}]({target.name}, {plan.slot(source)})"]


def _loop(plan, body):
    header = f"for {(counter := plan.name('i'))} in pl.range({plan.integer(plan.pick(0, 2), 4)}):"
    with plan.scope(counter):
        lines = body()
        if plan.chance(20):
            lines += [f"if {plan.condition()}:", f"    {plan.pick('break', 'continue')}", *body()]
    return [header, *indented(lines)]


def _branch(plan, body):
    lines = []
    for header in [f"if {plan.condition()}:", "else:"][: plan.pick(1, 2)]:
        with plan.scope():
            lines += [header, *indented(body())]
    return lines


SUBJECTS = {
    "transfers": {
        transfers.load: 6,
        transfers.store: 5,
        transfers.atomic_store: 2,
        transfers.restrided: 2,
        transfers.move: 3,
        transfers.fillpad: 2,
        transfers.scalar_copy: 2,
        operations.elementwise: 1,
        _simt_copy: 1,
    },
    "operations": {
        operations.elementwise: 12,
        operations.cast: 5,
        operations.select: 3,
        operations.along_an_axis: 4,
        transfers.load: 2,
        transfers.move: 1,
        transfers.scalar_copy: 1,
    },
    "registers": {register_call: 20, operations.elementwise: 1, transfers.load: 1},
}
"""The statements of each kind of kernel, and their weights."""


def _suite(plan, subject, count, depth=0):
    makers, has = dict(SUBJECTS[subject]), plan.features.__contains__
    makers |= {transfers.set_valid_shape: 6 * has("valid"), _sync: 2 * has("sync")}
    makers[_set_ctrl] = 3 * (has("ctrl") and subject != "transfers")
    makers[transfers.exchange] = 2 * (has("sync") and depth == 0 and subject == "transfers")
    if depth < 2:
        body = partial(_suite, plan, subject, 1 if subject == "registers" else 2, depth + 1)
        makers |= {partial(_loop, body=body): 3, partial(_branch, body=body): 2}
        makers[partial(transfers.pipeline, compute=body)] = 2 * (depth == 0)
    return [line for _ in range(count) for line in plan.weighted(makers)(plan)]


def draft(random, subject):
    """The source of a case that is probably legal."""
    plan = OuterPlan(random)
    lines = []
    if subject == "registers":
        lines += _set_ctrl(plan) * plan.has("ctrl", 80)
        lines += register_call(plan) + _suite(plan, subject, plan.pick(0, 0, 1))
    else:
        lines += _suite(plan, subject, plan.between(2, 6))
    # Register loads run past their tiles.
    shape = [1, (plan.end + (2 * BYTES if subject == "registers" else 32)) // plan.main.size]
    before, after = (
        plan.tensor(stem, plan.main, [plan.blocks, shape[1]]).name for stem in ("before", "after")
    )
    whole = plan.declare(
        "ub", f"pl.make_tile(pl.TileType(shape={shape}, dtype={plan.main.spelling}), addr=0)"
    )
    place = "[pl.get_block_idx(), 0]"
    lines = [f"pl.load({whole}, {before}, {place})", *lines, f"pl.store({after}, {whole}, {place})"]
    if subject == "transfers" and plan.chance(10):
        filled = plan.tensor("filled", plan.main, [plan.blocks, 40]).name
        extent = f"offset=pl.get_block_idx() * 40 + {plan.integer(0, 9)}, size={plan.integer(1, 31)}"
        plan.declarations.insert(0, f"pl.init_output({filled}, {extent}, value={plan.between(0, 9)})")
    parameters = ", ".join(f"{name}: {annotation}" for name, annotation in plan.parameters.items())
    body = [*plan.declarations, "with pl.section_vector():", *indented(lines)]
    kernel = "\n".join(["@pl.jit()", f"def kernel({parameters}):", *indented(body)])
    launch = {"evaluator": "outer", "grid": (plan.blocks,), "options": plan.options()}
    launch |= {"arguments": plan.arguments, "shapes": plan.shapes}
    source = "\n\n".join(["import simtemu.language as pl", *plan.definitions, kernel, f"LAUNCH = {launch}"])
    return ast.unparse(ast.parse(source)) + "\n"
