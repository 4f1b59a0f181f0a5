"""Records of 64-bit words that compiled code shares with the host. One declaration serves every reader.

    class Queue(Record):
        length = Word()
        items = Word(8)

In emitted code, `queue.length` loads a word, `queue.length = 0` stores one, and `queue[Queue.items]` is its
address. On the host `Queue.items` is the word's index, and `Queue.numpy_dtype()` describes the whole record.
"""

from __future__ import annotations

from functools import cache
from typing import ClassVar, TypeVar, overload

import numpy as np

from simtemu.codegen.code import Pointer
from simtemu.codegen.lanes import Lanes
from simtemu.ir.types import INT64

WORD = INT64.size
_R = TypeVar("_R", bound="Record")


class Word:
    """An INT64 field, or `count` of them in a row. `alignment` counts words."""

    def __init__(self, count: int = 1, *, alignment: int = 1) -> None:
        self.count, self.alignment, self.index = count, alignment, 0

    @overload
    def __get__(self, record: None, owner: type[Record]) -> int: ...
    @overload
    def __get__(self, record: Record, owner: type[Record]) -> Lanes: ...
    def __get__(self, record: Record | None, owner: type[Record]) -> int | Lanes:
        return self.index if record is None else record[self.index].load(INT64)

    def __set__(self, record: Record, value: Lanes | Pointer | int) -> None:
        word = value.address if isinstance(value, Pointer) else record.code.lanes(value, INT64).to(INT64)
        record[self.index].store(word)


class Record(Pointer):
    """A pointer to a record. Fields lie in the order in which a subclass declares them."""

    WORDS: ClassVar[int] = 0
    SIZE: ClassVar[int] = 0
    """In bytes."""

    def __init_subclass__(cls) -> None:
        for name, field in cls._fields().items():
            assert not hasattr(Record, name) and name not in ("code", "value"), f"`{name}` is taken"
            field.index = -(-cls.WORDS // field.alignment) * field.alignment
            cls.WORDS = field.index + field.count
        cls.SIZE = cls.WORDS * WORD

    @classmethod
    def _fields(cls) -> dict[str, Word]:
        return {name: field for name, field in vars(cls).items() if isinstance(field, Word)}

    @classmethod
    def of(cls: type[_R], where: Pointer | Lanes) -> _R:
        """The record at a pointer, or at an INT64 address."""
        pointer = where if isinstance(where, Pointer) else Pointer.at(where)
        return cls(pointer.code, pointer.value)

    @classmethod
    @cache
    def numpy_dtype(cls) -> np.dtype[np.void]:
        fields = cls._fields()
        formats = ["i8" if field.count == 1 else f"({field.count},)i8" for field in fields.values()]
        offsets = [field.index * WORD for field in fields.values()]
        return np.dtype({"names": list(fields), "formats": formats, "offsets": offsets}, align=True)

    def __getitem__(self, index: Lanes | int) -> Pointer:
        return self.element(index, INT64)
