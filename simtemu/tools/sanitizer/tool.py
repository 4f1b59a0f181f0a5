"""The host's side of the sanitizer."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from simtemu.ir.program import Program
from simtemu.runtime.options import using
from simtemu.runtime.tooling import Run, Tool
from simtemu.tools.sanitizer import messages
from simtemu.tools.sanitizer.instrumentation.observer import SanitizerObserver
from simtemu.tools.sanitizer.pipes.tool import PipeChecker
from simtemu.tools.sanitizer.plan import plan_of
from simtemu.tools.sanitizer.report import Report
from simtemu.tools.sanitizer.sides import host_tensors
from simtemu.tools.sanitizer.undefined.host import OriginTables
from simtemu.tools.sanitizer.undefined.shadows import ShadowStore
from simtemu.tools.sanitizer.workspace import Workspace


@contextmanager
def sanitize() -> Iterator[Report]:
    """Check the launches of a `with` block for races, undefined values and other likely bugs.

    It yields a report, whose `findings` grow with each launch. Printing the report explains them.
    """
    sanitizer = _Sanitizer()
    with using(sanitizer), using(PipeChecker(sanitizer.report)):
        yield sanitizer.report


class _Sanitizer(Tool):
    key = SanitizerObserver.key
    follows_empty_tensors = allows_reading_lane_loops = True

    def __init__(self) -> None:
        self.report = Report()

    def observer(self, program: Program) -> SanitizerObserver:
        return SanitizerObserver(plan_of(program), ShadowStore(program))

    def needs_one_worker(self, program: Program) -> bool:
        # An access and its record then change together without a lock, and every run finds the same.
        return True

    @contextmanager
    def watch(self, run: Run) -> Iterator[int]:
        plan, at = plan_of(run.program), run.program.at
        origins = OriginTables(plan, run)
        workspace = Workspace(plan, run, origins.address)
        yield workspace.address
        found = list(messages.findings(plan, workspace))
        self.report._add([*found, *origins.findings(found), *host_tensors(run)])
        if workspace.gave_up:
            message = f"`{run.program.name}` outgrew the sanitizer, which stopped looking for races partway"
            warnings.warn_explicit(message, RuntimeWarning, at.filename, at.line)
