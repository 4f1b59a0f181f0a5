"""Runs the cores of a block as coroutines on one CPU thread.

Each core has a context of its own, and runs the same function as a block of one core would, until it finishes
or must wait. A driver takes the cores in turn. To the worker, the driver is the block function.
"""

from __future__ import annotations

from llvmlite import ir

from simtemu.codegen.code import POINTER, Code, Pointer
from simtemu.codegen.lanes import Lanes, llvm_type, where
from simtemu.ir import nodes as n
from simtemu.ir.program import Program
from simtemu.ir.types import BOOL, INT64
from simtemu.lowering.records import (
    DETAIL_WORDS,
    FIRST_CORE,
    RETIRE,
    BlockContext,
    LaunchRecord,
    Outcome,
    Team,
)
from simtemu.lowering.scheduling import flags

_DONE = -2
"""The `resume` of a core that has finished."""


def define_driver(
    module: ir.Module, name: str, core_function: ir.Function, program: Program, core_size: int
) -> int:
    """Gives the size of the block's context: a `Team`, and then the context of each core."""
    word, cores = llvm_type(INT64), len(program.cores)
    code, stride = Code.define(module, name, word, [POINTER, POINTER, word, word]), -(-core_size // 64) * 64
    launch, start, block, worker = code.builder.function.args
    head = Pointer(code, start)
    context, team = BlockContext.of(head), Team.of(head + BlockContext.SIZE)
    contexts = [BlockContext.of(head + FIRST_CORE + core * stride) for core in range(cores)]

    def run(core: BlockContext) -> Lanes:
        return Lanes(code, code.builder.call(core_function, [launch, core.value, block, worker]), INT64)

    def finish(outcome: Lanes | Outcome) -> None:
        code.finish(code.lanes(outcome, INT64))

    with code.when(context.resume <= 0):
        team.fill(0, Team.SIZE)
        for number, core in enumerate(contexts):
            core.core, core.stride, core.block, core.resume = number, stride, context.block, context.resume
        with code.when(context.resume == RETIRE):
            for core in contexts:
                run(core)
            finish(Outcome.FINISHED)
        context.resume = 1

    gave_way = code.cell(code.lanes(False, BOOL))
    with code.forever():
        signals, outcomes = team.signals_set, code.cell(code.lanes(0, INT64))
        for number, core in enumerate(contexts):
            # A vector core gives way to its sibling only: the cube might overwrite the tile that it stores.
            is_held = gave_way.get() & (number == 0 and cores > 1)
            outcomes.set(outcomes.get() | is_held.to(INT64) << Outcome.READY)
            with code.when((core.resume != _DONE) & ~is_held):
                outcome = run(core)
                outcomes.set(outcomes.get() | 1 << outcome)
                with code.when(outcome == Outcome.FINISHED):
                    core.resume = _DONE
                    if program.all_of(n.GridSignal):
                        record = LaunchRecord.of(Pointer(code, launch))
                        flags.note_end(record, team, number, program.cores[number])
                with code.when((outcome == Outcome.FAULTED) | (outcome == Outcome.ABANDONED), likely=False):
                    context.core, context.fault_node = number, core.fault_node
                    context.fault_thread = core.fault_thread
                    details = code.lanes(DETAIL_WORDS * INT64.size, INT64)
                    context[BlockContext.fault_details].copy_from(core[BlockContext.fault_details], details)
                    finish(outcome)

        def some(*kinds: Outcome) -> Lanes:
            return outcomes.get() & sum(1 << kind for kind in kinds) != 0

        with code.when(some(Outcome.SUSPENDED)):
            finish(Outcome.SUSPENDED)
        gave_way.set(some(Outcome.GAVE_WAY))
        with code.when(~some(Outcome.GAVE_WAY, Outcome.READY)):
            with code.when(~some(Outcome.BLOCKED)):
                finish(Outcome.FINISHED)
            with code.when(team.signals_set == signals, likely=False):
                _report_deadlock(context, contexts)
                finish(Outcome.FAULTED)
    code.builder.unreachable()
    return FIRST_CORE + cores * stride


def _report_deadlock(context: BlockContext, contexts: list[BlockContext]) -> None:
    """The fault is at the first core that waits. The details have each core's node, or -1, and its flag."""
    details = context[BlockContext.fault_details]
    for number, core in reversed(list(enumerate(contexts))):
        waits = core.resume != _DONE
        details.element(2 * number, INT64).store(where(waits, core.fault_node, -1))
        details.element(2 * number + 1, INT64).store(core[BlockContext.fault_details].load(INT64))
        with context.code.when(waits):
            context.core, context.fault_node = number, core.fault_node
