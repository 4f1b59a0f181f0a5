"""Runs a typed program over a grid, and then turns the launch record into output and exceptions."""

from __future__ import annotations

import sys
from array import array
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property, partial

import numba
import numpy as np
from numpy.typing import NDArray

from simtemu.codegen import target
from simtemu.errors import KernelFault
from simtemu.ir import nodes as n
from simtemu.ir.program import Program
from simtemu.lowering.records import GRID_FLAG_WORDS, MOST_SHARES, LaunchRecord
from simtemu.passes.analyses.addresses import written_parameters
from simtemu.passes.optimizations.specialization import specializable_words
from simtemu.passes.pipeline import CompileOptions
from simtemu.runtime import faults, guesses, options, output
from simtemu.runtime.arguments import empty_tensors
from simtemu.runtime.compilation import Compilation
from simtemu.runtime.guesses import KnownWords
from simtemu.runtime.native import interrupts, threads
from simtemu.runtime.tooling import LaunchControl, Memory, Run, Tool

_BATCHES_PER_WORKER = 32
_BRIEF = 1 << 20
"""A launch of fewer operations than this, summed over threads, is not worth waking another worker for."""
# These offsets are looked up once: doing so at each launch would cost a fifth of a small launch's time.
_GRID = slice(LaunchRecord.blocks, LaunchRecord.shares + 1)
_ONE_BLOCK = array("q", [1] * (_GRID.stop - _GRID.start))
_FINISHED, _FAULTED, _EXCEPTION = LaunchRecord.finished, LaunchRecord.faulted, LaunchRecord.exception


