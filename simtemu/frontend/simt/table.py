"""Checks a call of a `pl.simt` function against its row in `catalogue`."""

from __future__ import annotations

import inspect
from functools import cache
from inspect import Parameter

from simtemu.errors import InvalidType, NotSupported
from simtemu.frontend.builder import Builder
from simtemu.frontend.functions import Builtin, FunctionTable, Rule, bind_arguments
from simtemu.frontend.hints import Unit, listed
from simtemu.frontend.simt.catalogue import DEFAULTS, SIMT_FUNCTIONS, SimtFunction
from simtemu.frontend.terms import Const, Number, ScalarTerm, Term, as_number, describe, lift, scalar
from simtemu.ir import nodes as n
from simtemu.ir.operations import Operation
from simtemu.ir.types import DType


@cache
def _signature(parameters: str) -> inspect.Signature:
    listed = [each for each in parameters.split(", ") if each]
    kind = Parameter.POSITIONAL_ONLY if "/" in listed else Parameter.POSITIONAL_OR_KEYWORD
    parsed: list[Parameter] = []
    for name, _, default in (each.partition("=") for each in listed):
        if name == "*":
            kind = Parameter.KEYWORD_ONLY  # type: ignore[assignment]
        elif name != "/":
            parsed.append(Parameter(name, kind, default=DEFAULTS[default] if default else Parameter.empty))
    return inspect.Signature(parsed)


class SimtBuiltin(Builtin):
    """A function with a row in the catalogue. Its rule gets the builder, the row, and every argument."""

    def __init__(self, name: str, rule: Rule, units: Unit) -> None:
        super().__init__(name, rule, units)
        self.row = SIMT_FUNCTIONS[self.__name__]
        self.takes_element = bool(self.row.tile_dtypes)
        self.__doc__ = self.row.doc

    @property
    def __signature__(self) -> inspect.Signature:
        return _signature(self.row.parameters)

    def call(self, b: Builder, args: list[Term], kwargs: dict[str, Term], *quoted: str) -> Term:
        is_one_short = len(args) + len(kwargs) == len(self.__signature__.parameters) - 1
        if self.takes_element and is_one_short and "offset" not in kwargs:  # Older atomics take no offset.
            args, kwargs = (
                ([args[0], None, *args[1:]], kwargs) if args else (args, {**kwargs, "offset": None})
            )
        bound = bind_arguments(self.name, self.__signature__, args, kwargs)
        bound.apply_defaults()
        return self.rule(b, self.row, *map(lift, bound.arguments.values()))


def simt_table() -> FunctionTable:
    return FunctionTable("pl.simt", Unit.SIMT, SimtBuiltin)


@cache
def _operation(name: str) -> Operation:
    routine = SIMT_FUNCTIONS[name].routine
    assert routine, "only rows with a routine are computed by one"
    return routine if isinstance(routine, Operation) else Operation(f"simt.{name}", routine)


FUNCTIONS = simt_table()


@FUNCTIONS.add(*(name for name, row in SIMT_FUNCTIONS.items() if row.routine))
def _pure(b: Builder, operation: SimtFunction, *operands: Term) -> ScalarTerm:
    arguments = dict(zip(_signature(operation.parameters).parameters, operands, strict=True))
    numbers = {
        name: as_number(term, f"`{name}` of pl.simt.{operation.name}()") for name, term in arguments.items()
    }
    shared = [number for name, number in numbers.items() if name not in operation.fixed]
    dtype = next((number for number in shared if isinstance(number, ScalarTerm)), shared[0]).dtype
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
    return scalar(b.apply(_operation(operation.name), result, *inputs, written=True))


def _fits(number: Number, dtype: DType) -> bool:
    if not isinstance(number, Const):
        return False
    return dtype.is_float or (number.dtype.is_integer and dtype.holds(int(number.value)))


def check_dtype(operation: SimtFunction, dtype: DType, allowed: tuple[DType, ...], where: str = "") -> None:
    if dtype not in allowed:
        wrong_family = all(each.is_float != dtype.is_float for each in allowed)
        raise (InvalidType if wrong_family else NotSupported)(
            f"pl.simt.{operation.name}() does not support {dtype}{where}", f"it takes {listed(allowed)}"
        )


def mistyped(operation: SimtFunction, name: str, number: Number, allowed: tuple[DType, ...]) -> InvalidType:
    return InvalidType(
        f"pl.simt.{operation.name}() needs {listed(allowed)} for `{name}`, not {describe(number)}",
        "operands are not promoted: use pl.simt.cast",
    )


def operand(b: Builder, operation: SimtFunction, term: Term) -> n.Value:
    """Check the operand of a unary function, and convert it from its carrier to its own type."""
    number = as_number(term, f"the operand of pl.simt.{operation.name}()")
    check_dtype(operation, number.dtype, operation.dtypes)
    return b.value(number)
