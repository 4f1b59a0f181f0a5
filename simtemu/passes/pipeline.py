"""The passes, in order."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import TypeVar

from simtemu.ir.program import Program
from simtemu.passes.deadlocks import detect_deadlocks
from simtemu.passes.interleaving import interleave_warps
from simtemu.passes.interruption import mark_interruptible_loops
from simtemu.passes.mutexes import insert_mutexes
from simtemu.passes.optimizations.dead_code import drop_marks, eliminate_dead_code, remove_proven_checks
from simtemu.passes.optimizations.exchanges import mark_exchanges
from simtemu.passes.optimizations.if_conversion import convert_ifs
from simtemu.passes.optimizations.lane_loops import run_loops_by_lane, run_reading_loops_by_lane
from simtemu.passes.optimizations.privatization import privatize_reductions
from simtemu.passes.optimizations.recombination import recombine_indices
from simtemu.passes.optimizations.short_rows import version_short_rows
from simtemu.passes.optimizations.specialization import specialize
from simtemu.passes.optimizations.store_merging import merge_stores
from simtemu.passes.optimizations.value_numbering import number_values
from simtemu.passes.polling import mark_polling_loops
from simtemu.passes.staging import stage_overlapping_inputs

_T = TypeVar("_T")
Pass = Callable[[Program], Program]
"""A pass may change the nodes in place, and must then return `program.revised()`."""


@dataclass(frozen=True)
class CompileOptions:
    """All that decides a kernel's machine code besides its IR, and so part of the cache key."""

    optimize: bool = True
    tools: tuple[str, ...] = ()
    """The keys of the tools that observe it."""
    arguments_alias: bool = False
    """Whether the launch's arguments break a no-alias assumption of an earlier compilation."""
    known_words: tuple[tuple[int, int], ...] = ()
    """Words of the launch that are compiled in, each with its value."""
    tools_allow_lane_loops: bool = False
    tools_allow_reading_lane_loops: bool = False
    has_gather: bool = False
    """Whether the CPU has a quick gather instruction."""


def passes_for(options: CompileOptions) -> list[Pass]:
    optimize, is_observed = options.optimize, bool(options.tools)
    # Tools see the source as it is written, in lock-step, so passes that reorder it do not run under them.
    reorder = optimize and not is_observed
    by_lane = reorder or (optimize and options.tools_allow_lane_loops)
    listed: list[tuple[Pass, bool]] = [
        # These decide what a kernel does, so they come first and see the same IR under all options.
        (insert_mutexes, True),
        (detect_deadlocks, True),
        (stage_overlapping_inputs, True),
        (mark_polling_loops, True),
        (interleave_warps, True),
        # These change no result.
        (drop_marks, optimize and not is_observed),
        (_given(specialize, dict(options.known_words)), bool(options.known_words)),
        (number_values, optimize),
        (recombine_indices, optimize),
        (remove_proven_checks, optimize),
        (eliminate_dead_code, optimize),
        (privatize_reductions, reorder and not options.arguments_alias),
        (_given(run_loops_by_lane, options.arguments_alias), by_lane),
        (run_reading_loops_by_lane, optimize and options.tools_allow_reading_lane_loops and not by_lane),
        (version_short_rows, reorder and options.has_gather),
        (convert_ifs, reorder),
        (_given(merge_stores, options.arguments_alias), reorder),
        (mark_exchanges, optimize),
        (mark_interruptible_loops, True),
    ]
    return [each for each, runs in listed if runs]


def _given(run: Callable[[Program, _T], Program], setting: _T) -> Pass:
    return wraps(run)(lambda program: run(program, setting))


def run_passes(
    source: Program, options: CompileOptions, after_each: Callable[[str, Program], None]
) -> Program:
    """The program that is lowered. The source is left as it is. `after_each` gets each stage, by name."""
    program = source.clone()
    after_each("source", program)
    for each in passes_for(options):
        program = each(program)
        after_each(each.__name__, program)
    return program
