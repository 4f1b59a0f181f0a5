"""Mixed precision: what `torch.autocast("npu")` does to an operation, and the contents of `torch.npu.amp`.

The device is assumed to follow torch's documented policy for CUDA. The CPU's autocast lowers the same matrix
products and convolutions, so it does that part; the operations that it would leave alone are listed here.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from simtemu.compat.importing import unsupported_name
from simtemu.errors import NotSupported

_IN_FLOAT32 = frozenset(
    """
    __pow__ __rdiv__ __rpow__ __rtruediv__ acos asin cosh cosine_similarity cumprod cumsum dist erfinv exp
    expm1 group_norm layer_norm linalg_matrix_norm linalg_norm linalg_vector_norm log log10 log1p log2
    log_softmax logsumexp norm normalize pdist pow reciprocal renorm rsqrt sinh softmax softmin softplus
    sum tan
    """.split()  # noqa: SIM905
)
_IN_LOWER_PRECISION = frozenset(
    {"addmv", "addr", "gru", "gru_cell", "lstm", "lstm_cell", "mv", "rnn_relu", "rnn_tanh"}
)


def call_with_autocast(
    function: Callable[..., object], arguments: tuple[object, ...], keywords: dict[str, object]
) -> object:
    """Calls one of torch's functions with the device's autocast state in place of the host's."""
    enabled, dtype = torch.is_autocast_enabled("npu"), torch.get_autocast_dtype("npu")
    name = getattr(function, "__name__", "").partition(".")[0]
    explicit = keywords.get("out") is not None or keywords.get("dtype") is not None
    if enabled and not explicit and (name in _IN_FLOAT32 or name in _IN_LOWER_PRECISION):
        cast = functools.partial(_cast, torch.float32 if name in _IN_FLOAT32 else dtype)
        arguments, keywords = tree_map_only(Tensor, cast, (arguments, keywords))
    with torch.autocast("cpu", dtype, enabled):
        return function(*arguments, **keywords)


def _cast(dtype: torch.dtype, tensor: Tensor) -> Tensor:
    return tensor.to(dtype) if tensor.is_floating_point() and tensor.dtype != torch.float64 else tensor


class autocast(torch.autocast):
    def __init__(
        self, enabled: bool = True, dtype: torch.dtype = torch.float16, cache_enabled: bool = True
    ) -> None:
        super().__init__("npu", dtype, enabled, cache_enabled)


class GradScaler(torch.amp.GradScaler):
    def __init__(
        self,
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        dynamic: bool = True,
        enabled: bool = True,
    ) -> None:
        if not dynamic:
            raise NotSupported("simtemu has no stand-in for torch.npu.amp.GradScaler(dynamic=False)")
        super().__init__("npu", init_scale, growth_factor, backoff_factor, growth_interval, enabled)


custom_fwd = functools.partial(torch.amp.custom_fwd, device_type="npu")
custom_bwd = functools.partial(torch.amp.custom_bwd, device_type="npu")


def __getattr__(name: str) -> object:
    raise unsupported_name("torch.npu.amp", name)
