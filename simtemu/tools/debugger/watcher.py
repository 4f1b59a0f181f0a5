"""The watch: every load, store and atomic of one element."""

from __future__ import annotations

import ctypes
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from numbers import Integral

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from simtemu.errors import (
    InvalidShape,
    InvalidType,
    Location,
    NotSupported,
    OutOfRange,
    PyptoProError,
    printable,
)
from simtemu.frontend.cube.layouts import is_blocked
from simtemu.frontend.values.tiles import TileTerm
from simtemu.ir import nodes as n
from simtemu.ir.program import Program
from simtemu.ir.types import INT64
from simtemu.passes.analyses.structure import structure
from simtemu.runtime.arrays import HostArray, address_of, is_torch_tensor, storage_name
from simtemu.runtime.options import using
from simtemu.runtime.tooling import Run, Tool
from simtemu.tools.debugger.instrumentation.watching import LoggedAccess, WatchObserver, WatchState
from simtemu.tools.debugger.selection import core_name, who
from simtemu.tools.debugger.steps import KINDS
from simtemu.tools.debugger.values import element_type

MAX_ACCESSES = 100_000
_PRINTED_AT_EACH_END = 50

Command = Callable[[str, str, str], str]
"""Spells how to run the program again, given "trace" or "debug", a thread's `B:T` and its kernel's name."""


def watch(array: HostArray, index: int | Sequence[int]) -> AbstractContextManager[Watch]:
    """Record each access to one element of an array or a tensor, in the launches of a `with` block.

    It follows the element's memory, whichever view or parameter name a kernel reaches it by.
    """
    indices = index if isinstance(index, tuple | list) else (index,)
    if not all(isinstance(each, Integral) and not isinstance(each, bool) for each in indices):
        raise InvalidType(f"simtemu.watch(): the index must be an integer for each axis, not {index!r}")
    result = Watch(None, tuple(map(int, indices)), _for_any_script)
    result._element = _HostElement.of(array, result._index, "the array")
    return _watching(result)


def watch_name(name: str, index: tuple[int, ...], command: Command) -> AbstractContextManager[Watch]:
    """As `watch`, for whatever a launch passes as the parameter `name`, or else for a tile of that name."""
    return _watching(Watch(name, index, command))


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
class _HostElement:
    owner: HostArray
    """Kept alive, so that no other array can take its address."""
    address: int
    dtype: np.dtype[np.generic]

    @staticmethod
    def of(array: object, index: tuple[int, ...], name: str) -> _HostElement:
        if isinstance(array, np.ndarray):
            start, strides, dtype = address_of(array), array.strides, array.dtype
        elif is_torch_tensor(array):
            start, strides = array.data_ptr(), tuple(step * array.itemsize for step in array.stride())
            spelled = storage_name(array.dtype)
            dtype = np.dtype(spelled if spelled in np.sctypeDict else getattr(ml_dtypes, spelled, "uint8"))
        else:
            kind = type(array).__name__
            raise InvalidType(
                f"only an element of a NumPy array or a torch tensor can be watched, and {name} is a {kind}"
            )
        if dtype.itemsize > INT64.size or dtype.hasobject or not start:
            raise InvalidType(
                f"{name} does not hold numbers of up to 8 bytes in memory, so it cannot be watched"
            )
        _check_index(index, array.shape, name)
        axes = zip(index, array.shape, strides, strict=True)
        return _HostElement(array, start + sum(at % length * step for at, length, step in axes), dtype)

    def bits(self) -> int:
        return INT64.wrap(int.from_bytes(ctypes.string_at(self.address, self.dtype.itemsize), "little"))


def _check_index(index: tuple[int, ...], shape: Sequence[int], name: str) -> None:
    has_shape = f"{name} has the shape {list(shape)}"
    if len(index) != len(shape):
        raise InvalidShape(f"{has_shape}, so it takes an index for each axis, not {list(index)}")
    for axis, (at, length) in enumerate(zip(index, shape, strict=True)):
        if not -length <= at < length:
            raise OutOfRange(f"{has_shape}, so the index of axis {axis} is from 0 to {length - 1}, not {at}")


