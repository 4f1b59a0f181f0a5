"""Which elements of its inputs each element of a tile routine's output depends on.

The sanitizer follows undefined values by this record, so a routine that has one needs no code in the tool.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TypeVar

_Function = TypeVar("_Function", bound=Callable[..., object])


class Dependence(Enum):
    ELEMENTWISE = auto()
    """On element [r, c] of each input. An input that is smaller repeats, unless it `is_elementwise`."""
    MOVE = auto()
    """The routine only moves whole bytes, or writes zeros, so it can run on shadow memory as well."""
    ROW = auto()
    """On all of row r."""
    COLUMN = auto()
    """On all of column c."""
    PRODUCT = auto()
    """As in `cube.product.multiply`, whose arguments the routine has."""
    DRAIN = auto()
    """As in `cube.fixpipe.drain`, whose arguments the routine has."""


@dataclass(frozen=True)
class Dataflow:
    """Regions are counted from 0, in the order of the routine's arguments."""

    dependence: Dependence
    indices: tuple[int, ...] = ()
    """The regions whose elements are addresses."""
    packing: Mapping[int, int] = field(default_factory=dict)
    """For a region of bits or nibbles, how many a byte holds. In a MOVE, such a region selects."""
    run: int = 0
    """If not 0, ROW applies within each run of this many columns, times any scalar operand."""


ELEMENTWISE, MOVE, ROW, COLUMN, PRODUCT, DRAIN = map(Dataflow, Dependence)


def with_dataflow(dataflow: Dataflow) -> Callable[[_Function], _Function]:
    """A decorator for a tile routine. Every `Operation` of the routine has this dataflow."""

    def decorate(routine: _Function) -> _Function:
        vars(routine)["dataflow"] = dataflow
        return routine

    return decorate
