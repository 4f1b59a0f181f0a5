"""`pl.range`."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from simtemu.errors import InvalidArgument, InvalidVal, OutOfRange
from simtemu.frontend import hints
from simtemu.frontend.builder import Builder
from simtemu.frontend.functions import FunctionTable
from simtemu.frontend.hints import Unit
from simtemu.frontend.terms import Const, Number, Term, describe, lift, scalar
from simtemu.frontend.values import scalars
from simtemu.frontend.values.handles import Handle
from simtemu.ir.types import BOOL, INT64
from simtemu.numerics import operations as ops

FUNCTIONS = FunctionTable()


@dataclass(frozen=True)
class LoopRange(Handle):
    noun = "a pl.range"

    start: Number
    stop: Number
    step: Number

    def contains(self, b: Builder, item: Term) -> Number:
        def operate(op: type[ast.AST], left: Term, right: Term) -> Number:
            return scalars.binary(b, scalars.OPERATORS[op], left, right)

        tests = [operate(ast.GtE, item, self.start), operate(ast.Lt, item, self.stop)]
        if self.step != lift(1):
            tests.append(
                operate(ast.Eq, operate(ast.Mod, operate(ast.Sub, item, self.start), self.step), lift(0))
            )
        constants = [test.value for test in tests if isinstance(test, Const)]
        if len(constants) == len(tests):
            return Const(all(constants), BOOL)
        found = b.value(tests[0])
        for test in tests[1:]:
            found = b.compute(ops.BIT_AND, found, b.value(test))
        return scalar(found)


@FUNCTIONS.add("range", units=Unit.ANY)
def _range(b: Builder, *bounds: Term) -> LoopRange:
    """`pl.range(stop)` or `pl.range(start, stop[, step])`: the INT64 values of a `for` loop, going upward."""
    if not 1 <= len(bounds) <= 3:
        raise InvalidArgument(
            f"pl.range() takes 1 to 3 arguments, not {len(bounds)}",
            "write pl.range(stop) or pl.range(start, stop, step)",
        )
    numbers: list[Number] = []
    for bound in bounds:
        if not (isinstance(bound, Number) and bound.dtype.is_integer):
            raise InvalidVal(
                f"the arguments of pl.range() must be integers, not {describe(bound)}",
                f"use `//` rather than `/`, or {hints.cast(b.unit)}",
            )
        numbers.append(bound)
    zero, one = Const(0, INT64), Const(1, INT64)
    start, stop, step = (zero, *numbers, one) if len(numbers) == 1 else (*numbers, one)[:3]
    if isinstance(step, Const) and step.value < 1:
        hint = "loops only count upward: to go down, use `last - i` in the body"
        raise OutOfRange(f"the step of pl.range() must be at least 1, not {step.value}", hint)
    return LoopRange(start, stop, step)
