"""Pointers, and tensors made from them. A view can reach only the bytes of the host's argument."""

from __future__ import annotations

from dataclasses import replace

from simtemu.errors import InvalidShape, InvalidType
from simtemu.frontend.builder import Builder
from simtemu.frontend.emitter import Integer
from simtemu.frontend.functions import FunctionTable
from simtemu.frontend.terms import Const, Term, as_constant, as_instance, as_integer, as_tuple, describe
from simtemu.frontend.values.tensors import PointerTerm, TensorTerm, row_major
from simtemu.frontend.values.tiles import byte_count
from simtemu.ir import nodes as n
from simtemu.ir.types import DType
from simtemu.numerics import operations as ops

FUNCTIONS = FunctionTable()


def _pointer(term: Term, dtype: Term, role: str) -> PointerTerm:
    if not isinstance(term, PointerTerm | TensorTerm):
        raise InvalidType(
            f"{role} takes a pointer or a tensor, not {describe(term)}",
            "tiles live in the unified buffer: see pl.reinterpret",
        )
    chosen = term.dtype if dtype is None else as_instance(dtype, DType, "`dtype`")
    return PointerTerm(term.name, chosen, term.address, term.owned)


@FUNCTIONS.add("make_ptr")
def _make_ptr(b: Builder, source: Term, dtype: Term = None) -> PointerTerm:
    """The address of a tensor, or a pointer with another dtype."""
    return _pointer(source, dtype, "pl.make_ptr()")


@FUNCTIONS.add("addptr")
def _addptr(b: Builder, ptr: Term, offset: Term) -> PointerTerm:
    """A pointer advanced by `offset` elements."""
    return as_instance(ptr, PointerTerm, "the first argument of pl.addptr()").plus(b, offset)


def _lengths(b: Builder, term: Term, role: str, lowest: int, count: int | None = None) -> tuple[Integer, ...]:
    numbers = [as_integer(each, f"each entry of {role}") for each in as_tuple(term, role, count)]
    if not numbers or any(isinstance(each, Const) and each.value < lowest for each in numbers):
        raise InvalidShape(
            f"{role} needs one or more entries, each at least {lowest}", "for example [rows, columns]"
        )
    return tuple(int(each.value) if isinstance(each, Const) else b.index(each) for each in numbers)


@FUNCTIONS.add("make_tensor")
def _make_tensor(
    b: Builder,
    ptr: Term,
    shape: Term,
    stride: Term = None,
    dtype: Term = None,
    *,
    depth: Term = None,
    fwd_ids: Term = None,
    bwd_ids: Term = None,
) -> TensorTerm:
    """A view of a pointer or a tensor. Strides count elements, and are row-major by default.

    With `depth` it is a ring of slots between the stages of `pl.pipeline`. Here stages take turns, so they
    use only the first slot.
    """
    if depth is not None:
        as_constant(depth, "`depth`", 1)
    pointer, lengths = _pointer(ptr, dtype, "pl.make_tensor()"), _lengths(b, shape, "`shape`", 1)
    is_dense = stride is None or stride == ()
    return _view(b, pointer, lengths, None if is_dense else _lengths(b, stride, "`stride`", 0, len(lengths)))


@FUNCTIONS.add("tensor_view")
def _tensor_view(b: Builder, tensor: Term, offset: Term, shape: Term) -> TensorTerm:
    """A window of a tensor, with its strides. `offset` has an entry for each axis, or is a flat one."""
    parent = as_instance(tensor, TensorTerm, "the first argument of pl.tensor_view()")
    lengths = _lengths(b, shape, "`shape`", 1, len(parent.shape))
    if isinstance(offset, tuple):
        skipped = parent.offset(b, _lengths(b, offset, "`offset`", 0, len(parent.shape)))
    else:
        skipped = b.index(*_lengths(b, (offset,), "`offset`", 0))
    if parent.dtype.bits == 4:
        is_odd = b.compute(ops.NOT_EQUAL, b.compute(ops.BIT_AND, skipped, 1), 0)
        b.fault_if(is_odd, "invalid-operand", f"starts a view of `{parent.name}` in the middle of a byte")
    address = b.add(parent.address, byte_count(b, skipped, parent.dtype))
    view = _view(b, PointerTerm(parent.name, parent.dtype, address, parent.owned), lengths, parent.strides)
    return replace(view, is_contiguous=parent.is_contiguous)


def _view(
    b: Builder, pointer: PointerTerm, lengths: tuple[Integer, ...], given: tuple[Integer, ...] | None
) -> TensorTerm:
    strides, size = row_major(b, lengths)
    if given:
        strides, span = given, b.index(1)
        for length, step in zip(lengths, strides, strict=True):
            span = b.add(span, b.multiply(b.add(length, -1), step))
        size = b.compute(ops.MAXIMUM, size, span)  # Subscripts reach the former, and transfers the latter.
    size = b.compute(ops.MAXIMUM, b.compute(ops.MINIMUM, size, room(b, pointer)), 0)
    return TensorTerm.at(b, pointer, size, lengths, strides)


def room(b: Builder, view: PointerTerm | TensorTerm) -> n.Value:
    """Elements from a view's address to the end of the host's argument, or 0 if it starts outside."""
    first, end = view.owned
    size = b.subtract(end, view.address)
    elements = (
        b.multiply(size, 2) if view.dtype.bits == 4 else b.compute(ops.FLOOR_DIVIDE, size, view.dtype.size)
    )
    return b.select(b.compute(ops.GREATER_EQUAL, view.address, first), b.compute(ops.MAXIMUM, elements, 0), 0)


@FUNCTIONS.add("set_stride")
def _set_stride(b: Builder, tensor: Term, stride: Term) -> None:
    """Set the steps between a tile's rows and columns in later transfers. Their start does not move."""
    overrides = as_instance(tensor, TensorTerm, "the first argument of pl.set_stride()").transfer_strides
    for variable, step in zip(overrides, _lengths(b, stride, "`stride`", 0, 2), strict=True):
        b.set(variable, b.index(step))
