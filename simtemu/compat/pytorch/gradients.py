"""Keeps tensors on their side, host or device, wherever autograd hands them to a program's own code.

The autograd engine works in C++, and what it makes is a plain tensor. A gradient belongs on the side of the
tensor that it is the gradient of. So the forward pass notes the sides, and the backward pass restores them.
Hooks on a tensor, `.grad` and `torch.autograd.grad` have that tensor at hand, and are in `tensor`.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction, _SingleLevelFunction
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.hooks import RemovableHandle

from simtemu.compat.pytorch.tensor import DeviceTensor, on_side, on_sides

_Gradients = tuple[Tensor | None, ...]
_native = torch._C._FunctionBase


class _Sides(NamedTuple):
    """For each tensor of one call of an `autograd.Function`, whether it is on the device."""

    inputs: list[bool]
    outputs: list[bool]


def follow_autograd() -> None:
    torch.autograd._engine_run_backward = _with_plain_gradients(torch.autograd._engine_run_backward)
    _SingleLevelFunction.apply = classmethod(_apply)
    BackwardCFunction.apply = _backward_on_sides(BackwardCFunction.apply)
    if hasattr(BackwardCFunction, "apply_boxed"):
        BackwardCFunction.apply_boxed = _boxed_backward_on_sides(BackwardCFunction.apply_boxed)
    BackwardCFunction.save_for_backward = _noting_sides(BackwardCFunction.save_for_backward)
    BackwardCFunction.saved_tensors = property(_saved_tensors)
    BackwardCFunction.register_hook = _register_hook


def _sides(values: Iterable[object]) -> list[bool]:
    return [isinstance(value, DeviceTensor) for value in values]


def _plain(gradients: object) -> object:
    """Convert gradients to host tensors, since the engine may hand one unchanged to a host tensor."""
    return tree_map_only(DeviceTensor, lambda gradient: on_side(gradient, False), gradients)


def _with_plain_gradients(run_backward: Callable[..., object]) -> Callable[..., object]:
    @functools.wraps(run_backward)
    def wrapper(
        outputs: Sequence[object], seeds: _Gradients, *arguments: object, **keywords: object
    ) -> object:
        # A call on a device tensor got here with `__torch_function__` off, which every hook would inherit.
        on_device = any(_sides(tree_leaves((outputs, seeds, arguments, keywords))))
        with torch._C._EnableTorchFunction() if on_device else contextlib.nullcontext():
            return run_backward(outputs, _plain(seeds), *arguments, **keywords)

    return wrapper


def _apply(function: type, /, *arguments: object, **keywords: object) -> object:
    result = super(_SingleLevelFunction, function).apply(*arguments, **keywords)
    outputs = result if isinstance(result, tuple) else (result,)
    inputs = (each for each in (*arguments, *keywords.values()) if isinstance(each, Tensor))
    sides = _Sides(_sides(inputs), _sides(outputs))
    if any(sides.inputs) or any(sides.outputs):
        for output in outputs:
            context = output.grad_fn if isinstance(output, Tensor) else None
            if getattr(context, "_forward_cls", None) is function:
                vars(context).setdefault("_npu_sides", sides)
    return result


def _backward_on_sides(backward: Callable[..., object]) -> Callable[..., object]:
    @functools.wraps(backward)
    def wrapper(context: BackwardCFunction, *gradients: Tensor | None) -> object:
        sides = vars(context).get("_npu_sides")
        return _plain(backward(context, *(on_sides(gradients, sides.outputs) if sides else gradients)))

    return wrapper


def _boxed_backward_on_sides(backward: Callable[..., object]) -> Callable[..., object]:
    """Compiled functions take their gradients in one list, which they empty to free them early."""

    @functools.wraps(backward)
    def wrapper(context: BackwardCFunction, gradients: list[Tensor | None]) -> object:
        if sides := vars(context).get("_npu_sides"):
            gradients[:] = on_sides(gradients, sides.outputs)
        return _plain(backward(context, gradients))

    return wrapper


def _noting_sides(save_for_backward: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(save_for_backward)
    def wrapper(context: BackwardCFunction, *tensors: Tensor | None) -> None:
        save_for_backward(context, *tensors)
        context._npu_saved = _sides(tensors)

    return wrapper


def _saved_tensors(context: BackwardCFunction) -> _Gradients:
    """An output, and anything that went through a saved-tensor hook, comes back as a new plain tensor."""
    saved: _Gradients = _native.saved_tensors.__get__(context)
    sides = vars(context).get("_npu_saved", ())
    # In `jvp` these are the tensors of `save_for_forward`, which come back as they were.
    return on_sides(saved, sides) if any(sides) and context.saved_for_forward is None else saved


def _register_hook(context: BackwardCFunction, hook: Callable[..., object]) -> RemovableHandle:
    """Register a hook on an autograd node, as `nn.Module` does for its backward hooks."""
    sides = vars(context).get("_npu_sides")
    if sides is None:
        return _native.register_hook(context, hook)

    def hook_on_sides(of_inputs: _Gradients, of_outputs: _Gradients) -> object:
        return _plain(hook(on_sides(of_inputs, sides.inputs), on_sides(of_outputs, sides.outputs)))

    return _native.register_hook(context, hook_on_sides)
