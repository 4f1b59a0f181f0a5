"""Gives torch the "npu" device.

torch keeps one spare device type for other vendors. We name it "npu" and answer for it in torch's dispatcher,
which covers every factory and `.to("npu")` in every thread, however the function was imported.
The few functions that go round the dispatcher are wrapped.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from simtemu.compat import npu
from simtemu.compat.tensor import DeviceTensor, host_view, put_on_device
from simtemu.compat.unsigned import UNSIGNED


class _Guard(torch._C._acc.DeviceGuard):
    """torch asks a device's guard which index a bare "npu" means."""

    def type_(self) -> Any:
        return torch._C._autograd.DeviceType.PrivateUse1


class _Hooks(torch._C._acc.PrivateUse1Hooks):
    def is_available(self, *device_index: int) -> bool:
        return True

    is_built = has_primary_context = is_available


# torch keeps none of these alive.
_guard, _hooks = _Guard(), _Hooks()
_every_operator, _aten = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")


def add_device() -> None:
    _start_autograd()
    torch.utils.rename_privateuse1_backend("npu")
    torch._register_device_module("npu", npu)
    _every_operator.fallback(_make_on_device, "PrivateUse1")
    for overload in ("arange", "arange.start", "arange.start_step"):
        _aten.impl(overload, _arange, "PrivateUse1")
    torch._C._acc.register_python_privateuseone_hook(_hooks)
    torch._C._acc.register_python_privateuseone_device_guard(_guard)

    Tensor.is_npu = property(lambda tensor: isinstance(tensor, DeviceTensor))
    Tensor.npu = _move_to_device
    torch.nn.Module.npu = _move_to_device
    torch.Generator = Generator
    torch.testing.assert_close = _ignore_sides(torch.testing.assert_close)
    torch.serialization.register_package(19, lambda storage: None, _load_storage)

    # Naming the device made it torch's "accelerator", and these would now look for its native runtime.
    Tensor.pin_memory = lambda tensor, device=None: tensor.clone()
    torch.accelerator.empty_cache = npu.empty_cache
    torch.accelerator.synchronize = npu.synchronize


def _start_autograd() -> None:
    """On first use autograd starts a thread per device, and then refuses to work in a forked child."""
    with torch.inference_mode(False):
        torch.zeros((), device="cpu", requires_grad=True).backward()


def _make_on_device(factory: Callable[..., Tensor], *arguments: Any, **keywords: Any) -> Tensor:
    """No tensor really has the new device type, so only calls with `device="npu"` get here."""
    return put_on_device(factory(*arguments, **{**keywords, "device": torch.device("cpu")}))


def _arange(*bounds: Any, dtype: Any = None, **keywords: Any) -> Tensor:
    if dtype in UNSIGNED:
        return _arange(*bounds, dtype=torch.int64, **keywords).to(dtype)
    return _make_on_device(torch.arange, *bounds, dtype=dtype, **keywords)


def _move_to_device(movable: Any, device: Any = None, non_blocking: bool = False, **keywords: Any) -> Any:
    with npu.device(device):
        return movable.to("npu", **keywords)


def _ignore_sides(assert_close: Callable[..., None]) -> Callable[..., None]:
    """Every other operation takes host and device tensors together, so this one should too."""

    @functools.wraps(assert_close)
    def wrapper(actual: Any, expected: Any, **keywords: Any) -> None:
        __tracebackhide__ = True
        assert_close(*tree_map_only(DeviceTensor, host_view, (actual, expected)), **keywords)

    return wrapper


def _load_storage(storage: Any, location: str) -> Any:
    """`torch.load(..., map_location="npu")`, and files saved on a real device, give host tensors."""
    return storage if location.startswith("npu") else None


class _AnyGenerator(type(torch._C.Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        if cls is Generator:
            return isinstance(instance, torch._C.Generator)
        return bool(super().__instancecheck__(instance))


class Generator(torch._C.Generator, metaclass=_AnyGenerator):
    """`torch.Generator`, where one for the device is one for the host."""

    def __new__(cls, device: Any = "cpu") -> Any:
        made = torch._C.Generator if cls is Generator else cls
        return torch._C.Generator.__new__(made, "cpu" if torch.device(device).type == "npu" else device)
