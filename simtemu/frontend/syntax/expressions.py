"""Translates expressions. Each `visit_*` method returns the term for one kind of AST node."""

from __future__ import annotations

import ast
import dataclasses
import operator
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType

import numpy as np

from simtemu.errors import (
    InvalidShape,
    InvalidType,
    InvalidVal,
    KeyNotFound,
    NameNotFound,
    NotSupported,
    OutOfRange,
    PyptoProError,
)
from simtemu.frontend import hints
from simtemu.frontend.builder import Builder
from simtemu.frontend.functions import Builtin, DeviceFunction
from simtemu.frontend.python.captures import LiveView, attribute_scope, differs
from simtemu.frontend.python.source import Source
from simtemu.frontend.terms import (
    Const,
    NamedTupleTerm,
    Number,
    ScalarTerm,
    Term,
    as_python,
    describe,
    is_static,
    lift,
    scalar,
)
from simtemu.frontend.values import scalars, tuples
from simtemu.frontend.values.debugging import Formatted, text_of
from simtemu.frontend.values.handles import Handle, VectorTerm, not_indexable
from simtemu.frontend.values.merging import Binding, Names, merge, read_binding
from simtemu.frontend.values.ranges import LoopRange
from simtemu.frontend.values.scalars import OPERATORS
from simtemu.frontend.values.structs import StructTerm
from simtemu.ir import nodes as n
from simtemu.ir.types import BOOL
from simtemu.numerics import operations as ops

MAX_EXPRESSION_DEPTH = 500


