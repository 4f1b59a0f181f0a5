"""The parallel grid. It is compiled once, and calls each kernel's worker function by address."""

from __future__ import annotations

from collections.abc import Callable

from llvmlite import ir
from numba import njit, prange, types
from numba.core.base import BaseContext
from numba.core.registry import CPUDispatcher
from numba.core.typing import Context, Signature
from numba.extending import intrinsic


@intrinsic
def _call(
    _: Context, worker: types.Type, launch: types.Type, number: types.Type
) -> tuple[Signature, Callable[..., None]]:
    def emit(context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: list[ir.Value]) -> None:
        word = ir.IntType(64)
        function = builder.inttoptr(arguments[0], ir.FunctionType(ir.VoidType(), [word, word]).as_pointer())
        builder.call(function, arguments[1:])

    return types.void(types.int64, types.int64, types.int64), emit


def _run_grid(worker: int, launch: int, workers: int) -> None:
    for number in prange(workers):
        _call(worker, launch, number)


def _compiled(cache: bool) -> CPUDispatcher:
    return njit(types.void(types.int64, types.int64, types.int64), parallel=True, nogil=True, cache=cache)(
        _run_grid
    )


try:
    run_grid = _compiled(cache=True)
except Exception:  # Numba's own cache has no folder, or is damaged.
    run_grid = _compiled(cache=False)
