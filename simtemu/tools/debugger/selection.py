"""The thread that a user asks to follow, and what to tell them if no launch has it."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral

from simtemu.errors import InvalidType, InvalidVal, printable, who
from simtemu.ir import nodes as n
from simtemu.runtime.tooling import Run


def whose_code(block: int, thread: int | None, core: str | None = None) -> str:
    return f"{'outer code of ' if thread is None else ''}{who(block, thread, core)}"


@dataclass(frozen=True)
class _LaunchSize:
    kernel: str
    blocks: int
    threads: int
    has_outer_code: bool


class ThreadChoice:
    def __init__(self, tool: str, block: int, thread: int | None, kernel: str | None) -> None:
        self.block = _checked(tool, "block", block)
        self.thread = None if thread is None else _checked(tool, "thread", thread)
        if not (kernel is None or isinstance(kernel, str)):
            raise InvalidType(f"simtemu.{tool}(): kernel must be a kernel's name, a string, not {kernel!r}")
        self.kernel = kernel
        self.launches = 0
        self._sizes: dict[_LaunchSize, None] = {}

    def __str__(self) -> str:
        return whose_code(self.block, self.thread)

    def covers(self, kernel: str) -> bool:
        return self.kernel in (None, kernel)

    def note(self, run: Run) -> bool:
        """Remember a launch, and say whether it may have the thread."""
        program = run.program
        self.launches += 1
        threads = max((node.threads for node in program.all_of(n.Launch)), default=0)
        first = next(node for node in program.nodes if isinstance(node, n.Enter | n.Launch))
        self._sizes[_LaunchSize(program.name, run.blocks, threads, isinstance(first, n.Enter))] = None
        return self.covers(program.name) and self.block < run.blocks and (self.thread or -1) < threads

    def never_ran(self) -> str:
        return printable(f"{str(self).capitalize()} never ran: {self._why_not()}.")

    def _why_not(self) -> str:
        launches = [each for each in self._sizes if self.covers(each.kernel)]
        if self._sizes and not launches:
            names = ", ".join(dict.fromkeys(f"`{each.kernel}`" for each in self._sizes))
            return f"the host launched no kernel named `{self.kernel}`, so choose from {names}"
        if self.thread is not None and not any(each.threads for each in launches):
            outer = f", so follow outer code: thread=None, or {self.block} alone on the command line"
            by = f" by `{self.kernel}`" if self.kernel else ""
            return f"no SIMT function was launched{by + outer if launches else ''}"
        if not launches:
            return "no kernel was launched"
        if self.block > (last := max(each.blocks for each in launches) - 1):
            return f"the highest block of any launch was {last}, so choose from 0 to {last}"
        last = max(each.threads for each in launches) - 1
        if self.thread is None and not any(each.has_outer_code for each in launches):
            return f'a mode="simt" kernel has no outer code, so choose a thread from 0 to {last}'
        if self.thread is not None and self.thread > last:
            return f"the highest thread of any block was {last}, so choose from 0 to {last}"
        return "its block did not reach that code, or a fault came first"


def _checked(tool: str, name: str, index: int) -> int:
    if isinstance(index, bool) or not isinstance(index, Integral):
        raise InvalidType(f"simtemu.{tool}(): {name} must be a linear index, an integer, not {index!r}")
    if index < 0:
        raise InvalidVal(f"simtemu.{tool}(): {name} cannot be negative, as {index} is")
    return int(index)