class Expressions(ABC):
    """Translates the expressions of one inlined call. `names` is its symbol table."""

    def __init__(self, b: Builder, source: Source, names: Names) -> None:
        self.b = b
        self.source = source
        self.names = names
        self.depth = 0
        self.registers: dict[str, tuple[VectorTerm, n.Variable]] = {}
        """For each register first assigned in a branch or a loop, the variable that keeps it afterwards."""

    @contextmanager
    def at(self, node: ast.expr | ast.stmt) -> Iterator[None]:
        """Give the IR nodes and the errors of a `with` block the location of this AST node."""
        outer, self.b.at = self.b.at, self.source.location(node)
        try:
            yield
        except PyptoProError as error:
            error.location = error.location or self.b.at
            raise
        finally:
            self.b.at = outer

    def expression(self, node: ast.expr) -> Term:
        with self.at(node):
            self.depth += 1
            if self.depth > MAX_EXPRESSION_DEPTH:
                raise NotSupported(f"the expression is nested over {MAX_EXPRESSION_DEPTH} deep", "split it")
            term = getattr(self, f"visit_{type(node).__name__}", self.evaluate)(node)
            self.depth -= 1
            return term

    # Names and compile-time evaluation.

    def visit_Constant(self, node: ast.Constant) -> Term:
        return lift(node.value)

    def visit_Name(self, node: ast.Name) -> Term:
        if binding := self.names.get(node.id):
            if binding.is_unassigned and node.id in self.registers:
                return self.register(node.id)
            if binding.problem:
                raise NameNotFound(binding.problem, binding.remedy)
            return read_binding(self.b, binding)
        return lift(self.captured(node.id))

    def register(self, name: str) -> Term:
        """The value last assigned to a name in `registers`, on any path, or zeros if there was none."""
        template, variable = self.registers[name]
        return dataclasses.replace(template, value=self.b.get(variable))

    def captured(self, name: str) -> Term:
        if name in self.b.environment.constants:
            return self.b.environment.constants[name]
        try:
            value = self.source.lookup(name)
        except KeyError:
            if name == "vf":  # `vf` is a reserved name in kernels, and needs no import.
                from simtemu.frontend.vector.library import Vf

                return Vf
            hint = hints.did_you_mean(name, [*self.names, *self.source.function.__globals__])
            raise NameNotFound(
                f"`{name}` is not defined", hint or "assign it first, or pass it as an argument"
            ) from None
        scope = self.source.python_scope(name)
        if name in scope and differs(value, scope[name]):
            self.b.warn(
                f"`{name}` is {reprlib.repr(value)} here, not {reprlib.repr(scope[name])} as in Python: "
                f"the device takes it from the locals around the decorator of `{self.source.name}`, "
                "as they were at that moment",
                "rename one of the two, or pass the value as an argument",
            )
        else:
            self.b.diagnostics.capture(self.b.at, scope, name, name)
        return value

    def is_python(self, node: ast.expr) -> bool:
        """Whether an expression mentions no run-time value."""
        return all(is_static(self.names[part.id].term) for part in free_names(node) if part.id in self.names)

    def evaluate(self, node: ast.expr) -> Term:
        """Evaluate an expression at compile time with Python's `eval`."""
        if not self.is_python(node):
            raise NotSupported(
                f"this kind of expression ({type(node).__name__}) cannot use run-time values",
                "write it as a loop over pl.range, or as separate statements",
            )
        scope = {
            part.id: as_python(self.visit_Name(part)) if part.id in self.names else self.captured(part.id)
            for part in free_names(node)
            if isinstance(part.ctx, ast.Load)
        }
        # Not under the kernel's file name, or coverage.py would count the line as run.
        return by_python(lambda: eval(compile(ast.Expression(node), "<constant>", "eval"), scope))

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Term:
        term = self.expression(node.value)
        if not is_static(term):
            raise NotSupported("`:=` cannot assign a run-time value", "assign it in a statement of its own")
        self.names[node.target.id] = Binding(term, self.b.at)
        return term

    def visit_Attribute(self, node: ast.Attribute) -> Term:
        return self.attribute(self.expression(node.value), node)

    def attribute(self, owner: Term, node: ast.Attribute) -> Term:
        if isinstance(owner, Handle):
            return owner.attribute(self.b, node.attr)
        if isinstance(owner, ScalarTerm):
            message = f"a scalar of {owner.dtype} has no attribute `{node.attr}`"
            raise InvalidShape(message, hints.convert(self.b.unit))
        if isinstance(owner, NamedTupleTerm) and node.attr in owner.names:
            return owner[owner.names.index(node.attr)]
        if is_static(owner) and hasattr(as_python(owner), node.attr):
            if not _is_ours(owner):
                self.b.diagnostics.capture(
                    self.b.at, attribute_scope(owner, node.attr), node.attr, ast.unparse(node)
                )
            return by_python(getattr, as_python(owner), node.attr)
        if isinstance(owner, Const | tuple) and is_static(owner) and self.is_python(node):
            # Lifting dropped the object's attributes, such as an IntEnum's `name`.
            return self.evaluate(node)
        spelled = ast.unparse(node.value)
        if isinstance(owner, NamedTupleTerm):
            hint = hints.did_you_mean(node.attr, owner.names) or f"it has {', '.join(owner.names)}"
        elif isinstance(owner, Builtin):
            hint = f"call it first: {spelled}().{node.attr}"
        else:
            hint = hints.missing_attribute(as_python(owner), spelled, node.attr)
        if isinstance(owner, ModuleType) and _is_ours(owner):
            raise NotSupported(f"{spelled}.{node.attr} does not exist, or is not supported by simtemu", hint)
        raise InvalidShape(f"`{spelled}` has no attribute `{node.attr}`", hint)

    # Tuples and subscripts.

    def visit_Tuple(self, node: ast.Tuple | ast.List) -> Term:
        if any(isinstance(item, ast.Starred) for item in node.elts):
            return self.evaluate(node)
        return tuple(map(self.expression, node.elts))

    visit_List = visit_Tuple

    def visit_Starred(self, node: ast.Starred) -> Term:
        raise NotSupported("`*` cannot unpack here", "write each item out")

    def visit_Slice(self, node: ast.Slice) -> slice:
        return slice(*(part and self.expression(part) for part in (node.lower, node.upper, node.step)))

    def visit_Subscript(self, node: ast.Subscript) -> Term:
        return self.subscript(self.indexed(node), self.expression(node.slice), node)

    def indexed(self, node: ast.Subscript) -> Term:
        """The term before a subscript's brackets. A struct field stays an lvalue, and is not loaded."""
        if not isinstance(node.value, ast.Attribute):
            return self.expression(node.value)
        owner = self.expression(node.value.value)
        with self.at(node.value):
            if isinstance(owner, StructTerm):
                return owner.field(
                    self.b, node.value.attr, "read" if isinstance(node.ctx, ast.Load) else "write"
                )
            return self.attribute(owner, node.value)

    def subscript(self, owner: Term, index: Term, node: ast.Subscript) -> Term:
        if isinstance(owner, Handle):
            return owner.subscript(self.b, index)
        if isinstance(owner, ScalarTerm):
            raise not_indexable(owner)
        if isinstance(owner, tuple) and not (isinstance(index, slice) and is_static((owner, index))):
            return tuples.subscript(self.b, owner, index, ast.unparse(node.value))
        if isinstance(owner, DeviceFunction):
            raise InvalidVal(
                f"`{owner.__name__}[...]` launches nothing without its arguments",
                "add the parentheses and the arguments",
            )
        refuse_kernel(owner, ast.unparse(node.value))
        if not is_static(index) or isinstance(owner, Const):
            hint = "a lookup table is a list or a tuple"
            raise InvalidType(f"{describe(owner)} cannot be indexed at run time", hint)
        item = by_python(operator.getitem, as_python(owner), as_python(index))
        if isinstance(owner, dict):
            self.b.diagnostics.capture(self.b.at, owner, as_python(index), ast.unparse(node))
        elif isinstance(owner, np.ndarray) and isinstance(item, Const) and isinstance(index, Const | tuple):
            elements = LiveView(owner, operator.getitem)
            self.b.diagnostics.capture(self.b.at, elements, as_python(index), ast.unparse(node))
        return item

    def visit_JoinedStr(self, node: ast.JoinedStr) -> Term:
        parts: list[str | n.Field] = []
        for part in node.values:
            if isinstance(part, ast.FormattedValue):
                spec = self.expression(part.format_spec) if part.format_spec else ""
                parts += text_of(self.b, self.expression(part.value), spec)
            else:
                parts.append(str(self.expression(part)))
        texts = [part for part in parts if isinstance(part, str)]
        if len(texts) == len(parts):
            return "".join(texts)
        return Formatted(
            tuple(part if isinstance(part, str) else (part.value, part.format) for part in parts)
        )

    # Operators.

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Term:
        if isinstance(node.op, ast.USub) and isinstance(node.operand, ast.Constant):
            return self.evaluate(node)  # A negative literal is one constant, typed by its value.
        operand = self.expression(node.operand)
        return scalars.unary(
            self.b, node.op, self.testable(operand) if isinstance(node.op, ast.Not) else operand
        )

    def visit_BinOp(self, node: ast.BinOp) -> Term:
        if (
            isinstance(node.left, ast.BinOp)
            and isinstance(node.left.op, ast.Pow)
            and isinstance(node.op, ast.Sub)
        ):
            # Python folds `2 ** 64 - 1` as a whole, because `2 ** 64` alone would fit no dtype.
            parts = tuple(map(self.expression, (node.left.left, node.left.right, node.right)))
            base, exponent, subtracted = as_python(parts)
            if is_static(parts):
                return by_python(_power_less, base, exponent, subtracted)
            return self.operate(node.op, self.operate(node.left.op, *parts[:2]), parts[2])
        return self.operate(node.op, self.expression(node.left), self.expression(node.right))

    def operate(self, op: ast.operator | ast.cmpop, left: Term, right: Term) -> Term:
        if isinstance(op, ast.Add) and isinstance(left, Handle):
            return left.plus(self.b, right)
        static = is_static((left, right))
        if isinstance(op, ast.Pow) and static:
            return by_python(_power, as_python(left), as_python(right))
        if isinstance(op, ast.Pow):
            hint = f"multiply, shift, or {hints.instead_of(pow, self.b.unit)}"
            raise NotSupported("`**` works on constants only", hint)
        if type(op) not in OPERATORS:
            raise NotSupported("`@` is not an operator of the kernel language", "write the product as a loop")
        comparing = isinstance(op, ast.cmpop)
        if (
            static
            and not (isinstance(left, Const) and isinstance(right, Const))
            and (comparing or None not in (left, right))
        ):
            return by_python(OPERATORS[type(op)].fold, as_python(left), as_python(right))
        return scalars.binary(self.b, OPERATORS[type(op)], left, right)

    def visit_Compare(self, node: ast.Compare) -> Term:
        if len(node.ops) > 1:
            raise NotSupported("comparisons cannot be chained", "write `a < b and b < c`")
        op, left, right = node.ops[0], self.expression(node.left), self.expression(node.comparators[0])
        if isinstance(op, ast.Is | ast.IsNot):
            if not (left is None or right is None or is_static((left, right))):
                raise NotSupported("`is` cannot compare run-time values", "use `==`")
            return Const((as_python(left) is as_python(right)) == isinstance(op, ast.Is), BOOL)
        if isinstance(op, ast.In | ast.NotIn):
            found = self.contains(right, left)
            return found if isinstance(op, ast.In) else scalars.unary(self.b, ast.Not(), found)
        return self.operate(op, left, right)

    def contains(self, container: Term, item: Term) -> Term:
        if isinstance(container, LoopRange):
            return container.contains(self.b, item)
        if is_static((container, item)):
            return by_python(operator.contains, as_python(container), as_python(item))
        if not isinstance(container, tuple):
            raise InvalidType(
                f"`in` needs a tuple, a list or pl.range, not {describe(container)}",
                "compare the values one by one",
            )
        found: n.Value = n.Constant(BOOL, False)
        for candidate in container:
            equal = scalars.binary(self.b, OPERATORS[ast.Eq], item, candidate)
            found = self.b.compute(ops.BIT_OR, found, self.b.value(equal))
        return scalar(found)

    def testable(self, term: Term) -> Term:
        """Replace a static Python object with its truth value, so that it can be a condition."""
        return term if isinstance(term, Const) or not is_static(term) else by_python(bool, as_python(term))

    def condition(self, node: ast.expr) -> Number:
        term = self.expression(node)
        with self.at(node):
            return scalars.truth(self.b, self.testable(term))

    def visit_BoolOp(self, node: ast.BoolOp) -> Number:
        """The device does not short-circuit at run time. Only a constant operand can end the evaluation."""
        b, deciding = self.b, isinstance(node.op, ast.Or)
        result: n.Value | None = None
        for operand in node.values:
            needed = b.environment.needed
            if result:
                undecided = b.invert(result) if deciding else result
                needed = b.compute(ops.BIT_AND, needed, undecided) if needed else undecided
            with b.entering(dataclasses.replace(b.environment, needed=needed)):
                flag = self.condition(operand)
            if isinstance(flag, Const):
                if flag.value == deciding:
                    return scalar(b.value(flag)) if result else flag
            else:
                result = (
                    b.compute(ops.BIT_OR if deciding else ops.BIT_AND, result, flag.value)
                    if result
                    else flag.value
                )
        return scalar(result) if result else Const(not deciding, BOOL)

    def visit_IfExp(self, node: ast.IfExp) -> Term:
        flag = self.condition(node.test)
        if isinstance(flag, Const):
            return self.expression(node.body if flag.value else node.orelse)
        branch = self.b.emit(n.If(flag.value, written=True))
        ways = []
        for body, arm in ((branch.body, node.body), (branch.otherwise, node.orelse)):
            with self.b.inside(body):
                ways.append((body, Binding(self.expression(arm), self.b.at)))
        return read_binding(self.b, merge(self.b, branch, "the conditional expression", ways, promotes=True))

    @abstractmethod
    def visit_Call(self, node: ast.Call) -> Term: ...


