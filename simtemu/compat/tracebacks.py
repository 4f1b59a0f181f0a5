"""simtemu's own errors name the kernel's line and the cause, so its frames would only bury them."""

from __future__ import annotations

import os
from types import TracebackType

import simtemu
from simtemu.errors import KernelFault, PyptoProError

KERNEL_ERRORS = (KernelFault, PyptoProError)

_PACKAGE = os.path.dirname(simtemu.__file__) + os.sep


def frames_before_ours(frames: TracebackType | None, passing: str = "") -> TracebackType | None:
    """The calls that led into simtemu. `passing` is a file of ours that stands above the user's code."""
    steps = []
    while frames:
        filename = frames.tb_frame.f_code.co_filename
        if not filename.startswith(_PACKAGE):
            steps.append(frames)
        elif filename != passing:
            break
        frames = frames.tb_next
    shown = None
    for step in reversed(steps):
        shown = TracebackType(shown, step.tb_frame, step.tb_lasti, step.tb_lineno)
    return shown
