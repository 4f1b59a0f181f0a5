"""Trims tracebacks. simtemu's errors name the kernel's line and the cause, so its own frames are noise."""

from __future__ import annotations

import os
from types import TracebackType

import simtemu
from simtemu.errors import KernelFault, PyptoProError

KERNEL_ERRORS = (KernelFault, PyptoProError)

_PACKAGE = os.path.dirname(simtemu.__file__) + os.sep


def frames_before_ours(
    frames: TracebackType | None, then: TracebackType | None = None
) -> TracebackType | None:
    """The part of a traceback before the first frame inside simtemu, followed by `then`."""
    steps = []
    while frames and not frames.tb_frame.f_code.co_filename.startswith(_PACKAGE):
        steps.append(frames)
        frames = frames.tb_next
    shown = then
    for step in reversed(steps):
        shown = TracebackType(shown, step.tb_frame, step.tb_lasti, step.tb_lineno)
    return shown
