"""`pypto_pro.runtime.list_tensor`: builds the table of a tensor list, which `pl.dynamic_input_ptr` reads."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from simtemu.errors import InvalidShape, InvalidType
from simtemu.ir.types import INT64

if TYPE_CHECKING:
    from torch import Tensor


def make_list_tensor_desc(
    addrs: Sequence[SupportsIndex], shape: Sequence[int] | Sequence[Sequence[int]] | None = None
) -> Tensor:
    """The INT64 table for these `data_ptr()` values. `shape` is one for all, or one for each."""
    import torch

    if not all(isinstance(address, int | np.integer) for address in addrs):
        raise InvalidType("`addrs` must hold integers", "write [each.data_ptr() for each in tensors]")
    rows = _shapes(shape, len(addrs))
    header = len(addrs) << 32 | rows.shape[1]
    described = [word for row in rows.tolist() for word in (header, *row)] if rows.size else [header, 0]
    words = [INT64.size * (1 + len(described)), *described, *map(operator.index, addrs)]
    return torch.tensor(words, dtype=torch.int64)


def _shapes(shape: Sequence[int] | Sequence[Sequence[int]] | None, count: int) -> NDArray[np.int64]:
    try:
        lengths = np.atleast_1d(np.array(() if shape is None else shape, np.int64))
        return np.broadcast_to(lengths, (count, lengths.shape[-1]))
    except (TypeError, ValueError):
        raise InvalidShape(
            f"`shape` must be one shape, or {count} shapes of one rank, not {shape!r}",
            "give a lower rank leading axes of length 1",
        ) from None
