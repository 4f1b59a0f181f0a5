"""Outer code's access to elements: `getval`, `setval` and `dump_data`."""

from __future__ import annotations

import dataclasses

from simtemu.errors import InvalidArgument
from simtemu.frontend.builder import Builder
from simtemu.frontend.cube.accumulator import copy_for_dump
from simtemu.frontend.emitter import Integer
from simtemu.frontend.functions import FunctionTable
from simtemu.frontend.outer.regions import valid_extent
from simtemu.frontend.terms import (
    Const,
    ScalarTerm,
    Term,
    as_computable,
    as_constant,
    as_instance,
    as_integer,
    as_tuple,
    scalar,
)
from simtemu.frontend.values.scalars import stored
from simtemu.frontend.values.tensors import Array, Element, known
from simtemu.frontend.values.tiles import TileTerm
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.enums import PipeType
from simtemu.ir.types import INT64
from simtemu.numerics import operations as ops

FUNCTIONS = FunctionTable()


def _flat(b: Builder, container: Term, offset: Term) -> Element:
    array = as_instance(container, Array, "the first argument")
    if isinstance(array, TileTerm):
        array.check_in_ub("indexed")
    as_computable(array.dtype, "an element in outer code")
    number = as_integer(offset, "a flat offset")
    if isinstance(number, Const):
        size = known(b.index(array.size))
        as_constant(number, "the offset", 0, size - 1 if isinstance(size, int) and size else INT64.highest)
    return Element(array.buffer(b), b.index(number))


@FUNCTIONS.add("getval")
def getval(b: Builder, container: Term, offset: Term) -> ScalarTerm:
    """One element of a tile or a tensor, by its flat offset. Any integer but a UINT64 comes as an INT64."""
    element = _flat(b, container, offset).load(b)
    return scalar(b.index(element)) if element.dtype.is_integer and element.dtype.bits < 64 else element


@FUNCTIONS.add("setval")
def setval(b: Builder, container: Term, offset: Term, value: Term) -> None:
    """Store one element of a tile or a tensor, by its flat offset."""
    element = _flat(b, container, offset)
    element.store(b, stored(b, value, element.buffer.dtype))


@FUNCTIONS.add("dump_data")
def dump_data(
    b: Builder,
    data: Term,
    offsets: Term = None,
    shapes: Term = None,
    *,
    workspace: Term = None,
    loc: Term = None,
    flag: Term = None,
) -> None:
    """Print a tensor or a tile, or the window of it that `offsets` and `shapes` give.

    A tile in `Acc` goes through `workspace`, a tensor of its dtype, which is overwritten.
    """
    array = as_instance(data, Array, "the first argument of pl.dump_data()")
    if (offsets is None) != (shapes is None):
        raise InvalidArgument(
            "pl.dump_data() takes both `offsets` and `shapes`, or neither",
            "a window needs its start and its size",
        )
    rank = len(array.shape)
    starts: list[Integer] = [0] * rank
    counts: list[Integer] = list(valid_extent(b, array) if isinstance(array, TileTerm) else array.shape)
    if offsets is not None:
        starts = [b.index(as_integer(each, "an offset")) for each in as_tuple(offsets, "`offsets`", rank)]
        counts = [b.index(as_integer(each, "a length")) for each in as_tuple(shapes, "`shapes`", rank)]
    place = f"[{b.at}] " if isinstance(loc, Const) and loc.value else ""
    title = f"{flag}\n" if isinstance(flag, str) else "", f"{place}{array.name}: {array.describe()}\n"
    if isinstance(array, TileTerm) and array.space is spaces.ACC:
        array = copy_for_dump(b, array, workspace)
    b.emit(n.PipeBarrier(PipeType.ALL))
    b.emit(n.Print(title))
    # Without a shape it is read in bulk, as registers read, so the sanitizer lets it show unwritten padding.
    buffer = dataclasses.replace(array.buffer(b), shape=(), mutexes=None)

    def print_axis(indices: tuple[Integer, ...]) -> None:
        with b.repeat(counts[len(indices)]) as index:
            inner = (*indices, b.add(starts[len(indices)], index))
            if len(inner) < rank:
                print_axis(inner)
            else:
                offset = b.compute(
                    ops.FLOOR_DIVIDE, array.offset(b, inner), 2 if array.dtype.bits == 4 else 1
                )
                b.emit(n.Print((" ", n.Field(b.load(buffer, offset)))))
        if len(indices) == rank - 1:
            b.emit(n.Print(("\n",)))

    print_axis(())
