"""Tensors on the "npu" device: host memory, marked by a subclass of `Tensor`.

Kernels and torch's own CPU operations both work on that memory. Only moves between host and device need care:
torch sees two CPU tensors and would skip the copy, but a test may keep the original as its reference.
"""

from __future__ import annotations

import copy
import functools
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import SupportsIndex, TypeVar

import torch
from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks
from torch.nn import Parameter
from torch.utils.hooks import RemovableHandle

from simtemu.compat import npu
from simtemu.compat.amp import call_with_autocast
from simtemu.compat.pytorch.operators import call_on_device, library_operator
from simtemu.compat.pytorch.unsigned import through_int64
from simtemu.compat.pytorch.writes import EMPTY_FACTORIES, name_of, note_writes
from simtemu.runtime.arguments import empty_tensors

_Result = TypeVar("_Result")
_as_plain_tensors = torch._C.DisableTorchFunctionSubclass


class DeviceTensor(Tensor):
    """A tensor on the device. An operation's results are on the device too, unless it names another one."""

    @property
    def device(self) -> torch.device:
        return torch.device("npu", npu.current_device())

    @property
    def data(self) -> Tensor:
        return Tensor.data.__get__(self)

    @data.setter
    def data(self, value: Tensor) -> None:
        set_data(self, value)

    @property
    def elem(self) -> Tensor | None:
        """`opcheck` looks for an undeclared write to a subclass's memory only through this attribute."""
        return on_side(self, False)

    def __coerce_same_metadata_as_tangent__(self, *expected: object) -> Tensor:
        """A backward graph that `opcheck` traced expects plain gradients, and runs on these just as well."""
        return self

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
        @functools.wraps(hook)
        def hook_on_device(gradient: Tensor) -> Tensor | None:
            return on_side(hook(on_side(gradient, True)), False)

        return Tensor.register_hook(self, hook_on_device)

    def get_device(self) -> int:
        return npu.current_device()

    def record_stream(self, stream: npu.Stream) -> None:
        pass

    def __dlpack_device__(self) -> object:
        return host_view(self).__dlpack_device__()

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if self.dim() == 0 else object.__format__(self, spec)

    def __deepcopy__(self, memo: dict[int, object]) -> Tensor:
        with _as_plain_tensors():
            twin = copy.deepcopy(self.detach(), memo).requires_grad_(self.requires_grad)
            twin.grad = copy.deepcopy(self.grad, memo)
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return put_on_device(twin)

    def __copy__(self) -> Tensor:
        return self.detach().requires_grad_(self.requires_grad)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        """Saved as a host tensor, so that the file loads where simtemu is absent."""
        twin = host_view(self.detach()).requires_grad_(self.requires_grad)
        if isinstance(self, Parameter):
            twin = Parameter(twin, self.requires_grad)
        vars(twin).update({name: value for name, value in vars(self).items() if name != "_is_param"})
        reduced: str | tuple[object, ...] = twin.__reduce_ex__(protocol)
        return reduced

    @classmethod
    def __torch_function__(
        cls,
        function: Callable[..., object],
        types: Iterable[type],
        arguments: tuple[object, ...] = (),
        keywords: dict[str, object] | None = None,
    ) -> object:
        keywords = keywords or {}
        if operator := library_operator(function, arguments, keywords):
            return call_on_device(operator, arguments, keywords)
        with _as_plain_tensors():
            if function in _OWN_RULES:
                return _OWN_RULES[function](*arguments, **keywords)
            name = name_of(function)
            if empty_tensors.storages:
                note_writes(name, arguments, keywords)
            if hooks := torch._C._autograd._top_saved_tensors_default_hooks(False):
                with _saving_on_device(*hooks):
                    result = _call(function, arguments, keywords)
            else:
                result = _call(function, arguments, keywords)
            if keywords.get("device") is None:
                put_results_on_device(result, (*arguments, *keywords.values()))
            if name in EMPTY_FACTORIES and type(result) is DeviceTensor:
                empty_tensors.add(result)
            return result


# torch prints a tensor under the name of its class.
DeviceTensor.__name__ = "tensor"


def put_on_device(tensor: Tensor) -> Tensor:
    """Changes the class in place: `as_subclass` would make a view, which autograd treats differently."""
    if type(tensor) is Tensor:
        tensor.__class__ = DeviceTensor
    return tensor


def put_results_on_device(result: _Result, arguments: tuple[object, ...]) -> _Result:
    for made in _host_tensors(result):
        # `host.copy_(x)` and `host.view_as(x)` give the host's own memory back.
        if not any(made is given or torch._C._is_alias_of(made, given) for given in _host_tensors(arguments)):
            put_on_device(made)
    return result


