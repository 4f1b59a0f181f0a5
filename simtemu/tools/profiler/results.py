"""`simtemu.profile()`, and the objects that it gives."""

from __future__ import annotations

import copy
import itertools
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from numbers import Integral
from pathlib import Path

import numpy as np

from simtemu.errors import InvalidType, InvalidVal, KernelFault, plural
from simtemu.ir.program import Program
from simtemu.ir.types import MAX_BLOCKS
from simtemu.runtime.options import using
from simtemu.runtime.tooling import Run, Tool
from simtemu.tools.profiler.counters import PER_THREAD
from simtemu.tools.profiler.counts import KernelMeasurement, Line, Measurement, for_reading
from simtemu.tools.profiler.findings import ProfileFinding, findings
from simtemu.tools.profiler.instrumentation.memory import FunctionMemory, FunctionState
from simtemu.tools.profiler.instrumentation.observer import ProfilerObserver
from simtemu.tools.profiler.instrumentation.threads import Counts
from simtemu.tools.profiler.plan import plan_of
from simtemu.tools.profiler.reports import document, page, text

UNCOMPRESSED_BYTES = 1 << 28
"""Per-thread counts beyond these are compressed, so that a script with many large launches fits in memory."""


def profile(*, blocks: Iterable[int] | None = None) -> AbstractContextManager[Profile]:
    """Count what each thread and each line does in the launches of a `with` block.

    Per-thread counts cover up to 2**22 threads of a launch: those of its first blocks, or of the linear
    indices in `blocks`. Line counters always cover every block.
    """
    return _profiling(_Profiler(None if blocks is None else _checked_blocks(blocks)))


