"""Tensor lists: one parameter that points to an INT64 table of other tensors' addresses and shapes.

An address that a kernel loaded from the table could not be bounds-checked. So the host reads the table, and
passes each listed tensor as a hidden pointer parameter. Passes and tools then treat it as any other argument.
"""

from __future__ import annotations

from simtemu.errors import NotSupported
from simtemu.frontend.builder import Builder
from simtemu.frontend.functions import FunctionTable
from simtemu.frontend.outer.pointers import room
from simtemu.frontend.terms import Const, ScalarTerm, Term, as_constant, as_instance, as_integer, scalar
from simtemu.frontend.values.tensors import PointerTerm
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.types import INT64, UINT32, UINT64
from simtemu.numerics import operations as ops

FUNCTIONS = FunctionTable()


class UnreadTensorList(Exception):
    """A parameter is used as a tensor list. The host must read its table, and check the kernel again."""

    def __init__(self, parameter: int) -> None:
        self.parameter = parameter


def _position(b: Builder, term: Term, noun: str, table: PointerTerm, count: n.Value) -> n.Value:
    """The index of a tensor or of an axis. It faults unless it is below `count`."""
    number = as_integer(term, f"the index of the {noun}")
    if isinstance(number, Const):
        as_constant(number, f"the index of the {noun}", 0)
    position = b.index(number)
    outside = b.compute(ops.GREATER_EQUAL, b.convert(position, UINT64), b.convert(count, UINT64))
    b.fault_if(
        outside, "out-of-bounds", f"takes {noun} ", position, f" of `{table.name}`, which lists ", count
    )
    return position


@FUNCTIONS.add("dynamic_input_ptr")
def _dynamic_input_ptr(b: Builder, ptr: Term, index: Term) -> PointerTerm:
    """The address of tensor `index` of a tensor list, as a pointer of the list's dtype."""
    table = as_instance(ptr, PointerTerm, "the first argument of pl.dynamic_input_ptr()")
    if not isinstance(table.address, n.Argument) or table.address.parameter is None:
        raise NotSupported(
            "simtemu needs a tensor list to be a parameter of the kernel, not a computed pointer",
            "pass each list as a pl.Ptr parameter of its own",
        )
    if (entries := b.tensor_lists.get(table.address.parameter)) is None:
        raise UnreadTensorList(table.address.parameter)
    position = _position(b, index, "tensor", table, b.index(len(entries)))
    address, size = entries[0] if entries else (table.address, b.index(0))
    for number, entry in enumerate(entries[1:], 1):
        here = b.compute(ops.EQUAL, position, number)
        address, size = b.select(here, entry[0], address), b.select(here, entry[1], size)
    b.fault_if(
        b.compute(ops.BIT_AND, b.compute(ops.EQUAL, size, 0), b.compute(ops.NOT_EQUAL, address, 0)),
        "invalid-operand",
        *("takes tensor ", position, f" of `{table.name}`, whose address is that of no live torch tensor"),
        hint="list the data_ptr() of torch tensors, and keep a reference to each until the launch",
    )
    return PointerTerm(f"{table.name}[...]", table.dtype, address, (address, b.add(address, size)))


@FUNCTIONS.add("dynamic_input_dim")
def _dynamic_input_dim(b: Builder, ptr: Term, index: Term, axis: Term) -> ScalarTerm:
    """The length of tensor `index` of a tensor list along an axis."""
    table = as_instance(ptr, PointerTerm, "the first argument of pl.dynamic_input_dim()")
    size = room(b, PointerTerm(table.name, INT64, table.address, table.owned))
    words = n.Buffer(table.name, spaces.GM, INT64, table.address, size, (size,))
    header = b.load(words, 1)
    count, rank = b.compute(ops.SHIFT_RIGHT, header, 32), b.compute(ops.BIT_AND, header, UINT32.highest)
    first = b.add(b.multiply(_position(b, index, "tensor", table, count), b.add(rank, 1)), 2)
    return scalar(b.load(words, b.add(first, _position(b, axis, "axis", table, rank))))
