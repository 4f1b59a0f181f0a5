"""SSBUF, the small buffer through which a block's cores pass structs. They have their C layout there."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from simtemu.frontend.builder import Builder
from simtemu.frontend.functions import FunctionTable
from simtemu.frontend.outer.regions import check_window
from simtemu.frontend.terms import Const, Term, as_constant, as_instance, as_integer
from simtemu.frontend.values.structs import FieldElement, Structs
from simtemu.ir import nodes as n
from simtemu.ir.spaces import SSBUF

FUNCTIONS = FunctionTable()


def _places(b: Builder, struct: Term, offset: Term, verb: str) -> Iterator[tuple[FieldElement, n.Buffer]]:
    """Each scalar of the struct, and the buffer of its field in SSBUF."""
    records, number = as_instance(struct, Structs, "the first argument"), as_integer(offset, "`offset`")
    start, size = b.index(number), records.count * records.kind.size
    if isinstance(number, Const):
        as_constant(number, f"the offset of these {size} bytes in SSBUF", 0, SSBUF.size - size)
    else:
        check_window(b, SSBUF.name, 0, start, size, SSBUF.size, verb)
    b.core.reach_anywhere(SSBUF)
    shift = b.subtract(start, records.address)
    for each in records.elements(b):
        yield each, replace(each.buffer, space=SSBUF, address=b.add(each.buffer.address, shift))


@FUNCTIONS.add("ssbuf_store")
def _ssbuf_store(b: Builder, struct: Term, offset: Term) -> None:
    """Copy a struct to a byte offset in SSBUF, which a block's three cores share."""
    for element, shared in _places(b, struct, offset, "writes"):
        b.store(shared, element.offset, b.load(element.buffer, element.offset))


@FUNCTIONS.add("ssbuf_load")
def _ssbuf_load(b: Builder, struct: Term, offset: Term) -> None:
    """Fill a struct from a byte offset in SSBUF."""
    for element, shared in _places(b, struct, offset, "reads"):
        element.store(b, b.load(shared, element.offset))
