"""Checks a call against its row of the table of operations."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeVar

from simtemu.errors import InvalidType, NotSupported
from simtemu.frontend.builder import Builder
from simtemu.frontend.functions import Builtin, Unit
from simtemu.frontend.terms import Const, Number, Scalar, as_number, describe, lift, scalar
from simtemu.ir import nodes as n
from simtemu.ir.enums import RoundMode
from simtemu.ir.operations import OPERATIONS, Operation
from simtemu.ir.types import DType

R = TypeVar("R", bound=Callable[..., Any])
_RULES: dict[str, Callable[..., Any]] = {}


def rule(*names: str) -> Callable[[R], R]:
    """The rule for rows that have no routine. It gets the builder, the row and the arguments."""

    def record(function: R) -> R:
        _RULES.update(dict.fromkeys(names, function))
        return function

    return record


@cache
def _signature(parameters: str) -> inspect.Signature:
    return inspect.signature(eval(f"lambda {parameters}: None", {"RoundMode": RoundMode}))


class _Function(Builtin):
    def __init__(self, operation: Operation) -> None:
        super().__init__(f"pl.simt.{operation.name}", self._check, Unit.SIMT)
        self.operation = operation
        self.takes_element = bool(operation.tile_dtypes)
        self.__doc__ = operation.doc

    @property
    def __signature__(self) -> inspect.Signature:
        return _signature(self.operation.parameters)

    def bind(self, args: list[Any], kwargs: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        # The older atomics have no `offset`.
        if self.takes_element and "offset" not in kwargs:
            older = len(args) + len(kwargs) == len(self.__signature__.parameters) - 1
            if older:
                return ([args[0], None, *args[1:]], kwargs) if args else (args, {**kwargs, "offset": None})
        return args, kwargs

    def _check(self, b: Builder, *args: Any, **kwargs: Any) -> Any:
        bound = self.__signature__.bind(*args, **kwargs)
        bound.apply_defaults()
        arguments = {name: lift(term) for name, term in bound.arguments.items()}
        if self.operation.routine:
            return _pure(b, self.operation, arguments)
        return _RULES[self.operation.name](b, self.operation, *arguments.values())


def register() -> None:
    for operation in OPERATIONS.values():
        _Function(operation)


def _pure(b: Builder, operation: Operation, arguments: Mapping[str, Any]) -> Scalar:
    numbers = {
        name: as_number(term, f"`{name}` of pl.simt.{operation.name}()") for name, term in arguments.items()
    }
    shared = [number for name, number in numbers.items() if name not in operation.fixed]
    dtype = next((number for number in shared if isinstance(number, Scalar)), shared[0]).dtype
    check_dtype(operation, dtype, operation.dtypes)
    inputs = []
    for name, number in numbers.items():
        allowed = operation.fixed.get(name, (dtype,))
        if number.dtype not in allowed:
            if not _fits(number, allowed[0]) or all(isinstance(each, Const) for each in numbers.values()):
                raise mistyped(operation, name, number, allowed)
            b.warn(
                f"pl.simt.{operation.name}() needs {allowed[0]} for `{name}`, and PyPTO Pro does not retype "
                f"{describe(number)} as simtemu does",
                f"write pl.simt.cast({number.value}, {allowed[0]!r})",
            )
        inputs.append(b.value(number, number.dtype if number.dtype in allowed else allowed[0]))
    result = operation.result
    result = result if isinstance(result, DType) else dtype if isinstance(result, str) else result[dtype]
    return scalar(b.apply(operation.routine, result, *inputs, written=True))


def _fits(number: Number, dtype: DType) -> bool:
    if not isinstance(number, Const):
        return False
    return dtype.is_float or (number.dtype.is_integer and dtype.holds(int(number.value)))


def listed(dtypes: tuple[DType, ...]) -> str:
    *others, last = map(str, dtypes)
    return f"{', '.join(others)} or {last}" if others else last


def check_dtype(operation: Operation, dtype: DType, allowed: tuple[DType, ...], where: str = "") -> None:
    if dtype not in allowed:
        wrong_family = all(each.is_float != dtype.is_float for each in allowed)
        raise (InvalidType if wrong_family else NotSupported)(
            f"pl.simt.{operation.name}() does not support {dtype}{where}", f"it takes {listed(allowed)}"
        )


def mistyped(operation: Operation, name: str, number: Number, allowed: tuple[DType, ...]) -> InvalidType:
    return InvalidType(
        f"pl.simt.{operation.name}() needs {listed(allowed)} for `{name}`, not {describe(number)}",
        "operands are not promoted: use pl.simt.cast",
    )


def operand(b: Builder, operation: Operation, term: Any) -> n.Value:
    """The one operand of a function, checked and cut to its own type."""
    number = as_number(term, f"the operand of pl.simt.{operation.name}()")
    check_dtype(operation, number.dtype, operation.dtypes)
    return b.value(number)
