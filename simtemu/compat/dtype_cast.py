"""`torch_npu.npu_dtype_cast`, which device tests use to make and read HiF8 data."""

from __future__ import annotations

from typing import TYPE_CHECKING

from simtemu.errors import InvalidType

if TYPE_CHECKING:
    import torch

    from simtemu.ir.types import DType


class _HiFloat8:
    def __repr__(self) -> str:
        return "torch_npu.hifloat8"


hifloat8 = _HiFloat8()
"""torch has no such dtype, so the codes travel in `uint8` tensors."""


def npu_dtype_cast(
    tensor: torch.Tensor, dtype: torch.dtype | _HiFloat8, input_dtype: torch.dtype | _HiFloat8 | None = None
) -> torch.Tensor:
    """`tensor.to(dtype)`, where either side may be `hifloat8`. Ties to HiF8 round away from zero."""
    import torch

    import simtemu.language as pl
    from simtemu.runtime.casting import cast

    def converted(values: torch.Tensor, to: DType, source: DType | None = None) -> torch.Tensor:
        result = cast(values.detach().cpu().numpy(), to, source=source)
        return torch.from_numpy(result).to(tensor.device)

    if input_dtype is hifloat8:
        tensor = converted(tensor.view(torch.uint8), pl.DT_FP32, source=pl.DT_HF8)
    if dtype is not hifloat8:
        return tensor.to(dtype)
    if tensor.dtype not in (torch.float32, torch.float16, torch.bfloat16):
        raise InvalidType(
            f"npu_dtype_cast makes hifloat8 from float32, float16 or bfloat16, not {tensor.dtype}"
        )
    # Widening is exact, so this still rounds once.
    return converted(tensor.float(), pl.DT_HF8)