def set_data(tensor: Tensor, value: Tensor) -> None:
    """`tensor.data = value`, by which a module moves its parameters: `tensor` changes sides in place."""
    with _as_plain_tensors():
        Tensor.data.__set__(tensor, value)
    if type(tensor) is Parameter and isinstance(value, DeviceTensor):
        # torch treats a tensor of any subclass as a `Parameter` if it has `_is_param`.
        tensor.__class__, tensor._is_param = DeviceTensor, True
    elif type(tensor) is DeviceTensor and not isinstance(value, DeviceTensor):
        tensor.__class__ = Parameter if tensor.__dict__.pop("_is_param", False) else Tensor
    elif isinstance(value, DeviceTensor) and not isinstance(tensor, DeviceTensor):
        warnings.warn(
            f"simtemu cannot put a parameter of class {type(tensor).__name__} on the npu, "
            "so it stays a host tensor",
            stacklevel=2,
        )


def host_view(tensor: Tensor) -> Tensor:
    with _as_plain_tensors():
        return tensor.as_subclass(Tensor)


def on_side(tensor: Tensor | None, on_device: bool) -> Tensor | None:
    """An alias of `tensor` on the given side. The original is unchanged, since autograd may share it."""
    if type(tensor) is not (Tensor if on_device else DeviceTensor):
        return tensor
    assert tensor is not None
    # With gradients off, the alias of a saved tensor would lose its history.
    with _as_plain_tensors(), torch.enable_grad():
        alias = tensor.as_subclass(Tensor) if tensor.requires_grad else tensor.detach()
    return put_on_device(alias) if on_device else alias


def on_sides(tensors: Iterable[Tensor | None], sides: Iterable[bool]) -> tuple[Tensor | None, ...]:
    return tuple(on_side(tensor, side) for tensor, side in zip(tensors, sides, strict=True))


def _call(
    function: Callable[..., object], arguments: tuple[object, ...], keywords: dict[str, object]
) -> object:
    try:
        if torch._C._is_any_autocast_enabled():
            return call_with_autocast(function, arguments, keywords)
        return function(*arguments, **keywords)
    except NotImplementedError as refusal:
        return through_int64(function, arguments, keywords, refusal)


def _saving_on_device(
    pack: Callable[[Tensor | None], object], unpack: Callable[[object], Tensor]
) -> saved_tensors_hooks:
    """A saved-tensor hook runs in the middle of an operation, before its results are put on the device."""

    def pack_on_device(tensor: Tensor) -> object:
        with torch._C._EnableTorchFunction():
            return pack(on_side(tensor, True))

    return saved_tensors_hooks(pack_on_device, unpack)


def _grad(outputs: object, inputs: tuple[object, ...], **keywords: object) -> tuple[Tensor | None, ...]:
    sides = [isinstance(each, DeviceTensor) for each in inputs]
    return on_sides(torch.autograd.grad(outputs, inputs, **keywords), sides)


def _host_tensors(value: object) -> Iterator[Tensor]:
    # A list holds only tensors or none, and `tolist` may have made millions of numbers.
    if isinstance(value, tuple) or (isinstance(value, list) and value and isinstance(value[0], Tensor)):
        for item in value:
            yield from _host_tensors(item)
    elif isinstance(value, Tensor) and not isinstance(value, DeviceTensor):
        yield value


def _to(tensor: Tensor, *arguments: object, copy: bool = False, **keywords: object) -> Tensor:
    if len(arguments) > 1 and all(isinstance(flag, bool) for flag in arguments[-2:]):
        arguments, copy = arguments[:-1], bool(arguments[-1])
    device, dtype, _, memory_format = torch._C._nn._parse_to(*arguments, **keywords)
    other = arguments[0] if arguments else keywords.get("tensor")
    if isinstance(other, Tensor):
        device = other.device
    if device is not None and device.type not in ("cpu", "npu"):
        return Tensor.to(tensor, device, dtype, copy=copy)
    was_on_device = isinstance(tensor, DeviceTensor)
    ends_on_device = was_on_device if device is None else device.type == "npu"
    copy = copy or was_on_device != ends_on_device
    moved = Tensor.to(tensor, dtype=dtype, copy=copy, memory_format=memory_format or torch.preserve_format)
    return put_on_device(moved) if ends_on_device else moved


_OWN_RULES: dict[Callable[..., object], Callable[..., object]] = {
    # The program's own code runs inside a backward pass, so the host's autocast state must stay as it is.
    Tensor.backward: Tensor.backward,
    torch.autograd.backward: torch.autograd.backward,
    torch.autograd.grad: _grad,
    Tensor.to: _to,
    Tensor.cpu: lambda tensor, **keywords: _to(tensor, "cpu", **keywords),
    Tensor.type_as: lambda tensor, other: _to(tensor, other),
}
