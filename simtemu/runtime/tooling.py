"""The host-side interface of a tool: it supplies an observer to compile in, and state for each launch."""

from __future__ import annotations

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from simtemu.errors import KernelFault
from simtemu.ir.program import Program

if TYPE_CHECKING:
    from simtemu.lowering.events import Observer


@dataclass(frozen=True)
class Memory:
    """The bytes of one tensor or pointer argument. Arguments may overlap."""

    parameter: int
    address: int
    size: int


@dataclass(frozen=True)
class Run:
    """One host launch."""

    program: Program
    blocks: int
    workers: int
    memories: list[Memory]


class Tool(ABC):
    """A sanitizer, profiler or other observer of launches. Enable one with `runtime.options.using(tool)`."""

    key: str
    """Part of the cache key. Tools with equal keys share compiled code, so their observers must be equal."""

    @abstractmethod
    def observer(self, program: Program) -> Observer: ...

    @abstractmethod
    def watch(self, run: Run) -> AbstractContextManager[int]:
        """A context manager around one launch. It yields the address of the observer's state.

        A `KernelFault` is raised only after the context has exited normally, so the tool keeps what led up to
        the fault.
        """

    def on_fault(self, fault: KernelFault) -> None:  # noqa: B027
        """The launch that this thread last watched is about to raise this."""

    def needs_one_worker(self, program: Program) -> bool:
        return False
