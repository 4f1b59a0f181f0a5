"""The watch: every load, store and atomic of one element."""

from __future__ import annotations

import ctypes
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from numbers import Integral

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from simtemu.errors import (
    InvalidShape,
    InvalidType,
    NotSupported,
    OutOfRange,
    PyptoProError,
)
from simtemu.frontend.values.tiles import TileTerm
from simtemu.ir import nodes as n
from simtemu.ir.program import Program
from simtemu.ir.types import INT64
from simtemu.runtime.arrays import HostArray, address_of, is_torch_tensor, storage_name
from simtemu.runtime.options import using
from simtemu.runtime.tooling import Memory, Run, Tool
from simtemu.tools.debugger.instrumentation.watching import LoggedAccess, WatchObserver, WatchState
from simtemu.tools.debugger.memory import element_type
from simtemu.tools.debugger.watch_report import MAX_ACCESSES, Command, LoggedAccesses, Watch, WatchHistory


def watch(array: HostArray, index: int | Sequence[int]) -> AbstractContextManager[Watch]:
    """Record each access to one element of an array or a tensor, in the launches of a `with` block.

    It follows the element's memory, whichever view or parameter name a kernel reaches it by.
    """
    given = _as_python(index)
    indices = [*map(_as_python, given)] if isinstance(given, tuple | list) else [given]
    integers = [int(each) for each in indices if isinstance(each, Integral) and not isinstance(each, bool)]
    if len(integers) < len(indices):
        raise InvalidType(f"simtemu.watch(): the index must be an integer for each axis, not {index!r}")
    history = WatchHistory(None, tuple(integers))
    return _watching(_Watcher(history, _HostElement.of(array, history.index, "the array")), _for_any_script)


def watch_name(name: str, index: tuple[int, ...], command: Command) -> AbstractContextManager[Watch]:
    """As `watch`, for whatever a launch passes as the parameter `name`, or else for a tile of that name."""
    return _watching(_Watcher(WatchHistory(name, index), None), command)


@contextmanager
def _watching(watcher: _Watcher, command: Command) -> Iterator[Watch]:
    with using(watcher):
        yield Watch(watcher.history, command)


def _as_python(index: object) -> object:
    """An index often comes from `np.argwhere` or `torch.nonzero`, as an array or a tensor."""
    return index.tolist() if isinstance(index, np.ndarray) or is_torch_tensor(index) else index


def _for_any_script(tool: str, place: str, kernel: str) -> str:
    return f"simtemu run --{tool} {place} --kernel {shlex.quote(kernel)} script.py"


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

    def overlaps(self, memory: Memory) -> bool:
        return memory.address - self.dtype.itemsize < self.address < memory.address + memory.size

    def bits(self) -> int:
        return INT64.wrap(int.from_bytes(ctypes.string_at(self.address, self.dtype.itemsize), "little"))


def _check_index(index: tuple[int, ...], shape: Sequence[int], name: str) -> None:
    has_shape = f"{name} has the shape {list(shape)}"
    if len(index) != len(shape):
        raise InvalidShape(f"{has_shape}, so it takes an index for each axis, not {list(index)}")
    for axis, (at, length) in enumerate(zip(index, shape, strict=True)):
        if not -length <= at < length:
            raise OutOfRange(f"{has_shape}, so the index of axis {axis} is from 0 to {length - 1}, not {at}")


def _tiles(program: Program) -> dict[str, TileTerm]:
    return {
        each.name: each.term
        for each in program.all_of(n.Bound)
        if isinstance(each.term, TileTerm) and not isinstance(each, n.Return)
    }


class _Watcher(Tool):
    allows_lane_loops = True  # No lane of such a loop touches an element that another one writes.

    def __init__(
        self, history: WatchHistory, element: _HostElement | None, parameters: tuple[int, ...] = ()
    ) -> None:
        """`parameters` are those of one launch whose memory holds the element."""
        self.history, self._element, self._parameters = history, element, parameters
        self.key = WatchObserver(history.name, parameters).key

    def for_launch(self, arguments: Mapping[str, object], memories: Sequence[Memory]) -> _Watcher:
        history, element = self.history, self._element
        if history.name and arguments.get(history.name) is not None:
            try:
                element = _HostElement.of(arguments[history.name], history.index, f"`{history.name}`")
                self._element = element  # Later launches may reach the same memory under another name.
            except PyptoProError as error:
                element, history.problem = None, error.message
        parameters = tuple(each.parameter for each in memories if element and element.overlaps(each))
        return _Watcher(history, element, parameters)

    def _tile(self, program: Program) -> TileTerm | None:
        """The tile to watch. A kernel's parameter of the same name comes first."""
        first = next((each for each in program.all_of(n.Bound) if each.name == self.history.name), None)
        return first.term if first and isinstance(first.term, TileTerm) else None

    def observer(self, program: Program) -> WatchObserver:
        return WatchObserver(self.history.name if self._tile(program) else None, self._parameters)

    def needs_one_worker(self, program: Program) -> bool:
        return True

    @contextmanager
    def watch(self, run: Run) -> Iterator[int]:
        history, state = self.history, np.zeros((), WatchState.numpy_dtype())
        log = np.empty(max(MAX_ACCESSES - history.count, 0), LoggedAccess.numpy_dtype())
        state["log"], state["capacity"], state["last_write"] = log.ctypes.data, len(log), -1
        history.launches += 1
        if history.name:
            with_memory = {each.parameter for each in run.memories}
            tensors = [each for position, each in enumerate(run.arguments) if position in with_memory]
            history.choices |= dict.fromkeys([*tensors, *_tiles(run.program)])
        dtype = None
        if history.name and (tile := self._tile(run.program)):
            dtype = self._aim_at_tile(tile, state)
        elif self._element and self._parameters:
            dtype = self._element.dtype
            state["target"] = self._element.address, dtype.itemsize, self._element.bits()
        yield state.ctypes.data
        if dtype is None:
            return
        history.was_reachable = True
        history.count += int(state["count"])
        if state["count"] and len(log):
            history.unread.append(LoggedAccesses(run.program, dtype, log[: state["count"]].copy()))
        if state["last_write"][LoggedAccess.node] >= 0:
            history.last_write = LoggedAccesses(run.program, dtype, state["last_write"].view(log.dtype))

    def _aim_at_tile(self, tile: TileTerm, state: NDArray[np.void]) -> np.dtype[np.generic] | None:
        """Put the index in the state, and give the element's type, unless the tile has no such element."""
        name = f"`{self.history.name}`"
        # A slice's length may be known only at run time.
        shape = [each if isinstance(each, int) else INT64.highest for each in tile.shape]
        try:
            if tile.is_blocked:
                raise NotSupported(f"{name} is {tile.layout.name}, and only ND and DN tiles can be watched")
            _check_index(self.history.index, shape, name)
        except PyptoProError as error:
            self.history.problem, state["row"] = error.message, INT64.highest
            return None
        state["row"], state["column"] = self.history.index
        return element_type(tile.dtype)
