"""Terms that a kernel reaches into, by an attribute, a subscript or `+`."""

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
        """`term.name`. A method named `call_<name>` is a method for kernels too, and gets the builder."""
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
    """A term that takes the name it is bound to, for messages."""

    name: str = field(compare=False)


@dataclass(frozen=True)
class VectorTerm(Handle):
    """A register or a mask.

    A call that makes one may not stand alone as a statement. A name that is first given one in a branch or
    a loop still has it afterwards.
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


class Description(Described):
    """A Python object that describes something on the device, such as a `pl.TileType`."""

    def check_portability(self, b: Builder) -> None:
        """Warn of options that make no sense. It is called where a kernel makes or first uses one."""


def not_indexable(term: Symbolic) -> InvalidType:
    return InvalidType(
        f"{term.describe()} cannot be indexed", "only tensors, tiles, tile groups and tuples can"
    )
