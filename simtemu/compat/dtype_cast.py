"""`torch_npu.npu_dtype_cast`, which device tests use to make and read HiF8 data."""

from __future__ import annotations

from typing import Any

from simtemu.errors import InvalidType


class _HiFloat8:
    def __repr__(self) -> str:
        return "torch_npu.hifloat8"


hifloat8 = _HiFloat8()
"""torch has no such dtype, so the codes travel in `uint8` tensors."""


def npu_dtype_cast(tensor: Any, dtype: Any, input_dtype: Any = None) -> Any:
    """`tensor.to(dtype)`, where either side may be `hifloat8`. Ties round away from zero to it."""
    import torch

    import simtemu.language as pl
    from simtemu.runtime.casting import cast

    def converted(values: Any, *arguments: Any, **keywords: Any) -> Any:
        result = cast(values.detach().cpu().numpy(), *arguments, **keywords)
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
