"""The host-side interface of a tool: it supplies an observer to compile in, and state for each launch."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from simtemu.errors import KernelFault
from simtemu.ir.program import Program
from simtemu.lowering.records import STOP, LaunchRecord

if TYPE_CHECKING:
    from simtemu.lowering.events import Observer


@dataclass(frozen=True)
class Memory:
    """The bytes of one tensor or pointer argument. Arguments may overlap."""

    parameter: int
    address: int
    size: int


class LaunchControl:
    """Lets a tool stop a running launch, or hold it without using up its timeout."""

    def __init__(self, record: array[int]) -> None:
        self._record = record
        self._holds: tuple[float, float | None] = 0.0, None
        """The seconds of past holds, and when the present one began. Another thread reads both at once."""

    def stop(self) -> None:
        self._record[LaunchRecord.limit] = STOP

    def clock(self) -> float:
        past, since = self._holds
        return (since or time.monotonic()) - past

    @contextmanager
    def held(self) -> Iterator[None]:
        past, since = self._holds = self._holds[0], time.monotonic()
        try:
            yield
        finally:
            self._holds = past + time.monotonic() - since, None


@dataclass(frozen=True)
class Run:
    """One host launch."""

    program: Program
    blocks: int
    workers: int
    memories: list[Memory]
    arguments: Mapping[str, object]
    """What the host passed for each parameter."""
    words: list[int]
    """The arguments as the compiled code gets them."""
    control: LaunchControl


Launcher = Callable[[tuple["Tool", ...]], None]
"""Makes a launch under exactly these tools."""


class Tool(ABC):
    """A sanitizer, profiler or other observer of launches. Enable one with `runtime.options.using(tool)`."""

    key: str
    """Part of the cache key. Tools with equal keys share compiled code, so their observers must be equal."""
    follows_empty_tensors = False
    """Whether the tool marks in `empty_tensors` the bytes that a launch writes."""
    allows_lane_loops = False
    """Whether loops may run lane by lane under the tool. Its observer must then use `Place.thread_of`."""
    allows_reading_lane_loops = False
    """The same, for loops that only read arguments which are never written. They need no `thread_of`."""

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

    def supervisor(self, program: Program) -> Callable[[Launcher, tuple[Tool, ...]], None] | None:
        """A function that makes the launch in the caller's stead, given the tools that it would have had."""
        return None

    def for_launch(self, arguments: Mapping[str, object], memories: Sequence[Memory]) -> Tool:
        """The tool to use for one launch. Its `key` and its observer may depend on the arguments."""
        return self

    def needs_one_worker(self, program: Program) -> bool:
        return False
