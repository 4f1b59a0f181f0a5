"""Atomics, in both spellings: `(array, [i, j], value)` and `(array[i, j], value)`."""

from __future__ import annotations

from typing import Any

from simtemu.errors import InvalidType, InvalidVal
from simtemu.frontend.builder import Builder
from simtemu.frontend.simt.table import check_dtype, mistyped, rule
from simtemu.frontend.tensors import Array, Element
from simtemu.frontend.terms import Const, Scalar, as_instance, as_number, as_tuple, scalar
from simtemu.ir import nodes as n
from simtemu.ir.operations import OPERATIONS, Operation
from simtemu.ir.types import HALVES


@rule(*(name for name, operation in OPERATIONS.items() if operation.tile_dtypes))
def _atomic(b: Builder, operation: Operation, target: Any, offset: Any, *operands: Any) -> Scalar | None:
    called = f"pl.simt.{operation.name}"
    if offset is not None:
        array = as_instance(target, Array, f"the target of {called}()")
        target = array.element(b, as_tuple(offset, f"the offset of {called}()"))
    elif not isinstance(target, Element):
        hint = f"write {called}(array, [i, j], ...) or {called}(array[i, j], ...)"
        raise InvalidVal(f"with no offset, the target of {called}() must be written as a subscript", hint)
    buffer, dtype = target.buffer, target.buffer.dtype
    if buffer.space is n.Space.UB:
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
        if isinstance(number, Scalar) and number.dtype is not dtype:
            raise mistyped(operation, name, number, (dtype,))
        inputs.append(b.value(number, dtype))
    kind = operation.name.removeprefix("atomic_")
    old = b.emit(
        n.Atomic(dtype, kind, tuple(inputs), buffer=buffer, offset=target.offset, indices=target.indices)
    )
    return None if dtype in HALVES else scalar(old)
