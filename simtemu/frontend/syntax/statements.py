"""Translates statements, with one `run_*` method for each kind. Unreachable code is skipped unchecked."""

from __future__ import annotations

import ast
import dataclasses
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from types import FunctionType

from simtemu.errors import (
    InvalidOperation,
    InvalidShape,
    InvalidType,
    InvalidVal,
    NotSupported,
    PyptoProError,
)
from simtemu.frontend import hints
from simtemu.frontend.builder import Builder, Unassigned
from simtemu.frontend.functions import Builtin
from simtemu.frontend.hints import Unit
from simtemu.frontend.python.source import Source
from simtemu.frontend.syntax.expressions import Expressions, free_names
from simtemu.frontend.terms import (
    Const,
    NamedTupleTerm,
    Number,
    ScalarTerm,
    Term,
    describe,
    how_to_use,
    scalar,
)
from simtemu.frontend.values.debugging import only_here, run_time_values, text_of
from simtemu.frontend.values.handles import Method, Named, Section, VectorTerm
from simtemu.frontend.values.merging import Binding, Carried, Names, Path, merge_names
from simtemu.frontend.values.ranges import LoopRange
from simtemu.frontend.values.structs import StructField, Structs, StructTerm
from simtemu.frontend.values.tensors import Array, Element
from simtemu.frontend.values.tiles import TileTerm
from simtemu.ir import nodes as n
from simtemu.ir.types import DType
from simtemu.numerics import operations as ops

STAGE_MARK = "_simtemu_stage"
"""The attribute that `pl.pipeline.stage` gives a function."""
_ALL_CORES = 0b111


@dataclass
class Exit:
    """The target of `break`, `continue` or `return`: a scope, and the paths that reach its end."""

    scope: n.Scope
    paths: list[Path] = field(default_factory=list)

    def close(self, b: Builder) -> None:
        """Emit each path's `Leave`. Call this after merging, which appends assignments to the paths."""
        for path in self.paths:
            if path.body is not self.scope.body:
                with b.into(path.body):
                    b.emit(n.Leave(self.scope))

    def is_straight(self) -> bool:
        return len(self.paths) == 1 and self.paths[0].body is self.scope.body


