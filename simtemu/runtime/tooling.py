"""The host's side of a tool: it asks for an observer in the compiled code, and gives each launch memory."""

from __future__ import annotations

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING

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
    """Put one to work with `simtemu.runtime.options.using(tool)`."""

    key: str
    """Tools with one key must make equal observers, since they share compiled code."""

    @abstractmethod
    def observer(self, program: Program) -> Observer: ...

    @abstractmethod
    def watch(self, run: Run) -> AbstractContextManager[int]:
        """Surrounds a launch, and yields the address that the observer gets as its state.

        A `KernelFault` is raised after it has ended normally, so the tool keeps what led up to the fault.
        """

    def needs_one_worker(self, program: Program) -> bool:
        return False
