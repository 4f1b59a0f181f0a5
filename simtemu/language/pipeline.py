"""`pl.pipeline`: software pipelining. The results are those of the loop as it is written."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from simtemu.frontend.syntax.statements import STAGE_MARK

__all__ = ["PipelineConfig", "stage"]

_Function = TypeVar("_Function", bound=Callable[..., object])


@dataclass(frozen=True)
class PipelineConfig:
    """How far early stages may run ahead on the device, for `pl.jit(pipeline=...)`."""

    preload: int | Sequence[int] = 2
    sync_only: bool = False


def stage(function: _Function) -> _Function:
    """Mark a function as one stage of a pipelined loop. It is inlined like any other."""
    setattr(function, STAGE_MARK, True)
    return function
