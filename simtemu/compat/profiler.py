"""`torch_npu.profiler`: lists the kernels that were launched, in the files where programs look for them.

It records every launch, whatever the schedule, and reports no times: the host's say nothing of the device.
"""

from __future__ import annotations

import csv
import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from simtemu.compat.importing import unsupported_name
from simtemu.errors import InvalidOperation
from simtemu.runtime.options import launch_listeners


class _Members:
    """An enum of settings for the device's counters. None has an effect here, so any member will do."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, member: str) -> str:
        if member.startswith("_"):
            raise AttributeError(member)
        return f"{self._name}.{member}"


ProfilerActivity = _Members("ProfilerActivity")
ProfilerLevel = _Members("ProfilerLevel")
ExportType = _Members("ExportType")
AiCMetrics = _Members("AiCMetrics")


class _ExperimentalConfig:
    def __init__(self, *settings: object, **named_settings: object) -> None:
        pass


def schedule(
    wait: int, active: int, warmup: int = 0, repeat: int = 0, skip_first: int = 0, **settings: object
) -> Callable[[int], object]:
    import torch

    made: Callable[[int], object] = torch.profiler.schedule(
        wait=wait, warmup=warmup, active=active, repeat=repeat, skip_first=skip_first
    )
    return made


class _RecordedLaunch(NamedTuple):
    step: int
    name: str
    blocks: int


class profile:
    """Records the launches of every thread, and calls `on_trace_ready` once, when it stops."""

    def __init__(
        self, *, on_trace_ready: Callable[[profile], None] | None = None, **settings: object
    ) -> None:
        self.on_trace_ready = on_trace_ready
        self.step_num = 0
        self._records: list[_RecordedLaunch] = []

    def __enter__(self) -> profile:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def start(self) -> None:
        if self._record in launch_listeners:
            raise InvalidOperation("this torch_npu.profiler.profile has already been started")
        self._records = []
        launch_listeners.append(self._record)

    def step(self) -> None:
        self.step_num += 1

    def stop(self) -> None:
        if self._record in launch_listeners:
            launch_listeners.remove(self._record)
            if self.on_trace_ready:
                self.on_trace_ready(self)

    def export_chrome_trace(self, output_path: str | os.PathLike[str]) -> None:
        """Each launch is an instant event, whose timestamp is only its position in the order of launches."""
        events = [
            {
                "name": name,
                "ph": "i",
                "ts": order,
                "pid": 0,
                "tid": 0,
                "args": {"step": step, "blocks": blocks},
            }
            for order, (step, name, blocks) in enumerate(self._records)
        ]
        title = {"name": "process_name", "ph": "M", "pid": 0, "args": {"name": "simtemu (no device times)"}}
        Path(output_path).write_text(json.dumps([title, *events]), encoding="utf-8")

    def _export_kernel_details(self, path: Path) -> None:
        with path.open("w", encoding="utf-8", newline="") as file:
            table = csv.writer(file)
            table.writerow(["Step Id", "Name", "Type", "Block Dim"])
            table.writerows((step, name, name, blocks) for step, name, blocks in self._records)

    def _record(self, name: str, blocks: int) -> None:
        self._records.append(_RecordedLaunch(self.step_num, name, blocks))

    def __getattr__(self, name: str) -> object:
        raise unsupported_name("torch_npu.profiler.profile", name)


def tensorboard_trace_handler(
    dir_name: str | os.PathLike[str] | None = None, worker_name: str | None = None, **settings: object
) -> Callable[[profile], None]:
    def write_files(profiler: profile) -> None:
        folder = Path(dir_name or ".")
        folder.mkdir(parents=True, exist_ok=True)
        run = tempfile.mkdtemp(prefix=f"{worker_name or 'simtemu'}_", suffix="_ascend_pt", dir=folder)
        output = Path(run, "ASCEND_PROFILER_OUTPUT")
        output.mkdir()
        profiler._export_kernel_details(output / "kernel_details.csv")
        profiler.export_chrome_trace(output / "trace_view.json")

    return write_files


def __getattr__(name: str) -> object:
    raise unsupported_name("torch_npu.profiler", name)
