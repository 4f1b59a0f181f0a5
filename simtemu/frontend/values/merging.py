"""Merges variables where control flow joins: the front end's equivalent of inserting phi nodes.

Each path assigns to an `n.Variable`, which is read after the join. A name must have one type on all paths,
except that integers widen, with a warning. The *template* is the term whose structure and types the result
takes.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum

from simtemu.errors import InvalidVal, Location
from simtemu.frontend import hints
from simtemu.frontend.builder import Builder
from simtemu.frontend.terms import Const, Number, ScalarTerm, Symbolic, Term, describe, like
from simtemu.frontend.values.handles import Named
from simtemu.frontend.values.scalars import common_type
from simtemu.frontend.values.structs import Structs, copied_in, copied_out
from simtemu.ir import nodes as n
from simtemu.ir.program import same_value
from simtemu.ir.types import FP32, INTEGERS, DType
from simtemu.numerics import operations as ops

Join = n.If | n.Scope

_USE_IN_EACH_BRANCH = "these two cannot be chosen between at run time: use each inside its own branch"


@dataclass(frozen=True)
class Binding:
    """An entry of the symbol table: a name's term, and where it was assigned."""

    term: Term
    at: Location
    warning: str | None = None
    """A portability warning, which is issued only if the name is read."""
    problem: str | None = None
    """An error, which is raised only if the name is read. `remedy` is its hint."""
    remedy: str | None = None
    is_unassigned: bool = False
    """Whether the problem is only that some path does not assign it."""


Names = dict[str, Binding]


@dataclass
class Path:
    """One predecessor of a join. The assignments to the merge variables are appended to its body."""

    body: n.Body
    names: Names
    result: Binding | None = None


class Mismatch(Exception):
    """Raised when two terms cannot be merged."""


def _flatten(
    b: Builder, term: Term, template: Term, converted: list[str], floats: bool = False
) -> list[n.Value]:
    """The run-time values of a term, in the template's types. Each conversion is noted in `converted`."""
    if isinstance(template, Number) and isinstance(term, Number):
        if term.dtype is not template.dtype:
            if not _may_merge(term.dtype, template.dtype, floats):
                raise Mismatch
            converted.append(f"{template.dtype} and {term.dtype}")
        return [b.value(term, template.dtype)]
    if isinstance(template, n.Value) and isinstance(term, n.Value):
        if (term.dtype, term.width) != (template.dtype, template.width):
            raise Mismatch
        return [term]
    if isinstance(template, Symbolic) and type(term) is type(template):
        term, template = tuple(_fields(term).values()), tuple(_fields(template).values())
    if isinstance(template, tuple) and isinstance(term, tuple) and len(term) == len(template):
        return [v for pair in zip(term, template, strict=True) for v in _flatten(b, *pair, converted)]
    if not _same(term, template):
        raise Mismatch
    return []


def _may_merge(one: DType, other: DType, floats: bool) -> bool:
    return (one.is_integer and other.is_integer) or (floats and one.is_float and other.is_float)


def _holding_both(one: DType, other: DType) -> DType:
    """The narrowest integer type that holds both. If there is none, their common type as operands."""
    fitting = (dtype for dtype in INTEGERS if all(dtype.holds(x.lowest, x.highest) for x in (one, other)))
    return min(fitting, key=lambda dtype: dtype.bits, default=common_type(one, other))


def _widened(template: Term, terms: Sequence[Term], promotes: bool) -> Term:
    """If all the terms are numbers, a template of the type that they widen to. Otherwise `template`."""
    numbers = [term for term in terms if isinstance(term, Number)]
    if not isinstance(template, Number) or len(numbers) < len(terms):
        return template
    dtype = template.dtype
    for term in numbers:
        if _may_merge(dtype, term.dtype, promotes):
            dtype = (common_type if promotes else _holding_both)(dtype, term.dtype)
    return template if dtype is template.dtype else Const(0, dtype)


def _rebuild(template: Term, values: Iterator[n.Value]) -> Term:
    if isinstance(template, Number):
        return ScalarTerm(next(values), template.dtype)
    if isinstance(template, n.Value):
        return next(values)
    if isinstance(template, Symbolic):
        parts = {name: _rebuild(part, values) for name, part in _fields(template).items()}
        return dataclasses.replace(template, **parts)
    if isinstance(template, tuple):
        return like(template, [_rebuild(item, values) for item in template])
    return template


def _fields(term: Symbolic) -> dict[str, Term]:
    return {field.name: getattr(term, field.name) for field in dataclasses.fields(term) if field.compare}


