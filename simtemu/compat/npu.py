"""`torch.npu`, which is also `torch_npu.npu`. It imports without torch.

There is one device, under any index. A launch has ended when it returns, so streams and events never wait.
"""

from __future__ import annotations

import contextlib
import dataclasses
import importlib
import threading
import time
from collections.abc import Iterator
from types import ModuleType
from typing import TYPE_CHECKING

from simtemu.compat.importing import unsupported_name
from simtemu.errors import InvalidOperation, InvalidVal
from simtemu.runtime.options import LaunchStream as _LaunchStream
from simtemu.runtime.options import current as _current_options

if TYPE_CHECKING:
    import torch

__path__: list[str] = []  # Python looks for `torch_npu.npu.amp` only in a package.

# Devices

_device_index = 0


def _index_of(device: object) -> int:
    if device is None:
        return _device_index
    if isinstance(device, int):
        # As in `torch.cuda`, a negative index selects nothing. It is what a host tensor's `get_device` gives.
        return device if device >= 0 else _device_index
    kind, colon, index = str(device).partition(":")
    if kind != "npu" or (colon and not index.isdecimal()):
        raise InvalidVal(f"expected an npu device such as 0 or 'npu:0', not {device!r}")
    return int(index) if colon else _device_index


def set_device(device: object) -> None:
    global _device_index
    _device_index = _index_of(device)


def current_device() -> int:
    return _device_index


@contextlib.contextmanager
def device(device: object) -> Iterator[None]:
    previous = _device_index
    set_device(device)
    try:
        yield
    finally:
        set_device(previous)


def device_count() -> int:
    return 1


def is_available() -> bool:
    return True


is_initialized = is_bf16_supported = is_available


def get_device_name(device: object = None) -> str:
    return "Ascend950PR (simtemu)"


def get_soc_version() -> int:
    return 260


def get_device_limit(device: object = None) -> dict[str, int]:
    vector_cores = _current_options().vector_cores
    return {"vector_core_num": vector_cores, "cube_core_num": max(1, vector_cores // 2)}


def get_stream_limit(stream: object = None) -> dict[str, int]:
    return get_device_limit()


@dataclasses.dataclass(frozen=True)
class _DeviceProperties:
    name: str
    vector_core_num: int
    cube_core_num: int


def get_device_properties(device: object = None) -> _DeviceProperties:
    return _DeviceProperties(get_device_name(), **get_device_limit())


def _nothing_to_do(*arguments: object, **keywords: object) -> None:
    pass


init = synchronize = set_compile_mode = _nothing_to_do

# Memory. Tensors come from the host's allocator, so the device's statistics are all zero.


def memory_reserved(device: object = None) -> int:
    return 0


memory_allocated = max_memory_allocated = max_memory_reserved = memory_reserved
empty_cache = reset_peak_memory_stats = _nothing_to_do

# Streams and events


class Event:
    """An event that records the host's clock. Its times say nothing about the device."""

    synchronize = wait = _nothing_to_do

    def __init__(
        self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> None:
        self._seconds: float | None = None

    def record(self, stream: Stream | None = None) -> None:
        self._seconds = time.perf_counter()

    def query(self) -> bool:
        return True

    def elapsed_time(self, end_event: Event) -> float:
        """In milliseconds."""
        if self._seconds is None or end_event._seconds is None:
            raise InvalidOperation("elapsed_time needs two events that have been recorded")
        return (end_event._seconds - self._seconds) * 1000


class Stream(_LaunchStream):
    synchronize = wait_stream = wait_event = _nothing_to_do

    def __init__(self, device: object = None, priority: int = 0) -> None:
        self.device_index = _index_of(device)
        self.npu_stream = id(self)

    @property
    def device(self) -> torch.device:
        import torch

        return torch.device("npu", self.device_index)

    def query(self) -> bool:
        return True

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event


_default_stream = Stream()
_threads = threading.local()


def default_stream(device: object = None) -> Stream:
    return _default_stream


def current_stream(device: object = None) -> Stream:
    return getattr(_threads, "stream", _default_stream)


def set_stream(stream: Stream) -> None:
    _threads.stream = stream


@contextlib.contextmanager
def stream(stream: Stream | None) -> Iterator[None]:
    previous = current_stream()
    set_stream(stream or previous)
    try:
        yield
    finally:
        set_stream(previous)


# Random numbers: the device draws from the host's generator.


def _generator() -> torch.Generator:
    import torch

    return torch.default_generator


def manual_seed(seed: int) -> None:
    _generator().manual_seed(int(seed))


manual_seed_all = manual_seed


def initial_seed() -> int:
    return int(_generator().initial_seed())


def get_rng_state(device: object = None) -> torch.Tensor:
    return _generator().get_state()


def set_rng_state(new_state: torch.Tensor, device: object = None) -> None:
    _generator().set_state(new_state)


# What torch itself asks of a device's module


def _is_in_bad_fork() -> bool:
    return False


def get_amp_supported_dtype() -> list[torch.dtype]:
    import torch

    return [torch.float16, torch.bfloat16]


def __getattr__(name: str) -> ModuleType:
    if name == "amp":
        # Importing torch registers `torch.npu.amp`. To import `compat.amp` first would be circular.
        importlib.import_module("torch")
        return importlib.import_module("torch.npu.amp")
    raise unsupported_name("torch.npu", name)
