"""The operations on uint16, uint32 and uint64 that torch's CPU code lacks, for device tensors."""

from __future__ import annotations

import itertools
from collections.abc import Callable

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

UNSIGNED = (torch.uint16, torch.uint32, torch.uint64)

# These functions return positions or counts, so their int64 results are not narrowed.
_COUNTING = {
    "argmax",
    "argmin",
    "argwhere",
    "bincount",
    "bucketize",
    "count_nonzero",
    "nonzero",
    "searchsorted",
}


def through_int64(
    function: Callable[..., object],
    arguments: tuple[object, ...],
    keywords: dict[str, object],
    refusal: Exception,
) -> object:
    """Calls `function` on int64 copies of its unsigned tensors; raises `refusal` where that is not exact."""
    tensors = [leaf for leaf in tree_leaves((arguments, keywords)) if isinstance(leaf, Tensor)]
    unsigned = [tensor for tensor in tensors if tensor.dtype in UNSIGNED]
    # The copies need version counters to detect in-place writes, and inference tensors have none.
    with torch.inference_mode(False):
        wide = {id(tensor): tensor.to(torch.int64) for tensor in unsigned}
    if len({tensor.dtype for tensor in unsigned}) != 1 or any((copy < 0).any() for copy in wide.values()):
        raise refusal

    arguments, keywords = tree_map_only(Tensor, lambda x: wide.get(id(x), x), (arguments, keywords))
    result = function(*arguments, **keywords)

    for tensor in unsigned:
        if wide[id(tensor)]._version:
            tensor.copy_(wide[id(tensor)])
        if result is wide[id(tensor)]:
            return tensor
    if function.__name__ in _COUNTING or (function is torch.where and len(arguments) == 1):
        return result
    dtype = unsigned[0].dtype
    if isinstance(result, tuple):
        # As in `max(dim)`, whose indices stay int64.
        named = zip(getattr(result, "__match_args__", itertools.repeat("")), result, strict=False)
        return type(result)([part if name == "indices" else _narrowed(part, dtype) for name, part in named])
    return _narrowed(result, dtype)


def _narrowed(result: object, dtype: torch.dtype) -> object:
    return result.to(dtype) if isinstance(result, Tensor) and result.dtype == torch.int64 else result
