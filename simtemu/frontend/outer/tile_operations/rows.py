"""The records that describe a tile operation. `table` has the rows, and `calls` checks a call."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from simtemu.frontend.builder import Builder
from simtemu.frontend.outer.regions import Pair
from simtemu.frontend.terms import Term
from simtemu.ir.nodes import Effect
from simtemu.ir.operations import Routine
from simtemu.ir.types import DType

Footprint = Callable[[Builder, Pair], Pair]
"""The rows and columns that an operand covers, given the extent of the operation."""
REQUIRED = inspect.Parameter.empty


def same_extent(b: Builder, extent: Pair) -> Pair:
    return extent


def one_bit_each(b: Builder, extent: Pair) -> Pair:
    return extent[0], b.ceil_divide(extent[1], 8)


@dataclass(frozen=True)
class TileOperand:
    name: str
    effect: Effect | None = Effect.READ
    """None for a workspace, which is optional and which the routine does not get."""
    kind: Literal["tile", "scalar", "either"] = "tile"
    footprint: Footprint = same_extent
    dtypes: tuple[DType, ...] | None = None
    """What it may hold, if that is not the operation's own dtype."""


@dataclass(frozen=True)
class ShapedFunction:
    """An operation whose operands differ in shape, so that a rule of its own works out its regions."""

    names: str
    """Its spellings, separated by spaces."""
    rule: Callable[..., None]
    """Takes a `TileCall` and then the arguments, so its signature is the operation's."""
    dtypes: tuple[DType, ...]
    doc: str
    fixed: Mapping[str, object] = field(default_factory=dict)
    """The keywords of the rule that this row sets, and a caller cannot."""


class Variant(NamedTuple):
    """Another operation under the name of an elementwise one."""

    applies: Callable[[Mapping[str, Term]], bool]
    row: ShapedFunction


@dataclass(frozen=True)
class TileFunction:
    """An operation whose operands all cover one extent."""

    names: str
    """Its spellings, separated by spaces."""
    operands: tuple[TileOperand, ...]
    """The routine's arguments, in order. A name that stands twice is one parameter, both written and read."""
    dtypes: tuple[DType, ...]
    routine: Routine
    doc: str
    extent_from: str = "out"
    """The operand whose valid shape drives the operation."""
    keywords: Mapping[str, object] = field(default_factory=dict)
    """Keyword-only parameters, with their defaults."""
    options: Callable[[str, Mapping[str, Term]], Mapping[str, object]] = lambda name, given: {}
    """Checks the keywords of a call, and gives the routine's compile-time options."""
    converts: bool = False
    """As `Operation.converts`."""
    reads_ctrl: bool = False
    """Whether the routine takes CTRL after its operands."""
    variant: Variant | None = None
