"""Atomics, in both spellings: `(array, [i, j], value)` and `(array[i, j], value)`."""

from __future__ import annotations

from simtemu.errors import InvalidType, InvalidVal
from simtemu.frontend.builder import Builder
from simtemu.frontend.simt.catalogue import SimtFunction
from simtemu.frontend.simt.table import check_dtype, mistyped, simt_table
from simtemu.frontend.terms import Const, ScalarTerm, Term, as_instance, as_number, as_tuple, scalar
from simtemu.frontend.values.tensors import Array, Element
from simtemu.ir import nodes as n
from simtemu.ir.types import HALVES
from simtemu.numerics import atomics
from simtemu.numerics import operations as ops

FUNCTIONS = simt_table()
_UPDATES = {
    "atomic_add": ops.ADD,
    "atomic_sub": ops.SUBTRACT,
    "atomic_max": ops.MAXIMUM,
    "atomic_min": ops.MINIMUM,
    "atomic_and": ops.BIT_AND,
    "atomic_or": ops.BIT_OR,
    "atomic_xor": ops.BIT_XOR,
    "atomic_exch": atomics.EXCHANGE,
    "atomic_cas": atomics.COMPARE_AND_SWAP,
    "atomic_inc": atomics.INCREMENT,
    "atomic_dec": atomics.DECREMENT,
}


@FUNCTIONS.add(*_UPDATES)
def _atomic(
    b: Builder, operation: SimtFunction, target: Term, offset: Term, *operands: Term
) -> ScalarTerm | None:
    called = f"pl.simt.{operation.name}"
    if offset is not None:
        array = as_instance(target, Array, f"the target of {called}()")
        target = array.element(b, as_tuple(offset, f"the offset of {called}()"))
    elif not isinstance(target, Element):
        hint = f"write {called}(array, [i, j], ...) or {called}(array[i, j], ...)"
        raise InvalidVal(f"with no offset, the target of {called}() must be written as a subscript", hint)
    buffer, dtype = target.buffer, target.buffer.dtype
    if buffer.space.is_on_chip:
        check_dtype(operation, dtype, operation.tile_dtypes, " in a tile")
    check_dtype(operation, dtype, operation.dtypes)

    inputs = []
    for name, term in zip(operation.parameters.split(", ")[2:], operands, strict=True):
        number = as_number(term, f"`{name}` of {called}()")
        if isinstance(number, Const) and number.dtype.is_float and dtype.is_integer:
            raise InvalidType(
                f"{called}() needs an integer for `{name}`, since the elements are {dtype}",
                "write an integer constant",
            )
        if isinstance(number, ScalarTerm) and number.dtype is not dtype:
            raise mistyped(operation, name, number, (dtype,))
        inputs.append(b.value(number, dtype))
    kind = _UPDATES[operation.name]
    old = b.emit(
        n.Atomic(dtype, kind, tuple(inputs), buffer=buffer, offset=target.offset, indices=target.indices)
    )
    return None if dtype in HALVES else scalar(old)