@dataclass(frozen=True)
class _LaunchLog:
    program: Program
    dtype: np.dtype[np.generic]
    entries: NDArray[np.void]

    def accesses(self) -> Iterator[WatchedAccess]:
        unsigned = f"u{self.dtype.itemsize}"
        old, new = (self.entries[name].astype(unsigned).view(self.dtype) for name in ("old", "new"))
        places = self.entries[["node", "block", "thread", "core"]].tolist()
        in_simt = {
            number: structure(self.program).launch_of(self.program.nodes[number])
            for number in {each[0] for each in places}
        }
        for (number, block, thread, core), was, now in zip(places, old, new, strict=True):
            node, thread = self.program.nodes[number], thread if in_simt[number] else None
            yield WatchedAccess(
                KINDS[node.effect],
                self.program.name,
                node.at.filename,
                node.at.line,
                block,
                thread,
                was,
                now,
                core_name(self.program, core),
                node.at,
            )


class Watch:
    """`print` it to see who touched the element, and how to follow its last writer."""

    def __init__(self, name: str | None, index: tuple[int, ...], command: Command) -> None:
        self.launches = 0
        """How many were made in the `with` block, with the element or without."""
        self._name, self._index, self._command = name, index, command
        self._element: _HostElement | None = None
        self._accesses: list[WatchedAccess] = []
        self._unread: list[_LaunchLog] = []
        self._last_write: _LaunchLog | None = None
        self._count = 0
        self._names: dict[str, None] = {}
        """Of the arrays and tiles in launches so far."""
        self._launches_with_element = 0
        self._problem: str | None = None

    @property
    def accesses(self) -> list[WatchedAccess]:
        """In the order in which they were made, up to 100,000."""
        while self._unread:
            self._accesses += self._unread.pop(0).accesses()
        return self._accesses

    @property
    def truncated(self) -> bool:
        """Whether there were more accesses than the limit."""
        return self._count > MAX_ACCESSES

    def __repr__(self) -> str:
        return f"<watch of {self._title}: {self._count:,} accesses>"

    @property
    def _title(self) -> str:
        return f"{self._name or 'element '}[{', '.join(map(str, self._index))}]"

    def __str__(self) -> str:
        if not self._launches_with_element:
            verdict = "Cannot watch" if self._name and self.launches else "Nothing wrote or read"
            return printable(f"{verdict} {self._title}: {self._why_not()}.")
        if not self._count:
            return printable(f"Nothing wrote or read {self._title}.")
        lines = [f"{self._count:,} {'access' if self._count == 1 else 'accesses'} to {self._title}:"]
        accesses, end = self.accesses, _PRINTED_AT_EACH_END
        if len(accesses) <= 2 * end:
            lines += _listing(accesses)
        else:
            last = [] if self.truncated else accesses[-end:]
            lines += [
                *_listing(accesses[:end]),
                f"  ... and {self._count - end - len(last):,} more",
                *_listing(last),
            ]
        if self._last_write is None:
            return printable("\n".join([*lines, f"Nothing wrote {self._title}."]))
        (writer,) = self._last_write.accesses()
        place = f"{writer.block}" if writer.thread is None else f"{writer.block}:{writer.thread}"
        author = who(writer.block, writer.thread, writer.core)
        lines.append(f"Last written by {author}, as {writer.new!s}, at {writer._at}.")
        lines += [f"{tool} it: {self._command(tool, place, writer.kernel)}" for tool in ("trace", "debug")]
        return printable("\n".join(lines))

    def _why_not(self) -> str:
        if not self.launches:
            return "no kernel was launched"
        if self._problem or self._name is None:
            return self._problem or "no launch was given its memory, as happens if a kernel gets a copy"
        choices = ", ".join(f"`{name}`" for name in self._names)
        missing = f"no launch had a tensor or a tile named `{self._name}`"
        return f"{missing}, so choose from {choices}" if choices else missing