class Profile:
    """`print` it for a report in text. A notebook shows it as the page that `save` writes."""

    def __init__(self) -> None:
        self.launches: list[LaunchProfile] = []
        """One for each host launch and SIMT function, in order of first use."""
        self.kernels: list[KernelProfile] = []
        """One for each host launch."""

    @property
    def findings(self) -> list[ProfileFinding]:
        """Those of all the kernels, in turn."""
        return [finding for kernel in self.kernels for finding in kernel.findings]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained page, or all the counts, as the name ends in .html or .json."""
        match Path(path).suffix.lower():
            case ".html":
                content = page.render(for_reading(self._measurements()))
            case ".json":
                content = document.render(self._measurements())
            case _:
                raise InvalidVal(f"profile.save(): the name must end in .html or .json, not {str(path)!r}")
        Path(path).write_text(content, encoding="utf-8", errors="backslashreplace")

    def __str__(self) -> str:
        return text.render(for_reading(self._measurements()))

    def __repr__(self) -> str:
        return f"<profile of {plural(len(self.kernels), 'launch')}>"

    def _repr_html_(self) -> str:
        return page.framed(page.render(for_reading(self._measurements())))

    def _measurements(self) -> list[KernelMeasurement]:
        return [kernel._measurement for kernel in self.kernels]


class KernelProfile:
    """All that one host launch ran: outer code, register functions and SIMT functions."""

    def __init__(self, measurement: KernelMeasurement) -> None:
        self._measurement = measurement
        self.name = measurement.plan.name
        self.blocks = measurement.blocks

    @property
    def lines(self) -> list[Line]:
        """The counters of each source line that ran, over all blocks, in source order."""
        return self._measurement.lines

    @property
    def totals(self) -> dict[str, int]:
        """Each line counter, summed over the lines."""
        return self._measurement.totals

    @cached_property
    def findings(self) -> list[ProfileFinding]:
        """Damaged values first, and then waste, kind by kind."""
        return findings(self._measurement)

    def __repr__(self) -> str:
        return f"<launch of {self.name}: {self._measurement.describe()}>"


class LaunchProfile:
    """What one SIMT function did in one host launch."""

    def __init__(self, measurement: Measurement) -> None:
        self._measurement = measurement
        self.name = measurement.function.name
        self.blocks = measurement.blocks
        self.threads = measurement.function.threads
        """In a block. If the function was launched with several sizes, the largest."""
        self.per_thread: Mapping[str, Counts] = _PerThread(measurement)
        """For each counter, an array of [blocks, threads]."""
        self.covered_blocks = measurement.covered
        """The block of each row of those arrays."""
        self.truncated = measurement.truncated
        """Whether the limit of 2**22 threads left blocks out of them."""

    @property
    def lines(self) -> list[Line]:
        """The counters of each source line that ran, over all blocks."""
        return self._measurement.lines

    def __repr__(self) -> str:
        return f"<launch of {self.name}: {self._measurement.describe()}>"


class _PerThread(Mapping[str, Counts]):
    """Makes each array when it is first asked for."""

    def __init__(self, measurement: Measurement) -> None:
        self._measurement = measurement
        self._arrays: dict[str, Counts] = {}

    def __getitem__(self, counter: str) -> Counts:
        if counter not in PER_THREAD:
            raise KeyError(f"{counter!r} is not one of the per-thread counters: {', '.join(PER_THREAD)}")
        if counter not in self._arrays:
            self._arrays[counter] = self._measurement.per_thread(counter)
        return self._arrays[counter]

    def __iter__(self) -> Iterator[str]:
        return iter(PER_THREAD)

    def __len__(self) -> int:
        return len(PER_THREAD)

    def __repr__(self) -> str:
        return f"<arrays for {plural(len(self._measurement.covered), 'block')}: {', '.join(self)}>"


class _Profiler(Tool):
    key = ProfilerObserver.key

    def __init__(self, blocks: Counts | None) -> None:
        self._blocks = blocks
        self._bytes_so_far = 0
        self._latest = threading.local()
        self.profile = Profile()

    def observer(self, program: Program) -> ProfilerObserver:
        return ProfilerObserver(program)

    @contextmanager
    def watch(self, run: Run) -> Iterator[int]:
        wanted = np.arange(run.blocks) if self._blocks is None else self._blocks[self._blocks < run.blocks]
        memories = [FunctionMemory(function, run, wanted) for function in plan_of(run.program).functions]
        state = np.array([memory.state for memory in memories], FunctionState.numpy_dtype())
        yield state.ctypes.data
        compress = self._bytes_so_far > UNCOMPRESSED_BYTES
        self._bytes_so_far += sum(memory.finish() for memory in memories)
        measurements = [memory.measurement(compress) for memory in memories]
        kernel = self._latest.kernel = KernelMeasurement(plan_of(run.program), run.blocks, measurements)
        self.profile.kernels.append(KernelProfile(kernel))
        self.profile.launches += [LaunchProfile(each) for each in kernel.functions if each.function.is_simt]

    def on_fault(self, fault: KernelFault) -> None:
        # A copy has no traceback, which would keep the launch's arguments alive.
        self._latest.kernel.fault = copy.copy(fault)


@contextmanager
def _profiling(profiler: _Profiler) -> Iterator[Profile]:
    with using(profiler):
        yield profiler.profile


def _checked_blocks(blocks: Iterable[int]) -> Counts:
    if not isinstance(blocks, Iterable):
        raise InvalidType(
            f"simtemu.profile(): blocks must be a collection of block indices, not {blocks!r}",
            hint="write blocks=[7] for one block, or blocks=range(7) for the first few",
        )
    chosen: dict[int, None] = {}
    # No launch has more blocks than this, and a range may be endless in all but name.
    for block in itertools.islice(blocks, MAX_BLOCKS + 1):
        if isinstance(block, bool) or not isinstance(block, Integral):
            raise InvalidType(f"simtemu.profile(): a block is a linear index, not {block!r}")
        if int(block) < 0:
            raise InvalidVal(f"simtemu.profile(): a block's index cannot be negative, as {block} is")
        chosen[min(int(block), MAX_BLOCKS)] = None
    return np.array(list(chosen), np.int64)
