"""Struct types, with the layout that a C compiler would give them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from simtemu.ir.types import DType

_WORD_BYTES = 4


@dataclass(frozen=True)
class StructMember:
    name: str
    dtype: DType
    length: int | None
    """The length of a list member, or None for a scalar."""
    offset: int
    """Bytes from the start of the struct."""

    @property
    def count(self) -> int:
        return self.length or 1

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}" + (f"[{self.length}]" if self.length else "")


@dataclass(frozen=True)
class StructType:
    name: str
    members: tuple[StructMember, ...]
    size: int
    """C's `sizeof`, rounded up to whole 32-bit words, because the device copies a struct word by word."""

    @staticmethod
    def of(name: str, fields: Iterable[tuple[str, DType, int | None]]) -> StructType:
        members, end, alignment = [], 0, _WORD_BYTES
        for field, dtype, length in fields:
            member = StructMember(field, dtype, length, _rounded_up(end, dtype.size))
            members.append(member)
            end, alignment = member.offset + member.count * dtype.size, max(alignment, dtype.size)
        return StructType(name, tuple(members), _rounded_up(end, alignment))

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(str, self.members))})"


def _rounded_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit
