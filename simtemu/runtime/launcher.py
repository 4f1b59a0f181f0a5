"""Runs a typed program over a grid, and turns what it leaves behind into output and exceptions."""

from __future__ import annotations

import sys
from array import array
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any, NamedTuple

import numba
import numpy as np

from simtemu.ir import nodes as n
from simtemu.ir.printer import show
from simtemu.lowering.layout import NO_LIMIT, Launch, Needs
from simtemu.runtime import faults, interrupts, jit, options, output, threads
from simtemu.runtime.tooling import Memory, Run, Tool

_RUNS_PER_WORKER = 32
_BRIEF = 1 << 20
"""Operations, summed over threads, that take less time than waking another worker does."""
# Plain ints, because looking up enum members would be a fifth of a small launch.
_GRID = slice(int(Launch.BLOCKS), Launch.RUN + 1)
_FINISHED, _FAULTED, _EXCEPTION = int(Launch.FINISHED), int(Launch.FAULTED), int(Launch.EXCEPTION)


class Variant(NamedTuple):
    """A program as it is compiled for some tools."""

    record: array[int]
    """The part of the launch record that is the same each time."""
    worker: threads.Worker
    apart: list[tuple[int, int]]
    """Pairs of address words whose memory must not overlap."""


class Executable:
    def __init__(self, program: n.Program, addresses: dict[int, int]) -> None:
        self.program = program
        self.addresses = addresses
        """For each tensor or pointer parameter, the word with its address. Its size follows."""
        self.prints = any(isinstance(node, n.Print) for node in program.nodes)
        self.loops = any(isinstance(node, n.Loop) for node in program.nodes)
        threads_per_block = sum(node.threads for node in program.nodes if isinstance(node, n.Launch))
        self._few_blocks = 1 if self.loops else _BRIEF // (len(program.nodes) * max(threads_per_block, 32))
        self._variants: dict[Any, Variant] = {}

    @cached_property
    def _text(self) -> str:
        return show(self.program)

    def variant(self, tools: Sequence[Tool], overlapping: bool, optimize: bool = True) -> Variant:
        key = (overlapping, optimize, *[tool.key for tool in tools]) if tools else (overlapping, optimize)
        if key not in self._variants:
            observers = [tool.observer(self.program) for tool in tools]

            def build(name: str) -> tuple[Any, Any]:
                from simtemu.lowering.block import lower  # Not needed when the cache has the code.

                return lower(self.program, name, observers, overlapping, optimize)

            with jit.compiling():
                native = jit.load(f"{key} {[observer.key for observer in observers]}\n{self._text}", build)
            needs = Needs(*native.notes)
            record = array("q", [0] * Launch.ARGUMENTS)
            record[Launch.FUNCTION], record[Launch.CONTEXT_SIZE] = native.address, needs.context_size
            record[Launch.LIMIT] = NO_LIMIT
            apart = [(self.addresses[a], self.addresses[b]) for a, b in needs.apart]
            self._variants[key] = Variant(record, threads.worker_at(jit.shared(needs.worker)), apart)
        return self._variants[key]

    def launch(self, grid: tuple[int, int, int], words: list[int], observed: bool = True) -> None:
        settings = options.current()
        tools = (*options.everywhere, *settings.tools) if observed else ()
        variant = self.variant(tools, False, settings.optimize)
        for a, b in variant.apart:
            if words[a] < words[b] + words[b + 1] and words[b] < words[a] + words[a + 1]:
                variant = self.variant(tools, True, settings.optimize)
                break

        blocks = grid[0] * grid[1] * grid[2]
        workers = 1
        if blocks > (1 if settings.workers else self._few_blocks):
            workers = min(settings.workers or blocks, blocks, numba.config.NUMBA_NUM_THREADS)
        record = variant.record[:]
        record.fromlist(words)
        record[_GRID] = array("q", (blocks, *grid, blocks // (workers * _RUNS_PER_WORKER) or 1))
        may_take_long = self.loops or blocks > 1
        if tools or self.prints or settings.schedule_seed is not None:
            if any(tool.needs_one_worker(self.program) for tool in tools):
                workers = 1
            with ExitStack() as stack:
                self._equip(stack, record, Run(self.program, blocks, workers, self._memories(words)), tools)
                threads.run(variant.worker, record, workers, may_take_long, settings.timeout)
        else:
            threads.run(variant.worker, record, workers, may_take_long, settings.timeout)

        if may_take_long and record[_EXCEPTION]:
            raise _located(interrupts.take_exception(record), faults.interruption(self.program, record))
        if record[_FAULTED] or record[_FINISHED] < blocks:
            raise faults.explain(self.program, record, settings.timeout)

    def _memories(self, words: list[int]) -> list[Memory]:
        return [Memory(index, words[at], words[at + 1]) for index, at in self.addresses.items()]

    def _equip(self, stack: ExitStack, record: array[int], run: Run, tools: Sequence[Tool]) -> None:
        """Give the launch all that a plain one does without. It lasts until the stack closes."""
        settings = options.current()

        def lend(field: Launch, words: np.ndarray[Any, Any]) -> None:
            record[field] = words.ctypes.data
            stack.callback(words.__len__)  # Keeps it alive.

        if tools:
            lend(Launch.TOOLS, np.array([stack.enter_context(tool.watch(run)) for tool in tools], np.int64))
        if settings.schedule_seed is not None:
            generator = np.random.default_rng(settings.schedule_seed % (1 << 64))
            record[Launch.SEED] = int(generator.integers(1, 1 << 62))
            lend(Launch.ORDER, generator.permutation(run.blocks).astype(np.int64))
        if self.prints:
            stack.enter_context(output.collected(self.program, record))


def _located(error: BaseException, where: str) -> BaseException:
    """A signal handler's exception, with the kernel's line that it interrupted."""
    if type(error) is KeyboardInterrupt and not error.args:
        error.args = (where,)
    elif sys.version_info >= (3, 11):
        error.add_note(where)
    return error
