"""Registers the "npu" device with torch.

torch reserves the device type PrivateUse1 for other vendors. We name it "npu" and register a fallback for it
in torch's dispatcher, which covers every factory and `.to("npu")` in every thread, however the function was
imported. The few functions that bypass the dispatcher are wrapped.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import ModuleType

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from simtemu.compat import amp, npu
from simtemu.compat.importing import when_imported
from simtemu.compat.pytorch.gradients import follow_autograd
from simtemu.compat.pytorch.operators import checking_device_autograd, refusing_aten_kernels
from simtemu.compat.pytorch.tensor import (
    DeviceTensor,
    host_view,
    put_on_device,
    put_results_on_device,
    set_data,
)
from simtemu.compat.pytorch.unsigned import UNSIGNED
from simtemu.compat.pytorch.writes import EMPTY_FACTORIES, name_of
from simtemu.runtime.arguments import empty_tensors


class _Guard(torch._C._acc.DeviceGuard):
    """torch asks a device's guard which index a bare "npu" means."""

    def type_(self) -> torch._C._autograd.DeviceType:
        return torch._C._autograd.DeviceType.PrivateUse1


class _Hooks(torch._C._acc.PrivateUse1Hooks):
    def is_available(self, *device_index: int) -> bool:
        return True

    is_built = has_primary_context = is_available


# torch builds these from another factory, and returns a view, which would be a plain tensor.
_FACTORIES_OF_VIEWS = (
    "empty_permuted",
    *(f"{name}_window" for name in ("bartlett", "blackman", "hamming", "hann", "kaiser")),
)
_MEMORY_FIGURES = (
    "memory_allocated",
    "memory_reserved",
    "max_memory_allocated",
    "max_memory_reserved",
    "reset_peak_memory_stats",
)

# torch holds no reference to these objects, so this module keeps them alive.
_guard, _hooks = _Guard(), _Hooks()
_every_operator, _aten = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")


def add_device() -> None:
    _start_autograd()
    torch.utils.rename_privateuse1_backend("npu")
    torch._register_device_module("npu", npu)
    sys.modules["torch.npu.amp"] = amp
    _every_operator.fallback(_run_on_cpu, "PrivateUse1")
    for overload in ("arange", "arange.start", "arange.start_step"):
        _aten.impl(overload, _arange, "PrivateUse1")
    for factory in (getattr(torch.ops.aten, name) for name in _FACTORIES_OF_VIEWS):
        for overload in (getattr(factory, name) for name in factory.overloads()):
            if not overload._schema.is_mutable:
                _aten.impl(overload, functools.partial(_make_on_device, overload), "PrivateUse1")
    torch._C._acc.register_python_privateuseone_hook(_hooks)
    torch._C._acc.register_python_privateuseone_device_guard(_guard)

    Tensor.is_npu = property(lambda tensor: isinstance(tensor, DeviceTensor))
    Tensor.npu = _move_to_device
    torch.nn.Module.npu = _move_to_device
    torch.nn.Parameter.data = property(Tensor.data.__get__, set_data)
    torch.Generator = Generator
    torch.testing.assert_close = _ignore_sides(torch.testing.assert_close)
    torch.serialization.register_package(19, lambda storage: None, _load_storage)
    torch.library.Library.impl = refusing_aten_kernels(torch.library.Library.impl)
    when_imported("torch.testing._internal.optests.generate_tests", _extend_opcheck)
    for tracer in ("torch.fx.experimental.proxy_tensor", "torch._functorch._aot_autograd.runtime_wrappers"):
        when_imported(tracer, _accept_device_tensors)
    when_imported("torch._dynamo", _leave_to_eager_mode)
    follow_autograd()

    # Naming the device made it torch's "accelerator", and these would now look for its native runtime.
    Tensor.pin_memory = lambda tensor, device=None: tensor.clone()
    for name in ("empty_cache", "synchronize", *_MEMORY_FIGURES):
        setattr(torch.accelerator, name, getattr(npu, name))


def _start_autograd() -> None:
    """Start autograd before the device exists, or it starts a thread for it and then fails after a fork."""
    with torch.inference_mode(False):
        torch.zeros((), device="cpu", requires_grad=True).backward()


def _extend_opcheck(tests: ModuleType) -> None:
    vars(tests)["autograd_registration_check"] = checking_device_autograd(tests.autograd_registration_check)


def _accept_device_tensors(tracer: ModuleType) -> None:
    """`opcheck` traces with code that refuses the subclasses it does not know."""
    vars(tracer)["HANDLED_TYPES"] = (*getattr(tracer, "HANDLED_TYPES", ()), DeviceTensor)


def _leave_to_eager_mode(dynamo: ModuleType) -> None:
    """`torch.compile` has no code generator for the device, and must not trace the emulator's own Python."""
    dynamo.config.nontraceable_tensor_subclasses.add(DeviceTensor)
    dynamo.trace_rules.add("simtemu")


def _run_on_cpu(operator: torch._ops.OpOverload, *arguments: object, **keywords: object) -> object:
    """The dispatcher's fallback: for factories given `device="npu"`, and operators with no npu kernel."""
    if operator.namespace == "aten":
        return _make_on_device(operator, *arguments, **keywords)
    result = operator.redispatch(torch._C.DispatchKeySet(torch._C.DispatchKey.CPU), *arguments, **keywords)
    return put_results_on_device(result, (*arguments, *keywords.values()))


def _make_on_device(factory: Callable[..., Tensor], *arguments: object, **keywords: object) -> Tensor:
    made = put_on_device(factory(*arguments, **{**keywords, "device": torch.device("cpu")}))
    if name_of(factory) in EMPTY_FACTORIES and type(made) is DeviceTensor:
        empty_tensors.add(made)
    return made


def _arange(*bounds: object, dtype: torch.dtype | None = None, **keywords: object) -> Tensor:
    if dtype in UNSIGNED:
        return _arange(*bounds, dtype=torch.int64, **keywords).to(dtype)
    return _make_on_device(torch.arange, *bounds, dtype=dtype, **keywords)


def _move_to_device(
    movable: Tensor | torch.nn.Module, device: object = None, non_blocking: bool = False, **keywords: object
) -> Tensor | torch.nn.Module:
    with npu.device(device):
        return movable.to("npu", **keywords)


def _ignore_sides(assert_close: Callable[..., None]) -> Callable[..., None]:
    """Wrap `assert_close` to accept host and device tensors together, as every other operation here does."""

    @functools.wraps(assert_close)
    def wrapper(actual: object, expected: object, **keywords: object) -> None:
        __tracebackhide__ = True
        assert_close(*tree_map_only(DeviceTensor, host_view, (actual, expected)), **keywords)

    return wrapper


def _load_storage(storage: torch.UntypedStorage, location: str) -> torch.UntypedStorage | None:
    """`torch.load(..., map_location="npu")`, and files saved on a real device, give host tensors."""
    return storage if location.startswith("npu") else None


class _AnyGenerator(type(torch._C.Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        if cls is Generator:
            return isinstance(instance, torch._C.Generator)
        return bool(super().__instancecheck__(instance))


class Generator(torch._C.Generator, metaclass=_AnyGenerator):
    """Replaces `torch.Generator`, so that a generator for "npu" is a CPU generator."""

    def __new__(cls, device: torch.device | str = "cpu") -> torch._C.Generator:
        made = torch._C.Generator if cls is Generator else cls
        return torch._C.Generator.__new__(made, "cpu" if torch.device(device).type == "npu" else device)
