"""Calls a `torch.library` operator as torch's dispatcher would for tensors on the "npu" device.

To the dispatcher these tensors are on the CPU. So we compute the dispatch keys that real ones would have, and
enter it with those: it then finds the operator's autocast, autograd and backend kernels for the device.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet
from torch._ops import OpOverload, OpOverloadPacket
from torch.utils._pytree import tree_leaves

from simtemu.errors import NotSupported

_DEVICE_KEYS = (DispatchKey.AutocastPrivateUse1, DispatchKey.AutogradPrivateUse1, DispatchKey.PrivateUse1)
# An operator with no kernel for one of these keys falls through to the next key.
_OPTIONAL_KEYS = (DispatchKey.AutocastPrivateUse1, DispatchKey.ADInplaceOrView, DispatchKey.BackendSelect)


def library_operator(
    function: object, arguments: tuple[object, ...], keywords: dict[str, object]
) -> OpOverload | None:
    """The overload that is being called, if it was defined in Python or has a kernel for the device."""
    if isinstance(function, OpOverloadPacket) and not function._qualified_op_name.startswith("aten::"):
        overload = torch._C._jit_resolve_packet(function._qualified_op_name, *arguments, **keywords)
        function = getattr(function, overload)
    if not isinstance(function, OpOverload) or function.namespace == "aten":
        return None
    has_device_kernel = torch._C._dispatch_has_kernel(function.name()) and any(
        _has_kernel(function, key) for key in _DEVICE_KEYS
    )
    return function if has_device_kernel or function.name() in torch.library._defs else None


def call_on_device(
    operator: OpOverload, arguments: tuple[object, ...], keywords: dict[str, object]
) -> object:
    """Dispatch an operator. Unlike a direct call, this keeps `__torch_function__` enabled in its kernel."""
    keys = torch._C._dispatch_tls_local_include_set()
    for leaf in tree_leaves((arguments, keywords)):
        if isinstance(leaf, Tensor):
            keys |= torch._C._dispatch_keys(leaf)
    # The highest backend in a key set wins, and this one is above the CPU.
    keys = keys.add(DispatchKey.PrivateUse1).add(DispatchKey.AutocastPrivateUse1)
    keys -= torch._C._dispatch_tls_local_exclude_set() | DispatchKeySet(DispatchKey.AutocastCPU)
    # `redispatch` expects its caller to have dropped the keys that fall through.
    for key in (*_OPTIONAL_KEYS, DispatchKey.AutogradPrivateUse1):
        if _falls_through(operator, key):
            keys = keys.remove(key)
    return operator.redispatch(keys, *arguments, **keywords)


def _has_kernel(operator: OpOverload, key: DispatchKey) -> bool:
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), key))


def _falls_through(operator: OpOverload, key: DispatchKey) -> bool:
    aliases = [DispatchKey.Autograd] if key == DispatchKey.AutogradPrivateUse1 else []
    for registered in (key, *aliases):
        if _has_kernel(operator, registered):
            return bool(
                torch._C._dispatch_kernel_for_dispatch_key_is_fallthrough(operator.name(), registered)
            )
    return key in _OPTIONAL_KEYS


def refusing_aten_kernels(impl: Callable[..., None]) -> Callable[..., None]:
    """Wraps `Library.impl`. torch's own operators run their CPU kernel, and would ignore another."""

    @functools.wraps(impl)
    def wrapper(
        library: torch.library.Library,
        op_name: str | OpOverload,
        fn: Callable[..., object],
        dispatch_key: str = "",
        **keywords: object,
    ) -> None:
        key = torch._C._parse_dispatch_key(dispatch_key or library.dispatch_key)
        if library.ns == "aten" and key is not None and key in _DEVICE_KEYS:
            raise NotSupported(
                f"simtemu cannot replace the npu kernel of torch's own operator {op_name}",
                hint="define an operator in a namespace of your own, and call that",
            )
        impl(library, op_name, fn, dispatch_key, **keywords)

    return wrapper


def checking_device_autograd(check: Callable[..., None]) -> Callable[..., None]:
    """Wraps the autograd test of `opcheck`, which refuses every device but the CPU, CUDA and XPU."""

    @functools.wraps(check)
    def wrapper(operator: OpOverload, arguments: tuple[object, ...], keywords: dict[str, object]) -> None:
        given = [leaf for leaf in tree_leaves((arguments, keywords)) if isinstance(leaf, Tensor)]
        if not any(tensor.is_npu for tensor in given):
            return check(operator, arguments, keywords)
        keys = (DispatchKey.AutogradPrivateUse1, DispatchKey.Autograd, DispatchKey.CompositeImplicitAutograd)
        if any(_has_kernel(operator, key) for key in keys):
            return None
        from torch.testing._internal.optests.autograd_registration import set_autograd_fallback_mode

        with set_autograd_fallback_mode("nothing"):
            results = tree_leaves(operator(*arguments, **keywords))
        for result in results:
            if isinstance(result, Tensor) and result.requires_grad and all(result is not x for x in given):
                raise AssertionError(
                    f"{operator.name()}: an output requires grad, but the operator has no autograd kernel "
                    "for the npu. Use register_autograd, or register it as CompositeImplicitAutograd."
                )

    return wrapper
