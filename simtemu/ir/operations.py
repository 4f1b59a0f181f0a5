"""The record that describes an operation. `numerics.operations` defines those that have properties."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from typing import Any  # noqa: TID251

from simtemu.ir.dataflow import Dataflow
from simtemu.ir.ranges import Range

Routine = Callable[..., Any]
"""A function of `simtemu.numerics`. It returns `Lanes`, which this layer cannot import: hence `Any`."""

EXPENSIVE = 24


class Undefined(Enum):
    """When the device's C++ leaves the integer result of an operation undefined."""

    NEVER = auto()
    ON_SIGNED_OVERFLOW = auto()
    ON_BAD_DIVISOR = auto()
    ON_BAD_SHIFT_COUNT = auto()


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    """Unique, since the compile cache tells operations apart by it."""
    routine: Routine
    cost: int = EXPENSIVE
    """The approximate instruction count, capped at `EXPENSIVE`."""
    range_rule: Callable[..., Range | None] | None = None
    """The range of an integer result before it wraps, from those of the operands."""
    exact: Callable[..., int] | None = None
    """The same operation on Python's unbounded integers."""
    undefined: Undefined = Undefined.NEVER
    spelling: str = ""
    """The format in which reports show the operation, with `{}` for each operand."""
    converts: bool = False
    """Whether this tile routine converts elements. If so, it tells its output's `View.note_conversion`."""

    @property
    def dataflow(self) -> Dataflow | None:
        """What a tile routine declares by `with_dataflow`."""
        return getattr(self.routine, "dataflow", None)

    def __repr__(self) -> str:
        return self.name


@cache
def operation_of(routine: Operation | Routine) -> Operation:
    """The `Operation` for a routine. A bare module-level function gets one with default properties."""
    if isinstance(routine, Operation):
        return routine
    assert "<" not in routine.__qualname__, f"{routine} has no unique name, so it needs an Operation"
    return Operation(f"{routine.__module__.rpartition('.')[2]}.{routine.__name__}", routine)