class Executable:
    """A program, and its machine code for each set of options that it has been launched with."""

    def __init__(
        self,
        program: Program,
        addresses: dict[int, int],
        parameters: Sequence[str] = (),
        tools: tuple[Tool, ...] = (),
    ) -> None:
        self.program = program
        self.addresses = addresses
        """For each tensor or pointer parameter, the index of its address word. The next word is its size."""
        self._parameters = parameters
        self._tools = tools
        """Tools that the program itself asks for."""
        self._signals_grid = bool(program.all_of(n.GridSignal))
        self.has_cube = "cube" in program.cores
        self._prints = bool(program.all_of(n.Print))
        self._loops = any(isinstance(node, n.Loop | n.TileOperation) for node in program.nodes)
        threads_per_block = sum(node.threads for node in program.all_of(n.Launch))
        self._few_blocks = 1 if self._loops else _BRIEF // (len(program.nodes) * max(threads_per_block, 32))
        self._sizes = [at + 1 for at in addresses.values()]
        self._guesses = guesses.Guesses(specializable_words(program))
        self._compilations: dict[tuple[object, ...], Compilation] = {}

    def compilation(
        self, tools: Sequence[Tool], optimize: bool, arguments_alias: bool = False, known: KnownWords = ()
    ) -> Compilation:
        key = (optimize, tuple([tool.key for tool in tools]) if tools else (), arguments_alias, known)
        if key not in self._compilations:
            by_lane = bool(tools) and all(tool.allows_lane_loops for tool in tools)
            reading = bool(tools) and all(tool.allows_reading_lane_loops for tool in tools)
            options = CompileOptions(*key, by_lane, reading, has_gather=target.has_mask_registers())
            self._compilations[key] = Compilation(self.program, options, tools)
        return self._compilations[key]

    @cached_property
    def _usual(self) -> Compilation:
        return self.compilation((), optimize=True)

    def launch(
        self,
        grid: tuple[int, int, int],
        words: list[int],
        arguments: Sequence[object] = (),
        tools: tuple[Tool, ...] | None = None,
    ) -> None:
        """By default the tools are those that are on."""
        settings = options.current()
        if tools is None:
            tools = (*options.everywhere, *settings.tools, *self._tools)
            for tool in tools:
                if supervise := tool.supervisor(self.program):
                    return supervise(partial(self.launch, grid, words, arguments), tools)
        if tools:
            tools = tuple(tool.for_launch(self._named(arguments), self._memories(words)) for tool in tools)
        if empty_tensors.storages and not any(tool.follows_empty_tensors for tool in tools):
            empty_tensors.forget(
                arguments[at] for at in written_parameters(self.program) if at < len(arguments)
            )
        known: KnownWords = ()
        if settings.optimize and sum(map(words.__getitem__, self._sizes)) >= guesses.LARGE_BYTES:
            known = self._guesses.update((*words, *grid))
        is_usual = settings.optimize and not (tools or known)
        compiled = self._usual if is_usual else self.compilation(tools, settings.optimize, False, known)
        for one, other in compiled.no_alias:
            a, b = self.addresses[one], self.addresses[other]
            if words[a] < words[b] + words[b + 1] and words[b] < words[a] + words[a + 1]:
                compiled = self.compilation(tools, settings.optimize, True, known)
                break

        blocks = grid[0] * grid[1] * grid[2]
        workers = 1
        if blocks > (1 if settings.workers else self._few_blocks):
            workers = min(settings.workers or blocks, blocks, numba.config.NUMBA_NUM_THREADS)
        record = compiled.record[:]
        record.fromlist(words)
        if self._signals_grid:
            record[LaunchRecord.grid_flags] = len(record)
            record.fromlist([0] * GRID_FLAG_WORDS)
        record[_GRID] = (
            _ONE_BLOCK
            if blocks == 1
            else array("q", (blocks, *grid, blocks // (workers * _BATCHES_PER_WORKER) or 1, 1))
        )
        may_take_long, name = self._loops or blocks > 1, self.program.name
        if tools or self._prints or settings.schedule_seed is not None:
            if any(tool.needs_one_worker(compiled.program) for tool in tools):
                workers = 1
            named, control = self._named(arguments), LaunchControl(record)
            run = Run(compiled.program, blocks, workers, self._memories(words), named, words, control)
            with ExitStack() as stack:
                self._equip(stack, record, run, tools)
                threads.run(
                    compiled.worker, record, workers, may_take_long, settings.timeout, name, control.clock
                )
        else:
            if workers > 1:
                record[LaunchRecord.shares] = min(workers, MOST_SHARES)
            threads.run(compiled.worker, record, workers, may_take_long, settings.timeout, name)

        if may_take_long and record[_EXCEPTION]:
            raise _located(interrupts.take_exception(record), faults.interruption(compiled.program, record))
        if record[_FAULTED] or record[_FINISHED] < blocks:
            raise _announced(faults.explain(compiled.program, record, settings.timeout), tools)

    def _named(self, arguments: Sequence[object]) -> dict[str, object]:
        return dict(zip(self._parameters, arguments, strict=True))

    def _memories(self, words: list[int]) -> list[Memory]:
        return [Memory(index, words[at], words[at + 1]) for index, at in self.addresses.items()]

    def _equip(self, stack: ExitStack, record: array[int], run: Run, tools: Sequence[Tool]) -> None:
        """Give the launch its tools' state, its schedule and its output buffer, until the stack closes."""
        settings = options.current()

        def lend(field: int, words: NDArray[np.int64]) -> None:
            record[field] = words.ctypes.data
            stack.callback(words.__len__)  # Keeps the array alive.

        if tools:
            states = [stack.enter_context(tool.watch(run)) for tool in tools]
            lend(LaunchRecord.tools, np.array(states, np.int64))
        if settings.schedule_seed is not None:
            generator = np.random.default_rng(settings.schedule_seed % (1 << 64))
            record[LaunchRecord.seed] = int(generator.integers(1, 1 << 62))
            lend(LaunchRecord.order, generator.permutation(run.blocks).astype(np.int64))
        if self._prints:
            stack.enter_context(output.collected(run.program, record))


def _announced(error: Exception, tools: Sequence[Tool]) -> Exception:
    if isinstance(error, KernelFault):
        for tool in tools:
            tool.on_fault(error)
    return error


def _located(error: BaseException, where: str) -> BaseException:
    """A signal handler's exception, annotated with the kernel line that the signal interrupted."""
    if type(error) is KeyboardInterrupt and not error.args:
        error.args = (where,)
    elif sys.version_info >= (3, 11):
        error.add_note(where)
    return error
