"""Tensors on the "npu" device: host memory, in a subclass that remembers which side it stands for.

Kernels and torch's own CPU operations both work on that memory. Only the moves need care: torch thinks that
everything is on the CPU already and would skip the copy, but a test may keep the original as its reference.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from simtemu.compat import npu
from simtemu.compat.unsigned import through_int64

_as_plain_tensors = torch._C.DisableTorchFunctionSubclass


class DeviceTensor(Tensor):
    """What an operation makes from such a tensor is on the device too, unless it names another device."""

    @property
    def device(self) -> torch.device:
        return torch.device("npu", npu.current_device())

    def get_device(self) -> int:
        return npu.current_device()

    def record_stream(self, stream: npu.Stream) -> None:
        pass

    def __dlpack_device__(self) -> Any:
        return host_view(self).__dlpack_device__()

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if self.dim() == 0 else object.__format__(self, spec)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        with _as_plain_tensors():
            twin = copy.deepcopy(self.detach(), memo).requires_grad_(self.requires_grad)
            twin.grad = copy.deepcopy(self.grad, memo)
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return put_on_device(twin)

    def __copy__(self) -> Tensor:
        return self.detach().requires_grad_(self.requires_grad)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Saved as a host tensor, so that the file loads where simtemu is absent."""
        return host_view(self.detach()).requires_grad_(self.requires_grad).__reduce_ex__(protocol)

    @classmethod
    def __torch_function__(
        cls,
        function: Callable[..., Any],
        types: Any,
        arguments: tuple[Any, ...] = (),
        keywords: dict[str, Any] | None = None,
    ) -> Any:
        keywords = keywords or {}
        with _as_plain_tensors():
            if function in _MOVES:
                return _MOVES[function](*arguments, **keywords)
            try:
                result = function(*arguments, **keywords)
            except NotImplementedError as refusal:
                result = through_int64(function, arguments, keywords, refusal)
            if keywords.get("device") is None:
                for made in _host_tensors(result):
                    # `host.copy_(x)` and `host.view_as(x)` give the host's own memory back.
                    given = _host_tensors((*arguments, *keywords.values()))
                    if not any(made is other or torch._C._is_alias_of(made, other) for other in given):
                        put_on_device(made)
            return result


# torch prints a tensor under the name of its class.
DeviceTensor.__name__ = "tensor"


def put_on_device(tensor: Tensor) -> Tensor:
    """Changes the class in place: `as_subclass` would make a view, which autograd treats differently."""
    if type(tensor) is Tensor:
        tensor.__class__ = DeviceTensor
    return tensor


def host_view(tensor: Tensor) -> Tensor:
    with _as_plain_tensors():
        return tensor.as_subclass(Tensor)


def _host_tensors(value: Any) -> Iterator[Tensor]:
    # A list holds only tensors or none, and `tolist` may have made millions of numbers.
    if isinstance(value, tuple) or (isinstance(value, list) and value and isinstance(value[0], Tensor)):
        for item in value:
            yield from _host_tensors(item)
    elif isinstance(value, Tensor) and not isinstance(value, DeviceTensor):
        yield value


def _to(tensor: Tensor, *arguments: Any, copy: bool = False, **keywords: Any) -> Tensor:
    if len(arguments) > 1 and all(isinstance(flag, bool) for flag in arguments[-2:]):
        arguments, copy = arguments[:-1], arguments[-1]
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


_MOVES: dict[Callable[..., Any], Callable[..., Tensor]] = {
    Tensor.to: _to,
    Tensor.cpu: lambda tensor, **keywords: _to(tensor, "cpu", **keywords),
    Tensor.type_as: lambda tensor, other: _to(tensor, other),
}
