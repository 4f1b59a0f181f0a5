"""Calls within a user's `@njit`. Typing one compiles nothing, and its vector code is emitted in place."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.errors import TypingError
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin
from numba.np.numpy_support import as_dtype

from simtemu.asc import registers
from simtemu.asc.calls import Array, ArrayKind, Call, Form, Kind, Problem, Slot, untyped
from simtemu.asc.numba_registers import RegisterType, allocate, register_over
from simtemu.asc.registers import Register
from simtemu.ir.types import BOOL, FP32, FP64, INT64, DType, integer
from simtemu.numerics.code import Code
from simtemu.numerics.lanes import Lanes
from simtemu.numerics.masks import REGISTER_BYTES


def _teach(
    function: Callable[..., Any], result_type: Callable[..., types.Type], emit: Callable[..., Any]
) -> None:
    """Tell Numba the result type of a call from the kinds of its arguments, and how to emit it."""

    class Template(AbstractTemplate):
        key = function

        def generic(self, arguments: Sequence[types.Type], keywords: dict[str, types.Type]) -> Any:
            try:
                if keywords:
                    raise TypeError(f"{function.__name__} takes no keyword arguments")
                arguments = [types.unliteral(argument) for argument in arguments]
                return signature(result_type(*map(_kind, arguments)), *arguments)
            except TypeError as error:
                raise TypingError(str(error)) from None

    infer_global(function, types.Function(Template))
    lower_builtin(function, types.VarArg(types.Any))(emit)


def teach_register(kind: type[Register]) -> None:
    def result_type(*others: Kind) -> RegisterType:
        if others:
            registers.check_view(kind, others[0] if len(others) == 1 else f"{len(others)} arguments")
        return RegisterType(kind)

    def emit(context: Any, builder: ir.IRBuilder, typed: Any, values: Sequence[ir.Value]) -> ir.Value:
        if values:
            other = context.make_array(typed.args[0])(context, builder, values[0])
            view = register_over(context, builder, typed.return_type, other.data, other.meminfo)
            return impl_ret_borrowed(context, builder, typed.return_type, view)
        register = allocate(context, builder, typed.return_type)
        _operand(context, Code(builder), typed.return_type, register).start.fill(0, REGISTER_BYTES)
        return register

    _teach(kind, result_type, emit)


def teach_call(function: Callable[..., Any], call: Call) -> None:
    _teach(function, lambda *kinds: _result_type(call.form_for(kinds)), partial(_emit, call))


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


def _result_type(form: Form) -> types.Type:
    results = [RegisterType(form.makes)] if form.makes else []
    results += [_numba_type(form.gives)] if form.gives and form.gives is not Problem else []
    return types.Tuple(results) if len(results) > 1 else results[0] if results else types.none


def _operand(context: Any, code: Code, numba_type: types.Type, value: ir.Value) -> Any:
    kind = _kind(numba_type)
    if isinstance(kind, tuple):
        items = enumerate(numba_type)
        return tuple(_operand(context, code, item, code.builder.extract_value(value, i)) for i, item in items)
    if not isinstance(numba_type, types.Array):
        return Lanes(code, value, kind if isinstance(kind, DType) else INT64)
    fields = context.make_array(numba_type)(context, code.builder, value)
    start = untyped(code, fields.data)
    if isinstance(kind, ArrayKind):
        return Array(start, Lanes(code, fields.nitems, INT64), kind.itemsize)
    return Slot(start, numba_type.kind._dtype)


def _emit(
    call: Call, context: Any, builder: ir.IRBuilder, typed: Any, values: Sequence[ir.Value]
) -> ir.Value:
    code, form = Code(builder, owns_float_mode=False), call.form_for([*map(_kind, typed.args)])
    operands = {name: code.lanes(value, INT64) for name, value in call.defaults.items()}
    for name, numba_type, value in zip(form.parameters, typed.args, values, strict=True):
        operands[name] = _operand(context, code, numba_type, value)
    results = []
    if form.makes:
        results.append(allocate(context, builder, RegisterType(form.makes)))
        operands["dst"] = _operand(context, code, RegisterType(form.makes), results[0])

    outcome = call.emit(code, **operands, **call.options)
    if outcome is not None and form.gives is Problem:
        for problem in Problem:
            with code.when(outcome == problem, likely=False):
                error, message = problem.error(call.name)
                context.call_conv.return_user_exc(builder, error, (message,))
    elif outcome is not None and isinstance(form.gives, tuple):
        results.append(context.make_tuple(builder, typed.return_type, [outcome[0].value, outcome[1].value]))
    elif outcome is not None:
        results.append(outcome.value)
    if len(results) > 1:
        return context.make_tuple(builder, typed.return_type, results)
    return results[0] if results else context.get_dummy_value()
