"""What a watch has found, as data and as text."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from simtemu.errors import Location, plural, printable, thread_argument
from simtemu.ir.program import Program
from simtemu.passes.analyses.structure import structure
from simtemu.tools.debugger.selection import whose_code
from simtemu.tools.debugger.steps import KINDS

MAX_ACCESSES = 100_000
_PRINTED_AT_EACH_END = 50

Command = Callable[[str, str, str], str]
"""Spells how to run the program again, given "trace" or "debug", a thread's `B:T` and its kernel's name."""


@dataclass(frozen=True)
class WatchedAccess:
    kind: str
    """ "load", "store" or "atomic"."""
    kernel: str
    filename: str
    line: int
    block: int
    thread: int | None
    old: np.generic
    new: np.generic
    core: str | None
    """In a block of three cores, "cube", "vector0" or "vector1"."""
    _at: Location = field(repr=False)


@dataclass(frozen=True)
class LoggedAccesses:
    """Those of one launch, as `LoggedAccess` records. They become objects only if the user asks for them."""

    program: Program
    dtype: np.dtype[np.generic]
    entries: NDArray[np.void]

    def __iter__(self) -> Iterator[WatchedAccess]:
        program, unsigned = self.program, f"u{self.dtype.itemsize}"
        old, new = (self.entries[name].astype(unsigned).view(self.dtype) for name in ("old", "new"))
        places = self.entries[["node", "block", "thread", "core"]].tolist()
        numbers = np.unique(self.entries["node"]).tolist()
        in_simt = {number: structure(program).launch_of(program.nodes[number]) for number in numbers}
        cores = [*map(program.core_name, range(len(program.cores)))]
        for (number, block, thread, core), was, now in zip(places, old, new, strict=True):
            node = program.nodes[number]
            place = node.at.filename, node.at.line, block, thread if in_simt[number] else None
            yield WatchedAccess(KINDS[node.effect], program.name, *place, was, now, cores[core], node.at)


@dataclass
class WatchHistory:
    """The watcher adds to it at each launch."""

    name: str | None
    """The parameter or tile that the command line named. None if the user gave an array."""
    index: tuple[int, ...]
    launches: int = 0
    was_reachable: bool = False
    """Whether any launch had the element."""
    count: int = 0
    """All the accesses, even those past the limit."""
    unread: list[LoggedAccesses] = field(default_factory=list)
    last_write: LoggedAccesses | None = None
    choices: dict[str, None] = field(default_factory=dict)
    """The names of the tensors and tiles in launches so far."""
    problem: str | None = None
    """Why the last launch that had the name could not be watched."""


class Watch:
    """`print` it to see who touched the element, and how to follow its last writer."""

    def __init__(self, history: WatchHistory, command: Command) -> None:
        self._history, self._command = history, command
        self._title = f"{history.name or 'element '}[{', '.join(map(str, history.index))}]"
        self._accesses: list[WatchedAccess] = []

    @property
    def launches(self) -> int:
        """How many were made in the `with` block, with the element or without."""
        return self._history.launches

    @property
    def accesses(self) -> list[WatchedAccess]:
        """In the order in which they were made, up to 100,000."""
        while self._history.unread:
            self._accesses += self._history.unread.pop(0)
        return self._accesses

    @property
    def truncated(self) -> bool:
        """Whether there were more accesses than the limit."""
        return self._history.count > MAX_ACCESSES

    def __repr__(self) -> str:
        return f"<watch of {self._title}: {plural(self._history.count, 'access')}>"

    def __str__(self) -> str:
        history = self._history
        if not history.was_reachable:
            verdict = "Cannot watch" if history.name and history.launches else "Nothing wrote or read"
            return printable(f"{verdict} {self._title}: {self._why_unreachable()}.")
        if not history.count:
            return printable(f"Nothing wrote or read {self._title}.")
        heading = f"{plural(history.count, 'access')} to {self._title}:"
        return printable("\n".join([heading, *self._first_and_last(), *self._last_writer()]))

    def _first_and_last(self) -> list[str]:
        accesses, end = self.accesses, _PRINTED_AT_EACH_END
        if len(accesses) <= 2 * end:
            return _listing(accesses)
        last = [] if self.truncated else accesses[-end:]
        gap = f"  ... and {self._history.count - end - len(last):,} more"
        return [*_listing(accesses[:end]), gap, *_listing(last)]

    def _last_writer(self) -> list[str]:
        if self._history.last_write is None:
            return [f"Nothing wrote {self._title}."]
        (writer,) = self._history.last_write
        place = thread_argument(writer.block, writer.thread)
        author = whose_code(writer.block, writer.thread, writer.core)
        commands = [f"{tool} it: {self._command(tool, place, writer.kernel)}" for tool in ("trace", "debug")]
        return [f"Last written by {author}, as {writer.new!s}, at {writer._at}.", *commands]

    def _why_unreachable(self) -> str:
        history = self._history
        if not history.launches:
            return "no kernel was launched"
        if history.problem or history.name is None:
            return history.problem or "no launch was given its memory, as happens if a kernel gets a copy"
        choices = ", ".join(f"`{name}`" for name in history.choices)
        missing = f"no launch had a tensor or a tile named `{history.name}`"
        return f"{missing}, so choose from {choices}" if choices else missing


def _listing(accesses: list[WatchedAccess]) -> list[str]:
    lines, place = [], None
    for each in accesses:
        if place != (place := (each.kernel, each.filename, each.line)):
            lines += [f"  {each._at}, in {each.kernel}", f"    {each._at.text.strip()}"]
        change = f"{each.old!s}" if each.kind == "load" else f"{each.old!s} -> {each.new!s}"
        lines.append(f"      {each.kind} by {whose_code(each.block, each.thread, each.core)}: {change}")
    return lines
