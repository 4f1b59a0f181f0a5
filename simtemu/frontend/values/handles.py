"""The base classes of terms that support attributes, subscripts or `+`."""

from __future__ import annotations

from dataclasses import dataclass, field

from simtemu.errors import InvalidShape, InvalidType
from simtemu.frontend import hints
from simtemu.frontend.builder import Builder
from simtemu.frontend.terms import Described, Symbolic, Term
from simtemu.ir import nodes as n


@dataclass(frozen=True)
class Handle(Symbolic):
    """Any term with run-time values in it, other than a scalar: a tensor, a tile, a register, a group."""

    def attribute(self, b: Builder, name: str) -> Term:
        """The term for `self.name`. A Python method `call_x(b, ...)` implements a kernel's `self.x(...)`."""
        if hasattr(self, f"call_{name}"):
            return Method(self, name)
        raise InvalidShape(
            f"{self.describe()} has no attribute `{name}`",
            self.how_to_use or "tensors have `.shape`, and tiles have `.valid_shape`",
        )

    def subscript(self, b: Builder, index: Term) -> Term:
        raise not_indexable(self)

    def plus(self, b: Builder, other: Term) -> Term:
        raise InvalidType(f"`+` needs scalars, not {self.describe()}", "index it first")


@dataclass(frozen=True)
class Named(Handle):
    """A term that records the name of the variable that it is assigned to, for messages."""

    name: str = field(compare=False)


@dataclass(frozen=True)
class VectorTerm(Handle):
    """A vector register or a mask.

    A kernel may not discard one that a call returns. Unlike a scalar, one that is first assigned in a branch
    or a loop stays in scope afterwards.
    """

    value: n.Value


@dataclass(frozen=True)
class Method(Handle):
    noun = "a method"
    how_to_use = hints.CALL_IT

    owner: Handle
    name: str


@dataclass(frozen=True)
class Section(Handle):
    noun = "a section"

    kind: n.CoreKind


class Description(Described):
    """A Python object that describes something on the device, such as a `pl.TileType`."""

    def check_portability(self, b: Builder) -> None:
        """Warn about doubtful options. The front end calls this where a kernel creates or first uses it."""


def not_indexable(term: Symbolic) -> InvalidType:
    return InvalidType(
        f"{term.describe()} cannot be indexed", "only tensors, tiles, tile groups and tuples can"
    )
