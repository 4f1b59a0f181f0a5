"""The check that a launch's tensors are all on the device. Here both sides are the same memory."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from simtemu.runtime.arrays import is_torch_tensor
from simtemu.runtime.tooling import Run
from simtemu.tools.sanitizer.report import Finding


def host_tensors(run: Run) -> Iterator[Finding]:
    """A launch with only host tensors is written for simtemu, and so draws nothing."""
    sides: dict[bool, list[str]] = {False: [], True: []}
    for name, value in run.arguments.items():
        if isinstance(value, np.ndarray) or is_torch_tensor(value):
            sides[getattr(value, "is_npu", False)].append(f"`{name}`")
    if all(sides.values()):
        host, device, at = ", ".join(sides[False]), ", ".join(sides[True]), run.program.at
        message = f"`{run.program.name}` is launched with {host} on the host, and {device} on the npu"
        hint = (
            "a kernel cannot reach host memory: move each tensor with .npu(), and read results from that copy"
        )
        yield Finding(at.filename, at.line, 0, None, at, "host-tensor", "warning", message, 1, None, hint)
