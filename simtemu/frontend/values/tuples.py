"""Indexing a tuple, at compile time or at run time."""

from __future__ import annotations

from simtemu.codegen.lanes import float_bits
from simtemu.errors import InvalidShape, InvalidType, InvalidVal, NotSupported, OutOfRange
from simtemu.frontend.builder import Builder
from simtemu.frontend.terms import Const, ScalarTerm, ShapeTuple, Term, as_integer, is_static
from simtemu.frontend.values.merging import Mismatch, choose
from simtemu.ir import nodes as n
from simtemu.ir.types import BOOL, FP32, INT32, INT64, UINT64
from simtemu.numerics import operations as ops


def subscript(b: Builder, items: tuple[Term, ...], index: Term, name: str) -> Term:
    if isinstance(index, slice):
        raise NotSupported("only constants can be sliced out of a tuple", "index its items one by one")
    position = as_integer(index, "the index of a tuple")
    if isinstance(position, Const):
        if position.value < 0 and not (isinstance(items, ShapeTuple) or is_static(items)):
            raise InvalidVal(f"the index {position.value} is negative", "indices never count from the end")
        if not -len(items) <= position.value < len(items):
            raise OutOfRange(
                f"the index {position.value} is past `{name}`, which has {len(items)} entries",
                "indices count from 0",
            )
        return items[int(position.value)]
    if isinstance(items, ShapeTuple):
        raise InvalidShape(
            "the index of `.shape` must be known at compile time", "unpack the shape, and choose with `if`"
        )
    if not items:
        raise OutOfRange(f"`{name}` is empty", "a lookup table needs at least one entry")

    offset = b.index(position)
    constants = [item for item in items if isinstance(item, Const)]
    if len(constants) == len(items) and all(each.dtype is constants[0].dtype for each in constants):
        return _look_up(b, constants, offset, name)
    outside = b.compute(ops.GREATER_EQUAL, b.convert(offset, UINT64), len(items))
    if b.environment.needed:
        outside = b.compute(ops.BIT_AND, outside, b.environment.needed)
    b.fault_if(outside, "out-of-bounds", "reads entry ", offset, f" of `{name}`, which has {len(items)}")
    try:
        return choose(b, offset, items)
    except Mismatch:
        raise InvalidType(
            f"the entries of `{name}` differ in type, so its index must be a constant",
            "give them all one type, as in [1.0, 2.5]",
        ) from None


def _look_up(b: Builder, items: list[Const], offset: n.Value, name: str) -> ScalarTerm:
    dtype = held = items[0].dtype
    values = [float_bits(item.value, FP32) if dtype is FP32 else int(item.value) for item in items]
    if dtype is INT64 and INT32.holds(min(values), max(values)):
        held = INT32
    signed = held.is_signed and held is not BOOL
    data = b"".join(value.to_bytes(held.size, "little", signed=signed) for value in values)
    return ScalarTerm(
        b.convert(b.load(b.constant_table(name, held, data), offset, needed=b.environment.needed), dtype),
        dtype,
    )
