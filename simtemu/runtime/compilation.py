"""Takes a typed program through the passes and the lowering to machine code, for one set of options."""

from __future__ import annotations

import itertools
import os
import re
from array import array
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

from llvmlite import ir

from simtemu.errors import BadFd
from simtemu.ir.printer import show
from simtemu.ir.program import Program
from simtemu.lowering.records import NO_LIMIT, LaunchRecord, Requirements
from simtemu.lowering.scheduling.worker import worker_routine
from simtemu.passes.pipeline import CompileOptions, run_passes
from simtemu.runtime.native import jit, threads
from simtemu.runtime.tooling import Tool

after_each_pass: list[Callable[[Program], None]] = []
"""Callbacks that get the program after each pass. The tests register the verifier here."""


class Compilation:
    def __init__(self, source: Program, options: CompileOptions, tools: Sequence[Tool]) -> None:
        self._source, self._options, self._dump = source, options, _dump_stem(source)

        def build(name: str) -> tuple[ir.Module, Requirements]:
            from simtemu.lowering.statements import lower  # Not needed when the cache has the code.

            return lower(self.program, name, [tool.observer(self.program) for tool in tools])

        with jit.compiling():
            self._code = jit.load(f"{options}\n{show(source)}", build, self._dump)
            needs = Requirements(*self._code.notes)
            self.worker = threads.worker_at(jit.load_shared(worker_routine(needs.blocks_wait)).address)
        self.no_alias = needs.no_alias
        self.record = array("q", [0] * LaunchRecord.WORDS)
        """A template of the launch record, with the fields that are the same at every launch."""
        self.record[LaunchRecord.function] = self._code.address
        self.record[LaunchRecord.context_size] = needs.context_size
        self.record[LaunchRecord.limit] = NO_LIMIT

    @cached_property
    def program(self) -> Program:
        """The program after the passes. Faults and tools refer to its nodes by number.

        Passes are deterministic, so on a cache hit they run only when a fault or a tool needs the program.
        """
        stages = itertools.count()

        def after_each(name: str, program: Program) -> None:
            for check in after_each_pass:
                check(program)
            if self._dump:
                path = self._dump.with_name(f"{self._dump.name}.{next(stages):02}.{name}.ir")
                path.write_text(f"{show(program)}\n", encoding="utf-8")

        with jit.compiling():
            return run_passes(self._source, self._options, after_each)


def _dump_stem(program: Program) -> Path | None:
    """The path prefix of this compilation's `SIMTEMU_DUMP` files: the kernel's name and an unused number."""
    if not (folder := os.environ.get("SIMTEMU_DUMP")):
        return None
    name = re.sub(r"\W", "_", program.name)[:100]
    try:
        os.makedirs(folder, exist_ok=True)
        for number in itertools.count(1):
            stem = Path(folder, f"{name}-{number}")
            try:
                Path(f"{stem}.00.source.ir").touch(exist_ok=False)
            except FileExistsError:
                continue
            return stem
    except OSError as error:
        raise BadFd(f"cannot write to SIMTEMU_DUMP: {error}", "name a folder that can be written") from None
    return None
