"""Ways to look at the frames that mirror a kernel's thread."""

import contextlib
import io
import pdb
import re
import sys
from functools import partial

import numpy as np


@contextlib.contextmanager
def tracing(function):
    """Calls `function(frame, event)` as a debugger's trace function would be called."""

    def trace(frame, event, argument):
        function(frame, event)
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(before)


def snapshot(frame):
    return {
        name: np.array(value) if isinstance(value, np.ndarray) else value
        for name, value in frame.f_locals.items()
    }


@contextlib.contextmanager
def lines_seen(prefix):
    """Yields a list that gains the line and the variables at each line event in files named so."""
    seen = []

    def note(frame, event):
        if event == "line" and frame.f_code.co_filename.startswith(prefix):
            seen.append((frame.f_lineno, snapshot(frame)))

    with tracing(note):
        yield seen


@contextlib.contextmanager
def hooked(hook):
    """Makes `hook` what `breakpoint()` calls. No trace function is on at first, not even coverage.py's."""
    before = sys.breakpointhook, sys.gettrace()
    sys.breakpointhook = hook
    sys.settrace(None)
    try:
        yield
    finally:
        sys.breakpointhook = before[0]
        sys.settrace(before[1])


def in_pdb(launch, *commands):
    """What stock pdb answers to each command, after what it says on stopping. It ends with `continue`."""
    typed, shown = io.StringIO("\n".join([*commands, "continue", ""])), io.StringIO()
    debugger = partial(pdb.Pdb, stdin=typed, stdout=shown, nosigint=True, readrc=False)
    try:
        with hooked(lambda: debugger().set_trace(sys._getframe(1))):
            launch()
    finally:
        debugger().clear_all_breaks()
    return [answer.strip() for answer in shown.getvalue().split("(Pdb) ")]


def stopped_at(answer):
    """The function and the source line that pdb shows as the present one."""
    return re.findall(r"^> .*\(\d+\)([\w<>]+)\(\).*\n-> (.*)", answer, re.M)[-1]