def _same(a: Term, b: Term) -> bool:
    if isinstance(a, Const) and isinstance(b, Const):
        return a.dtype is b.dtype and repr(a.value) == repr(b.value)  # Tells 0.0 from -0.0.
    if isinstance(a, Structs) and isinstance(b, Structs) and same_value(a.address, b.address):
        b = dataclasses.replace(b, address=a.address)
    return a is b or (type(a) is type(b) and (a == b) is True)


def _types(term: Term) -> str:
    if isinstance(term, tuple):
        return f"({', '.join(map(_types, term))})"
    return str(term.dtype) if isinstance(term, Number) else describe(term)


def _disagreement(name: str, first: Binding, other: Binding) -> str:
    if first.at.line == other.at.line:
        return f"{name} is {_types(first.term)} on one path, but {_types(other.term)} on another"
    return f"{name} is " + ", but ".join(
        f"{_types(each.term)} at line {each.at.line}" for each in (first, other)
    )


def _one_type(b: Builder) -> str:
    return f"give it one type on every path, with {hints.cast(b.unit)}"


def _float_literal(*terms: Term) -> str | None:
    """The hint for an integer constant that meets an FP32."""
    whole = [term.value for term in terms if isinstance(term, Const) and term.dtype.is_integer]
    meets = any(isinstance(term, Number) and term.dtype is FP32 for term in terms)
    return f"write {whole[0]}.0, since {whole[0]} is an integer" if whole and meets else None


def _copied_out_in(b: Builder, body: n.Body, term: Term) -> Term:
    with b.into(body):
        return copied_out(b, term)


def _merge_terms(
    b: Builder,
    construct: Join,
    name: str,
    ways: Sequence[tuple[n.Body, Term]],
    template: Term,
    converted: list[str],
    promotes: bool,
) -> Term:
    terms = [term for _, term in ways]
    if isinstance(template, tuple):
        tuples = [(body, term) for body, term in ways if isinstance(term, tuple)]
        if len(tuples) < len(ways) or any(len(term) != len(template) for _, term in tuples):
            raise Mismatch
        columns = ([(body, term[i]) for body, term in tuples] for i in range(len(template)))
        items = zip(columns, template, strict=True)
        return like(
            template, [_merge_terms(b, construct, name, *item, converted, promotes) for item in items]
        )
    if isinstance(template, Structs) and not all(_same(term, template) for term in terms):
        contents = [(body, _copied_out_in(b, body, term)) for body, term in ways]
        return copied_in(b, _merge_terms(b, construct, name, contents, contents[0][1], converted, promotes))
    if all(_same(term, template) for term in terms):
        if isinstance(template, ScalarTerm):
            needs_cut = len(ways) > 1 and template.value.dtype is not template.dtype
            if not (needs_cut or template.value.number > construct.number):
                return template
        elif not isinstance(template, Symbolic):
            return template

    rows, template = [], _widened(template, terms, promotes)
    for body, term in ways:
        with b.into(body):
            rows.append(_flatten(b, term, template, converted, promotes))
    merged = []
    for column in zip(*rows, strict=True):
        first = column[0]
        if first.number < construct.number and all(value is first for value in column):
            merged.append(first)
            continue
        variable = n.Variable(name, first.dtype, first.width)
        construct.variables.append(variable)
        for (body, _), value in zip(ways, column, strict=True):
            with b.into(body):
                b.set(variable, value)
        merged.append(b.get(variable))
    return _rebuild(template, iter(merged))


def merge(
    b: Builder,
    construct: Join,
    name: str,
    ways: Sequence[tuple[n.Body, Binding]],
    before: Binding | None = None,
    promotes: bool = False,
    copies: bool = False,
) -> Binding:
    """Merge one name's bindings from each predecessor. The result has a `problem` if their types disagree.

    `promotes` applies the operators' promotion rules, to floats too, as a conditional expression does.
    Different structs always merge into a copy. `copies` forces the copy, for a function with several returns.
    """
    bindings = [binding for _, binding in ways]
    if failed := next((binding for binding in bindings if binding.problem), None):
        return failed
    first = next(
        (each for each in bindings if before and _types(each.term) == _types(before.term)), bindings[0]
    )
    other = next((each for each in bindings if _types(each.term) != _types(first.term)), bindings[-1])
    converted: list[str] = []
    try:
        terms = [(body, binding.term) for body, binding in ways]
        if copies:
            terms = [(body, _copied_out_in(b, body, term)) for body, term in terms]
        template = next(term for (_, term), each in zip(terms, bindings, strict=True) if each is first)
        term = copied_in(b, _merge_terms(b, construct, name, terms, template, converted, promotes))
    except Mismatch:
        is_handle = isinstance(first.term, Named | Enum) and type(first.term) is type(other.term)
        remedy = _USE_IN_EACH_BRANCH if is_handle else _float_literal(first.term, other.term) or _one_type(b)
        return Binding(None, other.at, problem=_disagreement(name, first, other), remedy=remedy)
    if converted:
        merged = f"{name} merges {_types(first.term)} and {_types(other.term)} into {_types(term)}"
        return Binding(term, other.at, warning=merged)
    warned = next((binding for binding in bindings if binding.warning), first)
    return Binding(term, warned.at, warned.warning)


