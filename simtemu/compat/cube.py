"""The `torch_npu` functions that prepare data for the cube: scale words, and the NZ storage format."""

from __future__ import annotations

import enum
import math
from typing import TYPE_CHECKING

from simtemu.errors import InvalidShape, InvalidType, InvalidVal, NotSupported
from simtemu.runtime.arguments import nz_tensors

if TYPE_CHECKING:
    import torch

_MULTIPLIER_BITS = 0xFFFFE000
_OFFSET_SHIFT = 37
_SIGNED = 1 << 46


class Format(enum.IntEnum):
    """The storage formats that are emulated. NCHW is row-major, like ND."""

    NCHW = 0
    ND = 2
    FRACTAL_NZ = 29


def npu_trans_quant_param(
    scale: torch.Tensor, offset: torch.Tensor | None = None, round_mode: int = 0
) -> torch.Tensor:
    """The INT64 words of a `Scaling` tile. Each keeps 19 bits of its scale: cut, or rounded in mode 1."""
    import torch

    if round_mode not in (0, 1):
        raise InvalidVal(f"`round_mode` of npu_trans_quant_param is 0 or 1, not {round_mode!r}")
    for name, tensor in {"scale": scale, "offset": scale if offset is None else offset}.items():
        if not isinstance(tensor, torch.Tensor) or tensor.dtype != torch.float32:
            raise InvalidType(f"`{name}` of npu_trans_quant_param must be a float32 tensor")
        if tensor.dim() == 0 or tensor.shape[:-1] not in ((), (1,)):
            raise InvalidShape(f"`{name}` must have shape [n] or [1, n], not {list(tensor.shape)}")
    bits = scale.detach().contiguous().view(torch.int32).to(torch.int64)
    if round_mode:
        bits = bits + 0xFFF + (bits >> 13 & 1)  # To nearest, and ties to even (a guess).
    words = bits & _MULTIPLIER_BITS | _SIGNED
    if offset is None:
        return words
    if 1 not in (scale.numel(), offset.numel()) and scale.numel() != offset.numel():
        raise InvalidShape(f"there are {scale.numel()} scales, but {offset.numel()} offsets")
    return words | (offset.detach().round().clamp(-256, 255).to(torch.int64) & 0x1FF) << _OFFSET_SHIFT


def npu_format_cast(
    tensor: torch.Tensor,
    acl_format: int | torch.Tensor,
    customize_dtype: object = None,
    input_dtype: object = None,
) -> torch.Tensor:
    """A copy with the same values, which kernels see in that format, or in the format of that tensor."""
    import torch

    number = get_npu_format(acl_format) if isinstance(acl_format, torch.Tensor) else acl_format
    if number not in list(Format):
        raise NotSupported(f"simtemu has no storage format {number!r}", "use 2 (ND) or 29 (FRACTAL_NZ)")
    copy = tensor.clone(memory_format=torch.contiguous_format)
    if number == Format.FRACTAL_NZ:
        if copy.dim() < 2 or copy.numel() == 0:
            raise InvalidShape(f"the NZ format holds matrices, not a tensor of shape {list(copy.shape)}")
        *batch, rows, columns = copy.shape
        nz_tensors.storages[copy.untyped_storage()] = math.prod(batch), rows, columns * copy.itemsize
    return copy


def get_npu_format(tensor: torch.Tensor) -> Format:
    return Format.FRACTAL_NZ if tensor.untyped_storage() in nz_tensors.storages else Format.ND
