"""The flags that follow one thread or one element, which `simtemu run` and the pytest plugin share."""

from __future__ import annotations

import contextlib
import re
from argparse import ArgumentTypeError
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

from simtemu.compat.running.watching import in_every_thread
from simtemu.runtime.options import using_everywhere

_NUMBER = r"\s*[0-9]{1,30}\s*"


def block_and_thread(text: str) -> tuple[int, int | None]:
    if not re.fullmatch(rf"{_NUMBER}(:{_NUMBER})?", text):
        raise ArgumentTypeError(
            f"expected a block and a thread such as 0:37, or a block alone for its outer code, not {text!r}"
        )
    block, _, thread = text.partition(":")
    return int(block), int(thread) if thread else None


def name_and_index(text: str) -> tuple[str, tuple[int, ...]]:
    found = re.fullmatch(rf"\s*(\w+)\[({_NUMBER}(,{_NUMBER})*)\]\s*", text)
    if not found:
        raise ArgumentTypeError(
            f"expected a parameter and an index for each axis, such as 'out[12, 203]', not {text!r}"
        )
    return found[1], tuple(map(int, found[2].split(",")))


class FollowingFlags(NamedTuple):
    trace: tuple[int, int | None] | None
    debug: tuple[int, int | None] | None
    watches: Sequence[tuple[str, tuple[int, ...]]]
    kernel: str | None = None


class FollowingReport(Protocol):
    """Its `str` is what to tell the user, which may be nothing."""

    @property
    def launches(self) -> int: ...


@contextlib.contextmanager
def following(
    flags: FollowingFlags, command: Callable[[str, str, str], str]
) -> Iterator[list[FollowingReport]]:
    """`command(tool, place, kernel)` spells how to run the same program again under "trace" or "debug"."""
    reports: list[FollowingReport] = []
    with contextlib.ExitStack() as tools:
        if flags.debug:
            from simtemu.tools.debugger.selection import ThreadChoice
            from simtemu.tools.debugger.stepping import Debugger

            debugger = Debugger(ThreadChoice("debug", *flags.debug, flags.kernel), opens_hook=True)
            tools.enter_context(using_everywhere(debugger))
            reports.append(debugger)
        if flags.trace:
            from simtemu.tools.debugger.tracer import trace

            block, thread = flags.trace
            reports.append(
                tools.enter_context(in_every_thread(trace(block=block, thread=thread, kernel=flags.kernel)))
            )
        for name, index in flags.watches:
            from simtemu.tools.debugger.watcher import watch_name

            reports.append(tools.enter_context(in_every_thread(watch_name(name, index, command))))
        yield reports