def _for_any_script(tool: str, place: str, kernel: str) -> str:
    return f"simtemu run --{tool} {place} --kernel {shlex.quote(kernel)} script.py"


def _listing(accesses: list[WatchedAccess]) -> list[str]:
    lines, place = [], None
    for each in accesses:
        if place != (place := (each.kernel, each.filename, each.line)):
            lines += [f"  {each._at}, in {each.kernel}", f"    {each._at.text.strip()}"]
        change = f"{each.old!s}" if each.kind == "load" else f"{each.old!s} -> {each.new!s}"
        lines.append(f"      {each.kind} by {who(each.block, each.thread, each.core)}: {change}")
    return lines


@contextmanager
def _watching(result: Watch) -> Iterator[Watch]:
    with using(_Watcher(result)):
        yield result


def _tiles(program: Program) -> dict[str, TileTerm]:
    return {
        each.name: each.term
        for each in program.all_of(n.Bound)
        if isinstance(each.term, TileTerm) and not isinstance(each, n.Return)
    }


class _Watcher(Tool):
    allows_lane_loops = True  # No lane of such a loop touches an element that another one writes.

    def __init__(self, result: Watch) -> None:
        self._watch = result
        self.key = WatchObserver(result._name).key

    def _tile(self, program: Program) -> TileTerm | None:
        """The tile to watch. A kernel's parameter of the same name comes first."""
        first = next((each for each in program.all_of(n.Bound) if each.name == self._watch._name), None)
        return first.term if first and isinstance(first.term, TileTerm) else None

    def observer(self, program: Program) -> WatchObserver:
        return WatchObserver(self._watch._name if self._tile(program) else None)

    def needs_one_worker(self, program: Program) -> bool:
        return True

    @contextmanager
    def watch(self, run: Run) -> Iterator[int]:
        result, state = self._watch, np.zeros((), WatchState.numpy_dtype())
        log = np.empty(max(MAX_ACCESSES - result._count, 0), LoggedAccess.numpy_dtype())
        state["log"], state["capacity"], state["last_write"] = log.ctypes.data, len(log), -1
        result.launches += 1
        try:
            dtype = self._aim(run, state)
        except PyptoProError as error:
            dtype, result._problem, state["row"] = None, error.message, INT64.highest
        yield state.ctypes.data
        if dtype is None:
            return
        result._launches_with_element += 1
        result._count += int(state["count"])
        if state["count"] and len(log):
            result._unread.append(_LaunchLog(run.program, dtype, log[: state["count"]].copy()))
        if state["last_write"][LoggedAccess.node] >= 0:
            result._last_write = _LaunchLog(run.program, dtype, state["last_write"].view(log.dtype))

    def _aim(self, run: Run, state: NDArray[np.void]) -> np.dtype[np.generic] | None:
        """Point the state at the element, and give its type, unless this launch cannot reach it."""
        result, name, index = self._watch, self._watch._name, self._watch._index
        if name is not None:
            with_memory = {each.parameter for each in run.memories}
            tensors = [each for position, each in enumerate(run.arguments) if position in with_memory]
            result._names |= dict.fromkeys([*tensors, *_tiles(run.program)])
            if tile := self._tile(run.program):
                if is_blocked(tile):
                    raise NotSupported(
                        f"`{name}` is {tile.layout.name}, and only ND and DN tiles can be watched"
                    )
                # A slice's length may be known only at run time.
                _check_index(
                    index,
                    [each if isinstance(each, int) else INT64.highest for each in tile.shape],
                    f"`{name}`",
                )
                state["row"], state["column"] = index
                return element_type(tile.dtype)
            if run.arguments.get(name) is not None:
                result._element = _HostElement.of(run.arguments[name], index, f"`{name}`")
        element = result._element
        if element is None or not any(
            each.address - element.dtype.itemsize < element.address < each.address + each.size
            for each in run.memories
        ):
            return None
        state["target"] = element.address, element.dtype.itemsize, element.bits()
        return element.dtype