def merge_names(b: Builder, construct: Join, paths: Sequence[Path], before: Names) -> Names:
    names = {}
    for name in {name: None for path in paths for name in path.names}:
        bindings = [path.names[name] for path in paths if name in path.names]
        if len(bindings) < len(paths):
            problem = f"`{name}` is assigned at line {bindings[0].at.line}, but not on every path to here"
            remedy = "assign it before the branch"
            names[name] = Binding(None, bindings[0].at, problem=problem, remedy=remedy, is_unassigned=True)
        elif all(binding is before.get(name) for binding in bindings):
            names[name] = bindings[0]
        else:
            ways = [(path.body, path.names[name]) for path in paths]
            names[name] = merge(b, construct, f"`{name}`", ways, before.get(name))
    return names


def read_binding(b: Builder, binding: Binding) -> Term:
    """The term of a binding that is being read. Its deferred error or warning is reported now."""
    if binding.problem:
        raise InvalidVal(binding.problem, binding.remedy)
    if binding.warning:
        b.warn(f"{binding.warning}; some versions of PyPTO Pro refuse this", _one_type(b), binding.at)
    return binding.term


class Carried:
    """A loop-carried variable: a name bound before a loop and assigned in it. Structs go by value."""

    def __init__(self, b: Builder, name: str, entry: Binding) -> None:
        self.name, self.entry = name, entry
        self.template = copied_out(b, entry.term)
        initial = _flatten(b, self.template, self.template, [])
        self.variables = [n.Variable(name, value.dtype, value.width) for value in initial]
        for variable, value in zip(self.variables, initial, strict=True):
            b.set(variable, value)

    def read(self, b: Builder) -> Binding:
        term = copied_in(b, _rebuild(self.template, map(b.get, self.variables)))
        return dataclasses.replace(self.entry, term=term)

    def conform(self, b: Builder, binding: Binding) -> tuple[Binding, list[n.Value]]:
        """Convert a binding to the type that the name had on entry. Returns it and its run-time values."""
        converted: list[str] = []
        with b.located(binding.at):
            if binding.problem:
                raise InvalidVal(
                    f"the loop carries `{self.name}`, but {binding.problem}", binding.remedy, binding.at
                )
            was, now = _types(self.entry.term), _types(binding.term)
            change = f"`{self.name}` enters the loop as {was}, and becomes {now}"
            try:
                values = _flatten(b, copied_out(b, binding.term), self.template, converted)
            except Mismatch:
                hint = f"start it as {now}, or cast the new value to {was}"
                raise InvalidVal(
                    change, _float_literal(self.entry.term, binding.term) or hint, binding.at
                ) from None
            if converted:
                hint = (
                    f"literals are INT64, and widen what they meet: cast one side with {hints.cast(b.unit)}"
                )
                b.warn(f"{change}. It stays {was} here, but some versions of PyPTO Pro refuse this", hint)
            if binding.warning != self.entry.warning:
                read_binding(b, binding)
        return Binding(copied_in(b, _rebuild(self.template, iter(values))), binding.at), values

    def write(self, b: Builder, binding: Binding) -> None:
        for variable, value in zip(self.variables, self.conform(b, binding)[1], strict=True):
            b.set(variable, value)


def choose(b: Builder, index: n.Value, items: Sequence[Term]) -> Term:
    """`items[index]`, for an index that is in range. Raises `Mismatch` unless all have one type."""
    converted: list[str] = []
    rows = [_flatten(b, item, items[0], converted) for item in items]
    if converted:
        raise Mismatch
    chosen = rows[0]
    for position, row in enumerate(rows[1:], 1):
        here = b.compute(ops.EQUAL, index, position)
        chosen = [
            old if new is old else b.select(here, new, old) for new, old in zip(row, chosen, strict=True)
        ]
    return _rebuild(items[0], iter(chosen))