def _is_ours(owner: object) -> bool:
    home = owner.__name__ if isinstance(owner, ModuleType) else getattr(owner, "__module__", None)
    return isinstance(home, str) and home.startswith("simtemu.")


def refuse_kernel(term: Term, name: str) -> None:
    if getattr(term, "is_kernel", False):
        raise NotSupported(
            f"`{name}` is a kernel, and only the host can launch one",
            "put the shared code in an undecorated function",
        )


def by_python(function: Callable[..., Term], /, *args: Term, **kwargs: Term) -> Term:
    """The result of Python code that runs at compile time, as a term."""
    try:
        return lift(function(*args, **kwargs))
    except PyptoProError:
        raise
    except Exception as error:
        kinds = {
            KeyError: KeyNotFound,
            IndexError: OutOfRange,
            TypeError: InvalidType,
            NameError: NameNotFound,
        }
        kind = next((ours for theirs, ours in kinds.items() if isinstance(error, theirs)), InvalidVal)
        raise kind(
            f"Python cannot evaluate this: {type(error).__name__}: {error}",
            "it uses only constants, so Python runs it at compile time",
        ) from None


def _power_less(base: float, exponent: float, subtracted: float) -> complex:
    return _power(base, exponent) - subtracted


def _power(base: float, exponent: float) -> complex:
    if isinstance(base, int) and isinstance(exponent, int) and abs(base) > 1 and exponent > 4096:
        raise OutOfRange(f"{base} ** {exponent} fits no integer type", "make the base a float")
    power: complex = base**exponent
    return power


def free_names(node: ast.AST, skips: Callable[[ast.AST], bool] = lambda part: False) -> list[ast.Name]:
    """The names in some syntax, less those that a comprehension or a lambda binds for itself."""
    found, pending = [], [(node, frozenset[str]())]
    while pending:
        part, bound = pending.pop()
        if isinstance(part, ast.Name) and part.id not in bound:
            found.append(part)
        binders = [each.target for each in getattr(part, "generators", ())]
        bound |= {name.id for target in binders for name in ast.walk(target) if isinstance(name, ast.Name)}
        if isinstance(part, ast.Lambda):
            bound |= {each.arg for each in ast.walk(part.args) if isinstance(each, ast.arg)}
        pending += [(child, bound) for child in ast.iter_child_nodes(part) if not skips(child)][::-1]
    return found
