"""Structs: mutable records in the core's private memory.

A term holds only the address, so every name for a struct sees every write, and fields need no merge. Where
one name refers to different structs on different paths, `merging` copies their `StructContents` to a new one.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from simtemu.errors import InvalidOperation, InvalidShape, InvalidType, InvalidVal, NotSupported
from simtemu.frontend import hints
from simtemu.frontend.builder import Builder
from simtemu.frontend.struct_types import StructMember, StructType
from simtemu.frontend.terms import Const, Symbolic, Term, as_constant, as_integer, as_number, describe, like
from simtemu.frontend.values.handles import Handle, Named
from simtemu.frontend.values.tensors import Element
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.types import UINT8, UINT64
from simtemu.numerics import operations as ops


@dataclass(frozen=True)
class FieldElement(Element):
    """One scalar of a struct."""

    def converted(self, b: Builder, term: Term) -> n.Value:
        value = super().converted(b, term)
        if (given := as_number(term, "a stored value").dtype) is not value.dtype:
            b.warn(
                f"`{self.buffer.name}` is {value.dtype}, and is given {given}. "
                "It is converted here, but some versions of PyPTO Pro refuse this",
                f"a field keeps the type of its initial value: cast one of the two with {hints.cast(b.unit)}",
            )
        return value


@dataclass(frozen=True)
class StructField(Handle):
    """`s.f` as an lvalue."""

    noun = "a field of a struct"

    buffer: n.Buffer
    is_list: bool
    count: int

    def elements(self, b: Builder) -> list[FieldElement]:
        return [FieldElement(self.buffer, b.index(position)) for position in range(self.count)]

    def element(self, b: Builder, index: Term) -> FieldElement:
        name = self.buffer.name
        if not self.is_list:
            raise InvalidOperation(f"`{name}` is a scalar, so it takes no index", f"write just `{name}`")
        position = as_integer(index, f"the index of `{name}`")
        if isinstance(position, Const):
            as_constant(position, f"the index of `{name}`", 0, self.count - 1)
        return FieldElement(self.buffer, b.index(position))

    def subscript(self, b: Builder, index: Term) -> Term:
        return self.element(b, index).load(b)

    def load(self, b: Builder) -> Term:
        """Load the field. A list field gives a tuple."""
        items = tuple(element.load(b) for element in self.elements(b))
        return items if self.is_list else items[0]

    def items_of(self, term: Term) -> tuple[Term, ...]:
        """The value of each element, when the whole field is assigned."""
        if not self.is_list:
            return (term,)
        name, hint = self.buffer.name, f"assign a list of {self.count}, or one entry by its index"
        if not isinstance(term, tuple):
            raise InvalidType(f"`{name}` is a list, so it cannot be given {describe(term)}", hint)
        if len(term) != self.count:
            raise InvalidVal(f"`{name}` has {self.count} entries, not {len(term)}", hint)
        return term


@dataclass(frozen=True)
class Structs(Named):
    """A struct or an array of them."""

    kind: StructType
    count: int
    address: n.Value
    """INT64 bytes from the start of the private space."""

    @classmethod
    def allocate(cls, b: Builder, kind: StructType, count: int) -> Structs:
        return cls(kind.name, kind, count, b.private(kind.name, UINT8, count * kind.size).address)

    def record(self, b: Builder, position: n.Value) -> StructTerm:
        return StructTerm(self.name, self.kind, 1, b.add(self.address, b.multiply(position, self.kind.size)))

    def elements(self, b: Builder) -> Iterator[FieldElement]:
        """Every scalar, in the order of their addresses."""
        for position in range(self.count):
            record = self.record(b, b.index(position))
            for member in self.kind.members:
                yield from record.member(b, member).elements(b)

    def store(self, b: Builder, values: Sequence[n.Value]) -> None:
        for element, value in zip(self.elements(b), values, strict=True):
            element.store(b, value)


@dataclass(frozen=True)
class StructTerm(Structs):
    noun = "a struct"
    how_to_use = "name one of its fields"

    def describe(self) -> str:
        return f"a struct {self.kind.name}"

    def member(self, b: Builder, member: StructMember) -> StructField:
        address, size = b.add(self.address, member.offset), b.index(member.count)
        buffer = n.Buffer(f"{self.name}.{member.name}", spaces.PRIVATE, member.dtype, address, size, (size,))
        return StructField(buffer, member.length is not None, member.count)

    def field(self, b: Builder, name: str, use: Literal["read", "write"] = "read") -> StructField:
        members = {member.name: member for member in self.kind.members}
        if name not in members:
            hint = hints.did_you_mean(name, members) or f"it has {', '.join(members)}"
            error = InvalidVal if use == "write" else InvalidShape
            raise error(f"the struct {self.kind.name} has no field `{name}`", hint)
        return self.member(b, members[name])

    def attribute(self, b: Builder, name: str) -> Term:
        return self.field(b, name).load(b)


@dataclass(frozen=True)
class StructArray(Structs):
    noun = "a struct array"
    how_to_use = "pick one struct by its index, and name a field of that"

    def describe(self) -> str:
        return f"an array of {self.count} structs {self.kind.name}"

    def subscript(self, b: Builder, index: Term) -> StructTerm:
        if isinstance(index, slice):
            raise NotSupported(f"the struct array `{self.name}` cannot be sliced", self.how_to_use)
        number, name = as_integer(index, f"the index of `{self.name}`"), f"{self.name}[...]"
        position = b.index(number)
        if isinstance(number, Const):
            name = f"{self.name}[{as_constant(number, f'the index of `{self.name}`', 0, self.count - 1)}]"
        else:
            outside = b.compute(ops.GREATER_EQUAL, b.convert(position, UINT64), self.count)
            needed = b.environment.needed
            text = "takes struct ", position, f" of `{self.name}`, which has {self.count}"
            b.fault_if(b.compute(ops.BIT_AND, outside, needed) if needed else outside, "out-of-bounds", *text)
            if needed:  # The device evaluates operands that Python would skip, so keep that read in bounds.
                position = b.select(outside, b.index(0), position)
        return replace(self.record(b, position), name=name)


@dataclass(frozen=True)
class StructContents(Symbolic):
    """A struct or an array of structs by value: the form in which `merging` handles it."""

    holder: type[Structs]
    kind: StructType
    count: int
    values: tuple[n.Value, ...]

    def describe(self) -> str:
        return self.holder("", self.kind, self.count, self.values[0]).describe()


def copied_out(b: Builder, term: Term) -> Term:
    """A term with each struct in it replaced by its current `StructContents`."""
    if isinstance(term, Structs):
        values = tuple(b.load(each.buffer, each.offset) for each in term.elements(b))
        return StructContents(type(term), term.kind, term.count, values)
    return like(term, [copied_out(b, item) for item in term]) if isinstance(term, tuple) else term


def copied_in(b: Builder, term: Term) -> Term:
    """The inverse of `copied_out`: stores each `StructContents` in a new struct."""
    if isinstance(term, StructContents):
        structs = term.holder.allocate(b, term.kind, term.count)
        structs.store(b, term.values)
        return structs
    return like(term, [copied_in(b, item) for item in term]) if isinstance(term, tuple) else term
