"""Tells `empty_tensors` which torch calls make an empty tensor, and which write to one."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from simtemu.runtime.arguments import empty_tensors

EMPTY_FACTORIES = {"empty", "empty_strided", "empty_permuted", "empty_like", "new_empty", "new_empty_strided"}
_LEAKS_MEMORY = {"numpy", "__array__", "__dlpack__", "data_ptr", "resize_", "resize_as_", "set_"}
"""After these, a tensor's bytes can change unseen."""
_KEEPS_BYTES = {"requires_grad_", "detach_", "squeeze_", "unsqueeze_", "t_", "transpose_"}


def name_of(function: object) -> str:
    """Without the overload, if it is one of `torch.ops.aten`."""
    return str(getattr(function, "__name__", "")).partition(".")[0]


def note_writes(name: str, arguments: tuple[object, ...], keywords: dict[str, object]) -> None:
    """Before a call, with `__torch_function__` off."""
    target = next(iter((*arguments, *keywords.values())), None)
    if name in _LEAKS_MEMORY:
        empty_tensors.forget([target])
    elif name == "__setitem__" and isinstance(target, Tensor) and empty_tensors.find(target):
        indices = arguments[1] if isinstance(arguments[1], tuple) else (arguments[1],)
        is_basic = all(each is None or each is ... or type(each) in (int, slice) for each in indices)
        with torch.no_grad():
            empty_tensors.note_write(target[indices] if is_basic else target)
    elif _is_in_place(name) or keywords.get("inplace"):
        for each in tree_leaves(target):
            empty_tensors.note_write(each)
    if keywords.get("out") is not None:
        for each in tree_leaves(keywords["out"]):
            empty_tensors.note_write(each)


def _is_in_place(name: str) -> bool:
    if name.endswith("__"):
        return name.startswith("__i") and hasattr(Tensor, f"__{name[3:]}")
    return name.endswith("_") and name not in _KEEPS_BYTES
