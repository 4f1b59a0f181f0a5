"""Intrinsics called from a user's `@njit` function, into which their vector code is emitted inline.

They use Numba's typing templates and `lower_builtin`, because `@overload` would compile a function for each.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import partial

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.errors import TypingError
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing.templates import AbstractTemplate, Signature, infer_global, signature
from numba.extending import lower_builtin
from numba.np.numpy_support import as_dtype

from simtemu.asc import registers
from simtemu.asc.calls import (
    AccessFault,
    Argument,
    ArrayKind,
    ArrayOperand,
    Intrinsic,
    Kind,
    Overload,
    RegisterOperand,
    untyped,
)
from simtemu.asc.numba_registers import RegisterType, allocate, register_over
from simtemu.asc.registers import Register
from simtemu.codegen.code import Code
from simtemu.codegen.lanes import Lanes
from simtemu.ir.types import BOOL, FP32, FP64, INT64, DType, integer
from simtemu.numerics.registers.masks import REGISTER_BYTES


def _declare(
    function: Callable[..., object], result_type: Callable[..., types.Type], emit: Callable[..., ir.Value]
) -> None:
    """Make `function` callable in nopython code. `result_type` takes the kinds of its arguments."""

    class Template(AbstractTemplate):
        key = function

        def generic(self, arguments: Sequence[types.Type], keywords: dict[str, types.Type]) -> Signature:
            try:
                if keywords:
                    raise TypeError(f"{function.__name__} takes no keyword arguments")
                arguments = [types.unliteral(argument) for argument in arguments]
                return signature(result_type(*map(_kind, arguments)), *arguments)
            except TypeError as error:
                raise TypingError(str(error)) from None

    infer_global(function, types.Function(Template))
    lower_builtin(function, types.VarArg(types.Any))(emit)


def declare_register(kind: type[Register]) -> None:
    def result_type(*others: Kind) -> RegisterType:
        if others:
            registers.check_view(kind, others[0] if len(others) == 1 else f"{len(others)} arguments")
        return RegisterType(kind)

    def emit(
        context: BaseContext, builder: ir.IRBuilder, typed: Signature, values: Sequence[ir.Value]
    ) -> ir.Value:
        if values:
            other = context.make_array(typed.args[0])(context, builder, values[0])
            view = register_over(context, builder, typed.return_type, other.data, other.meminfo)
            return impl_ret_borrowed(context, builder, typed.return_type, view)
        register = allocate(context, builder, typed.return_type)
        data = context.make_array(typed.return_type)(context, builder, register).data
        untyped(Code(builder), data).fill(0, REGISTER_BYTES)
        return register

    _declare(kind, result_type, emit)


def declare_intrinsic(function: Callable[..., object], call: Intrinsic) -> None:
    _declare(function, lambda *kinds: _result_type(call.resolve(kinds), kinds), partial(_emit, call))


def _kind(numba_type: types.Type) -> Kind:
    match numba_type:
        case RegisterType():
            kind: type[Register] = numba_type.kind
            return kind
        case types.IntEnumMember():
            enumeration: type[IntEnum] = numba_type.instance_class
            return enumeration
        case types.Boolean():
            return BOOL
        case types.Integer():
            return integer(numba_type.bitwidth, numba_type.signed)
        case types.Float() if numba_type.bitwidth >= 32:
            return FP32 if numba_type.bitwidth == 32 else FP64
        case types.Array() if numba_type.ndim != 1:
            return f"a {numba_type.ndim}-D array"
        case types.Array() if not numba_type.is_contig:
            return "an array with gaps"
        case types.Array():
            element = as_dtype(numba_type.dtype)
            return ArrayKind(element.name, element.itemsize, numba_type.mutable)
        case types.BaseTuple():
            return tuple(map(_kind, numba_type))
    return str(numba_type)


def _numba_type(kind: DType | tuple[DType, DType] | type[IntEnum]) -> types.Type:
    if isinstance(kind, tuple):
        return types.UniTuple(_numba_type(kind[0]), 2)
    if isinstance(kind, type):
        return types.IntEnumMember(kind, types.int64)
    return {BOOL: types.boolean, FP32: types.float32}.get(kind) or getattr(types, kind.name.lower())


def _result_type(overload: Overload, kinds: Sequence[Kind]) -> types.Type:
    if overload.post_updates:
        return types.int64
    new = overload.new_register_type(kinds)
    results = [RegisterType(new)] if new else []
    results += (
        [_numba_type(overload.result)] if overload.result and overload.result is not AccessFault else []
    )
    return types.Tuple(results) if len(results) > 1 else results[0] if results else types.none


def _operand(context: BaseContext, code: Code, numba_type: types.Type, value: ir.Value) -> Argument:
    kind = _kind(numba_type)
    if isinstance(kind, tuple):
        items = enumerate(numba_type)
        return tuple(_operand(context, code, item, code.builder.extract_value(value, i)) for i, item in items)
    if not isinstance(numba_type, types.Array):
        return Lanes(code, value, kind if isinstance(kind, DType) else INT64)
    fields = context.make_array(numba_type)(context, code.builder, value)
    start = untyped(code, fields.data)
    if isinstance(kind, ArrayKind):
        return ArrayOperand(start, Lanes(code, fields.nitems, INT64), kind.itemsize)
    return RegisterOperand(start, numba_type.kind)


def _emit(
    call: Intrinsic, context: BaseContext, builder: ir.IRBuilder, typed: Signature, values: Sequence[ir.Value]
) -> ir.Value:
    code, kinds = Code(builder, owns_float_mode=False), [*map(_kind, typed.args)]
    overload = call.resolve(kinds)
    operands: dict[str, Argument] = {name: code.lanes(value, INT64) for name, value in call.defaults.items()}
    for name, numba_type, value in zip(overload.parameters, typed.args, values, strict=True):
        operands[name] = _operand(context, code, numba_type, value)
    results = []
    if new := overload.new_register_type(kinds):
        results.append(allocate(context, builder, RegisterType(new)))
        operands["dst"] = _operand(context, code, RegisterType(new), results[0])

    outcome = call.emit(code, **operands, **call.options)
    if outcome is not None and overload.result is AccessFault:
        for fault in AccessFault:
            with code.when(outcome == fault, likely=False):
                error, message = fault.error(call.name)
                context.call_conv.return_user_exc(builder, error, (message,))
        if overload.post_updates:
            offset, step = operands["offset"], operands["step"]
            assert isinstance(offset, Lanes) and isinstance(step, Lanes)
            results.append((offset.to(INT64) + step.to(INT64)).value)
    elif outcome is not None and isinstance(overload.result, tuple):
        results.append(context.make_tuple(builder, typed.return_type, [outcome[0].value, outcome[1].value]))
    elif outcome is not None:
        results.append(outcome.value)
    if len(results) > 1:
        return context.make_tuple(builder, typed.return_type, results)
    return results[0] if results else context.get_dummy_value()