class Statements(Expressions):
    def __init__(self, b: Builder, source: Source, names: Names) -> None:
        super().__init__(b, source, names)
        self.exits: dict[str, Exit] = {}
        self.register_variables: dict[tuple[str, DType, int], n.Variable] = {}
        self.reachable = True
        self.nesting = 0
        """The number of run-time branches and loops around this point, within the function."""

    def block(self, statements: list[ast.stmt]) -> None:
        for node in statements:
            if not self.reachable:
                return
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                continue
            with self.at(node):
                if not isinstance(node, ast.For | ast.While):
                    self.b.emit(n.Statement())
                getattr(self, f"run_{type(node).__name__}", self.refuse)(node)

    def nested_block(self, statements: list[ast.stmt]) -> None:
        self.nesting += 1
        self.block(statements)
        self.nesting -= 1

    def refuse(self, node: ast.stmt) -> None:
        word = self.b.at.text[self.b.at.column :].split()[0].rstrip(":")
        raise InvalidType(f"kernels have no `{word}` statement", "do this on the host, outside the kernel")

    def run_Pass(self, node: ast.Pass) -> None:
        pass

    def run_Expr(self, node: ast.Expr) -> None:
        term = self.expression(node.value)
        if isinstance(term, Builtin | Method) and not isinstance(node.value, ast.Call):
            raise InvalidVal(f"`{ast.unparse(node.value)}` is not called, so it does nothing", hints.CALL_IT)
        results = term if isinstance(term, tuple) else (term,)
        lost = any(isinstance(each, VectorTerm) for each in results)
        if (
            lost
            and isinstance(node.value, ast.Call)
            and isinstance(self.expression(node.value.func), Builtin)
        ):
            name = ast.unparse(node.value.func)
            hint = f"it changes no operand: write `result = {name}(...)`"
            raise InvalidVal(f"the result of `{name}` must be assigned", hint)

    def run_With(self, node: ast.With) -> None:
        """A section opens no scope. A section for the other kind of core is skipped, unchecked."""
        core, kinds = self.b.core, []
        for item in node.items:
            section = self.expression(item.context_expr)
            if item.optional_vars or not isinstance(section, Section):
                raise InvalidType(
                    "`with` takes only `pl.section_vector()` and `pl.section_cube()`",
                    "do the rest on the host, outside the kernel",
                )
            kinds.append(core.has_kind(section.kind))
        if self.b.environment.is_pipelined and not core.is_in_section and self.is_stage(node):
            core.meet(_ALL_CORES, n.STAGE_FLAG)
        if all(kinds):
            outer, core.is_in_section = core.is_in_section, True
            self.block(node.body)
            core.is_in_section = outer

    def is_foreign_section(self, node: ast.AST) -> bool:
        """Whether a node is spelled as a section of the other kind of core, and so assigns nothing here."""
        other = "section_vector()" if self.b.core.kind == "cube" else "section_cube()"
        return isinstance(node, ast.With) and ast.unparse(node.items[0].context_expr).endswith(other)

    def is_stage(self, section: ast.With) -> bool:
        """Whether a section calls a `pl.pipeline.stage` function, or stands in one."""
        functions: list[Term] = [self.source.function]
        for node in ast.walk(section):
            if (
                isinstance(node, ast.Call)
                and isinstance(node.func, ast.Name | ast.Attribute)
                and self.is_python(node.func)
            ):
                with suppress(PyptoProError):  # The name may be one that the section itself binds.
                    functions.append(self.expression(node.func))
        return any(isinstance(each, FunctionType) and STAGE_MARK in vars(each) for each in functions)

    def run_Assert(self, node: ast.Assert) -> None:
        b = self.b
        only_here(b, "`assert`")
        failed = b.invert(b.value(self.condition(node.test)))
        with b.when(failed):
            message = [": ", *text_of(b, self.expression(node.msg))] if node.msg else []
            b.emit(n.Fault((f"failed `assert {ast.unparse(node.test)}`", *message), "assertion"))

    # Assignments.

    def run_Assign(self, node: ast.Assign) -> None:
        if len(node.targets) > 1:
            raise InvalidType("an assignment has one target", "write one statement for each")
        self.assign_from(node.targets[0], node.value)

    def run_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value is None:
            raise InvalidType(
                "a name cannot be declared without a value",
                "give it a first value, which also gives it its type",
            )
        self.assign_from(node.target, node.value)

    def assign_from(self, target: ast.expr, value: ast.expr) -> None:
        before = self.names.get(target.id) if isinstance(target, ast.Name) else None
        old = before and before.term
        if isinstance(target, ast.Name) and (not before or before.is_unassigned) and self.nesting:
            earlier = self.registers[target.id][0] if target.id in self.registers else None
            old = Unassigned(partial(self.register_variable, target.id), earlier)
        elif isinstance(target, ast.Name) and before and before.is_unassigned and target.id in self.registers:
            old = self.register(target.id)
        with self.b.entering(dataclasses.replace(self.b.environment, target=old)):
            term = self.expression(value)
        if term is None and isinstance(value, ast.Call):
            raise InvalidVal(f"`{ast.unparse(value.func)}()` has no result", "make it a statement of its own")
        if isinstance(target, ast.Subscript):
            self.store(self.element(target), term, target)
        elif isinstance(target, ast.Attribute):
            self.store_field(self.field(target), term, target)
        elif isinstance(target, ast.Tuple | ast.List):
            self.unpack(target, term)
        else:
            self.bind(self.name_of(target), term)

    def run_AugAssign(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Subscript):
            element = self.element(node.target)
            with self.at(node.target):
                old = element.load(self.b)
            self.store(element, self.operate(node.op, old, self.expression(node.value)), node.target)
        elif isinstance(node.target, ast.Attribute):
            field = self.field(node.target)
            new = self.operate(node.op, field.load(self.b), self.expression(node.value))
            self.store_field(field, new, node.target)
        else:
            name = self.name_of(node.target)
            self.bind(name, self.operate(node.op, self.expression(node.target), self.expression(node.value)))

    def name_of(self, target: ast.expr) -> str:
        if not isinstance(target, ast.Name):
            raise InvalidType(f"cannot assign to `{ast.unparse(target)}`", "the target must be a plain name")
        return target.id

    def unpack(self, target: ast.Tuple | ast.List, term: Term) -> None:
        names = [self.name_of(item) for item in target.elts]
        if not isinstance(term, tuple):
            raise InvalidType(f"cannot unpack {describe(term)}", "only a tuple, a list or `.shape` unpacks")
        if len(term) != len(names):
            raise InvalidShape(
                f"cannot unpack {len(term)} values into {len(names)} names", "give one name for each value"
            )
        for name, item in zip(names, term, strict=True):
            self.bind(name, item)

    def bind(self, name: str, term: Term) -> None:
        if isinstance(term, Named):
            term = dataclasses.replace(term, name=name)
        if isinstance(term, VectorTerm):
            is_new = name not in self.names or self.names[name].is_unassigned
            if (is_new and self.nesting) or name in self.registers:
                self.b.set(self.register_variable(name, term), term.value)
        self.names[name] = Binding(term, self.b.at)
        self.mark(name, term)
        if not isinstance(term, Number):
            self.b.emit(n.Bound(name, run_time_values(term), term))

    def register_variable(self, name: str, register: VectorTerm) -> n.Variable:
        """The variable that keeps a register after its branch or iteration. Function entry zeroes it."""
        value = register.value
        key = name, value.dtype, value.width
        if key not in self.register_variables:
            zeros = n.Constant(value.dtype, 0, is_undefined=True, width=value.width)
            self.register_variables[key] = self.b.state(name, zeros)
            self.exits["return"].scope.body.insert(
                0, n.Set(self.register_variables[key], zeros, at=self.b.at)
            )
        self.registers[name] = register, self.register_variables[key]
        return self.register_variables[key]

    def mark(self, name: str, term: Term) -> None:
        if isinstance(term, Number):
            self.b.emit(n.Assigned(name, self.b.value(term) if isinstance(term, Const) else self.shown(term)))
        elif isinstance(term, NamedTupleTerm):
            for field_name, item in zip(term.names, term, strict=True):
                self.mark(f"{name}.{field_name}", item)

    def mark_conversions(self, merged: Names, *ways_in: Names) -> None:
        """Mark the scalars whose type a merge changed. No statement assigns them, so a debugger would miss
        it.
        """
        for name, binding in merged.items():
            if isinstance(new := binding.term, ScalarTerm) and any(
                isinstance(old := names[name].term, Number)
                and old is not new
                and (old.dtype is not new.dtype or (isinstance(old, ScalarTerm) and old.is_uncut))
                for names in ways_in
                if name in names
            ):
                self.b.emit(n.Bound(name, run_time_values(new), new))

    def shown(self, term: ScalarTerm) -> n.Value:
        """The value that a trace shows for a scalar: in its own type, or in its carrier if that is wider."""
        return term.value if term.is_uncut else self.b.value(term)

    def element(self, target: ast.Subscript) -> Element:
        with self.at(target):
            owner = self.indexed(target)
            if not isinstance(owner, Array | StructField):
                hint = "assign its fields" if isinstance(owner, Structs) else "index a tensor or a tile"
                if isinstance(owner, tuple) and self.b.unit is Unit.SIMT:
                    hint = "a thread has no arrays of its own: use a tile"
                elif isinstance(owner, tuple):
                    hint = "lists are immutable, except in a struct: write `s.field[index] = value`"
                raise InvalidType(f"cannot store into {describe(owner)}", hint)
            return owner.element(self.b, self.expression(target.slice))

    def store(self, element: Element, term: Term, target: ast.expr, suffix: str = "") -> None:
        value = element.converted(self.b, term)
        with self.at(target):
            element.store(self.b, value)
        self.b.emit(n.Assigned(ast.unparse(target) + suffix, value))

    def field(self, target: ast.Attribute) -> StructField:
        owner, spelled = self.expression(target.value), ast.unparse(target)
        with self.at(target):
            if isinstance(owner, StructTerm):
                return owner.field(self.b, target.attr, "write")
            if isinstance(owner, NamedTupleTerm):
                hint = "only the fields of a pl.struct can be assigned, in outer code"
                raise InvalidOperation(f"cannot assign to `{spelled}`: a named tuple is immutable", hint)
            hint = (
                how_to_use(owner) or "the target must be a plain name, an element, or a field of a pl.struct"
            )
            raise InvalidType(f"cannot assign to `{spelled}`", hint)

    def store_field(self, field: StructField, term: Term, target: ast.Attribute) -> None:
        items = field.items_of(term)
        for position, element in enumerate(field.elements(self.b)):
            self.store(element, items[position], target, f"[{position}]" if field.is_list else "")

    # Branches and jumps.

    def run_If(self, node: ast.If) -> None:
        b, flag = self.b, self.condition(node.test)
        if isinstance(flag, Const):
            self.block(node.body if flag.value else node.orelse)
            return
        branch = b.emit(n.If(flag.value, written=True))
        before, paths = self.names, []
        for body, statements in ((branch.body, node.body), (branch.otherwise, node.orelse)):
            self.names, self.reachable = dict(before), True
            with b.inside(body):
                self.nested_block(statements)
            if self.reachable:
                paths.append(Path(body, self.names))
        self.names, self.reachable = merge_names(b, branch, paths, before), bool(paths)
        self.mark_conversions(self.names, *(path.names for path in paths))

    def leave(self, kind: str, result: Binding | None = None) -> None:
        self.exits[kind].paths.append(Path(self.b.body, self.names, result))
        self.reachable = False

    def run_Break(self, node: ast.Break) -> None:
        self.leave("break")

    def run_Continue(self, node: ast.Continue) -> None:
        self.leave("continue")

    def run_Return(self, node: ast.Return) -> None:
        self.leave("return", Binding(node.value and self.expression(node.value), self.b.at))

    # Loops.

    def run_For(self, node: ast.For) -> None:
        span = self.expression(node.iter)
        if not isinstance(span, LoopRange):
            with self.at(node.iter):
                raise NotSupported(
                    f"a `for` loop runs over pl.range(...), not over {describe(span)}",
                    "write `for i in pl.range(n)`, and index with i",
                )
        self.name_of(node.target)
        start, stop, step = map(self.b.index, (span.start, span.stop, span.step))
        self.loop(node, n.Counter(start, stop, step))

    def run_While(self, node: ast.While) -> None:
        self.loop(node, None)

    def loop(self, node: ast.For | ast.While, counter: n.Counter | None) -> None:
        if node.orelse:
            raise NotSupported(
                "loops have no `else`", "set a flag before `break`, and test it after the loop"
            )
        b, before, outer_exits = self.b, self.names, self.exits
        names = free_names(node, self.is_foreign_section)
        assigned = {part.id: None for part in names if isinstance(part.ctx, ast.Store)}
        after = Exit(b.emit(n.Scope("break")))
        with b.inside(after.scope.body):
            usable = [name for name in assigned if name in before and not before[name].problem]
            carried = [Carried(b, name, before[name]) for name in usable]
            loop = b.emit(n.Loop(variables=[variable for each in carried for variable in each.variables]))
            with b.into(loop.body):
                if counter:
                    b.emit(counter)
                self.names = before | {each.name: each.read(b) for each in carried}
                self.mark_conversions(self.names, before)
                self.exits = outer_exits | {"break": after}
                self.test(node, counter)
                last = self.iteration(node, carried) if self.reachable else {}

        self.exits = outer_exits
        for path in after.paths:
            if counter:
                self.conform(path, carried)
            path.names = before | {name: path.names[name] for name in usable}
        self.names, self.reachable = merge_names(b, after.scope, after.paths, before), bool(after.paths)
        self.mark_conversions(self.names, *(path.names for path in after.paths))
        after.close(b)
        for name in assigned.keys() - usable:
            if name in last and _is_fixed_tiles(last[name].term):
                self.names[name] = last[name]
                continue
            problem = f"`{name}` is first assigned in the loop at line {node.lineno}, but not before it"
            remedy = "assign it before the loop"
            self.names[name] = Binding(None, b.at, problem=problem, remedy=remedy, is_unassigned=True)

    def test(self, node: ast.For | ast.While, counter: n.Counter | None) -> None:
        b = self.b
        b.emit(n.Statement())
        if isinstance(node, ast.While):
            flag = self.condition(node.test)
        elif counter:
            flag = scalar(b.compute(ops.LESS, counter, counter.stop))
        if isinstance(flag, Const):
            if not flag.value:
                self.leave("break")
            return
        self.exits["break"].paths.append(
            Path(b.emit(n.If(flag.value, written=True)).otherwise, dict(self.names))
        )
        if isinstance(node, ast.For) and counter:
            self.bind(self.name_of(node.target), scalar(counter))

    def iteration(self, node: ast.For | ast.While, carried: list[Carried]) -> Names:
        """Gives the names as they are at the end of the body."""
        b, start = self.b, dict(self.names)
        end = self.exits["continue"] = Exit(b.emit(n.Scope("continue")))
        with b.inside(end.scope.body):
            self.nested_block(node.body)
            last = self.names
            if self.reachable:
                self.leave("continue")
        for path in end.paths:
            self.conform(path, carried)
            path.names = {each.name: path.names[each.name] for each in carried}
        if end.is_straight():
            b.body[-1:], names = end.scope.body, end.paths[0].names
        else:
            names = merge_names(b, end.scope, end.paths, start)
            end.close(b)
        for each in carried if end.paths else ():
            each.write(b, names[each.name])
        return last

    def conform(self, path: Path, carried: list[Carried]) -> None:
        with self.b.into(path.body):
            conformed = {each.name: each.conform(self.b, path.names[each.name])[0] for each in carried}
            self.mark_conversions(conformed, path.names)
            path.names = path.names | conformed


def _is_fixed_tiles(term: Term) -> bool:
    """Whether a term is a compile-time tile or tuple of tiles, which stays defined after its loop."""
    has_tiles = isinstance(term, tuple) and any(isinstance(each, Named) for each in term)
    return (has_tiles or isinstance(term, TileTerm)) and not run_time_values(term)
