"""The progress bar of a long launch. The ticker thread draws it, so a short launch pays nothing for it."""

from __future__ import annotations

import os
import sys
import threading
import time
from array import array
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING

from simtemu.errors import printable
from simtemu.lowering.records import LaunchRecord

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS = 2.0
_REDRAW_SECONDS = 0.2

Running = tuple["array[int]", str]
"""A launch's record, and its kernel's name."""


class ProgressBar:
    def __init__(self, running: list[Running]) -> None:
        self.may_be_visible = False
        """If so, a launch must call `erase` once it has left `running`."""
        self._running, self._lock = running, threading.Lock()
        self._launch: Running | None = None
        self._began = self._due = 0.0
        self._bar: Progress | None = None

    def tick(self, launch: Running) -> None:
        now = time.monotonic()
        if launch is not self._launch:
            self._launch, self._began, self._due = launch, now, now + _QUIET_SECONDS
        if now < self._due:
            return
        self._due = now + _REDRAW_SECONDS
        with suppress(OSError, ValueError), self._lock:  # Standard error may have been closed.
            # The flag is set before the test, so a launch that ends meanwhile either fails it or erases.
            self.may_be_visible = self.may_be_visible or _is_wanted()
            if self.may_be_visible and any(each is launch for each in self._running):
                self._draw(*launch, now - self._began)

    def erase(self) -> None:
        with suppress(OSError, ValueError), self._lock:
            bar, self._bar, self.may_be_visible = self._bar, None, False
            if bar:
                bar.stop()

    def _draw(self, record: array[int], name: str, seconds: float) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        done, blocks = record[LaunchRecord.finished], record[LaunchRecord.blocks]
        left = timedelta(seconds=round(seconds * (blocks - done) / done)) if done else "unknown time"
        if self._bar is None:
            self._bar = Progress(
                TextColumn("{task.description}", markup=False),
                BarColumn(bar_width=20),
                TextColumn("{task.completed:,} of {task.total:,} blocks, {task.fields[left]} left"),
                console=Console(file=sys.stderr),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._bar.add_task(printable(name), total=blocks, completed=done, left=left)
            self._bar.start()
            self._bar.console.show_cursor()  # A process that is killed could not show it again.
        self._bar.update(self._bar.task_ids[0], completed=done, left=left, refresh=True)


def _is_wanted() -> bool:
    # A test's child process inherits the variable, and a device script may import pytest without running it.
    is_test = "PYTEST_CURRENT_TEST" in os.environ and "pytest" in sys.modules
    return not is_test and sys.stderr is not None and sys.stderr.isatty()
